"""The state of each object of a wait, and the phase of the wait as a whole."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum

from ..cluster.informer import Informer
from ..health.problems import Problem, problems_of
from ..health.revisions import Pods, has_pods, without_replaced
from ..health.rollouts import DEADLINE_EXCEEDED, counts, deployment_progress
from ..health.status import HealthStatus, condition, progressing, ready, staleness
from ..kube.objects import Object, controller_of, describe_object, dig, group_and_kind, is_terminating
from .budgets import Budgets
from .goals import Gone, Ready
from .related import RelatedObjects
from .stability_check import LONGEST_CHECK, StabilityCheck
from .targets import Target

JUST_STARTED = "JustStarted"
LOADING = progressing("Loading", "the API server has not answered")
NOT_FOUND = progressing("NotFound", "it does not exist")
# However short the time-out, the cluster gets this long to give a first answer.
FIRST_ANSWER_SECONDS = 3
# A Deployment's deadline condition outlives a new template for a moment.
_DEADLINE_CONFIRM_SECONDS = 1


@dataclass(frozen=True)
class ObjectState:
    """One object's health and problems in one round of a wait. `title` names the object in messages.

    `cause` is the problem that has used up its budget, if that is what failed the object.
    """

    title: str
    health: HealthStatus
    obj: Object | None = None
    problems: list[Problem] = field(default_factory=list)
    cause: Problem | None = None


class Phase(Enum):
    """The state of a wait as a whole. Each value describes its phase."""

    LOADING = "the API server has not answered for every target"
    PENDING = "some object is not ready"
    STABILIZING = "all are ready, but not yet for long enough"
    READY = "all are ready"
    FAILED = "some object cannot become ready"
    TIMED_OUT = "time is up"
    CANCELLED = "the caller no longer needs the outcome"

    @property
    def is_final(self) -> bool:
        """Whether the wait has an outcome: ready, failed or timed out."""
        return self in (Phase.READY, Phase.FAILED, Phase.TIMED_OUT)


def unready(states: list[ObjectState], looks_once: bool) -> list[ObjectState]:
    """Return the states of the objects that are still waited for.

    With `looks_once`, as in check mode, an object that the cluster calls ready is not held back for being new.
    """
    return [
        state
        for state in states
        if state.health.state != "ready" and not (looks_once and state.health.reason == JUST_STARTED)
    ]


def phase_of(pending: list[ObjectState], is_stable: bool, elapsed: float, timeout: float) -> Phase:
    """Return a wait's phase from its pending objects and the elapsed seconds.

    `is_stable` says whether all objects have been ready for `stable_for`.
    """
    if any(state.health.state == "failed" for state in pending):
        return Phase.FAILED
    if is_stable and not pending:
        return Phase.READY
    if any(state.health is LOADING for state in pending):
        return Phase.TIMED_OUT if elapsed >= max(timeout, FIRST_ANSWER_SECONDS) else Phase.LOADING
    # A short time-out must neither fail a container that is merely new, nor let it pass unchecked.
    is_only_new = pending and all(state.health.reason == JUST_STARTED for state in pending)
    if elapsed >= timeout + (LONGEST_CHECK if is_only_new else 0):
        return Phase.TIMED_OUT
    return Phase.PENDING if pending else Phase.STABILIZING


class StateTracker:
    """Turns what the informers hold into states, and remembers what it needs between two rounds."""

    def __init__(self, related: RelatedObjects, budgets: Budgets, stability_check: StabilityCheck) -> None:
        self._stability_check = stability_check
        self._related = related
        self._budgets = budgets
        self._followed: dict[Target, str] = {}

    def states(self, target: Target, informer: Informer) -> list[ObjectState]:
        """Return the state of each object of a target, plus a pending state if fewer than `min_count` exist."""
        if target.name is not None:
            return [self._of_named(target, target.name, informer)]
        # Terminating objects are ignored, unless the wait is for their deletion.
        found = [obj for obj in informer.objects() if isinstance(target.goal, Gone) or not is_terminating(obj)]
        if found and group_and_kind(found[0]) == ("", "Pod") and target.goal.expects_success:
            found = without_replaced(found)
        states = [self._of_object(target, obj) for obj in sorted(found, key=describe_object)]
        if len(found) < target.min_count and not isinstance(target.goal, Gone):
            states.append(
                ObjectState(str(target), progressing("NotFound", f"{len(found)} of at least {target.min_count} exist"))
            )
        return states

    def _of_named(self, target: Target, name: str, informer: Informer) -> ObjectState:
        obj, uid = informer.get(target.namespace, name), target.uid or self._followed.get(target)
        if uid and obj and obj["metadata"]["uid"] != uid:
            obj = None
        if isinstance(target.goal, Gone):
            return self._of_object(target, obj) if obj else ObjectState(str(target), ready("it is gone", "Gone"))
        if obj and not (uid and is_terminating(obj)):
            # A controller may replace its pod under the same name, and the new pod then counts, so its UID is not
            # pinned.
            if not is_terminating(obj) and not (obj["kind"] == "Pod" and controller_of(obj)):
                self._followed[target] = obj["metadata"]["uid"]
            return self._of_object(target, obj)
        if not uid:
            return ObjectState(str(target), NOT_FOUND)

        # A Job with a time to live may finish and be deleted between two looks.
        last = obj or informer.last_state(target.namespace, name)
        if last and last["kind"] == "Job":
            health = target.goal.evaluate({**last, "metadata": {**last["metadata"], "deletionTimestamp": None}})
            if health.state in ("ready", "failed"):
                return ObjectState(str(target), health, last)
        return ObjectState(str(target), HealthStatus("failed", "Deleted", "it was deleted during the wait"), last)

    def _of_object(self, target: Target, obj: Object) -> ObjectState:
        """Judge one object against its goal. A workload also fails when a pod's problem has used up its budget."""
        title, health = describe_object(obj), target.goal.evaluate(obj)
        is_pending_pvc = obj["kind"] == "PersistentVolumeClaim" and health.reason == "Pending"
        if is_pending_pvc and isinstance(target.goal, Ready) and self._related.awaits_consumer(obj):
            health = ready("it will be bound when a pod uses it", "WaitForFirstConsumer")
        if not (has_pods(obj) and target.goal.expects_success) or staleness(obj, obj.get("status")):
            return ObjectState(title, health, obj)
        if health.state == "ready":
            return ObjectState(title, health if obj["kind"] == "Job" else self._confirmed(obj, health), obj)

        pods = self._related.pods(obj)
        self._stability_check.observe(obj, pods.current)
        problems = problems_of(obj, pods, self._related)
        if health.reason == DEADLINE_EXCEEDED and not self._missed_current_deadline(obj, pods):
            health = progressing("Updating", deployment_progress(obj).message)
        spent = [problem for problem in problems if self._budgets.is_spent(problem)]
        if spent and health.state != "failed":
            return ObjectState(title, HealthStatus("failed", spent[0].reason, health.message), obj, problems, spent[0])
        return ObjectState(title, health, obj, problems)

    def _confirmed(self, workload: Object, health: HealthStatus) -> HealthStatus:
        """Return the health of a workload that the cluster calls ready, or "progressing" if its pods disagree."""
        pods, check = self._related.pods(workload), self._stability_check
        unlisted = self._related.unlisted(workload)
        loading = next((informer for informer in unlisted if not informer.failure), None)
        if loading and counts(workload).desired:
            cause = f". {loading.outage.msg}" if loading.outage else ""
            return progressing(JUST_STARTED, f"the API server has not listed its pods{cause}")
        reason = check.reason_to_wait(workload, pods.current)
        if not (reason or unlisted):
            reason = check.disagreement(workload, pods)
        if reason:
            return progressing(JUST_STARTED, reason)
        self._budgets.note_ready(pods.current)
        return health

    def _missed_current_deadline(self, deployment: Object, pods: Pods) -> bool:
        """Return whether ProgressDeadlineExceeded is about the current ReplicaSet, and not an earlier rollout."""
        named = re.match(r'ReplicaSet "([^"]+)"', str(dig(condition(deployment, "Progressing", "False"), "message")))
        if named and pods.creator and named[1] != dig(pods.creator, "metadata", "name"):
            return False
        metadata = deployment["metadata"]
        return (
            self._budgets.age(metadata["uid"], metadata["generation"], DEADLINE_EXCEEDED) >= _DEADLINE_CONFIRM_SECONDS
        )
