"""Find HorizontalPodAutoscalers that cannot scale."""

from __future__ import annotations

from collections.abc import Iterator

from ..health.revisions import has_pods
from ..health.status import condition, count
from ..kube.objects import Object, dig, group_of, is_built_in, uid_of
from .findings import Finding, ProblemAfter, owners_of, uids
from .snapshot import Snapshot
from .workloads import WorkloadChecks

_SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
_METRICS_GROUPS = {
    "FailedGetResourceMetric": "metrics.k8s.io",
    "FailedGetContainerResourceMetric": "metrics.k8s.io",
    "FailedGetPodsMetric": "custom.metrics.k8s.io",
    "FailedGetObjectMetric": "custom.metrics.k8s.io",
    "FailedGetExternalMetric": "external.metrics.k8s.io",
}


class AutoscalerChecks:
    """The checks of autoscalers, by their targets as well as by their conditions, which are up to 15 seconds old."""

    def __init__(self, snapshot: Snapshot, after: ProblemAfter, workloads: WorkloadChecks) -> None:
        self._snapshot = snapshot
        self._after = after
        self._apis_down = {
            dig(obj, "spec", "group"): obj
            for obj in snapshot.of_kind("APIService", "apiregistration.k8s.io")
            if condition(obj, "Available", "False")
        }
        # Owners are included, since the target may be a custom resource that owns ReplicaSets or other workloads.
        self._starting = uids(owner for obj in workloads.in_progress for owner in owners_of(obj, snapshot))
        self._broken = {
            uid_of(owner): obj
            for obj in workloads.top
            if uid_of(obj) in workloads.broken
            for owner in owners_of(obj, snapshot)
        }
        self._first_pods: dict[str | None, str] = {}

    def findings(self) -> Iterator[Finding]:
        """Yield a finding for each autoscaler that cannot scale its target."""
        return filter(
            None, map(self._finding, self._snapshot.not_terminating("HorizontalPodAutoscaler", "autoscaling"))
        )

    def _finding(self, autoscaler: Object) -> Finding | None:
        _namespace, name, kind, group = identity = target_of(autoscaler)
        if self._snapshot.lacks(*identity):
            return Finding(autoscaler, "TargetNotFound", f"its target {kind} {name} does not exist")
        target = self._snapshot.named(*identity)
        if target and is_built_in(group) and kind not in _SCALABLE:
            return Finding(autoscaler, "FailedGetScale", f"it cannot scale {kind} {name}: that kind has no replicas")
        found = condition(autoscaler, "AbleToScale", "False") or condition(autoscaler, "ScalingActive", "False")
        if not found or found.get("reason") == "ScalingDisabled":
            return None
        reason, since = found.get("reason") or "Failed", found.get("lastTransitionTime") or ""
        message = f"it cannot scale {kind} {name}: {found.get('message')}"
        if reason == "FailedGetScale":
            created = dig(target, "metadata", "creationTimestamp") or ""
            may_be_outdated = created >= since and not self._after.has_had_time(created)
            return None if may_be_outdated else Finding(autoscaler, reason, message)
        if count(target or {}, "spec", "replicas", default=1) == 0:
            return None
        if reason in ("InvalidSelector", "AmbiguousSelector"):
            return Finding(autoscaler, reason, message, key=(reason, identity))
        if uid_of(target) in self._starting:
            return None
        cause = self._apis_down.get(_METRICS_GROUPS.get(reason, "")) or self._broken.get(uid_of(target))
        finding = Finding(autoscaler, reason, message, caused_by=uids([cause]))
        return self._after.if_lasting(finding, since, self._running_since(target))

    def _running_since(self, target: Object | None) -> str:
        """Return when the target was scaled up from zero, which the autoscaler's condition does not record."""
        # A rollout replaces every pod, but leaves a Deployment available.
        if available := condition(target or {}, "Available"):
            return str(available.get("lastTransitionTime"))
        if target and has_pods(target) and uid_of(target) not in self._first_pods:
            times = (pod["metadata"]["creationTimestamp"] for pod in self._snapshot.pods(target).current)
            self._first_pods[uid_of(target)] = min(times, default="")
        return self._first_pods.get(uid_of(target), "")


def target_of(autoscaler: Object) -> tuple[str, str, str, str]:
    """Return the namespace, name, kind and group of the object that an autoscaler scales."""
    reference = autoscaler["spec"]["scaleTargetRef"]
    group = group_of(reference.get("apiVersion") or "")
    return autoscaler["metadata"]["namespace"], reference["name"], reference["kind"], group
