"""Reconcile a cluster's route and group resources into NetBird, each one whatever becomes of the others."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from ..apply.writer import Writer
from ..cluster.session import Session
from ..errors import Failure, ReplyLost, UnknownKind
from ..kube.objects import Object
from . import check_mode, groups
from .account import GROUPS, PEERS, ROUTES
from .reconciler import Reconciler
from .records import Record
from .specs import SYNCED_GROUPS, SYNCED_ROUTES, Synced

API_VERSION = "gitops.netbird.io/v1alpha1"
_INSTALL = "Run the playbook windlass.cluster.netbird_crds."
_LASTING = ("InvalidArguments", "Invalid", "NotFound", "Ambiguous", "Conflict", "AlreadyExists", "NotStored")


@dataclass(frozen=True)
class Policy:
    namespace: str | None
    selector: str | None
    adopt: bool
    inherited_finalizers: list[str]


class Sync:
    def __init__(self, session: Session, reconciler: Reconciler, policy: Policy) -> None:
        self._session = session
        self._reconciler = reconciler
        self._account = reconciler.account
        self._policy = policy
        self._records = {synced: self._read(synced) for synced in (SYNCED_GROUPS, SYNCED_ROUTES)}
        self._outage: Failure | None = None
        self._delayed_groups: set[str] = set()
        self.outcomes: list[Object] = []

    def run(self) -> None:
        """Raises only what kept it from NetBird altogether. The rest is in `outcomes`."""
        try:
            for collection in (GROUPS, ROUTES, PEERS):
                self._account.all(collection)
        except Failure as failure:
            self._outage = failure
        # A group can go only after the routes that use it, and a route can come only after its groups.
        self._each(SYNCED_ROUTES, deleted=True)
        self._each(SYNCED_GROUPS, deleted=False)
        self._each(SYNCED_ROUTES, deleted=False)
        self._each(SYNCED_GROUPS, deleted=True)
        if self._outage:
            raise self._outage

    def _read(self, synced: Synced) -> list[Record]:
        client = self._session.client
        try:
            resource = self._session.discovery.resolve(synced.plural, API_VERSION)
        except UnknownKind:
            raise UnknownKind(f"The cluster has no {synced.plural} in {API_VERSION}. {_INSTALL}") from None
        if not resource.has_status:
            raise Failure("OutdatedDefinition", f"The definition of {synced.plural} has no status. {_INSTALL}")
        writer = Writer(client, self._session.check_mode)
        listing = client.list(resource, self._policy.namespace, self._policy.selector)
        oldest_first = sorted(listing.objects, key=lambda obj: obj["metadata"]["creationTimestamp"])
        return [Record(writer, resource, obj) for obj in oldest_first]

    def _each(self, synced: Synced, deleted: bool) -> None:
        for record in self._records[synced]:
            if record.is_deleted != deleted or (self._outage and record.is_settled):
                continue
            if deleted and not record.has_finalizer(self._policy.inherited_finalizers):
                continue
            changes_before = len(self._reconciler.changes)
            reason, message, failed = self._attempt(synced, record, self._delete if deleted else self._ensure)
            self.outcomes.append(
                {
                    "kind": record.ref.kind,
                    "namespace": record.ref.namespace,
                    "name": record.ref.name,
                    "id": record.status.get("resourceId"),
                    "reason": reason,
                    "message": message,
                    "changed": record.changed or len(self._reconciler.changes) > changes_before,
                    "ok": not failed,
                }
            )

    def _attempt(
        self, synced: Synced, record: Record, step: Callable[[Synced, Record], tuple[str, str]]
    ) -> tuple[str, str, bool]:
        try:
            if self._outage:
                raise self._outage
            return (*step(synced, record), False)
        except Failure as failure:
            if failure.reason in ("Unreachable", "Unauthorized"):
                self._outage = failure
            reason = "DeletionError" if record.is_deleted else self._classified(failure, synced, record)
            record.changed |= failure.details.get("changed", False)
            message = failure.msg
        with contextlib.suppress(Failure):
            record.report(reason, message)
        return reason, message, True

    def _classified(self, failure: Failure, synced: Synced, record: Record) -> str:
        awaits_group = failure.reason == "NotFound" and self._delayed_groups.intersection(record.spec.get("groups", []))
        if failure.reason in _LASTING and not awaits_group:
            return "ValidationError"
        if synced is SYNCED_GROUPS:
            self._delayed_groups.add(record.spec.get("name") or record.ref.name)
        return "Error"

    def _ensure(self, synced: Synced, record: Record) -> tuple[str, str]:
        params = synced.params(record.spec, record.ref.name, self._account)
        own = self._own(synced, record)
        stored = own or self._adopted(synced, record, params.identity)
        record.hold(self._policy.inherited_finalizers)
        if not stored:
            # If the run ends between the creation and its record, the next one finds the object by this.
            record.note(creating=json.dumps(params.identity))
        try:
            written = params.put(self._reconciler, stored)
        except Failure as failure:
            if not stored and not isinstance(failure, ReplyLost) and failure.reason != "NotStored":
                record.note(creating=None)
            raise
        was_created = not stored or (own and record.status.get("creating"))
        still_new = written is stored and record.status.get("reason") == f"{synced.noun}Created"
        reason = synced.noun + ("Created" if was_created or still_new else "Updated")
        message = f"NetBird has the {synced.form.describe(written)}."
        record.report(reason, message, synced=written is not stored, resourceId=written["id"], creating=None)
        return reason, message

    def _delete(self, synced: Synced, record: Record) -> tuple[str, str]:
        stored = self._own(synced, record)
        if stored and not any(not other.is_deleted for other in self._claimants(synced, stored, record)):
            if self._reconciler.check_mode and synced is SYNCED_GROUPS:
                for _identifier, holder in check_mode.holders(self._account, stored):
                    raise groups.in_use(stored, holder)
            synced.remove(self._reconciler, stored)
        record.release(self._policy.inherited_finalizers)
        return f"{synced.noun}Deleted", "It is no longer synced to NetBird."

    def _own(self, synced: Synced, record: Record) -> Object | None:
        if found := self._account.get(synced.form.collection, record.status.get("resourceId") or ""):
            return found
        if not record.status.get("creating"):
            return None
        made = self._with_fields(synced, json.loads(record.status["creating"]))
        return next((obj for obj in made if not self._claimants(synced, obj, record)), None)

    def _adopted(self, synced: Synced, record: Record, identity: Object) -> Object | None:
        exact = self._with_fields(synced, identity)
        for obj in exact:
            for other in self._claimants(synced, obj, record):
                raise Failure("AlreadyExists", f"{other.ref} has the {synced.form.describe(obj)} already.")
        alike = self._with_fields(synced, {key: value for key, value in identity.items() if key != "network"})
        candidates = exact or [obj for obj in alike if not self._claimants(synced, obj, record)]
        if not candidates:
            return None
        known = f"NetBird has the {synced.form.describe(candidates[0])} already"
        if len(candidates) > 1:
            identifiers = ", ".join(obj["id"] for obj in candidates)
            raise Failure("Ambiguous", f"{known}, more than once. Set status.resourceId to one of {identifiers}.")
        if not self._policy.adopt:
            raise Failure("AlreadyExists", f"{known}. Use another name, or sync with adopt: true to take it over.")
        return candidates[0]

    def _with_fields(self, synced: Synced, fields: Object) -> list[Object]:
        return [
            obj
            for obj in self._account.all(synced.form.collection)
            if fields.items() <= synced.form.fields(obj).items()
        ]

    def _claimants(self, synced: Synced, obj: Object, besides: Record) -> list[Record]:
        return [
            record
            for record in self._records[synced]
            if record is not besides and record.status.get("resourceId") == obj["id"]
        ]
