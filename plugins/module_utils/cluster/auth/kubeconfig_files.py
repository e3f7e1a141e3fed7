"""Read kubeconfigs and merge them as kubectl does: the first to set a value wins."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import InvalidKubeconfig
from ...libraries import yaml, yaml_loader
from ...machine import Machine, RemoteMachine
from ...text import is_path, join_some, whitespace_hint

SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
PEM_FILES = {
    "certificate-authority": "CA certificate",
    "client-certificate": "client certificate",
    "client-key": "client key",
}


@dataclass(repr=False)
class MergedKubeconfig:
    """The entries of several kubeconfigs, by noun ("cluster", "context" or "user") and name.

    `files` has the file that each entry came from, or None if the kubeconfig was given inline.
    """

    origins: list[str] = field(default_factory=list)
    current_context: str | None = None
    entries: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    files: dict[tuple[str, str], Path | None] = field(default_factory=dict)

    def add(self, config: dict[str, Any], path: Path | None) -> None:
        """Add a kubeconfig. Entries and a current context that are already present win."""
        self.origins.append(str(path or "the given kubeconfig"))
        self.current_context = self.current_context or config.get("current-context")
        for section, noun in SECTIONS.items():
            for item in config.get(section) or []:
                self.entries.setdefault((noun, str(item["name"])), item.get(noun) or {})
                self.files.setdefault((noun, str(item["name"])), path)

    def names(self, noun: str) -> str:
        """Return the names of the clusters, contexts or users, as text for a message."""
        return join_some([name for kind, name in self.entries if kind == noun], shown=10) or "none"

    def entry(self, noun: str, name: Any) -> dict[str, Any]:
        """Return the named cluster, context or user, or raise InvalidKubeconfig."""
        if (noun, str(name)) not in self.entries:
            raise InvalidKubeconfig(
                f"There is no {noun} {name} in {join_some(self.origins)}. It has: {self.names(noun)}."
            )
        return self.entries[noun, str(name)]


def merge(given: Any, machine: Machine | None = None) -> MergedKubeconfig:
    """Read and merge the kubeconfigs in a `kubeconfig` option. Its paths are on `machine`, by default the local one.

    Missing files are skipped. Raises InvalidKubeconfig if all are missing.
    """
    merged, machine = MergedKubeconfig(), machine or Machine()
    sources = split(given)
    for source in sources:
        if isinstance(source, dict):
            merged.add(_checked(source, "The given kubeconfig"), None)
        elif (content := read(source, machine)) is not None:
            merged.add(parse(content, path := machine.path(source)), path)
    if not merged.origins:
        advice = "Set kubeconfig, or host and api_key."
        if isinstance(machine, RemoteMachine):
            sources = [str(machine.path(source)) for source in sources]
            advice = (
                "With windlass_ssh_tunnel, the path is on the host. Pass the controller's with lookup('file', ...)."
            )
        raise InvalidKubeconfig(f"There is no kubeconfig at {join_some(sources)} on {machine.name}. {advice}")
    return merged


def read(given: str, machine: Machine) -> bytes | None:
    """Return the content of a kubeconfig file, or None if there is no such file."""
    try:
        return machine.read(path := machine.path(given))
    except OSError as error:
        raise InvalidKubeconfig(f"Cannot read the kubeconfig {path}: {error.strerror}.") from None


def split(given: Any) -> list[Any]:
    """Return the paths and parsed kubeconfigs in a `kubeconfig` option: a dict, YAML, paths, or a list of these."""
    if isinstance(given, dict):
        return [given]
    if isinstance(given, list):
        return [source for item in given for source in split(item)]
    text = str(given)
    if "\n" in text.strip() or text.lstrip().startswith("{"):
        return [parse(text.encode(), None)]
    paths = [path for path in text.strip().split(os.pathsep) if path]
    if not all(map(is_path, paths)):
        raise InvalidKubeconfig("kubeconfig is too long for a path, and is not YAML. If it is base64, use b64decode.")
    return paths


def parse(content: bytes, path: Path | None, anchored: bool = True) -> dict[str, Any]:
    """Parse and check one kubeconfig. With `anchored`, the paths in it are made absolute from the folder of `path`."""
    origin = f"The kubeconfig {path}" if path else "The given kubeconfig"
    if content.startswith(b"$ANSIBLE_VAULT;"):
        raise InvalidKubeconfig(f"{origin} is vaulted. That works in the kubeconfig option, on a local connection.")
    try:
        text = content.decode(json.detect_encoding(content))
        config = next(filter(None, yaml.load_all(text, Loader=yaml_loader())), None)
    except (yaml.YAMLError, ValueError) as error:
        # The parser's own message would quote the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}.{whitespace_hint(text, mark.line + 1)}" if mark else "."
        raise InvalidKubeconfig(f"{origin} is not valid YAML{place}") from None
    config = _checked(config or {}, origin)
    if path and anchored:
        for section, noun in SECTIONS.items():
            for item in config.get(section) or []:
                _anchor_paths(item.get(noun) or {}, path.absolute().parent)
    return config


def _checked(config: Any, origin: str) -> dict[str, Any]:
    if not isinstance(config, dict):
        raise InvalidKubeconfig(f"{origin} is not a mapping of clusters, contexts and users.")
    for section, noun in SECTIONS.items():
        items = config.get(section) or []
        if not isinstance(items, list) or not all(
            isinstance(item, dict) and "name" in item and isinstance(item.get(noun) or {}, dict) for item in items
        ):
            raise InvalidKubeconfig(f"{origin} needs {section} to be a list of entries, each with name and {noun}.")
    return config


def _anchor_paths(entry: dict[str, Any], folder: Path) -> None:
    for key in (*PEM_FILES, "tokenFile"):
        if entry.get(key):
            entry[key] = str(folder / str(entry[key]))
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and "/" in str(plugin.get("command")):
        plugin["command"] = str(folder / plugin["command"])
