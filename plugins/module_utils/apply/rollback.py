"""Undo what one run wrote."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..cluster.discovery import defined_by
from ..errors import Failure
from ..kube.objects import CRD
from ..manifests.compare import content
from ..manifests.ownership import ROLLBACK_MANAGER
from ..manifests.three_way import merge_patch
from ..text import some
from .change import Change
from .order import in_stages
from .plan import Planned
from .present import with_prerequisites
from .prune import Remover
from .recreate import RECREATE, RUN_WHEN_CREATED, Recreator
from .rollout_actions import release_stuck_pods
from .writer import Writer


@dataclass
class Rollback:
    writer: Writer
    recreator: Recreator
    remover: Remover
    restored: list[Change] = field(default_factory=list)
    removed: list[Change] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def undo(self, applied: list[Change]) -> None:
        """As much as can be: one object that cannot be restored does not stop the others."""
        updated = [change for change in applied if change.before and change.changed]
        # In the order of a release, so that the old pods start with the old configuration.
        for change in (change for stage in in_stages(updated, lambda change: change.ref.resource) for change in stage):
            try:
                self._restore(change)
            except Failure as failure:
                self.problems.append(failure.msg)
        created = [(change.ref, change.after) for change in applied if change.after and not change.before]
        try:
            to_delete, kept = self.remover.split(created, [change.ref for change in applied if change.before])
            self.problems += [f"{ref} is kept, as it may hold data." for ref in kept]
            self.remover.delete(to_delete, self.removed, lambda _live: True)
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

    def _restore(self, change: Change) -> None:
        ref, before, after = change.ref, content(change.before), change.after or {}
        if change.method == RECREATE:
            if ref.kind in RUN_WHEN_CREATED:
                self.problems.append(f"{ref} is not restored, because that would run the old one again.")
            else:
                self.restored.append(self.recreator.restore(ref, change.before or {}, after))
            return

        def restore() -> Change:
            # Only what this run changed. The next apply takes over whatever this manager owns.
            patch = merge_patch(content(after), before)
            return self.writer.merge(ref, "restore", patch, fieldManager=ROLLBACK_MANAGER, fieldValidation="Strict")

        # The server may take a moment to go back to a restored definition's schema.
        definitions = [done.after or {} for done in self.restored if done.ref.kind == CRD]
        kinds = [kind for definition in definitions for kind in defined_by(definition)]
        self.restored.append(with_prerequisites(self.writer, Planned("rollback", ref, before), kinds, restore))
        if ref.kind == "StatefulSet":
            release_stuck_pods(self.writer, ref)
