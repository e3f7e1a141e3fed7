"""Find an address that two networks offer to the same client, which then uses only one of them."""

from __future__ import annotations

import contextlib
import ipaddress
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..errors import ApiError, Failure
from ..kube.objects import Object
from ..text import some
from .account import GROUPS, NETWORKS, PEERS, POLICIES, RESOURCES, ROUTERS, ROUTES, Collection, NetBirdAccount, ids_of
from .groups import ALL


@dataclass(frozen=True)
class Offer:
    """An address that a network or a route sends to some groups and peers."""

    address: str
    origin_id: str
    origin: str
    groups: frozenset[str]
    peers: frozenset[str] = frozenset()


def offers(account: NetBirdAccount, resources: Iterable[Object] = (), policies: Iterable[Object] = ()) -> list[Offer]:
    """What the account routes, as far as the token may read it, if it had these resources and policies.

    Each of the given resources has its network under `network`.
    """
    homes = {part: network for network in _readable(account, NETWORKS) for part in ids_of(network.get("resources"))}
    stored = [{**resource, "network": homes.get(resource["id"])} for resource in _readable(account, RESOURCES)]
    disabled = {router["id"] for router in _readable(account, ROUTERS) if not router.get("enabled")}
    rules = _rules_by_destination(_latest(_readable(account, POLICIES), policies))
    found = []
    for resource in _latest(stored, resources):
        network = resource["network"] or resource
        routers = set(ids_of(network.get("routers")))
        if resource.get("enabled") and not (routers and routers <= disabled):
            reaching = [rule for key in (resource["id"], *ids_of(resource.get("groups"))) for rule in rules[key]]
            groups = frozenset(group for rule in reaching for group in ids_of(rule.get("sources")))
            peers = frozenset(rule["sourceResource"]["id"] for rule in reaching if rule.get("sourceResource"))
            origin = f"network {'' if resource['network'] else 'resource '}{network['name']}"
            found.append(Offer(comparable(resource["address"]), network["id"], origin, groups, peers))
    for route in _readable(account, ROUTES):
        name, groups = route["network_id"], frozenset(ids_of(route.get("groups")))
        for address in (route.get("domains") or [route["network"]]) if route.get("enabled") else []:
            # How routes share an address among themselves is their own matter, so they count as one origin.
            found.append(Offer(comparable(address), ROUTES.path, f"route {name}", groups))
    return found


def comparable(address: str) -> str:
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_network(address, strict=False))
    return address.lower()


def shared_clients(account: NetBirdAccount, one: Offer, other: Offer) -> list[str]:
    """The names of the groups that get both offers, or else of such peers."""

    def has_all(offer: Offer) -> bool:
        return any((account.get(GROUPS, group) or {}).get("name") == ALL for group in offer.groups)

    def peers(offer: Offer) -> set[str]:
        return set(offer.peers).union(*(ids_of((account.get(GROUPS, key) or {}).get("peers")) for key in offer.groups))

    groups = {group for a, b in ((one, other), (other, one)) for group in a.groups if group in b.groups or has_all(b)}
    return account.names(GROUPS, groups) if groups else account.names(PEERS, peers(one) & peers(other))


def refuse_new(account: NetBirdAccount, resources: Iterable[Object] = (), policies: Iterable[Object] = ()) -> None:
    """Fail if these objects would add a clash. One that is there already must not keep access from being narrowed."""
    after = dict(_clashes(account, offers(account, resources, policies)))
    for key in sorted(after.keys() - dict(_clashes(account, offers(account)))) if after else []:
        one, other = after[key]
        raise Failure(
            "Conflict",
            f"Both {one.origin} and {other.origin} would route {one.address} for "
            f"{some(shared_clients(account, one, other))}, and a client uses only one of them. Close the other first.",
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
    for policy in policies:
        for rule in policy.get("rules") or []:
            if policy.get("enabled") and rule.get("enabled") and rule.get("action") == "accept":
                for key in ids_of(
                    [*(rule.get("destinations") or []), *filter(None, [rule.get("destinationResource")])]
                ):
                    rules[key].append(rule)
    return rules


def _latest(stored: list[Object], changed: Iterable[Object]) -> list[Object]:
    return list({obj["id"]: obj for obj in (*stored, *changed)}.values())


def _readable(account: NetBirdAccount, collection: Collection) -> list[Object]:
    try:
        return account.all(collection)
    except ApiError as error:
        if error.reason != "Forbidden":
            raise
        return []
