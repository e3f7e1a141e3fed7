"""Client-side apply: merge the wanted object into the live one, dropping what the last apply had and this one lacks.

Which lists merge by key is read from the live object's managedFields, so no schema is needed, for any kind.
"""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..kube.objects import Object, dig
from .compare import LAST_APPLIED, json_equal

Fields = list[dict[str, Any]]
# The one list key in the built-in kinds that has a default.
KEY_DEFAULTS = {"protocol": "TCP"}


def with_last_applied(desired: Object, live: Object | None = None) -> Object:
    """Return the manifest with a copy of itself in kubectl's last-applied-configuration annotation.

    If the annotation of `live` has the same content, its text is kept, so that formatting alone is no change.
    """
    annotations = {
        key: text for key, text in (dig(desired, "metadata", "annotations") or {}).items() if key != LAST_APPLIED
    }
    record = {**desired, "metadata": {**desired["metadata"], "annotations": annotations}}
    text = json.dumps(record, sort_keys=True, separators=(",", ":"))
    if json_equal(last_applied(live), record):
        text = dig(live, "metadata", "annotations", LAST_APPLIED)
    return {**desired, "metadata": {**desired["metadata"], "annotations": {**annotations, LAST_APPLIED: text}}}


def merged(desired: Object, live: Object, last: Object | None = None, server_side: bool = False) -> Object:
    """Return `desired` merged into `live`, without the fields that the `last` manifest had and `desired` lacks.

    With `server_side`, list items are in the order that a server-side apply gives.
    """
    fields = [entry.get("fieldsV1") or {} for entry in dig(live, "metadata", "managedFields") or []]
    result: Object = _Merge(server_side).values(last, desired, live, fields)
    return result


def merged_by_key(key_names: Sequence[str], desired: list[Object], live: list[Object]) -> list[Object]:
    """Return the desired items, each merged with the live one of its key, and the other live items."""
    return _Merge(server_side=False).items(key_names, [], desired, live, [])


def last_applied(live: Object | None) -> Object:
    """Return the manifest in the last-applied-configuration annotation, or {} if that is missing or malformed.

    A Secret's stringData is moved into data, without being encoded.
    """
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        record: Object = json.loads(dig(live, "metadata", "annotations", LAST_APPLIED))
        record["metadata"].setdefault("annotations", {})
        if record["kind"] == "Secret" and "stringData" in record:
            record["data"] = {**(record.get("data") or {}), **record.pop("stringData")}
        return record
    return {}


@dataclass(frozen=True)
class _Merge:
    """A three-way merge of the last manifest, the desired manifest and the live object.

    In its methods, `fields` are the field sets of managedFields at the place that is being merged.
    """

    server_side: bool

    def values(self, last: Any, desired: Any, live: Any, fields: Fields) -> Any:
        """Merge one value. Mappings merge by key, lists as managedFields says, and anything else becomes `desired`."""
        if isinstance(desired, dict) and isinstance(live, dict):
            last = last if isinstance(last, dict) else {}
            result = dict(live)
            for key in {**last, **desired}:
                inner = [entry[f"f:{key}"] for entry in fields if f"f:{key}" in entry]
                if desired.get(key) is not None:
                    result[key] = self.values(last.get(key), desired[key], live.get(key), inner)
                elif key != "creationTimestamp":
                    result.pop(key, None)
            return result
        if isinstance(desired, list) and isinstance(live, list):
            return self._lists(last if isinstance(last, list) else [], desired, live, fields)
        return desired

    def items(
        self,
        key_names: Sequence[str],
        last: list[Object],
        desired: list[Object],
        live: list[Object],
        fields: list[tuple[Object, Object]],
    ) -> list[Object]:
        """Merge lists by key. A key can occur twice, as a variable's name may. Such items are paired in their order."""

        def by_key(pairs: Iterable[tuple[Object, Object]]) -> dict[str, list[Object]]:
            groups = defaultdict(list)
            for item, value in pairs:
                groups[key_of(item, key_names)].append(value)
            return groups

        inner, last_items, live_items = by_key(fields), by_key(zip(last, last)), by_key(zip(live, live))
        ours = []
        for item in desired:
            key = key_of(item, key_names)
            twins = [items.pop(0) if items else None for items in (last_items[key], live_items[key])]
            ours.append(self.values(twins[0], item, twins[1], inner[key]))
        return self._with_others(last, ours, live, lambda item: key_of(item, key_names))

    def _lists(self, last: list[Any], desired: list[Any], live: list[Any], fields: Fields) -> list[Any]:
        entries = [(name, inner) for entry in fields for name, inner in entry.items()]
        if any(name.startswith("v:") for name, _inner in entries):
            return self._with_others(last, desired, live, canonical)
        keyed = [(json.loads(name[2:]), inner) for name, inner in entries if name.startswith("k:")]
        if not keyed or not all(isinstance(item, dict) for item in (*last, *desired, *live)):
            return desired
        return self.items(sorted({name for key, _inner in keyed for name in key}), last, desired, live, keyed)

    def _with_others(self, last: list[Any], ours: list[Any], live: list[Any], key: Callable[[Any], str]) -> list[Any]:
        """Return our items together with the live items that we never declared.

        Each of those live items stays before the items of ours that it preceded in `live`.
        """
        declared, result = set(map(key, (*last, *ours))), []
        theirs = deque((place, item) for place, item in enumerate(live) if key(item) not in declared)
        live_places = {key(item): place for place, item in reversed(list(enumerate(live)))}
        # kubectl puts a new item before others' items, and the server puts it just before our next one.
        places = [len(live)]
        for item in reversed(ours):
            places.append(live_places.get(key(item), places[-1] if self.server_side else 0))
        for item in ours:
            place = places.pop()
            while theirs and theirs[0][0] < place:
                result.append(theirs.popleft()[1])
            result.append(item)
        return [*result, *(item for _place, item in theirs)]


def key_of(item: Object, key_names: Sequence[str]) -> str:
    """Return the values of a list item's key fields as one string. A missing `protocol` counts as TCP."""
    return canonical([item.get(name, KEY_DEFAULTS.get(name)) for name in key_names])


def canonical(value: Any) -> str:
    """Return the value as JSON with sorted keys, for comparing or hashing."""
    return json.dumps(value, sort_keys=True)


def merge_patch(live: Any, target: Any) -> Any:
    """Return the JSON merge patch that turns `live` into `target`."""
    if not (isinstance(live, dict) and isinstance(target, dict)):
        return target
    removed = dict.fromkeys(key for key in live if key not in target)
    return {
        **removed,
        **{
            key: merge_patch(live.get(key), value)
            for key, value in target.items()
            if not json_equal(live.get(key), value)
        },
    }
