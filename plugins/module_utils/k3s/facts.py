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
from . import preparation, selinux, service, system, units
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
from .schema import Datastore, FactsRequest, FileFacts, HostFacts, NodeFacts

_GET_ADDRESS = 0x8915  # SIOCGIFADDR
_GET_NETMASK = 0x891B  # SIOCGIFNETMASK
# In the data directory. Images, manifests and certificates may be put there ahead, and a package makes empty folders.
_MADE_BY_RUNNING = ("server/db", "server/token", "agent/containerd", "agent/kubelet.kubeconfig", "storage", "data")
_CONTAINER_INTERFACES = re.compile(r"lo$|cni|flannel|docker|podman|virbr|br-|veth|kube-|cilium|cali|tunl")


def gather(request: FactsRequest) -> HostFacts:
    if os.geteuid() != 0:
        raise Failure("NotRoot", "The role needs root. Set become: true on the play.")
    if not os.path.isdir("/run/systemd/system"):
        raise Failure("Unsupported", "The role needs systemd.")
    state, services = read_state(), units.k3s_services()
    layout = state.layout if state else _installed_layout(Layout(**request["layout"]), services)
    unit_state, unit_paths = service.state_of(layout.service), units.paths_of(layout.service)
    data = layout.data_dir
    configuration = [CONFIG, *glob.glob(f"{DROP_INS}/*"), *unit_paths, layout.environment]
    configuration += units.environment_files(units.text_of(layout.service))
    paths = [
        *request["paths"],
        *configuration,
        *_files_named_in(configuration),
        *(REGISTRIES, layout.audit_policy, layout.template(TEMPLATE_V2), layout.template(TEMPLATE_V3)),
        *glob.glob(f"{glob.escape(layout.kubelet_drop_ins)}/*.conf"),
        *(state.files if state else []),
    ]
    links = [link for _index, link in socket.if_nameindex()]
    return {
        "machine": platform.machine(),
        "hostname": socket.gethostname(),
        "address": default_address(),
        "interfaces": {link: _ipv4_of(link) for link in links},
        "networks": [network for link in links if (network := _network_of(link))],
        "system": preparation.gather(request.get("sysctls", []), request.get("modules", [])),
        "asks_for_reboot": request.get("reboot") == "if_needed" and preparation.asks_for_reboot(),
        "selinux": selinux.status(),
        "install_state": asdict(state) if state else None,
        "layout": asdict(layout),
        "existing_paths": [
            *filter(os.path.lexists, (layout.binary, *unit_paths[:1], CONFIG)),
            *filter(_has_files, (f"{data}/{name}" for name in _MADE_BY_RUNNING)),
        ],
        "unit_paths": unit_paths,
        "other_services": [units.paths_of(name)[0] for name in services if name != layout.service],
        "version": version_of(layout.binary),
        "running": service.is_active(unit_state),
        "enabled": unit_state.get("UnitFileState") == "enabled",
        "datastore": _datastore(data),
        "token": system.read_text(f"{data}/server/token"),
        "agent_token": system.read_text(f"{data}/server/agent-token"),
        "has_joined": os.path.exists(f"{NODE_DIR}/password"),
        "node_id": system.read_text(f"{NODE_DIR}/id"),
        "nodes": _nodes(layout) if service.is_active(unit_state) and layout.role == "server" else {},
        "manifests": glob.glob(f"{glob.escape(layout.manifest(''))}**/*.*", recursive=True),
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


def _ipv4_of(link: str, request: int = _GET_ADDRESS) -> str | None:
    with contextlib.suppress(OSError), socket.socket() as probe:
        return socket.inet_ntoa(fcntl.ioctl(probe, request, struct.pack("256s", link.encode()))[20:24])
    return None


def _network_of(link: str) -> str | None:
    address, mask = _ipv4_of(link), _ipv4_of(link, _GET_NETMASK)
    return str(ipaddress.ip_interface(f"{address}/{mask}").network) if address and mask else None


def _files_named_in(paths: list[str]) -> list[str]:
    """The files that these may name in options. A host has no YAML parser, so the plan decides which count."""
    text = "\n".join(map(system.read_text, filter(os.path.isfile, paths)))
    return re.findall(r"(?:token[-_]file|private-registry)[\s:=\\'\"]+(/[^\s'\"]+)", text, re.IGNORECASE)


def _has_files(path: str) -> bool:
    return os.path.isfile(path) or any(files for _folder, _folders, files in os.walk(path))


def _installed_layout(wanted: Layout, services: dict[str, units.K3sCommand]) -> Layout:
    """The role comes from the command line: a unit's name says nothing about it."""
    unreadable = [name for name in (wanted.service, *SERVICES.values()) if os.path.exists(f"{UNIT_DIR}/{name}.service")]
    name = next(iter([*services, *unreadable]), wanted.service)
    if command := services.get(name):
        binary = command.binary if os.path.isabs(command.binary) else system.which("k3s") or wanted.binary
        wanted = replace(wanted, role=command.role, bin_dir=os.path.dirname(binary))
    return wanted if name == wanted.service else replace(wanted, service_name=name)


def _datastore(data: str) -> Datastore | None:
    if os.path.exists(f"{data}/server/db/etcd/member"):
        return "etcd"
    return "sqlite" if os.path.exists(f"{data}/server/db/state.db") else None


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
