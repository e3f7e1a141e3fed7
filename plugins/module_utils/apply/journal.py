"""What a release has done so far, kept so that a failure can report it and a rollback can undo it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..kube.objects import Ref
from .change import Change, View


@dataclass
class Journal:
    applied: list[Change] = field(default_factory=list)
    pruned: list[Change] = field(default_factory=list)
    kept: list[Ref] = field(default_factory=list)
    record: list[Change] = field(default_factory=list)

    def result(self, view: View, diff_mode: bool) -> dict[str, Any]:
        def names(changes: list[Change]) -> list[str]:
            return sorted(str(change.ref) for change in changes)

        changed = sorted(
            (change for change in (*self.applied, *self.pruned) if change.changed), key=lambda c: str(c.ref)
        )
        return {
            "changed": bool(changed) or any(change.changed for change in self.record),
            "created": names([change for change in changed if not change.before]),
            "updated": names([change for change in changed if change.before and change.after]),
            "unchanged": names([change for change in self.applied if not change.changed]),
            "pruned": names([change for change in changed if not change.after]),
            "kept": sorted(map(str, self.kept)),
            **({"diff": [view.diff(change) for change in changed]} if diff_mode and changed else {}),
        }
