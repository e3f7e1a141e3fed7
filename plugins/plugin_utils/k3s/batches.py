"""The batches in which hosts are started, restarted and removed, so that the cluster keeps its quorum."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

from ...module_utils.k3s.schema import Delegate, HostPlan
from ...module_utils.text import some
from . import changes, config, preparation
from .hosts import Host, https_url
from .topology import Cluster, ca_hash

Batch = list[Host]


def install_batches(cluster: Cluster, plans: dict[Host, HostPlan]) -> list[Batch]:
    members = [host for host in cluster.hosts if host.datastore]
    # The first server goes first: the others compare their settings with those of the one that they joined.
    members.sort(key=lambda host: "server" in host.current)
    new = [host for host in cluster.hosts if host.is_server and not host.datastore]
    agents = [host for host in cluster.hosts if not host.is_server]

    def is_interrupted(host: Host) -> bool:
        return host.running and plans[host].interrupts

    size = min((host.settings["agent_batch_size"] for host in agents), default=1)
    interrupted = list(filter(is_interrupted, agents))
    ordered = [
        # Together, because none is ready without a quorum. The untouched ones must prove healthy before a restart.
        [host for host in members if not is_interrupted(host)],
        *([host] for host in members if is_interrupted(host)),
        *([host] for host in sorted(new, key=lambda host: host is not cluster.init_server)),
        *(interrupted[start : start + size] for start in range(0, len(interrupted), size)),
        [host for host in agents if not is_interrupted(host)],
    ]
    return [batch for batch in ordered if batch]


def without_idle_hosts(cluster: Cluster, ordered: list[Batch], plans: dict[Host, HostPlan]) -> list[Batch]:
    """Leave out those with nothing to do whose facts show them Ready. Servers are asked again before one restarts."""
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
    for batch in ordered:
        before, up = up, list(dict.fromkeys([*up, *(host for host in batch if host.is_server)]))
        for host in batch:
            plan = plans[host]
            plan.api_server = _delegate(cluster.api_server_for(host, up))
            plan.drain = bool(
                host.settings["drain"] and host.running and plan.interrupts and host.node and plan.api_server
            )
            is_risky = plan.interrupts if host.running else plan.binary and host.versions and host.facts["version"]
            if needs_snapshot and is_risky and host.has_etcd and host.settings["snapshot"]:
                needs_snapshot = False
                holders = [server for server in before if server.has_etcd]
                if not _has_quorum(cluster, len(holders)):
                    yield (
                        f"{host.name}: too few servers run to take a snapshot first. Start them at the version that "
                        "they have, or set k3s_install_snapshot: false."
                    )
                else:
                    plan.snapshot_server, plan.snapshot_url = _delegate(holders[0]), _supervisor_url(holders[0])


def _supervisor_url(host: Host) -> str | None:
    """None for the default. `k3s etcd-snapshot` does not learn it from config.yaml."""
    bound = str(host.current.get("bind-address", "0.0.0.0"))
    is_ipv6 = bound == "::" or ":" in "".join(config.items(host.current, "service-cidr")[:1])
    address = bound if bound not in ("0.0.0.0", "::") else "::1" if is_ipv6 else "127.0.0.1"
    port = int(host.current.get("supervisor-port") or host.current.get("https-listen-port") or 6443)
    return None if (address, port) == ("127.0.0.1", 6443) else https_url(address, port)


def check_quorum(cluster: Cluster, plans: dict[Host, HostPlan]) -> Iterator[str]:
    stopped = [host.name for host in cluster.members if host.has_etcd and not host.will_run]
    down = [*cluster.unreachable_servers, *stopped]
    restarted = [host for host in plans if host.has_etcd and host.running and plans[host].interrupts]
    size = _etcd_size(cluster)
    if stopped and not _has_quorum(cluster, size - len(stopped)):
        yield f"etcd has no quorum without {some(stopped)}. Start the servers in one run, without --limit or serial."
    elif down and restarted and not _has_quorum(cluster, size - len(down) - 1):
        yield (
            f"With {some(down)} down, restarting {restarted[0].name} would stop etcd. "
            "First bring that back, or remove it in a run of its own."
        )
    if cluster.unreachable_servers and any(plan.binary and host.versions for host, plan in plans.items()):
        yield f"The version of {some(cluster.unreachable_servers)} is unknown, so no host is upgraded."


def _etcd_size(cluster: Cluster) -> int:
    return sum(host.has_etcd for host in cluster.members) + len(cluster.unreachable_servers)


def _has_quorum(cluster: Cluster, count: int) -> bool:
    return count > _etcd_size(cluster) / 2


def _delegate(server: Host | None) -> Delegate | None:
    return {"host": server.name, "layout": asdict(server.layout)} if server else None


def removal_plans(cluster: Cluster, warn: Callable[[str], None]) -> dict[Host, HostPlan]:
    """The plans of the hosts to remove, in order: agents, stopped servers, running servers."""
    leaving = [host for host in cluster.all_hosts if not host.stays and (host.install_state or host.is_unmanaged)]
    remaining = next((host for host in cluster.servers if host.has_api and host.will_run), None)
    plans = {}
    for host in sorted(leaving, key=lambda host: (host.is_server, host.is_server and host.running)):
        if host.is_unmanaged:
            host.layout = replace(host.layout, data_dir=host.current_data_dir)
        api_server = _delegate(remaining) if host.node and host.facts["has_joined"] else None
        is_known = host.facts["has_joined"] or host.has_etcd
        if is_known and not api_server and (cluster.servers or cluster.unreachable_servers):
            warn(f"{host.name} cannot be taken out of the cluster, which will go on listing it.")
        plan = plans[host] = changes.empty_plan(host)
        version = f" {host.versions[-1]}" if host.versions else ""
        plan.summary = f"{host.layout.role}{version}. Remove it, and its data in {host.layout.data_dir}."
        preparation.undo(plan, host)
        plan.api_server = api_server
        plan.drain = bool(api_server and host.settings["drain"] and host.running)
    return plans


def plan_etcd_removal(cluster: Cluster, plans: dict[Host, HostPlan]) -> Iterator[str]:
    """Fill in which servers stop before they leave etcd, and yield errors."""
    gone: list[Host] = []
    for host in (host for host in plans if host.has_etcd):
        peers = [peer for peer in cluster.members if peer not in (host, *gone) and _share_etcd(peer, host)]
        if not (cluster.unreachable_servers or any(peer.stays for peer in peers)):
            continue
        down = [*cluster.unreachable_servers, *(peer.name for peer in peers if not peer.will_run)]
        others, up = len(peers) + len(cluster.unreachable_servers), sum(peer.will_run for peer in peers)
        if up <= others / 2 or up + host.running <= (others + 1) / 2:
            yield (
                f"With {some(down or [host.name])} down, removing {host.name} would leave etcd without a quorum. "
                "First bring that back, or take it out of the cluster and the inventory."
            )
        # Some releases join again when they are taken out while they run. One of two must stay up to vote on it.
        plans[host].stop_first = bool(plans[host].api_server) and host.running and up > (others + 1) / 2
        gone.append(host)


def removal_batches(plans: dict[Host, HostPlan]) -> list[Batch]:
    """One batch for all, except that servers leave a remaining cluster one at a time."""
    one_at_a_time = [host for host, plan in plans.items() if host.is_server and plan.api_server]
    together = [host for host in plans if host not in one_at_a_time]
    return [batch for batch in (together, *([host] for host in one_at_a_time)) if batch]


def _share_etcd(peer: Host, host: Host) -> bool:
    ca_hashes = {ca_hash(server.facts["token"]) for server in (peer, host)} - {None}
    return peer.has_etcd and len(ca_hashes) < 2
