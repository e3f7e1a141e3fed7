"""A release's objects in the cluster: what an upgrade would do to them, what it did, and their drift."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from ansible.module_utils.common.dict_transformations import dict_merge

from ..apply.context import ApplyContext
from ..apply.options import ApplyOptions
from ..apply.pipeline import Pipeline
from ..apply.recreate import RUN_WHEN_CREATED
from ..cluster.session import Session
from ..errors import ApiError, UnknownKind
from ..kube.messages import APPLY_CONFLICT
from ..kube.objects import Object, Ref, dig, group_and_kind, is_terminating
from ..manifests.fields import ABSENT, with_item
from ..manifests.load import Manifest, with_checked_data
from ..manifests.marks import HELM_POLICY
from ..manifests.ownership import HELM_MANAGER, HELM_NAMESPACE, HELM_RELEASE
from ..parallel import in_parallel
from ..wait.options import WaitOptions
from ..write.report import Change, Report
from ..write.scale import is_autoscaled
from ..write.server_side import ServerSideApply
from ..write.special_cases import Adjustment
from ..write.strategies import ClientSideApply, Strategy, is_invalid, patch_without_clashes
from ..write.writer import Attempt
from .compare import without_nulls
from .storage import ReleaseStorage, Revision

Objects = dict[Ref, Object]


@dataclass(frozen=True)
class _HelmThreeWay(ClientSideApply):
    """As Helm 3 writes. The previous manifest takes the place of the last-applied annotation."""

    previous: dict[Hashable, Object] = field(default_factory=dict)
    take_over: bool = False

    @property
    def keeps_undeclared(self) -> bool:
        """Without `take_over` this predicts Helm's own write, which keeps nothing."""
        return self.take_over

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        def send(trial: Attempt, patch: Object) -> Object:
            return trial.patch(patch, **self.query)

        try:
            return super().update(attempt, desired, adjustments)
        except ApiError as error:
            outcome = self._outcome(desired, attempt.existing(), adjustments)
            patch = self.take_over and is_invalid(error) and patch_without_clashes(attempt, outcome, desired, send)
            if not patch:
                raise
        return send(attempt, patch)

    def _with_record(self, desired: Object, live: Object | None) -> Object:
        return desired

    def _last_applied(self, live: Object) -> Object:
        return self.previous.get(_identity(live), {})


class _HelmServerSide(ServerSideApply):
    """As Helm 4 writes, under its name, so that its next apply meets no conflict."""

    @property
    def keeps_undeclared(self) -> bool:
        """Without `take_over` this predicts Helm's own write, which keeps nothing."""
        return self.take_over

    def is_no_op(self, live: Object, predicted: Object) -> bool:
        return Strategy.is_no_op(self, live, predicted)


class ReleaseObjects:
    """Compares the manifests of a release's revisions with the live objects, and corrects drift."""

    def __init__(self, session: Session, storage: ReleaseStorage) -> None:
        self._session = session
        self._storage = storage

    def of(self, revision: Revision | None) -> Objects:
        """As Helm sends them. Those of a kind that the cluster lacks are left out."""
        found = {}
        for obj in self._manifests(revision):
            with contextlib.suppress(UnknownKind):
                resource = self._session.discovery.resolve(obj["kind"], obj.get("apiVersion"))
                found[self._session.client.ref(resource, obj["metadata"]["namespace"], obj["metadata"]["name"])] = obj
        return found

    def live(self, refs: list[Ref]) -> Objects:
        found = in_parallel(self._session.client.get, refs)
        return {ref: obj for ref, obj in zip(refs, found) if obj and not is_terminating(obj)}

    def report_changes(self, before: Objects, revision: Revision | None, report: Report) -> None:
        """Compare with the objects as they are now that Helm has run."""
        self._session.discovery.forget()
        desired, old = list(self.of(revision)), {ref.identity: obj for ref, obj in before.items()}
        staying = {ref.identity for ref in desired}
        dropped = [ref for ref in before if ref.identity not in staying]
        after = self.live([*desired, *dropped])
        report.kept = [ref for ref in dropped if is_kept(after.get(ref))]
        for ref in (*desired, *dropped):
            if (ref.identity in old or ref in after) and ref not in report.kept:
                report.add(Change(ref, "apply", old.get(ref.identity), after.get(ref)))

    def predict(
        self,
        current: Revision | None,
        proposed: Revision | None,
        report: Report,
        force_conflicts: bool,
        creates_namespace: bool,
    ) -> None:
        """Dry-run the proposed revision's objects, and report those that Helm would delete or keep."""
        old, new = self.of(current), self._manifests(proposed)
        if proposed and new:
            previous: dict[Hashable, Object] = {ref.identity: obj for ref, obj in old.items()}
            strategy = _strategy(proposed, previous, force_conflicts, take_over=False)
            _apply(self._session, strategy, new, report, self._storage.namespace if creates_namespace else None)
        staying = {ref.identity for ref in self.of(proposed)}
        for ref, obj in self.live([ref for ref in old if ref.identity not in staying]).items():
            if is_kept(obj):
                report.kept.append(ref)
            else:
                report.add(Change(ref, "delete", obj, None))

    def correct_drift(self, revision: Revision, report: Report, dry_run: bool) -> None:
        """Write the stored manifest again, where the cluster differs from it."""
        objects = self.of(revision)
        if unknown := {obj["kind"] for obj in revision.objects} - {ref.kind for ref in objects}:
            self._session.warn(f"The cluster does not serve {', '.join(sorted(unknown))} of {self._storage}.")
        live = self.live(list(objects))
        desired = [self._to_restore(ref, obj, live.get(ref)) for ref, obj in objects.items()]
        if any(desired):
            strategy = _strategy(revision, {}, force_conflicts=True, take_over=True)
            _apply(replace(self._session, check_mode=dry_run), strategy, list(filter(None, desired)), report)

    def _to_restore(self, ref: Ref, obj: Object, live: Object | None) -> Object | None:
        # Creating it would run it again, and a finished one may remove itself.
        if ref.kind in RUN_WHEN_CREATED and not live:
            return None
        owner = [dig(live, "metadata", "annotations", key) for key in (HELM_NAMESPACE, HELM_RELEASE)]
        if all(owner) and owner != [self._storage.namespace, self._storage.name]:
            self._session.warn(f"{ref} now belongs to the release {'/'.join(owner)}, and is left alone.")
            return None
        if (
            live
            and dig(obj, "spec", "replicas") not in (None, dig(live, "spec", "replicas"))
            and self._is_autoscaled(ref)
        ):
            return dict(with_item(obj, ("spec", "replicas"), ABSENT))
        return obj

    def _is_autoscaled(self, ref: Ref) -> bool:
        try:
            return is_autoscaled(self._session.client, ref)
        except ApiError:
            self._session.warn(f"{ref} keeps its replicas, because autoscalers may not be listed.")
            return True

    def _manifests(self, revision: Revision | None) -> list[Object]:
        """A null in a template is a field that it leaves empty, and not one to remove."""
        storage = self._storage
        marks = {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {HELM_RELEASE: storage.name, HELM_NAMESPACE: storage.namespace},
        }
        objects = {}
        for obj in map(without_nulls, revision.objects if revision else []):
            if name := dig(obj, "metadata", "name"):
                own = {**marks, "name": str(name), "namespace": obj["metadata"].get("namespace") or storage.namespace}
                marked = with_checked_data(Manifest(str(storage), dict_merge(obj, {"metadata": own}))).obj
                objects[_identity(marked)] = marked
        return list(objects.values())


def _apply(
    session: Session, strategy: Strategy, objects: list[Object], report: Report, new_namespace: str | None = None
) -> None:
    """Write a release's objects with Helm's strategy. Waiting and deleting are left to the caller."""
    options = ApplyOptions(
        strategy,
        WaitOptions(0, None),
        wait=False,
        dry_run_first=True,
        staged=True,
        protect_data=True,
        owns_objects=True,
        check_resource_version=False,
        new_namespace=new_namespace,
        advice={APPLY_CONFLICT: "Set force_conflicts to take those fields over."},
    )
    Pipeline(ApplyContext(session, options, report)).apply([Manifest("options", obj, inline=True) for obj in objects])


def is_kept(obj: Object | None) -> bool:
    return bool(dig(obj, "metadata", "annotations", HELM_POLICY) == "keep")


def _identity(obj: Object) -> Hashable:
    return *group_and_kind(obj), obj["metadata"].get("namespace"), obj["metadata"]["name"]


def _strategy(revision: Revision, previous: dict[Hashable, Object], force_conflicts: bool, take_over: bool) -> Strategy:
    if revision.body.get("apply_method") == "ssa":
        return _HelmServerSide(HELM_MANAGER, "Ignore", force_conflicts, take_over)
    return _HelmThreeWay(HELM_MANAGER, "Ignore", previous, take_over)
