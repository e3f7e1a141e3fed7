"""Plan k3s_restore, as the role's usual plan for the hosts as they will be once their old data is moved aside."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils.k3s.layout import CONFIG
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import Datastore, HostPlan, RestorePlan
from ...module_utils.k3s.tokens import hash_of, password_of, same_ca
from ...module_utils.text import join_some
from . import addresses, batches, config, files, preflight, quorum
from .hosts import Host
from .plan import ClusterPlan, check_each, check_hosts, check_readable, cluster_plan, install_plans, refuse
from .sources import RestoreSource
from .topology import Cluster, given_token

UPLOAD = "backup"


@dataclass(repr=False)
class RestoredCluster(Cluster):
    """The cluster after a restore, in which all hosts get the backup's token and servers join the `first` one."""

    first: str = ""

    def join_options(self, host: Host) -> config.Config:
        options = super().join_options(host)
        if "token" in options and (host.is_server or not given_token(host)):
            options["token"] = self.token if host.is_server else self.agent_token
        if not host.is_server:
            return options
        first = next(server for server in self.servers if server.name == self.first)
        joining = {"cluster-init": True} if host is first else {"server": first.url(first.address)}
        tokens = {name: value for name, value in options.items() if name == "token"}
        return {**tokens, **(joining if self.datastore == "etcd" else {})}


def plan_for(found: Cluster, source: RestoreSource, warn: Callable[[str], None]) -> ClusterPlan:
    """Check that the cluster `found` can be restored from `source`, and return the plan.

    An unfinished restore from the same source is resumed.
    """
    check_readable(found)
    refuse(_check_servers(found, source))
    left_out = [host for host in found.all_hosts if not host.stays]
    found = replace(found, all_hosts=found.hosts, unreachable_servers=[])
    check_hosts(found, restoring=True)
    resumed = _server_to_resume(found, source)
    first = resumed or _first_server(found, source)
    restore_id = resumed.restore["id"] if resumed else time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    kind: Datastore = source.backup["copy"]["kind"] if source.backup else "etcd"
    refuse([] if resumed else _check_first(found, first, source, kind))
    token, version = _token(found, first, source), _version(found, first, source)
    refuse(_check_options(found, source, kind))

    hosts = [_as_restored(host, restore_id, kind if host is first else None, token) for host in found.hosts]
    cluster = RestoredCluster(hosts, [], chosen_token=token, first=first.name)
    refuse(preflight.check_cluster(cluster))
    chosen = {host: version if host.is_server else min([*host.versions[-1:], version]) for host in hosts}
    refuse(check_each(hosts, lambda host: _check_airgap_version(host, chosen[host])))
    plans = install_plans(cluster, chosen, warn)
    ordered = batches.install_batches(cluster, plans)
    refuse(batches.assign_servers(cluster, ordered, plans))

    updater = next((host for batch in ordered for host in batch if host.has_api), None)
    for old, host in zip(found.hosts, hosts):
        plan = plans[host]
        plan.restore = _restore_plan(old, host, cluster, source, restore_id, chosen[host])
        if host is updater:
            plan.restore["nodes"] = [name for other in hosts for name in other.node_names]
        if old is first and source.path and not resumed:
            _plan_file(plan, plan.restore, source)
        plan.prepare, plan.virtual_ips = True, addresses.possible_virtual_ips(host, cluster)
        plan.advice = "Mend the cause, and run the same command again to finish the restore."
        plan.summary = _summary(old, plan.restore, chosen[host], source)
    for warning in _warnings(found, first, source, token, version):
        warn(warning)
    return cluster_plan(replace(cluster, all_hosts=[*hosts, *left_out]), ordered, plans)


def _restore_plan(
    old: Host, host: Host, cluster: RestoredCluster, source: RestoreSource, restore_id: str, version: Version
) -> RestorePlan:
    """Return one host's part in the restore. `old` is the host as it is, and `host` as it will be without its data."""
    goes_back = bool(old.versions and old.versions[-1] > version)
    action: Any = "join" if host.is_server else "restart"
    if host.name == cluster.first:
        action = source.backup["copy"]["kind"] if source.backup else "reset"
    own_url = host.settings["config"].get("server") if action == "join" else None
    final = {**files.options_for(host, cluster), "server": own_url}
    return RestorePlan(
        id=restore_id,
        source=source.identity,
        server=cluster.first,
        action=action,
        path=None,
        stops=not _has_new_data(old, restore_id) and (host.is_server or goes_back),
        goes_back=goes_back,
        nodes=[],
        final_config=files.config_file(final).at(CONFIG) if own_url else None,
    )


def _check_servers(cluster: Cluster, source: RestoreSource) -> Iterator[str]:
    """Yield an error for each server that is wrongly named, or that might keep running with the old data.

    Two servers that go on with the old data keep a quorum, and accept writes that the restored cluster never sees.
    """
    names = [*cluster.unreachable_servers, *(host.name for host in cluster.all_hosts if host.is_server)]
    if unknown := [name for name in source.gone if name not in names]:
        yield f"k3s_restore_gone names {join_some(unknown)}, which is no server in the inventory."
    if unsure := [name for name in cluster.unreachable_servers if name not in source.gone]:
        yield (
            f"{join_some(unsure)} cannot be reached, and may still run with the old data. Bring that back or, if it "
            f"will never start again, add -e k3s_restore_gone={','.join([*source.gone, *unsure])}."
        )
    for host in (host for host in cluster.all_hosts if host.is_server and host not in cluster.hosts):
        if not host.in_run and host.name not in source.gone:
            yield f"{host.name} is a server, so it must be in the run. Leave out --limit."
        elif host.facts["enabled"] or not host.facts["stopped"]:
            yield f"{host.name} is to be left out, but its k3s may run. Run `systemctl disable --now k3s` on it first."
    stopped = [host for host in cluster.hosts if host.is_server]
    for member in (member for host in cluster.all_hosts for member in host.facts["etcd_members"] or []):
        if member["answers"] and not any(member["address"] in host.facts["identity"]["addresses"] for host in stopped):
            yield (
                f"etcd's member {member['name']} at {member['address']} runs, and would go on with the old data. "
                "Include it in the run, or run `systemctl disable --now k3s` on it first."
            )
    servers = [host.name for host in stopped]
    if source.server and source.server not in servers:
        yield f"{source.server} must be a server that is in the run and can be reached."
    elif not servers:
        yield "The run has no server to restore on."


def _has_new_data(host: Host, restore_id: str) -> bool:
    return host.restore.get("id") == restore_id and host.restore["stage"] != "stopped"


def _restored_from(cluster: Cluster, source: RestoreSource) -> list[Host]:
    """Return the servers whose data comes from this source, and may have been written to since."""
    same = [host for host in cluster.hosts if host.restore.get("source") == source.identity]
    return [host for host in same if _has_new_data(host, host.restore["id"])]


def _server_to_resume(cluster: Cluster, source: RestoreSource) -> Host | None:
    """Return the first server of the last restore from this source, or None if there is no such restore to finish."""
    firsts = [host for host in _restored_from(cluster, source) if host.restore["server"] == host.name]
    first = max(firsts, key=lambda host: host.restore["id"], default=None)
    is_open = any(host.is_being_restored and host.restore["source"] == source.identity for host in cluster.hosts)
    return first if first and (first.is_being_restored or (is_open and not source.again)) else None


def _first_server(cluster: Cluster, source: RestoreSource) -> Host:
    def rank(host: Host) -> tuple[bool, ...]:
        return host.name != source.server, config.is_on(host.desired, "disable-etcd"), not host.has_api

    return min((host for host in cluster.hosts if host.is_server), key=rank)


def _check_first(cluster: Cluster, first: Host, source: RestoreSource, kind: Datastore) -> Iterator[str]:
    is_open = any(host.is_being_restored for host in cluster.hosts)
    if not source.backup:
        if not first.has_etcd:
            yield f"{first.name} has no data of etcd, so it is no survivor. Name another, or a backup."
        elif cluster.reported_members and cluster.nodes and not (is_open or _has_moved(cluster, first)):
            yield "etcd has a quorum, so there is nothing to recover. To replace a dead server, run the playbook k3s."
    elif (restored := _restored_from(cluster, source)) and not source.again:
        keep = f"name {restored[0].name} in k3s_restore_survivor instead" if is_open else "run the playbook k3s"
        yield (
            f"{source.label} was already restored at {restored[0].restore['id']}. To go on from there, {keep}. "
            "To go back to it once more, and lose what was written since, add -e k3s_restore_again=true."
        )
    elif kind == "etcd" and first.facts["is_etcd_mounted"]:
        yield f"{first.name}: k3s renames {first.layout.etcd} in a restore, so it cannot be a mount point. Mount db."


def _has_moved(cluster: Cluster, host: Host) -> bool:
    return len(quorum.voters(cluster)) == 1 and any(addresses.check_member(host, cluster))


def _token(cluster: Cluster, first: Host, source: RestoreSource) -> str:
    """Return the token that the restored data needs, or refuse the run.

    A host's token may come from a new cluster with the same password, so its CA hash is left out.
    """
    if source.backup and source.backup["token"]:
        return source.backup["token"]
    needed = source.backup["copy"]["token_hash"] if source.backup else first.facts["token_hash"]
    candidates = [first.facts["token"], *cluster.known_tokens]
    token = next((token for token in candidates if token and needed in (None, hash_of(token))), None)
    if not token:
        refuse([f"{source.label} needs a token that no host has. Set k3s_install_token to the one of that time."])
    return password_of(str(token))


def _version(cluster: Cluster, first: Host, source: RestoreSource) -> Version:
    """Return the k3s version to restore with, or refuse the run.

    k3s's own snapshots show their version only through the servers' Nodes.
    """
    tags = [host.facts["version"] for host in (first, *cluster.members)]
    if source.backup:
        of_nodes = source.backup["copy"]["kubelet_version"] if first.node else None
        tags = [source.backup["version"], of_nodes, first.settings["version"], *tags]
    if not any(tags):
        refuse([f"{source.label} does not tell its version. Set k3s_install_version to the one that took it."])
    return Version.parse(next(filter(None, tags)))


def _check_options(cluster: Cluster, source: RestoreSource, kind: Datastore) -> Iterator[str]:
    servers = [host for host in cluster.hosts if host.is_server]
    record = source.backup["record"] if source.backup else None
    for host in servers:
        if "datastore-endpoint" in host.desired:
            yield f"{host.name}: its datastore is external. Restore that with its own tools, and run the playbook k3s."
        elif kind == "sqlite" and (len(servers) > 1 or config.is_on(host.desired, "cluster-init")):
            yield f"{source.label} is of SQLite. Restore it on one server without cluster-init, and move to etcd later."
        elif record or host.datastore:
            old, advice = (record["options"], "Set it as in the backup.") if record else (host.current, "Keep it.")
            yield from (f"{host.name}: {error} {advice}" for error in preflight.check_immutable_options(host, old))


def _as_restored(host: Host, restore_id: str, kind: Datastore | None, token: str) -> Host:
    """Return the host as it will be once its old data is moved aside.

    The backup's token overrides the variables. Drains, snapshots and reboots are turned off, because they make no sense
    on a cluster that is down.
    """
    options = {name: value for name, value in host.settings["config"].items() if name != "token"}
    is_own = not host.is_server and preflight.is_for_agents_only(host)
    settings: Any = {**host.settings, "reboot": "never", "drain": False, "snapshot": False}
    settings["config"] = host.settings["config"] if is_own else options
    facts: Any = {**host.facts, "nodes": {}, "etcd_members": None, "token_hash": None}
    if not _has_new_data(host, restore_id):
        facts.update(running=False, datastore=kind, token=token if kind else "", agent_token="", certificates={})
        facts["has_sqlite"] = False
        facts["install_state"] = facts["install_state"] and {**facts["install_state"], "migration": {}}
    return Host(host.name, facts, settings)


def _check_airgap_version(host: Host, version: Version) -> Iterator[str]:
    """Yield an error if an air-gapped host needs a k3s version that neither it nor the air-gap folder has.

    The folder has the files of k3s_install_version. For any other version, the host is marked to keep its images.
    """
    if host.settings["airgap_dir"] and host.settings["version"] != version.tag:
        host.keeps_images = True
        if version.tag not in (host.facts["version"], host.facts["previous_version"]):
            yield f"it needs the files of {version}. Set k3s_install_version and k3s_install_airgap_dir to those."


def _plan_file(plan: HostPlan, restore: RestorePlan, source: RestoreSource) -> None:
    restore["path"] = source.path if source.server else f"{plan.layout.staging}/{UPLOAD}"
    if not source.server:
        plan.uploads.append({"src": str(source.path), "name": UPLOAD, "sha256": None, "install_as": None})


def _summary(host: Host, restore: RestorePlan, version: Version, source: RestoreSource) -> str:
    is_done = _has_new_data(host, restore["id"])
    earlier = f"{host.versions[-1]} to " if host.versions and host.versions[-1] != version else ""
    actions = {
        "reset": "Keep its data, and drop etcd's other members.",
        "join": f"Join {restore['server']}.",
        "restart": "Restart." if host.versions else "Install.",
    }
    text = "Finish the restore." if is_done else actions.get(restore["action"], f"Restore {source.label}.")
    if host.facts["datastore"] and not is_done and not host.restore.get("moved"):
        text += f" Its old data goes to {host.layout.replaced}-{restore['id']}."
    return f"{host.layout.role} {earlier}{version}. {text}"


def _warnings(cluster: Cluster, first: Host, source: RestoreSource, token: str, version: Version) -> Iterator[str]:
    settings = first.settings
    if settings["upgrade"] or settings["version"] not in ("", version.tag):
        yield f"Set k3s_install_version to {version}, or the next run of the playbook k3s upgrades the cluster again."
    has = [settings["config"].get("token"), *(host.facts["token"] for host in cluster.members)]
    if any(own and password_of(own) != password_of(token) for own in has):
        yield (
            "The cluster gets the backup's token back. If k3s_install_token is set, make it that one. "
            "If that token has leaked, rotate it again."
        )
    if others := [host.name for host in cluster.members if not same_ca(host.facts["token"], token)]:
        yield f"{join_some(others)} now holds another cluster than the backup's. Is this the right inventory?"
    later = [host.name for host in cluster.members if host.facts["etcd_written"] > first.facts["etcd_written"] + 60]
    if later and not source.backup:
        yield f"{join_some(later)} has written to etcd later than {first.name}, and may be the better survivor."
    if source.gone:
        yield f"Take {join_some(source.gone)} out of the inventory, and never start k3s on that host with its old data."
    if cluster.other_agents:
        yield (
            f"{join_some(cluster.other_agents)} is not in this run. "
            "When it is back, run the playbook k3s, and not this."
        )
