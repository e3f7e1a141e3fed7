"""List etcd's members, and check which servers may stop, join or leave without losing the quorum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...module_utils.k3s.schema import Departure, HostPlan
from ...module_utils.text import join_some
from .hosts import Host
from .topology import Cluster

_SURVIVOR = "If most servers are gone for good, run windlass.cluster.k3s_restore with k3s_restore_survivor."


@dataclass(frozen=True)
class Member:
    """A voting member of etcd.

    `host` is None if the host is not in the inventory, cannot be reached or has lost its data.
    """

    name: str
    label: str
    host: Host | None
    node: str | None
    answers: bool
    is_up: bool

    @property
    def will_be_up(self) -> bool:
        """Whether the member is up after the install batches and before the removal batches."""
        return self.is_up or bool(self.host and not self.host.running and self.host.will_run)


def voters(cluster: Cluster) -> list[Member]:
    """Return etcd's voting members, as the cluster reports them or, if it is down, as the inventory suggests."""
    holders = [host for host in cluster.members if host.has_etcd and cluster.includes(host)]
    if cluster.reported_members is None:
        known = [Member(host.etcd_name, host.name, host, host.node, host.running, host.running) for host in holders]
        return [*known, *(Member("", name, None, None, False, False) for name in cluster.unreachable_servers)]
    found = []
    for reported in (member for member in cluster.reported_members if member["votes"]):
        name, answers = reported["name"], reported["answers"]
        host = next((host for host in holders if host.etcd_name == name), None)
        node = next((node for node, facts in cluster.nodes.items() if facts["member"] == name), None)
        lives = host.running if host else bool(node and cluster.nodes[node]["ready"])
        found.append(Member(name, host.name if host else node or name, host, node, answers, answers and lives))
    return found


def joining_servers(cluster: Cluster) -> list[Host]:
    """Return the run's new servers that do not disable etcd."""
    servers = [host for host in cluster.hosts if host.is_server and not host.datastore]
    return [host for host in servers if not host.desired.get("disable-etcd")]


def members_to_replace(cluster: Cluster) -> list[Member]:
    """Return the dead members to remove so that a new server can join.

    etcd accepts no new member while one is down. A member without a host may be an unreachable server, so no such
    member is removed while any server is unreachable.
    """
    if cluster.reported_members is None or not joining_servers(cluster):
        return []
    return [
        member
        for member in voters(cluster)
        if not member.answers and (not member.host.stays if member.host else not cluster.unreachable_servers)
    ]


def plan_replacement(cluster: Cluster, plan: HostPlan) -> None:
    """Fill in the members that leave before the server of this plan joins."""
    if dead := members_to_replace(cluster):
        plan.departures = [
            Departure(nodes=[member.node] if member.node else [], machine=None, member=member.name) for member in dead
        ]
        plan.summary += (
            f" First take the dead server {join_some([member.label for member in dead])} out of the cluster."
        )


def check_membership(cluster: Cluster) -> Iterator[str]:
    """Yield an error if servers run separate etcd clusters, or a server with etcd data is not a member.

    A server that was removed from etcd, or left out of a restore, holds outdated data.
    """
    views = {
        frozenset(member["name"] for member in host.facts["etcd_members"] or [] if member["votes"]): host.name
        for host in cluster.members
        if host.stays and host.facts["etcd_members"]
    }
    if len(views) > 1 and not frozenset.intersection(*views):
        yield (
            f"{' and '.join(views.values())} each run an etcd of their own. Stop the servers that have the outdated "
            "data, and run again."
        )
        return
    listed = {member["name"] for member in cluster.reported_members or []}
    for host in cluster.hosts:
        is_listed = host.etcd_name in listed or host.facts["etcd_members"]
        if listed and "" not in listed and host.has_etcd and not is_listed:
            yield (
                f"{host.name}: it is no longer a member of etcd, and its data is outdated. To have it join as a new "
                f"server, run `systemctl disable --now {host.layout.service}` and rename {host.layout.server_dir}."
            )


def check_restarts(cluster: Cluster, plans: dict[Host, HostPlan]) -> Iterator[str]:
    """Yield an error if the planned restarts, joins or upgrades are unsafe while some servers are down.

    Also fill in which servers check the quorum again just before they stop.
    """
    dead, new = members_to_replace(cluster), joining_servers(cluster)
    members = [member for member in voters(cluster) if member not in dead]
    stopped = [member.label for member in members if member.host and not member.host.will_run]
    down = [member.label for member in members if not member.will_be_up]
    restarted = [host for host in plans if host.has_etcd and host.running and plans[host].interrupts]
    size = len(members) + (len(new) if dead else 0)
    if stopped and len(members) - len(stopped) <= len(members) / 2:
        yield (
            f"etcd has no quorum without {join_some(stopped)}. Start the servers in one run, without --limit or serial."
        )
    elif new and members and not cluster.nodes and all(map(_lacks_quorum, cluster.members)):
        yield f"etcd has lost its quorum, so {new[0].name} cannot join. {_SURVIVOR}"
    elif down and restarted and size - len(down) - 1 <= size / 2:
        yield (
            f"With {join_some(down)} down, restarting {restarted[0].name} would stop etcd. "
            "First bring that back, or remove or replace it in a run of its own."
        )
    elif down and new and cluster.reported_members:
        yield (
            f"With {join_some(down)} down, etcd would not let {new[0].name} join. Bring that back or, if it is gone "
            f"for good, take {join_some(cluster.unreachable_servers or down)} out of the inventory."
        )
    if cluster.unreachable_servers and any(plan.binary and host.versions for host, plan in plans.items()):
        yield f"The version of {join_some(cluster.unreachable_servers)} is unknown, so no host is upgraded."
    for host in (host for host in plans if host.has_etcd and not host.running and cluster.reported_members is None):
        plans[host].advice = plans[host].advice or _SURVIVOR
    for host in restarted:
        plans[host].checks_quorum = size > 2 and bool(host.facts["etcd_members"])


def _lacks_quorum(host: Host) -> bool:
    return host.running and host.facts["etcd_members"] == []


def check_removals(cluster: Cluster, plans: dict[Host, HostPlan]) -> Iterator[str]:
    """Yield an error for each removal that endangers the quorum, and fill in which servers stop before leaving etcd."""
    remaining = [member for member in voters(cluster) if member not in members_to_replace(cluster)]
    newcomers, absent = len(joining_servers(cluster)), _absent_nodes(cluster)

    def leaves(member: Member) -> bool:
        """Return whether a member is being removed. An interrupted removal leaves members whose hosts are wiped."""
        return not member.host.stays if member.host else not member.answers and member.node in absent

    for host, plan in plans.items():
        named = [departure["member"] for departure in plan.departures]
        own = next((member for member in remaining if member.host is host or member.name in named), None)
        peers = [member for member in remaining if member is not own]
        if not own or all(map(leaves, peers)):
            continue
        down = [peer.label for peer in peers if not peer.will_be_up]
        others = len(peers) + newcomers
        up = others - len(down)
        if up <= others / 2 or up + own.is_up <= (others + 1) / 2:
            yield (
                f"With {join_some(down or [host.name])} down, removing {host.name} would leave etcd without a quorum. "
                "First bring that back, or take it out of the cluster and the inventory."
            )
        elif not plan.departures:
            yield (
                f"No server that stays can be reached to take {host.name} out of etcd, which would go on counting "
                "its vote. First bring one back."
            )
        # Some k3s versions rejoin if they are removed while they run, so stop the server first.
        # With two members, though, it must stay up to vote on its own removal.
        plan.stop_first = bool(plan.api_server) and host.running and up > (others + 1) / 2
        remaining = peers


def _absent_nodes(cluster: Cluster) -> list[str]:
    return [name for host in cluster.all_hosts if not host.stays for name in host.node_names]


def warnings(cluster: Cluster) -> Iterator[str]:
    """Yield warnings about dead members outside the inventory, an even number of servers, and unknown membership."""
    if cluster.datastore != "etcd":
        return
    leaving = _absent_nodes(cluster)
    strangers = [member for member in voters(cluster) if not member.host and member not in members_to_replace(cluster)]
    strangers = [member for member in strangers if member.node not in leaving and not cluster.unreachable_servers]
    for member in (member for member in strangers if not member.is_up):
        yield f"etcd counts on {member.label}, which is down and not in the inventory. A new server would replace it."
    if (count := cluster.server_count + len(strangers)) % 2 == 0:
        yield f"{count} etcd servers survive no more failures than {count - 1}. Use an odd number."
    if cluster.nodes and cluster.reported_members is None and any(host.has_etcd for host in cluster.members):
        yield "No server tells etcd's members, so the quorum is judged by the inventory."
