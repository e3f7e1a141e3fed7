"""Parse YAML or JSON into the values that kubectl would see.

PyYAML's own constructor differs from kubectl's: it makes dates and base-60 numbers, rejects a bare `=`, keeps
keys that JSON cannot have, and expands aliases without limit. So only its parser is used.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import InvalidManifest
from ..libraries import yaml, yaml_loader
from ..text import whitespace_hint

MAX_DEPTH = 100
MAX_ALIAS_BYTES = 16 * 2**20
_BYTES_PER_NODE = 32
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep."

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,128}|0[oO]?[0-7]{1,32}|0|[1-9][0-9]{0,31})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_BLANK = re.compile(r"\s*")
_TAG = "tag:yaml.org,2002:"


class Document(NamedTuple):
    """One YAML or JSON document, and the line on which it starts, counted from 1."""

    line: int
    value: Any


def parse(text: str, origin: str, last_key_wins: bool = False, ignore_tags: bool = False) -> list[Document]:
    """Return the documents in YAML or JSON text, or raise InvalidManifest with `origin` and the line.

    A key that is given twice with different values is an error unless `last_key_wins`. So is a custom YAML tag, unless
    `ignore_tags`.
    """
    if text.lstrip().startswith("{"):
        try:
            return list(_json_documents(text, origin, last_key_wins))
        except (ValueError, RecursionError):
            pass  # YAML's flow style starts the same way, and its parser words the error better.
    try:
        return list(_Builder(text, origin, last_key_wins, ignore_tags).documents())
    except yaml.MarkedYAMLError as error:
        # Only the problem and its place: the parser's full message quotes the line, which may be a Secret's.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        problem = f"not valid YAML: {error.problem}{start}.{whitespace_hint(text, line)}"
        raise InvalidManifest(f"{origin}, line {line}", problem) from None
    except yaml.YAMLError:
        raise InvalidManifest(origin, "not valid YAML: it holds a control character.") from None


def check_depth(value: Any, origin: str, depth: int = 0) -> None:
    """Raise InvalidManifest if the value, placed at `depth`, is nested deeper than MAX_DEPTH."""
    level = [value]
    for _depth in range(depth, MAX_DEPTH + 1):
        containers = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, (dict, list))
        )
        if not (level := [child for children in containers for child in children]):
            return
    raise InvalidManifest(origin, _TOO_DEEP)


def _json_documents(text: str, origin: str, last_key_wins: bool) -> Iterator[Document]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        for key, value in pairs if len(mapping) < len(pairs) else ():
            if mapping[key] != value and not last_key_wins:
                raise InvalidManifest(origin, f"the key {key} is given twice, with different values.")
        return mapping

    decoder, end, line = json.JSONDecoder(object_pairs_hook=unique), 0, 1
    while (start := _BLANK.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", end, start)
        value, end = decoder.raw_decode(text, start)
        check_depth(value, f"{origin}, line {line}")
        yield Document(line, value)
        line += text.count("\n", start, end)


class _Builder:
    """A builder of JSON values from PyYAML's parser events, with limits on depth and on the expansion of aliases."""

    def __init__(self, text: str, origin: str, last_key_wins: bool, ignore_tags: bool) -> None:
        self._last_key_wins = last_key_wins
        self._ignore_tags = ignore_tags
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml_loader())
        self._origin = origin
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._bytes = 0
        self._alias_bytes = 0

    def documents(self) -> Iterator[Document]:
        """Yield each document of the text."""
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors = {}
                first = next(self._events)
                value = self._node(first, 0)
                yield Document(first.start_mark.line + 1, value)

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        if event.tag and event.tag != "!" and not (event.tag.startswith(_TAG) or self._ignore_tags):
            raise self._error(event, "a YAML tag means nothing in a manifest. Quote text that starts with !.")
        bytes_before = self._bytes
        self._bytes += _BYTES_PER_NODE
        if isinstance(event, yaml.ScalarEvent):
            self._bytes += len(event.value)
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._bytes - bytes_before
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, "an alias refers to no complete anchor above it. Quote text that starts with *.")
        value, size = self._anchors[event.anchor]
        self._bytes += size
        self._alias_bytes += size
        if self._alias_bytes > MAX_ALIAS_BYTES:
            raise self._error(event, f"its aliases expand to more than {MAX_ALIAS_BYTES // 2**20} MiB.")
        check_depth(value, self._place(event), depth)
        return json.loads(json.dumps(value))

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        explicit = set()
        for event in self._until(yaml.MappingEndEvent):
            key, value = self._node(event, depth), self._node(next(self._events), depth)
            if key == "<<" and not getattr(event, "style", None):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise self._error(event, "<< needs a mapping or a list of mappings.")
                    mapping.update(merged)
                continue
            if key is None or isinstance(key, (dict, list)):
                raise self._error(event, "a key must be text. If this is {{ }} to be filled in, use template, not src.")
            key = key if isinstance(key, str) else json.dumps(key)
            if key in explicit and mapping[key] != value and not self._last_key_wins:
                raise self._error(event, f"the key {key} is given twice. Remove one, or put --- between two objects.")
            explicit.add(key)
            mapping[key] = value
        return mapping

    def _scalar(self, event: Any) -> Any:
        tag = (event.tag or "").removeprefix(_TAG)
        if tag == "binary":
            try:
                return base64.b64decode(event.value).decode()
            except ValueError:
                raise self._error(event, "a !!binary value must be base64 of UTF-8 text.") from None
        if tag in ("int", "float", "bool", "null") or not (tag or event.style):
            return _plain_scalar(event.value)
        return event.value

    def _error(self, event: Any, problem: str) -> InvalidManifest:
        return InvalidManifest(self._place(event), problem)

    def _place(self, event: Any) -> str:
        return f"{self._origin}, line {event.start_mark.line + 1}"


def _plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.match(r"[-+]?0[0-7]", digits) else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text
