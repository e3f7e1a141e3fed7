"""Build diffs that are not misleading when Ansible's callbacks print `before` and `after` as JSON or YAML."""

from __future__ import annotations

import difflib
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from ..kube.objects import Object
from .compare import by_name, differences

_ELLIPSIS = "..."
# The key for the count of unchanged fields. It sorts last, so its line never differs by a trailing comma.
_OTHERS = "~others"
_CONTEXT_LINES = 3
_MAX_TEXT_LINES = 100
_MAX_WIDTH = 300
# A value of more than _MAX_LINES lines is cut down to _SHORTENED_LINES.
_MAX_LINES, _SHORTENED_LINES = 500, 100
_SHORTENED_ITEMS = 20


def readable_diff(title: str, before: Object, after: Object) -> Object:
    """Return an Ansible diff with only what differs. Text of several lines is in `prepared`, as a unified diff."""
    texts: list[str] = []
    old, new = differences(before, after)
    old, new = _with_unchanged_counts(old, new, before, after)
    old, new = _without_long_texts(_shortened(old, new), _shortened(new, old), f"{title}: ", texts)
    diff = {"before_header": title, "after_header": title, "before": old, "after": new}
    return {**diff, "prepared": "".join(texts)} if texts else diff


def _with_unchanged_counts(old: Any, new: Any, before: Any, after: Any) -> tuple[Any, Any]:
    """Return the differing parts, with a count of unchanged items in each container that would look empty.

    Both sides end with the same count, so that it shows as context and not as a change.
    """
    if old is before or new is after:
        return old, new
    sides = [part if isinstance(part, dict) else by_name(part) or {} for part in (old, new, before, after)]
    pairs = {key: _with_unchanged_counts(*(side[key] for side in sides)) for key in sides[0].keys() & sides[1].keys()}
    old_parts, new_parts = (
        {key: pairs[key][side] if key in pairs else child for key, child in sides[side].items()} for side in (0, 1)
    )
    unchanged = 0 if old and new else len(before) - len(old)
    if isinstance(old, dict):
        rest = {_OTHERS: f"{unchanged} unchanged"} if unchanged else {}
        return {**old_parts, **rest}, {**new_parts, **rest}
    last = [f"{_ELLIPSIS} {unchanged} unchanged"] if unchanged else []
    return [*old_parts.values(), *last], [*new_parts.values(), *last]


def _shortened(value: Any, other: Any) -> Any:
    """Return the value with the very large parts that `other` lacks cut down. A part that both have stays whole."""
    if isinstance(value, dict) and isinstance(other, dict) and other:
        return {key: _shortened(child, other.get(key)) for key, child in value.items()}
    if other or _lines(value) <= _MAX_LINES:
        return value
    cuts = (_cut(value, depth) for depth in range(8, 0, -1))
    return next(cut for cut in cuts if _lines(cut) <= _SHORTENED_LINES)


def _cut(value: Any, depth: int) -> Any:
    if not (value and isinstance(value, (dict, list))):
        return value
    if not depth:
        return f"{_ELLIPSIS} {_lines(value)} lines not shown"
    rest = f"{len(value) - _SHORTENED_ITEMS} more not shown" if len(value) > _SHORTENED_ITEMS else None
    if isinstance(value, list):
        return [_cut(item, depth - 1) for item in value[:_SHORTENED_ITEMS]] + ([f"{_ELLIPSIS} {rest}"] if rest else [])
    shown = {key: _cut(child, depth - 1) for key, child in itertools.islice(value.items(), _SHORTENED_ITEMS)}
    return {**shown, _ELLIPSIS: rest} if rest else shown


def _lines(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 2 + sum(map(_lines, children)) if children else 1


def _without_long_texts(old: Any, new: Any, place: str, texts: list[str]) -> tuple[Any, Any]:
    """Return both values with long strings shortened. None stands for a value that is missing.

    A string of several lines is replaced by its line count, and its unified diff is added to `texts`.
    """
    if isinstance(old, (dict, list)) or isinstance(new, (dict, list)):
        sides = [_children(old), _children(new)]
        pairs = {
            key: _without_long_texts(sides[0].get(key), sides[1].get(key), _child_path(place, key), texts)
            for key in {**sides[0], **sides[1]}
        }
        return _rebuilt(old, pairs, 0), _rebuilt(new, pairs, 1)
    first, second = (text if isinstance(text, str) else "" for text in (old, new))
    if "\n" in first.rstrip("\n") or "\n" in second.rstrip("\n"):
        if first != second:
            lines = [f"--- before: {place}", f"+++ after: {place}", *unified(first, second)]
            texts.append("\n".join(lines) + "\n\n")
        first, second = (f"{len(text.splitlines())} lines" for text in (first, second))
        second += "" if old == new else ", see below"
    else:
        first, second = around_the_difference(first, second)
    return first if isinstance(old, str) else old, second if isinstance(new, str) else new


def _children(value: Any) -> dict[Any, Any]:
    """Return a container's children by key. List items are keyed by name if possible, since they may have moved."""
    if not isinstance(value, list):
        return value if isinstance(value, dict) else {}
    names = list(by_name(value) or by_name(value[:-1]) or ())  # The last item may be the count of the others.
    return {(names[position] if position < len(names) else position,): item for position, item in enumerate(value)}


def _child_path(place: str, key: Any) -> str:
    return f"{place}[{key[0]}]" if isinstance(key, tuple) else f"{place}{'' if place.endswith(' ') else '.'}{key}"


def _rebuilt(value: Any, pairs: dict[Any, tuple[Any, Any]], side: int) -> Any:
    children = {key: pairs[key][side] for key in _children(value)}
    return children if isinstance(value, dict) else list(children.values()) if isinstance(value, list) else value


def around_the_difference(first: str, second: str) -> tuple[str, str]:
    """Return both strings, cut to the part around their first difference if either is very long."""
    if max(len(first), len(second)) <= _MAX_WIDTH:
        return first, second
    start = 0 if first == second else max(_common_length(first, second) - _MAX_WIDTH // 4, 0)
    return _window(first, start), _window(second, start)


def _window(text: str, start: int) -> str:
    end = start + _MAX_WIDTH // 2
    head = f"[{start} characters]" if start else ""
    return head + text[start:end] + (f"[{len(text) - end} more characters]" if len(text) > end else "")


def unified(first: str, second: str) -> list[str]:
    """Return the hunks of a unified diff of two texts, as lines. A long diff is cut short."""
    old, new = first.splitlines(keepends=True), second.splitlines(keepends=True)
    lines = list(_hunks(_enough_to_show(old, new), _enough_to_show(new, old)))
    rest = [f"{_ELLIPSIS} more lines not shown"] if len(lines) > _MAX_TEXT_LINES else []
    return [*lines[:_MAX_TEXT_LINES], *rest]


def _enough_to_show(lines: list[str], others: list[str]) -> list[str]:
    """Cut a text after more changed lines than are shown, because difflib's time is quadratic in changed lines."""
    known = set(others)
    changed = (number for number, line in enumerate(lines) if line not in known)
    return lines[: next(itertools.islice(changed, 2 * _MAX_TEXT_LINES, None), None)]


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    # difflib is slow on long texts and mismatches repeated lines, so the common start and end are cut off first.
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    start, end = max(start - _CONTEXT_LINES, 0), max(end - _CONTEXT_LINES, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    for hunk in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        first, last = hunk[0], hunk[-1]
        yield f"@@ -{start + first[1] + 1},{last[2] - first[1]} +{start + first[3] + 1},{last[4] - first[3]} @@"
        for tag, old_from, old_to, new_from, new_to in hunk:
            pairs = list(itertools.zip_longest(old[old_from:old_to], new[new_from:new_to], fillvalue=""))
            shown = [around_the_difference(*map(_visible, pair)) for pair in pairs]
            yield from ((" " if tag == "equal" else "-") + line for line, _new in shown[: old_to - old_from])
            yield from (f"+{line}" for _old, line in shown[: new_to - new_from] if tag != "equal")


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def _visible(line: str) -> str:
    """Return the line without its newline. An unusual ending is spelt out, since it may be all that differs."""
    return line.removesuffix("\n").replace("\r", "\\r") + ("" if line.endswith("\n") or not line else " [no newline]")
