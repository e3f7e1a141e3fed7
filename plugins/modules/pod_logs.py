#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pod_logs
short_description: Read the logs of a pod
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Reads the log of a pod. Given a workload or label selectors, it reads one of the matching pods, and prefers a ready
    one. This module is also available as C(windlass.cluster.k8s_log).
  - Logs are returned verbatim. If they exceed 32 MiB or a million lines in total, the task fails with the reason
    V(TooLarge).
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
attributes:
  check_mode: {description: Reads the logs as in a real run., support: full}
  diff_mode: {description: Changes nothing., support: N/A, details: There is nothing to show.}
options:
  kind:
    default: Pod
  name:
    description: The name of the pod, workload or Service. It may include the kind, as in V(deploy/web).
    aliases: [pod]
  label_selectors:
    description: Read a pod that matches all of these label selectors, instead of giving O(name).
    type: list
    elements: str
  all_pods:
    description: Read every pod of the workload or selector, instead of one.
    type: bool
    default: false
  container:
    description:
      - The container whose log to read.
      - Defaults to the one that the pod's annotation C(kubectl.kubernetes.io/default-container) names, or else the
        first.
    type: str
  all_containers:
    description: Read the log of every container that has started, with init containers first.
    type: bool
  previous:
    description:
      - Read the log from before the container's last restart, as C(kubectl logs --previous) does. A pod that has had a
        restart is preferred.
    type: bool
    default: false
  tail_lines:
    description: Return only this many lines from the end of each log. V(0) returns no lines.
    type: int
  since_seconds:
    description: Return only the lines that are at most this many seconds old.
    type: int
  timestamps:
    description: Start each line with its timestamp.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the end of a Deployment's log
  windlass.cluster.pod_logs:
    namespace: shop
    name: deploy/web
    tail_lines: 20
  register: web

- name: Read the last ten minutes from every container of an app
  windlass.cluster.pod_logs:
    namespace: shop
    label_selectors: [app=web]
    all_pods: true
    all_containers: true
    since_seconds: 600
"""

RETURN = r"""
log:
  description: The text of the log. If several logs were read, they are concatenated.
  returned: success
  type: str
log_lines:
  description: The lines of RV(log). The last item is empty if the log ends with a newline.
  returned: success
  type: list
  elements: str
log_base64:
  description: The exact bytes of RV(log), encoded as base64.
  returned: if the log is not UTF-8
  type: str
pod: {description: The name of the first pod whose log was read., returned: success, type: str}
logs:
  description: One item for each log that was read, with the keys C(pod), C(container) and C(log).
  returned: with O(all_pods) or O(all_containers)
  type: list
  elements: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube import selectors
from ..module_utils.pods.choose import container_in, pods_of
from ..module_utils.pods.logs import containers_with_logs, read_logs
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import verbatim

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.OBJECT,
    **options.LABEL_SELECTORS,
    "kind": {"type": "str", "default": "Pod"},
    "name": {"type": "str", "aliases": ["pod"]},
    "all_pods": {"type": "bool", "default": False},
    "container": {"type": "str"},
    "all_containers": {"type": "bool"},
    "previous": {"type": "bool", "default": False},
    "tail_lines": {"type": "int"},
    "since_seconds": {"type": "int"},
    "timestamps": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    """Choose the pods and containers, and return their logs."""
    params = task.params
    previous, labels = params["previous"], selectors.for_labels(params["label_selectors"])
    for first, second in (("name", "label_selectors"), ("container", "all_containers")):
        if params[first] is not None and params[second]:
            raise InvalidArguments(f"Give {first} or {second}, not both.")
    session = open_session(task)
    pods = pods_of(session, params["namespace"], params["kind"], params["name"], labels, params["api_version"])
    # If no pod has a log, ask for the first pod's anyway, so that the server's error says why.
    pods = [pod for pod in pods if containers_with_logs(pod, previous)] or pods[:1]
    sources = [
        (pod, container)
        for pod in (pods if params["all_pods"] else pods[:1])
        for container in (
            containers_with_logs(pod, previous)
            if params["all_containers"]
            else [container_in(pod, params["container"])]
        )
    ]
    if not sources:
        raise Failure("NotFound", f"No container of pod {pods[0]['metadata']['name']} has had such a run yet.")
    query = {
        "previous": previous,
        "timestamps": params["timestamps"],
        "tailLines": params["tail_lines"],
        "sinceSeconds": params["since_seconds"],
    }
    logs = list(read_logs(session.client, sources, query))

    result: Result = {"pod": logs[0].pod, **verbatim("log", b"".join(log.content for log in logs), task.warn)}
    result["log_lines"] = result["log"].split("\n")
    if params["all_pods"] or params["all_containers"]:
        result["logs"] = [
            {"pod": log.pod, "container": log.container, **verbatim("log", log.content, task.warn)} for log in logs
        ]
    return result


MODULE = Module(run, OPTIONS, on_failure={"log": "", "log_lines": []}, read_only=True)


if __name__ == "__main__":
    MODULE.main()
