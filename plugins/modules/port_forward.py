#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: port_forward
short_description: Forward a local port to a pod or Service for later tasks
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Forwards a loopback port on the host that runs the task to a pod, as C(kubectl port-forward) does. The task never
    reports a change.
  - The forward lasts until a task with O(state=stopped), or until the Ansible run ends for any reason.
  - Each connection gets its own stream, and the pod is chosen again for each. So a reset or a pod restart ends only the
    connections that were open. While no pod is ready, a new connection waits for up to O(request_timeout).
  - The same task reuses its forward if it runs again, or runs on the same machine for another inventory host.
notes:
  - While the forward is open, every user of the host that runs the task can connect to the port.
  - A connection that fails is reset. The next task for that forward, such as the one that stops it, reports the cause
    in a warning.
  - The task cannot run with C(async), and does not need it.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
attributes:
  check_mode: {description: Forwards as in a real run. A missing pod is only a warning., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  name:
    description:
      - What to forward to. Give a Service or workload, such as V(svc/postgres) or V(deploy/web), to reach one of its
        ready pods.
      - Give the name of a pod to reach that pod even if it is not ready.
    type: str
  namespace:
    description: The namespace of the Service, workload or pod. Defaults to the namespace of the kubeconfig context.
    type: str
  port:
    description:
      - The number or name of the TCP port to forward to. For a Service, give the Service's port and not the target
        port.
      - It can be omitted if only one TCP port is declared.
    type: str
  local_port:
    description: The local port to listen on. By default a free port is chosen.
    type: int
  state:
    description:
      - V(started) opens the forward. V(stopped) closes the forwards of this Ansible run that match whichever of
        O(name), O(port) and O(local_port) you give.
    type: str
    choices: [started, stopped]
    default: started
  _run_id:
    description: Internal. The collection sets it to tell the forwards of one Ansible run from those of another.
    type: str
"""

EXAMPLES = r"""
- name: Forward a free local port to a Deployment
  windlass.cluster.port_forward:
    namespace: shop
    name: deploy/web
    port: 8080
  register: web

- name: Show the URL that later tasks can connect to
  ansible.builtin.debug:
    msg: "http://{{ web.host }}:{{ web.port }}/"

- name: Stop the forward before the run ends
  windlass.cluster.port_forward:
    local_port: "{{ web.port }}"
    state: stopped
"""

RETURN = r"""
host: {description: The local address to connect to., returned: with O(state=started), type: str, sample: 127.0.0.1}
port: {description: The local port to connect to., returned: with O(state=started), type: int}
stopped: {description: The local ports that were closed., returned: with O(state=stopped), type: list, elements: int}
"""

import contextlib
from dataclasses import replace
from typing import Any

from ..module_utils import options
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_session
from ..module_utils.errors import InvalidArguments
from ..module_utils.kube.objects import Ref, describe
from ..module_utils.libraries import FOR_CLUSTERS
from ..module_utils.pods.choose import NoPod, ref_of
from ..module_utils.pods.copy.local import local_errors
from ..module_utils.pods.forward.forwarder import HOST, Forwarder, listen
from ..module_utils.pods.forward.records import Forward, Lease, Record, forwards_of
from ..module_utils.pods.forward.target import choose_endpoint
from ..module_utils.pods.forward.tunnel import check_access
from ..module_utils.run_cache import key_of
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    "name": {"type": "str"},
    "namespace": {"type": "str"},
    "port": {"type": "str"},
    "local_port": {"type": "int"},
    "state": {"type": "str", "choices": ["started", "stopped"], "default": "started"},
    "_run_id": {"type": "str"},
}
_HIGHEST_PORT = 65535
_SECONDS_FOR_OTHER_TASKS = 300


def run(task: Task) -> Result:
    """Check the options, and start a forward or stop the matching ones."""
    params = task.params
    port, local_port = params["port"], params["local_port"]
    if params["name"] is None and (params["state"] == "started" or local_port is None):
        raise InvalidArguments("Give name, such as svc/postgres. To stop a forward, local_port will also do.")
    numbers = [local_port, int(port) if port and port.isdecimal() else None]
    if port == "" or not all(0 < number <= _HIGHEST_PORT for number in numbers if number is not None):
        raise InvalidArguments(f"A port's number is from 1 to {_HIGHEST_PORT}, and its name is not empty.")
    with local_errors():
        return _start(task) if params["state"] == "started" else _stop(task)


def _start(task: Task) -> Result:
    params, session = task.params, open_session(task)
    ref = ref_of(session, params["namespace"], params["name"])
    login = key_of(params["_run_id"], [params[name] for name in options.CONNECTION], task.tunnel and task.tunnel.key)
    spellings = [params["port"]] if params["port"] else []
    try:
        endpoint = choose_endpoint(session, ref, params["port"])
        check_access(session.client, endpoint)
        spellings = endpoint.spellings
    except NoPod as failure:
        if not task.check_mode:
            raise
        task.warn(f"{failure.msg} A real run fails unless an earlier task starts it.")

    wanted = Record(**_target(session, ref), port=spellings, login=login, local_port=params["local_port"] or 0)
    with forwards_of(params["_run_id"], _SECONDS_FOR_OTHER_TASKS) as forwards:
        for forward in forwards:
            if forward.record == replace(wanted, local_port=wanted.local_port or forward.record.local_port):
                _warn_of_error(task, forward)
                return {"host": HOST, "port": forward.record.local_port}
        with listen(wanted.local_port) as listener:
            record = replace(wanted, local_port=listener.getsockname()[1])
            with contextlib.closing(Lease(params["_run_id"], record)) as lease:
                Forwarder(session, lambda: open_session(task), ref, params["port"]).start(listener, lease)
    # `lease` is for the action plugin, which removes it from the result.
    return {"host": HOST, "port": record.local_port, "lease": str(lease.forward.pipe)}


def _stop(task: Task) -> Result:
    params = task.params
    wanted: dict[str, Any] = {} if params["local_port"] is None else {"local_port": params["local_port"]}
    if params["name"] is not None:
        session = open_session(task)
        wanted.update(_target(session, ref_of(session, params["namespace"], params["name"])))

    def matches(record: Record) -> bool:
        return record == replace(record, **wanted) and params["port"] in (None, *record.port)

    with forwards_of(params["_run_id"], _SECONDS_FOR_OTHER_TASKS) as forwards:
        matching = [forward for forward in forwards if matches(forward.record)]
        for forward in matching:
            _warn_of_error(task, forward)
            forward.stop()
    for record in (forward.record for forward in forwards if not matching):
        if record.name == wanted.get("name") or record.local_port == params["local_port"]:
            other = f"port {'/'.join(record.port)} of {describe(record.kind, record.namespace, record.name)}"
            task.warn(f"No forward matches this task. That to {other} stays open on {record.local_port}.")
    return {"stopped": sorted(forward.record.local_port for forward in matching)}


def _target(session: Session, ref: Ref) -> dict[str, Any]:
    server = session.client.transport.server_key
    return {"server": server, "kind": ref.kind, "namespace": ref.namespace, "name": ref.name}


def _warn_of_error(task: Task, forward: Forward) -> None:
    if error := forward.last_error():
        task.warn(f"A connection through port {forward.record.local_port} was reset. {error}")


MODULE = Module(run, OPTIONS, libraries=(*FOR_CLUSTERS, "websocket"), read_only=True)


if __name__ == "__main__":
    MODULE.main()
