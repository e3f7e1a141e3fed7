"""What a task has changed so far, and its result, which is right even if the task then fails."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..errors import Failure
from ..health.rollouts import REVISION
from ..kube.objects import Object, Ref, uid_of
from ..manifests.compare import LAST_APPLIED, json_equal, object_content
from ..manifests.diffs import readable_diff
from ..manifests.fields import FieldPath, field_path, without_fields
from ..manifests.redact import secret_values, without_secrets
from ..text import CHANGED_VALUE, hide, mask_message

RECREATE = "recreate"
HIDDEN_CHANGE = {"hidden fields": CHANGED_VALUE}


@dataclass(frozen=True)
class Change:
    """One object before and after a write. `before` or `after` is None if the object does not exist then.

    In check mode, `unchecked` says why the server could not check the write, and `needs` names a missing object that it
    depends on.
    """

    ref: Ref
    method: str
    before: Object | None
    after: Object | None
    warning: str = ""
    unchecked: str = ""
    needs: str = ""

    @cached_property
    def changed(self) -> bool:
        """Whether the object was created, deleted or replaced, or its content differs."""
        is_replaced = self.method == RECREATE or uid_of(self.before) != uid_of(self.after)
        return is_replaced or not json_equal(object_content(self.before), object_content(self.after))


@dataclass(frozen=True)
class View:
    """What a task lets its results show."""

    hidden_fields: list[FieldPath]
    show_secrets: bool

    @classmethod
    def from_options(cls, params: dict[str, Any]) -> View:
        """Return the view for a task's options `hidden_fields` and `show_secrets`."""
        return cls([field_path(text) for text in params.get("hidden_fields") or []], params.get("show_secrets", False))

    def shown(self, obj: Object | None, previous: Object | None = None) -> Object:
        """Return the object without its hidden fields and, unless `show_secrets` is set, with its secrets masked.

        With `previous`, the masks show which values have changed. None gives an empty dict.
        """
        if obj and not self.show_secrets:
            obj = without_secrets(obj, previous)
        visible: Object = without_fields(obj or {}, self.hidden_fields)
        return visible

    def sides(self, change: Change) -> tuple[Object, Object]:
        """Return the object's content before and after, as a diff may show it."""
        before, after = object_content(change.before), object_content(change.after)
        # The last-applied annotation repeats the whole object on one line. A controller writes the revision annotation,
        # at times between two of our writes.
        brief: list[FieldPath] = [("metadata", "annotations", name) for name in (LAST_APPLIED, REVISION)]
        old, new = without_fields(self.shown(before), brief), without_fields(self.shown(after, before), brief)
        return ({}, HIDDEN_CHANGE) if json_equal(old, new) else (old, new)

    def diff(self, change: Change) -> Object:
        """Return a change as an entry of Ansible's `diff`. A deleted object is shown only by its kind and name."""
        ref = change.ref
        if change.before and not change.after:
            metadata = {"name": ref.name, **({"namespace": ref.namespace} if ref.namespace else {})}
            identity = {"apiVersion": ref.resource.api_version, "kind": ref.kind, "metadata": metadata}
            return {**readable_diff(str(ref), identity, {}), "after_header": f"{ref} (deleted)"}
        return readable_diff(str(ref), *self.sides(change))


class Report:
    """The changes, skips and errors of one task, from which its result is built.

    Each object has a position, so that the result is in the source's order whatever the order of the writes.
    """

    def __init__(self, params: dict[str, Any], diff_mode: bool) -> None:
        self.view = View.from_options(params)
        self._diff_mode = diff_mode
        self._entries: dict[int, Change | dict[str, Any]] = {}
        self.size = 0
        self.kept: dict[Ref, str] = {}  # Each with the reason.
        self.rolled_back: set[Ref] = set()
        self.restarted: list[Ref] | None = None
        self.changed_set: str | None = None  # The name of an ApplySet whose parent has changed.
        self.duration: int | None = None
        self.latest: dict[Ref, Object] = {}
        self.wait_error: dict[str, Any] = {}

    @property
    def changes(self) -> list[Change]:
        """The recorded changes in the order of their positions, including those that changed nothing."""
        return [entry for _position, entry in sorted(self._entries.copy().items()) if isinstance(entry, Change)]

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The failures that continue_on_error has let pass."""
        entries = [*self._entries.values(), self.wait_error]
        return [entry["error"] for entry in entries if isinstance(entry, dict) and "error" in entry]

    def next_position(self) -> int:
        """Reserve and return the next position, counted from 1."""
        self.size += 1
        return self.size

    def add(self, change: Change, position: int | None = None) -> None:
        """Record a change. A Secret's old values are hidden too, since another object's diff may show them."""
        hide(secret_values(change.before) | secret_values(change.after))
        self._entries[position or self.next_position()] = change

    def amend(self, later: Change) -> None:
        """Merge a second write of an object into the change that is already recorded for it."""
        for position, entry in self._entries.items():
            if isinstance(entry, Change) and entry.ref == later.ref:
                self._entries[position] = replace(entry, after=later.after)

    def skip(self, position: int, msg: str, **keys: Any) -> None:
        """Record that the object at this position was skipped. `msg` says why, and `keys` are added to its result."""
        self._entries[position] = {"changed": False, "result": {}, "msg": mask_message(msg), **keys}

    def add_error(self, position: int, failure: Failure) -> None:
        """Record a failure as the result of the object at this position."""
        self._entries[position] = {"changed": failure.details.get("changed", False), "result": {}, **error_of(failure)}

    @contextlib.contextmanager
    def brief_on_failure(self) -> Iterator[None]:
        """Hide managedFields and the last-applied annotation from the result if the block fails.

        Ansible prints a failed task's whole result, where this bookkeeping would bury the message.
        """
        try:
            yield
        except Failure:
            bulky = [("metadata", "managedFields"), ("metadata", "annotations", LAST_APPLIED)]
            self.view = replace(self.view, hidden_fields=[*self.view.hidden_fields, *bulky])
            raise

    def by_object(self) -> dict[str, Any]:
        """Return the task's result with an item for each object.

        It has the keys of kubernetes.core, whose shape depends on the number of objects, and `objects`, which is always
        a list.
        """
        items = self.items()
        objects = [item["result"] for item in items if item["result"]]
        extra = {**self.wait_error, **({"kept": sorted(map(str, self.kept))} if self.kept else {})}
        if self.size == len(items) == 1:
            return self._with_restarts({**items[0], "objects": objects, **extra})
        result = {"changed": any(item["changed"] for item in items), "result": {"results": items}, "objects": objects}
        if diffs := [item["diff"] for item in items if "diff" in item]:
            result["diff"] = diffs
        if self.duration is not None:
            result["duration"] = self.duration
        return self._with_restarts({**result, **extra})

    def by_outcome(self) -> dict[str, Any]:
        """Return the task's result as the names of the created, updated, unchanged, pruned and kept objects."""
        changes = sorted(self.changes, key=lambda change: str(change.ref))
        changed = [change for change in changes if change.changed]
        result = {
            "changed": bool(changed or self.changed_set),
            "created": [str(change.ref) for change in changed if not change.before],
            "updated": [str(change.ref) for change in changed if change.before and change.after],
            "unchanged": [str(change.ref) for change in changes if not change.changed and change.method != "delete"],
            "pruned": [str(change.ref) for change in changed if not change.after],
            "kept": sorted(map(str, self.kept)),
            **({"diff": [self.view.diff(change) for change in changed]} if self._diff_mode and changed else {}),
        }
        return self._with_restarts(result)

    def _with_restarts(self, result: dict[str, Any]) -> dict[str, Any]:
        if self.restarted is None:
            return result
        restarted = sorted(set(map(str, self.restarted)))
        return {**result, "restarted": restarted, "changed": result["changed"] or bool(restarted)}

    def items(self) -> list[dict[str, Any]]:
        """Return the result of each object, in the order of their positions."""
        entries = (self._entries[position] for position in sorted(self._entries))
        return [self._item(entry) if isinstance(entry, Change) else entry for entry in entries]

    def _item(self, change: Change) -> dict[str, Any]:
        obj = self.latest.get(change.ref) or change.after or change.before
        item = {"changed": change.changed, "method": change.method, "result": self.view.shown(obj)}
        # The result of a single object is the task's own, which has all its warnings.
        if change.warning and self.size > 1:
            item["warnings"] = [change.warning]
        if self._diff_mode and change.changed:
            item["diff"] = self.view.diff(change)
        if self.duration is not None:
            item["duration"] = self.duration
        return item


def error_of(failure: Failure) -> dict[str, Any]:
    """Return the `error` key of a result, with the failure's masked message and its reason."""
    return {"error": {"msg": mask_message(failure.msg), "reason": failure.reason}}
