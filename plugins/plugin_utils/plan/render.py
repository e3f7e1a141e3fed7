"""Render a plan as text for a terminal, and as Markdown for a pull request."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.text import join_some
from .collect import CHANGES, Place, PlanEntry, RunPlan

# GitHub takes 65,536 characters in a comment or a description. The rest is for the user's own words.
MAX_MARKDOWN_BYTES = 60_000
_RESERVED_BYTES = 3_000  # For the headings, and the notices of what is cut.
_FIRST_ENTRIES, _FIRST_LINES = 10, 3
_MAX_WIDTH = 1000
_NAMED_PLACES = 10


class _Style(NamedTuple):
    """How an action is shown: the sign before each entry, and its heading when planned and when done."""

    sign: str
    planned: str
    done: str


# In the order of the report.
_STYLES = {
    "delete": _Style("-", "to delete", "deleted"),
    "recreate": _Style("-+", "to recreate", "recreated"),
    "restart": _Style("!", "to restart", "restarted"),
    "update": _Style("~", "to update", "updated"),
    "run": _Style(">", "to run", "run"),
    "create": _Style("+", "to create", "created"),
    "not_checked": _Style("?", "not checked", ""),
    "keep": _Style("=", "kept", ""),
    "note": _Style("*", "notes", ""),
}


@dataclass(eq=False)
class _Item:
    """The lines of one entry: its title, its notes and its changed fields."""

    title: str
    notes: list[str]
    fields: list[str]


@dataclass
class _Section:
    """The items of one action under their heading, `words`. Planned and done items have separate sections."""

    action: str
    words: str
    items: list[_Item]


def as_text(plan: RunPlan) -> str:
    """Return the whole report as plain text."""
    sections = _sections(plan)
    blocks = ["\n".join([_title(plan, str), _summary(plan, sections), *_caveats(plan)])]
    for section in sections:
        lines = (line for item in section.items for line in (item.title, *item.fields, *item.notes))
        blocks.append("\n".join([f"{section.words.capitalize()}:", *lines]))
    return "\n\n".join(blocks) + "\n"


def as_markdown(plan: RunPlan) -> str:
    """Return the report as Markdown, cut to MAX_MARKDOWN_BYTES.

    All text from users is in code blocks and code spans, so none of it becomes markup, a link or a mention.
    """
    sections = _sections(plan)
    blocks = [f"## {_title(plan, _code_span)}", f"**{_summary(plan, sections)}**"]
    if caveats := "\n".join(_caveats(plan)):
        blocks.append(_code_block(caveats))
    shown, is_cut = _fit_items(sections, MAX_MARKDOWN_BYTES - _size(blocks))
    if is_cut:
        blocks.append(
            "**This plan is cut to fit a pull request.** The counts are complete, and its text form is whole."
        )
    for section in sections:
        lines = [line for item in section.items for line in shown.get(item, ())]
        left_out = sum(item not in shown for item in section.items)
        body = "\n".join([*lines, *([f"... and {left_out} more, not shown"] if left_out else [])])
        blocks += [f"### {section.words.capitalize()} ({len(section.items)})", _code_block(body)]
    return "\n\n".join(blocks) + "\n"


def _fit_items(sections: list[_Section], room: int) -> tuple[dict[_Item, list[str]], bool]:
    """Return the lines of each item that fits in `room` bytes, and whether anything was cut.

    The most important items get their room first.
    """
    shown: dict[_Item, list[str]] = {}
    room -= _RESERVED_BYTES

    def show(item: _Item, limit: int) -> None:
        nonlocal room
        kept = [*item.fields[:limit], *item.notes[:limit]]
        left_out = len(item.fields) + len(item.notes) - len(kept)
        lines = [item.title, *kept, *([f"    ... and {left_out} more lines, not shown"] if left_out else [])]
        if (more := _size(lines) - _size(shown.get(item, []))) <= room:
            shown[item], room = lines, room - more

    def items(*actions: str) -> list[_Item]:
        return [item for section in sections if section.action in actions for item in section.items]

    everything = items(*_STYLES)
    whole = {item: [item.title, *item.fields, *item.notes] for item in everything}
    if sum(map(_size, whole.values())) <= room:
        return whole, False
    firsts = [item for section in sections for item in section.items[:_FIRST_ENTRIES]]
    for item in (*firsts, *items("delete", "recreate", "restart", "not_checked"), *everything):
        show(item, _FIRST_LINES)
    for item in [item for item in everything if item in shown]:
        show(item, len(item.fields) + len(item.notes))
    return shown, True


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _sections(plan: RunPlan) -> list[_Section]:
    names = _short_names(list(plan.places))
    clusters = [place for place in plan.places if place.is_cluster]

    def place_of(entry: PlanEntry) -> str:
        if not entry.place or len(plan.places) == 1 or [entry.place] == clusters:
            return f" (on {join_some(sorted(entry.hosts))})" if entry.hosts else ""
        return f" ({names[entry.place]})"

    def item(entry: PlanEntry) -> _Item:
        title = f"{_STYLES[entry.action].sign} {entry.name}{place_of(entry)}"
        notes = [_printable(f"    {note}") for note in entry.all_notes()]
        return _Item(_printable(title), notes, [_printable(f"    {line}") for line in entry.all_fields()])

    sections, entries = [], plan.entries
    for action, style in _STYLES.items():
        for words, is_done in ((style.planned, False), (style.done, True)):
            if found := [item(entry) for entry in entries if (entry.action, entry.is_done) == (action, is_done)]:
                sections.append(_Section(action, words, found))
    return sections


def _title(plan: RunPlan, quoted: Callable[[str], str]) -> str:
    opening, preposition = ("Plan", "for") if plan.is_prediction else ("Changes made", "in")
    places = [quoted(_printable(_described(place))[:200]) for place in plan.places]
    return f"{opening} {preposition} {join_some(places, _NAMED_PLACES)}" if places else opening


def _caveats(plan: RunPlan) -> list[str]:
    return [_printable(f"! {caveat}")[:400] for caveat in plan.caveats]


def _short_names(places: list[Place]) -> dict[Place, str]:
    """Return the shortest description of each place that tells it from the others."""
    names, addresses = Counter(place.name for place in places), Counter(map(_described, places))

    def short_name(place: Place) -> str:
        if names[place.name] == 1:
            return place.name
        return _described(place) + ("" if addresses[_described(place)] == 1 else f", CA {place.id or 'unknown'}")

    return {place: short_name(place) for place in places}


def _summary(plan: RunPlan, sections: list[_Section]) -> str:
    def counted(*actions: str) -> list[str]:
        return [f"{len(section.items)} {section.words}" for section in sections if section.action in actions]

    changes, unchecked = counted(*CHANGES), counted("not_checked")
    no_changes = "No changes in what was checked" if unchecked or plan.caveats else "No changes"
    return ", ".join([*(changes or [no_changes]), f"{plan.counts['unchanged']} unchanged", *unchecked]) + "."


def _described(place: Place) -> str:
    return f"{place.name} at {place.address}" if place.address else place.name


def _printable(line: str) -> str:
    """Shorten a long line, and escape characters that would end it, control a terminal or reverse its direction."""
    line = re.sub("`{11,}", lambda run: f"[{len(run[0])} backticks]", line)  # Or each fence would be as long.
    line = line if len(line) <= _MAX_WIDTH else f"{line[:_MAX_WIDTH]}[{len(line) - _MAX_WIDTH} more characters]"
    return line if line.isprintable() else "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in line)


def _code_block(text: str) -> str:
    fence = _ticks_around(text, 3)
    return f"{fence}diff\n{text}\n{fence}"


def _code_span(text: str) -> str:
    ticks = _ticks_around(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _ticks_around(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
