"""Read and edit who owns which fields of a live object, as its managedFields record it."""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ..kube.objects import Object, dig
from . import three_way
from .compare import LAST_APPLIED
from .fields import ItemPath, item_at, shared_maps

FIELD_MANAGER = "windlass"
ROLLBACK_MANAGER = "windlass-rollback"
# The manager of a patch that prepares for an apply without `take_over`. That apply inherits only this manager's fields.
PREPARING_MANAGER = "windlass-prepare"
SECRET_MANAGER = "windlass-secret"
HELM_MANAGER = "helm"
HELM_RELEASE, HELM_NAMESPACE, HELM_HOOK = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace", "helm.sh/hook"
_KUBECTL_APPLY = "kubectl-client-side-apply"
# The server's own name for the owner of fields that have none.
_UNOWNED_MANAGER = "before-first-apply"
# Tools that write whole manifests. What they set came from an earlier version of the manifest, so the first apply
# takes it over. The Python client that kubernetes.core uses calls itself OpenAPI-Generator.
_PREDECESSORS = (
    _KUBECTL_APPLY,
    "kubectl-create",
    "kubectl-replace",
    "kubectl-last-applied",
    _UNOWNED_MANAGER,
    "OpenAPI-Generator",
    FIELD_MANAGER,
)

_APPLIES_BY_UPDATE = (_KUBECTL_APPLY, ROLLBACK_MANAGER, PREPARING_MANAGER)

FieldSet = dict[str, Any]


def entries_of(obj: Object | None) -> list[Object]:
    """Return the entries of the object's managedFields, or an empty list."""
    return dig(obj, "metadata", "managedFields") or []


def our_fields(obj: Object | None, manager: str = FIELD_MANAGER) -> FieldSet | None:
    """Return the fields of the manager's last server-side apply, or None if it has never applied the object."""
    return next((_fields(entry) for entry in entries_of(obj) if _is_apply_by(entry, manager)), None)


def written_by_us(obj: Object | None) -> FieldSet:
    """Return the fields that this collection set by a server-side apply or a rollback."""
    return _union(
        _fields(entry)
        for entry in entries_of(obj)
        if _is_apply_by(entry, FIELD_MANAGER) or entry.get("manager") == ROLLBACK_MANAGER
    )


def owners_of(obj: Object, path: ItemPath) -> list[Object]:
    """Return the entries of managedFields that own the field at the path, or a part of it."""
    return [entry for entry in entries_of(obj) if dig(_fields(entry), *_keys(path)) is not None]


def generated_keys(obj: Object) -> set[str]:
    """Return the keys of a Secret that k8s_secret has written or adopted."""
    ours = [entry for entry in entries_of(obj) if str(entry.get("manager")).startswith(SECRET_MANAGER)]
    return {name[2:] for entry in ours for name in _fields(entry).get("f:data", {}) if name.startswith("f:")}


def data_keys_of_others(live: Object, desired: Object) -> list[str]:
    """Return the keys of a Secret or ConfigMap that the manifest lacks, and that an apply of it would leave alone."""
    ownership = Ownership(live, desired=desired)
    paths = [(*path, key) for path in shared_maps(live) if len(path) == 1 for key in item_at(live, path) or ()]
    return [path[-1] for path in paths if item_at(desired, path) is None and not ownership.is_only_ours(path)]


class Ownership:
    """A live object's fields, split into ours and others', for the next apply by `manager`.

    With `take_over`, the `inherited` entries count as ours. The methods change only this view and set `needs_writing`.
    `managed_fields` then returns the entries to write.
    """

    def __init__(
        self, live: Object, manager: str = FIELD_MANAGER, take_over: bool = True, desired: Object | None = None
    ) -> None:
        self._live = live
        self._desired = desired or {}
        self._manager = manager
        applied = our_fields(live, manager)
        self.inherited: list[Object] = []
        self.others: list[Object] = []
        for entry in entries_of(live):
            if entry.get("manager") == PREPARING_MANAGER or (take_over and _is_inherited(entry, applied is None)):
                self._inherit(entry)
            elif not _is_apply_by(entry, manager):
                self.others.append(entry)
        self._ours = _union([applied or {}, *map(_fields, self.inherited)])
        # A Secret that was applied with stringData has its keys recorded there, and stored in data.
        if live["kind"] == "Secret" and "f:stringData" in self._ours:
            self._ours["f:data"] = _union([self._ours.get("f:data", {}), self._ours.pop("f:stringData")])
        self.needs_writing = bool(self.inherited)

    def _inherit(self, entry: Object) -> None:
        """Take over an entry, except for the keys of shared maps that no apply declared.

        The live object may hold the only copy of such a key's value.
        """
        is_apply = entry.get("operation") == "Apply" or entry["manager"] in _APPLIES_BY_UPDATE
        taken, left, last = _fields(entry), [], three_way.last_applied(self._live)
        for path in () if is_apply else shared_maps(self._live):
            declared = {LAST_APPLIED, *(item_at(last, path) or ()), *(item_at(self._desired, path) or ())}
            owned = dig(taken, *_keys(path)) or {}
            undeclared: FieldSet = {key: {} for key in owned if key != "." and key.removeprefix("f:") not in declared}
            if undeclared:
                rest: FieldSet = {key: {} for key in owned if key != "." and key not in undeclared}
                taken = _union([_without(taken, _keys(path)), _nested(path, rest) if rest else {}])
                left.append(_nested(path, undeclared))
        if left:
            self.others.append({**entry, "fieldsV1": _union(left)})
        if taken:
            self.inherited.append({**entry, "fieldsV1": taken})

    @property
    def other_writers(self) -> list[str]:
        """The names of the other managers, whose fields an apply leaves alone. Writers of subresources are left out."""
        return sorted({entry.get("manager", "") for entry in self.others if not entry.get("subresource")})

    def is_only_ours(self, path: ItemPath) -> bool:
        """Return whether we own the field and no other manager does."""
        keys = _keys(path)
        return dig(self._ours, *keys) is not None and all(dig(_fields(entry), *keys) is None for entry in self.others)

    def claim(self, path: ItemPath) -> None:
        """Own the field alone, so that an apply without it removes it."""
        keys = _keys(path)
        self._ours = _union([_without(self._ours, keys), _nested(path, {})])
        self.others = [{**entry, "fieldsV1": _without(_fields(entry), keys)} for entry in self.others]
        self.needs_writing = True

    def disown(self, path: ItemPath) -> None:
        """Stop owning the field, so that an apply without it leaves it alone."""
        if self.is_only_ours(path):
            self._ours, self.needs_writing = _without(self._ours, _keys(path)), True

    def protect_unowned_keys(self) -> None:
        """Give an owner to the keys of shared maps that have none.

        Otherwise the server would remove them when the apply removes our last key from their map.
        """
        everyones, unowned = _union([self._ours, *map(_fields, self.others)]), []
        for path in shared_maps(self._live):
            if dig(self._ours, *_keys(path)) is not None and not item_at(self._desired, path):
                owned = dig(everyones, *_keys(path))
                keys: FieldSet = {f"f:{key}": {} for key in item_at(self._live, path) or () if f"f:{key}" not in owned}
                unowned += [_nested(path, keys)] if keys else []
        if unowned:
            earlier = [entry for entry in self.others if entry.get("manager") == _UNOWNED_MANAGER]
            entry = self._entry(_UNOWNED_MANAGER, "Update", _union([*unowned, *map(_fields, earlier)]))
            self.others = [*(other for other in self.others if other not in earlier), entry]
            self.needs_writing = True

    def migrate(self) -> None:
        """Record all fields in the API version that the object was read in."""
        self.others = [{**entry, "apiVersion": self._live["apiVersion"]} for entry in self.others]
        self.needs_writing = True

    def managed_fields(self) -> list[Object]:
        """Return this view as managedFields: one Apply entry with our fields, and then the others' entries."""
        return [self._entry(self._manager, "Apply", self._ours), *self.others]

    def _entry(self, manager: str, operation: str, fields: FieldSet) -> Object:
        entry = {"manager": manager, "operation": operation, "apiVersion": self._live["apiVersion"]}
        return {**entry, "fieldsType": "FieldsV1", "fieldsV1": fields}

    def after_applying(self, desired: Object) -> Object:
        """Predict the object after an apply of `desired`, before the server fills in its defaults."""
        theirs = _union(map(_fields, self.others))
        return dict(_pruned(three_way.merged(desired, self._live, server_side=True), desired, self._ours, theirs))

    def after_recreating(self, desired: Object) -> Object:
        """Predict the object after it is deleted and created again, if the server fills in the same defaults."""
        everyones = _union([self._ours, *map(_fields, self.others)])
        return dict(_pruned(three_way.merged(desired, self._live), desired, everyones, {}))


def _fields(entry: Object) -> FieldSet:
    return entry.get("fieldsV1") or {}


def _is_apply_by(entry: Object, manager: str) -> bool:
    return (entry.get("manager"), entry.get("operation")) == (manager, "Apply") and not entry.get("subresource")


def _is_inherited(entry: Object, is_first_apply: bool) -> bool:
    """Return whether an apply takes over the entry: always a rollback's, and a predecessor's on the first apply."""
    manager = entry.get("manager")
    is_predecessor = manager in _PREDECESSORS or _is_apply_by(entry, "kubectl")
    return not entry.get("subresource") and (manager == ROLLBACK_MANAGER or (is_first_apply and is_predecessor))


def _keys(path: ItemPath) -> list[str]:
    return [
        f"f:{step}" if isinstance(step, str) else f"k:{json.dumps(step._asdict(), separators=(',', ':'))}"
        for step in path
    ]


def _nested(path: ItemPath, fields: FieldSet) -> FieldSet:
    return functools.reduce(lambda inner, key: {key: inner}, reversed(_keys(path)), fields)


def _union(sets: Iterable[FieldSet]) -> FieldSet:
    children = defaultdict(list)
    for fields in sets:
        for key, child in fields.items():
            children[key].append(child)
    return {key: _union(inner) for key, inner in children.items()}


def _without(fields: FieldSet, keys: list[str]) -> FieldSet:
    """Return the field set without the field at `keys`.

    A parent that loses its last child is removed too, since an empty set would mean owning it whole.
    """
    key, *deeper = keys
    if deeper and not fields.get(key):
        return fields
    rest = _without(fields[key], deeper) if deeper else {}
    return {**fields, key: rest} if rest else {name: child for name, child in fields.items() if name != key}


def _pruned(value: Any, desired: Any, ours: FieldSet, theirs: FieldSet) -> Any:
    """Return the value without the fields that only we own and that `desired` lacks."""
    if isinstance(value, list):
        return list(_pruned_items(value, desired or [], ours, theirs))
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, child in value.items():
        key, still_desired = f"f:{name}", dig(desired, name)
        if key not in ours:
            kept[name] = child
        elif still_desired is None and key not in theirs:
            continue  # This also drops the defaults inside the field, which nobody owns.
        elif not ours[key]:
            kept[name] = child if key in theirs else still_desired
        elif (rest := _pruned(child, still_desired, ours[key], theirs.get(key, {}))) or still_desired is not None:
            kept[name] = rest
    return kept


def _pruned_items(items: list[Any], desired: list[Any], ours: FieldSet, theirs: FieldSet) -> Iterator[Any]:
    parsed = {key: json.loads(key[2:]) for key in ours if key.startswith(("k:", "v:"))}
    key_names = sorted({name for key, value in parsed.items() if key.startswith("k:") for name in value})

    def identity(item: Any) -> str:
        return three_way.key_of(item, key_names) if key_names and isinstance(item, dict) else three_way.canonical(item)

    our_keys, desired_items = (
        {identity(value): key for key, value in parsed.items()},
        {identity(item): item for item in desired},
    )
    for item in items:
        key, still_desired = our_keys.get(identity(item)), desired_items.get(identity(item))
        if key is None:
            yield item
        elif still_desired is not None or key in theirs:
            rest = _pruned(item, still_desired, ours[key], theirs.get(key, {}))
            yield {**rest, **parsed[key]} if key.startswith("k:") else rest
