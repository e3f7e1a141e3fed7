"""Cordon a node, and move its pods by kubectl's rules."""

from __future__ import annotations

import contextlib
import functools
import time
from dataclasses import dataclass, replace
from http import HTTPStatus

from ..cluster.session import Session
from ..errors import ApiError, Failure, ReplyLost
from ..health.status import condition, count
from ..http.retry import Deadline
from ..kube import selectors
from ..kube.messages import BLOCKED_BY_BUDGET
from ..kube.objects import (
    POD,
    APIResource,
    Object,
    Ref,
    controller_of,
    dig,
    has_ended,
    is_terminating,
    mappings,
    uid_of,
)
from ..manifests.ownership import FIELD_MANAGER
from ..parallel import in_parallel
from ..text import join_some
from ..wait.goals import Gone
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.eviction import eviction_of
from ..write.writer import Attempt, Writer

DEFAULT_SECONDS = 300
LONGEST_SECONDS = 24 * 3600
_RETRY_SECONDS = 1
# A budget that looks as if it could never pass often does: a storage operator lifts its own after the cordon, and
# until an evicted pod has its replacement, its budget counts one pod too few.
SECONDS_FOR_STRICT_BUDGET = 60
_HEARTBEAT_SECONDS = 15
_MIRROR = "kubernetes.io/config.mirror"
_DAEMON_SET = APIResource("apps/v1", "DaemonSet", "daemonsets", namespaced=True)
_BUDGET = APIResource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True)


@dataclass(frozen=True)
class DrainOptions:
    """The keys of the module's `delete_options`."""

    force: bool
    ignore_daemonsets: bool
    delete_emptydir_data: bool
    disable_eviction: bool
    terminate_grace_period: int | None
    wait_timeout: int | None
    wait_sleep: int


@dataclass(frozen=True)
class BlockedPod:
    """A pod that cannot be evicted, and why. `may_pass` says that this can end without a change to its budget."""

    pod: str
    cause: str
    may_pass: bool = False


def set_unschedulable(writer: Writer, ref: Ref, unschedulable: bool) -> bool:
    """Cordon or uncordon the node, and return whether that changed it."""

    def write(attempt: Attempt) -> Object:
        if bool(dig(attempt.existing(), "spec", "unschedulable")) == unschedulable:
            return attempt.existing()
        patch = {"spec": {"unschedulable": unschedulable or None}}
        return replace(attempt, version=None).patch(patch, fieldManager=FIELD_MANAGER)

    change = writer.retry_on_conflict(ref, write)
    return bool(dig(change.before, "spec", "unschedulable")) != unschedulable


class Drain:
    """The drain of one node. `cordoned`, `moved` and `blocked` say what has happened so far, also after a failure."""

    def __init__(self, session: Session, node: Ref, labels: str | None, options: DrainOptions) -> None:
        self._session = session
        self._client = session.client
        self._writer = Writer(session.client, session.check_mode)
        self._node = node
        self._labels = labels
        self._options = options
        self._deadline = Deadline(
            DEFAULT_SECONDS if options.wait_timeout is None else options.wait_timeout or LONGEST_SECONDS
        )
        self.cordoned = False
        self.moved: list[str] = []
        self.blocked: list[BlockedPod] = []

    def run(self) -> None:
        """Cordon the node, evict its pods and wait until they are gone.

        If a pod needs an option that is not set, fail before the cordon. Without `wait_timeout`, do not wait for the
        pods of a node that is not ready.
        """
        node = self._client.get_existing(self._node)
        self._pods_to_move()
        self.cordoned = set_unschedulable(self._writer, self._node, True)
        # List the pods again, to include those that arrived before the cordon.
        pods = self._pods_to_move()
        self._move(pods)
        if self._session.check_mode or not pods:
            return
        if self._options.wait_timeout is None and not condition(node, "Ready"):
            self._session.warn(f"{self._node} is not ready, so it may never confirm that its pods have stopped.")
            return
        refs = {uid_of(pod): Ref.of(POD, pod) for pod in pods}
        targets = [Target(POD, ref.namespace, ref.name, goal=Gone(), uid=uid) for uid, ref in refs.items()]
        Waiter(self._session, WaitOptions(max(round(self._deadline.remaining), 1), None)).wait(targets)

    def _pods_to_move(self) -> list[Object]:
        on_node = selectors.field_is("spec.nodeName", self._node.name)
        has_daemon_set = functools.cache(self._has_daemon_set)
        pods = []
        for pod in self._client.list(POD, None, self._labels, on_node).objects:
            if _MIRROR in (dig(pod, "metadata", "annotations") or {}):
                continue
            owner, needs = controller_of(pod), {}
            if not has_ended(pod):
                if owner.get("kind") == "DaemonSet" and has_daemon_set(pod["metadata"]["namespace"], owner["name"]):
                    if not self._options.ignore_daemonsets:
                        self.blocked.append(
                            BlockedPod(_name(pod), "a DaemonSet runs it; ignore_daemonsets leaves it there")
                        )
                    continue
                if owner.get("kind") in (None, "DaemonSet"):
                    needs["force"] = "no controller would replace it; force deletes it for good"
                if any("emptyDir" in volume for volume in mappings(pod["spec"].get("volumes"))):
                    needs["delete_emptydir_data"] = "it has an emptyDir; delete_emptydir_data gives that data up"
            causes = [cause for option, cause in needs.items() if not getattr(self._options, option)]
            self.blocked += [BlockedPod(_name(pod), cause) for cause in causes]
            pods += [] if causes else [pod]
        if self.blocked:
            self.moved = list(map(_name, pods)) if self._session.check_mode else []
            raise self._failure("No pod was evicted. Those options go under delete_options.")
        return pods

    def _has_daemon_set(self, namespace: str, name: str) -> bool:
        """Return whether the DaemonSet exists. If reading it is forbidden, assume so, which leaves its pod alone."""
        try:
            return bool(self._client.get(Ref(_DAEMON_SET, namespace, name), metadata_only=True))
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            return True

    def _move(self, pods: list[Object]) -> None:
        """Evict the pods. Retry the blocked ones, and print what blocks them as progress."""
        grace, reported, heartbeat = self._options.terminate_grace_period, "", Deadline(0)
        pods = [pod for pod in pods if not is_terminating(pod) or (grace is not None and grace < _grace_left(pod))]
        patience = Deadline(SECONDS_FOR_STRICT_BUDGET)
        while pods:
            outcomes = in_parallel(self._evict, pods)
            pods, self.blocked = [pod for pod, blocked in zip(pods, outcomes) if blocked], list(filter(None, outcomes))
            if not pods:
                return
            if self._session.check_mode:
                self._session.warn(f"A real run would wait, and fail unless this changes. {self._causes()}")
                return
            if None in outcomes or all(blocked.may_pass for blocked in self.blocked):
                patience = Deadline(SECONDS_FOR_STRICT_BUDGET)
            if not self._deadline.remaining or (self._options.wait_timeout is None and not patience.remaining):
                raise self._failure(
                    f"It was tried for {self._deadline.elapsed:.0f} s, and the node stays cordoned. Add replicas, "
                    "repair the unready ones, loosen the budget, or give it more time with delete_options.wait_timeout."
                )
            if reported != (reported := self._causes()) or not heartbeat.remaining:
                heartbeat = Deadline(_HEARTBEAT_SECONDS)
                for line in reported.splitlines():
                    self._session.progress(f"{self._deadline.elapsed:.0f}s {line}")
            time.sleep(min(_RETRY_SECONDS, self._deadline.remaining))

    def _evict(self, pod: Object) -> BlockedPod | None:
        ref, grace = Ref.of(POD, pod), self._options.terminate_grace_period
        options: Object = {} if grace is None else {"gracePeriodSeconds": grace}
        if self._options.disable_eviction:
            if self._writer.delete(ref, options, lambda live: uid_of(live) == uid_of(pod)).changed:
                self.moved.append(_name(pod))
            return None
        try:
            self._client.json(eviction_of(pod, {**options, "dryRun": ["All"] if self._session.check_mode else []}))
        except (ApiError, ReplyLost) as error:
            if isinstance(error, ApiError) and BLOCKED_BY_BUDGET.search(error.explanation):
                return self._explain_budget(pod, error)
            live = self._client.get(ref, metadata_only=True)
            if live and uid_of(live) == uid_of(pod) and not is_terminating(live):
                if isinstance(error, ApiError) and error.status != HTTPStatus.CONFLICT:
                    raise
                return BlockedPod(_name(pod), error.msg.rstrip("."), may_pass=True)
            if isinstance(error, ApiError):
                return None
        self.moved.append(_name(pod))
        return None

    def _explain_budget(self, pod: Object, error: ApiError) -> BlockedPod:
        budgets = []
        with contextlib.suppress(Failure):
            budgets = [
                budget
                for budget in self._client.list(_BUDGET, pod["metadata"]["namespace"]).objects
                if dig(budget, "spec", "selector") is not None and selectors.matches(selectors.of_workload(budget), pod)
            ]
        if not budgets:
            causes = [str(cause.get("message")) for cause in mappings(dig(error.body, "details", "causes"))]
            return BlockedPod(_name(pod), "; ".join(causes) or error.explanation.rstrip("."), may_pass=True)
        names = ", ".join(budget["metadata"]["name"] for budget in budgets)
        if len(budgets) > 1:
            return BlockedPod(_name(pod), f"the PodDisruptionBudgets {names} all select it, and an eviction allows one")
        (budget,), title = budgets, f"PodDisruptionBudget {names} allows no disruption"
        state = condition(budget, "DisruptionAllowed", "False") or {}
        if state.get("reason") == "SyncFailed":
            return BlockedPod(_name(pod), f"{title}: {state.get('message')}", may_pass=True)
        needed, healthy, expected = (
            count(budget, "status", key) for key in ("desiredHealthy", "currentHealthy", "expectedPods")
        )
        rule = next(
            (f" ({key}: {budget['spec'][key]})" for key in ("minAvailable", "maxUnavailable") if key in budget["spec"]),
            "",
        )
        cause = f"{title}: {healthy} of its {expected} pods are healthy, and it needs {needed} to stay so{rule}"
        return BlockedPod(_name(pod), cause, may_pass=not needed >= expected > 0)

    def _causes(self) -> str:
        return join_some([f"{blocked.pod}: {blocked.cause}." for blocked in self.blocked], 5, "\n")

    def _failure(self, advice: str) -> Failure:
        return Failure("DrainBlocked", f"{self._node} cannot be drained.\n{self._causes()}\n{advice}")


def _name(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _grace_left(pod: Object) -> int:
    return count(pod, "metadata", "deletionGracePeriodSeconds")
