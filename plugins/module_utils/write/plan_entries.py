"""Turn a report's changes to objects into the entries of the task's plan."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..cluster.session import Session
from ..health.rollouts import RESTARTED_AT, replaces_pods
from ..kube.objects import CRD, Object, Ref, dig, uid_of
from ..manifests import config_hash
from ..manifests.compare import json_equal, object_content
from ..manifests.fields import FieldPath, value_at, without_fields
from ..plan import Action
from ..task import Task
from ..text import join_some
from .report import HIDDEN_CHANGE, RECREATE, Change, Report
from .stale_pods import Readers, readers_of

_FOR_CONFIG = "This is for a ConfigMap or Secret that it uses."
# The annotations of a pod template that exist only to restart its pods.
_RESTARTS = {RESTARTED_AT: None, config_hash.ANNOTATION: _FOR_CONFIG, config_hash.VERSION_ANNOTATION: _FOR_CONFIG}
_TEMPLATE_ANNOTATIONS = ("spec", "template", "metadata", "annotations")
_DATA_LOSS_NOTES = {
    ("", "Namespace"): "Everything in it goes with it.",
    ("apiextensions.k8s.io", CRD): "Every object of its kind goes with it.",
    ("", "PersistentVolumeClaim"): "Its data goes with it, unless the volume's reclaim policy is Retain.",
}


def report_to_plan(task: Task, session: Session, report: Report, namespace: str | None = None) -> None:
    """Add the report to the task's plan when the task ends, also if it fails. `namespace` is the task's, if given."""

    entries = _Entries(session, report, namespace, task.diff_mode)

    def add(error: type[BaseException] | None, *_details: object) -> None:
        # Finding the readers costs three lists for each namespace, which a plain run should not pay for.
        if (task.check_mode or task.diff_mode) and not error:
            entries.readers = readers_of(session.client, report.changes)
        entries.add_all()

    task.cleanup.push(add)


class _Entries:
    """Builds the plan entries for the changes in one report. `with_values` shows the values of all changed fields."""

    def __init__(self, session: Session, report: Report, namespace: str | None, with_values: bool) -> None:
        self._target = session.plan
        self._report = report
        self._namespace = namespace
        self._with_values = with_values
        # A plan is passed around, so it hides what the task's own result may show.
        self._view = replace(report.view, show_secrets=False)
        self.readers: dict[Ref, Readers] = {}

    def add_all(self) -> None:
        """Add an entry for each change, restart, kept object and error.

        A change to the ApplySet parent gets an entry only if no object changed.
        """
        report, target = self._report, self._target
        for change in report.changes:
            self._add(change)
        for ref in report.restarted or ():
            target.add("restart", str(ref), notes=[_FOR_CONFIG], new_pods=True)
        for ref, reason in report.kept.items():
            target.add("keep", str(ref), notes=[f"It stays, because {reason}."])
        for error in report.errors:
            target.add("not_checked", error["msg"].partition("\n")[0])
        if report.changed_set and not any(change.changed for change in report.changes):
            target.add("update", f"the record of the set {report.changed_set}")

    def _add(self, change: Change) -> None:
        ref, target = change.ref, self._target
        if change.unchecked and not (change.before and change.changed):
            target.add("not_checked", str(ref), notes=[change.unchecked, *self._namespace_notes(ref)])
        elif not change.changed:
            if change.after and not ref.resource.is_review:
                target.add_unchanged(str(ref))
        elif not change.before:
            self._add_entry("create", change, new_pods=_is_workload(ref), needs=change.needs)
        elif not change.after:
            self._add_entry("delete", change, notes=list(_data_loss_notes(change)), new_pods=_is_workload(ref))
        elif change.method == RECREATE:
            self._add_entry("recreate", change, self._fields(_with_old_uid(change)), new_pods=_is_workload(ref))
        elif _is_workload(ref):
            self._add_rollout(change)
        else:
            self._add_entry("update", change, self._fields(change))

    def _add_rollout(self, change: Change) -> None:
        """Add a workload's update. A new pod template that differs only in a restart annotation is a restart."""
        old, new = (dig(obj, *_TEMPLATE_ANNOTATIONS) or {} for obj in (change.before, change.after))
        restarts = [name for name in _RESTARTS if old.get(name) != new.get(name)]
        before, after = (_without_restarts(obj) for obj in (change.before, change.after))
        has_new_template = not json_equal(dig(before, "spec", "template"), dig(after, "spec", "template"))
        rolls = replaces_pods(after)
        held = "It is paused, partitioned or has the strategy OnDelete, so old pods stay for now."
        if restarts and not has_new_template:
            causes = [cause for name in restarts if (cause := _RESTARTS[name])]
            self._add_entry("restart", change, notes=[*causes[:1], *([] if rolls else [held])], new_pods=rolls)
        rest = replace(change, before=before, after=after)
        if has_new_template:
            has_pods = all(dig(obj, "spec", "replicas") != 0 for obj in (before, after))
            notes = ["Its pods are replaced." if rolls else held] if has_pods else []
            self._add_entry("update", change, self._fields(rest), notes, new_pods=rolls)
        elif rest.changed or not restarts:
            self._add_entry("update", change, self._fields(rest))

    def _add_entry(
        self, action: Action, change: Change, fields: Sequence[str] = (), notes: Sequence[str] = (), **keys: Any
    ) -> None:
        ref, readers = change.ref, self.readers.get(change.ref, Readers())
        remarks = [*self._namespace_notes(ref), *notes, *filter(None, [change.unchecked])]
        if readers.unread:
            remarks.append(
                f"Who uses it is not known, because the {join_some(sorted(readers.unread))} cannot be listed."
            )
        if ref in self._report.rolled_back:
            remarks.append("This was rolled back when the task failed.")
        users = {"stale": sorted(readers.stale), "mounting": sorted(readers.mounting)}
        self._target.add(action, str(ref), fields, remarks, **keys, **users)

    def _fields(self, change: Change) -> list[str]:
        from ..manifests.field_lines import field_lines

        old, new = self._view.sides(change)
        sides = object_content(change.before), object_content(change.after)
        if any(not json_equal(*(value_at(side, path) for side in sides)) for path in self._view.hidden_fields):
            new = {**new, **HIDDEN_CHANGE}
        elif new == HIDDEN_CHANGE:
            return ["metadata.annotations: changed"]  # Those that every diff leaves out.
        return field_lines(old, new, self._with_values)

    def _namespace_notes(self, ref: Ref) -> Iterator[str]:
        if not self._namespace or ref.namespace == self._namespace:
            return
        if ref.namespace:
            yield f"It is outside the task's namespace, {self._namespace}."
        elif (ref.kind, ref.name) != ("Namespace", self._namespace):
            yield f"It is cluster-wide, and so outside the task's namespace, {self._namespace}."


def _is_workload(ref: Ref) -> bool:
    return (ref.group, ref.kind) in config_hash.ROLLING


def _with_old_uid(recreation: Change) -> Change:
    """Return the recreation with the old UID in place of the new, so that the UID does not show as a difference.

    A Job has its UID in its labels and its selector.
    """
    old, new = uid_of(recreation.before), uid_of(recreation.after)
    if not (old and new):
        return recreation
    return replace(recreation, after=json.loads(json.dumps(recreation.after).replace(new, old)))


def _without_restarts(workload: Object | None) -> Object:
    annotations = dig(workload, *_TEMPLATE_ANNOTATIONS) or {}
    paths: list[FieldPath] = [(*_TEMPLATE_ANNOTATIONS, name) for name in _RESTARTS]
    rest: Object = without_fields(workload, paths if annotations.keys() - _RESTARTS.keys() else [_TEMPLATE_ANNOTATIONS])
    return rest


def _data_loss_notes(deletion: Change) -> Iterator[str]:
    if lost := _DATA_LOSS_NOTES.get((deletion.ref.group, deletion.ref.kind)):
        yield lost
    if _is_workload(deletion.ref) and dig(deletion.before, "spec", "volumeClaimTemplates"):
        policy = dig(deletion.before, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
        yield f"Its PersistentVolumeClaims {'go with it' if policy == 'Delete' else 'are kept, with their data'}."
