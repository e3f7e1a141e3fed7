"""Decide which objects may be deleted: not those that hold data, or that would take others with them."""

from __future__ import annotations

import contextlib
import functools

from ..cluster.discovery import defined_by
from ..cluster.session import Session
from ..errors import ApiError, UnknownKind
from ..kube.objects import (
    CONFIG_MAP,
    CRD,
    APIResource,
    Object,
    Ref,
    describe_object,
    dig,
    group_and_kind,
    is_built_in,
    mappings,
    uid_of,
)
from .apply_set import ID, ApplySetScope
from .plan import NAMESPACE_KINDS, Planned, is_custom_resource, is_namespace_of

_PVCS = APIResource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
_DATA_KINDS = (*NAMESPACE_KINDS, ("apiextensions.k8s.io", CRD), ("", _PVCS.kind), ("", "PersistentVolume"))


class DeletionGuard:
    """Keeps PVCs, Namespaces, CRDs and their owners from deletion, and warns of each object that it keeps."""

    def __init__(self, session: Session, prune_data: bool, own_set: str | None) -> None:
        self._session = session
        self._prune_data = prune_data
        self._own_set = own_set

    def split(self, candidates: list[Planned], staying: list[Planned]) -> tuple[list[Planned], list[Ref]]:
        """Split the candidates, which carry their live objects, into those to delete and those to keep."""
        reasons = {planned.ref: self._why_kept(planned, staying) for planned in candidates}
        kept = [planned for planned in candidates if reasons[planned.ref]]
        rest = [planned for planned in candidates if not reasons[planned.ref]]
        if rest:
            pvcs, refusals = _pvcs_near(self._session, [] if self._prune_data else [planned.ref for planned in rest])
            dependents = _dependents(self._session, [*(planned.obj for planned in (*staying, *kept)), *pvcs])
            for planned in rest:
                if dependent := dependents.get(uid_of(planned.obj)):
                    advice = ", and prune_data is not set" if _holds_data(dependent) and not self._prune_data else ""
                    reasons[planned.ref] = f"it owns {describe_object(dependent)}, which would go with it{advice}"
                elif is_custom_resource(planned.ref) and (refusal := refusals.get(planned.ref.namespace)):
                    reasons[planned.ref] = f"it may own a PVC, and prune_data is not set. {refusal.rstrip('.')}"
        for ref, reason in reasons.items():
            if reason:
                self._session.warn(f"{ref} is kept: {reason}.")
        return [planned for planned in rest if not reasons[planned.ref]], [ref for ref in reasons if reasons[ref]]

    def _why_kept(self, planned: Planned, staying: list[Planned]) -> str | None:
        """Deleting a namespace or a CRD takes all that is in it."""
        ref, is_namespace = planned.ref, (planned.ref.group, planned.ref.kind) in NAMESPACE_KINDS
        if not _holds_data(planned.obj):
            return None
        if not self._prune_data:
            return "it may hold data, and prune_data is not set"
        if not (is_namespace or ref.kind == CRD):
            return None
        defined = [] if is_namespace else defined_by(planned.obj)
        for other in staying:
            if is_namespace_of(ref, other.ref) or any(map(ApplySetScope.of([other.ref]).has_kind, defined)):
                return f"{other.ref} would go with it"
        try:
            scopes = self._other_sets
        except ApiError as error:
            return f"other sets may have members that would go with it. {error.msg.rstrip('.')}"
        for record, scope in scopes.items():
            if (is_namespace and ref.name in (record.namespace, *scope.namespaces)) or any(
                map(scope.has_kind, defined)
            ):
                return f"members of the set of {record} would go with it"
        return None

    @functools.cached_property
    def _other_sets(self) -> dict[Ref, ApplySetScope]:
        return {
            Ref.of(CONFIG_MAP, record): ApplySetScope.recorded_in(record)
            for record in self._session.client.list(CONFIG_MAP, None, ID, metadata_only=True).objects
            if record["metadata"]["labels"][ID] != self._own_set
        }


def may_hold_data(session: Session, ref: Ref, obj: Object) -> bool:
    """The stricter test for recreating: nobody can tell what an operator does when its resource is deleted."""
    if _holds_data(obj) or not is_built_in(ref.group) or dig(obj, "spec", "volumeClaimTemplates"):
        return True
    pvcs, _refusals = _pvcs_near(session, [ref])
    return uid_of(obj) in _dependents(session, pvcs)


def _holds_data(obj: Object) -> bool:
    takes_its_pvcs = dig(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    return takes_its_pvcs or group_and_kind(obj) in _DATA_KINDS


def _pvcs_near(session: Session, refs: list[Ref]) -> tuple[list[Object], dict[str | None, str]]:
    """Return the PVCs that these objects could own, and the error for each namespace where listing is forbidden."""
    namespaces = {ref.namespace for ref in refs}
    found, refusals = [], {}
    for namespace in sorted(namespaces, key=lambda name: name or ""):
        try:
            found += session.client.list(_PVCS, namespace, metadata_only=True).objects
        except ApiError as error:
            if error.reason != "Forbidden":
                raise
            refusals[namespace] = error.msg
        else:
            if namespace is None:
                break
    return found, refusals


def _dependents(session: Session, objects: list[Object]) -> dict[str | None, Object]:
    """By UID, each object's owners and their owners, whose deletion would have it garbage-collected."""
    by_owner: dict[str | None, Object] = {}
    pending = [(obj, obj) for obj in objects]
    while pending:
        obj, dependent = pending.pop()
        for owner in mappings(dig(obj, "metadata", "ownerReferences")):
            # A pod's own PVC is an ephemeral volume.
            if owner["uid"] in by_owner or owner["kind"] == "Pod":
                continue
            by_owner[owner["uid"]] = dependent
            with contextlib.suppress(ApiError, UnknownKind):
                resource = session.discovery.resolve(owner["kind"], owner["apiVersion"])
                ref = session.client.ref(resource, obj["metadata"].get("namespace"), owner["name"])
                if found := session.client.get(ref, metadata_only=True):
                    pending.append((found, dependent))
    return by_owner
