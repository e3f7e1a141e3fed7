"""Bring one Helm release to the state that a task asks for."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ..cluster.discovery import resources_defined_by
from ..cluster.session import Session
from ..errors import ApiError, ExternalError, Failure
from ..kube.objects import CRD, NAMESPACE, APIResource, Object, Ref
from ..plan import Action
from ..task import Task
from ..text import abridged, join_some, keep_readable, mask, parse_timestamp
from ..wait.waiter import Waiter
from ..write.plan_entries import report_to_plan
from ..write.report import Change, Report, View
from . import compare, crds
from .chart_files import Chart
from .charts import UnknownRepository, local_chart
from .commands import ReleaseCommands
from .drift import Drift, Findings
from .hooks import hooks_result
from .ignore_drift import IgnoreRule
from .objects import Objects, ReleaseObjects, wait_targets
from .operations import Operations
from .prediction import Prediction
from .rendering import Renderer
from .runner import Helm
from .storage import ReleaseStorage, Revision, objects_in
from .strategies import is_patched_two_way
from .values import Values, values_of

EMPTY_RESULT: dict[str, Any] = {
    "status": {},
    **{key: [] for key in ("differences", "drift", "uncorrected_drift", "differing_crds", "hooks")},
    **{key: [] for key in ("created", "updated", "unchanged", "pruned", "kept")},
}


class Release:
    """One Helm release, to install, upgrade or uninstall."""

    def __init__(self, task: Task, session: Session, helm: Helm) -> None:
        self._params = params = task.params
        self._session, self._helm, self._diff_mode = session, helm, task.diff_mode
        self._storage = ReleaseStorage(session.client, params["release_namespace"], params["release_name"])
        self._objects = ReleaseObjects(session, self._storage)
        self._commands = ReleaseCommands(helm, params)
        self._operations = Operations(session, helm, self._storage, self._commands, params)
        self._rules = [IgnoreRule.from_option(item) for item in params["ignore_drift"] or ()]
        self._report = Report(params, task.diff_mode)
        self._changed = False
        self._revision: Revision | None = None
        self._keys: dict[str, Any] = helm.result_without_run([])
        self._hook_diffs: list[dict[str, Any]] = []
        self._crds_to_create: Objects = {}
        keep_readable([self._storage.namespace, self._storage.name])
        report_to_plan(task, session, self._report, self._storage.namespace)

    @property
    def result(self) -> dict[str, Any]:
        """The task's result so far. It is accurate at any moment, also after a failure."""
        objects = self._report.by_outcome()
        if self._diff_mode and self._hook_diffs:
            objects["diff"] = [*objects.get("diff", ()), *self._hook_diffs]
        status = self._revision.summary(self._params["show_secrets"]) if self._revision else {}
        changed = self._changed or self._operations.journal.changed or objects["changed"]
        return {
            **EMPTY_RESULT,
            **objects,
            **self._keys,
            **self._operations.output,
            "changed": changed,
            "status": status,
        }

    def deploy(self) -> None:
        """Install or upgrade the release, or predict that in check mode.

        If nothing differs from the deployed revision and `force` is off, no revision is made and only drift is handled.
        """
        params, check_mode = self._params, self._session.check_mode
        self._commands.check_version()
        values = values_of(params, self._helm, params["request_timeout"])
        newest = self._read()
        self._check_not_pending(newest)
        if not (chart := self._chart(values)):
            return
        # An interrupted install begins again, because an upgrade would never run the install hooks.
        reinstall = bool(newest and (newest.status == "uninstalled" or newest.is_interrupted_install))
        is_install, number = reinstall or not newest, newest.number + 1 if newest else 1
        # An upgrade merges the reused values by itself.
        in_effect = values.on_top_of(newest.values) if newest and self._commands.reuses(values) else values
        values = in_effect if newest and newest.is_interrupted_install else values
        arguments = partial(self._commands.deploy, chart, values, number, reinstall=reinstall)
        renderer = Renderer(self._session, self._helm, self._storage, arguments, values.stdin)
        self._keys.update(self._helm.result_without_run(arguments()))
        shared = (
            [] if params["skip_crds"] else crds.crds_of(chart, in_effect, self._helm, self._commands, self._session)
        )
        new_resources = self._settle_crds(shared, is_install, renderer)

        is_deployed = newest and newest.status == "deployed"
        is_recovery = newest and (newest.is_pending or newest.is_interrupted_install)
        if newest and is_deployed:
            proposed, error = self._render_for_comparison(newest, renderer)
            own = {ref.path for ref in (*self._objects.of(newest), *self._objects.hooks_of(newest))}
            variations = renderer.variations(own, in_effect)
            found = compare.differences(
                newest, proposed, chart, in_effect.tree, bool(params["post_renderer"]), variations
            )
            self._keys["differences"] = found
            if not (found or params["force"]):
                self._keep_revision(Drift(self._session, self._storage, newest, self._rules, proposed, new_resources))
                return
            if error:
                raise error
        elif is_recovery or check_mode:
            proposed = renderer.render()
        current = self._current(newest, is_install)
        new_namespace = None if newest else self._namespace_to_create()
        if check_mode:
            prediction = Prediction(self._session, self._objects, self._report, params)
            prediction.deploy(current, proposed, is_install, self._drift_to_correct(current), new_resources)
            self._report_created(self._crds_to_create)
            self._note_hooks(current, proposed, "install" if is_install else "upgrade")
            self._changed, self._revision = True, self._revision or proposed
            self._add_to_plan(None if is_install else newest, proposed, new_namespace)
            return
        if newest and is_recovery:
            # Recover only after the rendering, so that a bad chart changes nothing.
            self._operations.recover(newest, proposed)
        self._upgrade(arguments(), values, current, is_install, shared if is_install else [])
        self._add_to_plan(None if is_install else newest, self._revision, new_namespace)

    def remove(self) -> None:
        """Uninstall the release if it exists, or predict that in check mode."""
        params, newest, operations = self._params, self._read(), self._operations
        wait, keep_history = params["wait"], not params["purge"]
        self._keys.update(self._helm.result_without_run(self._commands.uninstall(wait, keep_history)))
        if not newest or (newest.status == "uninstalled" and keep_history):
            return
        if newest.status != "uninstalled":
            self._note_hooks(newest, newest, "delete")
        if not self._session.check_mode:
            with self._reporting():
                operations.output = operations.uninstall(newest, wait, keep_history)
        elif newest.status != "uninstalled":
            _revision, kept = operations.plan_uninstall(newest)
            Prediction(self._session, self._objects, self._report, params).report_deletions(
                operations.journal.leaving({}), kept
            )
        self._changed = True
        self._add_to_plan(newest, None)

    def _namespace_to_create(self) -> Ref | None:
        """Return the namespace that Helm will create outside the release, or None.

        A namespace that cannot be read gives None, since an account that may not read it is unlikely to create it.
        """
        ref = Ref(NAMESPACE, None, self._storage.namespace)
        with contextlib.suppress(ApiError):
            if self._params["create_namespace"] and not self._session.client.get(ref):
                return ref
        return None

    def _add_to_plan(self, old: Revision | None, new: Revision | None, new_namespace: Ref | None = None) -> None:
        """Add the release itself to the plan: as a change if none of its objects changes, and otherwise as a note."""
        if new_namespace:
            self._session.plan.add("create", str(new_namespace))
        before, after = (found.summary(False)["chart"] if found else None for found in (old, new))
        if before and after:
            charts = f"from chart {before} to {after}" if before != after else f"with the same chart, {after}"
            differing = join_some(self._keys.get("differences", []))
            notes = [f"An upgrade {charts}.", *([f"What differs: {differing}."] if differing else [])]
        else:
            notes = [f"An install of chart {after}." if after else f"An uninstall of chart {before}."]
        notes += [f"With the hook {hook}." for hook in self._keys.get("hooks", ())]
        action: Action = "update" if old and new else "create" if new else "delete"
        has_changes = any(change.changed for change in self._report.changes)
        self._session.plan.add("note" if has_changes else action, f"Helm {self._storage}", notes=notes)

    def _add_failure_to_plan(self) -> None:
        """Note in the plan the state in which a failure has left the release. With `atomic`, that is its old state."""
        note = "After the failure, it is not installed."
        if left := self._revision:
            chart = left.summary(False)["chart"]
            note = f"After the failure, revision {left.number} is {left.status}, with chart {chart}."
        undone = ["The failed revision was undone."] if self._operations.journal.is_undoing else []
        self._session.plan.add("note", f"Helm {self._storage}", notes=[*undone, note])

    def _read(self) -> Revision | None:
        self._revision = revision = self._storage.newest()
        if revision:
            self._helm.mask.add_objects([*revision.objects, *revision.hooks])
            self._helm.mask.add_values(revision.values)
        return revision

    def _check_not_pending(self, newest: Revision | None) -> None:
        """Fail if another Helm operation is pending, unless it is older than `recover_pending_after`."""
        if not (newest and newest.is_pending):
            return
        since = newest.body["info"].get("deleted") or newest.body["info"]["last_deployed"]
        began = parse_timestamp(since)
        age, limit = max(time.time() - began.timestamp(), 0), self._params["recover_pending_after"]
        if limit is None or age < limit:
            raise Failure(
                "ReleasePending",
                f"The {self._storage} has been {newest.status} since {began.isoformat()}, for {age:.0f} s. If no Helm "
                "is at work on it, set recover_pending_after to fewer seconds than that.",
            )

    def _chart(self, values: Values) -> Chart | None:
        """Fetch and read the chart. In check mode, return None if Helm does not know its repository."""
        helm = self._helm
        try:
            chart = Chart.read(local_chart(helm, self._params, self._params["insecure_skip_tls_verify"]))
        except UnknownRepository as unknown:
            if not self._session.check_mode:
                raise
            self._session.warn(f"{unknown.msg} A real run fails unless an earlier task adds it.")
            self._session.plan.add("not_checked", f"Helm {self._storage}", notes=[unknown.msg])
            self._changed = True
            return None
        helm.mask.add_public(chart.public_text)
        offline = self._commands.template(str(chart.path), values)
        helm.mask.render = lambda: objects_in(helm.attempt(offline, values.stdin).stdout)
        return chart

    def _current(self, newest: Revision | None, is_install: bool) -> Revision | None:
        """Return the revision whose objects the new revision replaces, if there is one."""
        if not newest or newest.status == "uninstalled":
            return None
        return newest if is_install or newest.status == "deployed" else self._storage.newest("deployed") or newest

    def _settle_crds(self, in_chart: list[Object], is_install: bool, renderer: Renderer) -> frozenset[APIResource]:
        """Upgrade the differing CRDs that Helm would not write, or warn of them.

        Return the kinds that will be new or changed by the time Helm writes the release's objects.
        """
        session, upgrades = self._session, self._params["upgrade_crds"]
        differing = crds.find_differing(session, in_chart, must_know=upgrades)
        by_helm = [crd for crd in differing if is_install and not crd.live]
        others = [crd for crd in differing if crd not in by_helm]
        self._crds_to_create = {crd.ref: crd.desired for crd in by_helm}
        self._keys["differing_crds"] = names = [crd.ref.name for crd in others]
        renderer.expect(coming := crds.resources_of(differing if upgrades else by_helm))
        if others and upgrades:
            # Render first, so that a bad chart changes nothing.
            renderer.render()
            crds.upgrade(session, others, self._report)
        elif others:
            session.warn(
                f"The cluster lacks the chart's version of the CRDs {join_some(names, 20)}. Helm leaves them, and the "
                "server drops the fields that it does not know. Set upgrade_crds to apply them."
            )
        session.discovery.expect(coming if session.check_mode else ())
        return coming

    def _render_for_comparison(self, deployed: Revision, renderer: Renderer) -> tuple[Revision, Failure | None]:
        """Render the chart, and return the rendering with the error that an upgrade would meet, if any.

        A chart may fail because one of the release's objects was deleted. It is then rendered as if the object were
        back, since a run that finds no differences restores it.
        """
        # A CRD among the objects may be gone too, and with it the kinds of others.
        own_kinds = [kind for obj in deployed.objects if obj["kind"] == CRD for kind in resources_defined_by(obj)]
        self._session.discovery.expect(own_kinds)
        try:
            return renderer.render(), None
        except ExternalError as error:
            if not (missing := Drift(self._session, self._storage, deployed, self._rules).correct(None).missing):
                raise
            gone = join_some(sorted(map(str, missing)))
            error.msg += f" The release lacks {gone}, which correct_drift restores if chart and values are unchanged."
            renderer.expect(own_kinds)
            renderer.restore(missing)
            return renderer.render(), error

    def _keep_revision(self, drift: Drift) -> None:
        """Correct the drift of a release that needs no revision, and wait for it."""
        params, session, corrects = self._params, self._session, self._params["correct_drift"]
        drift.check_coverage()
        findings = drift.correct(self._report if corrects else None)
        correctable = sorted(map(str, findings.correctable))
        left = sorted(f"{ref}: {text}" for ref, texts in findings.left.items() for text in texts)
        self._keys.update(drift=sorted({*correctable, *map(str, findings.left)}), uncorrected_drift=left)
        if left:
            session.warn(f"The {self._storage} has drift that is left as it is. {join_some(left, 5, '. ')}.")
        for ref in sorted({*findings.left, *(() if corrects else findings.correctable)}, key=str):
            notes = ["It has drifted, and is left as it is.", *abridged(list(map(mask, findings.left.get(ref, ()))))]
            session.plan.add("not_checked", str(ref), notes=notes)
        if correctable and not corrects:
            session.warn(f"The {self._storage} has drifted, and correct_drift is off: {join_some(correctable)}.")
        expected = {ref: obj for ref, obj in drift.objects.items() if ref not in findings.excused}
        targets = wait_targets(expected, self._helm.version[0], params["wait_for_jobs"])
        if targets and self._commands.waits and not session.check_mode:
            Waiter(session, replace(self._operations.wait_options, missing_for=0)).wait(targets)

    def _upgrade(
        self,
        arguments: list[str],
        values: Values,
        current: Revision | None,
        is_install: bool,
        shared_crds: list[Object],
    ) -> None:
        operations, journal = self._operations, self._operations.journal
        old, drift = journal.include(current), self._drift_to_correct(current)
        good = None if is_install or not self._params["atomic"] else self._storage.newest("deployed", "superseded")
        middlewares = [crds.skip_existing_crds(shared_crds), *([drift.retry_apply_over_edits] if drift else [])]
        is_patched = current and not current.is_server_side
        earlier = drift.correct(None, list(filter(is_patched_two_way, old))) if drift and is_patched else Findings()
        with self._reporting():
            operations.deploy(arguments, values.stdin, is_install, good, *middlewares)
            if deployed := self._storage.newest():
                self._note_hooks(current, deployed, "install" if is_install else "upgrade")
                if is_install:
                    operations.delete_left_over(old, self._objects.of(deployed))
                self._follow_up(deployed, earlier)

    def _follow_up(self, deployed: Revision, earlier: Findings) -> None:
        """Record what the hooks changed, and correct the `earlier` drift that Helm's patches did not overwrite."""
        if not (deployed.ran_post_hooks or earlier.fields):
            return
        drift, report = Drift(self._session, self._storage, deployed, self._rules), Report(self._params, False)
        if deployed.ran_post_hooks:
            drift.note_hook_changes(earlier)
        drift.correct(report, list(drift.objects.keys() & {ref for ref, _path in earlier.fields}))
        for change in report.changes:
            self._operations.journal.add(change)

    def _drift_to_correct(self, current: Revision | None) -> Drift | None:
        return (
            Drift(self._session, self._storage, current, self._rules)
            if current and self._params["correct_drift"]
            else None
        )

    def _note_hooks(self, old: Revision | None, new: Revision, action: str) -> None:
        running = None if self._params["disable_hook"] else action
        self._keys["hooks"], self._hook_diffs = hooks_result(
            self._objects, old, new, running, View.from_options(self._params)
        )

    def _report_created(self, objects: Objects) -> None:
        for ref, obj in objects.items():
            self._report.add(Change(ref, "apply", None, obj))

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """Report what Helm has done, also if it then fails."""

        def report() -> None:
            newest = self._read()
            staying = self._objects.of(newest if newest and newest.status != "uninstalled" else None)
            operations.journal.add_to(self._report, staying, operations.is_settled)
            self._report_created(self._objects.live(self._crds_to_create))

        operations = self._operations
        try:
            yield
        except Failure:
            with contextlib.suppress(Failure):
                if operations.journal.changed:
                    report()
                    self._add_failure_to_plan()
            raise
        report()
