"""Remove what others have put in the way of the source.

An apply only adds and overwrites. After someone has renumbered a port, or given `value` to a variable that has
`valueFrom`, the sum of both is invalid. The server's refusal says where.
"""

from __future__ import annotations

import copy
from typing import Any

from ..kube.messages import INVALID_FIELD
from ..kube.objects import Object
from .fields import FieldPath, field_path


def without_clash(outcome: Object, desired: Object, explanation: str) -> Object | None:
    """`outcome` with the least of others' fields removed at a place that is blamed. None if there are none."""
    for blamed in INVALID_FIELD.findall(explanation):
        cleared = copy.deepcopy(outcome)
        _clear(cleared, desired, field_path(blamed))
        if cleared != outcome:
            return cleared
    return None


def _clear(value: Any, desired: Any, path: FieldPath) -> None:
    trail: list[tuple[Any, Any]] = []
    for step in path:
        key: Any = int(step) if isinstance(value, list) and step.isdigit() else step
        trail.append((value, desired))
        if key not in (range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()):
            break
        counterpart = _item_for(value[key], desired) if isinstance(value, list) else desired.get(key)
        if counterpart is None:
            del value[key]
            return
        value, desired = value[key], counterpart
    # The blamed field is the source's own, so a neighbour is at fault: in its holder, or else in the holder's list.
    # The object and its spec as a whole are too wide a net.
    for position, (holder, ours) in enumerate(reversed(trail[2:][-2:])):
        if holder != ours and isinstance(holder, list):
            holder[:] = [item for item in holder if _item_for(item, ours) is not None]
        elif holder != ours and position == 0:
            holder.clear()
            holder.update(ours)
            return


def _item_for(item: Any, desired: list[Any]) -> Any:
    def is_source_of(candidate: Any) -> bool:
        if not (isinstance(candidate, dict) and isinstance(item, dict)):
            return bool(candidate == item)
        return all(item.get(key) == value for key, value in candidate.items() if not isinstance(value, (dict, list)))

    return next(filter(is_source_of, desired), None)
