"""Hide Secret values. Always after comparing, never before."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from ..kube.objects import Object, dig, group_and_kind
from ..text import HIDDEN, mask
from .compare import LAST_APPLIED
from .load import SECRET

CHANGED = f"{HIDDEN} (changed)"
_NEVER_SECRET = ("apiVersion", "kind", "metadata", "op", "path")


def secret_values(obj: Object | None) -> set[str]:
    """Every spelling of a Secret's values that a message might quote."""
    if obj is None or group_and_kind(obj) != SECRET:
        return set()
    spellings = set()
    unencoded = [
        base64.b64encode(str(text).encode()).decode() for text in (obj.get("stringData") or {}).values() if text
    ]
    for encoded in map(str, filter(None, [*(obj.get("data") or {}).values(), *unencoded])):
        spellings.add(encoded)
        with contextlib.suppress(ValueError):
            plain = base64.b64decode(encoded).decode().strip()
            spellings.update((plain, json.dumps(plain, ensure_ascii=False)[1:-1]))
    return spellings


def text_leaves(value: Any, skipped_keys: Sequence[str] = ()) -> set[str]:
    """All the text in a value."""
    if isinstance(value, dict):
        value = [child for key, child in value.items() if key not in skipped_keys]
    if isinstance(value, list):
        return {leaf for child in value for leaf in text_leaves(child, skipped_keys)}
    return {value} if isinstance(value, str) else set()


def payload_secrets(payload: Any) -> set[str]:
    """All the text in a patch or a raw body for a Secret, where any of it may be a value."""
    return text_leaves(payload, _NEVER_SECRET)


def without_secrets(obj: Object, previous: Object | None = None) -> Object:
    """With `previous`, the values that differ from it are marked, so that a diff still shows the change."""
    if obj.get("kind") == "TokenReview" and dig(obj, "spec", "token"):
        return {**obj, "spec": {**obj["spec"], "token": HIDDEN}}
    if group_and_kind(obj) != SECRET:
        return obj

    def hidden(key: str, *path: str) -> str:
        old = dig(previous, *path, key)
        return HIDDEN if old is None or old == dig(obj, *path, key) else CHANGED

    redacted = dict(obj)
    for field in filter(obj.get, ("data", "stringData")):
        redacted[field] = {key: hidden(key, field) for key in obj[field]}
    if annotations := dig(obj, "metadata", "annotations"):
        # Tools keep copies of the whole object in annotations, and a copy may hold values that have since changed.
        values = secret_values(obj) | secret_values(previous)
        safe = {
            key: hidden(key, "metadata", "annotations")
            if key == LAST_APPLIED
            or re.search(r'"(stringData|data)"', text or "")
            or mask(text or "", values) != (text or "")
            else text
            for key, text in annotations.items()
        }
        redacted["metadata"] = {**obj["metadata"], "annotations": safe}
    return redacted
