"""Keep a release's values out of Helm's output, except those that its ordinary objects show anyway."""

from __future__ import annotations

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from ..kube.objects import Object, group_and_kind
from ..manifests.load import SECRET
from ..manifests.redact import SECRET_NAME, secret_values
from ..text import HIDDEN, SHORTEST_MASKED, hide, join_some, keep_readable, mask

# The value of such a key is a secret wherever the chart puts it.
_SECRET_KEY = re.compile(f"{SECRET_NAME}$", re.IGNORECASE)
_NAMING_KEY = re.compile(r"kind|metadata\.name(space)?|.*[cC]ontainers\.image")
_SHORTEST_PART = 8
# A longer value is taken for a file, and is recognized by its lines instead of its encodings.
_LONGEST_ENCODED = 1024


class OutputMask:
    """A callable that masks the release's values in text from Helm.

    A value counts as a secret until a template, or an object other than a Secret, shows it.
    """

    def __init__(self, show_secrets: bool) -> None:
        self._show_secrets = show_secrets
        # Maps each spelling of a value to the value and its key.
        self._spellings: dict[str, tuple[str, str]] = {}
        self._public: list[str] = []
        # Renders the chart's objects, in case Helm fails before it has printed them.
        self.render: Callable[[], list[Object]] | None = None

    def add_values(self, tree: Object) -> None:
        """Register each value of the tree, in all its spellings, for masking in Helm's output.

        A value whose key suggests a secret is hidden in every other message too.
        """
        for key, value in () if self._show_secrets else _leaves(tree, ""):
            is_secret = _SECRET_KEY.search(key)
            # YAML folds a long line between its words.
            parts = value.split() if is_secret else map(str.strip, value.splitlines())
            spellings = {*_spellings_of(value), *(part for part in parts if len(part) >= _SHORTEST_PART)}
            self._spellings.update(dict.fromkeys(spellings, (value, key)))
            hide(spellings if is_secret else ())

    def add_objects(self, objects: list[Object]) -> None:
        """Hide the values of the Secrets in every later message, and treat what the other objects show as public."""
        self.render = None
        for obj in () if self._show_secrets else objects:
            hide(spelling for value in secret_values(obj) for spelling in _spellings_of(value))
            shown = {"kind": obj["kind"], "metadata": obj.get("metadata")} if group_and_kind(obj) == SECRET else obj
            self._public.append(json.dumps(shown, ensure_ascii=False))
            keep_readable(text for key, text in _leaves(shown, "") if _NAMING_KEY.fullmatch(key))

    def add_public(self, text: str) -> None:
        """Register text that is no secret, so that values which occur in it stay readable."""
        self._public.append(text)

    def __call__(self, text: str) -> str:
        return mask(text, self._secrets_in(text))

    def explanation(self, text: str) -> str:
        """Return a sentence that names the keys whose values are masked in the text, or "" if there are none."""
        keys = sorted({self._spellings[found][1] for found in self._secrets_in(text) if mask(found, [found]) != found})
        return f"Without show_secrets, the value of {join_some(keys)} is hidden." if keys else ""

    def _secrets_in(self, text: str) -> list[str]:
        found = [spelling for spelling in self._spellings if spelling in text and not self._is_public(spelling)]
        if not (found and self.render):
            return found
        self.add_objects(self.render())
        return [spelling for spelling in found if not self._is_public(spelling)]

    def _is_public(self, spelling: str) -> bool:
        in_json = json.dumps(self._spellings[spelling][0], ensure_ascii=False)[1:-1]
        return any(in_json in text for text in self._public)


def with_hidden_values(value: Any) -> Any:
    """Return a copy of nested dicts and lists in which every scalar is replaced by the mask."""
    if isinstance(value, dict):
        return {key: with_hidden_values(child) for key, child in value.items()}
    return list(map(with_hidden_values, value)) if isinstance(value, list) else HIDDEN


def _spellings_of(text: str) -> set[str]:
    """Return the text and the forms that templates and errors give it: quoted, URL- or HTML-escaped, and base64."""
    if not SHORTEST_MASKED <= len(text) <= _LONGEST_ENCODED:
        return {text}
    in_json = json.dumps(text, ensure_ascii=False)[1:-1]
    in_gos_json = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json)
    encoded = {form for plain in {text, in_gos_json} for form in _encodings_of(plain.encode(errors="replace"))}
    return {
        *(form for plain in (text, *encoded) for form in (plain, quote_plus(plain), quote(plain, safe=""))),
        quote(text, safe="/$&+,:;=@"),
        html.escape(text).replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
        in_json,
        in_gos_json,
        in_json.replace("\\u00", "\\x"),
        *(text.replace("'", escaped) for escaped in ("\\'", "''")),
    }


def _encodings_of(content: bytes) -> Iterator[str]:
    yield from (base64.b64encode(content).decode(), base64.b32encode(content).decode())
    # Inside a longer encoded text, such as user:password, the content has one of three base64 forms, depending on its
    # offset. The characters at both ends depend on its neighbours, so they are left out.
    for before in range(3):
        start, end = -(-before * 4 // 3), (before + len(content)) * 4 // 3
        if end - start >= _SHORTEST_PART:
            yield base64.b64encode(bytes(before) + content).decode()[start:end]


def _leaves(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the text of each string and number.

    For an item with a `name` and a `value`, as in `env`, the key ends in that name.
    """
    if isinstance(value, dict):
        for name, child in value.items():
            is_named = name == "value" and isinstance(value.get("name"), str)
            yield from _leaves(child, f"{key}.{value['name'] if is_named else name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif isinstance(value, (str, int, float)) and not isinstance(value, bool) and value != "":
        yield key, str(value)
        # A template prints a large number from a values file like this.
        if isinstance(value, int) and 10**6 <= abs(value) < 10**21:
            yield key, re.sub(r"\.?0*e", "e", f"{value:.{len(str(abs(value))) - 1}e}")
