"""The types of what travels, as JSON and through Jinja, between the controller and a host."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from .layout import Layout

Datastore = Literal["etcd", "sqlite", "external"]
# A Layout and an InstallState, as `asdict` makes them.
LayoutFields = dict[str, str]
InstallStateFields = dict[str, Any]


class FactsRequest(TypedDict, total=False):
    layout: LayoutFields
    paths: list[str]
    # These are missing for a server that is not in the run.
    sysctls: list[str]
    modules: list[str]
    reboot: str


class ChannelRequest(TypedDict):
    channel: str
    channel_url: str
    proxy: str
    no_proxy: list[str]


class KubeconfigRequest(TypedDict):
    content: str  # base64


class SELinuxFacts(TypedDict):
    on: bool
    has_policy: bool
    can_install: bool


class FileFacts(TypedDict, total=False):
    mode: int
    content: str  # base64
    sha256: str | None  # instead of the content, for an image bundle


class NodeFacts(TypedDict):
    ready: bool
    version: str
    cordoned_by_us: bool
    labels: dict[str, str]
    taints: list[str]  # as kubectl writes them


class Firewall(TypedDict):
    program: str
    rules: list[list[str]]  # each as the command that adds it
    zones: dict[str, str]  # firewalld's by interface, and the default under ""


class PreparationFacts(TypedDict):
    os_release: dict[str, str]
    kernel: str
    cgroup_version: int
    memory_cgroup: bool
    booted_with: list[str]
    iptables: str | None
    sysctls: dict[str, str | None]
    modules: dict[str, str]  # loaded, available or missing
    swaps: list[str]
    firewall: Firewall | None


class HostFacts(TypedDict):
    machine: str
    hostname: str
    address: str | None
    interfaces: dict[str, str | None]  # each one's IPv4 address
    networks: list[str]  # those interfaces' IPv4 ranges
    system: PreparationFacts
    asks_for_reboot: bool | None
    selinux: SELinuxFacts
    install_state: InstallStateFields | None
    layout: LayoutFields
    existing_paths: list[str]  # those of any k3s, whoever installed it
    unit_paths: list[str]  # its service's unit file, and then the drop-ins
    other_services: list[str]
    version: str | None
    running: bool
    enabled: bool
    datastore: Datastore | None
    token: str
    agent_token: str
    has_joined: bool
    node_id: str
    nodes: dict[str, NodeFacts]  # from a running server
    manifests: list[str]  # the paths of all that k3s deploys
    files: dict[str, FileFacts]


class BinarySource(TypedDict):
    """The release's binary. The URLs are empty if it is uploaded."""

    name: str
    url: str
    checksums_url: str


class AirgapFile(TypedDict):
    src: str
    name: str
    sha256: str | None
    install_as: str | None


class FileWrite(TypedDict):
    path: str
    mode: int
    content: str  # base64


class PreparationStep(TypedDict, total=False):
    """It has one of `command`, `sysctl`, `write` and `remove`."""

    what: str
    optional: bool  # whether a failure is only a warning
    command: list[str]
    sysctl: str
    value: str
    write: FileWrite
    remove: str


class LabelsAndTaints(TypedDict):
    """As in k3s's options. The earlier ones are removed, unless they are still wanted."""

    labels: list[str]
    taints: list[str]
    earlier_labels: list[str]
    earlier_taints: list[str]


class Delegate(TypedDict):
    """The server that a task is delegated to."""

    host: str
    layout: LayoutFields


class KubeconfigSettings(TypedDict):
    server: str
    context: str
    namespace: str


@dataclass(repr=False)
class HostPlan:
    """What the role does on one host, which its tasks know as `_k3s_install_host`. The defaults do nothing."""

    state: str
    layout: Layout
    node: str | None
    timeout: int
    proxy: str
    no_proxy: list[str]
    summary: str = ""
    secrets: list[str] = field(default_factory=list)

    # Which tasks run, and where.
    prepare: bool = False
    drain: bool = False
    reboot: bool = False
    update_node: bool = False
    install: bool = False
    stop_first: bool = False
    api_server: Delegate | None = None
    snapshot_server: Delegate | None = None
    snapshot_url: str | None = None
    kubeconfig: KubeconfigSettings | None = None

    # How the host is prepared, or on removal how that is undone, and the state file's record of it afterwards.
    preparation_steps: list[PreparationStep] = field(default_factory=list)
    preparation: dict[str, Any] = field(default_factory=dict)

    # What is installed.
    version: str = ""
    installed_version: str | None = None
    binary: BinarySource | None = None
    uploads: list[AirgapFile] = field(default_factory=list)
    selinux: bool = False
    selinux_policy: bool = False
    managed_files: list[str] = field(default_factory=list)
    backups: list[str] = field(default_factory=list)
    writes: list[FileWrite] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)
    diff: list[dict[str, str]] = field(default_factory=list)
    restart: bool = False

    # What is waited for. Under with-node-id, the rest of the Node's name is known only after the start.
    node_prefix: str | None = None
    needs_network: bool = True
    joins: str | None = None
    labels_and_taints: LabelsAndTaints | None = None

    @property
    def has_work(self) -> bool:
        return self.prepare or self.install or self.reboot or self.update_node

    @property
    def interrupts(self) -> bool:
        return self.restart or self.reboot

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> HostPlan:
        return cls(**{**fields, "layout": Layout(**fields["layout"])})
