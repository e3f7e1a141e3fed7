"""Judge how far the rollout of a Deployment, StatefulSet, DaemonSet or ReplicaSet has come."""

from __future__ import annotations

from dataclasses import dataclass

from ..kube.objects import Object, dig
from .status import HealthStatus, condition, count, from_condition, progressing, ready

ROLLING_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
REVISION = "deployment.kubernetes.io/revision"
DEADLINE_EXCEEDED = "ProgressDeadlineExceeded"


@dataclass(frozen=True)
class Counts:
    """A workload's numbers of pods, under the same names for every kind."""

    desired: int
    total: int
    updated: int
    ready: int
    available: int

    @property
    def unavailable(self) -> int:
        """The number of desired pods that are not available."""
        return max(0, self.desired - self.available)


def counts(obj: Object) -> Counts:
    """Return a workload's numbers of pods. For a kind without rollouts, every pod counts as updated."""

    def status(*names: str) -> list[int]:
        return [count(obj, "status", name) for name in names]

    if obj["kind"] == "DaemonSet":
        scheduled = status("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
        return Counts(*scheduled, *status("numberReady", "numberAvailable"))
    desired = count(obj, "spec", "replicas", default=1)
    total, updated, ready_pods, available = status("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
    if obj["kind"] == "StatefulSet" and not count(obj, "spec", "minReadySeconds"):
        available = ready_pods
    return Counts(desired, total, updated if obj["kind"] in ROLLING_KINDS else total, ready_pods, available)


def deployment_progress(obj: Object) -> HealthStatus:
    """Judge a Deployment by its pod counts alone, whether or not it is paused or past its progress deadline."""
    return _by_counts(obj, counts(obj).desired)


def deployment(obj: Object) -> HealthStatus:
    """Return a Deployment's state. An unfinished rollout is suspended if paused, and failed past its deadline."""
    health = deployment_progress(obj)
    if health.state == "ready":
        return health
    if dig(obj, "spec", "paused"):
        return HealthStatus("suspended", "Paused", f"the rollout is paused; {health.message}")
    stuck = condition(obj, "Progressing", "False")
    if stuck and stuck.get("reason") == DEADLINE_EXCEEDED:
        return HealthStatus("failed", DEADLINE_EXCEEDED, f"{str(stuck.get('message')).rstrip('.')}; {health.message}")
    return health


def stateful_set(obj: Object) -> HealthStatus:
    """Return a StatefulSet's health. Pods below the partition, and all pods under OnDelete, need no update."""
    partition = count(obj, "spec", "updateStrategy", "rollingUpdate", "partition")
    return _by_counts(obj, 0 if _on_delete(obj) else max(0, counts(obj).desired - partition))


def daemon_set(obj: Object) -> HealthStatus:
    """Return a DaemonSet's health. Under OnDelete, its pods need no update."""
    return _by_counts(obj, 0 if _on_delete(obj) else counts(obj).desired)


def replica_set(obj: Object) -> HealthStatus:
    """Return the health of a ReplicaSet or ReplicationController, quoting any ReplicaFailure while it is not ready."""
    health = _by_counts(obj, 0)
    failure = condition(obj, "ReplicaFailure")
    return from_condition("progressing", failure) if failure and health.state != "ready" else health


def _on_delete(obj: Object) -> bool:
    return bool(dig(obj, "spec", "updateStrategy", "type") == "OnDelete")


def _by_counts(obj: Object, to_update: int) -> HealthStatus:
    pods = counts(obj)
    if dig(obj, "status", "observedGeneration") is None:
        return progressing("NotObserved", "its controller has not seen it yet")
    if pods.updated < to_update:
        return progressing("Updating", f"{pods.updated} of {to_update} pods updated")
    if min(pods.available, pods.ready) < pods.desired:
        return progressing("Unavailable", f"{min(pods.available, pods.ready)} of {pods.desired} pods available")
    if pods.total > pods.desired:
        old = pods.total - pods.updated if to_update == pods.desired else 0
        waiting = f"{old} old still to be replaced" if old else f"{pods.total - pods.desired} still to be removed"
        return progressing("Updating", f"{pods.updated} of {pods.desired} pods updated, {waiting}")
    outdated = f"; {pods.desired - pods.updated} kept at an older revision" if pods.updated < pods.desired else ""
    return ready(f"{pods.available} of {pods.desired} pods available{outdated}")


def replaces_pods(obj: Object) -> bool:
    """Return whether a new pod template makes the workload replace all its pods."""
    strategy = dig(obj, "spec", "updateStrategy")
    is_held = dig(strategy, "type") == "OnDelete" or dig(strategy, "rollingUpdate", "partition")
    return obj["kind"] in ROLLING_KINDS and not (is_held or dig(obj, "spec", "paused"))
