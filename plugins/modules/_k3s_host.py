#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _k3s_host
short_description: Run one step of the role k3s_install on a host
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - This module is private to the role C(k3s_install), and may change without notice.
  - The host needs only Python and systemd.
options:
  step:
    description: The step to run.
    type: str
    required: true
    choices:
      [facts, channel, kubeconfig, take_snapshot, read, prune_snapshots, prepare, stage, prepare_host, snapshot,
       check_quorum, drain, update_node, install, wait_for_service, wait_for_node, fail_with_log, stop, take_out,
       uninstall, record_rotation, rotate_token, write_ahead, stop_for_restore,
       update_restored_nodes, finish_restore]
  plan:
    description: The host's part of the plan. For a step that the role's action plugin runs, the arguments of that step.
    type: dict
    required: true
  previous:
    description: The result of the previous step.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Use the role instead of this module
  ansible.builtin.import_role:
    name: windlass.cluster.k3s_install
"""

RETURN = ""

import base64
import contextlib
import os
import zlib
from collections.abc import Callable
from typing import Any, cast

from ..module_utils.errors import Failure
from ..module_utils.http.retry import Deadline
from ..module_utils.k3s import (
    departures,
    facts,
    install,
    migration,
    releases,
    restore,
    service,
    snapshots,
    system,
    uninstall,
)
from ..module_utils.k3s.layout import NODE_DIR, REMOTE_KUBECONFIG, Layout
from ..module_utils.k3s.nodes import K3sServer, this_machine
from ..module_utils.k3s.schema import (
    ChannelRequest,
    Delegate,
    FactsRequest,
    HostPlan,
    KubeconfigRequest,
    PruneRequest,
    ReadRequest,
    RestorePlan,
    SnapshotRequest,
)
from ..module_utils.k3s.supervisor import K3sSupervisor
from ..module_utils.options import CREDENTIAL
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import hide, join_some

# The step `read` returns a file in chunks of this size. To fetch a file that only root can read, Ansible itself would
# hold all of it in memory, several times.
READ_BYTES = 32 * 2**20


def _facts(_task: Task, request: FactsRequest) -> Result:
    return {"facts": facts.gather(request)}


def _channel(_task: Task, request: ChannelRequest) -> Result:
    releases.use_proxy(request["proxy"], request["no_proxy"], request["channel_url"])
    return {"version": releases.resolve_channel(request["channel_url"], request["channel"])}


def _kubeconfig(task: Task, request: KubeconfigRequest) -> Result:
    content = base64.b64decode(request["content"])
    is_same = system.read_text(REMOTE_KUBECONFIG) == content.decode().strip()
    changed = not is_same or os.stat(REMOTE_KUBECONFIG).st_mode & 0o777 != 0o600
    if changed and not task.check_mode:
        system.write(REMOTE_KUBECONFIG, content, 0o600)
    return {"changed": changed, "path": REMOTE_KUBECONFIG}


def _take_snapshot(_task: Task, request: SnapshotRequest) -> Result:
    return {"path": snapshots.take(request)}


def _read(_task: Task, request: ReadRequest) -> Result:
    with open(request["path"], "rb") as file:
        file.seek(request["offset"])
        content = file.read(READ_BYTES)
    return {"content": base64.b64encode(zlib.compress(content, 1)).decode(), "is_last": len(content) < READ_BYTES}


def _prune_snapshots(task: Task, request: PruneRequest) -> Result:
    snapshots.prune(request, request["path"], task.warn)
    return {}


def _snapshot(task: Task, plan: HostPlan) -> Result:
    if plan.snapshot and not task.check_mode:
        try:
            path = snapshots.take(plan.snapshot)
        except Failure as failure:
            advice = "Nothing was restarted. To go on without a way back, set k3s_install_snapshot: false."
            raise Failure(failure.reason, f"{failure.msg} {advice}") from None
        task.partial_result = {"changed": True, "path": path}
        snapshots.prune(plan.snapshot, path, task.warn)
    return {"changed": True}


def _check_quorum(task: Task, plan: HostPlan) -> Result:
    if not task.check_mode:
        K3sSupervisor(plan.layout).wait_until_safe_to_stop(Deadline(plan.timeout))
    return {}


def _take_out(task: Task, plan: HostPlan) -> Result:
    task.note_change()
    for departure in () if task.check_mode else plan.departures:
        departures.carry_out(_server(plan.departures_server), departure, Deadline(plan.timeout), task.warn)
    return {}


def _stage(task: Task, plan: HostPlan) -> Result:
    download = plan.binary if plan.binary and plan.binary["url"] else None
    if not task.check_mode:
        install.stage(plan)
    elif download:
        install.published_checksum(plan, download)
    return {"changed": bool(download)}


def _prepare_host(task: Task, plan: HostPlan) -> Result:
    task.partial_result["changed"] = True
    if not task.check_mode:
        install.prepare_host(plan, task.warn)
    return {}


def _update_node(task: Task, plan: HostPlan) -> Result:
    task.partial_result["changed"] = True
    if plan.labels_and_taints and not task.check_mode:
        server, name = _server(plan.api_server), str(plan.node)
        server.update(name, server.node(name), plan.labels_and_taints)
    return {}


def _install(task: Task, plan: HostPlan) -> Result:
    task.partial_result = {"changed": True, "msg": plan.summary, **({"diff": plan.diff} if task.diff_mode else {})}
    if not task.check_mode:
        with restore.restore_lock(plan) if plan.restore else contextlib.nullcontext():
            install.install(plan)
    return {}


def _wait_for_service(task: Task, plan: HostPlan) -> Result:
    deadline = Deadline(plan.timeout)
    try:
        service.wait_until_active(plan.layout.service, deadline, bool(plan.joins) and plan.layout.role == "server")
        if plan.migrates:
            migration.verify(plan, deadline)
    except Failure as failure:
        raise _with_log_and_advice(failure, plan) from None
    node = plan.node
    if node and plan.node_prefix:
        node = f"{plan.node_prefix}-{system.read_text(f'{NODE_DIR}/id')}"
    boot_id = this_machine()["boot_id"] if plan.reboot or plan.restore else None
    return {"node": node, "boot_id": boot_id, "remaining": deadline.remaining}


def _wait_for_node(task: Task, plan: HostPlan) -> Result:
    """Wait on a server until the host's Node is ready.

    A failure is returned as `problem` and not raised, because the next step runs on the host that has the log.
    """
    started, server = task.params["previous"], _server(plan.api_server)
    deadline = Deadline(started["remaining"])
    try:
        return {"changed": server.wait_until_ready(started["node"], started["boot_id"], plan, deadline)}
    except Failure as failure:
        return {"problem": failure.msg}


def _fail_with_log(task: Task, plan: HostPlan) -> Result:
    raise _with_log_and_advice(Failure("Timeout", task.params["previous"]["problem"]), plan)


def _with_log_and_advice(failure: Failure, plan: HostPlan) -> Failure:
    failure = service.with_log(failure, plan.layout.service, plan.joins)
    undone = migration.fall_back_to_sqlite(plan) if plan.migrates else ""
    return Failure(failure.reason, f"{failure.msg}{undone}\n{plan.advice}".strip(), changed=bool(undone))


def _uninstall(task: Task, plan: HostPlan) -> Result:
    task.partial_result = {"changed": True, "msg": plan.summary}
    if not task.check_mode and (kept_mounts := uninstall.remove(plan, task.warn)):
        task.warn(f"These are mount points, so what is on them stays: {join_some(kept_mounts)}.")
    return {}


def _server(delegate: Delegate | None) -> K3sServer:
    """Return the server that this step was delegated to. The role skips the step if the plan names no server."""
    return K3sServer(Layout(**cast(Delegate, delegate)["layout"]))


def _changing_step(do: Callable[[HostPlan], None]) -> Callable[[Task, HostPlan], Result]:
    def step(task: Task, plan: HostPlan) -> Result:
        task.partial_result["changed"] = True
        if not task.check_mode:
            do(plan)
        return {}

    return step


def _restore_step(do: Callable[[HostPlan, RestorePlan], None]) -> Callable[[Task, HostPlan], Result]:
    return _changing_step(lambda plan: do(plan, cast(RestorePlan, plan.restore)))


REQUEST_STEPS: dict[str, Callable[[Task, Any], Result]] = {
    "facts": _facts,
    "channel": _channel,
    "kubeconfig": _kubeconfig,
    "take_snapshot": _take_snapshot,
    "read": _read,
    "prune_snapshots": _prune_snapshots,
}
PLAN_STEPS = {
    "prepare": _changing_step(install.prepare),
    "stage": _stage,
    "prepare_host": _prepare_host,
    "snapshot": _snapshot,
    "check_quorum": _check_quorum,
    "drain": _changing_step(lambda plan: _server(plan.api_server).drain(str(plan.node), plan.timeout)),
    "update_node": _update_node,
    "install": _install,
    "wait_for_service": _wait_for_service,
    "wait_for_node": _wait_for_node,
    "fail_with_log": _fail_with_log,
    "stop": _changing_step(lambda plan: service.stop(plan.layout.service)),
    "take_out": _take_out,
    "uninstall": _uninstall,
    "record_rotation": _changing_step(install.record_rotation),
    "rotate_token": _changing_step(
        lambda plan: K3sSupervisor(plan.layout).rotate_token(str(plan.new_token), Deadline(plan.timeout))
    ),
    "write_ahead": _changing_step(install.write_ahead),
    "stop_for_restore": _restore_step(restore.stop),
    "update_restored_nodes": _restore_step(restore.update_nodes),
    "finish_restore": _restore_step(restore.finish),
}
OPTIONS = {
    "step": {"type": "str", "required": True, "choices": [*REQUEST_STEPS, *PLAN_STEPS]},
    "plan": {"type": "dict", "required": True, **CREDENTIAL},
    "previous": {"type": "dict", "default": {}, **CREDENTIAL},
}


def run(task: Task) -> Result:
    """Run the step that `step` names. An OSError becomes the failure HostError."""
    step = task.params["step"]
    try:
        if step in REQUEST_STEPS:
            return REQUEST_STEPS[step](task, task.params["plan"])
        plan = HostPlan.from_dict(task.params["plan"])
        hide(plan.secrets)
        return PLAN_STEPS[step](task, plan)
    except OSError as error:
        raise Failure("HostError", f"{error.strerror}: {error.filename}." if error.filename else str(error)) from None


MODULE = Module(run, OPTIONS, libraries=())


if __name__ == "__main__":
    MODULE.main()
