"""The one waiter, behind `wait_ready`, `rollout_status` and every `wait:` option."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from ..cluster.discovery import Discovery
from ..cluster.informer import STALL_SECONDS, WATCH_SECONDS, Informers, Scope
from ..cluster.session import Session
from ..errors import Failure, Unavailable, UnknownKind
from ..health.status import HealthStatus, progressing, ready
from ..http.retry import Deadline
from ..kube.objects import Object
from ..text import clip, mask
from .budgets import Budgets
from .diagnosis import Diagnoser
from .goals import Gone
from .options import WaitOptions
from .pod_secrets import PodSecrets
from .related import RelatedObjects
from .stability_check import StabilityCheck
from .states import FIRST_ANSWER_SECONDS, LOADING, ObjectState, Phase, StateTracker, phase_of, unready
from .targets import MANY_NAMESPACES, Target, resolved, scopes_for

TICK_SECONDS = 0.05
REDISCOVER_SECONDS = 1
HEARTBEAT_SECONDS = 30
# Only the end of a watch proves that nothing was missed, so stable_for needs short ones.
_WATCH_SECONDS_FOR_STABILITY = 1
_SECONDS_TO_LOAD_RELATED = 1


class Waiter:
    """Watches objects until they reach their goals, one of them fails, or time runs out.

    After `wait` returns or raises, `states` and `objects` are as they were last seen.
    In check mode the waiter looks only once, because the tasks before it changed nothing.
    """

    def __init__(self, session: Session, options: WaitOptions) -> None:
        self._session = session
        self._options = options = replace(options, timeout=0, stable_for=0) if session.check_mode else options
        self._deadline = Deadline(options.timeout)
        request_timeout = min(session.client.request_timeout, max(options.timeout, FIRST_ANSWER_SECONDS))
        self._client = session.client.with_timeout(request_timeout)
        self._discovery = Discovery(self._client)
        self._informers = Informers(self._client, _WATCH_SECONDS_FOR_STABILITY if options.stable_for else WATCH_SECONDS)
        self._secrets = PodSecrets(self._client)
        self._progress = _Progress(session.progress, self._secrets)
        self._scopes: dict[Target, Scope] = {}
        self._targets: list[tuple[Target, UnknownKind | None]] = []
        self._next_discovery = Deadline(0)
        self._stable_at: float | None = None
        self.states: list[ObjectState] = []
        self.connected = False

    @property
    def objects(self) -> list[Object]:
        """The objects of the wait as they were last seen, without those that were not found."""
        return [state.obj for state in self.states if state.obj]

    @property
    def duration(self) -> int:
        """The whole seconds since the waiter was created."""
        return round(self._deadline.elapsed)

    def wait(self, targets: list[Target], on_round: Callable[[], bool | None] = lambda: None) -> str | None:
        """Wait until every target reaches its goal, or raise a Failure with a diagnosis.

        Return None or, in check mode, a message about what a real run would still have to wait for.
        `on_round` is called before each look at the objects, and cancels the wait by returning true.
        """
        self._resolve(targets)
        single = len(targets) == 1 and targets[0].name is not None
        namespaces = {target.namespace for target, _unknown in self._targets}
        related = RelatedObjects(self._client, self._informers, single, len(namespaces) > MANY_NAMESPACES)
        try:
            phase, pending = self._until_final(related, on_round)
            if phase in (Phase.READY, Phase.CANCELLED):
                return None
            if self._session.check_mode and pending and all(state.health is not LOADING for state in pending):
                self._secrets.hide(pending[0].obj)
                return mask(f"Check mode does not wait. {pending[0].title}: {pending[0].health.message.rstrip('.')}.")
            raise self._failure(phase, pending, Diagnoser(self._client, related, self._secrets))
        finally:
            self._informers.close()

    def _until_final(
        self, related: RelatedObjects, on_round: Callable[[], bool | None]
    ) -> tuple[Phase, list[ObjectState]]:
        budgets = Budgets(self._options.fail_after)
        tracker = StateTracker(related, budgets, StabilityCheck(budgets, self._options.checks_new_containers))
        loading: Deadline | None = None
        while not on_round():
            self._rediscover()
            related.next_round()
            budgets.next_round()
            # `confirmed_at` is read before the states, so that they are at least as recent as that time.
            informers = [self._informers.for_scope(scope) for scope in set(self._scopes.values())]
            confirmed_at = min((informer.confirmed_at for informer in informers), default=time.monotonic())
            self.states = [
                state for target, unknown in self._targets for state in self._states(target, unknown, tracker)
            ]
            self.connected = all(informer.current for informer in informers)
            pending = unready(self.states, looks_once=self._session.check_mode)
            phase = self._phase(pending, confirmed_at)

            for state in pending if phase is Phase.TIMED_OUT else ():
                if state.obj and state.obj["metadata"].get("namespace"):
                    related.events(state.obj)
            # The diagnosis rests on the related objects, so those get a moment to load.
            loading = (loading or Deadline(_SECONDS_TO_LOAD_RELATED)) if phase.is_final else None
            if loading and not (related.loading and loading.remaining):
                return phase, pending
            if phase is Phase.PENDING and not related.loading:
                self._progress.report(pending, len(self.states), self._deadline.elapsed)
            # A burst of events is evaluated once, and a long list of targets leaves the watches time to run.
            time.sleep(min(len(self.states) / 2000, TICK_SECONDS))
            self._informers.await_change(TICK_SECONDS)
        return Phase.CANCELLED, []

    def _phase(self, pending: list[ObjectState], confirmed_at: float) -> Phase:
        options, now = self._options, time.monotonic()
        self._stable_at = None if pending or not self.connected else self._stable_at or now + options.stable_for
        has_lasted = self._stable_at is not None and self._stable_at <= now
        is_confirmed = not options.stable_for or confirmed_at >= (self._stable_at or now)
        # The confirmation may come a little after the time-out.
        grace = _WATCH_SECONDS_FOR_STABILITY + STALL_SECONDS if has_lasted else 0
        return phase_of(pending, has_lasted and is_confirmed, self._deadline.elapsed, options.timeout + grace)

    def _states(self, target: Target, unknown: UnknownKind | None, tracker: StateTracker) -> list[ObjectState]:
        if unknown and isinstance(target.goal, Gone):
            self._session.warn(f"Counted as gone. {unknown.msg}")
            return [ObjectState(str(target), ready(unknown.msg, "Gone"))]
        if unknown:
            return [ObjectState(str(target), progressing(unknown.reason, unknown.msg))]
        informer = self._informers.for_scope(self._scopes[target])
        if failure := informer.failure or (not informer.synced and informer.outage):
            raise failure
        if not informer.synced:
            return [ObjectState(str(target), LOADING)]
        states, grace = tracker.states(target, informer), self._options.missing_for
        if grace is not None and states[0].obj is None and self._deadline.elapsed >= min(grace, self._options.timeout):
            missing = HealthStatus("failed", "NotFound", "it does not exist. Check the name and namespace")
            return [ObjectState(str(target), missing)]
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

    def _failure(self, phase: Phase, pending: list[ObjectState], diagnoser: Diagnoser) -> Failure:
        if phase is Phase.FAILED:
            return diagnoser.failed([state for state in pending if state.health.state == "failed"], self._options)
        unstable = progressing("Unstable", f"it has not stayed ready for {self._options.stable_for:g} s (stable_for)")
        failure = diagnoser.timed_out(
            pending or [ObjectState(state.title, unstable) for state in self.states], self._options
        )
        if not self.connected:
            failure.msg += f"\nThis may be out of date: contact with {self._client.transport.server} was lost."
        return failure


class _Progress:
    """Prints a line when the first pending object's state changes, and now and then while it does not."""

    def __init__(self, emit: Callable[[str], None], secrets: PodSecrets) -> None:
        self._secrets = secrets
        self._emit = emit
        self._last = ""
        self._heartbeat = self._quiet = Deadline(0)

    def report(self, pending: list[ObjectState], total: int, elapsed: float) -> None:
        """Print the first pending object's state if a line is due, unless its pod's Secrets could not be hidden."""
        first = pending[0]
        problems = sorted(first.problems, key=lambda problem: problem.budget is None)
        if not all(map(self._secrets.hide, [first.obj, *(problem.subject for problem in problems[:1])])):
            return
        line, cause = first.health.message, problems[0].message if problems else ""
        line = cause if cause.startswith(line) else "; ".join(filter(None, (line, cause)))
        line = f"{first.title}: {clip(line, 300, keep_end=True)}" + (
            f" ({total - len(pending)} of {total} done)" if total > 1 else ""
        )
        if (line != self._last and not self._quiet.remaining) or not self._heartbeat.remaining:
            self._emit(f"{elapsed:.0f}s {line}")
            self._last, self._heartbeat, self._quiet = line, Deadline(HEARTBEAT_SECONDS), Deadline(0.5)
