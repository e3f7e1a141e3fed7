"""Preflight checks. Each yields the errors for which a run is refused before it writes anything."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterator

from ...module_utils.k3s.layout import CONFIG, DROP_INS, Layout
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.tokens import (
    ca_hash,
    hash_of,
    is_bootstrap_token,
    is_plain_password,
    password_of,
    tokens_match,
)
from ...module_utils.text import join_some
from . import addresses, certificates, config, labels, quorum
from .files import File, uses_selinux
from .hosts import Host
from .settings import MANIFEST_ENDINGS, addon_name
from .topology import Cluster, given_token

MAX_AGENT_SKEW = 3
FIRST_WITHOUT_CGROUP_V1 = 35


def check_groups(hosts: list[Host]) -> Iterator[str]:
    """Yield an error if the hosts name different server groups, and so belong to different clusters."""
    named = {host.settings["server_group"]: host.name for host in hosts}
    if len(named) > 1:
        yield (
            f"{join_some(list(named.values()))} have different server groups: {join_some(list(named))}. "
            "Give each cluster a play of its own, or use --limit."
        )


def check_ownership(host: Host) -> Iterator[str]:
    """Yield an error for a second k3s service, and for a k3s that the role did not install and may not adopt."""
    if host.facts["other_services"]:
        yield f"it has another k3s service, {host.facts['other_services'][0]}. Disable it, and delete that file."
    if host.is_unmanaged and not host.settings["adopt"]:
        yield (
            f"it has a k3s that this role did not install ({join_some(host.facts['existing_paths'], 3)}). "
            f"Set k3s_install_adopt: true to {'take it over' if host.stays else 'delete it with all its data'}."
        )


def check_no_restore(cluster: Cluster) -> Iterator[str]:
    """Yield an error if a restore is unfinished on a host that stays."""
    if unfinished := [host.name for host in cluster.all_hosts if host.is_being_restored and host.stays]:
        yield (
            f"A restore is unfinished on {join_some(unfinished)}. Run the same k3s_restore command again to finish it. "
            "To give it up, restore a server's old data, which k3s_restore lists when it has no arguments."
        )


def check_host(host: Host, cluster: Cluster) -> Iterator[str]:
    """Yield an error for each setting that conflicts with the host's installation, or that k3s cannot start with."""
    wanted = Layout(**host.settings["layout"])
    if host.layout.role != wanted.role:
        group = host.settings["server_group"] if host.is_server else host.settings["agent_group"]
        yield (
            f"it is installed as {host.layout.role}. Put it in the group {group}. "
            f"Only a removal can make it {wanted.role}, and that deletes its data, local volumes included."
        )
    if host.layout.bin_dir != wanted.bin_dir:
        yield f"its k3s is in {host.layout.bin_dir}. Set k3s_install_bin_dir to that."
    data_dir = host.current_data_dir if host.is_unmanaged else host.layout.data_dir
    if {data_dir, str(host.desired.get("data-dir", data_dir)).rstrip("/")} != {wanted.data_dir}:
        yield f"its data-dir would move from {data_dir}, and leave the data behind. Set data-dir to where it is."
    for old in host.registered_nodes:
        if host.node and old != host.node and (old in cluster.nodes or not cluster.nodes):
            # Deleting its Node would take a server out of etcd.
            other_way = "" if host.has_etcd else f", or delete the Node {old} to give it up"
            yield (
                f"its node is called {old}, and k3s would register it anew as {host.node}. "
                f"Set node-name to keep the name{other_way}."
            )
    selinux = host.facts["selinux"]
    if uses_selinux(host) and not (selinux["has_policy"] or selinux["can_install"]):
        yield "SELinux is on, and the role can install its policy only with dnf. Install k3s-selinux first."
    for name in ("token-file", "agent-token-file"):
        if name in host.desired and not given_token(host, name.removesuffix("-file")):
            yield f"its {name} {host.desired[name]} is missing or empty."
    unfit = config.COMMAND_LINE_ONLY | (frozenset() if wanted.role == "server" else config.SERVER_ONLY)
    if found := sorted(unfit & set(host.desired)):
        yield f"it would not start with {join_some(found)}. Take that out of {DROP_INS}."
    yield from _check_combinations(host)
    yield from _check_manifest_names(host)


def _check_combinations(host: Host) -> Iterator[str]:
    options, drop_ins = host.desired, host.with_drop_ins({})
    yield from labels.check_syntax(drop_ins)
    if found := labels.forbidden_for_kubelet(config.items(drop_ins, "node-label")):
        yield (
            f"the kubelet would not start with {join_some(found)}. Move that from {DROP_INS} to the role's node-label."
        )
    arguments = [item.lstrip("-").partition("=") for item in options.get("kubelet-arg", [])]
    given = [label for name, _equals, value in arguments if name == "node-labels" for label in value.split(",")]
    if found := labels.forbidden_for_kubelet(list(filter(None, given))):
        yield f"the kubelet would not start with {join_some(found)}. Move that from kubelet-arg to node-label."
    for first, second in config.EXCLUSIVE:
        if options.get(first) and options.get(second):
            yield f"k3s does not start with both {first} and {second}."
    own = list(dict.fromkeys(config.items(host.settings["config"], "node-taint")))
    taints = config.items(host.with_drop_ins({"node-taint": own}), "node-taint")
    for taint, count in collections.Counter(re.sub("=[^:]*", "", taint) for taint in taints).items():
        if count > 1:
            yield f"k3s does not start with the taint {taint} given twice. Take it out of {DROP_INS} or the variables."


def check_against_datastore(host: Host, cluster: Cluster) -> Iterator[str]:
    """Yield an error for each conflict between a server's options or address and its existing datastore."""
    for error in check_immutable_options(host, host.current):
        yield f"{error} Keep it, or change it in {CONFIG} by hand first."
    if host.has_etcd:
        yield from addresses.check_member(host, cluster)
        if host.facts["has_sqlite"] and config.is_on(host.current, "cluster-init") and not host.has_unchecked_migration:
            yield (
                f"k3s never copied {host.layout.sqlite} to etcd. Move it, with its -wal and -shm files, into a new "
                f"folder. If objects are missing, run k3s_restore with k3s_restore_from={host.name}:FOLDER."
            )


def check_immutable_options(host: Host, earlier: config.Config) -> Iterator[str]:
    """Yield an error for each changed option that cannot change in an existing cluster.

    `earlier` are the options that the datastore was created with.
    """
    for name in ("cluster-cidr", "service-cidr"):
        old, new = (",".join(config.items(own, name)) or config.MUST_MATCH[name] for own in (earlier, host.desired))
        if old != new:
            yield f"its {name} would go from {old} to {new}, which breaks a cluster's network."
    if config.is_on(earlier, "secrets-encryption") and not config.is_on(host.desired, "secrets-encryption"):
        yield "it would lose secrets-encryption, and could not read its Secrets."
    if config.is_on(host.desired, "secrets-encryption") and not config.is_on(earlier, "secrets-encryption"):
        yield "secrets-encryption cannot just be turned on in a cluster that began without it."
    old_token, new_token = (given_token(host, "agent-token", own) or "" for own in (earlier, host.desired))
    if password_of(old_token) != password_of(new_token):
        yield "its agent-token would change, and no longer match the one in the datastore."


def _check_manifest_names(host: Host) -> Iterator[str]:
    ours = {addon_name(name): host.layout.manifest(name) for name in host.settings["manifests"]}
    for path in host.facts["manifests"]:
        is_other = path.endswith(MANIFEST_ENDINGS) and path not in (*ours.values(), *host.managed_files)
        if is_other and addon_name(path) in ours:
            yield f"k3s already deploys {path} under the name {addon_name(path)}. Rename the role's manifest."


def check_cgroup(host: Host, version: Version, desired: dict[str, File]) -> Iterator[str]:
    """Yield an error if this k3s version would not start because the host uses cgroup v1."""

    def has_argument(options: config.Config) -> bool:
        return any(item.lstrip("-").lower() == "fail-cgroupv1=false" for item in config.items(options, "kubelet-arg"))

    if version.minor < FIRST_WITHOUT_CGROUP_V1 or host.facts["system"]["cgroup_version"] != 1 or not host.node:
        return
    texts = [host.text(path) or "" for path in host.facts["files"] if path not in (*desired, *host.managed_files)]
    texts += [file.text for file in desired.values()]
    in_a_file = any(re.search(r"^[^#\n]*failCgroupV1\W+false", text, re.MULTILINE) for text in texts)
    runs_already = host.running and host.versions and host.versions[0].minor >= FIRST_WITHOUT_CGROUP_V1
    if not (has_argument(host.desired) or in_a_file or (runs_already and not has_argument(host.current))):
        yield f"{version} does not start on cgroup v1. Use v2, or add fail-cgroupv1=false to kubelet-arg."


def check_cluster(cluster: Cluster) -> Iterator[str]:
    """Yield the errors of the cluster as a whole: in its servers, datastore, tokens, names, addresses and options."""
    if hidden := [host for host in cluster.all_hosts if _has_unknown_datastore(host)]:
        yield (
            f"{hidden[0].name} is a server whose datastore is not in {hidden[0].layout.data_dir}. "
            f"Include it in the run, with its data-dir or datastore-endpoint in {CONFIG} and in the role's variables."
        )
    elif not cluster.members and cluster.unreachable_servers:
        yield (
            f"{join_some(cluster.unreachable_servers)} cannot be reached and may hold the cluster, so none is founded."
        )
    elif cluster.init_server and (joined := [host.name for host in cluster.hosts if _is_in_a_cluster(host)]):
        yield (
            f"No server holds the cluster that {join_some(joined)} belongs to, and a new one would be empty. "
            "Bring it back with k3s_restore or, to start anew, first run with --limit on the servers."
        )
    elif not cluster.servers:
        yield "There is no server for the agents to join. Install one first, and keep it in the inventory."
    elif not any(host.in_run or host.running for host in cluster.servers):
        yield "No server is running. Include the servers in the run."
    elif cluster.members and not any(host.stays for host in cluster.members):
        yield "Every server that holds the cluster is to be removed. Add the new servers in a run before that."
    else:
        yield from list(_check_datastore(cluster)) or quorum.check_membership(cluster)
        for check in (_check_tokens, _check_node_names, _check_addresses, _check_matching_options):
            yield from check(cluster)


def _is_in_a_cluster(host: Host) -> bool:
    return not host.is_server and certificates.node_name(host.facts) is not None


def _has_unknown_datastore(host: Host) -> bool:
    """Return whether a server has data that was not found.

    If it were treated as a new host, it would get a new token or found a second cluster.
    """
    is_elsewhere = host.is_unmanaged and host.current_data_dir != host.layout.data_dir
    return host.is_server and host.stays and not host.datastore and (host.running or is_elsewhere)


def _check_datastore(cluster: Cluster) -> Iterator[str]:
    ca_hashes = {ca_hash(host.facts["token"]): host.name for host in cluster.members if host.facts["token"]}
    if len(ca_hashes) > 1:
        yield (
            f"{' and '.join(ca_hashes.values())} hold different clusters. "
            "Remove the stray server first, which deletes its data."
        )
    for host in cluster.members:
        if (host.datastore == "external") != (cluster.datastore == "external"):
            yield f"{host.name}: its datastore is {host.datastore}, and k3s cannot move it to {cluster.datastore}."
    for host in (host for host in cluster.members if host.has_unchecked_migration and not host.in_run):
        yield f"{host.name} may have lost its data in the move from SQLite to etcd. Include it in the run."
    if cluster.datastore == "sqlite" and len(cluster.servers) > 1:
        yield (
            f"{cluster.members[0].name} uses SQLite, which allows one server. To migrate it to etcd, which cannot be "
            "undone but by a restore, set `cluster-init: true` in k3s_install_server_config."
        )
    elif len(cluster.servers) > 1 and any(host.datastore == "sqlite" and not host.in_run for host in cluster.members):
        yield f"{cluster.members[0].name} must move from SQLite to etcd first. Include it in the run."


def _check_tokens(cluster: Cluster) -> Iterator[str]:
    token = cluster.token
    if cluster.init_server and not is_plain_password(token):
        yield "A new cluster needs a plain password as its token, not one that starts with K10 or a bootstrap token."
    if not cluster.chosen_token and cluster.token_hash not in (None, hash_of(token)):
        yield (
            "The token was rotated, and no host that can be reached has the new one, so no server would start again. "
            "Set k3s_install_token to it, or restore the archive from before the rotation."
        )
    behind = [
        host.name
        for host in cluster.members
        if not host.in_run and cluster.includes(host) and cluster.lacks_token(host)
    ]
    if behind and any(
        not host.datastore and (host.is_server or cluster.agent_token == token) for host in cluster.hosts
    ):
        yield f"The token was rotated, and {join_some(behind)} takes the new one only after a restart. Run on it too."
    for host in cluster.hosts:
        given = given_token(host)
        accepted = [token] if host.is_server else [token, cluster.agent_token]
        is_fine = not given or any(tokens_match(given, other) for other in accepted)
        if not (is_fine or (not host.is_server and is_bootstrap_token(given or ""))):
            yield f"{host.name}: its token differs from the cluster's. Leave it out, or change it with k3s_rotate."


def is_for_agents_only(host: Host) -> bool:
    """Return whether the host's configured token is a bootstrap token, with which only agents can join."""
    return is_bootstrap_token(host.settings["config"].get("token", ""))


def _check_node_names(cluster: Cluster) -> Iterator[str]:
    holders = collections.defaultdict(list)
    for host in dict.fromkeys([*cluster.servers, *cluster.hosts]):
        if host.node and not config.is_on(host.desired, "with-node-id"):
            holders[host.node].append(host)
    taken = set(cluster.nodes) - {member.node for member in quorum.members_to_replace(cluster)}
    for name, hosts in holders.items():
        if len(hosts) > 1:
            yield f"{' and '.join(host.name for host in hosts)} would share the node name {name}. Set node-name."
        elif name in taken and not (hosts[0].facts["has_joined"] or hosts[0].running):
            yield (
                f"{hosts[0].name}: the cluster already has a Node {name}. "
                "If that was this host before it was rebuilt, delete the Node. Otherwise set node-name."
            )


def _check_addresses(cluster: Cluster) -> Iterator[str]:
    if (
        (init_server := cluster.init_server)
        and "server" in init_server.with_drop_ins({})
        and cluster.datastore != "external"
    ):
        yield f"{init_server.name} is to found the cluster, but {DROP_INS} gives it a server to join."
    known = {host: host.address for host in cluster.servers if host.facts["addresses"]}
    for first, second in itertools.combinations(known, 2):
        if first.url(known[first]) == second.url(known[second]) and not (first.datastore and second.datastore):
            yield f"{first.name} and {second.name} both have the address {first.address}. Set node-ip or flannel-iface."


def _check_matching_options(cluster: Cluster) -> Iterator[str]:
    def view(host: Host) -> dict[str, str]:
        def text(name: str) -> str:
            value = ",".join(config.items(host.desired, name))
            return value if name in config.SECRETS else value.lower()

        values = {name: text(name) or default for name, default in config.MUST_MATCH.items()}
        values["agent-token"] = password_of(given_token(host, "agent-token") or "")
        return {**values, "disable: servicelb": str("servicelb" in config.items(host.desired, "disable")).lower()}

    first, *others = cluster.servers
    for other in others:
        for name, value in view(first).items():
            if (differing := view(other)[name]) != value:
                values = "" if name in config.SECRETS else f": {value or 'unset'} and {differing or 'unset'}"
                yield f"{first.name} and {other.name} must agree on {name}{values}."


def check_versions(cluster: Cluster, chosen: dict[Host, Version]) -> Iterator[str]:
    """Yield an error for each downgrade, skipped minor version or unsupported version skew in `chosen`."""
    for host, version in chosen.items():
        follows_restore = not host.is_server and version == cluster.restored_version
        if host.versions and version < host.versions[-1] and not follows_restore:
            yield (
                f"{host.name}: {host.versions[-1]} to {version} is a downgrade, "
                "which k3s supports only by restoring a backup. windlass.cluster.k3s_restore lists them."
            )
        elif host.versions and version.minor > host.versions[0].minor + 1:
            yield (
                f"{host.name}: {host.versions[0]} to {version} skips a minor version. "
                f"Go to v1.{host.versions[0].minor + 1} first."
            )
    servers = {host: chosen.get(host) or host.versions[-1] for host in cluster.servers if host.in_run or host.versions}
    if not servers:
        return
    oldest, newest = min(servers, key=servers.__getitem__), max(servers, key=servers.__getitem__)
    if servers[newest].minor > servers[oldest].minor + 1:
        yield f"{oldest.name} at {servers[oldest]} and {newest.name} at {servers[newest]} would be over a minor apart."
    for host, version in chosen.items():
        if not host.is_server and version.minor > servers[oldest].minor:
            yield f"{host.name}: an agent at {version} would be ahead of {oldest.name} at {servers[oldest]}."
        if host.is_server and not host.versions and version.minor < servers[newest].minor:
            yield f"{host.name}: a new server at {version} would be behind {newest.name} at {servers[newest]}."
        if not host.is_server and version.minor < servers[newest].minor - MAX_AGENT_SKEW:
            yield f"{host.name}: an agent at {version} would be more than {MAX_AGENT_SKEW} minors behind the servers."
    yield from _check_other_nodes(cluster, chosen)


def _check_other_nodes(cluster: Cluster, chosen: dict[Host, Version]) -> Iterator[str]:
    """Yield an error for each Node outside the run that would fall too far behind the upgraded servers.

    Such Nodes stay as they are, and may not even be in the inventory.
    """
    upgraded = [version for host, version in chosen.items() if host.is_server and [version] != host.versions[-1:]]
    ours = {name for host in cluster.all_hosts if host.in_run for name in host.node_names}
    ours |= {member.node or "" for member in quorum.members_to_replace(cluster)}
    for name, node in cluster.nodes.items() if upgraded else ():
        limit, found = 1 if node["is_server"] else MAX_AGENT_SKEW, re.match(r"v1\.(\d+)", node["version"])
        if found and name not in ours and int(found[1]) < max(upgraded).minor - limit:
            yield (
                f"The Node {name} at {node['version']} would be too far behind servers at {max(upgraded)}. "
                "Upgrade it first, or delete it if it is gone."
            )
