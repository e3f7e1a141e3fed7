"""One host as the plan sees it: its facts, its settings, and what follows from them."""

from __future__ import annotations

import base64
import contextlib
import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from ...module_utils.errors import Failure
from ...module_utils.k3s.layout import CONFIG, DEFAULT_DATA_DIR, DROP_INS, InstallState, Layout
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import Datastore, HostFacts
from ...module_utils.libraries import yaml
from . import config
from .config import Config
from .settings import HostSettings

HEADER = "# Written by windlass.cluster.k3s_install, which overwrites changes.\n"
_OPTION_VARIABLES = {
    "K3S_URL": "server",
    "K3S_KUBECONFIG_GROUP": "write-kubeconfig-group",
    "K3S_KUBECONFIG_MODE": "write-kubeconfig-mode",
    "K3S_KUBECONFIG_OUTPUT": "write-kubeconfig",
}


@dataclass(eq=False, repr=False)
class Host:
    name: str
    facts: HostFacts
    # Empty for a server that is not in this run, and so stays as it is.
    settings: HostSettings

    @property
    def in_run(self) -> bool:
        return bool(self.settings)

    @property
    def stays(self) -> bool:
        return self.settings.get("state") != "absent"

    @cached_property
    def layout(self) -> Layout:
        return Layout(**self.facts["layout"])

    @property
    def is_server(self) -> bool:
        return self.layout.role == "server"

    @property
    def running(self) -> bool:
        return self.facts["running"]

    @property
    def will_run(self) -> bool:
        """Whether it runs after the install batches and before the removal batches."""
        return self.running or (self.in_run and self.stays)

    @cached_property
    def install_state(self) -> InstallState | None:
        return InstallState(**fields) if (fields := self.facts["install_state"]) else None

    @property
    def managed_files(self) -> list[str]:
        return self.install_state.files if self.install_state else []

    @property
    def has_etcd(self) -> bool:
        return self.facts["datastore"] == "etcd"

    @property
    def is_unmanaged(self) -> bool:
        """Whether it has a k3s that the role did not install."""
        return bool(self.facts["existing_paths"]) and not self.install_state

    @property
    def has_unmanaged_unit(self) -> bool:
        return not (self.text(self.layout.unit) or HEADER).startswith(HEADER)

    @property
    def datastore(self) -> Datastore | None:
        """The kind of its datastore. None unless this is a server that has been part of a cluster."""
        is_elsewhere = "datastore-endpoint" in self.current or config.is_on(self.current, "disable-etcd")
        is_external = self.facts["token"] and is_elsewhere
        kind: Datastore = "external" if "datastore-endpoint" in self.current else "etcd"
        return (self.facts["datastore"] or (kind if is_external else None)) if self.is_server else None

    @property
    def versions(self) -> list[Version]:
        """The binary's version and the last started one, oldest first. They differ after an interrupted upgrade."""
        tags = (self.facts["version"], self.install_state.started_version if self.install_state else None)
        return sorted({Version.parse(tag) for tag in tags if tag})

    def text(self, path: str) -> str | None:
        file = self.facts["files"].get(path, {})
        return base64.b64decode(file["content"]).decode(errors="surrogateescape") if "content" in file else None

    @cached_property
    def environment(self) -> dict[str, str]:
        lines = re.findall(r"^(\w+)=(.*)$", self.text(self.layout.environment) or "", re.MULTILINE)
        return {name: value.strip("'\"") for name, value in lines}

    @cached_property
    def main_options(self) -> Config:
        """The options now in config.yaml, the unit and its environment file, without the drop-ins."""
        variables = {
            _OPTION_VARIABLES.get(name, name.removeprefix("K3S_").lower()): value
            for name, value in self.environment.items()
            if name.startswith("K3S_")
        }
        command = re.search(r"^ExecStart=(.*)", (self.text(self.layout.unit) or "").replace("\\\n", " "), re.MULTILINE)
        words: list[str] = []
        with contextlib.suppress(ValueError):
            words = shlex.split(command[1]) if command else []
        return config.merged([variables, self._parsed(CONFIG), config.from_arguments(words)])

    @cached_property
    def current(self) -> Config:
        return self.with_drop_ins(self.main_options)

    @cached_property
    def desired(self) -> Config:
        """The options after the run, with the drop-ins and without the join options."""
        return self.with_drop_ins(self.settings["config"]) if self.in_run and self.stays else self.current

    @property
    def current_data_dir(self) -> str:
        return str(self.current.get("data-dir", DEFAULT_DATA_DIR)).rstrip("/")

    def base_name(self, options: Config) -> str:
        return str(options.get("node-name") or self.facts["hostname"]).lower()

    @property
    def node(self) -> str | None:
        if config.is_on(self.desired, "disable-agent"):
            return None
        suffix = f"-{self.facts['node_id']}" if config.is_on(self.desired, "with-node-id") else ""
        return self.base_name(self.desired) + suffix

    @property
    def has_api(self) -> bool:
        return self.is_server and not config.is_on(self.desired, "disable-apiserver")

    @property
    def address(self) -> str:
        """The address at which the other nodes reach it."""
        names = ("bind-address", "advertise-address", "node-ip")
        given = [item for name in names for item in config.items(self.desired, name) if item not in ("0.0.0.0", "::")]
        found = [*given, self.facts["interfaces"].get(self.desired.get("flannel-iface", "")), self.facts["address"]]
        if not any(found):
            raise Failure("NoAddress", "it has no address but loopback. Set node-ip.")
        return str(next(filter(None, found)))

    def url(self, address: str) -> str:
        return f"https://{f'[{address}]' if ':' in address else address}:{self.desired.get('https-listen-port', 6443)}"

    def with_drop_ins(self, options: Config) -> Config:
        paths = [path for path in self.facts["files"] if re.fullmatch(rf"{DROP_INS}/.*\.ya?ml", path, re.IGNORECASE)]
        return config.merged([options, *map(self._parsed, sorted(paths))])

    def _parsed(self, path: str) -> Config:
        try:
            options = yaml.safe_load(self.text(path) or "") or {}
        except yaml.YAMLError:
            options = None
        if not isinstance(options, dict):
            raise Failure("InvalidConfig", f"{path} is not a YAML mapping. Repair or delete it.")
        return options
