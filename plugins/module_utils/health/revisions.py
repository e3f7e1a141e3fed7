"""Which pods belong to a workload's current revision. By owner, because selectors overlap."""

from __future__ import annotations

from ..kube.objects import Object, dig
from .status import count

REVISION_LABEL = "controller-revision-hash"


def template_of(obj: Object) -> Object:
    """The pod template, without the label that a Deployment adds to its ReplicaSets'."""
    template = obj["spec"]["template"]
    labels = {
        key: value for key, value in (dig(template, "metadata", "labels") or {}).items() if key != "pod-template-hash"
    }
    return {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}


def current_replica_set(deployment: Object, owned: list[Object]) -> Object | None:
    """Not the newest one, which is wrong after a rollback."""
    matching = [candidate for candidate in owned if template_of(candidate) == template_of(deployment)]
    return min(matching, key=lambda found: found["metadata"]["creationTimestamp"], default=None)


def latest_revision(owned: list[Object]) -> Object | None:
    return max(owned, key=lambda revision: count(revision, "revision"), default=None)


def revision_label(obj: Object | None) -> str | None:
    label: str | None = dig(obj, "metadata", "labels", REVISION_LABEL)
    return label
