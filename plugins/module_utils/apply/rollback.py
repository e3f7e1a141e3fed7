"""Undo what one failed task wrote."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import replace

from ..cluster.discovery import resources_defined_by
from ..errors import Failure
from ..kube.objects import CRD
from ..manifests.compare import object_content
from ..manifests.fields import with_empty_maps
from ..manifests.ownership import ROLLBACK_MANAGER
from ..manifests.three_way import merge_patch
from ..text import join_some, mask
from ..wait.goals import Gone, Ready
from ..write.new_kinds import retry_until_served
from ..write.report import RECREATE, Change
from ..write.rollout import delete_stuck_pods
from .consumers import Consumers
from .context import ApplyContext
from .delete import Deleter
from .plan import Planned, in_stages
from .recreate import RUN_WHEN_CREATED, Recreator


class Rollback:
    """Restores the objects that the context's report lists as changed, and deletes those that it lists as created."""

    def __init__(self, context: ApplyContext, consumers: Consumers) -> None:
        self._context = context
        self._consumers = consumers
        self._deleter = Deleter(context)
        self._restored: list[Change] = []
        self._problems: list[str] = []

    def run(self, failure: Failure) -> None:
        """Roll back, wait for the old workloads, and add the outcome to the failure's message and details."""
        context, apply_set, changes = self._context, self._context.apply_set, self._context.report.changes
        if not any(change.changed for change in changes):
            return
        context.session.progress(f"rolling back after {failure.reason}")
        try:
            if apply_set:
                apply_set.check_not_overtaken()
            if context.options.restart_consumers:
                self._consumers.mark([replace(change, before=change.after, after=change.before) for change in changes])
            self._undo(changes)
            context.wait(self._restored, Ready(), self._consumers.restart(self._restored))
            context.wait(self._deleter.deleted, Gone())
        except Failure as second:
            self._problems.append(f"It has not recovered: {' '.join(second.msg.splitlines()[:2])}")
        if apply_set and apply_set.is_new and not self._problems:
            with contextlib.suppress(Failure):
                apply_set.delete()
        context.report.rolled_back = {change.ref for change in (*self._restored, *self._deleter.deleted)}
        outcome = {
            verb: sorted(str(change.ref) for change in undone)
            for verb, undone in (("restored", self._restored), ("removed", self._deleter.deleted))
        }
        done = "; ".join(f"{verb} {join_some(names)}" for verb, names in outcome.items() if names) or "nothing"
        failure.msg = "\n".join(
            filter(None, [failure.msg, f"Rolled back: {done}.", join_some(self._problems, 3, "\n")])
        )
        failure.details["rolled_back"] = {**outcome, "problems": list(map(mask, self._problems))}

    def _undo(self, changes: list[Change]) -> None:
        """Undo as many changes as possible: an object that cannot be restored does not stop the others."""
        updated = {change.ref: change for change in changes if change.before and change.changed}
        staying = [Planned(change.ref, change.before) for change in changes if change.before]
        # In stages, so that the old pods start with the old configuration.
        for planned in itertools.chain(*in_stages(planned for planned in staying if planned.ref in updated)):
            try:
                self._restore(updated[planned.ref])
            except Failure as failure:
                self._problems.append(failure.msg)
        created = [Planned(change.ref, change.after) for change in changes if change.after and not change.before]
        try:
            verdict = self._context.guard.split(created, staying, is_rollback=True)
            self._problems += [f"{ref} is kept: {reason}." for ref, reason in verdict.kept.items()]
            self._deleter.delete_in_stages(verdict.to_delete)
        except Failure as failure:
            self._problems.append(failure.msg)

    def _restore(self, change: Change) -> None:
        """Set back the fields that this task changed, or put back the object that it recreated."""
        ref, before, after, writer = change.ref, object_content(change.before), change.after or {}, self._context.writer
        if change.method == RECREATE:
            if ref.kind in RUN_WHEN_CREATED:
                self._problems.append(f"{ref} is not restored, because that would run the old one again.")
            else:
                recreator = Recreator(writer, self._context.session.warn)
                self._restored.append(recreator.restore(ref, change.before or {}, after))
            return

        def restore() -> Change:
            # The next apply takes over whatever this field manager owns.
            patch = merge_patch(object_content(after), with_empty_maps(before, after))
            return writer.merge(ref, "restore", patch, fieldManager=ROLLBACK_MANAGER, fieldValidation="Strict")

        # The server may take a moment to go back to a restored CRD's schema.
        crds = [done.after or {} for done in self._restored if done.ref.kind == CRD]
        has_new_crd = any(ref.resource in resources_defined_by(crd) for crd in crds)
        self._restored.append(retry_until_served(writer.client, ref, has_new_crd, restore))
        if ref.kind == "StatefulSet":
            delete_stuck_pods(writer, ref)
