"""The annotations with which an object asks not to be deleted, updated or applied."""

from __future__ import annotations

from ..kube.objects import Object, dig
from .ownership import HELM_HOOK

KEEP = "windlass.cluster/keep"
CREATE_ONLY = "windlass.cluster/create-only"
HELM_POLICY = "helm.sh/resource-policy"
# The values with which Helm, Flux and Argo CD are told to keep an object.
_OTHER_TOOLS = {
    HELM_POLICY: {"keep"},
    "kustomize.toolkit.fluxcd.io/prune": {"disabled"},
    "argocd.argoproj.io/sync-options": {"prune=false", "delete=false", "prune=confirm", "delete=confirm"},
}
_OTHER_EVENTS = ("delete", "rollback", "test")


def keep_mark(obj: Object) -> str | None:
    """Return the key of an annotation that asks to keep the object. Flux also reads a label, so those count too."""
    # Any value of our own annotation but "false" counts, so that a typo loses nothing.
    if _values(obj, "annotations", KEEP) - {"false"}:
        return KEEP
    for key, keeping in _OTHER_TOOLS.items():
        if keeping & (_values(obj, "annotations", key) | _values(obj, "labels", key)):
            return key
    return None


def is_create_only(obj: Object) -> bool:
    """Return whether a manifest is only for a first creation. As for `keep_mark`, any value but "false" counts."""
    return bool(_values(obj, "annotations", CREATE_ONLY) - {"false"})


def skipped_hook(obj: Object) -> str | None:
    """Return the events of a Helm hook that an install or upgrade would not run, or None for any other object."""
    events = _values(obj, "annotations", HELM_HOOK)
    is_skipped = events and all(any(word in event for word in _OTHER_EVENTS) for event in events)
    return ", ".join(sorted(events)) if is_skipped else None


def _values(obj: Object, holder: str, key: str) -> set[str]:
    text = dig(obj, "metadata", holder, key)
    return set() if text is None else set("".join(str(text).lower().split()).strip(",").split(","))
