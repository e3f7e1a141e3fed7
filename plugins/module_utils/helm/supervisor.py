"""Run a Helm command that writes while our waiter follows its objects. If the waiter fails, Helm is stopped."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from http import HTTPStatus

from .. import programs
from ..cluster.session import Session
from ..errors import Failure
from ..health.check import health_of
from ..http.retry import Deadline
from ..kube.objects import JOB, POD, Object, Ref, dig
from ..manifests.ownership import HELM_HOOK
from ..parallel import in_background
from ..wait.goals import Field, Ready
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from .progress import HelmProgress, Stage
from .proxy import Middleware, ProxiedReply, ProxiedRequest, Send, proxy_to
from .runner import COMMAND_SECONDS, Helm, HelmOutput

# The time for Helm to exit after SIGTERM, and the time for the waiter to find the cause after Helm has failed.
_SECONDS_TO_STOP, _SECONDS_TO_EXPLAIN = 10, 2
Ending = Future[tuple[bytes, bytes]]


class Supervisor:
    """The runner of one Helm command and its waiter.

    The proxy's threads update a `HelmProgress`, and the task's thread acts on it.
    """

    def __init__(self, session: Session, options: WaitOptions, records: str) -> None:
        self._session = session
        self._options = options
        # Guards the attributes below.
        self._lock = threading.Condition()
        self._progress = HelmProgress(records)
        self._targets: list[Target] = []
        self._writes_in_flight = 0
        self._last_request = Deadline(0)

    def expect(self, objects: list[Ref], targets: list[Target]) -> None:
        """Set the targets to wait for once Helm has dealt with the objects."""
        with self._lock:
            self._targets = targets
            self._progress.begin(ref.path for ref in objects if targets)

    def run(
        self, helm: Helm, arguments: list[str], stdin: bytes, *inner: Middleware
    ) -> tuple[HelmOutput, Failure | None]:
        """Run Helm behind the proxy and the `inner` middlewares. Return its output and any failure of the waiter."""
        command = helm.command(arguments)
        with (
            proxy_to(self._session.client, self._relay, *inner) as variables,
            programs.started(command, {**helm.variables, **variables}) as process,
        ):
            ending = in_background(lambda: process.communicate(stdin))
            try:
                failure = self._follow(ending, process)
            finally:
                self._stop(process, ending)
            return HelmOutput.of(command, process.wait(), *ending.result()), failure

    def _relay(self, send: Send, request: ProxiedRequest) -> ProxiedReply:
        with self._lock:
            self._last_request = Deadline(0)
            self._advance(lambda progress: progress.requested(request))
            self._lock.wait_for(lambda: not self._progress.holds(request))
            if self._progress.stage is Stage.ENDED:
                return ProxiedReply.of_status(HTTPStatus.SERVICE_UNAVAILABLE)
            self._writes_in_flight += request.writes
        try:
            reply = send(request)
            self._advance(lambda progress: progress.answered(request, reply))
            return reply
        finally:
            with self._lock:
                self._writes_in_flight -= request.writes
                self._lock.notify_all()

    def _advance(self, step: Callable[[HelmProgress], None]) -> None:
        with self._lock:
            try:
                step(self._progress)
            except Exception:  # noqa: BLE001 - whatever a newer Helm sends, it must not be hindered by us
                self._progress.give_up()
            self._lock.notify_all()

    def _follow(self, ending: Ending, process: subprocess.Popen[bytes]) -> Failure | None:
        """Follow the hooks and the objects until Helm has ended or the waiter has failed."""
        failure = None
        while not failure:
            has_ended = bool(wait([ending], 0.02).done)
            with self._lock:
                hook = next(iter(self._progress.hooks.items()), None)
                stage, number = self._progress.stage, self._progress.round
            if hook:
                failure = self._follow_hook(*hook, ending)
            elif has_ended:
                # If Helm's requests never showed when it was waiting, the objects are judged now.
                is_unproven = self._targets and stage is not Stage.READY and not process.returncode
                return _wait_for_failure(self._waiter(), self._targets, lambda: False) if is_unproven else None
            elif stage is Stage.WAITING:
                failure = self._follow_objects(number, ending)
            elif self._last_request.elapsed > self._options.timeout + COMMAND_SECONDS:
                failure = Failure("Timeout", f"Helm has done nothing for {self._last_request.elapsed:.0f} s.")
        return failure

    def _follow_objects(self, number: int, ending: Ending) -> Failure | None:
        is_too_late = _grace_period_after(ending)
        failure = _wait_for_failure(
            self._waiter(), self._targets, lambda: not self._progress.is_waiting_in(number) or is_too_late()
        )
        if failure and self._progress.is_waiting_in(number):
            return failure
        self._advance(lambda progress: progress.objects_ready(number))
        return None

    def _follow_hook(self, path: str, hook: Object, ending: Ending) -> Failure | None:
        metadata, is_job, waiter = hook["metadata"], hook["kind"] == "Job", self._waiter()
        goal = Ready() if is_job else Field("status.phase", "Succeeded")
        target = Target(JOB if is_job else POD, metadata["namespace"], metadata["name"], goal=goal, uid=metadata["uid"])
        failure = _wait_for_failure(waiter, [target], _grace_period_after(ending))
        self._advance(lambda progress: progress.hook_followed(path))
        # If the hook was deleted, Helm decides whether it has succeeded.
        if not failure or failure.reason == "Deleted":
            return None
        failure.msg = f"The {metadata['annotations'][HELM_HOOK]} hook failed. {failure.msg}"
        if any(map(_has_failed, waiter.objects)):
            # Helm sees the failure too. Give it time to apply the hook's delete policy.
            wait([ending], self._options.timeout)
        return failure

    def _waiter(self) -> Waiter:
        return Waiter(self._session, self._options)

    def _stop(self, process: subprocess.Popen[bytes], ending: Ending) -> None:
        """Stop Helm if it is still running, with SIGTERM and then SIGKILL, and wait for its writes in flight.

        On SIGTERM, Helm records an install or an upgrade as failed. Its plugins get the signal too.
        """
        self._advance(HelmProgress.stop)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not ending.done():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, number)
                wait([ending], _SECONDS_TO_STOP)
        self._advance(HelmProgress.end)
        with self._lock:
            self._lock.wait_for(lambda: not self._writes_in_flight, _SECONDS_TO_STOP)


def _wait_for_failure(waiter: Waiter, targets: list[Target], is_cancelled: Callable[[], bool]) -> Failure | None:
    """Wait for the targets, and return the waiter's failure or None.

    The result is also None if the waiter cannot read the objects. Helm then decides alone.
    """
    try:
        waiter.wait(targets, is_cancelled)
    except Failure as failure:
        return failure if "diagnosis" in failure.details else None
    return None


def _grace_period_after(ending: Ending) -> Callable[[], bool]:
    """Return a function that tells whether Helm has exited, and the waiter has had its time to find the cause."""
    since_end = Deadline(_SECONDS_TO_EXPLAIN)

    def has_passed() -> bool:
        nonlocal since_end
        since_end = since_end if ending.done() else Deadline(_SECONDS_TO_EXPLAIN)
        return not since_end.remaining

    return has_passed


def _has_failed(hook: Object) -> bool:
    return (
        health_of(hook).state == "failed" if hook["kind"] == "Job" else bool(dig(hook, "status", "phase") == "Failed")
    )
