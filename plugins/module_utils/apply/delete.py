"""Delete the objects of a list of manifests, or the members of an ApplySet."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

from ..errors import Failure, InvalidArguments, NotInstalled
from ..kube import selectors
from ..kube.objects import Object, Ref, dig, uid_of
from ..manifests.load import Manifest
from ..manifests.marks import keep_mark
from ..parallel import in_parallel
from ..text import join_some
from ..wait.goals import Gone
from ..write.report import Change, Report
from ..write.waiting import wait_for_changes
from ..write.writer import FOREGROUND
from .context import ApplyContext
from .guard import Verdict
from .plan import Planned, Planner, first_deleted_with, in_stages, is_custom_resource, is_workload

# A check that is called with the objects to delete, before the first of them is deleted.
Check = Callable[[list[Planned]], None]


class Deleter:
    """Deletes objects in the reverse of the order in which they are written. `deleted` has the changes so far."""

    def __init__(self, context: ApplyContext) -> None:
        self._context = context
        self._session, self._options, self._report = context.session, context.options, context.report
        self._set = context.apply_set
        self.deleted: list[Change] = []

    def delete(self, manifests: list[Manifest]) -> None:
        """Carry out `state: absent`: delete the ApplySet's members or, without an ApplySet, the manifests' objects."""
        with self._context.using_apply_set() as exists:
            if self._set and not exists:
                self._session.warn(f"Nothing to delete: there is no set {self._set.name} in {self._set.ref.namespace}.")
            plan = self._set.members() if self._set else self._plan(manifests)
            self.delete_and_wait(self._existing(plan) if self._options.protect_data and not self._set else plan, [])

    def delete_and_wait(self, plan: list[Planned], staying: list[Planned], check: Check = lambda _plan: None) -> None:
        """Delete what the guard and `check` let through, shrink the ApplySet to the rest, and wait if asked to."""
        context, apply_set, verdict = self._context, self._set, Verdict(plan)
        if self._options.protect_data:
            parent = [Planned(apply_set.ref, {})] if apply_set and staying else []
            verdict = context.guard.split(plan, [*staying, *parent])
        self._report.kept = dict(verdict.kept)
        check(verdict.to_delete)
        if apply_set and (verdict.to_delete or verdict.shared):
            apply_set.check_not_overtaken()
            for ref, set_id in verdict.shared.items():
                apply_set.hand_over(ref, set_id)
        plan = [replace(item, position=item.position or self._report.next_position()) for item in verdict.to_delete]
        self.delete_in_stages(plan)
        if apply_set:
            kept = [ref for ref in verdict.kept if ref not in verdict.shared]
            apply_set.finish([*(planned.ref for planned in staying), *kept])
        context.wait(self.deleted, Gone())

    def delete_in_stages(self, plan: list[Planned]) -> None:
        """Delete the objects, and report those that have a position in the report."""
        home, rest = self._context.split_off_parent_namespace(plan)
        stages = [*in_stages(rest, keep_order=not self._options.staged, deleting=True), home]
        for number, stage in enumerate(stages, 1):
            self._context.for_each(stage, self._delete)
            if stage and is_custom_resource(stage[0].ref):
                self._wait_for_finalizers(list(itertools.chain(*stages[number:])))

    def _plan(self, manifests: list[Manifest]) -> list[Planned]:
        """Resolve the manifests to delete. A kind that is not installed is skipped with a warning."""
        planner, plan = Planner(self._session, manifests, self._options.append_hash), []
        for manifest in manifests:
            is_named, position = manifest.obj["metadata"].get("name") is not None, self._report.next_position()
            with self._context.handling_errors(position, manifest.location):
                try:
                    plan += (
                        [planner.plan(manifest, position, verbatim=True)] if is_named else self._selected(manifest.obj)
                    )
                except NotInstalled as unknown:
                    self._session.warn(f"Nothing to delete. {unknown.msg}")
                    self._report.skip(position, unknown.msg, method="delete")
        return plan

    def _selected(self, obj: Object) -> list[Planned]:
        """List the objects that a manifest without a name selects. They take over its position in the report."""
        namespace, selector = obj["metadata"].get("namespace"), self._options.label_selector
        if not (selector or self._options.delete_all):
            raise InvalidArguments(f"Say which {obj['kind']} to delete: give name, label_selectors or delete_all.")
        resource = self._session.discovery.resolve(obj["kind"], obj.get("apiVersion"))
        if resource.namespaced and namespace is None:
            raise InvalidArguments(
                f"Deleting {resource.plural} by label_selectors or delete_all needs an explicit namespace."
            )
        listing = self._session.client.list(resource, namespace, selector, metadata_only=True)
        self._report.size -= 1
        return [
            Planned(Ref.of(resource, found), found, position=self._report.next_position()) for found in listing.objects
        ]

    def _existing(self, plan: list[Planned]) -> list[Planned]:
        """Return the planned objects that exist, each with its live object in place of its manifest."""
        found = in_parallel(self._session.client.get, [planned.ref for planned in plan])
        return [replace(planned, obj=live) for planned, live in zip(plan, found) if live]

    def _delete(self, planned: Planned) -> None:
        """Delete one object, provided that it still is the one that was selected."""
        options = self._options
        if inside := first_deleted_with(planned.ref, self._report.kept):
            self._keep(planned, f"{inside} would go with it")
            return

        def is_selected(live: Object) -> bool:
            # The guard checked the object with this UID for data, not a later object of the same name.
            is_checked = not options.protect_data or uid_of(live) == uid_of(planned.obj)
            is_member = not self._set or self._set.has(live)
            is_wanted = is_checked and is_member and selectors.matches(options.label_selector, live)
            return is_wanted and not keep_mark(live)

        foreground = FOREGROUND if options.foreground_deletion and planned.ref.group in ("apps", "batch") else {}
        change = self._context.writer.delete(planned.ref, {**foreground, **options.delete_options}, is_selected)
        if not change.before or is_selected(change.before):
            self.deleted.append(change)
            if planned.position:
                self._report.add(change, planned.position)
        elif (mark := keep_mark(change.before)) and selectors.matches(options.label_selector, change.before):
            self._keep(planned, f"it is marked with {mark}. Remove that to delete it")
        elif planned.position and options.label_selector:
            self._report.skip(planned.position, f"{planned.ref}: filtered out by label_selectors.", method="delete")

    def _keep(self, planned: Planned, reason: str) -> None:
        self._session.warn(msg := f"{planned.ref} is kept: {reason}.")
        self._report.kept[planned.ref] = reason
        if planned.position:
            self._report.skip(planned.position, msg, method="delete")

    def _wait_for_finalizers(self, following: list[Planned]) -> None:
        """Wait until the deleted custom resources are gone, since their operator may be among the following objects."""
        held = [
            change
            for change in self.deleted
            if is_custom_resource(change.ref) and dig(change.before, "metadata", "finalizers")
        ]
        if held and any(self._options.wait or is_workload(planned.ref) for planned in following):
            try:
                wait_for_changes(self._session, Report({}, False), Gone(), self._options.wait_options, held)
            except Failure as failure:
                if not self._options.continue_on_error:
                    spared = join_some([str(planned.ref) for planned in following])
                    failure.msg += f"\nNot deleted, as its operator may need them: {spared}."
                    raise
                self._session.warn(failure.msg)
