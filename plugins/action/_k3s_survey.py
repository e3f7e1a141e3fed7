# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Gather one host's settings and facts. They hold secrets, so the task is hidden and leaves failing to the plan."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.errors import Failure
from ..module_utils.k3s.layout import REGISTRIES, Layout
from ..module_utils.k3s.releases import Assets
from ..module_utils.libraries import yaml
from ..module_utils.options import validated
from ..plugin_utils.arguments import as_plain_data
from ..plugin_utils.controller_files import ControllerFiles
from ..plugin_utils.k3s import settings
from ..plugin_utils.k3s.settings import HostSettings

PREFIX = "k3s_install_"


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        variables = task_vars or {}
        super().run(tmp, variables)
        return {"run": self._task._uuid, **self._survey(variables)}

    def _survey(self, variables: dict[str, Any]) -> dict[str, Any]:
        warnings: list[str] = []
        try:
            given = self._given(variables)
            is_alone = len(variables["ansible_play_hosts_all"]) == 1
            role = settings.role_of(variables["inventory_hostname"], variables["groups"], given, is_alone)
            # For the collection's own playbooks, the inventory's folder is the only one that is the user's.
            folders = [*self._task.get_search_path(), *filter(None, [variables.get("inventory_dir")])]
            files = ControllerFiles(self._loader, self._templar, variables, folders, local=True)
            checked = settings.validate(given, role, files, warnings.append)
        except Failure as failure:
            return {"problem": failure.msg}
        plan = {"layout": checked["layout"], "paths": _paths_to_read(checked)}
        try:
            found = self._execute_module(
                "windlass.cluster._k3s_host", {"step": "facts", "plan": plan}, task_vars=variables
            )
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        if "facts" not in found:
            return {"problem": found["msg"]}
        return {"settings": checked, "facts": found["facts"], "notes": warnings}

    def _given(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Ansible checks a role's variables but does not convert them, and a survey's values arrive as text."""
        spec = yaml.safe_load(Path(variables["role_path"], "meta/argument_specs.yml").read_text())
        options = spec["argument_specs"]["main"]["options"]
        values = {name: as_plain_data(self._templar.template(variables[name])) for name in options}
        given = validated("The role's variables", options, {k: v for k, v in values.items() if v is not None})
        return {name.removeprefix(PREFIX): value for name, value in given.items()}


def _paths_to_read(checked: HostSettings) -> list[str]:
    if checked["state"] == "absent":
        return []
    layout, options = Layout(**checked["layout"]), checked["config"]
    bundles = [name for kind in ("amd64", "arm64", "arm") for name in Assets(kind).bundles if checked["airgap_dir"]]
    return [
        options.get("private-registry", REGISTRIES),
        *(options[name] for name in ("token-file", "agent-token-file") if name in options),
        *map(layout.manifest, checked["manifests"]),
        *map(layout.image_bundle, bundles),
    ]
