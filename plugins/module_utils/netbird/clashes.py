"""Find *clashes*: addresses that two networks offer to the same client, which then uses only one of the networks."""

from __future__ import annotations

import contextlib
import ipaddress
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus

from ..errors import ApiError, Failure
from ..kube.objects import Object
from ..text import join_some
from .account import GROUPS, NETWORKS, PEERS, POLICIES, RESOURCES, ROUTERS, ROUTES, Collection, NetBirdAccount, ids_of
from .groups import ALL
from .policy_rules import accepting_rules
from .reconciler import Reconciler

# Objects as they are about to be. A resource may have its network under `network`.
ChangedObjects = Mapping[Collection, list[Object]]


@dataclass(frozen=True)
class Offer:
    """An address that a network or a route sends to some groups and peers."""

    address: str
    # The name of the resource or route.
    name: str
    origin_id: str
    origin: str
    groups: frozenset[str]
    peers: frozenset[str] = frozenset()


def offers(account: NetBirdAccount, changed: ChangedObjects) -> list[Offer]:
    """Return what the account would route with the changed objects, as far as the token may read it."""

    def latest(collection: Collection) -> list[Object]:
        return list(
            {obj["id"]: obj for obj in (*_readable_objects(account, collection), *changed.get(collection, []))}.values()
        )

    homes = {part: network for network in latest(NETWORKS) for part in ids_of(network.get("resources"))}
    disabled = {router["id"] for router in latest(ROUTERS) if not router.get("enabled")}
    rules = _rules_by_destination(latest(POLICIES))
    found = []
    for resource in latest(RESOURCES):
        network = resource.get("network") or homes.get(resource["id"]) or resource
        routers = set(ids_of(network.get("routers")))
        if resource.get("enabled") and not (routers and routers <= disabled):
            reaching = [rule for key in (resource["id"], *ids_of(resource.get("groups"))) for rule in rules[key]]
            groups = frozenset(group for rule in reaching for group in ids_of(rule.get("sources")))
            peers = frozenset(rule["sourceResource"]["id"] for rule in reaching if rule.get("sourceResource"))
            origin = f"network {'resource ' if network is resource else ''}{network['name']}"
            found.append(
                Offer(comparable_address(resource["address"]), resource["name"], network["id"], origin, groups, peers)
            )
    for route in latest(ROUTES):
        name, groups = route["network_id"], frozenset(ids_of(route.get("groups")))
        for address in (route.get("domains") or [route["network"]]) if route.get("enabled") else []:
            # Routes may share an address among themselves, so they all count as one origin.
            found.append(Offer(comparable_address(address), name, ROUTES.path, f"route {name}", groups))
    return found


def comparable_address(address: str) -> str:
    """Return the address in a form for comparing: a CIDR range without host bits, or a domain in lower case."""
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_network(address, strict=False))
    return address.lower()


def shared_clients(account: NetBirdAccount, one: Offer, other: Offer) -> list[str]:
    """Return the names of the groups that get both offers or, if there are none, of the peers that get both."""

    def has_all(offer: Offer) -> bool:
        return any((account.get(GROUPS, group) or {}).get("name") == ALL for group in offer.groups)

    def peers(offer: Offer) -> set[str]:
        return set(offer.peers).union(*(ids_of((account.get(GROUPS, key) or {}).get("peers")) for key in offer.groups))

    groups = {group for a, b in ((one, other), (other, one)) for group in a.groups if group in b.groups or has_all(b)}
    return account.names(GROUPS, groups) if groups else account.names(PEERS, peers(one) & peers(other))


def refuse_new_clashes(reconciler: Reconciler, changed: ChangedObjects) -> None:
    """Fail with Conflict if the changed objects would add a clash.

    A clash that already exists is accepted, because it must not keep a task from narrowing access.
    """
    account = reconciler.account
    if not (changed.get(RESOURCES) or _readable_objects(account, RESOURCES)):
        return
    after = dict(_clashes(account, offers(account, changed)))
    if new := after and sorted(after.keys() - dict(_clashes(account, offers(account, {})))):
        one, other = after[min(new)]
        clients = join_some(shared_clients(account, one, other))
        msg = (
            f"Both {one.origin} and {other.origin} would route {one.address} for {clients}, and a client uses only one."
        )
        reconciler.refuse_or_defer(Failure("Conflict", f"{msg} Close the other first."))


def refuse_joining(reconciler: Reconciler, group: Object, resource_ids: list[str]) -> None:
    """Fail with Conflict if adding these network resources to the group would add a clash."""
    joining = set(resource_ids) - set(ids_of(group.get("resources")))
    if joining:
        resources = [obj for obj in _readable_objects(reconciler.account, RESOURCES) if obj["id"] in joining]
        refuse_new_clashes(
            reconciler, {RESOURCES: [{**obj, "groups": [*(obj.get("groups") or []), group]} for obj in resources]}
        )


def _clashes(account: NetBirdAccount, found: list[Offer]) -> Iterator[tuple[tuple[str, ...], tuple[Offer, Offer]]]:
    by_address = defaultdict(list)
    for offer in sorted(found, key=lambda offer: offer.origin_id):
        by_address[offer.address].append(offer)
    for address, same in by_address.items():
        for one, other in itertools.combinations(same, 2):
            if one.origin_id != other.origin_id and shared_clients(account, one, other):
                yield (address, one.origin_id, other.origin_id), (one, other)


def _rules_by_destination(policies: list[Object]) -> dict[str, list[Object]]:
    rules = defaultdict(list)
    for rule in (rule for policy in policies for rule in accepting_rules(policy)):
        for key in ids_of([*(rule.get("destinations") or []), *filter(None, [rule.get("destinationResource")])]):
            rules[key].append(rule)
    return rules


def _readable_objects(account: NetBirdAccount, collection: Collection) -> list[Object]:
    """Return the collection's objects, or [] if the token may not read them or the server is too old to have them."""
    try:
        return account.all(collection)
    except ApiError as error:
        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND) or error.reason == "Unauthorized":
            raise
        return []
