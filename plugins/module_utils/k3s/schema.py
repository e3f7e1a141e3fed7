"""The types of what travels, as JSON and through Jinja, between the controller and a host."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from .layout import Layout

Datastore = Literal["etcd", "sqlite", "external"]
# A Layout and an InstallState, as `asdict` makes them.
LayoutFields = dict[str, str]
InstallStateFields = dict[str, Any]


class FactsRequest(TypedDict):
    layout: LayoutFields
    paths: list[str]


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


class HostFacts(TypedDict):
    machine: str
    hostname: str
    address: str | None
    interfaces: dict[str, str | None]  # each one's IPv4 address
    memory_cgroup: bool
    selinux: SELinuxFacts
    install_state: InstallStateFields | None
    layout: LayoutFields
    existing_paths: list[str]  # those of any k3s, whoever installed it
    other_services: list[str]
    version: str | None
    running: bool
    enabled: bool
    datastore: Datastore | None
    token: str
    agent_token: str
    has_joined: bool
    node_id: str
    nodes: dict[str, bool]  # whether each Node is Ready, from a running server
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
    install: bool = False
    stop_first: bool = False
    api_server: Delegate | None = None
    snapshot_server: Delegate | None = None
    kubeconfig: KubeconfigSettings | None = None

    # What is installed.
    version: str = ""
    installed_version: str | None = None
    binary: BinarySource | None = None
    uploads: list[AirgapFile] = field(default_factory=list)
    selinux: bool = False
    selinux_policy: bool = False
    managed_files: list[str] = field(default_factory=list)
    writes: list[FileWrite] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)
    diff: list[dict[str, str]] = field(default_factory=list)
    restart: bool = False

    # What is waited for. Under with-node-id, the rest of the Node's name is known only after the start.
    node_prefix: str | None = None
    needs_network: bool = True

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> HostPlan:
        return cls(**{**fields, "layout": Layout(**fields["layout"])})
