#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _k3s_host
short_description: Take one step of the role k3s_install on a host
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Private to the role, and free to change. It needs only Python and systemd.
options:
  step:
    description: What to do.
    type: str
    required: true
    choices:
      [facts, channel, prepare, stage, snapshot, drain, install, wait_for_service, wait_for_node, fail_with_log,
       kubeconfig, stop, delete_node, uninstall]
  plan:
    description: The host's part of the plan.
    type: dict
    required: true
  previous:
    description: The result of the step before.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Use the role instead
  ansible.builtin.import_role:
    name: windlass.cluster.k3s_install
"""

RETURN = ""

import base64
import os
from collections.abc import Callable

from ..module_utils.errors import Failure
from ..module_utils.http.retry import Deadline
from ..module_utils.k3s import facts, install, releases, service, system, uninstall
from ..module_utils.k3s.install import Plan
from ..module_utils.k3s.layout import NODE_DIR, REMOTE_KUBECONFIG, Layout
from ..module_utils.k3s.nodes import K3sServer
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import some


def _facts(_task: Task, plan: Plan) -> Result:
    return {"facts": facts.gather(Layout(**plan["layout"]), plan.get("paths", []))}


def _channel(_task: Task, plan: Plan) -> Result:
    releases.use_proxy(plan["proxy"], plan["no_proxy"], plan["channel_url"])
    return {"version": releases.resolve_channel(plan["channel_url"], plan["channel"])}


def _stage(task: Task, plan: Plan) -> Result:
    if not task.check_mode:
        install.stage(plan)
    elif plan["binary"] and plan["binary"]["url"]:
        install.published_checksum(plan)
    return {"changed": bool(plan["binary"] and plan["binary"]["url"])}


def _install(task: Task, plan: Plan) -> Result:
    task.partial_result = {
        "changed": True,
        "msg": plan["summary"],
        **({"diff": plan["diff"]} if task.diff_mode else {}),
    }
    if not task.check_mode:
        install.install(plan)
    return {}


def _wait_for_service(task: Task, plan: Plan) -> Result:
    name, deadline = Layout(**plan["layout"]).service, Deadline(plan["timeout"])
    try:
        service.wait_until_active(name, deadline)
    except Failure as failure:
        raise service.with_log(failure, name, task.secrets) from None
    node = plan["node"]
    if node and plan["with_node_id"]:
        node = f"{plan['with_node_id']}-{system.read_text(f'{NODE_DIR}/id')}"
    return {"node": node, "remaining": deadline.remaining}


def _wait_for_node(task: Task, plan: Plan) -> Result:
    """Wait, on a server, for the Node. A problem is returned for the next step, which runs where the log is."""
    started = task.params["previous"]
    deadline = Deadline(started["remaining"])
    try:
        return {
            "changed": _server(plan).wait_until_ready(started["node"], plan["version"], plan["needs_network"], deadline)
        }
    except Failure as failure:
        return {"problem": failure.msg}


def _fail_with_log(task: Task, plan: Plan) -> Result:
    failure = Failure("Timeout", task.params["previous"]["problem"])
    raise service.with_log(failure, Layout(**plan["layout"]).service, task.secrets)


def _kubeconfig(task: Task, plan: Plan) -> Result:
    content = base64.b64decode(plan["content"])
    is_same = system.read_text(REMOTE_KUBECONFIG) == content.decode().strip()
    changed = not is_same or os.stat(REMOTE_KUBECONFIG).st_mode & 0o777 != 0o600
    if changed and not task.check_mode:
        system.write(REMOTE_KUBECONFIG, content, 0o600)
    return {"changed": changed, "path": REMOTE_KUBECONFIG}


def _uninstall(task: Task, plan: Plan) -> Result:
    task.partial_result = {"changed": True, "msg": plan["summary"]}
    if not task.check_mode and (kept_mounts := uninstall.remove(Layout(**plan["layout"]))):
        task.warn(f"These are mount points, so what is on them stays: {some(kept_mounts)}.")
    return {}


def _server(plan: Plan, key: str = "api_server") -> K3sServer:
    return K3sServer(Layout(**plan[key]["layout"]))


def _change(do: Callable[[Plan], None]) -> Callable[[Task, Plan], Result]:
    def step(task: Task, plan: Plan) -> Result:
        task.partial_result["changed"] = True
        if not task.check_mode:
            do(plan)
        return {}

    return step


STEPS = {
    "facts": _facts,
    "channel": _channel,
    "prepare": _change(install.prepare),
    "stage": _stage,
    "snapshot": _change(lambda plan: _server(plan, "snapshot_server").snapshot(plan["timeout"])),
    "drain": _change(lambda plan: _server(plan).drain(plan["node"], plan["timeout"])),
    "install": _install,
    "wait_for_service": _wait_for_service,
    "wait_for_node": _wait_for_node,
    "fail_with_log": _fail_with_log,
    "kubeconfig": _kubeconfig,
    "stop": _change(lambda plan: service.stop(Layout(**plan["layout"]).service)),
    "delete_node": _change(lambda plan: _server(plan).delete(plan["node"], Deadline(plan["timeout"]))),
    "uninstall": _uninstall,
}
OPTIONS = {
    "step": {"type": "str", "required": True, "choices": list(STEPS)},
    "plan": {"type": "dict", "required": True},
    "previous": {"type": "dict", "default": {}},
}


def run(task: Task) -> Result:
    plan = task.params["plan"]
    task.secrets.update(plan.get("secrets", []))
    try:
        return STEPS[task.params["step"]](task, plan)
    except OSError as error:
        raise Failure("HostError", f"{error.strerror}: {error.filename}." if error.filename else str(error)) from None


MODULE = Module(run, OPTIONS, libraries=())


if __name__ == "__main__":
    MODULE.main()
