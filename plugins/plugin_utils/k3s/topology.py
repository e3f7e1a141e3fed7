"""The cluster as a whole: which server initializes it, which one each host joins, and with which token."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from functools import cached_property

from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import Datastore, MemberFacts, NodeFacts
from ...module_utils.k3s.tokens import hash_of, password_of, same_ca, tokens_match
from . import config
from .config import Config
from .hosts import Host


@dataclass(repr=False)
class Cluster:
    """The inventory's hosts as one cluster, and the cluster-wide values that follow from their facts and settings."""

    # The hosts in the run and the other reachable servers, in the inventory's order.
    all_hosts: list[Host]
    unreachable_servers: list[str]
    # The hosts of earlier batches, under `serial`.
    finished: list[str] = field(default_factory=list)
    # The inventory's agents that are not in the run.
    other_agents: list[str] = field(default_factory=list)
    # The token that a rotation or a restore gives the cluster.
    chosen_token: str | None = None

    @cached_property
    def hosts(self) -> list[Host]:
        """The hosts in the run that are not being removed."""
        return [host for host in self.all_hosts if host.in_run and host.stays]

    @cached_property
    def members(self) -> list[Host]:
        """The servers that hold a datastore before the run.

        Those that stay come first, and among them the running ones.
        """
        holders = [host for host in self.all_hosts if host.datastore]
        return sorted(holders, key=lambda host: (not host.stays, not host.running))

    def includes(self, host: Host) -> bool:
        """Return whether a host belongs to this cluster, and is not a stray server with a cluster of its own."""
        return same_cluster(self.members[0], host)

    @cached_property
    def reported_members(self) -> list[MemberFacts] | None:
        """The members of etcd as a running server reports them, or None if no server does."""
        return next(filter(None, (host.facts["etcd_members"] for host in self.members if self.includes(host))), None)

    @cached_property
    def servers(self) -> list[Host]:
        """The servers that will hold the cluster after the run."""
        return [host for host in self.all_hosts if host.is_server and host.stays and (host.in_run or host.datastore)]

    @cached_property
    def server_count(self) -> int:
        """The number of servers, with those that a later run or `serial` batch will install."""
        return sum(host.is_server and host.stays for host in self.all_hosts) + len(self.unreachable_servers)

    @cached_property
    def init_server(self) -> Host | None:
        """The server to initialize the cluster, if there is none yet. An interrupted run's choice is kept."""
        if self.members:
            return None
        able = [host for host in self.servers if not config.is_on(host.desired, "disable-etcd")] or self.servers
        return min(able, key=lambda host: not host.main_options or "server" in host.current, default=None)

    @cached_property
    def datastore(self) -> Datastore:
        """The kind of datastore that the cluster has after the run."""
        if any("datastore-endpoint" in host.desired for host in self.servers):
            return "external"
        is_asked = any(config.is_on(host.desired, "cluster-init") for host in self.servers)
        is_etcd = any(host.datastore == "etcd" for host in self.members)
        return "etcd" if is_asked or is_etcd or (self.server_count > 1 and not self.members) else "sqlite"

    @cached_property
    def existing_token(self) -> str | None:
        """The token of the existing cluster, or None if there is none.

        A known token that fits the datastore is preferred, because a rotation changes the datastore, but the token file
        of only the server that it ran on.
        """
        holders = [host for host in self.members if self.includes(host)]
        newest = sorted(holders, key=lambda host: -host.facts["token_written"])
        found = list(filter(None, [host.facts["token"] or host.current.get("token") for host in newest]))
        needed = self.token_hash
        return next(
            (token for token in (*found, *self.known_tokens) if hash_of(token) == needed), next(iter(found), None)
        )

    @cached_property
    def token_hash(self) -> str | None:
        """The hash of the token that the datastore needs, or None if no running server reports it."""
        return next((host.facts["token_hash"] for host in self.members if host.running and self.includes(host)), None)

    def lacks_token(self, server: Host) -> bool:
        """Return whether a server has yet to restart with the cluster's token."""
        has = filter(None, [server.facts["token"], given_token(server, "token", server.current)])
        return server.rotation.get("new") == self.token or not all(tokens_match(own, self.token) for own in has)

    @cached_property
    def known_tokens(self) -> list[str]:
        """Every token that a host has, is given or has recorded for a rotation."""
        options = [(host, own) for host in self.all_hosts for own in (host.current, host.desired)]
        given = [given_token(host, "token", own) for host, own in options]
        recorded = [host.rotation.get("new") for host in self.all_hosts]
        return list(filter(None, [*(host.facts["token"] for host in self.all_hosts), *given, *recorded]))

    @cached_property
    def token(self) -> str:
        """The server token after the run: the chosen, existing or configured one, or else a new random one."""
        given = [given_token(host) for host in self.servers if host.in_run]
        written = [host.current.get("token") for host in self.all_hosts if host.is_server and host.install_state]
        return next(
            filter(None, [self.chosen_token, self.existing_token, *given, *written]), None
        ) or secrets.token_hex(32)

    @cached_property
    def agent_token(self) -> str:
        """The token with which agents join: the servers' agent-token, or else the server token."""
        separate = [given_token(host, "agent-token") if host.in_run else host.agent_token for host in self.servers]
        return next(filter(None, separate), None) or self.token

    @cached_property
    def restored_version(self) -> Version | None:
        """The servers' version after a restore, or None. An agent that missed the restore may downgrade to it."""
        return min((host.versions[-1] for host in self.members if host.restore and host.versions), default=None)

    @cached_property
    def awaits_cni(self) -> bool:
        """Whether flannel is off and no Node is Ready, because the user has yet to install a CNI plugin."""
        has_none = any(host.desired.get("flannel-backend") == "none" for host in self.servers)
        return has_none and not any(node["ready"] for node in self.nodes.values())

    @cached_property
    def nodes(self) -> dict[str, NodeFacts]:
        """The cluster's Nodes by name, or an empty dict if no server reports them."""
        return next((host.facts["nodes"] for host in self.members if host.facts["nodes"] and self.includes(host)), {})

    def option(self, name: str) -> str:
        """Return the value, in lower case, or the default of an option that all servers must agree on."""
        return ",".join(config.items(self.servers[0].desired, name)).lower() or config.MUST_MATCH[name]

    def join_options(self, host: Host) -> Config:
        """Return the options with which a host founds or joins the cluster: token, and cluster-init or server."""
        options: Config = {} if "token-file" in host.desired else {"token": self._token_for(host)}
        if host.is_server and self.datastore != "etcd":
            return options
        if host is self.init_server or (host.datastore and "server" not in host.current):
            needs_cluster_init = host.datastore != "etcd" or config.is_on(host.current, "cluster-init")
            return {**options, "cluster-init": True} if needs_cluster_init else options
        return {**options, "server": host.desired.get("server") or self._url_for(host)}

    def api_server_for(self, host: Host, up: list[Host]) -> Host | None:
        """Return the server to ask about a host, out of those that are `up` in its batch.

        The host itself is preferred.
        """
        return next((server for server in (host, *up) if server.has_api and server in up), None)

    def _token_for(self, host: Host) -> str:
        given, token = given_token(host), self.token if host.is_server else self.agent_token
        if not host.is_server and given and not tokens_match(given, self.token):
            return given
        # Keep the form of the token that the host has, or a second run would rewrite the short form as the secure one.
        written = str(host.current.get("token", ""))
        if host is self.init_server:
            return password_of(token)
        return written if tokens_match(written, token) else token

    def _url_for(self, host: Host) -> str:
        others = [server for server in self.servers if server is not host]
        written = host.current.get("server")
        is_still_good = self.unreachable_servers or not others or written in [peer.url(peer.address) for peer in others]
        if written and is_still_good and (host.datastore or host.running):
            return str(written)
        target = min(
            others,
            key=lambda peer: (not (peer.datastore and peer.running), not peer.datastore, peer is not self.init_server),
        )
        return target.url(target.address)


def given_token(host: Host, name: str = "token", options: Config | None = None) -> str | None:
    """Return the token in the option `name` or in the file that `<name>-file` names, or None.

    `options` defaults to the host's desired options.
    """
    options = host.desired if options is None else options
    if f"{name}-file" in options:
        return (host.text(options[f"{name}-file"]) or "").strip() or None
    return options.get(name)


def same_cluster(first: Host, second: Host) -> bool:
    """Return whether two hosts may belong to the same cluster, which is so unless their tokens name different CAs."""
    return same_ca(first.facts["token"], second.facts["token"])
