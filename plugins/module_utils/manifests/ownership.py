"""Who owns which fields of a live object, as its managedFields record it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ..kube.objects import Object, dig
from . import three_way

FIELD_MANAGER = "windlass"
ROLLBACK_MANAGER = "windlass-rollback"
# Tools that write whole manifests. What they set came from an earlier version of the source, so the first apply
# takes it over. The Python client that kubernetes.core uses calls itself OpenAPI-Generator.
_PREDECESSORS = (
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-replace",
    "kubectl-last-applied",
    "before-first-apply",
    "OpenAPI-Generator",
    FIELD_MANAGER,
)

FieldSet = dict[str, Any]


def entries_of(obj: Object | None) -> list[Object]:
    return dig(obj, "metadata", "managedFields") or []


def is_ours(entry: Object) -> bool:
    return (entry.get("manager"), entry.get("operation")) == (FIELD_MANAGER, "Apply") and not entry.get("subresource")


def our_fields(obj: Object | None) -> FieldSet | None:
    return next((entry.get("fieldsV1") or {} for entry in entries_of(obj) if is_ours(entry)), None)


def written_by_us(obj: Object | None) -> FieldSet:
    """By an apply or by a rollback."""
    entries = [entry for entry in entries_of(obj) if is_ours(entry) or entry.get("manager") == ROLLBACK_MANAGER]
    return _union([entry.get("fieldsV1") or {} for entry in entries])


def other_writers(live: Object | None) -> list[str]:
    """Those who own fields that an apply leaves alone, status and scale aside."""
    others = _sides(live)[1] if live else []
    return sorted({entry.get("manager", "") for entry in others if not entry.get("subresource")})


def inherited(live: Object) -> list[Object]:
    """The entries whose fields become ours. Once we have applied the object, those tools count as others."""
    is_first = our_fields(live) is None

    def is_inherited(entry: Object) -> bool:
        manager = entry.get("manager")
        is_predecessor = manager in _PREDECESSORS or (manager, entry.get("operation")) == ("kubectl", "Apply")
        return manager == ROLLBACK_MANAGER or (is_first and is_predecessor)

    return [entry for entry in entries_of(live) if is_inherited(entry) and not entry.get("subresource")]


def taken_over(live: Object) -> list[Object]:
    """The managedFields in which the inherited entries and our own have become one."""
    ours, others = _sides(live)
    entry = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"}
    return [{**entry, "fieldsV1": ours}, *others]


def after_applying(desired: Object, live: Object) -> Object:
    """What the takeover and an apply would make of the object, before the server fills in its defaults."""
    ours, others = _sides(live)
    theirs = _union([entry.get("fieldsV1") or {} for entry in others])
    outcome: Object = _pruned(three_way.merged(desired, live), desired, ours, theirs)
    return outcome


def made_anew(desired: Object, live: Object) -> Object:
    """What creating the object again would give, if the server fills in the same defaults."""
    ours, others = _sides(live)
    everyones = _union([ours, *(entry.get("fieldsV1") or {} for entry in others)])
    outcome: Object = _pruned(three_way.merged(desired, live), desired, everyones, {})
    return outcome


def _sides(live: Object) -> tuple[FieldSet, list[Object]]:
    taken = inherited(live)
    others = [entry for entry in entries_of(live) if entry not in taken and not is_ours(entry)]
    ours = _union([our_fields(live) or {}, *(entry.get("fieldsV1") or {} for entry in taken)])
    # A Secret that was applied with stringData has its keys recorded there, and stored in data.
    if live["kind"] == "Secret" and "f:stringData" in ours:
        ours["f:data"] = _union([ours.get("f:data", {}), ours.pop("f:stringData")])
    return ours, others


def _union(sets: list[FieldSet]) -> FieldSet:
    return {key: _union([fields[key] for fields in sets if key in fields]) for fields in sets for key in fields}


def _pruned(value: Any, desired: Any, ours: FieldSet, theirs: FieldSet) -> Any:
    """Without what is only ours and no longer wanted."""
    if isinstance(value, list):
        return list(_pruned_items(value, desired or [], ours, theirs))
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, child in value.items():
        key, still_desired = f"f:{name}", dig(desired, name)
        if key not in ours:
            kept[name] = child
        elif not ours[key]:
            if still_desired is not None or key in theirs:
                kept[name] = child if still_desired is None or key in theirs else still_desired
        elif (rest := _pruned(child, still_desired, ours[key], theirs.get(key, {}))) or still_desired is not None:
            kept[name] = rest
    return kept


def _pruned_items(items: list[Any], desired: list[Any], ours: FieldSet, theirs: FieldSet) -> Iterator[Any]:
    for item in items:
        key = next((key for key in ours if _selects(key, item)), None)
        still_desired = next((other for other in desired if key and _selects(key, other)), None)
        if key is None:
            yield item
        elif still_desired is not None or key in theirs:
            rest = _pruned(item, still_desired, ours[key], theirs.get(key, {}))
            yield {**rest, **json.loads(key[2:])} if key.startswith("k:") else rest


def _selects(key: str, item: Any) -> bool:
    if key.startswith("k:") and isinstance(item, dict):
        return all(
            item.get(name, three_way.KEY_DEFAULTS.get(name)) == part for name, part in json.loads(key[2:]).items()
        )
    return key.startswith("v:") and json.loads(key[2:]) == item
