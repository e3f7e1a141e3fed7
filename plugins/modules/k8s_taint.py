#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_taint
short_description: Add or remove a node's taints
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Adds taints to a node, or removes them. A taint is identified by its key and effect.
  - Unless you set O(replace), the node's other taints are kept, even if someone adds them while the task runs.
  - A node can have only one value for each key and effect, so the task fails if O(taints) gives two different values.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.connection.ignored_namespace
attributes:
  check_mode: {description: Predicts the change and writes nothing., support: full}
  diff_mode: {description: Shows the node's taints before and after., support: full}
options:
  name: {description: The name of the node., type: str, required: true}
  state:
    description: Whether the node should have the taints in O(taints).
    type: str
    choices: [present, absent]
    default: present
  taints:
    description: The taints to add or remove.
    type: list
    elements: dict
    required: true
    suboptions:
      key: {description: The key of the taint., type: str, required: true}
      value: {description: The value of the taint. It is ignored with O(state=absent)., type: str}
      effect:
        description:
          - The effect of the taint. It is required with O(state=present). With O(state=absent), leave it out to remove
            every taint that has the key.
        type: str
        choices: [NoSchedule, NoExecute, PreferNoSchedule]
  replace:
    description:
      - With O(state=present), remove all taints that are not in O(taints). The taints that Kubernetes sets itself,
        under C(node.kubernetes.io) and C(node.cloudprovider.kubernetes.io), are kept.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Reserve a node for the pods that tolerate a taint
  windlass.cluster.k8s_taint:
    name: worker-1
    taints:
      - {key: dedicated, value: gpu, effect: NoSchedule}

- name: Remove the taint from the node
  windlass.cluster.k8s_taint:
    name: worker-1
    state: absent
    taints:
      - key: dedicated
"""

RETURN = r"""
result: {description: The Node as it is after the task., returned: always, type: dict}
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import InvalidArguments
from ..module_utils.kube.objects import NODE, Ref
from ..module_utils.nodes.taints import check_one_value_each, set_taints
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import join_some
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report
from ..module_utils.write.writer import Writer

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.IGNORED_NAMESPACE,
    **options.STATE,
    "name": {"type": "str", "required": True},
    "taints": {
        "type": "list",
        "elements": "dict",
        **options.SHOWN,
        "required": True,
        "options": {
            "key": {"type": "str", "required": True, "no_log": False},
            "value": {"type": "str"},
            "effect": {"type": "str", "choices": ["NoSchedule", "NoExecute", "PreferNoSchedule"]},
        },
    },
    "replace": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    """Add or remove the node's taints, and note in the plan if a NoExecute taint may evict pods."""
    params, ref = task.params, Ref(NODE, None, task.params["name"])
    taints = [{field: text for field, text in taint.items() if text} for taint in params["taints"]]
    for field in ("key", "effect") if params["state"] == "present" else ("key",):
        if not all(field in taint for taint in taints):
            raise InvalidArguments(f"Each of taints needs its {field}.")
    if params["state"] == "present":
        check_one_value_each(taints)
    session, report = open_session(task), Report(params, task.diff_mode)
    writer = Writer(session.client, task.check_mode)
    report_to_plan(task, session, report)
    change = set_taints(writer, ref, taints, params["state"], params["replace"])
    report.add(change)
    evicting = [taint["key"] for taint in taints if taint.get("effect") == "NoExecute"]
    if evicting and change.changed and params["state"] == "present":
        note = f"They are evicted unless they tolerate {join_some(evicting)}."
        session.plan.add("not_checked", f"the pods on {ref}", notes=[note])
    return report.by_object()


MODULE = Module(run, OPTIONS, on_failure={"result": {}})


if __name__ == "__main__":
    MODULE.main()
