"""Choose a host's node IPs when it may also hold a virtual IP, and check for addresses that k3s cannot start with."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from urllib.parse import urlsplit

from ...module_utils.k3s.schema import HostPlan
from . import config
from .hosts import Host, ip_version
from .topology import Cluster

NO_DEFAULT_ROUTE = (
    "it has no default route. k3s does not start without one, or else its pods reach no Service. "
    "In an air gap, one through a dummy interface will do."
)
_IPV6_RANGES = {"cluster-cidr": "fd00:42::/56", "service-cidr": "fd00:43::/112"}


def possible_virtual_ips(host: Host, cluster: Cluster) -> list[str]:
    """Return the names and addresses that may be a virtual IP.

    These are the address through which the host joins, and an API address that several servers share. A host's own name
    or address is left out.
    """
    names = [urlsplit(str(options.get("server", ""))).hostname for options in (host.current, host.settings["config"])]
    others = [other for other in cluster.all_hosts if other.is_server and other is not host]
    given = host.settings["address"]
    if any(given in (other.settings.get("address"), *config.items(other.current, "tls-san")) for other in others):
        names.append(given)
    own = {address for other in cluster.all_hosts for address in (*other.node_ips(other.current), other.name)}
    return [name for name in dict.fromkeys(names) if name and name not in own]


def pinned_node_ip(host: Host, cluster: Cluster) -> config.Config:
    """Return a `node-ip` option if the host needs one because of a virtual IP, or else no options.

    Without node-ip, k3s exits when flannel-iface has two IPv4 addresses, and a virtual IP can appear at any time.
    """
    on_link = host.addresses_on(host.desired.get("flannel-iface", ""))
    if not on_link or config.items(host.desired, "node-ip"):
        return {}
    if (earlier := config.items(host.current, "node-ip")) and set(earlier) <= set(on_link):
        return {"node-ip": earlier}
    has_kube_vip = any("kube-vip" in text for text in (*host.settings["manifests"].values(), *host.facts["manifests"]))
    servers = [server for server in cluster.all_hosts if server.is_server]
    # In a running cluster, one of the servers holds the virtual IP. In a new one, any shared name may become one.
    is_likely = any(map(_has_two_addresses, servers)) or (
        not host.facts["has_joined"] and possible_virtual_ips(host, cluster)
    )
    if _has_two_addresses(host) or (host.is_server and (has_kube_vip or is_likely)):
        return {"node-ip": node_ips(host, cluster)}
    return {}


def _has_two_addresses(host: Host) -> bool:
    return sum(ip_version(address) == 4 for address in host.addresses_on(host.desired.get("flannel-iface", ""))) > 1


def cluster_ranges(cluster: Cluster) -> dict[str, list[str]]:
    """Return the pod and Service ranges, by option name.

    The defaults have the IP version of the first server's first address.
    """
    server = cluster.servers[0]
    defaults = _IPV6_RANGES if ip_version(server.node_ip(server.desired) or "") == 6 else config.MUST_MATCH
    return {name: config.items(server.desired, name) or [defaults[name]] for name in _IPV6_RANGES}


def node_ips(host: Host, cluster: Cluster) -> list[str]:
    """Return the host's node IP for each IP version that the cluster uses."""
    found, ranges = host.node_ips(host.desired), config.items(cluster.servers[0].desired, "cluster-cidr")
    if config.items(host.desired, "node-ip"):
        return found
    return [address for item in ranges for address in found if ip_version(address) == ip_version(item)] or found[:1]


def check_start(host: Host, plan: HostPlan, cluster: Cluster) -> Iterator[str]:
    """Yield an error for each network problem that would keep k3s from starting, if the plan starts it."""
    if not plan.interrupts:
        return
    has_node_ip, link = config.items(host.desired, "node-ip"), host.desired.get("flannel-iface")
    if not (host.facts["has_default_route"] or (host.facts["has_joined"] and (has_node_ip or link))):
        yield NO_DEFAULT_ROUTE
    # A VPN's interface and addresses appear only when k3s starts.
    if {"vpn-auth", "vpn-auth-file"} & set(host.desired):
        return
    pods, services = (list(map(ip_version, items)) for items in cluster_ranges(cluster).values())
    if link and not host.addresses_on(link):
        yield f"its flannel-iface {link} is missing or has no address."
    elif pods != services and host.node:
        yield "k3s does not start unless cluster-cidr and service-cidr have the same IP versions, in the same order."
    elif host.node and (lacking := set(pods) - set(map(ip_version, host.node_ips(host.desired)))):
        yield f"cluster-cidr has IPv{min(lacking)}, so k3s does not start without such an address. Add one to node-ip."


def check_member(host: Host, cluster: Cluster) -> Iterator[str]:
    """Yield an error if an etcd server has lost its address, or would change it.

    etcd identifies a member by its address, and does not accept it under another.
    """
    reported = [member["address"] for member in cluster.reported_members or [] if member["name"] == host.etcd_name]
    known = next(iter(reported), None) or (host.install_state.registered if host.install_state else {}).get("address")
    old, new = host.node_ip(host.current), host.node_ip(host.desired)
    present = {ipaddress.ip_interface(item).ip for items in host.facts["interfaces"].values() for item in items}
    is_chosen = known in config.items(host.desired, "node-ip")
    if known and not is_chosen and ipaddress.ip_address(known) not in present:
        yield (
            f"etcd knows it as {known}, an address that it has no longer. Give it that address back. "
            f"If that cannot be, see 'A server has a new address' in docs/k3s-recovery.md."
        )
    elif old != new and new != known:
        yield f"etcd knows it as {known or old}, and would not take it as {new}. Keep its node-ip and flannel-iface."
