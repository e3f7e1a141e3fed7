"""Which pods belong to a workload's current revision. By owner, because selectors overlap."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..kube.objects import Object, controller_of, dig, group_and_kind, is_built_in
from .status import count

REVISION_LABEL = "controller-revision-hash"
_ALWAYS_REPLACING = ("StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController")
_KINDS_WITH_PODS = ("Pod", "Deployment", "Job", *_ALWAYS_REPLACING)


def template_of(obj: Object) -> Object:
    """The pod template, without the label that a Deployment adds to its ReplicaSets'."""
    template = obj["spec"]["template"]
    labels = {
        key: value for key, value in (dig(template, "metadata", "labels") or {}).items() if key != "pod-template-hash"
    }
    return {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}


def pod_template_of(holder: Object) -> Object:
    """The pod template of a workload, a ReplicaSet or a ControllerRevision, in a form in which they can be compared."""
    template = template_of(holder.get("data") or holder)
    metadata = {key: value for key, value in template["metadata"].items() if key != "creationTimestamp"}
    return {"metadata": metadata, "spec": template["spec"]}


def current_replica_set(deployment: Object, owned: list[Object]) -> Object | None:
    """Not the newest one, which is wrong after a rollback."""
    matching = [candidate for candidate in owned if template_of(candidate) == template_of(deployment)]
    return min(matching, key=lambda found: found["metadata"]["creationTimestamp"], default=None)


def latest_revision(owned: list[Object]) -> Object | None:
    return max(owned, key=lambda revision: count(revision, "revision"), default=None)


def revision_label(obj: Object | None) -> str | None:
    label: str | None = dig(obj, "metadata", "labels", REVISION_LABEL)
    return label


@dataclass
class Pods:
    """`creator` is the object that creates the current pods: a Deployment's ReplicaSet, or the workload itself."""

    creator: Object | None
    current: list[Object] = field(default_factory=list)
    outdated: list[Object] = field(default_factory=list)
    terminating: list[Object] = field(default_factory=list)


def has_pods(obj: Object) -> bool:
    group, kind = group_and_kind(obj)
    return is_built_in(group) and kind in _KINDS_WITH_PODS


def without_replaced(pods: list[Object]) -> list[Object]:
    """The pods without those that have ended, and whose controller runs another in their place."""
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
