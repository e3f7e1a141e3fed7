"""The CRDs in a chart's crds/ folders, which `helm upgrade` never touches, since other releases may share them."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ansible.module_utils.common.dict_transformations import dict_merge

from ..cluster.discovery import resources_defined_by
from ..cluster.session import Session
from ..errors import ApiError, Failure
from ..kube.objects import CRD, APIResource, Object, Ref, dig, mappings
from ..manifests.compare import contains, json_equal
from ..manifests.ownership import HELM_MANAGER
from ..parallel import in_parallel
from ..text import join_some
from ..write.new_kinds import SCHEMA_LAG_SECONDS
from ..write.report import Report
from ..write.server_side import ServerSideApply
from ..write.writer import Attempt, Writer
from .chart_files import Chart
from .commands import ReleaseCommands
from .proxy import Middleware, ProxiedReply, ProxiedRequest, Send
from .runner import Helm
from .storage import objects_in
from .strategies import special_cases, write_all
from .values import Values

_CRDS = APIResource("apiextensions.k8s.io/v1", CRD, "customresourcedefinitions", namespaced=False)
_APPLY = ServerSideApply(HELM_MANAGER, "Ignore", force_conflicts=True)


@dataclass(frozen=True)
class DifferingCrd:
    """A CRD of the chart that is missing from the cluster, or has another spec there. `live` is None if missing."""

    ref: Ref
    desired: Object
    live: Object | None


def crds_of(chart: Chart, values: Values, helm: Helm, commands: ReleaseCommands, session: Session) -> list[Object]:
    """Return the CRDs that an install would create.

    Only Helm knows which subcharts the values enable, so it renders a copy of the chart that has no templates.
    """
    if not chart.matching("crds/.+"):
        return []
    copy = chart.copy(r"crds/.+|(Chart|values|requirements)\.yaml|\.helmignore", helm.folder / "crds")
    options = {"include-crds": True, "kube-version": session.client.server_version()["gitVersion"]}
    arguments = commands.template(str(copy), values, **options)
    output = helm.run(f"read the CRDs of {chart.path.name}", arguments, values.stdin)
    found = [obj for obj in objects_in(output.stdout) if obj["kind"] == CRD and dig(obj, "metadata", "name")]
    # If two CRDs have the same name, Helm creates the first.
    return list({obj["metadata"]["name"]: obj for obj in reversed(found)}.values())


def find_differing(session: Session, crds: list[Object], must_know: bool) -> list[DifferingCrd]:
    """Return the CRDs that are missing from the cluster or differ from it, sorted by name.

    Without `must_know`, a lack of permissions only gives a warning.
    """
    writer, forbidden = Writer(session.client, dry_run=True), []

    def compare(crd: Object) -> DifferingCrd | None:
        ref = _ref_to(crd)
        try:
            change = writer.retry_on_conflict(ref, lambda attempt: _after_applying(attempt, crd))
        except ApiError as error:
            if must_know or error.reason != "Forbidden":
                raise
            forbidden.append(ref.name)
            return None
        is_same = change.before and json_equal(change.before["spec"], dig(change.after, "spec"))
        return None if is_same else DifferingCrd(ref, crd, change.before)

    found = [crd for crd in in_parallel(compare, crds) if crd]
    if forbidden:
        session.warn(f"You may not compare the chart's CRDs {join_some(sorted(forbidden))}. skip_crds leaves them out.")
    return sorted(found, key=lambda crd: crd.ref.name)


def resources_of(crds: list[DifferingCrd]) -> frozenset[APIResource]:
    """Return the API resources that the chart's versions of these CRDs define."""
    return frozenset(resource for crd in crds for resource in resources_defined_by(crd.desired))


def skip_existing_crds(crds: list[Object]) -> Middleware:
    """Return a middleware that keeps Helm 4's install from overwriting any of these CRDs that already exists."""
    paths = {_ref_to(crd).path for crd in crds}

    def read_instead(send: Send, request: ProxiedRequest) -> ProxiedReply:
        live = send(ProxiedRequest("GET", request.path)) if request.writes and request.path in paths else None
        return live if live and live.is_success else send(request)

    return read_instead


def upgrade(session: Session, crds: list[DifferingCrd], report: Report) -> None:
    """Apply the CRDs. Their labels and annotations stay, since those may say that a release owns them."""
    for crd in crds:
        _check_stored_versions(crd)
    marks = [{key: dig(crd.live, "metadata", key) or {} for key in ("labels", "annotations")} for crd in crds]
    write_all(session, _APPLY, [dict_merge({"metadata": old}, crd.desired) for old, crd in zip(marks, crds)], report)
    if not session.check_mode:
        # Until the server has loaded a new schema, it silently drops the new fields.
        time.sleep(SCHEMA_LAG_SECONDS)
        session.discovery.forget()


def _ref_to(crd: Object) -> Ref:
    return Ref(_CRDS, None, str(crd["metadata"]["name"]))


def _check_stored_versions(crd: DifferingCrd) -> None:
    versions = {version.get("name") for version in mappings(dig(crd.desired, "spec", "versions"))}
    if dropped := [name for name in dig(crd.live, "status", "storedVersions") or () if name not in versions]:
        raise Failure(
            "StoredVersionDropped",
            f"The chart's {crd.ref} lacks the version {join_some(dropped)}, in which objects may be stored. "
            "Migrate them, and then remove that version from the CRD's status.storedVersions.",
        )


def _after_applying(attempt: Attempt, crd: Object) -> Object | None:
    """Return the CRD as an apply would leave it, or None if it is missing or the server rejects the chart's version."""
    live = attempt.live
    if not live or contains(live["spec"], crd.get("spec")):
        return live
    try:
        return _APPLY.update(attempt, crd, special_cases(attempt.ref, crd, live))
    except ApiError as error:
        if error.reason not in ("BadRequest", "Invalid"):
            raise
        return None
