"""Check a JSON patch, and compare it with the live object. Only the server applies it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import InvalidArguments
from ..kube.objects import Object
from .compare import json_equal
from .fields import FieldPath, value_at

_OPERANDS = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from", "remove": "path"}

# Whether the server, having filled in its defaults, would store the same object after this operation.
ChangesNothing = Callable[[Object], bool]


def check(operations: list[Object]) -> None:
    """Raise InvalidArguments if an operation has an unknown `op`, lacks its operand, or has a relative path."""
    for number, operation in enumerate(operations, 1):
        operand = _OPERANDS.get(str(operation.get("op")))
        if not operand:
            raise InvalidArguments(f"patch, item {number}: op must be one of {', '.join(_OPERANDS)}.")
        if operand not in operation or not all(
            str(operation.get(key)).startswith("/") for key in {"path", operand} - {"value"}
        ):
            raise InvalidArguments(
                f"patch, item {number}: {operation['op']} needs {operand}, and paths that start with /."
            )


def pending_operations(operations: list[Object], live: Object, changes_nothing: ChangesNothing) -> list[Object]:
    """Return the operations without removals of what is gone and insertions of what is already there.

    On a second run, such a removal would fail and such an insertion would add a duplicate.
    """
    kept: list[Object] = []
    for unit in _units(operations, live):
        path = _steps(unit[0]["path"])
        if any(_affects(earlier, path) for earlier in kept):
            kept += unit
        elif _list_added_to(unit[0], live):
            kept += [] if _is_inserted(unit, live, changes_nothing) else unit
        elif not (unit[0]["op"] == "remove" and _is_gone(path, live)):
            kept += unit
    return kept


def first_failing_operation(operations: list[Object], live: Object) -> str | None:
    """Describe the first operation that the live object shows must fail, or return None.

    The server says only that a patch failed, not where.
    """
    for position, operation in enumerate(operations):
        pointer = operation.get("from") or operation["path"]
        path = _steps(pointer)
        if any(_affects(earlier, path) for earlier in operations[:position]):
            continue
        needed = pointer.rpartition("/")[0] if operation["op"] == "add" else pointer
        if _is_gone(_steps(needed), live):
            return f"{operation['op']} finds nothing at {needed}"
        if operation["op"] == "test" and not json_equal(value_at(live, path), operation["value"]):
            return f"the test of {pointer} does not hold"
    return None


def _steps(pointer: str) -> FieldPath:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def _list_added_to(operation: Object, live: Object) -> str | None:
    pointer, _slash, position = operation["path"].rpartition("/")
    is_insertion = operation["op"] == "add" and (position == "-" or position.isdecimal())
    return str(pointer) if is_insertion and isinstance(value_at(live, _steps(pointer)), list) else None


def _units(operations: list[Object], live: Object) -> Iterator[list[Object]]:
    """Yield the operations in groups that are kept or dropped together.

    Consecutive insertions into one list are a group, as a flag and its value must be. Appended mappings each stand
    alone.
    """
    for pointer, group in itertools.groupby(operations, lambda operation: _list_added_to(operation, live)):
        row = list(group)
        if pointer and not all(item["path"].endswith("/-") and isinstance(item["value"], dict) for item in row):
            yield row
        else:
            yield from ([operation] for operation in row)


def _affects(earlier: Object, path: FieldPath) -> bool:
    """Return whether the earlier operation may change what is at `path`, so that the live object cannot tell."""
    if earlier["op"] == "test" or (earlier["op"] == "add" and earlier["path"].endswith("/-") and path[-1] == "-"):
        return False
    touched = [_steps(earlier[key]) for key in ("path", "from") if key in earlier]
    shifted = [steps[:-1] if steps[-1].strip("-").isdigit() or steps[-1] == "-" else steps for steps in touched]
    return any(path[: len(steps)] == steps or steps[: len(path)] == path for steps in shifted)


def _is_gone(path: FieldPath, live: Object) -> bool:
    holder: Any = live
    for step in path:
        if isinstance(holder, dict) and step in holder:
            holder = holder[step]
        elif isinstance(holder, list) and not step.removeprefix("-").isdecimal():
            return False  # The step is not an index. The server will refuse it.
        elif isinstance(holder, list) and -len(holder) <= int(step) < len(holder):
            holder = holder[int(step)]
        else:
            return True
    return False


def _is_inserted(unit: list[Object], live: Object, changes_nothing: ChangesNothing) -> bool:
    """Return whether the list already holds these insertions, as if they had been made when it was shorter."""
    pointer = unit[0]["path"].rpartition("/")[0]
    items: list[Any] = value_at(live, _steps(pointer))

    def is_at(index: int, value: Any) -> bool:
        replacement = {"op": "replace", "path": f"{pointer}/{index}", "value": value}
        return json_equal(items[index], value) or (_covers(items[index], value) and changes_nothing(replacement))

    for length in range(len(items) - len(unit) + 1):
        outcome: list[Object | None] = [None] * length
        for operation in unit:
            position = operation["path"].rpartition("/")[2]
            if position != "-" and int(position) > len(outcome):
                break
            outcome.insert(len(outcome) if position == "-" else int(position), operation)
        else:
            if all(is_at(index, operation["value"]) for index, operation in enumerate(outcome) if operation):
                return True
    return False


def _covers(item: Any, value: Any) -> bool:
    """Return whether the item could be this value with defaults filled in."""
    if isinstance(item, dict) and isinstance(value, dict):
        return all(_covers(item.get(key), inner) for key, inner in value.items())
    if isinstance(item, list) and isinstance(value, list):
        return len(item) == len(value) and all(map(_covers, item, value))
    return json_equal(item, value)
