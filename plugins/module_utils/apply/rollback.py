"""Undo what one run wrote."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from ..cluster.discovery import defined_by
from ..cluster.session import Session
from ..errors import Failure
from ..kube.objects import CRD
from ..manifests.compare import content
from ..manifests.ownership import ROLLBACK_MANAGER
from ..manifests.three_way import merge_patch
from ..text import some
from ..write.report import RECREATE, Change
from ..write.rollout import release_stuck_pods
from ..write.waiting import once_served
from ..write.writer import Writer
from .plan import Planned, in_stages
from .prune import DeletionGuard
from .recreate import RUN_WHEN_CREATED, Recreator


@dataclass
class Rollback:
    session: Session
    guard: DeletionGuard
    delete: Callable[[list[Planned], list[Change]], None]
    restored: list[Change] = field(default_factory=list)
    removed: list[Change] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def undo(self, changes: list[Change]) -> None:
        """Undo as much as can be: one object that cannot be restored does not stop the others."""
        writer = Writer(self.session.client, dry_run=False)
        updated = {change.ref: change for change in changes if change.before and change.changed}
        staying = [Planned(change.ref, change.before) for change in changes if change.before]
        # In the order of a release, so that the old pods start with the old configuration.
        for planned in itertools.chain(*in_stages(planned for planned in staying if planned.ref in updated)):
            try:
                self._restore(writer, updated[planned.ref])
            except Failure as failure:
                self.problems.append(failure.msg)
        created = [Planned(change.ref, change.after) for change in changes if change.after and not change.before]
        try:
            to_delete, kept = self.guard.split(created, staying)
            self.problems += [f"{ref} is kept, as it may hold data." for ref in kept]
            self.delete(to_delete, self.removed)
        except Failure as failure:
            self.problems.append(failure.msg)

    def summary(self) -> str:
        done = [
            f"{verb} {some(sorted(str(change.ref) for change in changes))}"
            for verb, changes in (("restored", self.restored), ("removed", self.removed))
            if changes
        ]
        return "\n".join(
            [f"Rolled back: {'; '.join(done) or 'nothing'}.", *filter(None, [some(self.problems, 3, "\n")])]
        )

    def _restore(self, writer: Writer, change: Change) -> None:
        ref, before, after = change.ref, content(change.before), change.after or {}
        if change.method == RECREATE:
            if ref.kind in RUN_WHEN_CREATED:
                self.problems.append(f"{ref} is not restored, because that would run the old one again.")
            else:
                self.restored.append(Recreator(writer, self.session.warn).restore(ref, change.before or {}, after))
            return

        def restore() -> Change:
            # Only what this run changed. The next apply takes over whatever this manager owns.
            patch = merge_patch(content(after), before)
            return writer.merge(ref, "restore", patch, fieldManager=ROLLBACK_MANAGER, fieldValidation="Strict")

        # The server may take a moment to go back to a restored CRD's schema.
        crds = [done.after or {} for done in self.restored if done.ref.kind == CRD]
        has_new_crd = any(ref.resource in defined_by(crd) for crd in crds)
        self.restored.append(once_served(writer.client, ref, has_new_crd, restore))
        if ref.kind == "StatefulSet":
            release_stuck_pods(writer, ref)
