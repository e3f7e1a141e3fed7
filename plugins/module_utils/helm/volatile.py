"""Tell which differences from a chart's stored rendering are volatile: those where two new renderings differ too."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ..manifests.compare import same

Items = dict[Hashable, Any]


@dataclass(frozen=True)
class VolatileParts:
    """Excuses what two new renderings, `first` and `other`, disagree on, and each line that has one of the `dates`.

    With `by_words`, only the words in which they differ are volatile, and not their whole text.
    `is_like_other` says that the stored rendering was made in the way of `other`, rather than of `first`.
    """

    by_words: bool = False
    is_like_other: bool = False
    dates: Sequence[str] = ()

    def excuse(self, stored: Any, first: Any, other: Any) -> Any:
        """Return the stored rendering, with the first's value in each volatile part."""
        if same(stored, first) or (not self.dates and same(first, other)):
            return stored
        for kind, excuse in ((dict, self._in_mapping), (list, self._in_list), (str, self._in_text)):
            if all(isinstance(value, kind) for value in (stored, first, other)):
                return excuse(stored, first, other)
        return stored if same(first, other) else first

    def _in_mapping(self, stored: Any, first: Any, other: Any) -> Any:
        dropped = [key for key in stored if key not in first and key not in other]
        # A name with a random part is another in each rendering, and stands for one that seems to be dropped.
        alike, unlike = (other, first) if self.is_like_other else (first, other)
        renamed = len(alike.keys() - unlike.keys() - stored.keys())
        shared = stored.keys() & first.keys() & other.keys()
        return {
            **{key: stored[key] for key in dropped[renamed:]},
            **{key: value for key, value in first.items() if key not in other},
            **{key: self.excuse(stored[key], first[key], other[key]) for key in shared},
        }

    def _in_list(self, stored: Any, first: Any, other: Any) -> Any:
        firsts, others = _by_key(first), _by_key(other)
        if _are_aligned(firsts, others):
            return list(map(self.excuse, stored, first, other)) if len(stored) == len(first) else stored
        found = self._in_mapping(_by_key(stored), firsts, others)
        # An item that has changed goes to the place of its successor, where a later rendering may excuse it.
        changed = [item for key, item in reversed(found.items()) if key not in firsts]
        in_place = [found[key] if key in found else changed.pop() for key in firsts if key in found or changed]
        return [*in_place, *changed]

    def _in_text(self, stored: Any, first: Any, other: Any) -> Any:
        texts = stored, first, other
        if (self.by_words or self.dates) and any("\n" in text for text in texts):
            return "\n".join(self._in_list(*(text.split("\n") for text in texts)))
        if not self.by_words:
            return first if first != other or any(date in first for date in self.dates) else stored
        pieces = [re.split(r"(\W)", text) for text in texts]
        words = [_by_key(re.findall(r"\w+", text)) for text in texts]
        if len(pieces[0]) == len(pieces[1]) == len(pieces[2]) and _are_aligned(words[1], words[2]):
            return "".join(old if new == another else new for old, new, another in zip(*pieces))
        return first if self._in_mapping(*words) == words[1] else stored


def _are_aligned(first: Items, other: Items) -> bool:
    """Whether both are as long, and each item that they share is in the same place."""
    return len(first) == len(other) and all(key == beside or key not in other for key, beside in zip(first, other))


def _by_key(items: list[Any]) -> Items:
    """Each item under its name, or else its content, with a count that keeps equal ones apart."""
    found: Items = {}
    counts: Counter[str] = Counter()
    for item in items:
        name = json.dumps(item.get("name", item) if isinstance(item, dict) else item, sort_keys=True)
        counts[name] += 1
        found[name, counts[name]] = item
    return found
