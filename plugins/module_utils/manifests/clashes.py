"""Remove the fields that others have added to an object and that make the manifest's fields invalid.

An apply only adds and overwrites. After someone has renumbered a port, or given `value` to a variable that has
`valueFrom`, the merged object is invalid. The server's error names the field.
"""

from __future__ import annotations

import copy
from typing import Any

from ..kube.messages import INVALID_FIELD
from ..kube.objects import Object
from .fields import FieldPath, field_path


def without_clash(outcome: Object, desired: Object, explanation: str) -> Object | None:
    """Return `outcome` without the fewest fields of others, at one path that the server's `explanation` blames.

    Return None if others have no fields at any such path.
    """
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
    # The blamed field is the manifest's own, so a neighbour is at fault: in its parent, or else in the parent's list.
    # The top two levels, the object and its spec, are never cleared, because that would remove too much.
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
