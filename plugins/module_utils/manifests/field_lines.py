"""Describe each field in which two versions of an object differ as a line, such as `spec.replicas: 2 → 3`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ..text import CHANGED_VALUE, HIDDEN, HIDDEN_VALUE
from .compare import by_name, json_equal
from .diffs import around_the_difference, unified
from .fields import ABSENT
from .redact import SECRET_NAME

# The fields whose values are always shown. Any other may hold a password, so its value is shown only where a diff is.
_ALWAYS_SHOWN = re.compile(r"spec\.(replicas|image)|spec\.[\w.]*[cC]ontainers\[[-\w]+\]\.image")
# A plan is passed around more than a diff is, so it also hides what is only named like a secret.
_NAME = rf"{SECRET_NAME}(?:[-_][-\w]{{1,40}})?"
_SECRET_FIELD = re.compile(rf"{_NAME}(?:\.txt)?\]?(?:\.value)?$", re.IGNORECASE)
_SECRET_FLAG = re.compile(rf"-[-\w]{{0,40}}{SECRET_NAME}", re.IGNORECASE)
_ASSIGNED = rf"""{_NAME}["']?[ \t]{{0,8}}[=:][ \t]{{0,8}}(?![ \t]|\*{{8}})"""
# In each pattern, the first group stays and the second is masked.
_SECRET_TEXTS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)((?:(?!-----END)[\s\S])+)",
        rf"({_ASSIGNED})([|>][-+]?(?:\n[ \t].*)+)",
        # A setting on a line of its own may have spaces in its value.
        rf"(^[ \t]{{0,80}}[-\w.]{{0,80}}{_NAME}(?:[ \t]{{1,8}}=|:)[ \t]{{1,8}}(?![ \t]|\*{{8}}))(.+)",
        rf"""({_ASSIGNED})("(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|\S+)""",
        rf"(\bBearer |(?<!\S)--[-\w]{{0,40}}{SECRET_NAME} )(?!\*{{8}})(\S+)",
    )
]
_POD_SPEC = "spec.template.spec."
_MAX_LINES = 200
_MAX_INLINE_LIST = 120


def field_lines(before: Any, after: Any, with_values: bool) -> list[str]:
    """Return a line for each field that differs between two objects, whose Secret values are already masked.

    Without `with_values`, only replica counts and images show their values. With it, text of several lines is followed
    by its diff.
    """
    lines: list[str] = []
    left_out = 0
    for place, old, new in _differences(before, after, ""):
        if len(lines) < _MAX_LINES:
            is_shown = with_values or bool(_ALWAYS_SHOWN.fullmatch(place))
            lines += _lines(place.removeprefix(_POD_SPEC), old, new, is_shown)
        else:
            left_out += 1
    return [*lines, f"and {left_out} more fields"] if left_out else lines


def _differences(old: Any, new: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    if json_equal(old, new):
        return
    old_parts, new_parts = _parts(old), _parts(new)
    if old_parts is None or new_parts is None or not (old_parts or new_parts) or _has_shifted(old, new):
        yield place, old, new
        return
    for step in {**old_parts, **new_parts}:
        below = f"{place}{step}".removeprefix(".")
        yield from _differences(old_parts.get(step, ABSENT), new_parts.get(step, ABSENT), below)
    if isinstance(old, list) and isinstance(new, list):
        old_order = [step[1:-1] for step in old_parts if step in new_parts]
        new_order = [step[1:-1] for step in new_parts if step in old_parts]
        if old_order != new_order:
            yield f"the order of {place.removeprefix(_POD_SPEC)}", old_order, new_order


def _parts(value: Any) -> dict[str, Any] | None:
    """Return the children by their step in a path, or None for a value that is shown whole."""
    if value is ABSENT:
        return {}
    if isinstance(value, dict):
        return {f"[{key}]" if "." in key else f".{key}": child for key, child in value.items()}
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return None
    if named := by_name(value):
        return {f"[{name}]": {key: item[key] for key in item if key != "name"} for name, item in named.items()}
    return {f"[{at}: {item['name']}]" if "name" in item else f"[{at}]": item for at, item in enumerate(value)}


def _has_shifted(old: Any, new: Any) -> bool:
    """Return whether the items of two lists can be paired neither by name nor by position."""
    if not (old and new and isinstance(old, list) and isinstance(new, list)):
        return False
    is_named = [bool(by_name(side)) for side in (old, new)]
    return not all(is_named) and (any(is_named) or len(old) != len(new))


def _lines(place: str, old: Any, new: Any, is_shown: bool) -> list[str]:
    old_secrets: list[str] = []
    new_secrets: list[str] = []
    is_masked = any(side in (HIDDEN_VALUE, CHANGED_VALUE) for side in (old, new))
    is_masked |= bool(_SECRET_FIELD.search(place)) and not any(isinstance(side, bool) for side in (old, new))
    old, new = _without_secret_settings(old, old_secrets), _without_secret_settings(new, new_secrets)
    is_masked |= json_equal(old, new)
    verb = "added" if old is ABSENT and new != CHANGED_VALUE else "removed" if new is ABSENT else "changed"
    if is_masked or not is_shown:
        return [f"{place}: {verb}{' (hidden)' if is_masked else ''}"]
    hidden = ["  and a hidden value"] if old_secrets and new_secrets and old_secrets != new_secrets else []
    if any(map(_is_long, (old, new))):
        diff = unified(_as_text(old), _as_text(new))
        return [f"{place}: {verb}", *(f"  {line}" for line in diff), *hidden]
    has_one_type = ABSENT in (old, new) or type(old) is type(new)
    first, second = around_the_difference(_as_word(old, has_one_type), _as_word(new, has_one_type))
    return [f"{place}: {first} → {second}", *hidden]


def _without_secret_settings(value: Any, secrets: list[str]) -> Any:
    """Return the value with the likes of `password = x` masked, and add what was masked to `secrets`."""
    if isinstance(value, list):
        flagged = {at + 1 for at, item in enumerate(value[:-1]) if _SECRET_FLAG.fullmatch(str(item)[:100])}
        secrets += [_as_json(value[at]) for at in sorted(flagged)]
        return [HIDDEN if at in flagged else _without_secret_settings(item, secrets) for at, item in enumerate(value)]
    if isinstance(value, dict):
        named = {key for key in value if _SECRET_FIELD.search(str(value.get("name")) if key == "value" else key)}
        secrets += [_as_json(value[key]) for key in sorted(named)]
        return {
            key: HIDDEN if key in named else _without_secret_settings(child, secrets) for key, child in value.items()
        }
    if not isinstance(value, str):
        return value

    def hidden(found: re.Match[str]) -> str:
        secrets.append(found[2])
        return found[1] + HIDDEN

    for pattern in _SECRET_TEXTS:
        value = pattern.sub(hidden, value)
    return value


def _is_long(value: Any) -> bool:
    if isinstance(value, list):
        return len(_as_json(value)) > _MAX_INLINE_LIST
    return isinstance(value, str) and "\n" in value.rstrip("\n")


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    items = [] if value is ABSENT else value if isinstance(value, list) else [value]
    return "".join(f"{_as_json(item)}\n" for item in items)


def _as_word(value: Any, may_be_bare: bool) -> str:
    """Return a value as text for one line. A string is quoted only if that shows its ends or its type."""
    if value is ABSENT:
        return "(none)"
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() and "→" not in value
    return value if may_be_bare and is_plain and value not in ("", "(none)") else _as_json(value)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
