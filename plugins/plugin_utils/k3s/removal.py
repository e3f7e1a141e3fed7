"""Plan the removal of k3s from the hosts whose state is `absent`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ...module_utils.k3s.nodes import runs_on
from ...module_utils.k3s.schema import Departure, HostPlan, NodeFacts
from ...module_utils.text import join_some
from . import addresses, changes, preparation, quorum
from .batches import Batch, delegate
from .hosts import Host
from .topology import Cluster, same_cluster


def plans_for(cluster: Cluster, warn: Callable[[str], None]) -> dict[Host, HostPlan]:
    """Return the plans of the hosts to remove, in order: agents, stopped servers, running servers."""
    plans, absent = {}, [host for host in cluster.all_hosts if not host.stays]
    for host in sorted(absent, key=lambda host: (host.is_server, host.is_server and host.running)):
        if host.is_unmanaged:
            host.layout = replace(host.layout, data_dir=host.current_data_dir)
        servers = [server for server in cluster.servers if server.has_api and server.will_run]
        remaining = next((server for server in servers if same_cluster(server, host)), None)
        departure = _departure(cluster, host) if remaining else None
        if not (host.is_installed or departure):
            continue
        plan = plans[host] = changes.empty_plan(host)
        plan.uninstall, plan.summary = host.is_installed, "no k3s."
        if host.is_installed:
            version = f" {host.versions[-1]}" if host.versions else ""
            plan.summary = f"{host.layout.role}{version}. Remove it, and its data in {host.layout.data_dir}."
            plan.virtual_ips = addresses.possible_virtual_ips(host, cluster)
            if held := [name for name in plan.virtual_ips if name in host.facts["identity"]["addresses"]]:
                plan.summary += f" Give up the virtual IP {join_some(held)}."
            preparation.undo(plan, host)
        if departure:
            plan.api_server = plan.departures_server = delegate(remaining)
            plan.departures = [departure]
            plan.node = next(iter(departure["nodes"]), None)
            plan.drain = bool(plan.node and host.settings["drain"] and host.running)
            plan.summary += "" if host.is_installed else " Take it out of the cluster."
        elif not remaining and (host.facts["has_joined"] or host.has_etcd) and _cluster_survives(cluster, host):
            warn(f"{host.name} cannot be taken out of the cluster, which will go on listing it.")
        for name in set(host.node_names) & set(cluster.nodes) - set(_own_nodes(host, cluster.nodes)):
            plan.summary += f" The Node {name} is another machine's, and stays."
    return plans


def _own_nodes(host: Host, nodes: dict[str, NodeFacts]) -> list[str]:
    return [name for name in host.node_names if name in nodes and runs_on(nodes[name], host.facts["identity"])]


def _departure(cluster: Cluster, host: Host) -> Departure | None:
    """Return the host's Nodes and etcd member to remove from the cluster, or None if there are none to remove.

    If the cluster starts only in this run, its Nodes are unknown here, and are checked when the step runs.
    """
    nodes = _own_nodes(host, cluster.nodes) if cluster.nodes or not host.facts["has_joined"] else host.node_names
    members = [member for member in quorum.voters(cluster) if member.host is host or member.node in nodes]
    if set(members) & set(quorum.members_to_replace(cluster)):
        return None
    member = next((member.name for member in members), None)
    return Departure(nodes=nodes, machine=host.facts["identity"], member=member) if nodes or member else None


def _cluster_survives(cluster: Cluster, host: Host) -> bool:
    """Return whether the cluster's data is also on a server that stays."""
    if cluster.reported_members and cluster.includes(host):
        return any(
            member.host.stays if member.host else member.is_up and cluster.unreachable_servers
            for member in quorum.voters(cluster)
        )
    peers = [peer for peer in cluster.members if peer.stays and same_cluster(peer, host)]
    holders = [peer for peer in peers if peer.facts["datastore"] or peer.datastore == "external"]
    return bool(holders or (cluster.unreachable_servers and host.datastore != "sqlite"))


def check_last_server(cluster: Cluster, plans: dict[Host, HostPlan]) -> Iterator[str]:
    """Yield an error if the last server would be removed while other nodes stay.

    Removing it deletes all of the cluster's objects.
    """
    absent = [host for host in cluster.all_hosts if not host.stays]
    for host in (host for host in plans if host.datastore):
        peers = [peer for peer in cluster.members if same_cluster(peer, host)]
        going = join_some([peer.name for peer in peers if not peer.stays])
        if _cluster_survives(cluster, host):
            continue
        nodes = next((peer.facts["nodes"] for peer in peers if peer.facts["nodes"]), {})
        leaving = {name for other in absent for name in _own_nodes(other, nodes)}
        if staying := [name for name in nodes if name not in leaving]:
            yield (
                f"Removing {going} would delete the cluster's data while the Nodes "
                f"{join_some(staying)} stay. Remove their hosts in the same run, or delete those Nodes first."
            )
        elif not nodes and cluster.other_agents and cluster.includes(host):
            yield (
                f"Removing {going} would delete the cluster's data while the agents "
                f"{join_some(cluster.other_agents)} stay. "
                "Remove them in the same run, or take them out of the inventory."
            )


def batches_of(plans: dict[Host, HostPlan]) -> list[Batch]:
    """Return one batch for all removals, except that servers leave a remaining cluster one at a time."""
    one_at_a_time = [host for host, plan in plans.items() if host.is_server and plan.api_server]
    together = [host for host in plans if host not in one_at_a_time]
    return [batch for batch in (together, *([host] for host in one_at_a_time)) if batch]
