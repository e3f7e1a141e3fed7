"""Predict in check mode what an install, an upgrade or an uninstall would do to a release's objects."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..cluster.discovery import resources_defined_by
from ..cluster.session import Session
from ..kube.objects import CRD, APIResource, Ref, is_terminating
from ..write.report import Change, Report
from .drift import Drift
from .objects import Objects, ReleaseObjects, why_kept
from .storage import Revision
from .strategies import HelmApply, HelmPatch, HelmWrite, is_patched_two_way, write_all


class Prediction:
    """Check mode's counterpart of the `Journal`: it adds to the report what a real run would."""

    def __init__(self, session: Session, objects: ReleaseObjects, report: Report, params: dict[str, Any]) -> None:
        self._session, self._objects, self._report, self._params = session, objects, report, params

    def deploy(
        self,
        current: Revision | None,
        proposed: Revision,
        is_install: bool,
        drift: Drift | None,
        new_resources: frozenset[APIResource],
    ) -> None:
        """Dry-run each object as Helm would write it, and report the objects that Helm would delete.

        `new_resources` are the kinds of the CRDs that are written before the release.
        """
        objects, params = self._objects, self._params
        old, new = objects.of(current), objects.of(proposed)
        changing = (obj for ref, obj in new.items() if ref.kind == CRD and obj != old.get(ref))
        new_resources |= {resource for crd in changing for resource in resources_defined_by(crd)}
        strategy = replace(self._strategy(proposed, old, drift), new_resources=new_resources)
        namespace = params["release_namespace"] if params["create_namespace"] else None
        write_all(self._session, strategy, objects.manifests(proposed), self._report, namespace, new_resources)
        staying = {ref.identity for ref in new}
        leaving = objects.live(ref for ref in old if ref.identity not in staying)
        # An interrupted install lists objects that it never reached.
        leaving = {ref: obj for ref, obj in leaving.items() if not is_install or objects.is_own(obj)}
        self.report_deletions(leaving, objects.to_keep(leaving, new))

    def report_deletions(self, leaving: Objects, kept: set[Ref]) -> None:
        """Report each of the `leaving` objects as deleted or as kept, unless it is already terminating."""
        for ref, obj in leaving.items():
            if ref in kept and not is_terminating(obj):
                self._report.kept[ref] = why_kept(obj)
            elif not is_terminating(obj):
                self._report.add(Change(ref, "delete", obj, None))

    def _strategy(self, proposed: Revision, old: Objects, drift: Drift | None) -> HelmWrite:
        if self._params["force"]:
            return HelmWrite()
        if proposed.is_server_side:
            strategy = HelmApply(force_conflicts=self._params["force_conflicts"])
            return replace(strategy, over_edits=drift.apply_over_edits) if drift else strategy
        changes = drift.correct(None, list(filter(is_patched_two_way, old))).changes if drift else []
        return HelmPatch(
            previous={ref.identity: obj for ref, obj in old.items()},
            corrected={change.ref.identity: change.after or {} for change in changes},
        )
