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
    """The input of the step `facts`: the wanted layout, and what else to look at on the host."""

    layout: LayoutFields
    paths: list[str]
    # These are missing for a server that is not in the run.
    sysctls: list[str]
    modules: list[str]
    reboot: str
    folders: list[str]
    backup: str  # the path of a backup to restore
    for_archive: bool


class ChannelRequest(TypedDict):
    """The input of the step `channel`, which resolves a channel to a k3s version."""

    channel: str
    channel_url: str
    proxy: str
    no_proxy: list[str]


class KubeconfigRequest(TypedDict):
    """The input of the step `kubeconfig`, which stores a kubeconfig for remote use on a server."""

    content: str  # base64


class SnapshotRequest(TypedDict):
    """The description of a snapshot to take: on which server, under which name, and how many to keep."""

    host: str
    layout: LayoutFields
    kind: Datastore
    name: str
    node: str
    folder: str
    url: str | None  # the server's supervisor URL, or None for the default
    old_token: str | None  # the token that the server still accepts, if it was rotated there since its start
    keep: int
    timeout: int


class PruneRequest(SnapshotRequest):
    """The input of the step `prune_snapshots`."""

    path: str  # the newest snapshot


class ReadRequest(TypedDict):
    """The input of the step `read`, which returns a chunk of a file from a byte offset."""

    path: str
    offset: int


class DatastoreCopy(TypedDict):
    """A verified etcd snapshot or copy of SQLite."""

    kind: Datastore
    sha256: str
    token_hash: str
    kubelet_version: str | None


class ArchiveRecord(TypedDict):
    """An archive's backup.json. docs/k3s-recovery.md describes this stored format."""

    created: str
    version: str
    datastore: Datastore
    sha256: str
    server: str
    options: dict[str, Any]


class Backup(TypedDict):
    """A verified file to restore. Only an archive has a record."""

    copy: DatastoreCopy
    version: str | None
    token: str | None
    record: ArchiveRecord | None


class SELinuxFacts(TypedDict):
    """Whether SELinux is enabled on a host, and whether k3s's policy is installed or can be."""

    on: bool
    has_policy: bool
    can_install: bool


class FileFacts(TypedDict, total=False):
    """The mode and content of a file on a host."""

    mode: int
    content: str  # base64
    sha256: str | None  # instead of the content, for an image bundle


class MachineIdentity(TypedDict):
    """What a kubelet reports of the machine that it runs on."""

    machine_id: str
    boot_id: str
    addresses: list[str]


class NodeFacts(TypedDict):
    """What the plan needs to know about a Node object."""

    ready: bool
    version: str
    cordoned_by_us: bool
    labels: dict[str, str]
    taints: list[str]  # as kubectl writes them
    is_server: bool
    member: str | None  # its name in etcd
    machine: MachineIdentity


class MemberFacts(TypedDict):
    """A member of etcd. One that is still joining has no vote, and at first no name."""

    name: str
    address: str
    votes: bool
    answers: bool


class CertificateFacts(TypedDict):
    """A certificate, and when its file was last written, in seconds since 1970."""

    pem: str
    written: float


class Firewall(TypedDict):
    """The state of a host's active firewalld or ufw."""

    program: str
    rules: list[list[str]]  # each as the command that adds it
    zones: dict[str, str]  # firewalld's zones by interface, with the default zone under ""
    sources: dict[str, str]  # firewalld's zones by the range that is bound to them


class PreparationFacts(TypedDict):
    """A host's OS, kernel settings, swap and firewall."""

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
    """Everything that the plan knows about a host, as `facts.gather` returns it. Times are in seconds since 1970."""

    machine: str
    hostname: str
    identity: MachineIdentity
    now: float
    addresses: list[str]  # the default address of each IP version
    interfaces: dict[str, list[str]]  # each interface's addresses, with their prefix lengths
    has_default_route: bool
    system: PreparationFacts
    asks_for_reboot: bool | None
    selinux: SELinuxFacts
    install_state: InstallStateFields | None
    layout: LayoutFields
    existing_paths: list[str]  # the paths that show a k3s installation, whoever made it
    is_removable: bool  # whether any of those paths is outside the mounted disks, which a removal keeps
    unit_paths: list[str]  # its service's unit file, and then the drop-ins
    other_services: list[str]
    version: str | None
    previous_version: str | None  # the version of the binary that the last upgrade kept
    running: bool
    stopped: bool  # neither running nor trying to start
    started: float
    enabled: bool
    datastore: Datastore | None
    has_sqlite: bool
    cluster_id: str | None  # only for an archive
    etcd_name: str
    etcd_written: float
    is_etcd_mounted: bool
    etcd_members: list[MemberFacts] | None  # from a running server, and empty if it does not report them
    snapshots: dict[str, float]
    folders: list[str]  # the snapshot folders that options name and that exist
    backup: Backup | None
    certificates: dict[str, CertificateFacts]
    token_hash: str | None  # the hash of the token that its datastore needs
    token_written: float
    token: str
    agent_token: str
    has_joined: bool
    node_id: str
    nodes: dict[str, NodeFacts]  # from a running server
    manifests: list[str]  # the paths of all manifests that k3s deploys
    files: dict[str, FileFacts]


class BinarySource(TypedDict):
    """Where the k3s binary comes from. The URLs are empty if it is uploaded, or was kept by the last upgrade."""

    name: str
    url: str
    checksums_url: str
    is_previous: bool


class AirgapFile(TypedDict):
    """A file to upload from the controller to the staging folder, and where to install it, if anywhere."""

    src: str
    name: str
    sha256: str | None
    install_as: str | None


class FileWrite(TypedDict):
    """A file to write on a host."""

    path: str
    mode: int
    content: str  # base64


class PreparationStep(TypedDict, total=False):
    """One step of preparing a host, or of undoing that. It has one of `command`, `sysctl`, `write` and `remove`."""

    what: str
    optional: bool  # whether a failure is only a warning
    command: list[str]
    sysctl: str
    value: str
    write: FileWrite
    remove: str


class LabelsAndTaints(TypedDict):
    """A Node's wanted and earlier labels and taints, written as in k3s's options.

    The earlier ones are removed, unless they are still wanted.
    """

    labels: list[str]
    taints: list[str]
    earlier_labels: list[str]
    earlier_taints: list[str]


class Delegate(TypedDict):
    """The server that a task is delegated to."""

    host: str
    layout: LayoutFields


class Departure(TypedDict):
    """The Nodes and the etcd member to remove from the cluster.

    A Node is deleted only if it belongs to `machine` or, without a machine, if it is dead.
    """

    nodes: list[str]
    machine: MachineIdentity | None
    member: str | None


class RestorePlan(TypedDict):
    """One host's part in a restore."""

    id: str
    source: str  # the datastore's SHA-256, or "survivor"
    server: str  # the server that starts first
    action: Literal["etcd", "sqlite", "reset", "join", "restart"]
    path: str | None  # the backup, on this host
    stops: bool
    goes_back: bool  # to an older version
    nodes: list[str]  # the run's Node names, only for the server that updates the Nodes
    final_config: FileWrite | None  # the config.yaml to end with, if the server joins through another address


class KubeconfigSettings(TypedDict):
    """The API URL, context name and namespace of the kubeconfig for remote use."""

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
    uninstall: bool = False
    api_server: Delegate | None = None
    snapshot: SnapshotRequest | None = None
    checks_quorum: bool = False
    departures: list[Departure] = field(default_factory=list)
    departures_server: Delegate | None = None
    virtual_ips: list[str] = field(default_factory=list)
    restore: RestorePlan | None = None
    new_token: str | None = None
    rotation: dict[str, str] = field(default_factory=dict)
    write_ahead: bool = False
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
    folders: list[str] = field(default_factory=list)
    restart: bool = False
    rotate_certificates: bool = False
    migrates: bool = False
    sqlite_config: FileWrite | None = None  # the config.yaml that a failed migration goes back to

    # What the state file records.
    adopted: bool = False
    registered: dict[str, str] = field(default_factory=dict)
    node_labels: list[str] = field(default_factory=list)

    # What is waited for. Under with-node-id, the rest of the Node's name is known only after the start.
    node_prefix: str | None = None
    needs_network: bool = True
    joins: str | None = None
    labels_and_taints: LabelsAndTaints | None = None
    advice: str = ""  # the text to add to a failure's message

    @property
    def has_work(self) -> bool:
        """Whether the host is prepared, installed, rebooted or migrated, or has its Node updated."""
        return self.prepare or self.install or self.reboot or self.update_node or self.migrates

    @property
    def interrupts(self) -> bool:
        """Whether k3s is started or restarted, or the host is rebooted."""
        return self.restart or self.reboot

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> HostPlan:
        """Rebuild a plan from the result of `asdict`."""
        return cls(**{**fields, "layout": Layout(**fields["layout"])})
