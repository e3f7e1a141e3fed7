"""Find the single fields in which a write would change a live object, and the owners of each."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..kube.objects import Object, mappings
from .compare import json_equal, object_content
from .fields import ABSENT, FieldPath, ItemPath, Keyed, Named, item_at, value_at
from .ownership import FieldSet, entries_of
from .three_way import key_of

# Entries of managedFields, each with its fields at one place of the object.
_Owners = list[tuple[Object, FieldSet]]


@dataclass(frozen=True, eq=False)
class FieldChange:
    """One field that a write would change.

    `live` is ABSENT for a field that is added, and `new` for one that is removed. `owners` are entries of
    managedFields.
    """

    path: ItemPath
    live: Any
    new: Any
    owners: list[Object]

    def __str__(self) -> str:
        """Return the path as a user would write it, such as spec.ports[http].port or data[app.conf]."""
        steps = (f"[{step.labels[0]}]" if isinstance(step, Keyed) else str(step) for step in self.path)
        return "".join(step if step[:1] == "[" else f"[{step}]" if "." in step else f".{step}" for step in steps)[1:]

    def is_within(self, path: FieldPath) -> bool:
        """Return whether this changes the field at a user's path, which gives a list item by name or by position."""
        for step, text in zip(self.path, path):
            if text not in (step.labels if isinstance(step, Keyed) else (step,)):
                return False
        deeper = path[len(self.path) :]
        if deeper and self.live is ABSENT:
            # A value that is missing whole does not match a path inside it, unless it is a list of only that item.
            return isinstance(self.new, list) and self.new == [field_at(self.new, deeper)]
        return not deeper or field_at(self.live, deeper) != field_at(self.new, deeper)


def field_at(value: Any, path: FieldPath) -> Any:
    """Return the value at a user's path, which gives a list item by name or by position, or else None."""
    for step in path:
        value = item_at(value, (Named(step),)) or value_at(value, (step,))
    return value


def field_changes(live: Object, new: Object) -> list[FieldChange]:
    """Return the fields that differ. A list or map that the server treats as atomic counts as one field."""
    owners = [(entry, entry.get("fieldsV1") or {}) for entry in entries_of(live)]
    return list(_changes(object_content(live), object_content(new), owners, ()))


def _changes(live: Any, new: Any, owners: _Owners, path: ItemPath) -> Iterator[FieldChange]:
    if json_equal(live, new):
        return
    inner = [name for _entry, fields in owners for name in fields]
    is_whole = owners and not inner
    if isinstance(new, dict) and ((live is ABSENT and new) or (isinstance(live, dict) and not (is_whole and live))):
        old = {} if live is ABSENT else live
        for key in {**new, **old}:
            theirs = [(entry, fields[f"f:{key}"]) for entry, fields in owners if f"f:{key}" in fields]
            yield from _changes(old.get(key, ABSENT), new.get(key, ABSENT), theirs, (*path, key))
    elif isinstance(live, list) and isinstance(new, list) and any(name.startswith("k:") for name in inner):
        yield from _item_changes(live, new, owners, path)
    else:
        # In a set, such as finalizers, a write only adds the values that are missing, and those have no owner.
        is_set = any(name.startswith("v:") for name in inner)
        yield FieldChange(path, live, new, [] if is_set else [entry for entry, _fields in owners])


def _item_changes(live: list[Any], new: list[Any], owners: _Owners, path: ItemPath) -> Iterator[FieldChange]:
    keyed = [
        (json.loads(name[2:]), entry, inner)
        for entry, fields in owners
        for name, inner in fields.items()
        if name.startswith("k:")
    ]
    names = tuple(sorted({name for key, _entry, _inner in keyed for name in key}))
    item_owners: dict[str, _Owners] = {}
    for key, entry, inner in keyed:
        item_owners.setdefault(key_of(key, names), []).append((entry, inner))
    old_items, new_items = ({key_of(item, names): item for item in mappings(items)} for items in (live, new))
    for position, (key, item) in enumerate({**new_items, **old_items}.items()):
        step = Keyed(names, key, (str(item.get("name", position)), str(position)))
        theirs = item_owners.get(key, [])
        if key in old_items and key in new_items:
            yield from _changes(old_items[key], new_items[key], theirs, (*path, step))
        else:
            old, added = old_items.get(key, ABSENT), new_items.get(key, ABSENT)
            yield FieldChange((*path, step), old, added, [entry for entry, _fields in theirs])
