"""Mask Secret values. Objects are always compared first, and masked afterwards."""

from __future__ import annotations

import base64
import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

from ..errors import InvalidManifest
from ..kube.objects import Object, dig, group_and_kind, mappings
from ..text import CHANGED_VALUE, HIDDEN_VALUE, mask, masked, url_passwords
from .compare import LAST_APPLIED
from .load import SECRET

# The metadata that identifies an object, and so is never masked.
_IDENTITY = ("name", "namespace", "generateName", "uid", "resourceVersion", "ownerReferences", "managedFields")
_SHORTEST_LINE = 8
# One line of an encoded key, such as a PEM file, which another object may hold with other indentation.
_ENCODED_LINE = re.compile(r"^[\w+/=-]{20,}(?=\r?$)", re.MULTILINE)
# A value in JSON, YAML or an INI file.
_SETTING = re.compile(r"""[:=] ?["']?([^\s"',}]{8,})""")
# The end of the name of a setting whose value is a secret. `existingSecret` holds only the name of a Secret.
SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)?|pwd?|(?<!existing)secret|token|credentials?|dsn"
    r"|(?:api|access|secret|private|licen[cs]e|encryption|signing|master)[-_]?key)"
)
_NEVER_SECRET = ("apiVersion", "kind", "metadata", "op", "path")


def secret_values(obj: Object | None) -> set[str]:
    """Return every spelling of a Secret's values that a message might quote. Other kinds have none.

    That includes the passwords of URLs in the values, and the single lines of encoded keys.
    """
    if obj is None or group_and_kind(obj) != SECRET:
        return set()
    spellings = set()
    # In a malformed Secret, as in a failed Helm release, data or stringData may not be a mapping.
    data, texts = (
        found.values() if isinstance(found, dict) else text_leaves(found)
        for found in (obj.get("data"), obj.get("stringData"))
    )
    unencoded = [base64.b64encode(str(text).encode()).decode() for text in texts if text]
    for encoded in map(str, filter(None, [*data, *unencoded])):
        spellings.add(encoded)
        with contextlib.suppress(ValueError):
            plain = base64.b64decode(encoded).decode().strip()
            spellings.update((plain, json.dumps(plain, ensure_ascii=False)[1:-1], quote(plain, safe="")))
            passwords = url_passwords(plain)
            spellings.update(passwords, map(unquote, passwords), _ENCODED_LINE.findall(plain))
    return spellings


def secret_parts(obj: Object | None) -> set[str]:
    """Return the parts of a Secret's files that a program may print alone: lines, and the values of settings."""
    lines = {line.strip() for value in secret_values(obj) for line in value.splitlines()}
    settings = {value for line in lines if "://" not in line for value in _SETTING.findall(line)}
    return {line for line in lines if len(line) >= _SHORTEST_LINE} | settings


def text_leaves(value: Any, skipped_keys: Sequence[str] = ()) -> set[str]:
    """Return every string value at any depth, except below `skipped_keys`."""
    if isinstance(value, dict):
        value = [child for key, child in value.items() if key not in skipped_keys]
    if isinstance(value, list):
        return {leaf for child in value for leaf in text_leaves(child, skipped_keys)}
    return {value} if isinstance(value, str) else set()


def payload_secrets(payload: Any) -> set[str]:
    """Return the strings in a patch or a raw body for a Secret, any of which may be a secret value."""
    return text_leaves(payload, _NEVER_SECRET)


def refuse_masks(value: Any, origin: str) -> None:
    """Raise InvalidManifest if a value was copied from a masked result, since it would overwrite the real value."""
    if any(sign in text for text in text_leaves(value) for sign in (HIDDEN_VALUE, CHANGED_VALUE)):
        advice = "Read the object with k8s_info, or give show_secrets to the task that returned it."
        raise InvalidManifest(origin, f"it has an earlier result's mask {HIDDEN_VALUE} in place of a value. {advice}")


def without_secrets(obj: Object, previous: Object | None = None) -> Object:
    """Return the object without a Secret's values, the other hidden values and the passwords in URLs.

    With `previous`, the values that differ from it are marked, so that a diff still shows the change.
    """
    redacted, metadata = _without_own_values(obj, previous), obj.get("metadata") or {}
    # Masking a value that the object's name shows anyway would only give it away, and break tests of the result.
    public = f"{metadata.get('namespace')} {metadata.get('name')} True False true false"
    unmasked = ("apiVersion", "kind", *(("data", "stringData") if group_and_kind(obj) == SECRET else ()))
    shown = {
        key: value if key in unmasked else _masked_marking_changes(value, dig(previous, key), public)
        for key, value in redacted.items()
    }
    identity = {key: value for key, value in metadata.items() if key in _IDENTITY}
    return {**shown, "metadata": {**shown["metadata"], **identity}} if identity else shown


def _masked_marking_changes(value: Any, previous: Any, public: str) -> Any:
    """Return the value masked. Text that differs from `previous` only in a masked part gets CHANGED_VALUE there."""
    if isinstance(value, dict) and isinstance(previous, dict):
        return {key: _masked_marking_changes(child, previous.get(key), public) for key, child in value.items()}
    if isinstance(value, list) and isinstance(previous, list):
        by_name = {str(item["name"]): item for item in mappings(previous) if "name" in item}
        twins = zip(value, itertools.chain(previous, itertools.repeat(None)))
        return [
            _masked_marking_changes(item, by_name.get(str(dig(item, "name")), twin), public) for item, twin in twins
        ]
    shown = masked(value, HIDDEN_VALUE, public)
    if isinstance(value, str) and shown != value != previous and shown == masked(previous, HIDDEN_VALUE, public):
        return mask(value, sign=CHANGED_VALUE, public=public)
    return shown


def _without_own_values(obj: Object, previous: Object | None) -> Object:
    """Mask a Secret's data and the annotations that copy it, or a TokenReview's token."""
    if obj.get("kind") == "TokenReview" and dig(obj, "spec", "token"):
        return {**obj, "spec": {**obj["spec"], "token": HIDDEN_VALUE}}
    if group_and_kind(obj) != SECRET:
        return obj

    def hidden(key: str, *path: str) -> str:
        old = dig(previous, *path, key)
        return HIDDEN_VALUE if old is None or old == dig(obj, *path, key) else CHANGED_VALUE

    redacted = dict(obj)
    for field in filter(obj.get, ("data", "stringData")):
        is_mapping = isinstance(obj[field], dict)
        redacted[field] = {key: hidden(key, field) for key in obj[field]} if is_mapping else HIDDEN_VALUE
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
