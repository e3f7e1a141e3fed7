"""Plan snapshots and archives: which server takes one, under which name, and what goes with it."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypedDict

from ...module_utils.errors import Failure, InvalidArguments
from ...module_utils.k3s import snapshots
from ...module_utils.k3s.layout import CONFIG_DIR
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import HostPlan, SnapshotRequest
from ...module_utils.k3s.tokens import hash_of, tokens_match
from ...module_utils.text import join_some
from . import config
from .hosts import Host, https_url
from .topology import Cluster, given_token


class ArchivePlan(TypedDict):
    """The plan for one archive: the snapshot to take, what to pack with it, and where to store it."""

    snapshot: SnapshotRequest
    folder: str
    stem: str  # what the names of this cluster's archives begin with
    keep: int | None
    mark: str  # a suffix in the name of an archive that is never pruned
    version: str
    options: config.Config
    tokens: list[str]  # candidates, of which the snapshot shows the one that it needs
    files: dict[str, str]  # base64, by their names in the archive


def running_version(cluster: Cluster) -> Version | None:
    """Return the newest k3s version that any server has started, which is the version that the data needs."""
    pending = {host: state for host in cluster.members if (state := host.install_state) and state.restart_pending}
    tags = [pending[host].started_version if host in pending else host.facts["version"] for host in cluster.members]
    return max((Version.parse(tag) for tag in tags if tag), default=None)


def snapshot_on(host: Host, cluster: Cluster, timeout: int, keep: int) -> SnapshotRequest:
    """Return the request for a snapshot on this server, named after the running k3s version."""
    version, is_sqlite = running_version(cluster), host.datastore == "sqlite"
    return {
        "host": host.name,
        "layout": asdict(host.layout),
        "kind": "sqlite" if is_sqlite else "etcd",
        "name": snapshots.PREFIX + (f"-{version.tag.replace('+', '-')}" if version else ""),
        "node": host.base_name(host.current),
        "folder": host.layout.sqlite_snapshots if is_sqlite else host.snapshot_folder(host.current),
        "url": _supervisor_url(host),
        "old_token": _old_token(host),
        "keep": keep,
        "timeout": timeout,
    }


def _old_token(host: Host) -> str | None:
    """Return the token that the server was started with, if its token file has had a new one since."""
    old, in_file = host.rotation.get("old") or given_token(host, "token", host.current), host.facts["token"]
    is_new = host.facts["token_hash"] in (None, hash_of(in_file))
    return old if old and is_new and not tokens_match(old, in_file) else None


def _supervisor_url(host: Host) -> str | None:
    """Return the server's supervisor URL, or None for the default.

    `k3s etcd-snapshot` does not read it from config.yaml.
    """
    bound = str(host.current.get("bind-address", "0.0.0.0"))
    is_ipv6 = bound == "::" or ":" in "".join(config.items(host.current, "service-cidr")[:1])
    address = bound if bound not in ("0.0.0.0", "::") else "::1" if is_ipv6 else "127.0.0.1"
    port = int(host.current.get("supervisor-port") or host.current.get("https-listen-port") or 6443)
    return None if (address, port) == ("127.0.0.1", 6443) else https_url(address, port)


def archive_plan(cluster: Cluster, given: Mapping[str, Any], plans: dict[Host, HostPlan]) -> ArchivePlan:
    """Plan an archive of the cluster, with the servers' files as they will be after `plans`.

    `given` holds the variables k3s_backup_*.
    """
    if not given["dir"].startswith(("/", "~")):
        raise InvalidArguments("k3s_backup_dir must start with / or ~, such as ~/k3s-backups.")
    if given["keep"] is not None and given["keep"] < 1:
        raise InvalidArguments("k3s_backup_keep must be more than 0.")
    host = _source_server(cluster)
    name = re.sub(r"[^\w.-]+", "_", host.settings["context"], flags=re.ASCII)
    # A server that has lost its datastore starts an empty cluster under the same CA.
    cluster_id = host.facts["cluster_id"]
    files = {}
    for server in cluster.members:
        own = {
            path: file.get("content", "") for path, file in server.facts["files"].items() if _is_archived(server, path)
        }
        own.update({file["path"]: file["content"] for file in (plans[server].writes if server in plans else [])})
        files.update({f"servers/{server.name.replace('/', '_')}{path}": content for path, content in own.items()})
    return {
        "snapshot": {**snapshot_on(host, cluster, host.settings["timeout"], 0), "name": snapshots.FOR_ARCHIVE},
        "folder": os.path.expanduser(given["dir"]),
        "stem": f"{name}-{(cluster_id or 'unknown')[:8]}",
        "keep": given["keep"] if cluster_id else None,
        "mark": "",
        "version": str(running_version(cluster)),
        "options": {name: value for name, value in host.current.items() if name != "token"},
        "tokens": [cluster.token, *cluster.known_tokens],
        "files": files,
    }


def decoded_files(plan: ArchivePlan) -> dict[str, bytes]:
    """Return the content of the servers' files, by their names in the archive."""
    return {name: base64.b64decode(content) for name, content in plan["files"].items()}


def _is_archived(host: Host, path: str) -> bool:
    own = (*host.managed_files, *host.facts["unit_paths"], host.layout.environment)
    return "content" in host.facts["files"][path] and (path.startswith(f"{CONFIG_DIR}/") or path in own)


def _source_server(cluster: Cluster) -> Host:
    """Return the server to take the snapshot on, or raise Refused.

    A server with a quorum is preferred, because it is up to date.
    """
    if any(host.datastore == "external" for host in cluster.members):
        raise Failure(
            "Refused", "The datastore is external. Back it up with its own tools, and keep the token with it."
        )
    holders = [host for host in cluster.members if host.in_run and host.facts["datastore"] and host.facts["token"]]
    if not holders or not running_version(cluster):
        raise Failure("Refused", "No server in the run holds a cluster.")
    if strays := [host.name for host in cluster.members if not cluster.includes(host)]:
        raise Failure(
            "Refused", f"{cluster.members[0].name} and {strays[0]} hold different clusters. Remove one first."
        )
    able = [host for host in holders if host.datastore == "sqlite" or host.running]
    if not able:
        raise Failure(
            "Refused",
            f"k3s takes a snapshot only while it runs with valid certificates, and on "
            f"{join_some([host.name for host in holders])} it does not. Run the playbook k3s to start it.",
        )
    return min(able, key=lambda host: (not host.facts["etcd_members"], not host.facts["nodes"]))
