"""A host's addresses beside a virtual IP, and the ones that k3s could not start with."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from urllib.parse import urlsplit

from ...module_utils.k3s.schema import HostPlan
from . import config
from .hosts import Host, ip_version
from .topology import Cluster


def shared_names(host: Host, cluster: Cluster) -> list[str]:
    """The names and addresses that may be a virtual IP: that by which nodes join, and that of several servers."""
    names = [urlsplit(str(options.get("server", ""))).hostname for options in (host.current, host.settings["config"])]
    if sum(other.is_server for other in cluster.all_hosts) + len(cluster.unreachable_servers) > 1:
        names.append(host.settings["address"])
    own = {address for other in cluster.all_hosts for address in (*other.node_ips(other.current), other.name)}
    return [name for name in dict.fromkeys(names) if name and name not in own]


def pinned_node_ip(host: Host, cluster: Cluster) -> config.Config:
    """Without node-ip, k3s exits when flannel-iface has two IPv4 addresses, and a virtual IP can come at any time."""
    on_link = host.addresses_on(host.desired.get("flannel-iface", ""))
    if not on_link or config.items(host.desired, "node-ip"):
        return {}
    if (earlier := config.items(host.current, "node-ip")) and set(earlier) <= set(on_link):
        return {"node-ip": earlier}
    has_kube_vip = any("kube-vip" in text for text in (*host.settings["manifests"].values(), *host.facts["manifests"]))
    may_get_one = host.is_server and (has_kube_vip or shared_names(host, cluster))
    if not (may_get_one or sum(ip_version(address) == 4 for address in on_link) > 1):
        return {}
    return {"node-ip": node_ips(host, cluster)}


def node_ips(host: Host, cluster: Cluster) -> list[str]:
    """Its address for each IP version that the cluster uses."""
    found, ranges = host.node_ips(host.desired), config.items(cluster.servers[0].desired, "cluster-cidr")
    if config.items(host.desired, "node-ip"):
        return found
    return [address for item in ranges for address in found if ip_version(address) == ip_version(item)] or found[:1]


def check_start(host: Host, plan: HostPlan) -> Iterator[str]:
    """Yield the causes in its network for which a host that is to start would not."""
    if not plan.interrupts:
        return
    has_node_ip, link = config.items(host.desired, "node-ip"), host.desired.get("flannel-iface")
    if not (host.facts["has_default_route"] or (host.facts["has_joined"] and (has_node_ip or link))):
        yield NO_DEFAULT_ROUTE
    if link and not host.addresses_on(link) and not {"vpn-auth", "vpn-auth-file"} & set(host.desired):
        yield f"its flannel-iface {link} is missing or has no address."


def check_member(host: Host, cluster: Cluster) -> Iterator[str]:
    """etcd knows a member by its address, and does not take it under another."""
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


NO_DEFAULT_ROUTE = (
    "it has no default route. k3s does not start without one, or else its pods reach no Service. "
    "In an air gap, one through a dummy interface will do."
)
