"""What a task changes, in the one shape of result that the `plan` filter and callback read."""

from __future__ import annotations

import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .text import clip, mask_message

Action = Literal["delete", "recreate", "restart", "update", "run", "create", "keep", "not_checked", "note"]


@dataclass
class PlanTarget:
    """The plan entries for one cluster, NetBird account, cloud or host.

    `id` distinguishes two targets that have the same name and address.
    """

    name: str
    address: str = ""
    id: str = ""
    is_cluster: bool = False
    entries: dict[str, list[Any]] = field(default_factory=dict)

    def add(
        self, action: Action, name: str, fields: Iterable[str] = (), notes: Iterable[str] = (), **keys: Any
    ) -> None:
        """Add an entry. `fields` are lines about what differs, and `notes` are sentences. Neither may hold a secret.

        Among the other `keys`, `id` distinguishes two objects of the same name, and `is_command` marks an action that
        happens in every run.
        """
        if action == "not_checked":
            name, notes = mask_message(name), map(mask_message, notes)
        details = {"fields": list(fields), "notes": list(notes), **keys}
        entry = {"name": name, **{key: value for key, value in details.items() if value}}
        self.entries.setdefault(action, []).append(entry)

    def add_unchanged(self, name: str) -> None:
        """Record that the named item needs no change."""
        self.entries.setdefault("unchanged", []).append(name)

    def add_outcome(self, changed: bool, action: Action, name: str, fields: Iterable[str] = ()) -> None:
        """Add an entry for the action if `changed`, and otherwise record the item as unchanged."""
        if changed:
            self.add(action, name, fields)
        else:
            self.add_unchanged(name)


class TaskPlan:
    """Everything that one task changes, or would change in check mode, grouped by target."""

    def __init__(self) -> None:
        self._targets: dict[tuple[str, str, str], PlanTarget] = {}

    def target(self, name: str, address: str = "", identifier: str = "") -> PlanTarget:
        """Return the target with this name, address and identifier, and create it on first use."""
        return self._targets.setdefault((name, address, identifier), PlanTarget(name, address, identifier))

    def cluster(self, name: str, address: str, identifier: str) -> PlanTarget:
        """Return the target for a Kubernetes cluster, and create it on first use."""
        target = self.target(f"cluster {name}".strip(), address, identifier)
        target.is_cluster = True
        return target

    @property
    def host(self) -> PlanTarget:
        """The target for the files of the machine that runs the task."""
        return self.target(f"host {socket.gethostname()}")

    def result(
        self, check_mode: bool, no_log: bool = False, outcome: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return the `plan` of a task's result. `outcome` is the rest of that result."""
        if no_log:  # Ansible neither censors nor marks a registered result.
            return {"check_mode": check_mode, "targets": [], "no_log": True}
        targets = [
            {key: value for key, value in {**vars(target), "entries": None, **target.entries}.items() if value}
            for target in self._targets.values()
        ]
        if not (outcome and outcome.get("failed")):
            return {"check_mode": check_mode, "targets": targets}
        # Ansible prints a failed task's whole result, and nothing in it counts as unchanged.
        targets = [{key: value for key, value in target.items() if key != "unchanged"} for target in targets]
        # Only the first line is kept, because a pod's log may follow it. Some messages name the object or the cause
        # only in their second line, so those keep two.
        lines = outcome["msg"].splitlines() or [""]
        lines = lines[: 2 if outcome["reason"] in ("Timeout", "SyncFailed") or lines[0][-1:] == ":" else 1]
        return {"check_mode": check_mode, "targets": targets, "failure": clip(" ".join(lines))}
