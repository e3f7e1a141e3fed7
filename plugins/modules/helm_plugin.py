#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_plugin
short_description: Install, update or uninstall a Helm plugin
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Installs, updates or uninstalls a Helm plugin on the host that runs the task.
  - A plugin that is already installed is updated only with O(state=latest).
extends_documentation_fragment:
  - windlass.cluster.helm
  - windlass.cluster.helm.ignored
  - windlass.cluster.helm.ignored_login
attributes:
  check_mode:
    description:
      - Downloads nothing, so it recognises a plugin from a URL only by the name of its installed folder or by
        O(plugin_name).
    details: With O(state=latest), check mode always predicts a change.
    support: partial
  diff_mode: {description: Shows no diff., support: none}
options:
  state:
    description: V(present) installs the plugin, V(latest) updates an installed plugin, and V(absent) uninstalls it.
    type: str
    choices: [absent, present, latest]
    default: present
  plugin_path:
    description: The folder, archive or URL to install the plugin from. Required with O(state=present).
    type: path
  plugin_name:
    description: The name of the plugin. Required with O(state=latest) and O(state=absent).
    type: str
  plugin_version:
    description: The version of the plugin to install from a repository. Defaults to the newest.
    type: str
  verify:
    description: With Helm 4, verify the plugin's signature.
    type: bool
    default: true
  keyring:
    description: The keyring with the public keys that verify the plugin's signature. Needs Helm 4.
    type: path
"""

EXAMPLES = r"""
- name: Install a plugin from a folder
  windlass.cluster.helm_plugin:
    plugin_path: "{{ playbook_dir }}/files/hello"

- name: Uninstall a plugin
  windlass.cluster.helm_plugin:
    plugin_name: hello
    state: absent
"""

RETURN = r"""
command:
  description: The Helm command line. It is also returned if the command was not needed, or check mode skipped it.
  returned: unless the task fails before it has a command
  type: str
rc: {description: Helm's exit code., returned: with RV(command), type: int}
stdout: {description: Helm's standard output., returned: with RV(command), type: str}
stdout_lines: {description: The lines of RV(stdout)., returned: with RV(command), type: list, elements: str}
stderr: {description: Helm's standard error., returned: with RV(command), type: str}
stderr_lines: {description: The lines of RV(stderr)., returned: with RV(command), type: list, elements: str}
"""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..module_utils import options
from ..module_utils.errors import Failure
from ..module_utils.helm import plugins
from ..module_utils.helm.files import field_in, files_in
from ..module_utils.helm.runner import Helm, flags
from ..module_utils.plan import Action
from ..module_utils.task import NO_OUTPUT, Module, Result, Task
from ..module_utils.text import join_some

OPTIONS: dict[str, Any] = {
    **options.HELM_GROUP,
    "state": {"type": "str", "default": "present", "choices": ["absent", "present", "latest"]},
    "plugin_path": {"type": "path"},
    "plugin_name": {"type": "str"},
    "plugin_version": {"type": "str"},
    "verify": {"type": "bool", "default": True},
    "keyring": {"type": "path"},
}
RULES: dict[str, Any] = {
    "required_if": [
        ("state", "present", ["plugin_path"]),
        *(("state", state, ["plugin_name"]) for state in ("absent", "latest")),
    ]
}


_EFFECTS: dict[str, Action] = {"present": "create", "latest": "update", "absent": "delete"}


def run(task: Task) -> Result:
    """Install, update or uninstall the plugin, and add the outcome to the plan."""
    params, result = task.params, _reconcile(task)
    name = params["plugin_name"] or Path(urlsplit(params["plugin_path"]).path).name
    task.plan.host.add_outcome(result["changed"], _EFFECTS[params["state"]], f"Helm plugin {name}")
    return result


def _reconcile(task: Task) -> Result:
    params, helm, name = task.params, Helm(task), task.params["plugin_name"]
    with helm.lock(plugins.PLUGINS, shared=task.check_mode):
        installed = plugins.installed(helm)
        if params["state"] == "present":
            return _install(task, helm, installed)
        verb = "update" if params["state"] == "latest" else "uninstall"
        arguments = ["plugin", verb, "--", name]
        if name not in installed and verb == "update":
            raise Failure(
                "NotFound", f"The plugin {name} is not installed. Helm has: {join_some(list(installed)) or 'none'}."
            )
        if task.check_mode or name not in installed:
            return {"changed": name in installed, **helm.result_without_run(arguments)}
        before = _fingerprint(installed[name])
        output = helm.run(f"{verb} the plugin {name}", arguments)
        return {"changed": before != _fingerprint(installed[name]), **helm.result(output)}


def _install(task: Task, helm: Helm, installed: dict[str, Path]) -> Result:
    params, source = task.params, task.params["plugin_path"]
    if params["keyring"]:
        helm.require((4, 0), "keyring")
    given = {"verify": str(params["verify"]).lower(), "keyring": params["keyring"]} if helm.version >= (4,) else {}
    arguments = ["plugin", "install", *flags({**given, "version": params["plugin_version"]}), "--", source]
    # Helm names a plugin's folder after the end of its URL.
    by_folder = {folder.name: name for name, folder in installed.items()}
    name = params["plugin_name"] or field_in(Path(source, "plugin.yaml"), "name") or by_folder.get(Path(source).name)
    if name in installed:
        version = plugins.describe(name, installed[name])["version"]
        if (params["plugin_version"] or version).lstrip("v") != version.lstrip("v"):
            task.warn(f"The plugin {name} stays at {version}. For another version, uninstall it first.")
    if task.check_mode or name in installed:
        return {"changed": name not in installed, **helm.result_without_run(arguments)}
    output = helm.attempt(arguments)
    if output.rc and "plugin already exists" not in output.stderr:
        raise helm.failure(f"install the plugin {source}", output)
    return {"changed": not output.rc, **helm.result(output), "rc": 0}


def _fingerprint(folder: Path) -> dict[Path, int]:
    return {name: hash((folder / name).read_bytes()) for name in files_in(folder) if name.parts[0] != ".git"}


MODULE = Module(run, OPTIONS, RULES, libraries=("yaml",), on_failure=NO_OUTPUT)


if __name__ == "__main__":
    MODULE.main()
