"""Tell whether two versions of an object differ in content, and where."""

from __future__ import annotations

from typing import Any

from ..kube.objects import Object

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
BOOKKEEPING = ("resourceVersion", "managedFields", "generation", "uid", "creationTimestamp", "selfLink")


def object_content(obj: Object | None) -> Object:
    """Return the object without its status and the metadata that the server maintains. None gives an empty dict."""
    if obj is None:
        return {}
    return without_bookkeeping({key: value for key, value in obj.items() if key != "status"})


def without_bookkeeping(obj: Object) -> Object:
    """Return the object without the metadata that the server maintains, such as resourceVersion and uid."""
    return {**obj, "metadata": {key: value for key, value in obj.get("metadata", {}).items() if key not in BOOKKEEPING}}


def json_equal(first: Any, second: Any) -> bool:
    """Return whether two values are equal as JSON, where true is not 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(json_equal(value, second[key]) for key, value in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(json_equal, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def contains(live: Any, patch: Any) -> bool:
    """Return whether merging `patch` into `live` is certain to change nothing."""
    if isinstance(live, dict) and isinstance(patch, dict):
        return all(key in live and contains(live[key], value) for key, value in patch.items())
    return json_equal(live, patch)


def differences(before: Any, after: Any) -> tuple[Any, Any]:
    """Return both values cut down to what differs. Named list items keep their name, so that they can be recognised."""
    if isinstance(before, dict) and isinstance(after, dict):
        old = {key: value for key, value in before.items() if key not in after}
        new = {key: value for key, value in after.items() if key not in before}
        for key in before:
            if key in after and not json_equal(before[key], after[key]):
                old[key], new[key] = differences(before[key], after[key])
        return old, new
    old_items, new_items = by_name(before), by_name(after)
    if old_items is None or new_items is None:
        return before, after
    if [name for name in old_items if name in new_items] != [name for name in new_items if name in old_items]:
        return before, after
    old, new = differences(old_items, new_items)
    return (
        [{"name": name, **old[name]} for name in old_items if name in old],
        [{"name": name, **new[name]} for name in new_items if name in new],
    )


def by_name(value: Any) -> dict[str, Object] | None:
    """Return a list's items by name, or None unless each has a unique name."""
    if not isinstance(value, list) or not all(
        isinstance(item, dict) and isinstance(item.get("name"), str) for item in value
    ):
        return None
    items = {item["name"]: item for item in value}
    return items if len(items) == len(value) else None
