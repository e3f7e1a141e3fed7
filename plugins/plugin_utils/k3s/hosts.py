"""One host as the plan sees it: its facts, its settings, and what follows from them."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass
from functools import cached_property

from ...module_utils.errors import Failure
from ...module_utils.k3s import units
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
    "K3S_CONFIG_FILE": "config",
    "K3S_KUBECONFIG_GROUP": "write-kubeconfig-group",
    "K3S_KUBECONFIG_MODE": "write-kubeconfig-mode",
    "K3S_KUBECONFIG_OUTPUT": "write-kubeconfig",
}


def https_url(address: str, port: int) -> str:
    return f"https://{f'[{address}]' if ':' in address else address}:{port}"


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
        return any(not (self.text(path) or "").startswith(HEADER) for path in self.facts["unit_paths"][:1])

    def is_foreign(self, path: str) -> bool:
        """Whether there is a file that the role did not write."""
        if path == self.layout.unit and self.has_unmanaged_unit:
            return path in self.facts["files"]
        return path not in self.managed_files and not (self.text(path) or HEADER).startswith(HEADER)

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
    def unit_text(self) -> str:
        """An unmanaged unit comes with its drop-ins. Those of the role's unit are the user's business."""
        paths = self.facts["unit_paths"] if self.has_unmanaged_unit else [self.layout.unit]
        return "\n".join(self.text(path) or "" for path in paths)

    @cached_property
    def environment(self) -> dict[str, str]:
        """The service's variables. Those in files win, as in systemd."""
        given = [word for line in units.values(self.unit_text, "Environment") for word in units.words(line)]
        paths = units.environment_files(self.unit_text) if self.has_unmanaged_unit else [self.layout.environment]
        in_files = [pair for path in paths for pair in units.directives(self.text(path) or "")]
        return {
            **dict(word.partition("=")[::2] for word in given),
            **{name: " ".join(units.words(value)) for name, value in in_files},
        }

    @cached_property
    def command(self) -> units.K3sCommand | None:
        return units.k3s_command(self.unit_text)

    @cached_property
    def argument_variables(self) -> set[str]:
        """The variables that are only there to be expanded on the command line."""
        return set(re.findall(r"\$\{?(\w+)", " ".join(self.command.arguments if self.command else [])))

    @cached_property
    def main_options(self) -> Config:
        """The options now in config.yaml, the unit and its variables, without the drop-ins."""
        return config.merged([self._variable_options, self.parsed(CONFIG), self._argument_options])

    @cached_property
    def current(self) -> Config:
        in_files = self.with_drop_ins(config.merged([self._variable_options, self.parsed(CONFIG)]))
        return config.merged([in_files, self._argument_options])

    @property
    def _variable_options(self) -> Config:
        return {
            _OPTION_VARIABLES.get(name, name.removeprefix("K3S_").lower()): value
            for name, value in self.environment.items()
            if name.startswith("K3S_") and name not in self.argument_variables
        }

    @property
    def _argument_options(self) -> Config:
        words: list[str] = []
        for word in self.command.arguments if self.command else []:
            if re.fullmatch(r"\$\w+", word):
                words += units.words(self.environment.get(word[1:], ""))
            else:
                words.append(re.sub(r"\$\{(\w+)}", lambda found: self.environment.get(found[1], ""), word))
        return config.from_arguments(words)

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

    def node_ip(self, options: Config) -> str | None:
        """The address that it has for the other nodes with these options, and for etcd."""
        on_interface = self.facts["interfaces"].get(options.get("flannel-iface", ""))
        return next(iter(config.items(options, "node-ip")), None) or on_interface or self.facts["address"]

    def url(self, address: str) -> str:
        return https_url(address, self.desired.get("https-listen-port", 6443))

    def with_drop_ins(self, options: Config) -> Config:
        paths = [path for path in self.facts["files"] if re.fullmatch(rf"{DROP_INS}/.*\.ya?ml", path, re.IGNORECASE)]
        return config.merged([options, *map(self.parsed, sorted(paths))])

    def parsed(self, path: str) -> Config:
        try:
            options = yaml.safe_load(self.text(path) or "") or {}
        except yaml.YAMLError:
            options = None
        if not isinstance(options, dict):
            raise Failure("InvalidConfig", f"{path} is not a YAML mapping. Repair or delete it.")
        return options
