"""The health of the kinds that come with Kubernetes. A kind with no rule here is ready once the object exists."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from ..kube.objects import Object, dig, mappings
from . import rollouts
from .containers import FATAL_REASONS, containers_of
from .status import HealthStatus, condition, conditions_of, count, from_condition, progressing, ready, status_of

Rule = Callable[[Object], HealthStatus]


def pod(obj: Object) -> HealthStatus:
    """Return a Pod's health: ready if Ready or Succeeded, failed if Failed or if a container can never start."""
    phase = dig(obj, "status", "phase")
    containers = containers_of(obj)
    if phase == "Succeeded":
        return ready("it ran to completion", "Succeeded")
    if phase == "Failed":
        culprit = next((container for container in containers if container.exit.get("exitCode")), None)
        reason = dig(obj, "status", "reason") or (culprit and culprit.exit.get("reason")) or "Failed"
        return HealthStatus(
            "failed", reason, dig(obj, "status", "message") or (culprit.activity if culprit else "it failed")
        )
    if condition(obj, "Ready"):
        return ready("all containers are ready")
    if unscheduled := condition(obj, "PodScheduled", "False"):
        return progressing(unscheduled.get("reason", "Pending"), unscheduled.get("message", "it is not scheduled"))
    unready = [container for container in containers if not container.ready]
    if not unready:
        gate = condition(obj, "Ready", "False")
        return from_condition("progressing", gate) if gate else progressing("Pending", "it has not started")
    first = next((container for container in unready if container.reason in FATAL_REASONS), unready[0])
    return HealthStatus("failed" if first.reason in FATAL_REASONS else "progressing", first.reason, first.activity)


def job(obj: Object) -> HealthStatus:
    """Return a Job's health. It is ready only once it is complete."""
    if failure := condition(obj, "Failed") or condition(obj, "FailureTarget"):
        return HealthStatus("failed", failure.get("reason") or "Failed", failure.get("message") or "the Job failed")
    if condition(obj, "Complete"):
        return ready("it ran to completion", "Complete")
    if dig(obj, "spec", "suspend") or condition(obj, "Suspended"):
        return HealthStatus("suspended", "Suspended", "the Job is suspended")
    tally = ", ".join(f"{count(obj, 'status', name)} {name}" for name in ("active", "succeeded", "failed"))
    return progressing("Running", f"pods: {tally}")


def by_phase(*good: str, bad: str = "") -> Rule:
    """Return a rule by status.phase: ready in a `good` phase, failed in the `bad` one, and else progressing."""

    def rule(obj: Object) -> HealthStatus:
        phase = str(dig(obj, "status", "phase") or "Pending")
        return HealthStatus(
            "ready" if phase in good else "failed" if phase == bad else "progressing", phase, f"it is {phase}"
        )

    return rule


def by_condition(name: str) -> Rule:
    """Return a rule that is ready if the named condition is True, and else progressing."""

    def rule(obj: Object) -> HealthStatus:
        found = conditions_of(obj.get("status")).get(name)
        if not found:
            return progressing("NotObserved", f"it has no {name} condition yet")
        return from_condition("ready" if status_of(found) == "True" else "progressing", found)

    return rule


def load_balancer(obj: Object) -> HealthStatus:
    """Return the health of an Ingress or a LoadBalancer Service, which is ready once it has an address."""
    if mappings(dig(obj, "status", "loadBalancer", "ingress")):
        return ready("it has an address")
    return progressing("NoAddress", "no load balancer or ingress controller has given it an address")


def service(obj: Object) -> HealthStatus:
    """Return a Service's health. Only a LoadBalancer has anything to wait for."""
    return load_balancer(obj) if dig(obj, "spec", "type") == "LoadBalancer" else ready("it exists")


def crd(obj: Object) -> HealthStatus:
    """Return a CRD's health: ready once Established, failed for refused names or a non-structural schema."""
    if problem := condition(obj, "NamesAccepted", "False") or condition(obj, "NonStructuralSchema"):
        return from_condition("failed", problem)
    return by_condition("Established")(obj)


def node(obj: Object) -> HealthStatus:
    """Return a Node's health by its Ready condition. A cordoned node is ready, with the reason Cordoned."""
    health = by_condition("Ready")(obj)
    if health.state == "ready" and dig(obj, "spec", "unschedulable"):
        return ready("it is ready, and cordoned", "Cordoned")
    return health


def disruption_budget(obj: Object) -> HealthStatus:
    """Return a PodDisruptionBudget's health: ready once its controller has computed it, even with too few pods."""
    if dig(obj, "status", "observedGeneration") is None:
        return progressing("NotObserved", "its controller has not seen it yet")
    blocked = condition(obj, "DisruptionAllowed", "False")
    if blocked and blocked.get("reason") != "InsufficientPods":
        return from_condition("progressing", blocked)
    return ready(f"{count(obj, 'status', 'disruptionsAllowed')} disruptions allowed")


def autoscaler(obj: Object) -> HealthStatus:
    """Return a HorizontalPodAutoscaler's health by its conditions, which autoscaling/v1 keeps in an annotation."""
    with contextlib.suppress(TypeError, ValueError):
        annotation = dig(obj, "metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions")
        obj = {"status": {"conditions": json.loads(annotation)}}
    inactive = condition(obj, "ScalingActive", "False")
    if inactive and inactive.get("reason") != "ScalingDisabled":
        return from_condition("failed" if inactive.get("reason") == "InvalidSelector" else "progressing", inactive)
    return by_condition("AbleToScale")(obj)


def signing_request(obj: Object) -> HealthStatus:
    """Return a CertificateSigningRequest's health: ready once issued, failed if Denied or Failed."""
    if error := condition(obj, "Denied") or condition(obj, "Failed"):
        return from_condition("failed", error)
    return ready("it is issued") if dig(obj, "status", "certificate") else progressing("Pending", "it is not issued")


RULES: dict[str, Rule] = {
    "APIService": by_condition("Available"),
    "CertificateSigningRequest": signing_request,
    "CustomResourceDefinition": crd,
    "DaemonSet": rollouts.daemon_set,
    "Deployment": rollouts.deployment,
    "HorizontalPodAutoscaler": autoscaler,
    "Ingress": load_balancer,
    "Job": job,
    "Namespace": by_phase("Active"),
    "Node": node,
    "PersistentVolume": by_phase("Available", "Bound", bad="Failed"),
    "PersistentVolumeClaim": by_phase("Bound", bad="Lost"),
    "Pod": pod,
    "PodDisruptionBudget": disruption_budget,
    "ReplicaSet": rollouts.replica_set,
    "ReplicationController": rollouts.replica_set,
    "Service": service,
    "StatefulSet": rollouts.stateful_set,
}
