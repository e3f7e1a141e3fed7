"""Tell which pods belong to a workload's current revision. Pods are matched by owner, because selectors overlap."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..kube.objects import Object, controller_of, dig, group_and_kind, is_built_in
from .status import count

REVISION_LABEL = "controller-revision-hash"
_ALWAYS_REPLACING = ("StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController")
_KINDS_WITH_PODS = ("Pod", "Deployment", "Job", *_ALWAYS_REPLACING)


def template_of(obj: Object) -> Object:
    """Return the pod template, without the pod-template-hash label that a Deployment adds to its ReplicaSets."""
    template = obj["spec"]["template"]
    labels = {
        key: value for key, value in (dig(template, "metadata", "labels") or {}).items() if key != "pod-template-hash"
    }
    return {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}


def pod_template_of(holder: Object) -> Object:
    """Return the pod template of a workload, a ReplicaSet or a ControllerRevision, in a form that can be compared."""
    template = template_of(holder.get("data") or holder)
    metadata = {key: value for key, value in template["metadata"].items() if key != "creationTimestamp"}
    return {"metadata": metadata, "spec": template["spec"]}


def current_replica_set(deployment: Object, owned: list[Object]) -> Object | None:
    """Return the oldest owned ReplicaSet that has the Deployment's pod template, or None.

    The newest ReplicaSet would be the wrong one after a rollback.
    """
    matching = [candidate for candidate in owned if template_of(candidate) == template_of(deployment)]
    return min(matching, key=lambda found: found["metadata"]["creationTimestamp"], default=None)


def latest_revision(owned: list[Object]) -> Object | None:
    """Return the ControllerRevision with the highest revision number, or None if there are none."""
    return max(owned, key=lambda revision: count(revision, "revision"), default=None)


def revision_label(obj: Object | None) -> str | None:
    """Return the controller-revision-hash label of a pod or a ControllerRevision, or None."""
    label: str | None = dig(obj, "metadata", "labels", REVISION_LABEL)
    return label


@dataclass
class Pods:
    """A workload's pods, split into those of the current revision, of older revisions, and being deleted.

    `creator` is the object that creates the current pods: a Deployment's ReplicaSet, or the workload itself.
    """

    creator: Object | None
    current: list[Object] = field(default_factory=list)
    outdated: list[Object] = field(default_factory=list)
    terminating: list[Object] = field(default_factory=list)


def has_pods(obj: Object) -> bool:
    """Return whether the object is a Pod, or a built-in workload other than a CronJob."""
    group, kind = group_and_kind(obj)
    return is_built_in(group) and kind in _KINDS_WITH_PODS


def without_replaced(pods: list[Object]) -> list[Object]:
    """Return the pods, except those that have ended and that their controller replaces with another."""
    newest: dict[str, str] = {}
    for pod in pods:
        if (owner := controller_of(pod).get("uid")) and dig(pod, "status", "phase") != "Failed":
            newest[owner] = max(newest.get(owner, ""), pod["metadata"]["creationTimestamp"])

    def is_replaced(pod: Object) -> bool:
        owner, phase = controller_of(pod), dig(pod, "status", "phase")
        if owner.get("kind") in _ALWAYS_REPLACING:
            return phase in ("Failed", "Succeeded")
        return bool(phase == "Failed" and newest.get(str(owner.get("uid")), "") >= pod["metadata"]["creationTimestamp"])

    return [pod for pod in pods if not is_replaced(pod)]
