"""The batches in which hosts are started and restarted, so that the cluster keeps its quorum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict

from ...module_utils.k3s.schema import Delegate, HostPlan
from . import backup, quorum
from .hosts import Host
from .topology import Cluster

Batch = list[Host]


def install_batches(cluster: Cluster, plans: dict[Host, HostPlan]) -> list[Batch]:
    """Return the run's hosts, other than those being removed, in batches in the order of installation."""
    members = [host for host in cluster.hosts if host.datastore]
    # The founding server goes first, because the others compare their settings with the server that they joined.
    members.sort(key=lambda host: "server" in host.current)
    new = [host for host in cluster.hosts if host.is_server and not host.datastore]
    agents = [host for host in cluster.hosts if not host.is_server]

    def is_interrupted(host: Host) -> bool:
        return host.running and plans[host].interrupts

    size = min((host.settings["agent_batch_size"] for host in agents), default=1)
    interrupted = list(filter(is_interrupted, agents))
    restarts = [[host] for host in members if is_interrupted(host)]
    joins = [[host] for host in sorted(new, key=lambda host: host is not cluster.init_server)]
    ordered = [
        # Stopped servers start together, because none is ready without a quorum.
        # Servers that are not restarted must prove healthy before another one restarts.
        [host for host in members if not is_interrupted(host)],
        # A new server that replaces a dead one joins first, so that the others can restart without stopping etcd.
        *([*joins, *restarts] if quorum.members_to_replace(cluster) else [*restarts, *joins]),
        *(interrupted[start : start + size] for start in range(0, len(interrupted), size)),
        [host for host in agents if not is_interrupted(host)],
    ]
    return [batch for batch in ordered if batch]


def without_idle_hosts(cluster: Cluster, ordered: list[Batch], plans: dict[Host, HostPlan]) -> list[Batch]:
    """Return the batches without the hosts that have nothing to do and whose facts show them Ready.

    If any server restarts, all servers stay in, so that their health is checked again first.
    """
    stops_a_server = any(host.is_server and plan.interrupts for host, plan in plans.items())

    def is_idle(host: Host) -> bool:
        plan, nodes = plans[host], host.facts["nodes"] if host.has_api else cluster.nodes
        node = nodes.get(host.node or "")
        is_ready = node and node["ready"] and node["version"] == plan.version and not node["cordoned_by_us"]
        return bool(is_ready if host.node else nodes) and not plan.has_work and not (host.is_server and stops_a_server)

    return [busy for batch in ordered if (busy := [host for host in batch if not is_idle(host)])]


def assign_servers(cluster: Cluster, ordered: list[Batch], plans: dict[Host, HostPlan]) -> Iterator[str]:
    """Fill in which server drains, snapshots and waits for each host, and yield errors."""
    up = [host for host in cluster.members if host.running and host.stays]
    needs_snapshot = True
    joining = quorum.joining_servers(cluster)
    newcomer = next((host for batch in ordered for host in batch if host in joining), None)
    for batch in ordered:
        before, up = up, list(dict.fromkeys([*up, *(host for host in batch if host.is_server)]))
        for host in batch:
            plan = plans[host]
            plan.api_server = delegate(cluster.api_server_for(host, up))
            plan.drain = bool(
                host.settings["drain"] and host.running and plan.interrupts and host.node and plan.api_server
            )
            if needs_snapshot and host.settings["snapshot"] and _puts_data_at_risk(host, plan):
                needs_snapshot = False
                yield from _plan_snapshot(cluster, host, plan, before)
            if host is newcomer:
                plan.departures_server = delegate(next((server for server in before if server.has_api), None))
                quorum.plan_replacement(cluster, plan)


def _puts_data_at_risk(host: Host, plan: HostPlan) -> bool:
    """Return whether the plan restarts a datastore, or starts it with something new.

    New options alone do not count for a stopped etcd, which may need them in order to start.
    """
    if not (host.facts["datastore"] and plan.interrupts):
        return False
    is_upgraded = bool(plan.binary and host.facts["version"])
    if host.has_etcd:
        return host.running or is_upgraded
    # A server without a token has never held a cluster.
    return bool(host.facts["token"] and (host.facts["running"] or is_upgraded or plan.writes or plan.migrates))


def _plan_snapshot(cluster: Cluster, host: Host, plan: HostPlan, up: list[Host]) -> Iterator[str]:
    """Add a snapshot to the plan, or yield an error if too few servers run to take one.

    SQLite can be copied at any time, but a snapshot of etcd needs a running server.
    """
    holders = [host] if host.datastore == "sqlite" else [server for server in up if server.has_etcd]
    votes = [member.is_up or member.host in up for member in quorum.voters(cluster)]
    if host.has_etcd and not (holders and sum(votes) > len(votes) / 2):
        yield (
            f"{host.name}: too few servers run to take a snapshot first. Start them at the version that "
            "they have, or set k3s_install_snapshot: false."
        )
    else:
        plan.snapshot = backup.snapshot_on(holders[0], cluster, plan.timeout, host.settings["snapshot_keep"])


def delegate(server: Host | None) -> Delegate | None:
    """Return what a task needs in order to be delegated to a server, or None without a server."""
    return {"host": server.name, "layout": asdict(server.layout)} if server else None
