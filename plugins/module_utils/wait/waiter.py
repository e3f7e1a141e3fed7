"""The one waiter, behind `wait_ready`, `rollout_status` and every `wait:` option."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..cluster.client import Client
from ..cluster.discovery import Discovery
from ..cluster.informer import Informers, Scope
from ..errors import Failure, InvalidArguments, Unavailable, UnknownKind
from ..health.status import HealthStatus, progressing, ready
from ..http.retry import Deadline
from ..kube.objects import Object
from ..session import Session
from ..text import clip
from .budgets import Budgets
from .diagnosis import Diagnoser
from .goals import Gone
from .related import RelatedObjects
from .stability_check import StabilityCheck
from .states import JUST_STARTED, ObjectState, StateTracker
from .targets import MANY_NAMESPACES, Target, resolved, scopes_for

TICK_SECONDS = 0.05
REDISCOVER_SECONDS = 1
HEARTBEAT_SECONDS = 30
# However short the time-out, the cluster gets this long to give a first answer.
FIRST_ANSWER_SECONDS = 3
_EVIDENCE_SECONDS = 1
_LOADING = progressing("Loading", "the API server has not answered")


@dataclass(frozen=True)
class WaitOptions:
    timeout: float
    fail_after: dict[str, float] | None
    stable_for: float = 0
    missing_for: float | None = None

    @classmethod
    def from_options(cls, params: dict[str, Any], missing_for: float | None = None) -> WaitOptions:
        timeout, stable_for = params["wait_timeout"], params.get("stable_for") or 0
        if min(timeout, stable_for, *params["fail_after"].values()) < 0:
            raise InvalidArguments("wait_timeout, stable_for and fail_after cannot be negative.")
        if stable_for and stable_for >= timeout:
            raise InvalidArguments("stable_for must be shorter than wait_timeout.")
        return cls(timeout, params["fail_after"] if params["fail_fast"] else None, stable_for, missing_for)


class Waiter:
    """After `wait` returns or raises, `objects` holds the objects as they were last seen."""

    def __init__(self, session: Session, wait_options: WaitOptions) -> None:
        self._options = wait_options
        self._warn = session.warn
        self._deadline = Deadline(wait_options.timeout)
        request_timeout = min(session.client.request_timeout, max(wait_options.timeout, FIRST_ANSWER_SECONDS))
        self._client = Client(session.client.transport, request_timeout)
        self._discovery = Discovery(self._client)
        self._informers = Informers(self._client)
        self._progress = _Progress(session.progress)
        self._scopes: dict[Target, Scope] = {}
        self._targets: list[tuple[Target, UnknownKind | None]] = []
        self._next_discovery = Deadline(0)
        self.states: list[ObjectState] = []
        self.connected = False

    @property
    def objects(self) -> list[Object]:
        return [state.obj for state in self.states if state.obj]

    @property
    def answered(self) -> bool:
        return all(state.health is not _LOADING for state in self.states)

    @property
    def duration(self) -> int:
        return round(self._deadline.elapsed)

    def wait(self, targets: list[Target]) -> None:
        self._resolve(targets)
        single = len(targets) == 1 and targets[0].name is not None
        namespaces = {target.namespace for target, _unknown in self._targets}
        related = RelatedObjects(self._client, self._informers, single, len(namespaces) > MANY_NAMESPACES)
        budgets = Budgets(self._options.fail_after)
        try:
            self._until_decided(related, StateTracker(related, budgets, StabilityCheck(self._client, budgets)))
        finally:
            self._informers.close()

    def _until_decided(self, related: RelatedObjects, tracker: StateTracker) -> None:
        stable, for_evidence = None, None
        while True:
            self._rediscover()
            related.next_round()
            self.states = [
                state for target, unknown in self._targets for state in self._assess(target, unknown, tracker)
            ]
            pending = [state for state in self.states if state.health.state != "ready"]
            if not self._deadline.remaining:
                pending = [state for state in pending if state.health.reason != JUST_STARTED]
            failed = [state for state in pending if state.health.state == "failed"]
            expired = self._deadline.elapsed >= max(self._options.timeout, 0 if self.answered else FIRST_ANSWER_SECONDS)
            for state in pending if expired else ():
                if state.obj and state.obj["metadata"].get("namespace"):
                    related.events(state.obj)

            self.connected = all(self._informers.of(scope).current for scope in set(self._scopes.values()))
            stable = None if pending or not self.connected else stable or Deadline(self._options.stable_for)
            succeeded = stable is not None and not stable.remaining
            for_evidence = (for_evidence or Deadline(_EVIDENCE_SECONDS)) if succeeded or failed or expired else None
            if for_evidence and not (related.loading and for_evidence.remaining):
                if succeeded:
                    return
                diagnoser = Diagnoser(self._client, related)
                raise diagnoser.failed(failed) if failed else self._timed_out(diagnoser, pending)
            if pending and self.answered and not related.loading:
                self._progress.report(pending, len(self.states), self._deadline.elapsed)
            # A burst of events is judged once, and a long list of targets leaves the watches time to run.
            time.sleep(min(len(self.states) / 2000, TICK_SECONDS))
            self._informers.await_change(TICK_SECONDS)

    def _assess(self, target: Target, unknown: UnknownKind | None, tracker: StateTracker) -> list[ObjectState]:
        if unknown:
            gone = isinstance(target.goal, Gone)
            if gone:
                self._warn(f"Counted as gone. {unknown.msg}")
            return [
                ObjectState(
                    str(target), ready(unknown.msg, "Gone") if gone else progressing(unknown.reason, unknown.msg)
                )
            ]
        informer = self._informers.of(self._scopes[target])
        if failure := informer.failure or (not informer.synced and informer.outage):
            raise failure
        if not informer.synced:
            return [ObjectState(str(target), _LOADING)]
        states = tracker.states(target, informer)
        grace = self._options.missing_for
        if grace is not None and states[0].obj is None and self._deadline.elapsed >= min(grace, self._options.timeout):
            return [
                ObjectState(
                    str(target), HealthStatus("failed", "NotFound", "it does not exist. Check the name and namespace")
                )
            ]
        return states

    def _resolve(self, targets: list[Target]) -> None:
        outcomes = [(target, resolved(target, self._client, self._discovery)) for target in targets]
        self._targets = [(found, None) if isinstance(found, Target) else (target, found) for target, found in outcomes]
        self._scopes.update(scopes_for([target for target, _unknown in self._targets if target not in self._scopes]))
        self._next_discovery = Deadline(REDISCOVER_SECONDS)

    def _rediscover(self) -> None:
        if any(unknown for _target, unknown in self._targets) and not self._next_discovery.remaining:
            self._discovery.forget()
            with contextlib.suppress(Unavailable):
                self._resolve([target for target, _unknown in self._targets])

    def _timed_out(self, diagnoser: Diagnoser, pending: list[ObjectState]) -> Failure:
        unsettled = progressing("Unstable", f"it has not stayed ready for {self._options.stable_for:g} s (stable_for)")
        failure = diagnoser.timed_out(
            pending or [ObjectState(s.title, unsettled) for s in self.states], self._options.timeout
        )
        if not self.connected:
            failure.msg += f"\nThis may be out of date: contact with {self._client.transport.server} was lost."
        return failure


class _Progress:
    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        self._last = ""
        self._heartbeat = self._quiet = Deadline(0)

    def report(self, pending: list[ObjectState], total: int, elapsed: float) -> None:
        first = pending[0]
        problems = sorted(first.problems, key=lambda problem: problem.budget is None)
        line = "; ".join(dict.fromkeys([first.health.message, *(problem.message for problem in problems[:1])]))
        line = f"{first.title}: {clip(line, 200)}" + (f" ({total - len(pending)} of {total} done)" if total > 1 else "")
        if (line != self._last and not self._quiet.remaining) or not self._heartbeat.remaining:
            self._emit(f"{elapsed:.0f}s {line}")
            self._last, self._heartbeat, self._quiet = line, Deadline(HEARTBEAT_SECONDS), Deadline(0.5)
