"""Tell which differences from a chart's stored rendering are volatile: those where two new renderings differ too."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from ..manifests.compare import json_equal
from ..manifests.three_way import canonical

_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class VolatileParts:
    """A filter for the parts of a rendering that change although the inputs do not.

    A part is volatile if two new renderings, `first` and `other`, disagree on it, or if it is a line with one of the
    `dates`. With `by_words`, only the words in which they differ are volatile, and not their whole text.
    `is_like_other` says that the stored rendering was made like `other` (as an install), rather than like `first`.
    """

    by_words: bool = False
    is_like_other: bool = False
    dates: Sequence[str] = ()

    def excuse(self, stored: Any, first: Any, other: Any) -> Any:
        """Return the stored rendering, with the value from `first` in each volatile part."""
        if json_equal(stored, first) or (not self.dates and json_equal(first, other)):
            return stored
        if json_equal(stored, other):
            return first
        for kind, excuse in ((dict, self._in_mapping), (list, self._in_list), (str, self._in_text)):
            if all(isinstance(value, kind) for value in (stored, first, other)):
                return excuse(stored, first, other)
        return stored if json_equal(first, other) else first

    def _in_mapping(self, stored: Any, first: Any, other: Any) -> Any:
        # A key with a random part differs in each rendering, so pair it with a stored key that seems to be dropped.
        alike, unlike = (other, first) if self.is_like_other else (first, other)
        dropped, renamed = _keys_only_in(stored, first, other), _keys_only_in(alike, unlike, stored)
        earlier = {**stored, **{key: stored[old] for key, old in zip(renamed, dropped)}}
        own, others = _keys_only_in(first, other), _keys_only_in(other, first)
        partners = dict(zip(own, others)) if len(own) == len(others) else {}
        found = {key: stored[key] for key in dropped[len(renamed) :]}
        for key, value in first.items():
            if key not in other:
                partner = partners.get(key)
                old, beside = earlier.get(partner if self.is_like_other else key), other.get(partner)
                is_object = all(isinstance(item, dict) and "kind" in item for item in (old, value, beside))
                found[key] = self.excuse(old, value, beside) if is_object else value
            elif key in stored:
                found[key] = self.excuse(stored[key], value, other[key])
        return found

    def _in_list(self, stored: Any, first: Any, other: Any) -> Any:
        is_shuffled = not json_equal(first, other) and _sorted(stored) == _sorted(first) == _sorted(other)
        if is_shuffled or (len(first) != len(other) and not self.by_words):
            return first
        in_place = {index: index for index in range(len(first))}
        in_other = _matching_indexes(first, other) if self.by_words else in_place
        if len(stored) == len(other if self.is_like_other else first):
            in_stored = in_other if self.is_like_other else in_place
        else:
            # The list may grow with the revision's number.
            in_stored = _matching_indexes(first, stored)
            if len(in_stored) < len(stored) or in_other.keys() - in_stored.keys():
                return stored
        return [
            self.excuse(stored[in_stored[index]], item, other[in_other[index]]) if index in in_other else item
            for index, item in enumerate(first)
        ]

    def _in_text(self, stored: Any, first: Any, other: Any) -> Any:
        texts = stored, first, other
        if (self.by_words or self.dates) and any("\n" in text for text in texts):
            return "\n".join(self._in_list(*(text.split("\n") for text in texts)))
        if not self.by_words or all(map(_WORD.fullmatch, texts)):
            return first if first != other or any(date in first for date in self.dates) else stored
        words = [_WORD.findall(text) for text in texts]
        return first if self._in_list(*words) == words[1] else stored


def _keys_only_in(mapping: dict[Any, Any], *others: dict[Any, Any]) -> list[Any]:
    return [key for key in mapping if not any(key in other for other in others)]


def _name(item: Any) -> str:
    """Return a key that identifies an item although its content changes: a mapping's name, or a line's first word."""
    return canonical(_WORD.findall(item)[:1] if isinstance(item, str) else isinstance(item, dict) and item.get("name"))


def _sorted(items: list[Any]) -> list[str]:
    return sorted(map(canonical, items))


def _matching_indexes(
    left: list[Any], right: list[Any], keys: Sequence[Callable[[Any], str]] = (canonical, _name)
) -> dict[int, int]:
    """Map each index in `left` to that of its match in `right`, if any: by content, then by name, then by position."""
    in_place = {index: index for index in range(len(left))} if len(left) == len(right) else {}
    if not keys:
        return in_place
    names = [[keys[0](item) for item in items] for items in (left, right)]
    matcher = SequenceMatcher(a=names[0], b=names[1])
    equal_in_place = sum(map(str.__eq__, *names))
    equal_if_shifted = sum(block.size for block in matcher.get_matching_blocks())
    if in_place and equal_in_place and equal_in_place >= equal_if_shifted:
        return in_place
    found: dict[int, int] = {}
    for tag, start, end, right_start, right_end in matcher.get_opcodes():
        inner = _matching_indexes(left[start:end], right[right_start:right_end], () if tag == "equal" else keys[1:])
        found.update((start + index, right_start + beside) for index, beside in inner.items())
    return found
