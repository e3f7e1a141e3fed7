"""The steps of every task that writes manifests: plan, dry-run, write, wait, prune, and roll back on failure."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

from ..cluster.session import Session
from ..errors import Failure, InvalidArguments, InvalidManifest, UnknownKind, WrongVersion
from ..health.check import health_of
from ..kube import selectors
from ..kube.objects import CRD, Object, Ref, dig, uid_of
from ..manifests import config_hash
from ..manifests.load import Manifest
from ..parallel import in_parallel
from ..text import mask, some
from ..wait.goals import Goal, Gone, Ready
from ..write.report import Change, Report, error_of
from ..write.scale import is_job
from ..write.waiting import wait_for_changes, wait_until_established
from ..write.writer import FOREGROUND, Writer
from .applier import Applier
from .apply_set import ApplySet, as_member, overtaken
from .consumers import Consumers, is_config
from .options import ApplyOptions
from .plan import Planned, Planner, in_stages, is_custom_resource, is_namespace_of, is_workload
from .prune import DeletionGuard
from .rollback import Rollback


class Pipeline:
    def __init__(self, session: Session, options: ApplyOptions, report: Report) -> None:
        self._session = session
        self._options = options
        self._report = report
        self._writer = Writer(session.client, session.check_mode)
        self._set = None if options.set_name is None else ApplySet(session, options.namespace, options.set_name)
        self._guard = DeletionGuard(session, options.prune_data, self._set.id if self._set else None)
        self._consumers = None
        if options.restart_consumers:
            report.restarted = []
            self._consumers = Consumers(session, report.restarted)

    def is_member(self, obj: Object) -> bool:
        return self._set is not None and self._set.has(obj)

    def has_record(self) -> bool:
        return self._set is not None and self._set.read()

    def apply(
        self,
        manifests: list[Manifest],
        before_writing: Callable[[], None] = lambda: None,
        empty_sources: Sequence[str] = (),
    ) -> None:
        """`before_writing` is called once the server has accepted the dry runs, in check mode too."""
        options, check_mode = self._options, self._session.check_mode
        if not manifests and options.as_release:
            if options.prune:
                msg = "The source has no objects, so nothing is pruned. To remove the set, use state: absent."
                raise Failure("EmptySource", msg)
            self._session.warn("The source has no objects.")
            return
        with self._using_the_record():
            plan = self._plan(manifests)
            applier = Applier(self._session, options, self._writer, plan)
            previews = self._preview(applier, plan) if options.as_release or check_mode else {}
            before_writing()
            self._mark_consumers(applier, plan, previews)
            try:
                self._write(applier, plan, previews)
                self._wait(self._report.changes, options.goal, self._restart_consumers(self._report.changes))
            except Failure as failure:
                self._point_out_old_jobs(failure)
                self._report_interrupted_writes(plan)
                if options.rollback_on_failure and not check_mode:
                    self._roll_back(failure)
                raise
            if self._set and options.prune:
                self._prune(self._set, empty_sources)

    def delete(self, manifests: list[Manifest]) -> None:
        """Delete the set's members, or without a set the objects of the manifests."""
        with self._using_the_record() as has_record:
            if self._set and not has_record:
                self._session.warn(f"Nothing to delete: there is no set {self._set.name} in {self._set.ref.namespace}.")
            plan = self._set.members() if self._set else self._plan_deletion(manifests)
            if self._options.as_release:
                plan, self._report.kept = self._guard.split(plan if self._set else self._existing(plan), [])
            self._delete_and_wait(plan, [])

    @contextlib.contextmanager
    def _using_the_record(self) -> Iterator[bool]:
        try:
            yield bool(self._set and self._set.read())
        finally:
            if self._set:
                with contextlib.suppress(Failure):
                    self._set.end()
            self._report.record_changed = bool(self._set and self._set.changed)

    def _plan(self, manifests: list[Manifest]) -> list[Planned]:
        options, plan = self._options, []
        planner = Planner(self._session, manifests, options.append_hash)
        for manifest, position in [(manifest, self._report.next_position()) for manifest in manifests]:
            if options.as_release and manifest.obj["metadata"].get("name") is None:
                raise InvalidManifest(manifest.origin, f"the {manifest.obj['kind']} has no name, which an apply needs.")
            if not selectors.matches(options.label_selector, manifest.obj):
                self._report.skip(position, f"{manifest.origin}: filtered out by label_selectors.")
                continue
            with self._handling_errors(position, manifest.origin):
                plan.append(planner.plan(manifest, position, assume_custom_kinds=self._session.check_mode))
        if options.as_release:
            self._check_unique(plan)
        objects = [as_member(planned.obj, self._set.id) if self._set else planned.obj for planned in plan]
        if options.restart_on_config_change:
            objects = config_hash.stamped(objects)
        return [replace(planned, obj=obj) for planned, obj in zip(plan, objects)]

    def _check_unique(self, plan: list[Planned]) -> None:
        seen: dict[Hashable, Planned] = {}
        for planned in plan:
            if (first := seen.setdefault(planned.ref.identity, planned)) is not planned:
                raise InvalidManifest(planned.origin, f"{planned.ref} is also in {first.origin}. Keep one of them.")
            if self._set and planned.ref.identity == self._set.ref.identity:
                raise InvalidManifest(planned.origin, f"{planned.ref} is the set's own record.")

    def _preview(self, applier: Applier, plan: list[Planned]) -> dict[int | None, Change]:
        """By position. CRDs come first, since the server cannot try an object against a schema that is to change."""
        previews: dict[int | None, Change] = {}

        def preview(planned: Planned) -> None:
            previews[planned.position] = change = applier.preview(planned)
            if not self._options.as_release:
                self._add(planned, change)

        applier.read_ahead(plan)
        self._for_each([planned for planned in plan if planned.ref.kind == CRD], preview)
        self._for_each([planned for planned in plan if planned.ref.kind != CRD], preview)
        return previews

    def _write(self, applier: Applier, plan: list[Planned], previews: dict[int | None, Change]) -> None:
        check_mode = self._session.check_mode

        def write(planned: Planned) -> None:
            preview = previews.pop(planned.position, None)
            if not check_mode:
                self._add(planned, change := applier.write(planned, preview))
                wait_until_established(self._session.client, change)
            elif preview:
                self._add(planned, preview)

        home, rest = self._split_off_the_records_namespace(plan)
        coming = list(previews.values())
        self._for_each(home, write)
        if self._set:
            self._set.begin(coming)
        # So that each preview is freed once its object is written.
        del coming
        for stage in in_stages(rest, keep_order=not self._options.as_release):
            self._for_each(stage, write)

    def _add(self, planned: Planned, change: Change) -> None:
        if not (self._options.may_create or change.before):
            change = replace(
                change, after=None, warning=f"{planned.ref} does not exist, and state: patched does not create it."
            )
            self._session.warn(change.warning)
        self._report.add(change, planned.position)

    def _report_interrupted_writes(self, plan: list[Planned]) -> None:
        positions = {planned.ref: planned.position for planned in plan}
        for change in self._writer.interrupted:
            self._report.add(change, positions[change.ref])

    def _mark_consumers(self, applier: Applier, plan: list[Planned], previews: dict[int | None, Change]) -> None:
        if not self._consumers:
            return
        coming = list(previews.values())
        if not (self._options.as_release or self._session.check_mode):
            for planned in (planned for planned in plan if is_config(planned.ref)):
                # Whatever is wrong with it, the write reports, unless an earlier object of the task mends it.
                try:
                    coming.append(applier.preview(planned))
                except Failure:
                    live = self._session.client.get(planned.ref)
                    coming.append(Change(planned.ref, "", live, planned.obj))
        self._consumers.mark(coming)

    def _restart_consumers(self, written: list[Change]) -> list[Change]:
        return self._consumers.restart(written, in_order=not self._options.as_release) if self._consumers else []

    def _point_out_old_jobs(self, failure: Failure) -> None:
        for change in self._report.changes:
            is_old = is_job(change.ref) and change.before and uid_of(change.before) == uid_of(change.after)
            if is_old and health_of(change.before or {}).state == "failed" and f"{change.ref} failed" in failure.msg:
                failure.msg += (
                    f"\n{change.ref} is old: it was created at {dig(change.before, 'metadata', 'creationTimestamp')} "
                    "and had failed before this task, which does not run it again. Run it with job_run, or delete it."
                )

    def _wait(self, changes: list[Change], goal: Goal, restarted: Sequence[Change] = ()) -> None:
        try:
            if self._options.wait:
                wait_for_changes(self._session, self._report, goal, self._options.wait_options, changes, restarted)
        except Failure as failure:
            if not self._options.continue_on_error:
                raise
            self._session.warn(failure.msg)
            self._report.wait_error = {**failure.details, **error_of(failure)}

    def _prune(self, members: ApplySet, empty_sources: Sequence[str]) -> None:
        if members.is_new:
            members.check_not_overtaken()
            return
        applied = [Planned(change.ref, change.after or {}) for change in self._report.changes]
        found = members.members()
        self._check_none_is_missing(members, applied, found)
        # By UID too, because one object can be served in two API groups.
        desired = {key for planned in applied for key in (planned.ref.identity, uid_of(planned.obj))}
        gone = {
            uid_of(member.obj): member for member in found if not {member.ref.identity, uid_of(member.obj)} & desired
        }
        to_delete, self._report.kept = self._guard.split(list(gone.values()), [*applied, Planned(members.ref, {})])
        if to_delete and empty_sources:
            pruned = some([str(planned.ref) for planned in to_delete])
            self._session.warn(
                f"Pruning {pruned}, while {some(empty_sources)} has no objects. Check that it is meant to be empty."
            )
        self._delete_and_wait(to_delete, [planned.ref for planned in applied])

    def _check_none_is_missing(self, members: ApplySet, applied: list[Planned], found: list[Planned]) -> None:
        """A run that this one has overtaken may have been pruning just then. A finished Job may go by itself."""
        if members.has_new_source and not self._session.check_mode:
            listed = {member.ref.identity for member in found}
            unlisted = [
                planned for planned in applied if planned.ref.identity not in listed and planned.ref.kind != "Job"
            ]
            if len(self._existing(unlisted)) < len(unlisted):
                raise overtaken(members.name)

    def _plan_deletion(self, manifests: list[Manifest]) -> list[Planned]:
        planner, plan = Planner(self._session, manifests, self._options.append_hash), []
        for manifest in manifests:
            by_name = manifest.obj["metadata"].get("name") is not None or self._options.as_release
            position = self._report.next_position()
            with self._handling_errors(position, manifest.origin):
                try:
                    plan += [planner.plan(manifest, position)] if by_name else self._selected(manifest.obj)
                except WrongVersion:
                    raise
                except UnknownKind as unknown:
                    self._session.warn(f"Nothing to delete. {unknown.msg}")
                    self._report.skip(position, unknown.msg, method="delete")
        return plan

    def _selected(self, obj: Object) -> list[Planned]:
        """The objects that a nameless manifest stands for, which take over its position."""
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
        found = in_parallel(self._session.client.get, [planned.ref for planned in plan])
        return [replace(planned, obj=live) for planned, live in zip(plan, found) if live]

    def _delete_and_wait(self, plan: list[Planned], staying: list[Ref]) -> None:
        deleted: list[Change] = []
        if self._set and plan:
            self._set.check_not_overtaken()
        plan = [replace(planned, position=planned.position or self._report.next_position()) for planned in plan]
        self._delete(plan, deleted, self._report)
        if self._set:
            self._set.finish([*staying, *self._report.kept])
        self._wait(deleted, Gone())

    def _delete(self, plan: list[Planned], deleted: list[Change], report: Report | None = None) -> None:
        options = self._options

        def delete(planned: Planned) -> None:
            def is_meant(live: Object) -> bool:
                is_same = not options.as_release or uid_of(live) == uid_of(planned.obj)
                return (
                    is_same
                    and (not self._set or self._set.has(live))
                    and selectors.matches(options.label_selector, live)
                )

            foreground = FOREGROUND if options.foreground_deletion and planned.ref.group in ("apps", "batch") else {}
            change = self._writer.delete(planned.ref, {**foreground, **options.delete_options}, is_meant)
            if not change.before or is_meant(change.before):
                deleted.append(change)
                if report:
                    report.add(change, planned.position)
            elif report and planned.position and options.label_selector:
                report.skip(planned.position, f"{planned.ref}: filtered out by label_selectors.", method="delete")

        home, rest = self._split_off_the_records_namespace(plan)
        stages = [*in_stages(rest, keep_order=not options.as_release, deleting=True), home]
        for number, stage in enumerate(stages, 1):
            self._for_each(stage, delete)
            if stage and is_custom_resource(stage[0].ref):
                self._wait_for_finalizers(deleted, list(itertools.chain(*stages[number:])))

    def _wait_for_finalizers(self, deleted: list[Change], following: list[Planned]) -> None:
        """What is still to be deleted may be the operator that has to remove them."""
        held = [
            change
            for change in deleted
            if is_custom_resource(change.ref) and dig(change.before, "metadata", "finalizers")
        ]
        if held and any(self._options.wait or is_workload(planned.ref) for planned in following):
            try:
                wait_for_changes(self._session, Report({}, False), Gone(), self._options.wait_options, held)
            except Failure as failure:
                if not self._options.continue_on_error:
                    spared = some([str(planned.ref) for planned in following])
                    failure.msg += f"\nNot deleted, as its operator may need them: {spared}."
                    raise
                self._session.warn(failure.msg)

    def _split_off_the_records_namespace(self, plan: list[Planned]) -> tuple[list[Planned], list[Planned]]:
        """It is written before the record and deleted after all else, because the record must outlive the members."""
        home = [planned for planned in plan if self._set and is_namespace_of(planned.ref, self._set.ref)]
        return home, [planned for planned in plan if planned not in home]

    def _roll_back(self, failure: Failure) -> None:
        if not any(change.changed for change in self._report.changes):
            return
        self._session.progress(f"rolling back after {failure.reason}")
        rollback = Rollback(self._session, self._guard, self._delete)
        try:
            if self._set:
                self._set.check_not_overtaken()
            if self._consumers:
                self._consumers.mark(
                    [replace(change, before=change.after, after=change.before) for change in self._report.changes]
                )
            rollback.undo(self._report.changes)
            self._wait(rollback.restored, Ready(), self._restart_consumers(rollback.restored))
            self._wait(rollback.removed, Gone())
        except Failure as second:
            rollback.problems.append(f"It has not recovered: {' '.join(second.msg.splitlines()[:2])}")
        if self._set and self._set.is_new and not rollback.problems:
            with contextlib.suppress(Failure):
                self._set.delete()
        failure.msg = f"{failure.msg}\n{rollback.summary()}"
        failure.details["rolled_back"] = {
            "restored": sorted(str(change.ref) for change in rollback.restored),
            "removed": sorted(str(change.ref) for change in rollback.removed),
            "problems": list(map(mask, rollback.problems)),
        }

    def _for_each(self, plan: list[Planned], step: Callable[[Planned], None]) -> None:
        def handling_errors(planned: Planned) -> None:
            with self._handling_errors(planned.position, planned.origin):
                step(planned)

        if self._options.as_release:
            in_parallel(handling_errors, plan)
        else:
            for planned in plan:
                handling_errors(planned)

    @contextlib.contextmanager
    def _handling_errors(self, position: int | None, origin: str) -> Iterator[None]:
        """A failure names its file and line. With continue_on_error, it becomes its object's result."""
        try:
            yield
        except Failure as failure:
            if origin not in ("definition", "options") and not isinstance(failure, InvalidManifest):
                failure.msg = f"{origin}: {failure.msg}"
            if not (self._options.continue_on_error and position) or isinstance(failure, InvalidArguments):
                raise
            self._session.warn(failure.msg)
            self._report.add_error(position, failure)
