"""The result of a task that changes objects, kept current so that a later failure still tells what was done."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..errors import Failure
from ..manifests.compare import LAST_APPLIED
from ..text import mask
from .change import Change, View
from .settling import Seen


class Report:
    def __init__(self, view: View, diff_mode: bool, secrets: set[str]) -> None:
        self._view = view
        self._diff_mode = diff_mode
        self._secrets = secrets
        self._entries: dict[int, Change | dict[str, Any]] = {}
        self.seen = Seen()

    @property
    def changes(self) -> list[Change]:
        return [entry for entry in self._entries.values() if isinstance(entry, Change)]

    def add(self, position: int, change: Change) -> None:
        self._entries[position] = change

    def skip(self, position: int, msg: str, **keys: Any) -> None:
        self._entries[position] = {"changed": False, "result": {}, "msg": mask(msg), **keys}

    def tolerate(self, position: int, failure: Failure) -> None:
        error = {"msg": mask(failure.msg, self._secrets), "reason": failure.reason}
        self._entries[position] = {"changed": failure.details.get("changed", False), "result": {}, "error": error}

    def abridge(self) -> None:
        """Ansible prints a failed task's whole result, where the server's bookkeeping would bury the message."""
        bulky = [("metadata", "managedFields"), ("metadata", "annotations", LAST_APPLIED)]
        self._view = replace(self._view, hidden_fields=[*self._view.hidden_fields, *bulky])

    def items(self) -> list[dict[str, Any]]:
        entries = (self._entries[position] for position in sorted(self._entries))
        return [self._item(entry) if isinstance(entry, Change) else entry for entry in entries]

    def result(self, single: bool) -> dict[str, Any]:
        """kubernetes.core's keys, whose shape depends on the count, beside `objects`, whose shape does not."""
        items = self.items()
        objects = [item["result"] for item in items if item["result"]]
        if single and len(items) == 1:
            return {**items[0], "objects": objects}
        result = {"changed": any(item["changed"] for item in items), "result": {"results": items}, "objects": objects}
        if diffs := [item["diff"] for item in items if "diff" in item]:
            result["diff"] = diffs
        if self.seen.duration is not None:
            result["duration"] = self.seen.duration
        return result

    def _item(self, change: Change) -> dict[str, Any]:
        obj = self.seen.objects.get(change.ref) or change.after or change.before
        item = {"changed": change.changed, "method": change.method, "result": self._view.shown(obj)}
        if self._diff_mode and change.changed:
            item["diff"] = self._view.diff(change)
        if self.seen.duration is not None:
            item["duration"] = self.seen.duration
        return item
