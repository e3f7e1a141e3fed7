"""The health of one object, from the object alone."""

from __future__ import annotations

from ..kube.objects import Object, dig, group_and_kind, is_built_in
from . import built_in, custom
from .status import HealthStatus, conditions_of, ready, staleness, status_of


def health_of(obj: Object) -> HealthStatus:
    """Return the health of an object of any kind. A deletion or a stale status comes before the kind's own rule."""
    if dig(obj, "metadata", "deletionTimestamp"):
        return HealthStatus("terminating", "Terminating", f"it is being deleted{_held_by(obj)}")
    if stale := staleness(obj, obj.get("status")):
        return stale
    group, kind = group_and_kind(obj)
    if not is_built_in(group):
        return custom.health(obj)
    return built_in.RULES[kind](obj) if kind in built_in.RULES else ready("it exists")


def _held_by(obj: Object) -> str:
    finalizers = ", ".join(map(str, dig(obj, "metadata", "finalizers") or []))
    words = f", and held by the finalizers {finalizers}" if finalizers else ""
    if obj.get("kind") == "Namespace":
        blockers = [found for found in conditions_of(obj.get("status")).values() if status_of(found) == "True"]
        words += "".join(f"; {found.get('message')}" for found in blockers)
    return words
