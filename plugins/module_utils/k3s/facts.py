"""Gather the facts that the plan needs about a host. This writes nothing."""

from __future__ import annotations

import base64
import contextlib
import fcntl
import glob
import ipaddress
import os
import platform
import re
import socket
import struct
from dataclasses import asdict, replace

from ..errors import Failure
from . import selinux, service, system
from .layout import (
    CONFIG,
    DROP_INS,
    NODE_DIR,
    REGISTRIES,
    SERVICES,
    TEMPLATE_V2,
    TEMPLATE_V3,
    UNIT_DIR,
    Layout,
    read_state,
)
from .nodes import K3sServer
from .releases import version_of
from .schema import Datastore, FileFacts, HostFacts

_GET_ADDRESS = 0x8915  # SIOCGIFADDR
_CONTAINER_INTERFACES = re.compile(r"lo$|cni|flannel|docker|podman|virbr|br-|veth|kube-|cilium|cali|tunl")


def gather(wanted: Layout, paths: list[str]) -> HostFacts:
    if os.geteuid() != 0:
        raise Failure("NotRoot", "The role needs root. Set become: true on the play.")
    if not os.path.isdir("/run/systemd/system"):
        raise Failure("Unsupported", "The role needs systemd.")
    install_state = read_state()
    layout = install_state.layout if install_state else _installed_layout(wanted)
    unit_state = service.state_of(layout.service)
    data = layout.data_dir
    templates = [layout.template(name) for name in (TEMPLATE_V2, TEMPLATE_V3)]
    known = [CONFIG, REGISTRIES, layout.unit, layout.environment, layout.audit_policy, *templates]
    drop_ins = glob.glob(f"{DROP_INS}/*")
    token_files = _token_files([CONFIG, layout.unit, layout.environment, *drop_ins])
    paths = [*paths, *known, *drop_ins, *token_files, *(install_state.files if install_state else [])]
    return {
        "machine": platform.machine(),
        "hostname": socket.gethostname(),
        "address": default_address(),
        "interfaces": {link: _ipv4_of(link) for _index, link in socket.if_nameindex()},
        "memory_cgroup": _has_memory_cgroup(),
        "selinux": selinux.status(),
        "install_state": asdict(install_state) if install_state else None,
        "layout": asdict(layout),
        "existing_paths": [
            path for path in (layout.binary, layout.unit, CONFIG, *layout.contents) if os.path.lexists(path)
        ],
        "other_services": sorted(_k3s_units() - {layout.unit}),
        "version": version_of(layout.binary),
        "running": service.is_active(unit_state),
        "enabled": unit_state.get("UnitFileState") == "enabled",
        "datastore": _datastore(data),
        "token": system.read_text(f"{data}/server/token"),
        "agent_token": system.read_text(f"{data}/server/agent-token"),
        "has_joined": os.path.exists(f"{NODE_DIR}/password"),
        "node_id": system.read_text(f"{NODE_DIR}/id"),
        "nodes": _nodes(layout) if service.is_active(unit_state) and layout.role == "server" else {},
        "files": {path: _file(path, layout) for path in paths if os.path.isfile(path)},
    }


def default_address() -> str | None:
    """The address of the default route's interface, or else of the first that has one. IPv4 before IPv6."""
    routes = [line.split() for line in system.read_text("/proc/net/route").splitlines()[1:]]
    defaults = sorted((int(route[6]), route[0]) for route in routes if route[1] == route[7] == "00000000")
    others = [name for _index, name in socket.if_nameindex() if not _CONTAINER_INTERFACES.match(name)]
    links = [*(name for _metric, name in defaults), *others]
    if address := next(filter(None, map(_ipv4_of, links)), None):
        return address
    for digits, _index, _length, scope, flags, link in map(
        str.split, system.read_text("/proc/net/if_inet6").splitlines()
    ):
        is_temporary = int(flags, 16) & 1
        if scope == "00" and link in links and not is_temporary:
            return str(ipaddress.IPv6Address(int(digits, 16)))
    return None


def _ipv4_of(link: str) -> str | None:
    with contextlib.suppress(OSError), socket.socket() as probe:
        return socket.inet_ntoa(fcntl.ioctl(probe, _GET_ADDRESS, struct.pack("256s", link.encode()))[20:24])
    return None


def _token_files(paths: list[str]) -> list[str]:
    """The token files that these files may name. A host has no YAML parser, so the plan decides which count."""
    text = "\n".join(map(system.read_text, filter(os.path.isfile, paths)))
    return re.findall(r"token[-_]file[\s:=\\'\"]+(/[^\s'\"]+)", text, re.IGNORECASE)


def _bin_dir_of(unit: str) -> str | None:
    found = re.search(r"^ExecStart=\"?(\S+)/k3s\b(?![-./])", system.read_text(unit), re.MULTILINE)
    return found[1] if found else None


def _k3s_units() -> set[str]:
    """The units that run a node, and not for instance a timer's k3s-backup.service."""
    units = glob.glob(f"{UNIT_DIR}/k3s*.service")
    return {unit for unit in units if re.search(r"/k3s[\s\\\"']+(server|agent)\b", system.read_text(unit))}


def _installed_layout(wanted: Layout) -> Layout:
    for role in (wanted.role, *SERVICES):
        layout = replace(wanted, role=role)
        if os.path.exists(layout.unit):
            return replace(layout, bin_dir=_bin_dir_of(layout.unit) or wanted.bin_dir)
    return wanted


def _has_memory_cgroup() -> bool:
    if os.path.exists(unified := "/sys/fs/cgroup/cgroup.controllers"):
        return "memory" in system.read_text(unified).split()
    return bool(re.search(r"^memory\s.*\s1$", system.read_text("/proc/cgroups"), re.MULTILINE))


def _datastore(data: str) -> Datastore | None:
    if os.path.exists(f"{data}/server/db/etcd/member"):
        return "etcd"
    return "sqlite" if os.path.exists(f"{data}/server/db/state.db") else None


def _nodes(layout: Layout) -> dict[str, bool]:
    try:
        return K3sServer(layout).readiness()
    except Failure:
        return {}


def _file(path: str, layout: Layout) -> FileFacts:
    mode = os.stat(path).st_mode & 0o7777
    if path.startswith(layout.image_bundle("")):
        return {"mode": mode, "sha256": system.sha256_of(path)}
    with open(path, "rb") as file:
        return {"mode": mode, "content": base64.b64encode(file.read()).decode()}
