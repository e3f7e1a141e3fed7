"""What the cluster's two kinds of resource ask of NetBird."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InvalidArguments
from ..kube.objects import Object
from . import groups, routes, routing
from .account import Account
from .reconciler import Form, Reconciler


@dataclass(frozen=True)
class Wish:
    # The fields that tell this object from others that exist already.
    identity: Object
    put: Callable[[Reconciler, Object | None], Object]


@dataclass(frozen=True)
class Synced:
    plural: str
    noun: str
    form: Form
    params: Callable[[Object, str, Account], Wish]
    remove: Callable[[Reconciler, Object], None]


def _route(spec: Object, name: str, account: Account) -> Wish:
    peers = {spec.get("peerId"), spec.get("peer")} - {None, ""}
    if not (len(peers) == 1 and spec.get("network") and spec.get("groups")):
        raise InvalidArguments("spec needs network, groups, and either peer or peerId.")
    defaults = {
        "network_id": name,
        "description": "",
        "enabled": True,
        "masquerade": False,
        "metric": routes.WORST_METRIC,
    }
    given = {key: spec[key] for key in (*defaults, "network", "groups") if key in spec}
    wanted = routes.with_ids(routes.wishes_in({**defaults, **given, "peer": peers.pop()}), account)
    identity = {key: wanted[key] for key in ("network_id", "peer", "network")}
    return Wish(identity, lambda reconciler, stored: routing.put(reconciler, stored, wanted))


def _group(spec: Object, resource_name: str, account: Account) -> Wish:
    name = spec.get("name") or resource_name
    groups.refuse_all(name, "managed from the cluster")
    given = groups.members(account, spec.get("peers"), None)

    def put(reconciler: Reconciler, stored: Object | None) -> Object:
        return groups.put(reconciler, stored, name, given, "exact")

    return Wish({"name": name}, put)


SYNCED_ROUTES = Synced(
    "networkroutes", "Route", routes.ROUTE, _route, lambda reconciler, route: reconciler.delete(routes.ROUTE, route)
)
SYNCED_GROUPS = Synced("groups", "Group", groups.GROUP, _group, groups.remove)
