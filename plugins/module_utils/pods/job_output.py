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
from ..health.status import count
from ..http.client import Request
from ..http.transport import NetworkError
from ..kube import selectors
from ..kube.messages import LOG_IS_GONE
from ..kube.objects import POD, Object, Ref, dig, is_controlled_by
from ..parallel import in_background
from ..text import MAX_LINES, clip, count_lines, first_lines, parse_timestamp
from ..wait.pod_secrets import PodSecrets
from .choose import container_in
from .logs import MAX_BYTES

SIZE_ANNOTATION = "windlass.cluster/job-log-size"
_MAX_PRINTED_LINES = 10_000
_MAX_FOLLOWED = 20
_SECONDS_FOR_LAST_LINES = 2
_SECONDS_TO_FIRST_LINE = 2
_SMALLEST_BUFFER = 4096


@dataclass(frozen=True)
class Output:
    """A container's log. `gap` says why the log is or may be incomplete, and is empty otherwise."""

    content: bytes = b""
    gap: str = ""


@dataclass
class _Run:
    """One run of one container."""

    content: bytearray = field(default_factory=bytearray)
    printed: int = 0
    has_ended: bool = False
    reader: Future[None] | None = None


class JobOutput:
    """A follower of a Job's logs, which prints them and returns the log that decided the Job's outcome.

    With `is_new` the Job has only just been created, so its logs are followed from their beginning.
    """

    def __init__(self, session: Session, job: Object, timeout: float, is_new: bool) -> None:
        self._is_new = is_new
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
        """Start following the containers that have started, and print the new lines. This does not block."""
        self._remember_pods(self._informers.for_scope(self._scope).objects())
        for pod in self._pods.values():
            for container in containers_of(pod):
                key = _key(pod, container)
                if (container.running or container.exit) and key not in self._runs and len(self._runs) < _MAX_FOLLOWED:
                    self._start(pod, container, self._runs.setdefault(key, _Run()))
        self._print(ends=False)

    def finish(self, succeeded: bool, prints: bool) -> tuple[Output, int | None]:
        """Stop watching, and return the log and exit code of the container that decided the outcome.

        Either may be unavailable, which gives an empty Output or None. With `prints`, the remaining lines are printed.
        """
        self._informers.close()
        with contextlib.suppress(Failure):
            self._remember_pods(self._session.client.list(POD, self._scope.namespace, self._scope.labels).objects)
        if not self._pods:
            gap = "stdout is empty: the Job's pods were deleted, or cannot be listed."
            return Output(gap=gap if succeeded else ""), None
        # Prefer the newest of the pods whose outcome is the same as the Job's.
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
            return Output(), None
        wait([run.reader for run in self._runs.values() if run.reader and container.exit], _SECONDS_FOR_LAST_LINES)
        run = self._runs.setdefault(_key(pod, container), _Run())
        gaps = [self._complete(run, pod, container)]
        if prints:
            self._print(ends=True)
        content = bytes(run.content[:MAX_BYTES])
        if count_lines(content) > MAX_LINES:
            content = first_lines(content)
            gaps.append(f"stdout is cut after {MAX_LINES:,} lines.")
        elif len(run.content) > MAX_BYTES:
            gaps.append(f"stdout is cut after {MAX_BYTES // 2**20} MiB.")
        if max(count(self._job, "spec", key) for key in ("completions", "parallelism")) > 1:
            gaps.append(f"stdout holds only the log of {pod['metadata']['name']}, one of the Job's several pods.")
        return Output(content, " ".join(filter(None, gaps))), _exit_code(container)

    def _complete(self, run: _Run, pod: Object, container: ContainerStatus) -> str:
        """Read the log once more, since the stream may have been cut. Return why it may be incomplete, or ""."""
        followed, was_followed = bytes(run.content), bool(run.content or run.has_ended)
        try:
            stored = self._read(pod, container)
        except Failure as failure:
            return f"stdout {'may lack its end' if followed else 'is empty'}: the log could not be read. {failure.msg}"
        # The node gives only the newest of a log's files.
        run.content = max(run.content, bytearray(stored), key=len)
        if not stored.startswith(followed):
            return "stdout may lack lines: the node rotated the log while it was read."
        if container.running:
            return "stdout lacks its end: the container is still running."
        # containerd can drop what a program writes in a burst just before its exit, and stops at a buffer's end.
        if _SMALLEST_BUFFER <= len(stored) <= MAX_BYTES and b"\n" in stored and not stored.endswith(b"\n"):
            return (
                "stdout may lack its end: the log stops within a line, as when the node drops a last burst of output."
            )
        known_size = dig(self._job, "metadata", "annotations", SIZE_ANNOTATION)
        if known_size is not None:
            return "" if known_size == str(len(stored)) else "stdout lacks its beginning: the node has rotated the log."
        if (self._is_new and was_followed) or self._begins_at_the_start(pod, container):
            return ""
        return (
            "stdout may lack its beginning: the log starts later than the container, so the node may have rotated it."
        )

    def _begins_at_the_start(self, pod: Object, container: ContainerStatus) -> bool:
        """Return whether the log's first line is as old as the container, which shows that it was not rotated.

        The API has no direct way to tell.
        """
        ending = container.exit or container.previous_exit
        try:
            first = self._read(pod, container, timestamps=True, limitBytes=64).decode(errors="replace")
            began = parse_timestamp(first.partition(" ")[0] or str(ending.get("finishedAt")))
            return (began - parse_timestamp(str(ending.get("startedAt")))).total_seconds() <= _SECONDS_TO_FIRST_LINE
        except (Failure, ValueError):
            return False

    def _remember_pods(self, pods: list[Object]) -> None:
        self._pods.update({pod["metadata"]["name"]: pod for pod in pods if is_controlled_by(pod, self._job)})

    def _start(self, pod: Object, container: ContainerStatus, run: _Run) -> None:
        transport, content = self._session.client.transport, run.content
        target = _request(pod, container, follow=True).target

        def read() -> None:
            with contextlib.suppress(Failure, NetworkError):
                reply = transport.open("GET", target, {"Accept": "*/*"}, None, self._timeout)
                for chunk in transport.chunks(reply):
                    if reply.status == HTTPStatus.OK and not chunk.startswith(LOG_IS_GONE):
                        content.extend(chunk)
                run.has_ended = reply.status == HTTPStatus.OK

        run.reader = in_background(read)

    def _read(self, pod: Object, container: ContainerStatus, **query: object) -> bytes:
        content = self._session.client.send(_request(pod, container, **query)).content
        if content.startswith(LOG_IS_GONE):
            raise Failure("NotFound", "The node no longer has it.")
        return content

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


def _request(pod: Object, container: ContainerStatus, **query: object) -> Request:
    ref, query = Ref.of(POD, pod), {"container": container.name, "limitBytes": MAX_BYTES + 1, **query}
    return Request("GET", f"{ref.path}/log", f"read the log of {container.name} in {ref}", query, accept="*/*")
