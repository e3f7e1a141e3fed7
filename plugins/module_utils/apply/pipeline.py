"""Apply a list of manifests: plan, dry-run, write, wait, and then prune or roll back."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Optional

from ..errors import Failure, InvalidManifest
from ..kube import selectors
from ..kube.objects import CRD, Ref, describe, dig, uid_of
from ..manifests import config_hash
from ..manifests.config_hash import CONFIGS, ROLLING
from ..manifests.load import Manifest
from ..manifests.marks import skipped_hook
from ..write.new_kinds import wait_until_established
from ..write.report import Change
from ..write.scale import is_job
from .applier import Applier
from .apply_set import as_member
from .consumers import Consumers
from .context import ApplyContext
from .plan import Planned, Planner, SourceGaps, in_stages

# The dry runs' outcomes, by position in the report.
Previews = dict[Optional[int], Change]


@dataclass(frozen=True)
class ExtraSteps:
    """What a module does between the pipeline's steps, in check mode too."""

    # Called once the dry runs have passed.
    before_writing: Callable[[], None] = lambda: None
    # Called before each stage, with the dry runs of that stage's objects.
    before_stage: Callable[[list[Change]], None] = lambda _previews: None
    # Called in place of the pipeline's own wait.
    wait: Callable[[], None] | None = None


class Pipeline:
    """Applies manifests as the context's options say, and adds each object's change to the context's report."""

    def __init__(self, context: ApplyContext, extra: ExtraSteps = ExtraSteps()) -> None:
        self._context = context
        self._extra = extra
        self._session, self._options, self._report = context.session, context.options, context.report
        self._consumers = Consumers(context)
        self._hooks: list[Ref] = []

    def apply(
        self,
        manifests: list[Manifest],
        gaps: SourceGaps = SourceGaps(),  # noqa: B008 - it is frozen
    ) -> None:
        """Plan, dry-run, write and wait for the manifests, then prune or, after a failure, roll back.

        The options say which of these steps run. `gaps` tells pruning what may be missing from the source.
        """
        context, options, check_mode = self._context, self._options, self._session.check_mode
        with context.using_apply_set():
            plan = self._plan(manifests)
            applier = Applier(context, plan)
            previews = self._preview(applier, plan) if options.dry_run_first or check_mode else {}
            self._extra.before_writing()
            if options.restart_consumers:
                self._consumers.mark(list(previews.values()) or self._preview_for_restarts(applier, plan))
            try:
                self._write(applier, plan, previews)
                (self._extra.wait or self._restart_and_wait)()
            except Failure as failure:
                self._point_out_old_job(failure)
                positions = {planned.ref: planned.position for planned in plan}
                for change in context.writer.interrupted:
                    self._report.add(change, positions[change.ref])
                if options.rollback_on_failure and not check_mode:
                    from .rollback import Rollback

                    Rollback(context, self._consumers).run(failure)
                if not check_mode:
                    self._consumers.save_marks(self._report.changes)
                raise
            if context.apply_set and options.prune:
                from .prune import prune

                prune(context, context.apply_set, gaps, self._hooks)

    def _restart_and_wait(self) -> None:
        self._context.wait(self._report.changes, self._options.goal, self._consumers.restart(self._report.changes))

    def _plan(self, manifests: list[Manifest]) -> list[Planned]:
        """Resolve the manifests that the label selector lets through, and add the ApplySet label and config hashes."""
        options, apply_set, plan = self._options, self._context.apply_set, []
        planner = Planner(self._session, manifests, options.append_hash)
        seen: dict[Hashable, str] = {}
        for manifest, position in [(manifest, self._report.next_position()) for manifest in manifests]:
            if not selectors.matches(options.label_selector, manifest.obj):
                self._report.skip(position, f"{manifest.origin}: filtered out by label_selectors.")
                continue
            if events := skipped_hook(manifest.obj):
                self._skip_hook(planner, manifest, position, events)
                continue
            with self._context.handling_errors(position, manifest.location):
                plan.append(planner.plan(manifest, position, self._session.check_mode, options.verbatim))
                ref = plan[-1].ref
                # Two writes of one object in the same stage would race.
                if options.staged and ref.identity in seen:
                    raise InvalidManifest(manifest.origin, f"{ref} is also in {seen[ref.identity]}. Keep one of them.")
                if apply_set and ref.identity == apply_set.ref.identity:
                    raise InvalidManifest(manifest.origin, f"{ref} is the set's own record.")
                seen[ref.identity] = manifest.origin
        objects = [as_member(planned.obj, apply_set.id) if apply_set else planned.obj for planned in plan]
        if options.restart_on_config_change:
            objects = config_hash.with_config_hashes(objects)
        return [replace(planned, obj=obj) for planned, obj in zip(plan, objects)]

    def _skip_hook(self, planner: Planner, manifest: Manifest, position: int, events: str) -> None:
        """Leave out a rendered chart's hook. If an earlier run wrote it, it is not pruned while the source has it."""
        title = describe(manifest.obj["kind"], None, manifest.obj["metadata"].get("name") or manifest.origin)
        self._session.warn(msg := f"{title} is not applied, because it is a Helm hook for {events}.")
        self._report.skip(position, msg)
        with contextlib.suppress(Failure):
            self._hooks.append(planner.plan(manifest, position).ref)

    def _preview(self, applier: Applier, plan: list[Planned]) -> Previews:
        """Dry-run every object. CRDs go first, so that the applier knows which schemas are about to change."""
        previews: Previews = {}

        def preview(planned: Planned) -> None:
            previews[planned.position] = change = applier.preview(planned)
            # This is check mode. A real run would have written the object even if a later one then fails.
            if not self._options.dry_run_first:
                self._add(planned, change)

        applier.read_ahead(plan)
        self._context.for_each([planned for planned in plan if planned.ref.kind == CRD], preview)
        self._context.for_each([planned for planned in plan if planned.ref.kind != CRD], preview)
        return previews

    def _preview_for_restarts(self, applier: Applier, plan: list[Planned]) -> list[Change]:
        """Dry-run only the ConfigMaps, Secrets and workloads, to learn which workloads will need a restart."""
        changes = []
        for planned in (planned for planned in plan if (planned.ref.group, planned.ref.kind) in (*CONFIGS, *ROLLING)):
            try:
                changes.append(applier.preview(planned))
            except Failure:
                # The write reports what is wrong with it, unless an earlier object of the task mends that.
                changes.append(Change(planned.ref, "", self._session.client.get(planned.ref), planned.obj))
        return changes

    def _write(self, applier: Applier, plan: list[Planned], previews: Previews) -> None:
        """Add the objects to the ApplySet and write them. Check mode reports their previews instead."""
        context = self._context

        def write(planned: Planned) -> None:
            preview = previews.pop(planned.position, None)
            if not self._session.check_mode:
                self._add(planned, change := applier.write(planned, preview))
                wait_until_established(self._session.client, change)
            elif preview:
                self._add(planned, preview)

        home, rest = context.split_off_parent_namespace(plan)
        coming = list(previews.values())
        context.for_each(home, write)
        if context.apply_set:
            context.apply_set.begin(coming)
        # So that each preview is freed once its object is written.
        del coming
        for stage in in_stages(rest, keep_order=not self._options.staged):
            self._extra.before_stage([previews[planned.position] for planned in stage if planned.position in previews])
            context.for_each(stage, write)

    def _add(self, planned: Planned, change: Change) -> None:
        """Put a change in the report, with a warning if `state: patched` found nothing to patch."""
        if not (self._options.may_create or change.before):
            warning = f"{planned.ref} does not exist, and state: patched does not create it."
            change = replace(change, after=None, warning=warning, unchecked="It does not exist, so it is not patched.")
            self._session.warn(change.warning)
        self._report.add(change, planned.position)

    def _point_out_old_job(self, failure: Failure) -> None:
        """If the wait failed on a Job that had failed before this task, say so in the message."""
        from ..health.check import health_of
        from ..wait.diagnosis import ObjectFailed

        failed = uid_of(failure.obj) if isinstance(failure, ObjectFailed) else None
        for ref, before in ((change.ref, change.before) for change in self._report.changes if is_job(change.ref)):
            if before and uid_of(before) == failed and health_of(before).state == "failed":
                failure.msg += (
                    f"\n{ref} is old: it was created at {dig(before, 'metadata', 'creationTimestamp')} "
                    "and had failed before this task, which does not run it again. Run it with job_run, or delete it."
                )
