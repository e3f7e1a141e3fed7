"""The network resources and policies by which groups reach Services. Closing them needs no cluster."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from ...errors import Failure
from ...kube.objects import Object
from ...steps import Step
from ...text import join_some
from .. import clashes, groups, policies
from ..account import GROUPS, POLICIES, RESOURCES, ids_of
from ..groups import ALL
from ..links import references
from ..networks import Network
from ..policy_rules import accepting_rules
from ..reconciler import Reconciler
from . import names
from .identity import DESCRIPTION
from .services import ExposedService, ListedService

_PROTOCOLS = ("tcp", "udp")
_SERVICE = r"([-a-z0-9]+\.[-a-z0-9]+)"
_ANY_RESOURCE = re.compile(rf"{_SERVICE} \([-a-z0-9]+-[0-9a-f]{{8}}\)")
_PORT_NAMES = "Named ports: "


class Grants:
    """The role's network in NetBird, with a resource for each Service and a policy for each of its protocols."""

    def __init__(self, reconciler: Reconciler, name: str, zone: str, warn: Callable[[str], None]) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._name = name
        self._warn = warn
        self._own_name = re.compile(rf"{_SERVICE}(?: tcp| udp)? \({re.escape(name)}\)")
        self.network = Network(reconciler, name, warn)
        self.names = names.ServiceNames(reconciler, zone, self._is_own, warn)

    @property
    def addresses(self) -> set[str]:
        """The addresses of the role's enabled resources."""
        return {names.address_of(obj) for obj in self.network.resources if self._is_own(obj) and obj.get("enabled")}

    @property
    def namespaces(self) -> set[str]:
        """The namespaces of the Services that have a resource."""
        return {name.partition(".")[2] for name in map(self._service_of, self.network.resources) if name}

    def address(self, listed: ListedService) -> str | None:
        """Return the address of the Service's resource, or None if it has no resource."""
        resource = self._resource(listed)
        return names.address_of(resource) if resource else None

    def close_unlisted(self, services: list[ListedService], step: Step) -> None:
        """Close the Services, groups and port numbers that the list does not have."""
        staying = {None, *(service.name for service in services)}
        with step():
            for policy in self._account.all(POLICIES):
                if self._service_of(policy) not in staying:
                    with step():
                        self._reconciler.delete(policies.POLICY, policy)
        with step():
            for service in services:
                # Named ports are closed later, because their numbers are better known once the Service is read.
                has_names = not all(port.isdigit() for port in service.ports or [])
                self.close_by_list(replace(service, ports=None) if has_names else service, step)
        with step():
            for resource in self.network.resources:
                if self._service_of(resource) not in staying:
                    self._close_resource(resource, step, remove=True)
                elif self._is_own(resource) and resource.get("groups"):
                    with step():
                        # A policy whose destination is one of these groups would reach the resource too.
                        self.network.put_resource(resource, {"groups": []})

    def close_by_list(self, listed: ListedService, step: Step) -> None:
        """Close the groups and ports that the item does not list. Port names mean what they did in the last run."""
        self._narrow(listed, lambda _protocol, port: listed.selects(port), step)

    def close_changed(self, service: ExposedService, step: Step) -> None:
        """Close the ports that the Service lacks, and the granted address if it does not lead to the Service."""
        listed, ports = service.listed, service.ports if service.cluster_ip else {}
        for protocol, policy in self._policies(listed, step):
            if ports and protocol not in ports and not policy.get("source_posture_checks"):
                with step():
                    self._reconciler.delete(policies.POLICY, policy)
        self._narrow(listed, lambda protocol, port: port["port"] in ports.get(protocol, []), step)
        with step():
            resource = self._resource(listed)
            if not resource or (ports and service.is_reached_at(names.address_of(resource))):
                return
            if ports and names.address_of(resource) == service.mirror_address:
                # The resource is enabled again once the mirror is up to date, so its DNS record can stay.
                self.network.put_resource(resource, {"enabled": False})
            else:
                self._close_resource(resource, step, remove=False)

    def remove_network(self, group: Object | None) -> None:
        """Delete the role's router, the routers' group and the network. Keep a network that someone has added to.

        The network is deleted last, because it records which cluster the other objects belong to.
        """
        for router in self.network.routers:
            if group and ids_of(router.get("peer_groups")) == [group["id"]]:
                self.network.remove_router(router)
        if group:
            groups.remove(self._reconciler, group)
        if self.network.resources or self.network.routers:
            self._warn(f"The network {self._name} stays, as someone has added resources or routers to it.")
        else:
            self.network.remove()

    def other_offers(self) -> list[clashes.Offer]:
        """Return what the account routes besides the resources of the role's network."""
        own = [{**resource, "enabled": False} for resource in self.network.resources]
        return clashes.offers(self._account, {RESOURCES: own})

    def check_name(self, listed: ListedService, address: str | None) -> None:
        """Fail with Conflict if the Service's DNS name is taken for an address other than `address`."""
        self.names.check(listed, self._resource(listed), address)

    def check_routing(
        self, listed: ListedService, address: str | None, aliases: Iterable[str | None], others: list[clashes.Offer]
    ) -> None:
        """Fail if another network or route sends `address`, or one of the `aliases`, to the Service's groups.

        The aliases are the Service's other addresses. Through one of them, the Service would stay reachable after it
        has left the list. An alias does not count if the role has granted it for another Service, which must then be in
        another cluster. If `address` only lies within a routed range, warn.
        """
        own, hosts = (
            clashes.comparable_address(address or ""),
            {clashes.comparable_address(host) for host in aliases if host},
        )
        for other in others:
            granted = _ANY_RESOURCE.fullmatch(other.name)
            is_alias = other.address in hosts and (not granted or granted[1] == listed.name)
            if (other.address == own or is_alias) and (shared := self._shared_clients(listed, other)):
                msg = f"The {other.origin} already routes {other.address}, an address of {listed.ref}, for {shared}."
                self._reconciler.refuse_or_defer(Failure("Conflict", f"{msg} Close it there first."))
            # A single address wins over a range, so the grant works. An exit node's /0 is meant to be overridden, and
            # gives no warning.
            if address and _is_in_range(address, other.address) and (shared := self._shared_clients(listed, other)):
                self._warn(
                    f"The {other.origin} routes {other.address} for {shared}. At {address}, they now reach "
                    f"{listed.ref} instead."
                )

    def open(self, addresses: list[tuple[ExposedService, str]], group: Object, description: str) -> None:
        """Write the network with `group` as its router, and each Service's resource, policies and DNS record."""
        router = {"peer_groups": [group["id"]], "masquerade": True, "enabled": True}
        self.network.ensure({"description": description, "routers": [router]})
        for service, address in addresses:
            listed = service.listed
            stored = self._resource(listed)
            dns_name = self.names.to_claim(listed, stored)
            if stored and (names.claimed_by(stored), names.address_of(stored)) != (dns_name, address):
                self.names.remove(stored)
            fields = {
                "name": self._resource_name(listed),
                "address": clashes.comparable_address(address),
                "enabled": True,
            }
            resource = self.network.put_resource(stored, {**fields, "description": names.description(dns_name)})
            for protocol in service.ports:
                self._put_policy(service, protocol, resource)
            self.names.put(listed, address)
        self._warn_of_other_policies([service.listed for service, _address in addresses])

    def distribute_names(self, is_final: bool) -> None:
        """Update the distribution groups of the role's DNS zones. With `is_final`, delete the empty zones."""
        self.names.distribute(self.network.resources, is_final)

    def _service_of(self, obj: Object) -> str | None:
        found = self._own_name.fullmatch(obj["name"])
        return found[1] if found else None

    def _is_own(self, obj: Object) -> bool:
        return self._service_of(obj) is not None

    def _resource_name(self, listed: ListedService) -> str:
        return f"{listed.name} ({self._name})"

    def _resource(self, listed: ListedService) -> Object | None:
        return self.network.find_resource(self._resource_name(listed))

    def _policy_name(self, listed: ListedService, protocol: str) -> str:
        return f"{listed.name} {protocol} ({self._name})"

    def _policies(self, listed: ListedService, step: Step) -> list[tuple[str, Object]]:
        with step():
            return [
                (protocol, policy)
                for protocol in _PROTOCOLS
                for policy in self._account.named(POLICIES, self._policy_name(listed, protocol))
            ]
        return []

    def _shared_clients(self, listed: ListedService, other: clashes.Offer) -> str:
        own = clashes.Offer("", "", "", "", frozenset(self._account.ids(GROUPS, listed.groups)))
        return join_some(clashes.shared_clients(self._account, own, other))

    def _narrow(self, listed: ListedService, keeps: Callable[[str, Object], bool], step: Step) -> None:
        """Narrow the Service's policies to its listed groups and to the ports that `keeps` accepts.

        A policy that is left with no group or no port is disabled. It is not deleted, because it would come back
        without the posture checks that someone may have added.
        """
        for protocol, policy in self._policies(listed, step):
            if policy["enabled"] and policy.get("rules"):
                with step():
                    policies.put(self._reconciler, policy, _narrowed(policy, protocol, listed.groups, keeps))

    def _close_resource(self, resource: Object, step: Step, remove: bool) -> None:
        """Delete the resource's DNS record, and then delete the resource or, without `remove`, disable it.

        If the record cannot be deleted, the resource is only disabled, so that it still claims the record.
        """
        changes: Object = {"enabled": False}
        with step():
            self.names.remove(resource)
            changes["description"] = names.description(None)
            if remove:
                self.network.remove_resource(resource)
                return
        with step():
            self.network.put_resource(resource, changes)

    def _put_policy(self, service: ExposedService, protocol: str, resource: Object) -> None:
        listed = service.listed
        ports = [port for port in service.open_ports if port["protocol"] == protocol.upper()]
        named = " ".join(f"{port['name']}={port['port']}" for port in ports if port.get("name"))
        name = self._policy_name(listed, protocol)
        stored = self._account.find(POLICIES, name)
        rule = {
            "name": name,
            "description": named and _PORT_NAMES + named,
            "enabled": True,
            "action": "accept",
            "sources": self._account.ids(GROUPS, listed.groups),
            "destinationResource": resource,
            "protocol": protocol,
            "ports": [port["port"] for port in ports],
        }
        wanted = {"name": name, "description": DESCRIPTION, "enabled": True, "rules": [rule]}
        policies.put(self._reconciler, stored, policies.fields_of({**(stored or {}), **wanted}))

    def _warn_of_other_policies(self, services: list[ListedService]) -> None:
        others = [policy for policy in self._account.all(POLICIES) if not self._is_own(policy)]
        named = {identifier: policy["name"] for policy in others for identifier in references(policy)}
        for listed in services:
            if name := named.get((self._resource(listed) or {}).get("id", "")):
                self._warn(f"{listed.ref} is also named by policy: {name}, which this role did not make.")
        for policy in filter(_joins_all_peers, others):
            self._warn(
                f"The policy {policy['name']} lets every peer reach every other, so also the routers, and any machine "
                "that enrols with their key. Disable it with netbird_policy once your other policies are in place."
            )


def _narrowed(policy: Object, protocol: str, listed: list[str], keeps: Callable[[str, Object], bool]) -> Object:
    fields = policies.fields_of(policy)
    rule = fields["rules"][0]
    recorded = re.findall(r"(\S+)=([0-9]{1,5})\b", rule["description"].partition(_PORT_NAMES)[2])
    port_names = {int(number): name for name, number in recorded}
    sources = [group for group in policy["rules"][0].get("sources") or [] if {group["id"], group["name"]} & {*listed}]
    ports = [
        (start, end)
        for start, end in rule["ports"]
        if start == end and keeps(protocol, {"port": start, "name": port_names.get(start)})
    ]
    if sources and ports and rule["protocol"] == protocol and not rule["destinations"]:
        return {**fields, "rules": [{**rule, "sources": ids_of(sources), "ports": ports}]}
    return {**fields, "enabled": False}


def _is_in_range(address: str, offered: str) -> bool:
    is_range = "/" in offered and not offered.endswith("/0")
    return is_range and ipaddress.ip_address(address) in ipaddress.ip_network(offered)


def _joins_all_peers(policy: Object) -> bool:
    return any(
        all(ALL in [group["name"] for group in rule.get(side) or []] for side in ("sources", "destinations"))
        for rule in accepting_rules(policy)
    )
