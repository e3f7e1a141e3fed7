"""An installation on disk: where its files are, and the state file that records it."""

from __future__ import annotations

import glob
import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from ..errors import Failure
from . import system

CONFIG_DIR = "/etc/rancher/k3s"
CONFIG = f"{CONFIG_DIR}/config.yaml"
DROP_INS = f"{CONFIG}.d"
REGISTRIES = f"{CONFIG_DIR}/registries.yaml"
KUBECONFIG = f"{CONFIG_DIR}/k3s.yaml"
REMOTE_KUBECONFIG = f"{CONFIG_DIR}/remote.yaml"
STATE_FILE = f"{CONFIG_DIR}/windlass.json"
BACKUP_DIR = f"{CONFIG_DIR}/windlass-backup"
NODE_DIR = "/etc/rancher/node"
UNIT_DIR = "/etc/systemd/system"
SELINUX_REPOSITORY = "/etc/yum.repos.d/rancher-k3s-common.repo"
DEFAULT_DATA_DIR = "/var/lib/rancher/k3s"
SERVICES = {"server": "k3s", "agent": "k3s-agent"}
SYMLINKS = ("kubectl", "crictl", "ctr")
TEMPLATE_V2, TEMPLATE_V3 = "config.toml.tmpl", "config-v3.toml.tmpl"
STATE_FORMAT = 1
_ALWAYS_STORED = ("role", "bin_dir", "data_dir", "files", "started_version", "restart_pending", "selinux_package")


@dataclass(frozen=True)
class Layout:
    """The paths of one k3s installation, which follow from its role (server or agent) and its folders."""

    role: str
    bin_dir: str
    data_dir: str
    # An adopted service keeps its name.
    service_name: str = ""

    @property
    def service(self) -> str:
        """The systemd service's name, without `.service`."""
        return self.service_name or SERVICES[self.role]

    @property
    def binary(self) -> str:
        """The path of the k3s binary."""
        return f"{self.bin_dir}/k3s"

    @property
    def unit(self) -> str:
        """The path of the systemd unit that the role writes."""
        return f"{UNIT_DIR}/{self.service}.service"

    @property
    def environment(self) -> str:
        """The path of the service's environment file."""
        return f"{self.unit}.env"

    @property
    def staging(self) -> str:
        """The folder that holds downloads and uploads until they are installed."""
        return f"{self.data_dir}/windlass-staging"

    @property
    def previous_binary(self) -> str:
        """The path of the binary that is kept from before the last change of version."""
        return f"{self.data_dir}/windlass-previous/k3s"

    @property
    def server_dir(self) -> str:
        """The folder of a server's datastore, keys and manifests."""
        return f"{self.data_dir}/server"

    @property
    def token(self) -> str:
        """The path of the token file that a server writes."""
        return f"{self.server_dir}/token"

    @property
    def etcd(self) -> str:
        """The folder of etcd's data."""
        return f"{self.server_dir}/db/etcd"

    @property
    def sqlite(self) -> str:
        """The path of the SQLite database."""
        return f"{self.server_dir}/db/state.db"

    @property
    def replaced(self) -> str:
        """The prefix of the folder that a restore moves the old data to. The restore's ID follows it."""
        return f"{self.server_dir}/windlass-replaced"

    @property
    def etcd_snapshots(self) -> str:
        """The default folder of etcd's snapshots."""
        return f"{self.server_dir}/db/snapshots"

    @property
    def sqlite_snapshots(self) -> str:
        """The folder of the role's SQLite snapshots."""
        return f"{self.server_dir}/db/windlass-snapshots"

    @property
    def audit_policy(self) -> str:
        """The path of the API server's audit policy."""
        return f"{self.data_dir}/server/audit.yaml"

    @property
    def audit_log(self) -> str:
        """The path of the API server's audit log."""
        return f"{self.data_dir}/server/logs/audit.log"

    @property
    def contents(self) -> list[str]:
        """The paths that k3s owns in the data directory, which may be a disk with other things on it."""
        own = [f"{self.data_dir}/{name}" for name in ("agent", "server", "storage", "data")]
        return [*own, self.staging, os.path.dirname(self.previous_binary)]

    @property
    def kubelet_drop_ins(self) -> str:
        """The folder of the kubelet's configuration drop-ins."""
        return f"{self.data_dir}/agent/etc/kubelet.conf.d"

    def template(self, name: str) -> str:
        """Return the path of the containerd template with this file name."""
        return f"{self.data_dir}/agent/etc/containerd/{name}"

    def manifest(self, name: str) -> str:
        """Return the path of a manifest that k3s deploys. An empty name gives the folder, with a final slash."""
        return f"{self.data_dir}/server/manifests/{name}"

    def image_bundle(self, name: str) -> str:
        """Return the path of an air-gap image bundle. An empty name gives the folder, with a final slash."""
        return f"{self.data_dir}/agent/images/{name}"


@dataclass
class InstallState:
    """The state file: what the role installed, and what is left to do. docs/k3s.md describes this stored format."""

    role: str
    bin_dir: str
    data_dir: str
    service_name: str = ""
    files: list[str] = field(default_factory=list)
    started_version: str | None = None
    restart_pending: bool = False
    selinux_package: bool = False
    preparation: dict[str, Any] = field(default_factory=dict)
    adopted: bool = False
    registered: dict[str, str] = field(default_factory=dict)
    node_labels: list[str] = field(default_factory=list)
    migration: dict[str, Any] = field(default_factory=dict)
    restore: dict[str, Any] = field(default_factory=dict)
    rotation: dict[str, Any] = field(default_factory=dict)
    token_pending: bool = False

    @property
    def layout(self) -> Layout:
        """The layout that the role installed k3s with."""
        return Layout(self.role, self.bin_dir, self.data_dir, self.service_name)

    def save(self) -> None:
        """Write the state file atomically, leaving out the optional fields that are empty."""
        stored = {key: value for key, value in asdict(self).items() if value or key in _ALWAYS_STORED}
        system.write(STATE_FILE, json.dumps({"format": STATE_FORMAT, **stored}, indent=2).encode() + b"\n", 0o600)


def read_state() -> InstallState | None:
    """Return the stored state, or None if there is none. Raise UnknownFormat if the file is damaged or too new."""
    text = system.read_text(STATE_FILE)
    if not text:
        return None
    try:
        stored = json.loads(text)
        if (found := stored.pop("format")) != STATE_FORMAT:
            raise Failure(
                "UnknownFormat", f"{STATE_FILE} has format {found}, from a newer windlass.cluster. Use that one."
            )
        return InstallState(**stored)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Failure("UnknownFormat", f"{STATE_FILE} is damaged. Delete it, and run with k3s_install_adopt.") from None


def ensure_state(layout: Layout, adopted: bool = False) -> InstallState:
    """Return the stored state, creating the state file if there is none."""
    state = read_state()
    if not state:
        state = InstallState(**asdict(layout), adopted=adopted)
        state.save()
    return state


def configuration_paths() -> list[str]:
    """Return the paths of config.yaml and its drop-ins, as far as they exist, in that order."""
    return [path for path in (CONFIG, *sorted(glob.glob(f"{DROP_INS}/*"))) if os.path.isfile(path)]


def configuration_text() -> str:
    """Return config.yaml and its drop-ins as one text to search in, because a host has no YAML parser."""
    return "\n".join(map(system.read_text, configuration_paths()))
