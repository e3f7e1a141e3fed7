"""NetBird's routes: their fields, which of them a task means, and the order in which to change them."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from ..text import join_some
from . import clashes
from .account import GROUPS, PEERS, ROUTES, NetBirdAccount
from .addresses import normalized_domain, normalized_network
from .reconciler import PENDING_ID, Reconciler, ResourceSpec, given_options, refuse_empty

MAX_DOMAINS = 32
MAX_NETWORK_ID_LENGTH = 40
MAX_METRIC = 9999
GROUP_LISTS = ("peer_groups", "groups", "access_control_groups")
# The server refuses a request that has both fields of one of these pairs, even if one is empty.
_ALTERNATIVES = {"network": "domains", "domains": "network", "peer": "peer_groups", "peer_groups": "peer"}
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
_DEFAULTS: Object = {**_EMPTY, "metric": MAX_METRIC, "enabled": True, "masquerade": True}


def fields_of(route: Object) -> Object:
    """Return the route's settable fields, normalised for comparing. A route to domains has an empty `network`."""
    fields = {name: route.get(name) or empty for name, empty in _EMPTY.items()}
    fields["network"] = "" if fields["domains"] else normalized_network(fields["network"])
    return {**fields, **{name: sorted(set(fields[name])) for name in GROUP_LISTS}}


def desired_from(options: dict[str, Any]) -> Object:
    """Return the options that the task has set, validated and normalised. Peers and groups are not resolved to ids."""
    desired = given_options(options, _EMPTY)
    if "network_id" not in desired and not options.get("id"):
        raise InvalidArguments("Give the route's network_id, or its id.")
    for name in ("network", "peer"):
        if name in desired and _ALTERNATIVES[name] in desired:
            raise InvalidArguments(f"{name} and {_ALTERNATIVES[name]} exclude each other.")
    if not 1 <= len(desired.get("network_id", "-")) <= MAX_NETWORK_ID_LENGTH:
        raise InvalidArguments(
            f"network_id must have 1 to {MAX_NETWORK_ID_LENGTH} characters: {desired['network_id']!r}."
        )
    check_metric(desired)
    refuse_empty(options, "id", "peer", "peer_groups", "groups")
    if "network" in desired:
        desired["network"] = normalized_network(desired["network"])
    if "domains" in desired:
        desired["domains"] = _normalized_domains(desired["domains"])
    return {
        **{_ALTERNATIVES[name]: _EMPTY[_ALTERNATIVES[name]] for name in desired if name in _ALTERNATIVES},
        **desired,
    }


def check_metric(desired: Object) -> None:
    """Raise InvalidArguments if the fields have a metric that is out of NetBird's range."""
    if not 1 <= desired.get("metric", 1) <= MAX_METRIC:
        raise InvalidArguments(f"metric must be from 1 to {MAX_METRIC}, not {desired['metric']}.")


def with_ids(desired: Object, account: NetBirdAccount) -> Object:
    """Return the fields with the peer and the groups resolved to their ids."""
    found: Object = {name: account.ids(GROUPS, desired[name]) for name in GROUP_LISTS if name in desired}
    if desired.get("peer"):
        found["peer"] = account.require(PEERS, desired["peer"])["id"]
    return {**desired, **found}


def _destination(fields: Object) -> str:
    return str(fields.get("network") or ",".join(fields.get("domains", [])))


def _routing_peers(fields: Object) -> tuple[str, ...]:
    return (fields["peer"],) if fields.get("peer") else tuple(fields.get("peer_groups", []))


def _summary(route: Object, account: NetBirdAccount) -> str:
    shown = _with_names(fields_of(route), account)
    return f"{route['network_id']} to {_destination(shown)} via {' and '.join(_routing_peers(shown)) or 'no peer'}"


def _check_complete(fields: Object, account: NetBirdAccount) -> None:
    parts = {
        "network or domains": _destination(fields),
        "peer or peer_groups": _routing_peers(fields),
        "groups": fields["groups"],
    }
    if missing := [name for name, value in parts.items() if not value]:
        raise InvalidArguments(f"Route {fields['network_id']} cannot be made without {', and '.join(missing)}.")
    if fields["peer"] and not account.get(PEERS, fields["peer"]):
        msg = f"The peer {fields['peer']} of route {fields['network_id']} is no longer in NetBird."
        raise Failure("NotFound", f"{msg} Give the route a new peer, with its id or with exclusive: true.")


def _conflicts_with(fields: Object, others: list[Object], account: NetBirdAccount) -> list[Object]:
    """Return the other routes with the same destination and routing peer, which make the server refuse this one."""

    def with_their_peers(groups: list[str]) -> set[str]:
        peers = [peer for group in groups for peer in (account.get(GROUPS, group) or {}).get("peers") or []]
        return {*groups, *(peer["id"] for peer in peers)}

    ours = {fields["peer"], *with_their_peers(fields["peer_groups"])}
    return [
        other
        for other in others
        if _destination(fields_of(other)) == _destination(fields)
        and ours & with_their_peers(other.get("peer_groups") or [])
    ]


def _body(fields: Object, stored: Object) -> Object:
    # A PUT replaces the whole route, so fields that only a newer server knows are sent back unchanged.
    unknown = {name: value for name, value in stored.items() if name not in (*_EMPTY, "id", "network_type")}
    optional = (*_ALTERNATIVES, "access_control_groups")
    return {**unknown, **{name: value for name, value in fields.items() if value or name not in optional}}


def _predicted(fields: Object, _account: NetBirdAccount) -> Object:
    family = "Domain" if fields["domains"] else "IPv6" if ":" in fields["network"] else "IPv4"
    return {**fields, "network": fields["network"] or _DOMAIN_PLACEHOLDER, "network_type": family}


def _with_names(fields: Object, account: NetBirdAccount) -> Object:
    names = {name: account.names(GROUPS, fields[name]) for name in GROUP_LISTS}
    return {**fields, **names, "peer": fields["peer"] and account.name(PEERS, fields["peer"])}


def ignored_flags(route: Object) -> dict[str, str]:
    """Return the flags that have no effect on this route, each with the kind of route that it is meant for."""
    fields = fields_of(route)
    return {
        **({} if fields["domains"] else {"keep_route": "domains"}),
        **({} if fields["network"].endswith("/0") else {"skip_auto_apply": "an exit node"}),
    }


def as_result(route: Object) -> Object:
    """Return the route for a task's result, with every key present and no list null."""
    return {**route, **fields_of(route)}


ROUTE = ResourceSpec(
    ROUTES,
    itemgetter("network_id"),
    fields_of,
    _body,
    _predicted,
    _with_names,
    distinguishing=("network", "domains", "peer", "peer_groups"),
)


def ensure(reconciler: Reconciler, identifier: str | None, desired: Object, exclusive: bool) -> Object:
    """Create or update the route that has the id `identifier`, or else that matches `desired`, and return it.

    With `exclusive`, delete the other routes with the same `network_id`.
    """
    account = reconciler.account
    resolved = with_ids(desired, account)
    if identifier is None:
        stored = _single_match(_matching(account, resolved), resolved, account)
    elif not (stored := account.get(ROUTES, identifier)):
        raise Failure("NotFound", f"NetBird has no route with the id {identifier}. Leave id out to create one.")
    others = []
    if exclusive:
        others = _named(account, {**(stored or {}), **resolved}["network_id"])
        # Updating one of these routes, instead of replacing it, keeps the fields that the task leaves out, above all
        # its access control. It also leaves no time without a route.
        stored = stored or min(others, key=lambda other: not _has_destination(other, resolved), default=None)
    return put(reconciler, stored, resolved, [other for other in others if other is not stored])


def put(reconciler: Reconciler, stored: Object | None, resolved: Object, to_delete: Sequence[Object] = ()) -> Object:
    """Create or update a route from fields with ids, delete the routes in `to_delete`, and return the route.

    Only the routes that conflict with it are deleted before the write. The others are deleted after it.
    """
    account = reconciler.account
    fields = {**(fields_of(stored) if stored else _DEFAULTS), **resolved}
    conflicting, differs = [], not stored or fields != fields_of(stored)
    if differs:
        _check_complete(fields, account)
        conflicting = _conflicts_with(fields, [other for other in account.all(ROUTES) if other != stored], account)
    if staying := [_summary(other, account) for other in conflicting if other not in to_delete]:
        msg = f"Route {fields['network_id']} shares its destination and a routing peer with route {join_some(staying)}."
        raise Failure("Conflict", f"{msg} NetBird refuses that: remove one, or replace it with exclusive: true.")
    if differs:
        clashes.refuse_new_clashes(reconciler, {ROUTES: [{**fields, "id": stored["id"] if stored else PENDING_ID}]})
    for other in conflicting:
        reconciler.delete(ROUTE, other)
    route = reconciler.put(ROUTE, stored, fields)
    for other in to_delete:
        if other not in conflicting:
            reconciler.delete(ROUTE, other)
    return route


def remove(reconciler: Reconciler, identifier: str | None, desired: Object, exclusive: bool) -> None:
    """Delete the route that has the id `identifier`, or else that matches `desired`, if there is one.

    With `exclusive` and no id, delete every route with that `network_id`.
    """
    account = reconciler.account
    if identifier is not None:
        to_delete = [route for route in account.all(ROUTES) if route["id"] == identifier]
    elif (to_delete := _named(account, desired["network_id"])) and not exclusive:
        via: Object = {name: desired[name] for name in ("peer", "peer_groups") if name in desired}
        # A route outlives its peer, which can then be named only by its id.
        is_id = any(route["peer"] == via.get("peer") != "" for route in to_delete)
        resolved = {**desired, **(via if is_id else with_ids(via, account))}
        # Even a single match must have the given destination, or a second run would delete another route.
        candidates = [route for route in _matching(account, resolved) if _has_destination(route, resolved)]
        found = _single_match(candidates, resolved, account)
        to_delete = [found] if found else []
    for route in to_delete:
        reconciler.delete(ROUTE, route)


def _matching(account: NetBirdAccount, resolved: Object) -> list[Object]:
    named = _named(account, resolved["network_id"])
    return [route for route in named if _routing_peers(resolved) in ((), _routing_peers(fields_of(route)))]


def _single_match(candidates: list[Object], resolved: Object, account: NetBirdAccount) -> Object | None:
    if len(candidates) <= 1:
        return next(iter(candidates), None)
    narrowed = [route for route in candidates if _has_destination(route, resolved)]
    if len(narrowed) == 1:
        return narrowed[0]
    listed = join_some([f"{_summary(route, account)} (id {route['id']})" for route in narrowed or candidates], 10, "; ")
    raise Failure("Ambiguous", f"Several routes match: {listed}. Give the peer, the destination or the id of one.")


def _named(account: NetBirdAccount, network_id: str) -> list[Object]:
    return [route for route in account.all(ROUTES) if route["network_id"] == network_id]


def _has_destination(route: Object, resolved: Object) -> bool:
    return _destination(resolved) in ("", _destination(fields_of(route)))


def _normalized_domains(names: list[str]) -> list[str]:
    if not 1 <= len(names) <= MAX_DOMAINS:
        raise InvalidArguments(f"domains must have 1 to {MAX_DOMAINS} names, not {len(names)}.")
    return [normalized_domain(name) for name in names]
