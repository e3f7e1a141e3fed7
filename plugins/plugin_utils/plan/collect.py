"""Merge the results of many tasks and hosts into one plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, get_args

from ...module_utils.kube.objects import mappings
from ...module_utils.plan import Action
from ...module_utils.task import Result
from ...module_utils.text import HIDDEN, join_some

# A recreation loses the old object, so a gate on `delete` has to see it.
_COUNTED_AS = {
    **{action: (action,) for action in ("create", "update", "delete", "restart", "not_checked")},
    "recreate": ("delete", "create"),
    "run": ("update",),
}
_ANSIBLES_MASKS = ("$REDACTED$", HIDDEN)
CHANGES = ("delete", "recreate", "restart", "update", "run", "create")
COUNTS = ("create", "update", "delete", "restart", "unchanged", "not_checked")


class Place(NamedTuple):
    """The target of a change: a cluster, a NetBird account, a cloud or a host."""

    name: str
    address: str
    id: str
    is_cluster: bool


@dataclass(frozen=True)
class Origin:
    """The task or registered result that an entry came from. `key` tells apart origins with the same `label`."""

    label: str
    key: Hashable
    check_mode: bool
    host: str = ""


@dataclass
class PlanEntry:
    """One item of the report: an action on an object, merged from all the tasks and hosts that report it.

    `is_done` is false in check mode. `fields` has the lines from each task, and `notes` is an ordered set.
    """

    action: str
    name: str
    place: Place | None
    is_done: bool
    fields: dict[tuple[Hashable, tuple[str, ...]], None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    hosts: set[str] = field(default_factory=set)
    # The workloads that keep this ConfigMap's or Secret's old values, and those that mount it. A workload is removed
    # from both when a task gives it new pods.
    stale: set[str] = field(default_factory=set)
    mounting: set[str] = field(default_factory=set)

    def all_fields(self) -> list[str]:
        """Return the lines about changed fields, without the repeats that come from several hosts."""
        return [line for lines, _repeats in groupby(lines for _task, lines in self.fields) for line in lines]

    def all_notes(self) -> Iterator[str]:
        """Yield the entry's notes, and then notes on the workloads that use the object and were not restarted."""
        yield from self.notes
        if self.action == "delete" and (users := self.stale | self.mounting):
            yield f"Still in use, so new pods may not start: {join_some(sorted(users), 10)}."
            return
        if self.stale:
            yield f"Not restarted, and so left with the old value: {join_some(sorted(self.stale), 10)}."
        if mounting := self.mounting - self.stale:
            yield f"Not restarted, and only the mounted files change: {join_some(sorted(mounting), 10)}."


class RunPlan:
    """The changes of a whole run, merged from its results. Add the results in the order in which their tasks ran.

    `caveats` are sentences about what the whole report lacks.
    """

    def __init__(self, check_mode: bool) -> None:
        self.places: dict[Place, None] = {}
        self.caveats: list[str] = []
        self._check_mode = check_mode
        self._entries: dict[Hashable, PlanEntry] = {}
        # These are keyed by the place and the object's name.
        self._unchanged: set[tuple[Place, str]] = set()
        self._created: set[tuple[Place, str]] = set()
        self._listed: dict[tuple[Place, str], PlanEntry] = {}
        self._configs_of: dict[tuple[Place, str], list[PlanEntry]] = {}

    @property
    def entries(self) -> list[PlanEntry]:
        """The entries, in the order in which they were first reported."""
        return list(self._entries.values())

    @property
    def is_prediction(self) -> bool:
        """Whether the run is in check mode, or has a change that was only predicted.

        A task can set its own `check_mode`, so one run can have both real and predicted changes.
        """
        changes = [entry for entry in self.entries if entry.action in CHANGES]
        return self._check_mode or not all(entry.is_done for entry in changes)

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects for each name in COUNTS. A recreation counts as a deletion and a creation."""
        found = Counter(name for entry in self.entries for name in _COUNTED_AS.get(entry.action, ()))
        found["unchanged"] = len(self._unchanged - self._listed.keys())
        return {name: found[name] for name in COUNTS}

    def add(self, result: Result, origin: Origin) -> None:
        """Add one task's result, or that of one item of a loop."""
        plan = plan_in(result) or {}
        is_explained = self.add_changes(result, origin)
        if problem := _why_not_checked(result, plan):
            self.add_task("not_checked", origin, problem)
            return
        if result.get("changed") and not is_explained:
            self.add_task("update", origin, "The task reports a change, and does not say which.")
        for target in mappings(plan.get("targets")):
            self._add_unchanged(target)

    def add_task(self, action: Action, origin: Origin, note: str) -> None:
        """Add an entry for a task itself, when its result does not name the objects that it affects."""
        new = PlanEntry(action, origin.label, None, action in CHANGES and not origin.check_mode, notes={note: None})
        self._entries.setdefault((action, origin.key, note), new).hosts.update(filter(None, [origin.host]))

    def add_changes(self, result: Result, origin: Origin) -> bool:
        """Add only the entries of a result's plan, and return whether any of them appears in `counts`."""
        plan, counts = plan_in(result) or {}, False
        for target in mappings(plan.get("targets")):
            place = _place(target)
            self.places[place] = None
            found = [(action, given) for action in get_args(Action) for given in mappings(target.get(action))]
            # Only the playbook knows, through changed_when, that a command changes nothing.
            found = [(action, given) for action, given in found if result.get("changed") or "is_command" not in given]
            self._created.update((place, given["name"]) for action, given in found if action == "create")
            for position, (action, given) in enumerate(found):
                # A command runs once for each host. A name that Ansible has masked may be that of any object.
                is_separate = "is_command" in given or any(sign in given["name"] for sign in _ANSIBLES_MASKS)
                identity = (origin, position) if is_separate else given.get("id")
                entry = self._entry(action, given["name"], place, identity, not plan.get("check_mode"))
                self._add_details(entry, place, given, origin)
                counts |= action in _COUNTED_AS
            self._clear_stale_workloads(place, [given["name"] for _action, given in found if given.get("new_pods")])
        return counts

    def _entry(self, action: str, name: str, place: Place, identity: Hashable, is_real: bool) -> PlanEntry:
        key, is_done = (action, name, place, identity), is_real and action in CHANGES
        if is_done:
            self._entries.pop((*key, False), None)  # An earlier task predicted what this one has done.
        entry = self._entries.setdefault((*key, is_done), PlanEntry(action, name, place, is_done))
        if action != "note":
            self._listed[place, name] = entry
        return entry

    def _add_details(self, entry: PlanEntry, place: Place, given: Result, origin: Origin) -> None:
        entry.fields[origin.key, tuple(given.get("fields", ()))] = None
        entry.notes.update(dict.fromkeys(given.get("notes", ())))
        entry.stale.update(given.get("stale", ()))
        entry.mounting.update(given.get("mounting", ()))
        for workload in (*given.get("stale", ()), *given.get("mounting", ())):
            self._configs_of.setdefault((place, workload), []).append(entry)
        if (needed := given.get("needs")) and (place, needed) not in self._created:
            note = "It does not exist, and no earlier task in this plan creates it. Without it, a real run fails."
            self._entry("not_checked", needed, place, None, is_real=False).notes[note] = None

    def _clear_stale_workloads(self, place: Place, with_new_pods: list[str]) -> None:
        """Remove the workloads that get new pods from the notes about old values, of this task and earlier ones."""
        for workload in with_new_pods:
            for config in self._configs_of.pop((place, workload), ()):
                config.stale.discard(workload)
                config.mounting.discard(workload)

    def _add_unchanged(self, target: Result) -> None:
        own = {given["name"] for action in CHANGES for given in mappings(target.get(action))}
        for key in {(_place(target), name) for name in target.get("unchanged", ()) if name not in own}:
            earlier = self._listed.get(key)
            if key not in self._unchanged and earlier and earlier.action in CHANGES and not earlier.is_done:
                earlier.notes["A later task has it as it is now, and so may undo this."] = None
            self._unchanged.add(key)


def plan_in(result: Result) -> Result | None:
    """Return the `plan` that this collection put into a result, or None. Another collection may use that key too."""
    plan = result.get("plan")
    return plan if isinstance(plan, dict) and {"check_mode", "targets"} <= plan.keys() else None


def is_empty_loop(result: Mapping[str, Any]) -> bool:
    """Return whether the result is that of a loop with no items."""
    return result.get("results") == [] and bool(result.get("skipped"))


def _place(target: Result) -> Place:
    return Place(target["name"], target.get("address", ""), target.get("id", ""), "is_cluster" in target)


def _why_not_checked(result: Result, plan: Result) -> str | None:
    """Return why a result does not show what its task changes, or None if it does.

    A failure's message is quoted only from this collection's modules, which mask it. Any other may hold secrets.
    """
    has_failed = result.get("failed") or "failure" in plan
    if "censored" in result or plan.get("no_log"):
        outcome = "It failed" if has_failed else "It reports a change" if result.get("changed") else "It reports none"
        return f"It has no_log, so its changes are hidden. {'It was skipped' if result.get('skipped') else outcome}."
    if result.get("unreachable"):
        return "Its host could not be reached."
    if has_failed:
        reason = str(result.get("reason", ""))
        cause = plan.get("failure") or (f"The reason is {reason}." if reason.isalpha() else "")
        return f"It failed{', after a change' if result.get('changed') else ''}. {cause}".rstrip()
    if result.get("skipped"):
        condition = result.get("false_condition")
        return "It was skipped." if condition is None else f"It was skipped, because this is false: {condition}"
    return None
