"""Plan the rules that k3s needs in firewalld or ufw. A rule is represented by the command that adds it."""

from __future__ import annotations

import contextlib
import ipaddress
import itertools
from collections.abc import Iterator
from typing import Any, Union

from ...module_utils.errors import Failure
from ...module_utils.k3s.schema import Firewall, PreparationStep
from ...module_utils.text import join_some
from . import addresses
from .hosts import Host, ip_version
from .topology import Cluster

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]
# Cilium's tunnel has the port of flannel's VXLAN.
_TUNNEL_PORTS = {"wireguard-native": ["51820-51821/udp"], "host-gw": [], "none": ["8472/udp", "4240/tcp"]}


def steps(host: Host, cluster: Cluster, record: dict[str, Any]) -> Iterator[PreparationStep]:
    """Yield the steps that add missing rules and remove the role's outdated ones, and update `record`.

    The record has only the rules that the role added, so a rule that was there before is never removed.
    """
    firewall = host.facts["system"]["firewall"]
    if not firewall or host.settings["firewall"] != "open":
        return
    wanted, ours = list(_rules(host, cluster, firewall)), record.get("firewall", [])
    missing = [rule for rule in wanted if rule not in firewall["rules"]]
    yield from (PreparationStep(what="firewall", command=rule) for rule in missing)
    yield from (removal(rule) for rule in firewall["rules"] if rule in ours and rule not in wanted)
    record["firewall"] = [rule for rule in wanted if rule in ours or rule in missing]


def removal(rule: list[str]) -> PreparationStep:
    """Return the step that removes a rule."""
    if rule[0] == "ufw":
        return {"what": "firewall", "command": ["ufw", "delete", *rule[1:]]}
    return {"what": "firewall", "command": [*rule[:-1], rule[-1].replace("--add-", "--remove-", 1)]}


def _rules(host: Host, cluster: Cluster, firewall: Firewall) -> Iterator[list[str]]:
    api = [f"{host.desired.get('https-listen-port', 6443)}/tcp"] if host.is_server else []
    sources = _sources(host, cluster)
    between_nodes = [(source, port) for source in sources for port in _node_ports(host, cluster)]
    ranges = [_network(item) for items in addresses.cluster_ranges(cluster).values() for item in items]
    if firewall["program"] == "ufw":
        yield from (["ufw", "allow", port] for port in api)
        for source, port in between_nodes:
            numbers, protocol = port.replace("-", ":").split("/")
            yield ["ufw", "allow", "from", _shown(source), "to", "any", "port", numbers, "proto", protocol]
        yield from (["ufw", "allow", "from", _shown(network)] for network in ranges)
        return
    links = [link for link in host.facts["interfaces"] if host.node_ip(host.desired) in host.addresses_on(link)]
    own_zone = next(firewall["zones"][link] for link in (*links, "") if link in firewall["zones"])
    items = [(own_zone, f"port={port}") for port in api] + [("trusted", f"source={network}") for network in ranges]
    zones = list(dict.fromkeys(_zones_of_nodes(host, cluster, firewall)))
    for zone in (own_zone, *zones):
        for source, port in [
            *between_nodes,
            *((source, port) for source in sources for port in api if zone != own_zone),
        ]:
            numbers, protocol = port.split("/")
            items.append((zone, _rich_rule(source, f'port port="{numbers}" protocol="{protocol}" accept')))
    for bound, zone in _bound_ranges(firewall):
        items += [(zone, _rich_rule(own, "accept")) for own in ranges if zone in zones and bound.overlaps(own)]
    # Add each rule permanently and at run time, because a reload would drop the run-time rules of others.
    for command in (["firewall-cmd", "--permanent"], ["firewall-cmd"]):
        yield from ([*command, f"--zone={zone}", f"--add-{item}"] for zone, item in dict.fromkeys(items))


def _zones_of_nodes(host: Host, cluster: Cluster, firewall: Firewall) -> Iterator[str]:
    """Yield the firewalld zones that the nodes' addresses are bound to, or raise Refused if one blocks a node.

    firewalld sends a packet to the zone of its source, and only if there is none to the zone of its interface.
    """
    for (name, address), (bound, zone) in itertools.product(_nodes(host, cluster), _bound_ranges(firewall)):
        if not _contains(bound, _network(address)) or zone == "trusted":
            continue
        if zone not in ("drop", "block"):
            yield zone
        elif name != host.name:
            raise Failure("Refused", f"firewalld's zone {zone} has {bound}, and so shuts out {name}. Take that out.")


def _bound_ranges(firewall: Firewall) -> Iterator[tuple[Network, str]]:
    for source, zone in firewall["sources"].items():
        # A source can also be a MAC address.
        with contextlib.suppress(ValueError):
            yield ipaddress.ip_network(source, strict=False), zone


def _nodes(host: Host, cluster: Cluster) -> list[tuple[str, str]]:
    peers = dict.fromkeys([host, *cluster.servers, *cluster.hosts])
    return [(peer.name, address) for peer in peers for address in addresses.node_ips(peer, cluster)]


def _rich_rule(source: Network, action: str) -> str:
    return f'rich-rule=rule family="ipv{source.version}" source address="{_shown(source)}" {action}'


def _node_ports(host: Host, cluster: Cluster) -> Iterator[str]:
    yield "10250/tcp"
    yield from _TUNNEL_PORTS.get(cluster.option("flannel-backend"), ["8472/udp"])
    if host.is_server and cluster.datastore == "etcd":
        yield "2379-2380/tcp"
    if host.is_server and "supervisor-port" in host.desired:
        yield f"{host.desired['supervisor-port']}/tcp"
    if cluster.option("embedded-registry") == "true":
        yield from ["5001/tcp"] if host.is_server else ["5001/tcp", "6443/tcp"]


def _sources(host: Host, cluster: Cluster) -> list[Network]:
    """Return the networks that may reach the ports between nodes, or raise Refused if they leave out a node.

    VXLAN has no authentication, so a public network is never the default.
    """
    private = [near for items in host.facts["interfaces"].values() for near in map(_network, items) if near.is_private]
    own = map(_network, addresses.node_ips(host, cluster) or [host.address])
    nearby = [next((near for near in private if _contains(near, address)), address) for address in own]
    sources = list(map(_network, host.settings["firewall_sources"])) or nearby
    # The nodes' addresses of the second IP version are often public, and so are admitted one by one.
    first = ip_version(host.node_ip(host.desired) or "")
    reported = [address for node in cluster.nodes.values() for address in node["machine"]["addresses"]]
    known = [*(address for _name, address in _nodes(host, cluster)), *reported]
    versions = set(map(ip_version, addresses.node_ips(host, cluster))) - {first}
    for address in sorted({_network(item) for item in known if ip_version(item) in versions}):
        sources += [] if any(_contains(source, address) for source in sources) else [address]
    if outside := [
        f"{name} at {address}"
        for name, address in _nodes(host, cluster)
        if ip_version(address) == first and not any(_contains(source, _network(address)) for source in sources)
    ]:
        raise Failure(
            "Refused",
            f"its firewall would shut out {join_some(outside)}. "
            "List the nodes' ranges in k3s_install_firewall_sources.",
        )
    return sources


def _network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        raise Failure("Refused", f"{text!r} is no IP address or range, so no firewall rule can name it.") from None


def _contains(network: Network, address: Network) -> bool:
    return address.network_address in network


def _shown(network: Network) -> str:
    return str(network.network_address if network.num_addresses == 1 else network)
