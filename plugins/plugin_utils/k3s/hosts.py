"""One host as the plan sees it: its facts, its settings, and what follows from them."""

from __future__ import annotations

import base64
import ipaddress
import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...module_utils.errors import Failure
from ...module_utils.k3s import units
from ...module_utils.k3s.layout import CONFIG, DEFAULT_DATA_DIR, DROP_INS, InstallState, Layout
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import Datastore, HostFacts
from ...module_utils.libraries import yaml
from . import certificates, config
from .config import Config
from .settings import HostSettings

HEADER = "# Written by windlass.cluster.k3s_install, which overwrites changes.\n"


def https_url(address: str, port: int) -> str:
    """Return the HTTPS URL for an address and a port, with brackets around an IPv6 address."""
    return f"https://{f'[{address}]' if ':' in address else address}:{port}"


def ip_version(address: str) -> int:
    """Return 6 for an IPv6 address or range, and otherwise 4."""
    return 6 if ":" in address else 4


@dataclass(eq=False, repr=False)
class Host:
    """One inventory host, with its gathered facts and its validated role variables."""

    name: str
    facts: HostFacts
    # Empty for a server that is not in this run, and so stays as it is.
    settings: HostSettings
    # In an air gap, whether its image bundle stays although the version changes.
    keeps_images: bool = False

    @property
    def in_run(self) -> bool:
        """Whether the play runs on this host. Other servers are only inspected."""
        return bool(self.settings)

    @property
    def stays(self) -> bool:
        """Whether the host keeps k3s, which is so unless its state is `absent`."""
        return self.settings.get("state") != "absent"

    @cached_property
    def layout(self) -> Layout:
        """The paths of the host's k3s, as installed or else as wanted."""
        return Layout(**self.facts["layout"])

    @property
    def is_server(self) -> bool:
        """Whether the host is a k3s server, and not an agent."""
        return self.layout.role == "server"

    @property
    def running(self) -> bool:
        """Whether k3s runs on the host and is usable.

        A server whose certificates have expired counts as stopped: it is of no use until it restarts, and it needs its
        peers in order to restart.
        """
        has_expired = any(expiry.is_renewable and expiry.end < self.facts["now"] for expiry in self.expiring)
        return self.facts["running"] and not (has_expired and self.is_server and not self.facts["nodes"])

    @cached_property
    def expiring(self) -> list[certificates.Expiry]:
        """The host's certificates that have expired or soon will, earliest first."""
        return certificates.expiring(self.facts)

    @property
    def will_stay_up(self) -> bool:
        """Whether the host is running, is in the run and is not being removed."""
        return self.running and self.in_run and self.stays

    @property
    def will_run(self) -> bool:
        """Whether k3s runs on the host after the install batches and before the removal batches."""
        return self.running or (self.in_run and self.stays)

    @cached_property
    def install_state(self) -> InstallState | None:
        """The content of the role's state file, or None if the host has none."""
        return InstallState(**fields) if (fields := self.facts["install_state"]) else None

    @property
    def managed_files(self) -> list[str]:
        """The paths of the files that the state file lists as the role's."""
        return self.install_state.files if self.install_state else []

    @property
    def has_etcd(self) -> bool:
        """Whether the host has etcd's data on its disk."""
        return self.facts["datastore"] == "etcd"

    @property
    def has_unchecked_migration(self) -> bool:
        """Whether the host has begun a move from SQLite to etcd that no run has verified."""
        return bool(self.install_state and self.install_state.migration and self.has_etcd)

    @property
    def etcd_name(self) -> str:
        """The host's member name in etcd, or an empty string."""
        return self.facts["etcd_name"]

    @property
    def agent_token(self) -> str | None:
        """The token for agents, if the server has one besides its own."""
        return self.facts["agent_token"] if "::node:" in self.facts["agent_token"] else None

    @property
    def restore(self) -> dict[str, Any]:
        """The state file's record of the last restore."""
        return self.install_state.restore if self.install_state else {}

    @property
    def rotation(self) -> dict[str, str]:
        """The old and the new token, from just before a rotation until this server restarts."""
        record = self.install_state.rotation if self.install_state else {}
        has_restarted = self.facts["running"] and self.facts["started"] > record.get("time", 0)
        return {name: record[name] for name in ("old", "new") if name in record and not has_restarted}

    @property
    def is_being_restored(self) -> bool:
        """Whether a restore has begun on this server and has not finished."""
        return bool(self.restore) and self.restore["stage"] != "done"

    @property
    def is_installed(self) -> bool:
        """Whether the host has a k3s, whoever installed it.

        For a host that is being removed, files on a mounted disk, which a removal keeps, do not count.
        """
        return bool(self.install_state or (self.facts["existing_paths"] if self.stays else self.facts["is_removable"]))

    @property
    def is_unmanaged(self) -> bool:
        """Whether the host has a k3s that the role did not install."""
        return self.is_installed and not self.install_state

    @property
    def is_adopted(self) -> bool:
        """Whether the host's k3s has run without the role. The role then adds nothing that no variable asks for."""
        return self.install_state.adopted if self.install_state else bool(self.facts["unit_paths"])

    @property
    def has_unmanaged_unit(self) -> bool:
        """Whether the service has a unit file that the role did not write."""
        return any(not (self.text(path) or "").startswith(HEADER) for path in self.facts["unit_paths"][:1])

    def is_foreign(self, path: str) -> bool:
        """Return whether there is a file at `path` that the role did not write."""
        if path == self.layout.unit and self.has_unmanaged_unit:
            return path in self.facts["files"]
        return path not in self.managed_files and not (self.text(path) or HEADER).startswith(HEADER)

    @property
    def datastore(self) -> Datastore | None:
        """The kind of its datastore. None unless this is a server that has been part of a cluster."""
        is_elsewhere = "datastore-endpoint" in self.current or config.is_on(self.current, "disable-etcd")
        is_external = self.facts["token"] and is_elsewhere
        kind: Datastore = "external" if "datastore-endpoint" in self.current else "etcd"
        if not self.is_server or not (self.stays or self.is_installed):
            return None
        return self.facts["datastore"] or (kind if is_external else None)

    @property
    def versions(self) -> list[Version]:
        """The binary's version and the last started one, oldest first. They differ after an interrupted upgrade."""
        tags = (self.facts["version"], self.install_state.started_version if self.install_state else None)
        return sorted({Version.parse(tag) for tag in tags if tag})

    def text(self, path: str) -> str | None:
        """Return the text of a file on the host, or None if the facts do not have it."""
        file = self.facts["files"].get(path, {})
        return base64.b64decode(file["content"]).decode(errors="surrogateescape") if "content" in file else None

    @cached_property
    def unit_text(self) -> str:
        """The text of the service's unit, with its drop-ins if the unit is unmanaged.

        Drop-ins of the role's own unit belong to the user, and are ignored.
        """
        paths = self.facts["unit_paths"] if self.has_unmanaged_unit else [self.layout.unit]
        return "\n".join(self.text(path) or "" for path in paths)

    @cached_property
    def environment(self) -> dict[str, str]:
        """The service's environment variables. Those in files win, as in systemd."""
        given = [word for line in units.values(self.unit_text, "Environment") for word in units.words(line)]
        paths = (
            units.environment_files(self.unit_text, self.layout.service)
            if self.has_unmanaged_unit
            else [self.layout.environment]
        )
        in_files = [pair for path in paths for pair in units.directives(self.text(path) or "")]
        return {
            **dict(word.partition("=")[::2] for word in given),
            **{name: " ".join(units.words(value)) for name, value in in_files},
        }

    @cached_property
    def command(self) -> units.K3sCommand | None:
        """The k3s command line in the service's unit, or None if it has none."""
        return units.k3s_command(self.unit_text)

    @cached_property
    def argument_variables(self) -> set[str]:
        """The environment variables that exist only to be expanded on the command line."""
        return set(re.findall(r"\$\{?(\w+)", " ".join(self.command.arguments if self.command else [])))

    @cached_property
    def main_options(self) -> Config:
        """The current options from config.yaml, the command line and the environment, without the drop-ins."""
        return config.merged([self._variable_options, self.parsed(CONFIG), self._argument_options])

    @cached_property
    def current(self) -> Config:
        """The options before the run, from the environment, config.yaml, its drop-ins and the command line."""
        in_files = self.with_drop_ins(config.merged([self._variable_options, self.parsed(CONFIG)]))
        return config.merged([in_files, self._argument_options])

    @property
    def _variable_options(self) -> Config:
        """The options that the service's environment variables set.

        The install script stores every K3S_ variable of its caller, but k3s reads only those that it knows.
        """
        known = {name: option for name, option in config.VARIABLES.items() if name not in self.argument_variables}
        given = {known[name]: value for name, value in self.environment.items() if name in known}
        return {name: value for name, value in given.items() if self.is_server or name not in config.SERVER_ONLY}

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
        """The data directory that the current options name, or the default one."""
        return str(self.current.get("data-dir", DEFAULT_DATA_DIR)).rstrip("/")

    def base_name(self, options: Config) -> str:
        """Return the Node's name under these options, without the suffix that with-node-id adds."""
        return str(options.get("node-name") or self.facts["hostname"]).lower()

    @property
    def node(self) -> str | None:
        """The name of the host's Node after the run, or None for a server without an agent."""
        return (
            None
            if config.is_on(self.desired, "disable-agent")
            else self.base_name(self.desired) + self._id(self.desired)
        )

    @cached_property
    def registered_nodes(self) -> list[str]:
        """The names under which the host has registered, whatever its hostname is today.

        The name at the last start comes first, and then the name that the state file records.
        """
        if not (self.facts["has_joined"] and self.current) or config.is_on(self.current, "disable-agent"):
            return []
        remembered = self.install_state.registered.get("name") if self.install_state else None
        found = [certificates.node_name(self.facts), remembered and remembered + self._id(self.current)]
        return list(dict.fromkeys(filter(None, found))) or [self.base_name(self.current) + self._id(self.current)]

    @property
    def node_names(self) -> list[str]:
        """The names that a Node of this host may have."""
        given = self.base_name(self.settings["config"]) if self.in_run and not self.current else None
        return list(dict.fromkeys(filter(None, [*self.registered_nodes, given, self.node])))

    def _id(self, options: Config) -> str:
        return f"-{self.facts['node_id']}" if config.is_on(options, "with-node-id") else ""

    def snapshot_folder(self, options: Config) -> str:
        """Return the full path of the folder for etcd's snapshots under these options."""
        return os.path.join(self.layout.server_dir, str(options.get("etcd-snapshot-dir") or self.layout.etcd_snapshots))

    @property
    def has_api(self) -> bool:
        """Whether the host runs the API server after the run."""
        return self.is_server and not config.is_on(self.desired, "disable-apiserver")

    @property
    def address(self) -> str:
        """The address at which the other nodes reach the host. Raises NoAddress if it has none."""
        names = ("bind-address", "advertise-address", "node-ip")
        given = [item for name in names for item in config.items(self.desired, name) if item not in ("0.0.0.0", "::")]
        found = [*given, self.node_ip(self.desired)]
        if not any(found):
            raise Failure("NoAddress", "it has no address but loopback. Set node-ip.")
        return str(next(filter(None, found)))

    def node_ip(self, options: Config) -> str | None:
        """Return the address by which the other nodes and etcd know the host under these options, or None."""
        return next(iter(self.node_ips(options)), None)

    def node_ips(self, options: Config) -> list[str]:
        """Return the host's node IPs under these options: those in node-ip, or else one for each IP version."""
        found = self.addresses_on(options.get("flannel-iface", "")) or self.facts["addresses"]
        firsts = {ip_version(address): address for address in reversed(found)}
        return config.items(options, "node-ip") or [firsts[version] for version in sorted(firsts)]

    def addresses_on(self, link: str) -> list[str]:
        """Return the addresses of an interface. A /32 or /128, as a virtual IP is, comes last."""
        found = map(ipaddress.ip_interface, self.facts["interfaces"].get(link, []))
        return [str(item.ip) for item in sorted(found, key=lambda item: item.network.num_addresses == 1)]

    def url(self, address: str) -> str:
        """Return the URL of this server's API port at the given address."""
        return https_url(address, self.desired.get("https-listen-port", 6443))

    def with_drop_ins(self, options: Config) -> Config:
        """Return the options with the host's drop-ins in config.yaml.d merged over them."""
        paths = [path for path in self.facts["files"] if re.fullmatch(rf"{DROP_INS}/.*\.ya?ml", path, re.IGNORECASE)]
        return config.merged([options, *map(self.parsed, sorted(paths))])

    def parsed(self, path: str) -> Config:
        """Return the mapping in a YAML file on the host, which is empty for a missing file, or raise InvalidConfig."""
        try:
            options = yaml.safe_load(self.text(path) or "") or {}
        except yaml.YAMLError:
            options = None
        if not isinstance(options, dict):
            raise Failure("InvalidConfig", f"{path} is not a YAML mapping. Repair or delete it.")
        return options
