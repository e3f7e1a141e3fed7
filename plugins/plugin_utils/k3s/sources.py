"""Read the variables that name a restore's source, and list the available backups if they name none."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import Failure
from ...module_utils.k3s import archive
from ...module_utils.k3s.schema import Backup
from . import archives
from .topology import Cluster

LISTED_ARCHIVES = 5


@dataclass(frozen=True, repr=False)
class RestoreSource:
    """What a restore starts from: a file on the controller or on a server, or a surviving server's own data."""

    label: str
    server: str | None
    path: str | None
    backup: Backup | None
    gone: list[str]
    again: bool = False

    @property
    def identity(self) -> str:
        """The value by which a state file recognizes this source: the datastore's SHA-256, or the survivor's name."""
        return self.backup["copy"]["sha256"] if self.backup else f"survivor {self.server}"

    @property
    def what_is_lost(self) -> str:
        """The text that tells the user what this restore loses."""
        if not self.backup:
            return f"Any write that {self.server} has missed is lost."
        when = f"at {record['created']}" if (record := self.backup["record"]) else "in the snapshot"
        return f"All objects go back to how they were {when}. The files in volumes do not go back."


def server_and_path(given: Mapping[str, Any]) -> tuple[str | None, str]:
    """Split k3s_restore_from into a server, or None for the controller, and a path.

    As with scp, `one.example.com:/path` is a file on a server.
    """
    text = given["from"].strip()
    server, found, path = text.partition(":/")
    return (server, f"/{path}") if found and "/" not in server else (None, os.path.expanduser(text))


def source_from_variables(
    given: Mapping[str, Any], cluster: Cluster, folder: str, decrypted: Callable[[str], str]
) -> RestoreSource:
    """Return the source that the variables name, or raise Refused with a list of the available backups.

    `given` holds the variables k3s_restore_*, and `folder` is k3s_backup_dir. `decrypted` returns the path of a file's
    plain content, in case Ansible Vault has encrypted it.
    """
    (server, path), survivor = server_and_path(given), given["survivor"].strip()
    gone = list(filter(None, map(str.strip, given["gone"])))
    if bool(path) == bool(survivor):
        problem = "Name either a backup in k3s_restore_from, or a server with intact data in k3s_restore_survivor."
        raise _refusal(problem, cluster, folder)
    if survivor:
        return RestoreSource(f"The data of {survivor}", survivor, None, None, gone)
    if server:
        found = next((host.facts["backup"] for host in cluster.all_hosts if host.name == server), None)
        return RestoreSource(f"{server}:{path}", server, path, found, gone, given["again"])
    if not os.path.isabs(path):
        raise _refusal("k3s_restore_from must start with / or ~, or with a server's name and :/.", cluster, folder)
    if not os.path.isfile(path):
        raise _refusal(f"{path} is no file on the controller.", cluster, path if os.path.isdir(path) else folder)
    with tempfile.TemporaryDirectory(prefix="windlass-") as scratch:
        return RestoreSource(
            path, None, path, archive.read(decrypted(path), path, f"{scratch}/copy"), gone, given["again"]
        )


def _refusal(problem: str, cluster: Cluster, folder: str) -> Failure:
    found = [*map(str, archives.list_archives(os.path.expanduser(folder))[:LISTED_ARCHIVES])]
    snapshots = [(at, host.name, path) for host in cluster.all_hosts for path, at in host.facts["snapshots"].items()]
    for at, server, path in sorted(snapshots, reverse=True):
        found.append(f"{server}:{path} ({time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(at))})")
    for host in cluster.members:
        if host.restore.get("stage") == "stopped" and not host.restore.get("moved"):
            found.append(f"{host.name}:{os.path.dirname(host.layout.etcd)} (its own data, which a restore has stopped)")
    listing = "".join(f"\n  {name}" for name in found)
    there_are = f"The newest backups:{listing}" if found else f"There is no backup in {folder} or on the servers."
    return Failure("Refused", f"Nothing was changed.\n{problem}\n{there_are}")
