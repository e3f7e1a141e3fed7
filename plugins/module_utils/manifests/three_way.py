"""Client-side apply: merge the wanted object into the live one, dropping what the last apply had and this one lacks.

Which lists merge by key is read from the live object's managedFields, so no schema is needed, for any kind.
"""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

from ..kube.objects import Object, dig
from .compare import LAST_APPLIED, same

Fields = list[dict[str, Any]]
# The one list key in the built-in kinds that has a default.
KEY_DEFAULTS = {"protocol": "TCP"}


def with_last_applied(desired: Object, live: Object | None = None) -> Object:
    annotations = {
        key: text for key, text in (dig(desired, "metadata", "annotations") or {}).items() if key != LAST_APPLIED
    }
    record = {**desired, "metadata": {**desired["metadata"], "annotations": annotations}}
    text = json.dumps(record, sort_keys=True, separators=(",", ":"))
    if same(last_applied(live), record):
        text = dig(live, "metadata", "annotations", LAST_APPLIED)
    return {**desired, "metadata": {**desired["metadata"], "annotations": {**annotations, LAST_APPLIED: text}}}


def merged(desired: Object, live: Object, last: Object | None = None) -> Object:
    fields = [entry.get("fieldsV1") or {} for entry in dig(live, "metadata", "managedFields") or []]
    result: Object = _merged(last, desired, live, fields)
    return result


def last_applied(live: Object | None) -> Object:
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        record: Object = json.loads(dig(live, "metadata", "annotations", LAST_APPLIED))
        record["metadata"].setdefault("annotations", {})
        if record["kind"] == "Secret" and "stringData" in record:
            record["data"] = {**(record.get("data") or {}), **record.pop("stringData")}
        return record
    return {}


def _merged(last: Any, desired: Any, live: Any, fields: Fields) -> Any:
    if isinstance(desired, dict) and isinstance(live, dict):
        last = last if isinstance(last, dict) else {}
        result = dict(live)
        for key in {**last, **desired}:
            inner = [entry[f"f:{key}"] for entry in fields if f"f:{key}" in entry]
            if desired.get(key) is not None:
                result[key] = _merged(last.get(key), desired[key], live.get(key), inner)
            elif key != "creationTimestamp":
                result.pop(key, None)
        return result
    if isinstance(desired, list) and isinstance(live, list):
        return _merged_list(last if isinstance(last, list) else [], desired, live, fields)
    return desired


def _merged_list(last: list[Any], desired: list[Any], live: list[Any], fields: Fields) -> list[Any]:
    entries = [(name, inner) for entry in fields for name, inner in entry.items()]
    if any(name.startswith("v:") for name, _inner in entries):
        dropped, present = {*map(canonical, last)} - {*map(canonical, desired)}, {*map(canonical, live)}
        return [item for item in live if canonical(item) not in dropped] + [
            item for item in desired if canonical(item) not in present
        ]
    keyed = [(json.loads(name[2:]), inner) for name, inner in entries if name.startswith("k:")]
    if not keyed or not all(isinstance(item, dict) for item in (*last, *desired, *live)):
        return desired
    return merged_by_key(sorted({name for key, _inner in keyed for name in key}), desired, live, last, keyed)


def merged_by_key(
    key_names: Sequence[str],
    desired: list[Object],
    live: list[Object],
    last: Sequence[Object] = (),
    fields: Sequence[tuple[Object, Object]] = (),
) -> list[Object]:
    """The desired items, each merged with its live twin, and the live ones that were never desired.

    A key can occur twice, as a variable's name may. Such items are paired in their order.
    """

    def by_key(pairs: Iterable[tuple[Object, Object]]) -> dict[str, list[Object]]:
        groups = defaultdict(list)
        for item, value in pairs:
            groups[key_of(item, key_names)].append(value)
        return groups

    inner, last_items, live_items = by_key(fields), by_key(zip(last, last)), by_key(zip(live, live))
    places = {key_of(item, key_names): place for place, item in reversed(list(enumerate(live)))}
    ours = {*last_items, *(key_of(item, key_names) for item in desired)}
    theirs = deque((place, item) for place, item in enumerate(live) if key_of(item, key_names) not in ours)
    result = []
    for item in desired:
        key = key_of(item, key_names)
        # As in kubectl, others' items stay before those that they were before, and a new item goes before them.
        while theirs and theirs[0][0] < places.get(key, 0):
            result.append(theirs.popleft()[1])
        twins = [items.pop(0) if items else None for items in (last_items[key], live_items[key])]
        result.append(_merged(twins[0], item, twins[1], inner[key]))
    return [*result, *(item for _place, item in theirs)]


def key_of(item: Object, key_names: Sequence[str]) -> str:
    return canonical([item.get(name, KEY_DEFAULTS.get(name)) for name in key_names])


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def merge_patch(live: Any, target: Any) -> Any:
    if not (isinstance(live, dict) and isinstance(target, dict)):
        return target
    removed = dict.fromkeys(key for key in live if key not in target)
    return {
        **removed,
        **{key: merge_patch(live.get(key), value) for key, value in target.items() if not same(live.get(key), value)},
    }
