"""What a pod's status says about each of its containers."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..kube.objects import Object, dig, mappings
from .status import count

FATAL_REASONS = ("InvalidImageName", "ErrImageNeverPull")
_DEFAULT_CONTAINER = ("metadata", "annotations", "kubectl.kubernetes.io/default-container")
_SIDECAR_NAME = re.compile(
    "sidecar|envoy|daprd|cloud-?sql|vault-agent|fluent|filebeat|promtail|(proxy|exporter|shipper|tunnel|helper)$"
)


@dataclass(frozen=True)
class ContainerStatus:
    """One entry of a pod's containerStatuses or initContainerStatuses."""

    status: Object
    init: bool

    @property
    def name(self) -> str:
        """The container's name."""
        return str(self.status.get("name"))

    @property
    def ready(self) -> bool:
        """Whether the container is ready, or is an init container that has exited with code 0."""
        return bool(self.status.get("ready")) or (self.init and self.exit.get("exitCode") == 0)

    @property
    def restarts(self) -> int:
        """The number of times that the container has restarted."""
        return count(self.status, "restartCount")

    @property
    def waiting(self) -> Object:
        """The container's `state.waiting`, or an empty dict."""
        return dig(self.status, "state", "waiting") or {}

    @property
    def running(self) -> Object:
        """The container's `state.running`, or an empty dict."""
        return dig(self.status, "state", "running") or {}

    @property
    def exit(self) -> Object:
        """The container's `state.terminated`, or an empty dict."""
        return dig(self.status, "state", "terminated") or {}

    @property
    def previous_exit(self) -> Object:
        """The container's `lastState.terminated`, or an empty dict."""
        return dig(self.status, "lastState", "terminated") or {}

    @property
    def has_run(self) -> bool:
        """Whether the container is running or has ever exited."""
        return bool(self.running or self.exit or self.previous_exit)

    @property
    def reason(self) -> str:
        """The reason why the container is waiting or has exited, or else ContainersNotReady."""
        return str(self.waiting.get("reason") or self.exit.get("reason") or "ContainersNotReady")

    @property
    def title(self) -> str:
        """The container's name for messages, such as "init container migrate"."""
        return f"{'init container' if self.init else 'container'} {self.name}"

    @property
    def last_exit(self) -> str:
        """A phrase for the latest exit, such as "exited with code 137 (OOMKilled)"."""
        ending = self.exit or self.previous_exit
        cause = f" ({ending['reason']})" if ending.get("reason") not in (None, "Error", "Completed") else ""
        words = f": {ending['message'].strip()}" if ending.get("message") else ""
        return f"exited with code {ending.get('exitCode')}{cause}{words}"

    @property
    def activity(self) -> str:
        """A sentence on what a container that is not ready is doing: it has exited, is waiting or is running."""
        if self.exit or self.reason == "CrashLoopBackOff":
            return f"{self.title} {self.last_exit}"
        if self.waiting:
            return f"{self.title} is waiting: {self.waiting.get('message') or self.reason}"
        return f"{self.title} is running" + ("" if self.init else ", but not ready")


@dataclass(frozen=True)
class LeftRunning:
    """The ordinary containers that still run in a Job's pod, after its main container has ended for good.

    Kubernetes does not say which are sidecars. `is_certain` means that `others` look like sidecars, or that the main
    container has failed. Otherwise they may have work of their own.
    """

    main: ContainerStatus
    others: list[ContainerStatus]
    is_certain: bool


def containers_of(pod: Object) -> list[ContainerStatus]:
    """Return the status of each container of a pod, init containers first."""
    return [
        ContainerStatus(status, init)
        for key, init in (("initContainerStatuses", True), ("containerStatuses", False))
        for status in mappings(dig(pod, "status", key))
    ]


def is_sidecar(pod: Object, container: ContainerStatus) -> bool:
    """Return whether the container is a native sidecar: an init container with a restartPolicy."""
    return any(
        found["name"] == container.name and found.get("restartPolicy")
        for found in pod["spec"].get("initContainers", [])
    )


def will_restart(pod: Object, container: ContainerStatus) -> bool:
    """Return whether the kubelet starts a container again after it has exited. A sidecar has a policy of its own."""
    policy = dig(pod, "spec", "restartPolicy")
    if policy == "Always" or is_sidecar(pod, container):
        return True
    return bool(policy == "OnFailure" and container.exit.get("exitCode") != 0)


def left_running(pod: Object, job: Object) -> LeftRunning | None:
    """Return the containers that keep a Job's pod running after its main container has ended, or None."""
    containers = [container for container in containers_of(pod) if not container.init]
    template = dig(job, "spec", "template")
    own = [spec["name"] for spec in mappings(dig(template, "spec", "containers"))]
    declared = next((name for name in (dig(template, *_DEFAULT_CONTAINER), "main") if name in own), None)

    def looks_like_a_sidecar(container: ContainerStatus) -> bool:
        if declared:
            return bool(container.name != declared)
        # A container that the Job's template lacks was injected.
        return container.name not in own or bool(_SIDECAR_NAME.search(container.name))

    ended = [
        found for found in containers if found.exit and not will_restart(pod, found) and not looks_like_a_sidecar(found)
    ]
    others = [container for container in containers if container.running]
    if not (ended and others):
        return None
    failed = [container for container in ended if container.exit.get("exitCode")]
    return LeftRunning((failed or ended)[0], others, bool(failed) or all(map(looks_like_a_sidecar, others)))
