# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The steps of the role k3s_install that run on the controller.

They handle secrets, so their tasks have `no_log`. The steps themselves print what the user must see, and a later task
shows a refusal.
"""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.cluster.auth import kubeconfig_files
from ..module_utils.cluster.auth.kubeconfig_edit import Kubeconfig, edit_file
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.files import to_yaml
from ..module_utils.k3s.layout import KUBECONFIG, REGISTRIES, REMOTE_KUBECONFIG, Layout
from ..module_utils.k3s.preparation import CMDLINE_PATHS, NEXT_CMDLINE
from ..module_utils.k3s.releases import Assets
from ..module_utils.k3s.schema import ChannelRequest, FactsRequest, KubeconfigRequest
from ..module_utils.libraries import yaml
from ..module_utils.options import validated
from ..module_utils.task import Result, failed
from ..module_utils.text import mask
from ..plugin_utils import compat
from ..plugin_utils.arguments import as_plain_data
from ..plugin_utils.controller_files import ControllerFiles
from ..plugin_utils.k3s import archives, kubeconfig, restore, rotation, settings, sources
from ..plugin_utils.k3s.backup import ArchivePlan
from ..plugin_utils.k3s.hosts import Host
from ..plugin_utils.k3s.plan import ClusterPlan, plan_backup, plan_for, refuse, variables_to_keep
from ..plugin_utils.k3s.report import report_of
from ..plugin_utils.k3s.settings import HostSettings
from ..plugin_utils.k3s.topology import Cluster


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> Result:
        """Run the step that the argument `step` names. A failure is also printed, since `no_log` would hide it."""
        self._variables = task_vars or {}
        super().run(tmp, self._variables)
        self._arguments = as_plain_data(self._task.args)
        steps = {
            "facts": self._facts,
            "plan": self._plan,
            "archive": self._archive,
            "kubeconfig": self._kubeconfig,
            "report": self._report,
        }
        try:
            return steps[self._arguments["step"]]()
        except Failure as failure:
            return self._failed(failure.reason, failure.msg)
        except OSError as error:
            return self._failed("HostError", f"On the controller: {error}.")
        except AnsibleError as error:
            # Such as a failure to connect or to become root.
            self._failed("HostError", error.message)
            raise

    def _on_host(self, step: str, request: Mapping[str, object]) -> Result:
        arguments = {"step": step, "plan": request}
        return dict(self._execute_module("windlass.cluster._k3s_host", arguments, task_vars=self._variables))

    def _require_on_host(self, step: str, request: Mapping[str, object]) -> Result:
        result = self._on_host(step, request)
        if result.get("failed"):
            raise Failure(result.get("reason", "HostError"), result["msg"])
        return result

    def _show(self, text: str) -> None:
        # On stdout it would corrupt the JSON callback's output.
        self._display.display(text, stderr=True)

    def _failed(self, reason: str, msg: str) -> Result:
        self._display.error(mask(f"{self._variables['inventory_hostname']}: {msg}"), wrap_text=False)
        return failed(reason, msg)

    def _facts(self) -> Result:
        """Return this host's settings and facts, or a `problem` that says why they are missing."""
        run = {"run": compat.task_id(self._task)}
        warnings: list[str] = []
        try:
            checked = self._settings(warnings.append)
            request = _facts_request(checked)
            request["for_archive"] = self._operation in ("backup", "rotate")
            if self._operation == "restore":
                server, path = sources.server_and_path(self._role_variables("restore"))
                request["backup"] = path if server == self._variables["inventory_hostname"] else ""
        except Failure as failure:
            return {**run, "problem": failure.msg}
        found = self._on_host("facts", request)
        if "reason" in found:
            return {**run, "problem": found["msg"]}
        if "facts" not in found:
            return self._failed("HostError", f"{found['msg']} {found.get('module_stderr', '')}".strip())
        # Not under `warnings`, which Ansible would take out of the result.
        return {**run, "settings": checked, "facts": found["facts"], "notes": warnings}

    @property
    def _operation(self) -> str:
        return str(self._variables["_k3s_install_operation"])

    @cached_property
    def _options(self) -> dict[str, Any]:
        """The argument specs of the variables of all the role's entry points."""
        spec = yaml.safe_load(Path(self._variables["role_path"], "meta/argument_specs.yml").read_text())
        return {name: option for entry in spec["argument_specs"].values() for name, option in entry["options"].items()}

    def _role_variables(self, operation: str) -> dict[str, Any]:
        """Return the validated variables that start with `k3s_<operation>_`, keyed without that prefix."""
        prefix, variables = f"k3s_{operation}_", self._variables
        options = {name: option for name, option in self._options.items() if name.startswith(prefix)}
        values = {name: as_plain_data(self._templar.template(variables[name])) for name in options if name in variables}
        # Ansible checks a role's variables but does not convert them, and an AWX survey's values arrive as text.
        converted = validated("The role's variables", options, {k: v for k, v in values.items() if v is not None})
        return {name.removeprefix(prefix): value for name, value in converted.items()}

    def _settings(self, warn: Callable[[str], None]) -> HostSettings:
        variables = self._variables
        names = [str(name) for name in variables if name != "k3s_install_result"]
        settings.check_names(names, self._options, self._operation)
        given = self._role_variables("install")
        given["is_controller"] = self._connection.transport == "local"
        is_alone = len(variables["ansible_play_hosts_all"]) == 1
        role = settings.role_of(variables["inventory_hostname"], variables["groups"], given, is_alone)
        # With the collection's own playbooks, the inventory's folder is the only folder that belongs to the user.
        folders = [*self._task.get_search_path(), *filter(None, [variables.get("inventory_dir")])]
        files = ControllerFiles(self._loader, self._templar, variables, folders, local=True)
        return settings.validate(given, role, files, warn)

    def _plan(self) -> Result:
        """Return the ClusterPlan with its report, or a `refusal` that says why the role will not go on."""
        self._channels: dict[tuple[str, str], str] = {}
        cluster = Cluster([], [])
        try:
            if self._task.get_play().strategy.rpartition(".")[2] in ("free", "host_pinned"):
                refuse(["The role restarts hosts in turn, which needs the strategy linear."])
            if self._operation != "install" and self._task.get_play().serial:
                refuse([f"k3s_{self._operation} needs all hosts at once, and orders them itself. Leave out serial."])
            cluster = self._cluster()
            plan, question = self._plan_for(cluster)
        except Failure as failure:
            for text in variables_to_keep(cluster) if self._operation != "backup" else ():
                self._show(text)
            return {"refusal": mask(failure.msg)}
        for name, own in plan["hosts"].items():
            self._show(f"[{name}] {own['summary']}")
        if question:
            return {"refusal": f"Nothing was changed.\n{question}"}
        busy = [name for batch in plan["batches"] for name in batch]
        # Check mode stops nothing, so the order would only add lines.
        batches = [busy] if busy and self._task.check_mode else plan["batches"]
        return {**plan, "batches": batches, "report": report_of(cluster, plan, self._task.check_mode, self._task.diff)}

    def _report(self) -> Result:
        """Return what the role has done, without secrets. This is the only step whose task has no `no_log`."""
        report = self._arguments["report"]
        for host in self._arguments["new_kubeconfigs"]:
            report["targets"][0].setdefault("update", []).append({"name": f"the kubeconfig from {host}"})
        return {"changed": False, "plan": report}

    def _plan_for(self, cluster: Cluster) -> tuple[ClusterPlan, str | None]:
        """Return the plan of the role's operation, and the question that the user has yet to confirm, if any."""
        warn = self._display.warning
        if self._operation == "install":
            return plan_for(cluster, self._resolve_channel, warn), None
        if self._operation == "backup":
            return plan_backup(cluster, self._backup_settings(), warn), None
        if self._operation == "rotate":
            given = self._role_variables("rotate")
            return rotation.plan_for(
                cluster, given["what"], self._backup_settings() if given["backup"] else None, warn
            ), None
        given = self._role_variables("restore")
        source = sources.source_from_variables(
            given, cluster, self._role_variables("backup")["dir"], self._loader.get_real_file
        )
        plan = restore.plan_for(cluster, source, warn)
        if given["confirm"] or self._task.check_mode:
            self._show(source.what_is_lost)
            return plan, None
        return plan, f"This stops every server. {source.what_is_lost}\nTo go ahead, add -e k3s_restore_confirm=true."

    def _backup_settings(self) -> dict[str, Any]:
        if "awx_job_id" in self._variables and "k3s_backup_dir" not in self._variables:
            raise InvalidArguments("A job's own files end with it. Set k3s_backup_dir to a volume that outlives it.")
        return self._role_variables("backup")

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
            [name for name in arguments["agents"] if name not in in_run],
        )

    def _resolve_channel(self, host: Host) -> str:
        """Return the k3s version of the host's channel. The host asks, since it is the hosts that download k3s."""
        given = host.settings
        url, channel = key = given["channel_url"], given["channel"]
        if key not in self._channels:
            request = ChannelRequest(channel=channel, channel_url=url, proxy=given["proxy"], no_proxy=given["no_proxy"])
            result = self._on_host("channel", request)
            if "version" not in result:
                refuse([result["msg"]])
            self._channels[key] = str(result["version"])
        return self._channels[key]

    def _archive(self) -> Result:
        """Fetch this server's datastore into an archive on the controller, and prune the older ones."""
        plan: ArchivePlan = self._arguments["archive"]
        if not self._task.check_mode:
            path = archives.make(plan, self._require_on_host)
            size = f"{path.stat().st_size / 1e6:.1f} MB"
            self._show(f"[{plan['snapshot']['host']}] Archive: {path} on the controller, {size}. {archives.CAUTION}")
            for old in archives.outdated(plan, path):
                old.unlink(missing_ok=True)
        return {"changed": True}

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
            written = self._require_on_host("kubeconfig", request)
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
    paths = [settings.SYSCTL_FILE, settings.MODULES_FILE, *CMDLINE_PATHS, NEXT_CMDLINE]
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
        "folders": [str(options[name]) for name in ["etcd-snapshot-dir"] if name in options],
    }
