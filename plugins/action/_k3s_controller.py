# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The steps of the role k3s_install that run on the controller.

Facts and plan hold secrets, so their tasks are hidden. They return their errors, and a later task shows them.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.cluster.auth import kubeconfig_files
from ..module_utils.cluster.auth.kubeconfig_edit import Kubeconfig, edit_file
from ..module_utils.errors import Failure
from ..module_utils.files import to_yaml
from ..module_utils.k3s.layout import KUBECONFIG, REGISTRIES, Layout
from ..module_utils.k3s.releases import Assets
from ..module_utils.k3s.schema import ChannelRequest, FactsRequest, KubeconfigRequest
from ..module_utils.libraries import yaml
from ..module_utils.options import validated
from ..module_utils.task import Result
from ..module_utils.text import mask
from ..plugin_utils import compat
from ..plugin_utils.arguments import as_plain_data
from ..plugin_utils.controller_files import ControllerFiles
from ..plugin_utils.k3s import kubeconfig, settings
from ..plugin_utils.k3s.hosts import Host
from ..plugin_utils.k3s.plan import plan_for, refuse
from ..plugin_utils.k3s.settings import HostSettings
from ..plugin_utils.k3s.topology import Cluster

PREFIX = "k3s_install_"


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> Result:
        self._variables = task_vars or {}
        super().run(tmp, self._variables)
        self._arguments = as_plain_data(self._task.args)
        steps = {"facts": self._facts, "plan": self._plan, "kubeconfig": self._kubeconfig}
        return steps[self._arguments["step"]]()

    def _on_host(self, step: str, request: Mapping[str, object]) -> Result:
        arguments = {"step": step, "plan": request}
        return dict(self._execute_module("windlass.cluster._k3s_host", arguments, task_vars=self._variables))

    def _facts(self) -> Result:
        """One host's settings and facts, or its `problem`."""
        run = {"run": compat.task_id(self._task)}
        warnings: list[str] = []
        try:
            checked = self._settings(warnings.append)
        except Failure as failure:
            return {**run, "problem": failure.msg}
        found = self._on_host("facts", FactsRequest(layout=checked["layout"], paths=_paths_to_read(checked)))
        if "facts" not in found:
            return {**run, "problem": found["msg"]}
        # Not under `warnings`, which Ansible would take out of the result.
        return {**run, "settings": checked, "facts": found["facts"], "notes": warnings}

    def _settings(self, warn: Callable[[str], None]) -> HostSettings:
        variables = self._variables
        spec = yaml.safe_load(Path(variables["role_path"], "meta/argument_specs.yml").read_text())
        options = spec["argument_specs"]["main"]["options"]
        values = {name: as_plain_data(self._templar.template(variables[name])) for name in options}
        # Ansible checks a role's variables but does not convert them, and an AWX survey's values arrive as text.
        converted = validated("The role's variables", options, {k: v for k, v in values.items() if v is not None})
        given = {name.removeprefix(PREFIX): value for name, value in converted.items()}
        is_alone = len(variables["ansible_play_hosts_all"]) == 1
        role = settings.role_of(variables["inventory_hostname"], variables["groups"], given, is_alone)
        # For the collection's own playbooks, the inventory's folder is the only one that is the user's.
        folders = [*self._task.get_search_path(), *filter(None, [variables.get("inventory_dir")])]
        files = ControllerFiles(self._loader, self._templar, variables, folders, local=True)
        return settings.validate(given, role, files, warn)

    def _plan(self) -> Result:
        """The ClusterPlan, or a `refusal`."""
        self._channels: dict[tuple[str, str], str] = {}
        try:
            if self._task.get_play().strategy.rpartition(".")[2] in ("free", "host_pinned"):
                refuse(["The role restarts hosts in turn, which needs the strategy linear."])
            return dict(plan_for(self._cluster(), self._resolve_channel, self._display.warning))
        except Failure as failure:
            return {"refusal": mask(failure.msg)}

    def _cluster(self) -> Cluster:
        variables, arguments = self._variables, self._arguments
        in_run = {name: as_plain_data(variables["hostvars"][name]["_k3s_install_facts"]) for name in arguments["hosts"]}
        others = {result["item"]: result for result in arguments["other_servers"]}
        reached = {name: result for name, result in {**in_run, **others}.items() if not result.get("unreachable")}
        refuse(
            f"{name}: {found.get('problem') or found['msg']}" for name, found in reached.items() if "facts" not in found
        )
        for note in dict.fromkeys(note for result in in_run.values() for note in result["notes"]):
            self._display.warning(note)
        names = dict.fromkeys([*arguments["servers"], *in_run])
        return Cluster(
            [
                Host(name, reached[name]["facts"], reached[name].get("settings", {}))
                for name in names
                if name in reached
            ],
            [name for name in names if name not in reached],
            list(takewhile(lambda name: name not in variables["ansible_play_batch"], variables["ansible_play_hosts"])),
        )

    def _resolve_channel(self, host: Host) -> str:
        """The channel's release. A host asks for it, since the hosts are the ones that must reach the releases."""
        given = host.settings
        url, channel = key = given["channel_url"], given["channel"]
        if key not in self._channels:
            request = ChannelRequest(channel=channel, channel_url=url, proxy=given["proxy"], no_proxy=given["no_proxy"])
            result = self._on_host("channel", request)
            if "version" not in result:
                refuse([result["msg"]])
            self._channels[key] = str(result["version"])
        return self._channels[key]

    def _kubeconfig(self) -> Result:
        """Write a server's kubeconfig for remote use on that server, or merge it into a file on the controller."""
        arguments, check_mode = self._arguments, self._task.check_mode
        if not arguments["original"]:
            return {"changed": check_mode, "failed": not check_mode, "msg": f"k3s has not written {KUBECONFIG}."}
        try:
            original = kubeconfig_files.parse(base64.b64decode(arguments["original"]), None)
            remote = kubeconfig.for_remote_use(original, **arguments["settings"])
            if arguments.get("merge_into"):
                return _merge_into(Path(arguments["merge_into"]).expanduser().resolve(), remote, check_mode)
        except Failure as failure:
            return {"failed": True, "reason": failure.reason, "msg": failure.msg}
        return self._on_host(
            "kubeconfig", KubeconfigRequest(content=base64.b64encode(to_yaml(remote).encode()).decode())
        )


def _merge_into(path: Path, remote: Kubeconfig, check_mode: bool) -> Result:
    edit = edit_file(path, path, lambda existing: kubeconfig.merged(existing, remote, str(path)), check_mode, 0o600)
    return {"changed": edit.changed, "path": str(path), "context": remote["current-context"]}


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
