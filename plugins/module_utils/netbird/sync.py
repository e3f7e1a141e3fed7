"""Reconcile a cluster's NetworkRoute and Group resources into NetBird. One that fails does not stop the others."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from ..cluster.session import Session
from ..errors import Failure, ReplyLost, UnknownKind
from ..kube.objects import Object
from ..write.writer import Writer
from . import groups
from .account import GROUPS, PEERS, ROUTES
from .custom_resources import SYNCED_GROUPS, SYNCED_ROUTES, CustomResource, SyncedKind
from .links import holders_of_group
from .reconciler import Reconciler, in_use_error

API_VERSION = "gitops.netbird.io/v1alpha1"
_INSTALL = "Run the playbook windlass.cluster.netbird_crds."
_PERMANENT_REASONS = ("InvalidArguments", "Invalid", "NotFound", "Ambiguous", "Conflict", "AlreadyExists", "NotStored")


@dataclass(frozen=True)
class SyncOptions:
    """The options of netbird_sync: which custom resources to sync, and what they may take over."""

    namespace: str | None
    selector: str | None
    adopt: bool
    inherited_finalizers: list[str]


class Sync:
    """One pass over the cluster's NetworkRoute and Group resources. `outcomes` has a result for each one handled."""

    def __init__(self, session: Session, reconciler: Reconciler, options: SyncOptions) -> None:
        self._session = session
        self._reconciler = reconciler
        self._account = reconciler.account
        self._options = options
        self._resources = {kind: self._read(kind) for kind in (SYNCED_GROUPS, SYNCED_ROUTES)}
        self._outage: Failure | None = None
        self._delayed_groups: set[str] = set()
        self.outcomes: list[Object] = []

    def run(self) -> None:
        """Sync every resource, and record its result in `outcomes`. Raise only if NetBird cannot be used at all."""
        try:
            for collection in (GROUPS, ROUTES, PEERS):
                self._account.all(collection)
        except Failure as failure:
            self._outage = failure
        # A group can be deleted only after the routes that use it, and a route created only after its groups.
        self._sync_each(SYNCED_ROUTES, deleted=True)
        self._sync_each(SYNCED_GROUPS, deleted=False)
        self._sync_each(SYNCED_ROUTES, deleted=False)
        self._sync_each(SYNCED_GROUPS, deleted=True)
        if self._outage:
            raise self._outage

    def _read(self, kind: SyncedKind) -> list[CustomResource]:
        client = self._session.client
        try:
            api_resource = self._session.discovery.resolve(kind.plural, API_VERSION)
        except UnknownKind:
            raise UnknownKind(f"The cluster has no {kind.plural} in {API_VERSION}. {_INSTALL}") from None
        if not api_resource.has_status:
            raise Failure("OutdatedDefinition", f"The CRD of {kind.plural} has no status. {_INSTALL}")
        writer = Writer(client, self._session.check_mode)
        listing = client.list(api_resource, self._options.namespace, self._options.selector)
        oldest_first = sorted(listing.objects, key=lambda obj: obj["metadata"]["creationTimestamp"])
        return [CustomResource(writer, api_resource, obj, self._options.inherited_finalizers) for obj in oldest_first]

    def _sync_each(self, kind: SyncedKind, deleted: bool) -> None:
        for resource in self._resources[kind]:
            if resource.is_deleted != deleted or (self._outage and resource.is_ready):
                continue
            if deleted and not resource.has_finalizer:
                continue
            changes_before = len(self._reconciler.changes)
            reason, message, failed = self._attempt(kind, resource, self._delete if deleted else self._ensure)
            if resource.changed:
                note = "It is being deleted." if deleted else "Only its status or its finalizer changes."
                self._session.plan.add("update", str(resource.ref), notes=[note])
            self.outcomes.append(
                {
                    "kind": resource.ref.kind,
                    "namespace": resource.ref.namespace,
                    "name": resource.ref.name,
                    "id": resource.status.get("resourceId"),
                    "reason": reason,
                    "message": message,
                    "changed": resource.changed or len(self._reconciler.changes) > changes_before,
                    "ok": not failed,
                }
            )

    def _attempt(
        self, kind: SyncedKind, resource: CustomResource, step: Callable[[SyncedKind, CustomResource], tuple[str, str]]
    ) -> tuple[str, str, bool]:
        try:
            if self._outage:
                raise self._outage
            return (*step(kind, resource), False)
        except Failure as failure:
            if failure.reason in ("Unreachable", "Unauthorized"):
                self._outage = failure
            reason = "DeletionError" if resource.is_deleted else self._status_reason(failure, kind, resource)
            resource.changed |= failure.details.get("changed", False)
            message = failure.msg
        with contextlib.suppress(Failure):
            resource.set_status(reason, message)
        return reason, message, True

    def _status_reason(self, failure: Failure, kind: SyncedKind, resource: CustomResource) -> str:
        delayed = self._delayed_groups.intersection(resource.spec.get("groups", []))
        awaits_group = failure.reason == "NotFound" and delayed
        if failure.reason in _PERMANENT_REASONS and not awaits_group:
            return "ValidationError"
        if kind is SYNCED_GROUPS:
            self._delayed_groups.add(resource.spec.get("name") or resource.ref.name)
        return "Error"

    def _ensure(self, kind: SyncedKind, resource: CustomResource) -> tuple[str, str]:
        desired = kind.desired(resource.spec, resource.ref.name, self._account)
        own = self._owned_object(kind, resource)
        stored = own or self._object_to_adopt(kind, resource, desired.identity)
        resource.add_finalizer()
        if not stored:
            # If the run ends after the creation but before the id is recorded, the next run finds the object by these
            # fields.
            resource.patch_status(creating=json.dumps(desired.identity))
        try:
            written = desired.put(self._reconciler, stored)
        except Failure as failure:
            if not stored and not isinstance(failure, ReplyLost) and failure.reason != "NotStored":
                resource.patch_status(creating=None)
            raise
        was_created = not stored or (own and resource.status.get("creating"))
        still_new = written is stored and resource.status.get("reason") == f"{kind.noun}Created"
        reason = kind.noun + ("Created" if was_created or still_new else "Updated")
        message = f"NetBird has the {kind.resource_spec.describe(written)}."
        resource.set_status(reason, message, synced=written is not stored, resourceId=written["id"], creating=None)
        return reason, message

    def _delete(self, kind: SyncedKind, resource: CustomResource) -> tuple[str, str]:
        stored = self._owned_object(kind, resource)
        if stored and not any(not other.is_deleted for other in self._other_owners(kind, stored, resource)):
            if self._reconciler.check_mode and kind is SYNCED_GROUPS:
                for _identifier, link in holders_of_group(self._account, stored):
                    raise in_use_error(groups.GROUP.describe(stored), link)
            kind.remove(self._reconciler, stored)
        resource.remove_finalizer()
        return f"{kind.noun}Deleted", "It is no longer synced to NetBird."

    def _owned_object(self, kind: SyncedKind, resource: CustomResource) -> Object | None:
        if found := self._account.get(kind.resource_spec.collection, resource.status.get("resourceId") or ""):
            return found
        if not resource.status.get("creating"):
            return None
        made = self._with_fields(kind, json.loads(resource.status["creating"]))
        return next((obj for obj in made if not self._other_owners(kind, obj, resource)), None)

    def _object_to_adopt(self, kind: SyncedKind, resource: CustomResource, identity: Object) -> Object | None:
        exact = self._with_fields(kind, identity)
        for obj in exact:
            for other in self._other_owners(kind, obj, resource):
                raise Failure("AlreadyExists", f"{other.ref} has the {kind.resource_spec.describe(obj)} already.")
        alike = self._with_fields(kind, {key: value for key, value in identity.items() if key != "network"})
        candidates = exact or [obj for obj in alike if not self._other_owners(kind, obj, resource)]
        if not candidates:
            return None
        known = f"NetBird has the {kind.resource_spec.describe(candidates[0])} already"
        if len(candidates) > 1:
            identifiers = ", ".join(obj["id"] for obj in candidates)
            raise Failure("Ambiguous", f"{known}, more than once. Set status.resourceId to one of {identifiers}.")
        if not self._options.adopt:
            raise Failure("AlreadyExists", f"{known}. Use another name, or sync with adopt: true to take it over.")
        return candidates[0]

    def _with_fields(self, kind: SyncedKind, fields: Object) -> list[Object]:
        return [
            obj
            for obj in self._account.all(kind.resource_spec.collection)
            if fields.items() <= kind.resource_spec.fields(obj).items()
        ]

    def _other_owners(self, kind: SyncedKind, obj: Object, besides: CustomResource) -> list[CustomResource]:
        return [
            resource
            for resource in self._resources[kind]
            if resource is not besides and resource.status.get("resourceId") == obj["id"]
        ]
