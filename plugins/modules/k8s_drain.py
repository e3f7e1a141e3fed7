#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_drain
short_description: Cordon, drain or uncordon a node
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Drains a node, or only cordons or uncordons it. Draining cordons the node, evicts its pods, and waits until they are
    gone.
  - As with C(kubectl drain), mirror pods stay. DaemonSet pods, pods without a controller and pods with an C(emptyDir)
    volume each need an option in O(delete_options). If that option is not set, the task fails before it changes
    anything.
  - If a PodDisruptionBudget refuses an eviction, the task reports the budget and retries until the drain times out. If
    the budget would refuse even with all its pods healthy, and O(delete_options.wait_timeout) is not set, the task
    gives up after one minute.
  - If the drain fails, the node stays cordoned.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.connection.ignored_namespace
attributes:
  check_mode:
    description:
      - Lists the pods that would be evicted and the pods that would block the drain. Fails if a pod needs an option in
        O(delete_options) that is not set.
    support: full
  diff_mode: {description: Shows no diff., support: none}
options:
  name: {description: The name of the node., type: str, required: true}
  state:
    description:
      - What to do with the node. V(cordon) marks it unschedulable, V(drain) also evicts its pods, and V(uncordon) marks
        it schedulable again.
    type: str
    choices: [cordon, drain, uncordon]
    default: drain
  pod_selectors:
    description: Evict only the pods that match all of these label selectors.
    type: list
    elements: str
    aliases: [label_selectors]
  delete_options:
    description: The settings for O(state=drain).
    type: dict
    default: {}
    suboptions:
      ignore_daemonsets:
        description: Leave DaemonSet pods on the node, instead of failing.
        type: bool
        default: false
      force: {description: Also evict pods that no controller will replace., type: bool, default: false}
      delete_emptydir_data:
        description: Also evict pods that have an C(emptyDir) volume, whose data is then lost.
        type: bool
        default: false
      disable_eviction:
        description: Delete the pods instead of evicting them, which bypasses their PodDisruptionBudgets.
        type: bool
        default: false
      terminate_grace_period:
        description: How many seconds each pod gets to stop. Defaults to the pod's own grace period.
        type: int
      wait_timeout:
        description:
          - The time limit in seconds for the whole drain. V(0) means one day.
          - If this is not set, the limit is 300 seconds, and on a node that is not ready the task evicts the pods
            without waiting until they are gone.
        type: int
      wait_sleep: {description: Has no effect., type: int, default: 5}
"""

EXAMPLES = r"""
- name: Drain a node for maintenance
  windlass.cluster.k8s_drain:
    name: worker-1
    delete_options:
      ignore_daemonsets: true
      delete_emptydir_data: true

- name: Make the node schedulable again
  windlass.cluster.k8s_drain:
    name: worker-1
    state: uncordon
"""

RETURN = r"""
result: {description: A message that says what was done to the node., returned: success, type: str}
pods:
  description: The pods that were evicted, or would be in check mode, each as C(namespace/name).
  returned: always
  type: list
  elements: str
blocked:
  description: The pods that block the drain. Each item has C(pod), as C(namespace/name), and C(cause).
  returned: always
  type: list
  elements: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_session
from ..module_utils.errors import InvalidArguments
from ..module_utils.kube import selectors
from ..module_utils.kube.objects import NODE, Ref
from ..module_utils.nodes.drain import Drain, DrainOptions, set_unschedulable
from ..module_utils.task import Module, Result, Task
from ..module_utils.write.writer import Writer

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.IGNORED_NAMESPACE,
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["cordon", "drain", "uncordon"], "default": "drain"},
    "pod_selectors": {"type": "list", "elements": "str", "aliases": ["label_selectors"]},
    "delete_options": {
        "type": "dict",
        **options.SHOWN,
        "default": {},
        "options": {
            "ignore_daemonsets": {"type": "bool", "default": False},
            "force": {"type": "bool", "default": False},
            "delete_emptydir_data": {"type": "bool", "default": False},
            "disable_eviction": {"type": "bool", "default": False},
            "terminate_grace_period": {"type": "int"},
            "wait_timeout": {"type": "int"},
            "wait_sleep": {"type": "int", "default": 5},
        },
    },
}
NO_PODS: Result = {"pods": [], "blocked": []}


def run(task: Task) -> Result:
    """Cordon, uncordon or drain the node. A drain reports its evicted and blocking pods, also if it fails."""
    params, node = task.params, Ref(NODE, None, task.params["name"])
    labels, choices = selectors.for_labels(params["pod_selectors"]), DrainOptions(**params["delete_options"])
    if min(choices.wait_timeout or 0, choices.terminate_grace_period or 0) < 0:
        raise InvalidArguments("wait_timeout and terminate_grace_period cannot be negative.")
    session = open_session(task)
    if params["state"] != "drain":
        changed = set_unschedulable(Writer(session.client, task.check_mode), node, params["state"] == "cordon")
        _add_node_to_plan(session, node, changed, params["state"] == "cordon")
        return {**NO_PODS, "changed": changed, "result": _cordon_message(params, changed)}
    drain = Drain(session, node, labels, choices)
    try:
        drain.run()
    finally:
        blocked = [{"pod": found.pod, "cause": found.cause} for found in drain.blocked]
        task.partial_result.update(
            changed=drain.cordoned or bool(drain.moved), pods=sorted(drain.moved), blocked=blocked
        )
        if drain.cordoned:
            _add_node_to_plan(session, node, changed=True, unschedulable=True)
        for pod in sorted(drain.moved):
            session.plan.add("delete", f"Pod {pod}")
        for found in drain.blocked:
            session.plan.add("not_checked", f"Pod {found.pod}", notes=[f"It blocks the drain: {found.cause}"])
    moved = f" {len(drain.moved)} Pod(s) {'would be ' if task.check_mode else ''}deleted from node."
    return {"result": _cordon_message(params, drain.cordoned) + (moved if drain.moved else "")}


def _add_node_to_plan(session: Session, node: Ref, changed: bool, unschedulable: bool) -> None:
    field = f"spec.unschedulable: {'false → true' if unschedulable else 'true → false'}"
    session.plan.add_outcome(changed, "update", str(node), [field])


def _cordon_message(params: dict[str, Any], changed: bool) -> str:
    """Return the message about the node's state, in kubernetes.core's wording because playbooks search for it."""
    mark = "schedulable" if params["state"] == "uncordon" else "unschedulable"
    return f"node {params['name']} {'' if changed else 'already '}marked {mark}."


MODULE = Module(run, OPTIONS, on_failure=NO_PODS)


if __name__ == "__main__":
    MODULE.main()
