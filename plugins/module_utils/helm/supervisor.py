"""Run a Helm command that writes, with our waiter beside it.

The proxy shows when Helm has created a hook or written the workloads. While the waiter follows those, Helm may
neither record a success nor delete a hook, whose log would go with it. If the waiter fails, Helm is stopped.
"""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
import threading
from concurrent.futures import Future, wait
from http import HTTPStatus

from .. import programs
from ..cluster.session import Session
from ..errors import Failure
from ..health.check import health_of
from ..health.revisions import has_pods
from ..http.retry import Deadline
from ..kube.objects import POD, APIResource, Object, Ref, dig
from ..manifests.ownership import HELM_HOOK
from ..parallel import in_background
from ..wait.goals import Field, Ready
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from .objects import ReleaseObjects
from .proxy import Observer, ProxiedRequest, proxy_to
from .runner import COMMAND_SECONDS, Helm, HelmOutput
from .storage import ReleaseStorage, Revision

_JOB = APIResource("batch/v1", "Job", "jobs", namespaced=True)
# A record's label, in JSON or in protobuf.
_FAILED = re.compile(rb"status\W{2,3}failed")
# Helm does not say when it has written everything. Helm 3 only reads a workload that it has no change for.
_QUIET_AFTER_WRITES, _QUIET_AFTER_READS = 0.5, 3
_SECONDS_TO_STOP = 10


class Supervisor(Observer):
    """`changed` says whether Helm wrote anything, and `created` has the paths of what it created."""

    def __init__(self, session: Session, storage: ReleaseStorage, options: WaitOptions, wait: bool, jobs: bool) -> None:
        self._session = session
        self._storage = storage
        self._options = options
        self._wait, self._jobs = wait, jobs
        self._state = threading.Condition()
        self._hooks: list[Object] = []
        self._workloads: list[Ref] = []
        self._unseen: set[str] = set()
        self._unwritten: set[str] = set()
        # Writes that failed and were not repeated. Helm is then on its way to report that, which is the real cause.
        self._refused: set[tuple[str, bytes]] = set()
        self._writes_in_flight = self._workload_writes = 0
        self._last_step = Deadline(0)
        self._is_held = self._is_stopping = self._has_ended = False
        self.changed = False
        self.created: set[str] = set()
        self.revision: Revision | None = None

    def run(self, helm: Helm, action: str, arguments: list[str], stdin: bytes = b"") -> HelmOutput:
        command = helm.command(arguments)
        with (
            proxy_to(self._session.client, self) as variables,
            programs.started(command, {**helm.variables, **variables}) as process,
        ):
            ending = in_background(lambda: process.communicate(stdin))
            try:
                failure = self._follow(ending)
            finally:
                self._stop(process, ending)
            output = HelmOutput.of(command, process.wait(), *ending.result())
        if failure:
            failure.details.update(helm.result(output))
            raise failure
        if output.rc:
            raise helm.failure(action, output)
        return output

    def before(self, request: ProxiedRequest) -> bool:
        with self._state:
            if request.writes:
                self._state.wait_for(lambda: self._has_ended or not self._holds(request))
                self._writes_in_flight += 1
            return not self._has_ended

    def after(self, request: ProxiedRequest, status: int, content: bytes) -> None:
        written = _object_in(content) if request.writes and status < HTTPStatus.MULTIPLE_CHOICES else {}
        path = f"{request.path}/{dig(written, 'metadata', 'name')}" if request.method == "POST" else request.path
        is_new_record = (request.method, request.path, status) == ("POST", self._storage.path, HTTPStatus.CREATED)
        if is_new_record and self._storage.prefix.encode() in request.body:
            with contextlib.suppress(Failure):
                self._begin()
        with self._state:
            if request.writes:
                self._writes_in_flight -= 1
                self.changed |= not HTTPStatus.BAD_REQUEST <= status < HTTPStatus.INTERNAL_SERVER_ERROR
                self._workload_writes += any(ref.path == path for ref in self._workloads)
                self._unwritten.discard(path)
                is_refused = self.revision and request.method != "DELETE" and status >= HTTPStatus.BAD_REQUEST
                (self._refused.add if is_refused else self._refused.discard)((request.path, request.body))
            if request.writes or path in self._unseen:
                self._last_step = Deadline(0)
            self._unseen.discard(path)
            if status == HTTPStatus.CREATED:
                self.created.add(path)
            is_hook = written.get("kind") in ("Job", "Pod") and dig(written, "metadata", "annotations", HELM_HOOK)
            if is_hook and request.method != "DELETE":
                self._hooks.append(written)

    def _begin(self) -> None:
        """Helm has recorded the revision, and has yet to touch its objects."""
        self.revision = revision = self._storage.newest()
        if revision:
            revision.hide_secrets()
        if self._wait:
            self._workloads = workloads_of(ReleaseObjects(self._session, self._storage).of(revision), self._jobs)
            self._unseen, self._unwritten = ({ref.path for ref in self._workloads} for _set in range(2))

    def _holds(self, request: ProxiedRequest) -> bool:
        is_record = request.method == "PUT" and request.path.startswith(f"{self._storage.path}/{self._storage.prefix}")
        if self._hooks and not self._is_stopping:
            return is_record or request.method == "DELETE"
        is_unproven = self._is_stopping or self._may_follow_workloads
        self._is_held |= (holds := bool(is_record and is_unproven and not _FAILED.search(request.body)))
        return holds

    def _follow(self, ending: Future[tuple[bytes, bytes]]) -> Failure | None:
        while not wait([ending], 0.02).done:
            if self._hooks:
                if failure := self._follow_hook(self._hooks[0], ending):
                    return failure
            elif self._has_written_workloads():
                if failure := self._follow_workloads(ending):
                    return failure
            elif self._last_step.elapsed > self._options.timeout + COMMAND_SECONDS:
                return Failure("Timeout", f"Helm has done nothing for {self._last_step.elapsed:.0f} s.")
        return None

    @property
    def _may_follow_workloads(self) -> bool:
        return bool(self._workloads and not (self._unseen or self._refused))

    def _has_written_workloads(self) -> bool:
        with self._state:
            quiet = _QUIET_AFTER_READS if self._unwritten else _QUIET_AFTER_WRITES
            is_quiet = not self._writes_in_flight and self._last_step.elapsed > quiet
            return self._may_follow_workloads and (self._is_held or is_quiet)

    def _follow_workloads(self, ending: Future[tuple[bytes, bytes]]) -> Failure | None:
        writes, since_end = self._workload_writes, Deadline(1)

        def is_outdated() -> bool:
            return self._workload_writes != writes or bool(self._refused)

        def is_cancelled() -> bool:
            """If Helm has failed by itself, the waiter still gets a moment to say why."""
            nonlocal since_end
            since_end = since_end if ending.done() else Deadline(1)
            return is_outdated() or not since_end.remaining

        try:
            Waiter(self._session, self._options).wait(targets_of(self._workloads), is_cancelled)
        except Failure as failure:
            return None if is_outdated() else failure
        with self._state:
            if not is_outdated():
                self._workloads = []
                self._state.notify_all()
        return None

    def _follow_hook(self, hook: Object, ending: Future[tuple[bytes, bytes]]) -> Failure | None:
        metadata, is_job, waiter = hook["metadata"], hook["kind"] == "Job", Waiter(self._session, self._options)
        goal = Ready() if is_job else Field("status.phase", "Succeeded")
        target = Target(
            _JOB if is_job else POD, metadata["namespace"], metadata["name"], goal=goal, uid=metadata["uid"]
        )
        try:
            waiter.wait([target], ending.done)
        except Failure as failure:
            # Whether it succeeded is then for Helm to say.
            if failure.reason != "Deleted":
                failure.msg = f"The {metadata['annotations'][HELM_HOOK]} hook failed. {failure.msg}"
                if any(map(_has_failed, waiter.objects)):
                    # Helm sees that too, and follows the hook's delete policy.
                    self._release_hook()
                    wait([ending], self._options.timeout)
                return failure
        self._release_hook()
        return None

    def _release_hook(self) -> None:
        with self._state:
            del self._hooks[0]
            self._state.notify_all()

    def _stop(self, process: subprocess.Popen[bytes], ending: Future[tuple[bytes, bytes]]) -> None:
        """On SIGTERM, Helm records an install or an upgrade as failed."""
        with self._state:
            self._is_stopping = True
        process.terminate()
        if not wait([ending], _SECONDS_TO_STOP).done:
            process.kill()
        with self._state:
            self._has_ended = True
            self._state.notify_all()


def workloads_of(objects: dict[Ref, Object], jobs: bool) -> list[Ref]:
    """Those that Helm waits for too."""
    return [
        ref
        for ref, obj in objects.items()
        if has_pods(obj) and (jobs or ref.kind != "Job") and not dig(obj, "spec", "paused")
    ]


def targets_of(refs: list[Ref]) -> list[Target]:
    return [Target(ref.resource, ref.namespace, ref.name) for ref in refs]


def _has_failed(hook: Object) -> bool:
    return (
        health_of(hook).state == "failed" if hook["kind"] == "Job" else bool(dig(hook, "status", "phase") == "Failed")
    )


def _object_in(content: bytes) -> Object:
    with contextlib.suppress(ValueError, TypeError):
        return dict(json.loads(content))
    return {}
