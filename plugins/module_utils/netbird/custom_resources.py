"""The cluster's NetworkRoute and Group resources: what their specs ask of NetBird, and their finalizer and status."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..errors import Failure, InvalidArguments
from ..health.status import conditions_of
from ..kube.objects import APIResource, Object, Ref, dig
from ..write.writer import PATCH_TYPES, Attempt, Writer
from . import groups, routes
from .account import NetBirdAccount
from .reconciler import Reconciler, ResourceSpec

FINALIZER = "gitops.netbird.io/windlass"
_FAILED_STATUSES = {"ValidationError": "Failed", "Error": "Retrying", "DeletionError": "Retrying"}


class CustomResource:
    """One NetworkRoute or Group in the cluster, with the writes to its finalizers and status.

    The `inherited` finalizers are those of an earlier operator, and ours replaces them.
    """

    def __init__(self, writer: Writer, resource: APIResource, obj: Object, inherited: Collection[str]) -> None:
        self._writer = writer
        self._inherited = inherited
        self._obj = obj
        self.ref = Ref.of(resource, obj)
        self.spec: Object = obj.get("spec") or {}
        self.status: Object = obj.get("status") or {}
        self.is_deleted = "deletionTimestamp" in obj["metadata"]
        self.changed = False

    @property
    def is_ready(self) -> bool:
        """Whether the status is Ready for the current generation, and the resource is not being deleted."""
        is_current = self.status.get("observedGeneration") == self._obj["metadata"]["generation"]
        return not self.is_deleted and is_current and self.status.get("status") == "Ready"

    @property
    def has_finalizer(self) -> bool:
        """Whether the resource has our finalizer or an inherited one."""
        return bool({FINALIZER, *self._inherited} & set(self._obj["metadata"].get("finalizers", [])))

    def add_finalizer(self) -> None:
        """Add our finalizer, and remove the inherited ones."""
        self._set_finalizers(
            lambda names: [name for name in dict.fromkeys([*names, FINALIZER]) if name not in self._inherited]
        )

    def remove_finalizer(self) -> None:
        """Remove our finalizer and the inherited ones."""
        self._set_finalizers(lambda names: [name for name in names if name not in (FINALIZER, *self._inherited)])

    def set_status(self, reason: str, message: str, synced: bool = False, **fields: str | None) -> None:
        """Set the status and its Ready condition.

        An unchanged status is written only if `synced` says that the object in NetBird was just written.
        """
        generation, now = self._obj["metadata"]["generation"], time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        conditions = conditions_of(self.status)
        ready, earlier = str(reason not in _FAILED_STATUSES), conditions.get("Ready", {})
        conditions["Ready"] = {
            "type": "Ready",
            "status": ready,
            "reason": reason,
            "message": message,
            "observedGeneration": generation,
            "lastTransitionTime": earlier.get("lastTransitionTime", now) if earlier.get("status") == ready else now,
        }
        status = {
            "status": _FAILED_STATUSES.get(reason, "Ready"),
            "reason": reason,
            "message": message,
            "observedGeneration": generation,
            "conditions": list(conditions.values()),
            **fields,
        }
        if synced or any(self.status.get(name) != value for name, value in status.items()):
            self.patch_status(**status, lastSync=now)

    def patch_status(self, **status: object) -> None:
        """Merge these fields into the status. A value of None removes its field."""
        self._patch(lambda _live: {"status": status}, "/status")
        self.status = {**self.status, **status}

    def _set_finalizers(self, edit: Callable[[list[str]], list[str]]) -> None:
        def patch(live: Object) -> Object:
            metadata = live["metadata"]
            names = edit(metadata.get("finalizers", []))
            return {"metadata": {"finalizers": names, "resourceVersion": metadata["resourceVersion"]}}

        if patch(self._obj)["metadata"]["finalizers"] != self._obj["metadata"].get("finalizers", []):
            self._patch(patch)

    def _patch(self, patch: Callable[[Object], Object], subresource: str = "") -> None:
        def write(attempt: Attempt) -> Object | None:
            live = attempt.live
            if live and dig(live, "metadata", "uid") == self._obj["metadata"]["uid"]:
                body, merge = patch(live), PATCH_TYPES["merge"]
                return attempt.send("PATCH", "update", body, merge, subresource)
            if not self.is_deleted:
                raise Failure("NotFound", f"{self.ref} was deleted while it was being synced.")
            return None

        self._writer.retry_on_conflict(self.ref, write)
        self.changed = True


@dataclass(frozen=True)
class DesiredObject:
    """The NetBird object that a custom resource's spec asks for.

    `identity` has the fields by which it is recognised among existing objects, and `put` creates or updates it.
    """

    identity: Object
    put: Callable[[Reconciler, Object | None], Object]


@dataclass(frozen=True)
class SyncedKind:
    """A kind of custom resource, with the functions that turn its spec into a NetBird object and delete that object."""

    plural: str
    noun: str
    resource_spec: ResourceSpec
    desired: Callable[[Object, str, NetBirdAccount], DesiredObject]
    remove: Callable[[Reconciler, Object], None]


def _route(spec: Object, name: str, account: NetBirdAccount) -> DesiredObject:
    peers = {spec.get("peerId"), spec.get("peer")} - {None, ""}
    if not (len(peers) == 1 and spec.get("network") and spec.get("groups")):
        raise InvalidArguments("spec needs network, groups, and either peer or peerId.")
    defaults = {
        "network_id": name,
        "description": "",
        "enabled": True,
        "masquerade": False,
        "metric": routes.MAX_METRIC,
    }
    given = {key: spec[key] for key in (*defaults, "network", "groups") if key in spec}
    resolved = routes.with_ids(routes.desired_from({**defaults, **given, "peer": peers.pop()}), account)
    identity = {key: resolved[key] for key in ("network_id", "peer", "network")}
    return DesiredObject(identity, lambda reconciler, stored: routes.put(reconciler, stored, resolved))


def _group(spec: Object, resource_name: str, account: NetBirdAccount) -> DesiredObject:
    name = spec.get("name") or resource_name
    groups.refuse_all_group(name, "managed from the cluster")
    given = groups.members(account, spec.get("peers"), None)
    return DesiredObject(
        {"name": name}, lambda reconciler, stored: groups.put(reconciler, stored, name, given, "exact")
    )


SYNCED_ROUTES = SyncedKind(
    "networkroutes", "Route", routes.ROUTE, _route, lambda reconciler, route: reconciler.delete(routes.ROUTE, route)
)
SYNCED_GROUPS = SyncedKind("groups", "Group", groups.GROUP, _group, groups.remove)
