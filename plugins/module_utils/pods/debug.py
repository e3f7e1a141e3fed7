"""Work on a container that has no tools, through an ephemeral container that sees its processes and files."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..errors import Failure, InvalidArguments, NoSuchProgram
from ..health.containers import containers_of
from ..kube.objects import POD, Object, dig
from ..manifests.ownership import FIELD_MANAGER
from ..text import clip
from ..wait.goals import EphemeralContainerRunning, ephemeral_status
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.writer import PATCH_TYPES, Attempt, Writer
from .choose import NoPod
from .command import SHELL, Capture, Container, DebugAccess

_SECONDS_TO_START = 300
_EXAMPLE_IMAGE = "docker.io/library/busybox:stable"
# Where root is forbidden and the pod names no user, the first guess is the user of the distroless images.
_NONROOT = {"runAsUser": 65532, "runAsGroup": 65532}
# A volume at one of these paths would hide the debug image's own tools.
_TOOL_FOLDERS = re.compile(r"(/usr(/local)?)?(/s?bin(/.*)?|/lib\w*(/.*)?)?/?|/etc/?")
# In a pod that shares its process namespace or the node's, the target is not process 1, so it is found by its cgroup.
_FIND_TARGET = r"""
first= open=
for path in /proc/[0-9]*; do
  pid=${path#/proc/} found=
  while read -r line; do case $line in *"$1"*) found=1;; esac; done < "$path/cgroup"
  [ -n "$found" ] || continue
  [ "${first:-$pid}" -lt "$pid" ] || first=$pid
  if [ -d "$path/root/." ]; then [ "${open:-$pid}" -lt "$pid" ] || open=$pid; fi
done 2>/dev/null
[ -n "$first" ] || exit 0
while read -r key real rest; do case $key in Uid:|Gid:) echo "$real";; esac; done < "/proc/$first/status"
[ -z "$open" ] || { echo "$open"; readlink "/proc/$open/cwd"; }
"""


@contextlib.contextmanager
def with_tools(container: Container, image: str | None, on_change: Callable[[], None]) -> Iterator[Container]:
    """Yield the container, reached through a debug container if `image` is given.

    Without an image, a failure for a missing program gets the advice to set debug_image.
    """
    if image is not None:
        if not re.fullmatch(r"\S+", image):
            raise InvalidArguments(f"debug_image must be the name of an image, such as {_EXAMPLE_IMAGE}.")
        yield _Debugger(container, image, on_change).container()
        return
    try:
        yield container
    except NoSuchProgram as failure:
        failure.msg += f" To bring the tools along, set debug_image, for example to {_EXAMPLE_IMAGE}."
        raise


@dataclass(frozen=True)
class _Debugger:
    """The debug container for one target and image, which is reused or added. `on_change` is called if it is added."""

    target: Container
    image: str
    on_change: Callable[[], None]

    def container(self) -> Container:
        """Return the target, set up so that its commands run in the debug container.

        Only a process of the same user and group may see another's files. If the target's image sets the user and
        group, they can be learned only from inside the pod, and then a second debug container is needed.
        """
        user: Object = {}
        for _try in range(2):
            pod, name = self._started(user)
            user, access = self._inspect_target(pod, name)
            if access:
                return replace(self.target, debug=access)
            if user.items() <= _security_context(_named(pod["spec"]["ephemeralContainers"], name)).items():
                break
        raise Failure(
            "ExecFailed",
            f"The debug container {name} may not see the files of {self.target}, although it runs as the same user. "
            "That happens when a process has changed its user since it started. Add the capability SYS_PTRACE to the "
            "container's securityContext, which the debug container copies.",
        )

    @property
    def _prefix(self) -> str:
        """The start of the debug containers' names.

        It has a hash of the target and the image, because an admission webhook may rewrite the `image` field.
        """
        return f"windlass-debug-{hashlib.sha256(f'{self.target.name} {self.image}'.encode()).hexdigest()[:8]}-"

    def _debug_containers(self, pod: Object) -> list[Object]:
        """Return the pod's debug containers for this target and image, the newest last."""
        ours = [found for found in pod["spec"].get("ephemeralContainers", []) if found["name"].startswith(self._prefix)]
        return sorted(ours, key=lambda found: (len(found["name"]), found["name"]))

    def _started(self, user: Object) -> tuple[Object, str]:
        """Return the pod and the name of a running debug container, adding one only if none can be reused."""
        session, ref = self.target.session, self.target.pod

        def write(attempt: Attempt) -> Object:
            pod = attempt.existing()
            ours = self._debug_containers(pod)
            if not dig(_target_status(pod, self.target.name), "state", "running"):
                raise NoPod("NoReadyPod", f"A debug container cannot see into {self.target}, which is not running.")
            if ours and user.items() <= _security_context(ours[-1]).items() and not _has_ended(pod, ours[-1]["name"]):
                return pod
            user_so_far = {key: value for key, value in _security_context(*ours[-1:]).items() if key in _NONROOT}
            added = self._definition(pod, f"{self._prefix}{len(ours) + 1}", user or user_so_far)
            patch = attempt.at_version({"spec": {"ephemeralContainers": [added]}})
            verb, patch_type = "add a debug container to", PATCH_TYPES["strategic-merge"]
            return attempt.send("PATCH", verb, patch, patch_type, "/ephemeralcontainers", fieldManager=FIELD_MANAGER)

        change = Writer(session.client, session.check_mode).retry_on_conflict(ref, write)
        pod = change.after or {}
        name = self._debug_containers(pod)[-1]["name"]
        if change.changed:
            self.on_change()
        if ephemeral_status(pod, name).running:
            return pod, name
        if session.check_mode:
            raise NoPod("NoReadyPod", f"Check mode starts no debug container, so it cannot look into {ref}.")
        goal = EphemeralContainerRunning(name)
        waiter = Waiter(session, WaitOptions(_SECONDS_TO_START, None))
        try:
            waiter.wait([Target(POD, ref.namespace, ref.name, goal=goal, uid=pod["metadata"]["uid"])])
        except Failure as failure:
            cause = "".join(state.health.message for state in waiter.states) or failure.msg
            msg = f"The debug container for {self.target} did not start: {clip(cause, keep_end=True).rstrip('.')}."
            raise Failure(failure.reason, f"{msg} Check debug_image.") from None
        return waiter.objects[0], name

    def _definition(self, pod: Object, name: str, user: Object) -> Object:
        """Return the spec of a new debug container.

        It has the target's privileges and volumes, so that it passes the same admission checks.
        """
        spec, target = pod["spec"], self.target.name
        declared = _named([*spec.get("initContainers", []), *spec["containers"]], target)
        effective = {**_security_context(spec), **_security_context(declared)}
        if not user and (known := dig(_target_status(pod, target), "user", "linux")):
            user = {"runAsUser": known["uid"], "runAsGroup": known["gid"]}
        if not user and effective.get("runAsNonRoot") and "runAsUser" not in effective:
            user = {key: effective.get(key, value) for key, value in _NONROOT.items()}
        mounts = [
            mount
            for mount in declared.get("volumeMounts", [])
            # The API allows an ephemeral container no subPath.
            if not (mount.get("subPath") or mount.get("subPathExpr") or _TOOL_FOLDERS.fullmatch(mount["mountPath"]))
        ]
        return {
            "name": name,
            "image": self.image,
            "command": ["sleep", "2147483647"],
            "targetContainerName": target,
            "securityContext": {**_security_context(declared), **user},
            "volumeMounts": mounts,
        }

    def _inspect_target(self, pod: Object, name: str) -> tuple[Object, DebugAccess | None]:
        """Return the user that the target runs as and, if the debug container may see its files, where they are."""
        identifier = str(_target_status(pod, self.target.name).get("containerID")).rpartition("/")[2]
        output, debug = Capture(), replace(self.target, name=name)
        debug.run_read_only([SHELL, "-c", _FIND_TARGET, "sh", identifier], output)
        found = re.fullmatch(r"(\d+)\n(\d+)\n(?:(\d+)\n(.*?)\n?)?", os.fsdecode(output.getvalue()), re.DOTALL)
        if not found:
            raise Failure("ExecFailed", f"The debug container {name} sees no process of {self.target}. Is it running?")
        user = {"runAsUser": int(found[1]), "runAsGroup": int(found[2])}
        return user, DebugAccess(name, f"/proc/{found[3]}/root", found[4] or "/") if found[3] else None


def _has_ended(pod: Object, name: str) -> bool:
    """Return whether a debug container has ended and should be replaced.

    A container whose image lacks `sleep` is not replaced: the next would fail too, and each stays in the pod's spec.
    """
    ending = ephemeral_status(pod, name).exit
    return bool(ending) and "executable file not found" not in ending.get("message", "")


def _target_status(pod: Object, name: str) -> Object:
    return _named([container.status for container in containers_of(pod)], name)


def _named(items: list[Object], name: str) -> Object:
    return next((item for item in items if item["name"] == name), {})


def _security_context(holder: Object | None = None) -> Object:
    return dig(holder, "securityContext") or {}
