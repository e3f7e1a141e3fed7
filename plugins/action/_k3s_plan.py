# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Plan the run for all hosts. The plan holds secrets, so the task is hidden and the next one shows a refusal."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.errors import Failure
from ..module_utils.k3s.schema import ChannelRequest
from ..module_utils.text import mask
from ..plugin_utils.arguments import as_plain_data
from ..plugin_utils.k3s.hosts import Host
from ..plugin_utils.k3s.plan import plan_for, refuse
from ..plugin_utils.k3s.topology import Cluster


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        variables = task_vars or {}
        super().run(tmp, variables)
        resolved: dict[tuple[str, str], str] = {}

        def resolve_channel(host: Host) -> str:
            key = host.settings["channel_url"], host.settings["channel"]
            if key not in resolved:
                resolved[key] = self._resolve_channel(host, variables)
            return resolved[key]

        try:
            if self._task.get_play().strategy.rpartition(".")[2] in ("free", "host_pinned"):
                refuse(["The role restarts hosts in turn, which needs the strategy linear."])
            return dict(plan_for(self._cluster(variables), resolve_channel, self._display.warning))
        except Failure as failure:
            return {"refusal": mask(failure.msg)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _cluster(self, variables: dict[str, Any]) -> Cluster:
        arguments = as_plain_data(self._task.args)
        surveys = {
            name: as_plain_data(variables["hostvars"][name]["_k3s_install_facts"]) for name in arguments["hosts"]
        }
        others = {result["item"]: result for result in arguments["other_servers"]}
        reached = {name: survey for name, survey in {**surveys, **others}.items() if not survey.get("unreachable")}
        refuse(
            f"{name}: {found.get('problem') or found['msg']}" for name, found in reached.items() if "facts" not in found
        )
        for note in dict.fromkeys(note for survey in surveys.values() for note in survey["notes"]):
            self._display.warning(note)
        in_order = dict.fromkeys([*arguments["servers"], *surveys])
        return Cluster(
            [
                Host(name, reached[name]["facts"], reached[name].get("settings", {}))
                for name in in_order
                if name in reached
            ],
            [name for name in in_order if name not in reached],
            list(takewhile(lambda name: name not in variables["ansible_play_batch"], variables["ansible_play_hosts"])),
        )

    def _resolve_channel(self, host: Host, variables: dict[str, Any]) -> str:
        """From a host, since the hosts are the ones that must reach the releases."""
        plan = ChannelRequest(
            channel=host.settings["channel"],
            channel_url=host.settings["channel_url"],
            proxy=host.settings["proxy"],
            no_proxy=host.settings["no_proxy"],
        )
        result = self._execute_module(
            "windlass.cluster._k3s_host", {"step": "channel", "plan": plan}, task_vars=variables
        )
        if "version" not in result:
            refuse([result["msg"]])
        return str(result["version"])
