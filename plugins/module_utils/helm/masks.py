"""Keep a release's values out of Helm's output, except those that its ordinary objects show anyway."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..kube.objects import Object, dig, group_and_kind
from ..manifests.load import SECRET
from ..manifests.redact import secret_values, spellings_of
from ..text import HIDDEN, hide, keep_readable, mask, some

# The end of a key whose value is a secret wherever the chart puts it. `existingSecret` only names one.
_SECRET_KEY = re.compile(
    r"(pass(word|wd|phrase)?|pwd?|(?<!existing)secret|token|credentials?|dsn"
    r"|(api|access|secret|private|licen[cs]e|encryption|signing|master)[-_]?key)$",
    re.IGNORECASE,
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{6,}={0,2}")
_SHORTEST_LINE = 8


class OutputMask:
    """Masks text from Helm. A value is taken for a secret until a template or an object that is no Secret shows it."""

    def __init__(self, show_secrets: bool) -> None:
        self._show_secrets = show_secrets
        # Each spelling of a value, with the value and its key.
        self._spellings: dict[str, tuple[str, str]] = {}
        self._public: list[str] = []
        # Gives the chart's objects, if Helm has failed before it showed them.
        self.render: Callable[[], list[Object]] | None = None

    def add_values(self, tree: Object) -> None:
        for key, value in () if self._show_secrets else _leaves(tree, ""):
            lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_LINE]
            spellings = {*spellings_of(value), *lines}
            self._spellings.update(dict.fromkeys(spellings, (value, key)))
            if _SECRET_KEY.search(key):
                hide(spellings)

    def add_objects(self, objects: list[Object]) -> None:
        """Hide the values of the Secrets in every later message, and take note of what the other objects show."""
        self.render = None
        keep_readable(str(dig(obj, "metadata", "name") or "") for obj in objects)
        for obj in () if self._show_secrets else objects:
            hide(secret_values(obj))
            shown = obj.get("metadata") if group_and_kind(obj) == SECRET else obj
            self._public.append(json.dumps(shown, ensure_ascii=False))

    def add_public(self, text: str) -> None:
        self._public.append(text)

    def __call__(self, text: str) -> str:
        return mask(_BASE64.sub(self._mask_encoded, text), self._secrets_in(text))

    def explanation(self, text: str) -> str:
        """A sentence that names the keys whose values are masked in the text."""
        keys = sorted({self._spellings[found][1] for found in self._secrets_in(text) if mask(found, [found]) != found})
        return f"Without show_secrets, the value of {some(keys)} is hidden." if keys else ""

    def _secrets_in(self, text: str) -> list[str]:
        found = [spelling for spelling in self._spellings if spelling in text and not self._is_public(spelling)]
        if not (found and self.render):
            return found
        self.add_objects(self.render())
        return [spelling for spelling in found if not self._is_public(spelling)]

    def _is_public(self, spelling: str) -> bool:
        in_json = json.dumps(self._spellings[spelling][0], ensure_ascii=False)[1:-1]
        return any(in_json in text for text in self._public)

    def _mask_encoded(self, found: re.Match[str]) -> str:
        """Base64 of a text with a secret in it, as of user:password, has no fixed spelling to look for."""
        # A slash may also be the end of a path before it.
        for encoded in {found[0], found[0].rpartition("/")[2]}:
            with contextlib.suppress(ValueError):
                plain = base64.b64decode(f"{encoded}==").decode()
                if mask(plain, self._secrets_in(plain)) != plain:
                    return found[0].removesuffix(encoded) + HIDDEN
        return found[0]


def hidden(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: hidden(child) for key, child in value.items()}
    return list(map(hidden, value)) if isinstance(value, list) else HIDDEN


def _leaves(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Yield the key and the text of each string and number. An item with a name, as in `env`, goes by that."""
    if isinstance(value, dict):
        for name, child in value.items():
            is_named = name == "value" and isinstance(value.get("name"), str)
            yield from _leaves(child, f"{key}.{value['name'] if is_named else name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif isinstance(value, (str, int)) and not isinstance(value, bool) and value != "":
        yield key, str(value)
