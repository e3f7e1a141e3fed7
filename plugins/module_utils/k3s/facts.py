"""Gather the facts that the plan needs about a host. This writes nothing."""

from __future__ import annotations

import base64
import contextlib
import glob
import os
import platform
import re
import socket
import tempfile
import time
from dataclasses import asdict, replace

from ..errors import Failure
from ..http.retry import Deadline
from . import archive, datastore, network, preparation, selinux, service, snapshots, system, units
from .layout import (
    CONFIG,
    NODE_DIR,
    REGISTRIES,
    SERVICES,
    TEMPLATE_V2,
    TEMPLATE_V3,
    UNIT_DIR,
    Layout,
    configuration_paths,
    read_state,
)
from .nodes import K3sServer, this_machine
from .releases import version_of
from .schema import Backup, CertificateFacts, FactsRequest, FileFacts, HostFacts, MemberFacts, NodeFacts
from .supervisor import K3sSupervisor
from .uninstall import mount_points

# The paths in the data directory that show that k3s has run. Other paths prove nothing: images, manifests and
# certificates may be put there in advance, and a package creates empty folders.
_MADE_BY_RUNNING = ("server/db", "server/token", "agent/containerd", "agent/kubelet.kubeconfig", "storage", "data")
_CERTIFICATES = ("server/tls/*.crt", "server/tls/etcd/*.crt", "server/tls/kube-*/*.crt", "agent/*.crt")
SERVED_CERTIFICATE = "the certificate of its port"
_ELECTION_SECONDS = 12


def gather(request: FactsRequest) -> HostFacts:
    """Return the host's facts. Fail unless this runs as root on a host with systemd."""
    if os.geteuid() != 0:
        raise Failure("NotRoot", "The role needs root. Set become: true on the play.")
    if not os.path.isdir("/run/systemd/system"):
        raise Failure("Unsupported", "The role needs systemd.")
    state, services = read_state(), units.k3s_services()
    layout = state.layout if state else _installed_layout(Layout(**request["layout"]), services)
    unit_state, unit_paths = service.state_of(layout.service), units.paths_of(layout.service)
    is_serving, kind = service.is_active(unit_state) and layout.role == "server", datastore.kind_of(layout)
    is_stopped = unit_state["ActiveState"] in ("inactive", "failed")
    configuration = [*configuration_paths(), *unit_paths, layout.environment]
    configuration += units.environment_files(units.text_of(layout.service), layout.service)
    paths = [
        *request["paths"],
        *configuration,
        *_named_in(configuration, "token[-_]file|private-registry"),
        *(REGISTRIES, layout.audit_policy, layout.template(TEMPLATE_V2), layout.template(TEMPLATE_V3)),
        *glob.glob(f"{glob.escape(layout.kubelet_drop_ins)}/*.conf"),
        *(state.files if state else []),
    ]
    named = [*request.get("folders", []), *_named_in(configuration, "snapshot[-_]dir")]
    # A relative path starts at the server folder, which is k3s's working directory.
    folders = list(filter(os.path.isdir, (os.path.join(layout.server_dir, folder) for folder in named)))
    installed = list(filter(os.path.lexists, (layout.binary, *unit_paths[:1], CONFIG)))
    data, mounts = [f"{layout.data_dir}/{name}" for name in _MADE_BY_RUNNING], set(mount_points())
    interfaces = network.interfaces()
    return {
        "machine": platform.machine(),
        "hostname": socket.gethostname(),
        "identity": this_machine(),
        "now": time.time(),
        "addresses": network.default_addresses(interfaces),
        "interfaces": interfaces,
        "has_default_route": bool(network.default_interfaces()),
        "system": preparation.gather(request.get("sysctls", []), request.get("modules", [])),
        "asks_for_reboot": request.get("reboot") == "if_needed" and preparation.asks_for_reboot(),
        "selinux": selinux.status(),
        "install_state": asdict(state) if state else None,
        "layout": asdict(layout),
        # Volumes on a separate disk do not show that k3s is installed, but a datastore on one does.
        "existing_paths": [
            *installed,
            *(path for path in data if _has_files(path, set() if path == data[0] else mounts)),
        ],
        "is_removable": bool(installed) or any(_has_files(path, mounts) for path in data),
        "unit_paths": unit_paths,
        "other_services": [units.paths_of(name)[0] for name in services if name != layout.service],
        "version": version_of(layout.binary),
        "previous_version": version_of(layout.previous_binary),
        "running": service.is_active(unit_state),
        "stopped": is_stopped,
        "started": service.started_at(unit_state),
        "enabled": unit_state.get("UnitFileState") == "enabled",
        "datastore": kind,
        "has_sqlite": os.path.exists(layout.sqlite),
        "cluster_id": _cluster_id(layout) if is_serving and request.get("for_archive") else None,
        "etcd_name": system.read_text(f"{layout.etcd}/name"),
        "etcd_written": _last_modified(*glob.glob(f"{glob.escape(layout.etcd)}/member/wal/*.wal")),
        "is_etcd_mounted": os.path.ismount(layout.etcd),
        "etcd_members": _members(layout, has_etcd=kind == "etcd") if is_serving and kind != "sqlite" else None,
        "snapshots": snapshots.recent_backups(layout, folders),
        "folders": folders,
        "backup": _backup(request["backup"], layout, is_stopped) if request.get("backup") else None,
        "certificates": _certificates(layout, is_serving),
        "token_hash": datastore.live_token_hash(layout),
        "token_written": _last_modified(layout.token),
        "token": system.read_text(layout.token),
        "agent_token": system.read_text(f"{layout.server_dir}/agent-token"),
        "has_joined": os.path.exists(f"{NODE_DIR}/password"),
        "node_id": system.read_text(f"{NODE_DIR}/id"),
        "nodes": _nodes(layout) if is_serving else {},
        "manifests": glob.glob(f"{glob.escape(layout.manifest(''))}**/*.*", recursive=True),
        "files": {path: _file(path, layout) for path in paths if os.path.isfile(path)},
    }


def _named_in(paths: list[str], options: str) -> list[str]:
    """Return every path that these files may give as the value of an option that matches the regex `options`.

    A host has no YAML parser, so this returns candidates, and the plan decides which ones count.
    """
    text = "\n".join(map(system.read_text, filter(os.path.isfile, paths)))
    rests = re.findall(rf"(?:{options})[\s:=\\'\"]+(?=([^\n'\"]+))", text, re.IGNORECASE)
    # In YAML a path may have spaces, and on a command line it ends at one.
    return [path for rest in rests for path in (rest.partition(" #")[0].strip(), *rest.split()[:1]) if path]


def _has_files(path: str, mounts: set[str]) -> bool:
    """Return whether there is a file at or under the path, without entering the given mount points."""
    if os.path.realpath(path) in mounts:
        return False
    if os.path.islink(path) or not os.path.isdir(path):
        return os.path.lexists(path)
    return any(_has_files(os.path.join(path, name), mounts) for name in os.listdir(path))


def _last_modified(*paths: str) -> float:
    return max((os.path.getmtime(path) for path in paths if os.path.exists(path)), default=0.0)


def _installed_layout(wanted: Layout, services: dict[str, units.K3sCommand]) -> Layout:
    """Return `wanted` with the role, binary folder and service name of the k3s that is installed, if any.

    The role (server or agent) comes from the command line, because a unit's name says nothing about it.
    """
    unreadable = [name for name in (wanted.service, *SERVICES.values()) if os.path.exists(f"{UNIT_DIR}/{name}.service")]
    name = next(iter([*services, *unreadable]), wanted.service)
    if command := services.get(name):
        binary = command.binary if os.path.isabs(command.binary) else system.which("k3s") or wanted.binary
        wanted = replace(wanted, role=command.role, bin_dir=os.path.dirname(binary))
    return wanted if name == wanted.service else replace(wanted, service_name=name)


def _members(layout: Layout, has_etcd: bool) -> list[MemberFacts]:
    """Return etcd's members, or an empty list if the server does not report them.

    When its leader has just died, etcd does not answer until it has elected another. That is not a loss of quorum, so
    the request is retried.
    """
    with contextlib.suppress(Failure):
        return system.retrying(K3sSupervisor(layout).members, Deadline(_ELECTION_SECONDS if has_etcd else 0))
    return []


def _cluster_id(layout: Layout) -> str | None:
    with contextlib.suppress(Failure):
        return K3sServer(layout).cluster_id()
    return None


def _certificates(layout: Layout, is_serving: bool) -> dict[str, CertificateFacts]:
    paths = [path for pattern in _CERTIFICATES for path in glob.glob(f"{glob.escape(layout.data_dir)}/{pattern}")]
    found = {path: CertificateFacts(pem=system.read_text(path), written=_last_modified(path)) for path in paths}
    if is_serving and (served := K3sSupervisor(layout).served_certificate()):
        found[SERVED_CERTIFICATE] = {"pem": served, "written": 0.0}
    return found


def _backup(path: str, layout: Layout, is_stopped: bool) -> Backup:
    """Verify a backup on this host, and describe it.

    The server's own datastore folder is accepted only while k3s is stopped. Restoring it abandons a restore that has
    only stopped the server.
    """
    folder, real = os.path.realpath(os.path.dirname(layout.etcd)), os.path.realpath(path)
    if (real == folder and not is_stopped) or real == f"{folder}/state.db" or real.startswith(f"{folder}/etcd/"):
        raise Failure("InvalidBackup", f"{path} is the server's own datastore, and no backup of it.")
    # /tmp may be in memory.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        return archive.read(path, path, f"{scratch}/copy")


def _nodes(layout: Layout) -> dict[str, NodeFacts]:
    try:
        return K3sServer(layout).nodes()
    except Failure:
        return {}


def _file(path: str, layout: Layout) -> FileFacts:
    mode = os.stat(path).st_mode & 0o7777
    if path.startswith(layout.image_bundle("")):
        return {"mode": mode, "sha256": system.sha256_of(path)}
    with open(path, "rb") as file:
        return {"mode": mode, "content": base64.b64encode(file.read()).decode()}
