"""Find PodDisruptionBudgets that would block a drain. They are only notes, because the app itself is healthy."""

from __future__ import annotations

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..health.rollouts import counts
from ..health.status import condition, count, staleness
from ..kube.objects import Object, dig, has_ended, uid_of
from ..kube.selectors import LabelIndex
from .findings import Finding, uids
from .snapshot import Snapshot
from .workloads import WorkloadChecks

_NAMES_IN_MESSAGE = 5


@dataclass(frozen=True, eq=False)
class _Coverage:
    """The budgets that share one selector, and the pods that it selects.

    `running` leaves out pending pods, because a budget is consulted only for the eviction of a running pod.
    """

    budgets: list[Object]
    running: list[Object]
    has_ready_pod: bool
    broken: frozenset[str]
    desired_pods: int


def budget_notes(snapshot: Snapshot, workloads: WorkloadChecks) -> Iterator[Finding]:
    """Yield a note for each budget that shares a pod with another budget, or that allows no eviction."""
    coverages = list(_coverages(snapshot, workloads))
    by_pod = defaultdict(list)
    for coverage in coverages:
        for pod in coverage.running:
            by_pod[uid_of(pod)].append(coverage)
    for coverage in coverages:
        is_repeated = len(coverage.budgets) > 1
        shared = next((pod for pod in coverage.running if is_repeated or len(by_pod[uid_of(pod)]) > 1), None)
        for budget in coverage.budgets:
            if shared:
                yield _overlap(budget, shared, by_pod[uid_of(shared)])
            has_pods = coverage.running if snapshot.has_read("Pod") else count(budget, "status", "currentHealthy")
            # A pod's change reaches only one of its budgets, so the others' count of healthy pods can be outdated.
            is_strict = count(budget, "status", "desiredHealthy") >= count(budget, "status", "expectedPods") > 0
            if has_pods and (is_strict or not shared) and (note := _no_eviction(budget, coverage)):
                yield note


def _coverages(snapshot: Snapshot, workloads: WorkloadChecks) -> Iterator[_Coverage]:
    by_selector = defaultdict(list)
    for budget in snapshot.not_terminating("PodDisruptionBudget", "policy"):
        # An empty selector selects every pod, and a missing one selects none.
        if (selector := dig(budget, "spec", "selector")) is not None:
            by_selector[budget["metadata"]["namespace"], json.dumps(selector, sort_keys=True)].append(budget)
    index = LabelIndex()
    for pod in snapshot.not_terminating("Pod") if by_selector else ():
        if not has_ended(pod):
            index.add(pod["metadata"]["namespace"], pod["metadata"].get("labels") or {}, pod)
    for (namespace, _selector), budgets in by_selector.items():
        pods = index.select(namespace, budgets[0]["spec"]["selector"])
        owners = {uid_of(owner): owner for owner in map(workloads.workload_of, pods)}.values()
        yield _Coverage(
            budgets,
            [pod for pod in pods if dig(pod, "status", "phase") != "Pending"],
            any(condition(pod, "Ready") for pod in pods),
            uids(owners) & workloads.broken,
            sum(counts(owner).desired for owner in owners),
        )


def _overlap(budget: Object, pod: Object, coverages: list[_Coverage]) -> Finding:
    budgets = itertools.chain.from_iterable(coverage.budgets for coverage in coverages)
    names = ", ".join(found["metadata"]["name"] for found in itertools.islice(budgets, _NAMES_IN_MESSAGE))
    number = sum(len(coverage.budgets) for coverage in coverages)
    message = (
        f"pod {pod['metadata']['name']} is under {number} budgets ({names}), which blocks a drain: "
        "Kubernetes evicts no pod that has more than one"
    )
    return Finding(budget, "OverlappingBudgets", message, key=tuple(coverages), is_note=True)


def _no_eviction(budget: Object, coverage: _Coverage) -> Finding | None:
    spec, status = budget["spec"], budget.get("status") or {}
    state = condition(budget, "DisruptionAllowed", "False") or {}
    has_failed = state.get("reason") == "SyncFailed"
    is_current = has_failed or (status.get("observedGeneration") and not staleness(budget, status))
    are_all_exempt = spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow" and not coverage.has_ready_pod
    if not is_current or count(status, "disruptionsAllowed") or (coverage.running and are_all_exempt):
        return None
    needed, healthy, expected = (count(status, key) for key in ("desiredHealthy", "currentHealthy", "expectedPods"))
    rule = "".join(f" ({key}: {spec[key]})" for key in ("minAvailable", "maxUnavailable") if key in spec)
    if has_failed:
        why = str(state.get("message"))
    elif not expected:
        why = f"it cannot tell how many pods there should be{rule}"
    else:
        why = f"it needs {needed} of {expected} pods healthy{rule}, and has {healthy}"
    # With a number for minAvailable, `expectedPods` leaves out the pods that could not be created.
    possible = max(expected, coverage.desired_pods) if isinstance(spec.get("minAvailable"), int) else expected
    causes = coverage.broken if possible > needed and not has_failed else frozenset()
    message = f"it allows no eviction, which blocks a drain: {why}"
    return Finding(budget, "NoEvictionAllowed", message, caused_by=causes, is_note=True)
