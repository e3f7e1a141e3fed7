"""The name that the role's objects have in NetBird, and how to find that name when the cluster does not answer.

Groups and setup keys have no field that could mark their owner. So every object's name includes a hash of the cluster
and namespace in which the routers run.
"""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ...cluster.client import Client
from ...errors import ApiError, Failure
from ...kube.objects import NAMESPACE, Object, Ref
from ...text import join_some
from ..account import GROUPS, NETWORKS, NetBirdAccount

DESCRIPTION = "Managed by the Ansible role windlass.cluster.netbird_expose."
_SERVERS = "API servers: "
# A cluster may be reached by several addresses, and a change between them should not be a change in NetBird.
_MAX_SERVERS = 4


@dataclass(frozen=True)
class Identity:
    """The name of the role's objects in NetBird, and the namespace of its routers."""

    name: str
    namespace: str
    # These two are recorded in the network's description, so that `recall` can find the name again. Both are empty if
    # the user gave the cluster's ID.
    cluster_id: str = ""
    server: str = ""

    @classmethod
    def from_cluster_id(cls, name: str, namespace: str, cluster_id: str) -> Identity:
        """Return the identity for a known cluster ID, without asking the cluster."""
        return cls(f"{name}-{short_hash(f'{cluster_id}/{namespace}')}", namespace)

    @classmethod
    def read(cls, name: str, namespace: str, client: Client) -> Identity:
        """Return the identity whose cluster ID is the UID of the namespace kube-system."""
        try:
            uid = client.get_existing(Ref(NAMESPACE, None, "kube-system"))["metadata"]["uid"]
        except ApiError as error:
            error.msg += " Its UID tells this cluster from others. Or set netbird_expose_cluster_id."
            raise
        return cls(cls.from_cluster_id(name, namespace, uid).name, namespace, uid, _fingerprint(client, namespace))

    @classmethod
    def recall(cls, name: str, namespace: str, client: Client | None, account: NetBirdAccount) -> Identity | None:
        """Return the identity of the network on which an earlier run recorded this API server.

        Return None if the account has no network or group for `name`. Fail with Ambiguous if it has some, but not
        exactly one network records this server.
        """
        pattern = rf"{re.escape(name)}-[0-9a-f]{{8}}"
        networks = {obj["name"]: obj for obj in account.all(NETWORKS) if re.fullmatch(pattern, obj["name"])}
        ours = [key for key, obj in networks.items() if client and _fingerprint(client, namespace) in _servers(obj)]
        if len(ours) == 1:
            return cls(ours[0], namespace)
        names = {*networks, *(group["name"] for group in account.all(GROUPS) if re.fullmatch(pattern, group["name"]))}
        if not names:
            return None
        candidates = join_some(
            [key + _recorded_cluster(networks.get(key, {})) for key in sorted(ours or names)], 10, "; "
        )
        raise Failure(
            "Ambiguous",
            f"Nothing was closed, as only the cluster can tell which of these is its own: {candidates}. Run again with "
            "its netbird_expose_cluster_id and netbird_expose_namespace, or remove the network with netbird_network.",
        )

    def description(self, network: Object | None) -> str:
        """Return the network's description, which records the cluster ID, the namespace and the API servers."""
        if not self.server:
            return DESCRIPTION
        servers = _servers(network or {})
        # A tunnel may have another port on each run, and that is no reason to write.
        if not any(known.partition(":")[0] == self.server.partition(":")[0] for known in servers):
            servers = [*servers, self.server][-_MAX_SERVERS:]
        return f"{DESCRIPTION} Cluster ID {self.cluster_id}, namespace {self.namespace}. {_SERVERS}{' '.join(servers)}"


def short_hash(text: str) -> str:
    """Return the first 8 hex digits of the text's SHA-256."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _fingerprint(client: Client, namespace: str) -> str:
    """Return a hash of the API server's address, its CA and the namespace, followed by the server's port.

    Neither the address nor the CA tells clusters apart by itself. Two clusters may even differ only in their port.
    """
    transport = client.transport
    url, server_name = urlsplit(transport.server), transport.connection.cluster.get("tls-server-name")
    authority = "".join((transport.ca or b"").decode(errors="replace").split())
    return short_hash(f"{url.hostname} {url.path} {server_name or ''} {authority} {namespace}") + f":{url.port or ''}"


def _servers(network: Object) -> list[str]:
    return str(network.get("description") or "").partition(_SERVERS)[2].split()


def _recorded_cluster(network: Object) -> str:
    found = re.search(r"Cluster (ID \S+, namespace [-a-z0-9]+)", network.get("description") or "")
    return f" (cluster {found[1]})" if found else ""
