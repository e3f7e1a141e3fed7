# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The steps of the role k3s_install that run on the controller.

They handle secrets, so their tasks are hidden. They print what the user must see, and a later task shows a refusal.
"""

from __future__ import annotations

import base64
import difflib
import os
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.cluster.auth import kubeconfig_files
from ..module_utils.cluster.auth.kubeconfig_edit import Kubeconfig, edit_file
from ..module_utils.errors import Failure
from ..module_utils.files import to_yaml
from ..module_utils.k3s.layout import KUBECONFIG, REGISTRIES, REMOTE_KUBECONFIG, Layout
from ..module_utils.k3s.preparation import CMDLINE_PATHS
from ..module_utils.k3s.releases import Assets
from ..module_utils.k3s.schema import ChannelRequest, FactsRequest, KubeconfigRequest
from ..module_utils.libraries import yaml
from ..module_utils.options import validated
from ..module_utils.task import Result, failed
from ..module_utils.text import mask
from ..plugin_utils import compat
from ..plugin_utils.arguments import as_plain_data
from ..plugin_utils.controller_files import ControllerFiles
from ..plugin_utils.k3s import kubeconfig, settings
from ..plugin_utils.k3s.hosts import Host
from ..plugin_utils.k3s.plan import plan_for, refuse, variables_to_keep
from ..plugin_utils.k3s.settings import HostSettings
from ..plugin_utils.k3s.topology import Cluster

PREFIX = "k3s_install_"


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> Result:
        self._variables = task_vars or {}
        super().run(tmp, self._variables)
        self._arguments = as_plain_data(self._task.args)
        steps = {"facts": self._facts, "plan": self._plan, "kubeconfig": self._kubeconfig}
        try:
            return steps[self._arguments["step"]]()
        except Failure as failure:
            return self._failed(failure.reason, failure.msg)
        except AnsibleError as error:
            # Such as a failure to connect or to become root.
            self._failed("HostError", error.message)
            raise

    def _on_host(self, step: str, request: Mapping[str, object]) -> Result:
        arguments = {"step": step, "plan": request}
        return dict(self._execute_module("windlass.cluster._k3s_host", arguments, task_vars=self._variables))

    def _show(self, text: str) -> None:
        # On stdout it would corrupt the JSON callback's output.
        self._display.display(text, stderr=True)

    def _failed(self, reason: str, msg: str) -> Result:
        self._display.error(mask(f"{self._variables['inventory_hostname']}: {msg}"), wrap_text=False)
        return failed(reason, msg)

    def _facts(self) -> Result:
        """One host's settings and facts, or its `problem`."""
        run = {"run": compat.task_id(self._task)}
        warnings: list[str] = []
        try:
            checked = self._settings(warnings.append)
        except Failure as failure:
            return {**run, "problem": failure.msg}
        found = self._on_host("facts", _facts_request(checked))
        if "reason" in found:
            return {**run, "problem": found["msg"]}
        if "facts" not in found:
            return self._failed("HostError", f"{found['msg']} {found.get('module_stderr', '')}".strip())
        # Not under `warnings`, which Ansible would take out of the result.
        return {**run, "settings": checked, "facts": found["facts"], "notes": warnings}

    def _settings(self, warn: Callable[[str], None]) -> HostSettings:
        variables = self._variables
        spec = yaml.safe_load(Path(variables["role_path"], "meta/argument_specs.yml").read_text())
        options = spec["argument_specs"]["main"]["options"]
        for name in sorted(name for name in variables if str(name).startswith(PREFIX) and name not in options):
            guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, options, 1, 0.85))
            warn(f"The role k3s_install has no variable {name}, and ignores it.{guess}")
        values = {name: as_plain_data(self._templar.template(variables[name])) for name in options}
        # Ansible checks a role's variables but does not convert them, and an AWX survey's values arrive as text.
        converted = validated("The role's variables", options, {k: v for k, v in values.items() if v is not None})
        given = {name.removeprefix(PREFIX): value for name, value in converted.items()}
        given["is_controller"] = self._connection.transport == "local"
        is_alone = len(variables["ansible_play_hosts_all"]) == 1
        role = settings.role_of(variables["inventory_hostname"], variables["groups"], given, is_alone)
        # For the collection's own playbooks, the inventory's folder is the only one that is the user's.
        folders = [*self._task.get_search_path(), *filter(None, [variables.get("inventory_dir")])]
        files = ControllerFiles(self._loader, self._templar, variables, folders, local=True)
        return settings.validate(given, role, files, warn)

    def _plan(self) -> Result:
        """The ClusterPlan, or a `refusal`."""
        self._channels: dict[tuple[str, str], str] = {}
        cluster = Cluster([], [])
        try:
            if self._task.get_play().strategy.rpartition(".")[2] in ("free", "host_pinned"):
                refuse(["The role restarts hosts in turn, which needs the strategy linear."])
            cluster = self._cluster()
            plan = plan_for(cluster, self._resolve_channel, self._display.warning)
        except Failure as failure:
            for text in variables_to_keep(cluster):
                self._show(text)
            return {"refusal": mask(failure.msg)}
        for name, own in plan["hosts"].items():
            self._show(f"[{name}] {own['summary'] or 'no k3s. No change.'}")
        busy = [name for batch in plan["batches"] for name in batch]
        # Check mode stops nothing, so the order would only add lines.
        return {**plan, "batches": [busy]} if busy and self._task.check_mode else dict(plan)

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
        """Write a server's kubeconfig for remote use on that server, and merge it into a file on the controller."""
        arguments, check_mode = self._arguments, self._task.check_mode
        read = self._execute_module("ansible.legacy.slurp", {"src": KUBECONFIG}, task_vars=self._variables)
        if "content" not in read and not check_mode:
            raise Failure("HostError", f"k3s has not written {KUBECONFIG}.")
        changed, target = True, arguments["is_first"] and arguments["merge_into"]
        if "content" in read:
            original = kubeconfig_files.parse(base64.b64decode(read["content"]), None)
            remote = kubeconfig.for_remote_use(original, **arguments["settings"])
            request = KubeconfigRequest(content=base64.b64encode(to_yaml(remote).encode()).decode())
            if (written := self._on_host("kubeconfig", request)).get("failed"):
                raise Failure("HostError", written["msg"])
            changed = (bool(target) and _merge_into(target, remote, check_mode)) or written["changed"]
        if arguments["is_first"]:
            place = f"{os.path.expanduser(target)} on the controller" if target else f"{REMOTE_KUBECONFIG} on this host"
            context = f"context {arguments['settings']['context']} for {arguments['settings']['server']}"
            self._show(f"[{self._variables['inventory_hostname']}] Kubeconfig: {place}, {context}.")
        return {"changed": changed}


def _merge_into(target: str, remote: Kubeconfig, check_mode: bool) -> bool:
    path = Path(target).expanduser().resolve()
    edit = edit_file(path, path, lambda existing: kubeconfig.merged(existing, remote, str(path)), check_mode, 0o600)
    return edit.changed


def _facts_request(checked: HostSettings) -> FactsRequest:
    paths = [settings.SYSCTL_FILE, settings.MODULES_FILE, *CMDLINE_PATHS]
    if checked["state"] == "absent":
        return {"layout": checked["layout"], "paths": paths}
    layout, options = Layout(**checked["layout"]), checked["config"]
    bundles = [name for kind in ("amd64", "arm64", "arm") for name in Assets(kind).bundles if checked["airgap_dir"]]
    paths += [
        options.get("private-registry", REGISTRIES),
        *(options[name] for name in ("token-file", "agent-token-file") if name in options),
        *(item.partition("=")[2] for item in options.get("kubelet-arg", []) if item.lstrip("-").startswith("config=")),
        *map(layout.manifest, checked["manifests"]),
        *map(layout.image_bundle, bundles),
        *checked["files"],
    ]
    return {
        "layout": checked["layout"],
        "paths": paths,
        "sysctls": list(checked["sysctls"]),
        "modules": checked["kernel_modules"],
        "reboot": checked["reboot"],
    }
