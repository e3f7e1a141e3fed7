"""Label and field selectors: joined, checked, and matched against labels."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from dataclasses import dataclass

from ..errors import InvalidArguments
from .objects import Object, dig

_KEY = r"(?P<key>(?:[a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-\w.]*)"
_VALUE = r"(?:[A-Za-z0-9][-\w.]*)?"
_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        rf"(?P<operator>!?)\s*{_KEY}(?P<values>)",
        rf"{_KEY}\s*(?P<operator>==|=|!=)\s*(?P<values>{_VALUE})",
        rf"{_KEY}\s*(?P<operator>[<>])\s*(?P<values>\d+)",
        rf"{_KEY}\s+(?P<operator>in|notin)\s*\((?P<values>\s*{_VALUE}(?:\s*,\s*{_VALUE})*\s*)\)",
    )
]
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_OPERATORS = {"In": "in", "NotIn": "notin", "Exists": "", "DoesNotExist": "!"}


@dataclass(frozen=True)
class _Requirement:
    """One term of a label selector. The operator is empty for "exists", and "!" for "does not exist"."""

    key: str
    operator: str
    values: tuple[str, ...]

    def holds(self, labels: dict[str, str]) -> bool:
        """Return whether the labels satisfy this term."""
        value = labels.get(self.key)
        if self.operator in ("", "!"):
            return (value is None) == (self.operator == "!")
        if self.operator in ("<", ">"):
            if not (value and value.isdigit()):
                return False
            return int(value) < int(self.values[0]) if self.operator == "<" else int(value) > int(self.values[0])
        return (value in self.values) != (self.operator in ("!=", "notin"))


class LabelIndex:
    """An index that finds what a LabelSelector selects in a namespace, without trying every object."""

    def __init__(self) -> None:
        self._entries: list[tuple[dict[str, str], Object]] = []
        # By namespace, by namespace and key, and by namespace, key and value.
        self._positions: dict[tuple[str, ...], set[int]] = defaultdict(set)

    def add(self, namespace: str, labels: dict[str, str], obj: Object) -> None:
        """Index an object under a namespace and labels."""
        for term in ((), *((key,) for key in labels), *labels.items()):
            self._positions[(namespace, *term)].add(len(self._entries))
        self._entries.append((labels, obj))

    def select(self, namespace: str, selector: Object) -> list[Object]:
        """Return the namespace's objects that the LabelSelector matches, in the order in which they were added."""
        requirements = [_Requirement(key, "in", (value,)) for key, value in (selector.get("matchLabels") or {}).items()]
        requirements += [
            _Requirement(found["key"], _OPERATORS.get(found["operator"], "in"), tuple(found.get("values") or ()))
            for found in selector.get("matchExpressions") or []
        ]

        def having(*term: str) -> set[int]:
            return self._positions.get((namespace, *term), set())

        # Each choice is a list of sets. A matching object is in at least one set of every choice.
        choices = [[having()], *([having(found.key)] for found in requirements if not found.operator)]
        choices += [
            [having(found.key, value) for value in found.values] for found in requirements if found.operator == "in"
        ]
        smallest, *others = sorted(choices, key=lambda sets: sum(map(len, sets)))
        positions: set[int] = set().union(*smallest)
        for sets in others:
            positions = set().union(*(positions & found for found in sets))
        entries = (self._entries[position] for position in sorted(positions))
        return [obj for labels, obj in entries if all(found.holds(labels) for found in requirements)]


def joined(selectors: list[str] | None, option: str) -> str | None:
    """Join selectors into one for the server, or return None if there are none.

    Raise InvalidArguments for an empty item, which would silently select everything.
    """
    if not selectors:
        return None
    if not all(selector and selector.strip(" \t\r\n,") for selector in selectors):
        raise InvalidArguments(f"{option} has an empty item, which would select everything. Remove it or fill it in.")
    return ",".join(selector.strip() for selector in selectors)


def for_labels(selectors: list[str] | None) -> str | None:
    """Join the option `label_selectors` into one selector, or None. Raise InvalidArguments for bad syntax."""
    selector = joined(selectors, "label_selectors")
    if selector:
        _parse(selector)
    return selector


def matches(selector: str | None, obj: Object) -> bool:
    """Return whether the object's labels match a label selector. None matches every object."""
    labels = dig(obj, "metadata", "labels") or {}
    return selector is None or all(requirement.holds(labels) for requirement in _parse(selector))


def excludes(selector: str, obj: Object) -> bool:
    """Return whether the object has a label that a term such as `key!=value` or `!key` rules out."""
    labels = dig(obj, "metadata", "labels") or {}
    return any(requirement.holds({}) and not requirement.holds(labels) for requirement in _parse(selector))


def of_workload(workload: Object) -> str | None:
    """Return an object's `spec.selector` as text, or None if it is missing or empty.

    The selector may be a LabelSelector or, as in a Service, a plain mapping.
    """
    selector = dig(workload, "spec", "selector")
    if not isinstance(selector, dict):
        return None
    if not {"matchLabels", "matchExpressions"} & set(selector):
        selector = {"matchLabels": selector}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for expression in selector.get("matchExpressions") or []:
        key, operator = expression["key"], expression["operator"]
        with_values = f"{key} {operator.lower()} ({','.join(expression.get('values') or [])})"
        terms.append({"Exists": key, "DoesNotExist": f"!{key}"}.get(operator, with_values))
    return ",".join(terms) or None


def field_is(field: str, value: str) -> str:
    """Return the field selector term `field=value`, with the value escaped."""
    return f"{field}=" + re.sub(r"([\\,=])", r"\\\1", value)


@functools.cache
def _parse(selector: str) -> list[_Requirement]:
    requirements = []
    for term in _COMMA_OUTSIDE_BRACKETS.split(selector):
        match = next(filter(None, (form.fullmatch(term.strip()) for form in _FORMS)), None)
        if not match:
            raise InvalidArguments(
                f"{term.strip()!r} is not a label selector. Write key=value, key!=value, key in (a,b), key or !key."
            )
        values = tuple(value.strip() for value in match["values"].split(","))
        requirements.append(_Requirement(match["key"], match["operator"], values))
    return requirements
