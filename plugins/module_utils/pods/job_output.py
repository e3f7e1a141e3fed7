"""Follow the output of a Job's pods while it runs, and keep it in case they are deleted."""

from __future__ import annotations

import contextlib
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from http import HTTPStatus

from ..cluster.informer import Informers, Scope
from ..cluster.session import Session
from ..errors import Failure
from ..health.containers import ContainerStatus, containers_of
from ..http.client import Request
from ..http.transport import NetworkError
from ..kube import selectors
from ..kube.messages import LOG_IS_GONE
from ..kube.objects import POD, Object, Ref, controller_of, uid_of
from ..parallel import in_background
from ..text import clip
from ..wait.pod_secrets import PodSecrets
from .choose import container_in
from .logs import MAX_BYTES

_MAX_PRINTED_LINES = 10_000
_MAX_FOLLOWED = 20
_SECONDS_FOR_LAST_LINES = 2


@dataclass
class _Run:
    """One run of one container."""

    content: bytearray = field(default_factory=bytearray)
    printed: int = 0
    reader: Future[None] | None = None


class JobOutput:
    """Follows and prints the logs of a Job's pods, and returns the one that decided its outcome."""

    def __init__(self, session: Session, job: Object, timeout: float) -> None:
        self._session = session
        self._job = job
        self._timeout = timeout
        self._scope = Scope(POD, job["metadata"]["namespace"], selectors.of_workload(job))
        self._informers = Informers(session.client)
        self._pods: dict[str, Object] = {}
        self._runs: dict[tuple[str, str, int], _Run] = {}
        self._printed_lines = 0
        self._secrets = PodSecrets(session.client)

    def follow(self) -> None:
        """Start on the containers that are new, and print what has come. It does not block."""
        self._note(self._informers.of(self._scope).objects())
        for pod in self._pods.values():
            for container in containers_of(pod):
                key = _key(pod, container)
                if (container.running or container.exit) and key not in self._runs and len(self._runs) < _MAX_FOLLOWED:
                    self._start(pod, container, self._runs.setdefault(key, _Run()))
        self._print(ends=False)

    def finish(self, succeeded: bool, prints: bool) -> tuple[bytes, int | None]:
        """The output and exit code of the container that decided the outcome, as far as they can still be had."""
        self._informers.close()
        with contextlib.suppress(Failure):
            self._note(self._session.client.list(POD, self._scope.namespace, self._scope.labels).objects)
        if not self._pods:
            return b"", None
        # The newest, of those that ended as the Job did.
        pod = max(
            self._pods.values(),
            key=lambda pod: (
                (pod["status"].get("phase") == "Succeeded") == succeeded,
                pod["metadata"]["creationTimestamp"],
            ),
        )
        started = [found for found in containers_of(pod) if found.running or found.exit or found.previous_exit]
        failed = [found for found in started if _exit_code(found)]
        main = [found for found in started if found.name == container_in(pod, None)]
        container = next(iter([*(found for found in main if found in failed), *failed, *main, *started]), None)
        if container is None:
            return b"", None
        wait([run.reader for run in self._runs.values() if run.reader and container.exit], _SECONDS_FOR_LAST_LINES)
        run = self._runs.setdefault(_key(pod, container), _Run())
        # The stream may have been cut, and the file may have been rotated. Whichever is longer has lost less.
        whole = self._read(pod, container, is_needed=not run.content)
        run.content = max(run.content, bytearray(whole), key=len)
        if prints:
            self._print(ends=True)
        if len(run.content) >= MAX_BYTES:
            self._session.warn(f"stdout holds only the first {MAX_BYTES // 2**20} MiB of the output.")
        return bytes(run.content[:MAX_BYTES]), _exit_code(container)

    def _note(self, pods: list[Object]) -> None:
        self._pods.update(
            {pod["metadata"]["name"]: pod for pod in pods if controller_of(pod).get("uid") == uid_of(self._job)}
        )

    def _start(self, pod: Object, container: ContainerStatus, run: _Run) -> None:
        transport, content = self._session.client.transport, run.content
        target = _request(pod, container, follow=True).target

        def read() -> None:
            with contextlib.suppress(Failure, NetworkError):
                reply = transport.open("GET", target, {"Accept": "*/*"}, None, self._timeout)
                for chunk in transport.chunks(reply):
                    if reply.status == HTTPStatus.OK and not chunk.startswith(LOG_IS_GONE):
                        content.extend(chunk)

        run.reader = in_background(read)

    def _read(self, pod: Object, container: ContainerStatus, is_needed: bool) -> bytes:
        try:
            content = self._session.client.send(_request(pod, container, follow=False)).content
        except Failure as failure:
            if is_needed:
                self._session.warn(f"stdout is empty, because the log could not be read. {failure.msg}")
            return b""
        return b"" if content.startswith(LOG_IS_GONE) else content

    def _print(self, ends: bool) -> None:
        """Print the new lines, without the values of the pod's Secrets."""
        for (pod, container, _restarts), run in self._runs.items():
            if run.printed == len(run.content) or not self._secrets.hide(self._pods[pod]):
                continue
            end = len(run.content) if ends else run.content.rfind(b"\n") + 1
            lines, run.printed = run.content[run.printed : end].splitlines(), max(end, run.printed)
            for line in lines[: max(_MAX_PRINTED_LINES - self._printed_lines, 0)]:
                self._session.progress(f"{pod}/{container}: {clip(line.decode(errors='backslashreplace'), 2000)}")
            if self._printed_lines <= _MAX_PRINTED_LINES < self._printed_lines + len(lines):
                self._session.progress(f"Only {_MAX_PRINTED_LINES:,} lines are printed. The result has the rest.")
            self._printed_lines += len(lines)


def _key(pod: Object, container: ContainerStatus) -> tuple[str, str, int]:
    return pod["metadata"]["name"], container.name, container.restarts


def _exit_code(container: ContainerStatus) -> int | None:
    code: int | None = None if container.running else (container.exit or container.previous_exit).get("exitCode")
    return code


def _request(pod: Object, container: ContainerStatus, follow: bool) -> Request:
    ref, query = Ref.of(POD, pod), {"container": container.name, "follow": follow, "limitBytes": MAX_BYTES}
    return Request("GET", f"{ref.path}/log", f"read the log of {container.name} in {ref}", query, accept="*/*")
