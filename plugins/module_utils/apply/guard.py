"""Decide which objects may be deleted: not those that hold data, are marked to be kept or are still needed."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from ..cluster.discovery import resources_defined_by
from ..cluster.session import Session
from ..errors import ApiError
from ..health.rollouts import replaces_pods
from ..kube.objects import (
    CLAIM,
    CONFIG_MAP,
    CRD,
    CRON_JOB,
    APIResource,
    Object,
    Ref,
    describe_object,
    dig,
    group_and_kind,
    is_built_in,
    uid_of,
)
from ..manifests.config_hash import CONFIGS
from ..manifests.marks import keep_mark
from ..manifests.ownership import data_keys_of_others, generated_keys
from .apply_set import ID, ApplySet, ApplySetScope, apply_set_id_of, is_listed_in
from .config_users import User, users_by_config
from .options import ApplyOptions
from .owners import Owners
from .plan import NAMESPACE_KINDS, Planned, first_deleted_with, is_custom_resource, is_workload

_SNAPSHOTS = "snapshot.storage.k8s.io"
_DATA_KINDS = (
    *NAMESPACE_KINDS,
    ("apiextensions.k8s.io", CRD),
    ("", CLAIM.kind),
    ("", "PersistentVolume"),
    *((_SNAPSHOTS, f"VolumeSnapshot{suffix}") for suffix in ("", "Content")),
    *((f"group{_SNAPSHOTS}", f"VolumeGroupSnapshot{suffix}") for suffix in ("", "Content")),
)


@dataclass
class Verdict:
    """The guard's decision about the candidates for deletion.

    `kept` has the reason for each object that stays. `shared` has, for each object that another ApplySet lists, that
    ApplySet's ID.
    """

    to_delete: list[Planned]
    kept: dict[Ref, str] = field(default_factory=dict)
    shared: dict[Ref, str] = field(default_factory=dict)


class DeletionGuard:
    """Splits objects into those that may be deleted and those that are kept, and warns of each that it keeps."""

    def __init__(self, session: Session, options: ApplyOptions, apply_set: ApplySet | None) -> None:
        self._session = session
        self._options = options
        self._set = apply_set
        self._listings = functools.cache(self._list_or_refusal)
        self._data_owners = functools.cache(self._find_data_owners)
        self._owners = Owners(session)
        self._lock = threading.Lock()

    def split(self, candidates: list[Planned], staying: list[Planned], is_rollback: bool = False) -> Verdict:
        """Decide which candidates to delete and which to keep. The candidates must carry their live objects.

        In a rollback the candidates are new, so the checks for other ApplySets and for pods that use them are skipped.
        """
        self._listings.cache_clear()
        self._data_owners.cache_clear()
        verdict = Verdict(candidates)

        def keep(why: Callable[[Planned], str | None], doubt: str) -> bool:
            reasons = {planned.ref: self._reason_to_keep(why, planned, doubt) for planned in verdict.to_delete}
            verdict.kept.update({ref: reason for ref, reason in reasons.items() if reason})
            verdict.to_delete = [planned for planned in verdict.to_delete if not reasons[planned.ref]]
            return any(reasons.values())

        keep(self._why_protected, f"it may own a PVC or a snapshot{self._options.data_advice}")
        if not is_rollback:
            keep(functools.partial(self._why_shared, verdict.shared), "another set may list it")
        # What is kept may need further objects, so this goes on until it keeps no more.
        has_kept_more = True
        while has_kept_more and verdict.to_delete:
            others = [*staying, *(planned for planned in candidates if planned.ref in verdict.kept)]
            dependents = self._owners.dependents([planned.obj for planned in others if planned.obj])
            has_kept_more = keep(
                functools.partial(self._why_needed, others, dependents), "other sets may have members in it"
            )
            if not is_rollback:
                has_kept_more |= keep(self._use_check(verdict.to_delete, others), "pods may use it")
        for ref, reason in verdict.kept.items():
            self._session.warn(f"{ref} is kept: {reason}.")
        return verdict

    def why_not_recreated(self, planned: Planned, live: Object) -> str | None:
        """Return why the object must not be deleted and created again, or None if it may be.

        This is stricter than the test for deleting: nobody can tell what an operator does when its resource is deleted.
        """
        has_volumes = dig(live, "spec", "volumeClaimTemplates")
        if _holds_data(live) or has_volumes or not is_built_in(planned.ref.group):
            return "it may hold data"
        if mark := keep_mark(live):
            return f"it is marked with {mark}"
        if keys := data_keys_of_others(live, planned.obj):
            return f"its key {keys[0]} is not in the source, and would be lost"
        with self._lock:  # Objects are dry-run in parallel.
            return self._reason_to_keep(self._why_owner_of_data, Planned(planned.ref, live), "it may own a PVC")

    def _reason_to_keep(self, why: Callable[[Planned], str | None], planned: Planned, doubt: str) -> str | None:
        """Run the check `why`, and return its reason to keep the object, or None.

        If RBAC forbids the check, `doubt` is the reason, but only with the option `keep_unchecked`.
        """
        try:
            return why(planned)
        except ApiError as error:
            if error.reason != "Forbidden":
                raise
            return f"{doubt}. {error.msg.rstrip('.')}" if self._options.keep_unchecked else None

    def _why_protected(self, planned: Planned) -> str | None:
        if mark := keep_mark(planned.obj):
            return f"it is marked with {mark}"
        if self._options.prune_data:
            return None
        if keys := sorted(generated_keys(planned.obj)):
            return f"its key {keys[0]} is from k8s_secret, and may be the only copy{self._options.data_advice}"
        reason = "it may hold data" if _holds_data(planned.obj) else self._why_owner_of_data(planned)
        return reason and f"{reason}{self._options.data_advice}"

    def _why_owner_of_data(self, planned: Planned) -> str | None:
        namespace, is_custom = planned.ref.namespace, is_custom_resource(planned.ref)
        if dependent := self._data_owners(namespace, is_custom).get(uid_of(planned.obj)):
            return f"it owns {describe_object(dependent)}, which would go with it"
        # An operator's resource may own a PVC through other objects.
        if is_custom and (error := self._owners.unreadable.get(namespace)):
            raise error
        return None

    def _find_data_owners(self, namespace: str | None, for_custom_resource: bool) -> dict[str | None, Object]:
        """Return a PVC or a snapshot for the UID of each object that owns one, directly or not.

        Few roles may list snapshots, and their owners are operators' resources. So only the check of a custom resource
        needs that permission.
        """
        listed = self._list if for_custom_resource else self._list_if_allowed
        snapshots = listed(self._snapshots, namespace) if self._snapshots else []
        return self._owners.dependents([*self._list(CLAIM, namespace), *snapshots])

    @functools.cached_property
    def _snapshots(self) -> APIResource | None:
        served = self._session.client.api_resources(f"{_SNAPSHOTS}/v1")
        resource = APIResource(f"{_SNAPSHOTS}/v1", "VolumeSnapshot", "volumesnapshots", namespaced=True)
        return resource if any(found["name"] == resource.plural for found in served) else None

    def _why_shared(self, shared: dict[Ref, str], planned: Planned) -> str | None:
        """Return a reason to keep the object if another ApplySet lists it, and add that ApplySet's ID to `shared`.

        This searches all namespaces or, without that permission, the namespaces of our ApplySet and of the object.
        """
        if not (self._set or apply_set_id_of(planned.obj)):
            return None
        everywhere = self._listings(CONFIG_MAP, None)
        nearby = {planned.ref.namespace, self._set and self._set.ref.namespace} - {None}
        for namespace in [None] if isinstance(everywhere, list) else sorted(map(str, nearby)):
            for record in self._other_sets(namespace):
                if is_listed_in(record, planned.ref):
                    shared[planned.ref] = record["metadata"]["labels"][ID]
                    return (
                        f"the set of {describe_object(record)} lists it{' too, and takes it over' if self._set else ''}"
                    )
        return None

    def _why_needed(self, staying: list[Planned], dependents: dict[str | None, Object], planned: Planned) -> str | None:
        """Return a reason to keep an owner, a Namespace or a CRD whose deletion would delete objects that must stay."""
        ref, is_namespace = planned.ref, (planned.ref.group, planned.ref.kind) in NAMESPACE_KINDS
        if dependent := dependents.get(uid_of(planned.obj)):
            return f"it owns {describe_object(dependent)}, which would go with it"
        if not (is_namespace or ref.kind == CRD):
            return None
        if inside := first_deleted_with(ref, (other.ref for other in staying)):
            return f"{inside} would go with it"
        defined = [] if is_namespace else resources_defined_by(planned.obj)
        for record in self._other_sets(None):
            scope = ApplySetScope.recorded_in(record)
            is_its_namespace = is_namespace and ref.name in (record["metadata"]["namespace"], *scope.namespaces)
            if is_its_namespace or any(map(scope.has_kind, defined)):
                return f"members of the set of {describe_object(record)} would go with it"
        return None

    def _use_check(self, going: list[Planned], staying: list[Planned]) -> Callable[[Planned], str | None]:
        """Return a check for whether a ConfigMap or Secret is used by anything but the objects deleted with it."""
        going_uids = {uid_of(planned.obj) for planned in going}
        workloads = [planned for planned in staying if is_workload(planned.ref) and _makes_pods(planned.obj)]
        # A real run would have waited until their old pods are gone.
        is_prediction = self._session.check_mode and self._options.wait
        rolling = {uid_of(planned.obj) for planned in workloads if is_prediction and replaces_pods(planned.obj)}

        @functools.cache
        def users(namespace: str | None) -> dict[tuple[str, str], list[User]]:
            own = [planned.obj for planned in workloads if planned.ref.namespace == namespace]
            known = set(map(uid_of, own))
            others = [obj for obj in self._list_if_allowed(CRON_JOB, namespace) if uid_of(obj) not in known]
            return users_by_config(lambda resource: self._list(resource, namespace), [*own, *others])

        def why_used(planned: Planned) -> str | None:
            ref = planned.ref
            if (ref.group, ref.kind) not in CONFIGS:
                return None
            for user in users(ref.namespace).get((ref.kind, ref.name), ()):
                uids = {uid_of(user.obj), *self._owners.of(user.obj)}
                if not (uids & going_uids or (user.obj["kind"] == "Pod" and uids & rolling)):
                    return f"{user.title} uses it"
            return None

        return why_used

    def _other_sets(self, namespace: str | None) -> list[Object]:
        own = self._set and self._set.id
        return [record for record in self._list(CONFIG_MAP, namespace) if record["metadata"]["labels"][ID] != own]

    def _list(self, resource: APIResource, namespace: str | None) -> list[Object]:
        found = self._listings(resource, namespace)
        if isinstance(found, ApiError):
            raise found.with_traceback(None)
        return found

    def _list_if_allowed(self, resource: APIResource, namespace: str | None) -> list[Object]:
        found = self._listings(resource, namespace)
        return found if isinstance(found, list) else []

    def _list_or_refusal(self, resource: APIResource, namespace: str | None) -> list[Object] | ApiError:
        """List a resource, or return the error if RBAC forbids it. Of ConfigMaps, list only the ApplySet parents."""
        labels, holds_data = ID if resource == CONFIG_MAP else None, (resource.group, resource.kind) in _DATA_KINDS
        try:
            return self._session.client.list(resource, namespace, labels, metadata_only=holds_data).objects
        except ApiError as error:
            if error.reason != "Forbidden":
                raise
            return error


def _holds_data(obj: Object) -> bool:
    takes_its_pvcs = dig(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    return takes_its_pvcs or group_and_kind(obj) in _DATA_KINDS


def _makes_pods(obj: Object) -> bool:
    """Return whether the workload may start pods later. A Job or a Pod does not count: its pods are listed directly."""
    return obj.get("kind") != "Job" and bool(dig(obj, "spec", "template") or dig(obj, "spec", "jobTemplate"))
