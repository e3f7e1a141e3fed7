"""Paths to fields, as users write them: `a.b`, `a[0].b`, `metadata.annotations[x.io/y]`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, Union

from ..errors import InvalidArguments
from ..kube.objects import Object, group_and_kind, mappings
from .three_way import key_of

FieldPath = tuple[str, ...]


class Named(NamedTuple):
    """A step in a path that selects the list item with this name."""

    name: str

    def matches(self, item: Object) -> bool:
        """Return whether the item has this name."""
        return item.get("name") == self.name


class Keyed(NamedTuple):
    """A step in a path that selects the list item whose `fields` give this `key`.

    `labels` are the item's name and its position, as text.
    """

    fields: tuple[str, ...]
    key: str
    labels: tuple[str, str]

    def matches(self, item: Object) -> bool:
        """Return whether the item has this key."""
        return key_of(item, self.fields) == self.key


# A path that does not depend on the order of lists.
ItemPath = tuple[Union[str, Named, Keyed], ...]
ABSENT: Any = object()
_HOLDERS_OF_METADATA = ((), ("spec", "template"), ("spec", "jobTemplate"), ("spec", "jobTemplate", "spec", "template"))
_STEP = re.compile(r"\[([^\]]+)\]|(?:^|\.)([^.\[\]]+)")


def field_path(text: str) -> FieldPath:
    """Parse a path such as `spec.containers[0].image` into its steps, or raise InvalidArguments."""
    steps = list(_STEP.finditer(text))
    if not steps or "".join(step[0] for step in steps) != text or set(text) & set("{}?*"):
        raise InvalidArguments(f"{text!r} is not a field path such as spec.containers[0].image or data[app.conf].")
    return tuple(step[1].strip("'\"") if step[1] else step[2] for step in steps)


def shared_maps(obj: Object) -> list[FieldPath]:
    """Return the paths of the maps that several writers add keys to: labels, annotations and data."""
    holders = [path for path in _HOLDERS_OF_METADATA if isinstance(item_at(obj, path), dict)]
    paths = [(*holder, "metadata", name) for holder in holders for name in ("labels", "annotations")]
    has_data = group_and_kind(obj) in (("", "ConfigMap"), ("", "Secret"))
    return [*paths, ("data",), ("binaryData",)] if has_data else paths


def with_empty_maps(obj: Object, live: Object) -> Object:
    """Return the object with an empty map for each shared map that it lacks, so that a merge goes key by key."""
    for path in shared_maps(obj):
        if item_at(live, path) and item_at(obj, path) is None:
            obj = with_item(obj, path, {})
    return obj


def value_at(value: Any, path: FieldPath) -> Any:
    """Return the value at a path that gives list items by position, or None if there is none."""
    for step in path:
        value = _children(value).get(step)
    return value


def item_at(value: Any, path: ItemPath, default: Any = None) -> Any:
    """Return the value at a path that gives list items by name or key, or `default` if there is none."""
    for step in path:
        if isinstance(step, str):
            value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
        else:
            value = next(filter(step.matches, mappings(value)), ABSENT)
    return default if value is ABSENT else value


def with_item(holder: Any, path: ItemPath, value: Any) -> Any:
    """Return a copy of `holder` with `value` at the path. A value of ABSENT removes the field."""
    step, deeper = path[0], path[1:]
    if not isinstance(step, str):
        items = (
            (with_item(item, deeper, value) if deeper else value) if step.matches(item) else item
            for item in mappings(holder)
        )
        return [item for item in items if item is not ABSENT]
    holder = dict(holder or {})
    if value is not ABSENT or (deeper and step in holder):
        holder[step] = with_item(holder.get(step), deeper, value) if deeper else value
    elif not deeper:
        holder.pop(step, None)
    return holder


def without_fields(value: Any, paths: list[FieldPath]) -> Any:
    """Return the value without the fields at these paths. The argument is not changed."""
    if not paths or not isinstance(value, (dict, list)):
        return value
    kept = {
        key: without_fields(child, [path[1:] for path in paths if path[0] == key])
        for key, child in _children(value).items()
        if (key,) not in paths
    }
    return kept if isinstance(value, dict) else list(kept.values())


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}
