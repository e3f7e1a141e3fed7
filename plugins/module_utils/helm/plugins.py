"""The plugins that Helm has on this host."""

from __future__ import annotations

import os
from pathlib import Path

from .files import field_in
from .runner import Helm

PLUGINS = "HELM_PLUGINS"


def installed(helm: Helm) -> dict[str, Path]:
    """Return the folder of each installed plugin, by name.

    The folders are read directly, because Helm 4's own list has no descriptions.
    """
    roots = str(helm.paths[PLUGINS]).split(os.pathsep)
    files = [path for root in roots for path in sorted(Path(root).glob("*/plugin.yaml"))]
    return {name: path.parent for path in files if (name := field_in(path, "name"))}


def describe(name: str, folder: Path) -> dict[str, str]:
    """Return a plugin's name, version and description, from its plugin.yaml."""
    path = folder / "plugin.yaml"
    description = field_in(path, "description") or field_in(path, "config", "shortHelp")
    return {"name": name, "version": field_in(path, "version") or "", "description": description or ""}
