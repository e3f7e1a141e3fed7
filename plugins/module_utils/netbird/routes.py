"""What a route is made of, and which ones NetBird accepts."""

from __future__ import annotations

from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from . import destinations
from .account import GROUPS, PEERS, ROUTES, Account
from .reconciler import Form

LONGEST_NETWORK_ID = 40
WORST_METRIC = 9999
GROUP_LISTS = ("peer_groups", "groups", "access_control_groups")
# Each is an alternative to its partner. The server refuses a request that has both, even if one is empty.
_PARTNERS = {"network": "domains", "domains": "network", "peer": "peer_groups", "peer_groups": "peer"}
_DOMAIN_PLACEHOLDER = "192.0.2.0/32"
_EMPTY: Object = {
    "network_id": "",
    "description": "",
    "network": "",
    "domains": [],
    "peer": "",
    **{name: [] for name in GROUP_LISTS},
    "metric": 0,
    "enabled": False,
    "masquerade": False,
    "keep_route": False,
    "skip_auto_apply": False,
}
NEW: Object = {**_EMPTY, "metric": WORST_METRIC, "enabled": True, "masquerade": True}


def fields_of(route: Object) -> Object:
    fields = {name: route.get(name) or empty for name, empty in _EMPTY.items()}
    fields["network"] = "" if fields["domains"] else destinations.network(fields["network"])
    return {**fields, **{name: sorted(set(fields[name])) for name in GROUP_LISTS}}


def wishes_in(options: dict[str, Any]) -> Object:
    """The options that were given, validated and normalised. Peers and groups are still as the user named them."""
    desired = {name: options[name] for name in _EMPTY if options.get(name) is not None}
    if "network_id" not in desired and not options.get("id"):
        raise InvalidArguments("Give the route's network_id, or its id.")
    for name in ("network", "peer"):
        if name in desired and _PARTNERS[name] in desired:
            raise InvalidArguments(f"{name} and {_PARTNERS[name]} exclude each other.")
    if not 1 <= len(desired.get("network_id", "-")) <= LONGEST_NETWORK_ID:
        raise InvalidArguments(f"network_id must have 1 to {LONGEST_NETWORK_ID} characters: {desired['network_id']!r}.")
    if not 1 <= desired.get("metric", 1) <= WORST_METRIC:
        raise InvalidArguments(f"metric must be from 1 to {WORST_METRIC}, not {desired['metric']}.")
    for name in ("id", "peer", "peer_groups", "groups"):
        if options.get(name) in ("", []):
            raise InvalidArguments(f"{name} is empty. Give it a value, or leave it out (`omit`).")
    if "network" in desired:
        desired["network"] = destinations.network(desired["network"])
    if "domains" in desired:
        desired["domains"] = destinations.domains(desired["domains"])
    return {**{_PARTNERS[name]: _EMPTY[_PARTNERS[name]] for name in desired if name in _PARTNERS}, **desired}


def with_ids(desired: Object, account: Account) -> Object:
    found: Object = {name: account.ids(GROUPS, desired[name]) for name in GROUP_LISTS if name in desired}
    if desired.get("peer"):
        found["peer"] = account.require(PEERS, desired["peer"])["id"]
    return {**desired, **found}


def destination(fields: Object) -> str:
    return str(fields.get("network") or ",".join(fields.get("domains", [])))


def router(fields: Object) -> tuple[str, ...]:
    return (fields["peer"],) if fields.get("peer") else tuple(fields.get("peer_groups", []))


def summary(route: Object, account: Account) -> str:
    shown = _with_names(fields_of(route), account)
    return f"{route['network_id']} to {destination(shown)} via {' and '.join(router(shown)) or 'no peer'}"


def check_complete(fields: Object, account: Account) -> None:
    parts = {
        "network or domains": destination(fields),
        "peer or peer_groups": router(fields),
        "groups": fields["groups"],
    }
    if missing := [name for name, value in parts.items() if not value]:
        raise InvalidArguments(f"Route {fields['network_id']} cannot be made without {', and '.join(missing)}.")
    if fields["peer"] and not account.get(PEERS, fields["peer"]):
        msg = f"The peer {fields['peer']} of route {fields['network_id']} is no longer in NetBird."
        raise Failure("NotFound", f"{msg} Give the route a new peer, with its id or with exclusive: true.")


def clashes(fields: Object, others: list[Object], account: Account) -> list[Object]:
    """The routes because of which the server would refuse this one."""

    def reach(groups: list[str]) -> set[str]:
        peers = [peer for group in groups for peer in (account.get(GROUPS, group) or {}).get("peers") or []]
        return {*groups, *(peer["id"] for peer in peers)}

    ours = {fields["peer"], *reach(fields["peer_groups"])}
    return [
        other
        for other in others
        if destination(fields_of(other)) == destination(fields) and ours & reach(other.get("peer_groups") or [])
    ]


def _body(fields: Object, stored: Object) -> Object:
    # A PUT replaces the whole route, so what a newer server has added goes back as it came.
    unknown = {name: value for name, value in stored.items() if name not in (*_EMPTY, "id", "network_type")}
    optional = (*_PARTNERS, "access_control_groups")
    return {**unknown, **{name: value for name, value in fields.items() if value or name not in optional}}


def _predicted(fields: Object, _account: Account) -> Object:
    family = "Domain" if fields["domains"] else "IPv6" if ":" in fields["network"] else "IPv4"
    return {**fields, "network": fields["network"] or _DOMAIN_PLACEHOLDER, "network_type": family}


def _with_names(fields: Object, account: Account) -> Object:
    names = {name: account.names(GROUPS, fields[name]) for name in GROUP_LISTS}
    return {**fields, **names, "peer": fields["peer"] and account.name(PEERS, fields["peer"])}


def shown(route: Object) -> Object:
    """For a result: every key is there, and no list is null."""
    return {**route, **fields_of(route)}


ROUTE = Form(ROUTES, "network_id", fields_of, _body, _predicted, _with_names)
