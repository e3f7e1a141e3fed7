#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: wait_ready
short_description: Wait until Kubernetes objects are ready or gone, and say why if they are not
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Waits for one object, for the objects that match label selectors, or for a list of objects of different kinds. The
    objects and their kinds do not have to exist yet.
  - The P(windlass.cluster.health#filter) filter defines when an object is ready. An object never counts as ready if its
    status is from an earlier generation, or if it is a custom resource whose status says nothing about readiness.
  - If pods cannot become ready, the task fails early and reports the cause, the logs and the events.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
  - windlass.cluster.hiding
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode:
    description: Checks once. If a real run would have to wait, the task is skipped and reports what it would wait for.
    support: full
  diff_mode: {description: Changes nothing., support: N/A, details: There is nothing to show.}
options:
  label_selectors:
    description:
      - Wait for all objects of O(kind) that match these label selectors. Objects that are being deleted are left out of
        a wait for readiness.
    type: list
    elements: str
  min_count:
    description: The minimum number of matching objects that must exist. Applies only without O(name).
    type: int
    default: 1
  objects:
    description:
      - The objects to wait for together, each in one of three forms.
      - An item can be a dict with any of C(kind), C(api_version), C(namespace), C(name), C(label_selectors),
        C(min_count), C(state), C(condition), C(field) and C(value). The task's options of the same names supply the
        keys that it leaves out.
      - An item can also be text such as V(deploy/web), or a whole object, such as one that another module returned.
    type: list
    elements: raw
  state:
    description:
      - The state to wait for. V(ready) waits until the objects are ready, and V(present) means the same. V(absent)
        waits until they are deleted.
    type: str
    choices: [ready, present, absent]
    default: ready
  condition:
    description:
      - Wait for this status condition instead of readiness.
      - Give a condition type such as V(Available), a type and status such as V(Available=False), or a dict with
        C(type), C(status) and C(reason).
    type: raw
    aliases: [wait_condition]
  field:
    description:
      - Wait until this field, such as V(status.loadBalancer.ingress[0].ip), equals O(value). Without O(value), wait
        until the field has any value.
    type: str
  value:
    description: The value that O(field) must have.
    type: raw
"""

EXAMPLES = r"""
- name: Wait until a Deployment is ready and stays ready
  windlass.cluster.wait_ready:
    kind: Deployment
    namespace: shop
    name: web
    stable_for: 1

- name: Wait for several objects with one timeout
  windlass.cluster.wait_ready:
    namespace: shop
    objects:
      - deploy/web
      - {kind: Pod, label_selectors: [app=web], field: status.podIP}
      - {kind: Job, name: old-migration, state: absent}
    wait_timeout: 120
"""

RETURN = r"""
objects:
  description: The objects that the task waited for, as they were last seen.
  returned: success
  type: list
  elements: dict
duration:
  description: How many seconds the task waited.
  returned: always
  type: int
reason:
  description:
    - The cause of the failure as one stable word, such as V(CrashLoopBackOff), V(ImagePullBackOff) or V(Timeout).
  returned: failure
  type: str
diagnosis:
  description: Up to five problems that kept pods from becoming ready. The problem that made the wait fail comes first.
  returned: when the wait fails
  type: list
  elements: dict
  contains:
    pod:
      description: The name of the affected pod, or null if no pod could be created.
      type: str
    namespace: {description: The namespace of the affected pod., type: str}
    container:
      description: The name of the affected container, or null if the problem concerns the whole pod.
      type: str
    init: {description: Whether the affected container is an init container., type: bool}
    reason:
      description: The problem, as one word.
      type: str
    message:
      description: The problem, as a sentence.
      type: str
    logs:
      description: The last 30 lines of the container's log, from the run that crashed or else from the current run.
      type: str
    events:
      description: The last ten events of the affected object, in time order.
      type: list
      elements: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_unless_gone
from ..module_utils.task import Module, Result, Task
from ..module_utils.wait.options import WaitOptions
from ..module_utils.wait.target_options import TARGET_OPTIONS, targets_from
from ..module_utils.wait.waiter import Waiter
from ..module_utils.write.report import View

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.HIDING,
    **options.WAIT_ONLY,
    **TARGET_OPTIONS,
    "objects": {"type": "list", "elements": "raw", **options.PAYLOAD},
}


def run(task: Task) -> Result:
    """Wait for the objects and return them. In check mode, skip the task if it would have to wait."""
    targets, view = targets_from(task.params), View.from_options(task.params)
    session = open_unless_gone(task)
    if session is None:
        return {"objects": [], "duration": 0}
    waiter = Waiter(session, WaitOptions.from_options(task.params))
    try:
        unmet = waiter.wait(targets)
    finally:
        task.partial_result["duration"] = waiter.duration
    objects = [view.shown(obj) for obj in waiter.objects]
    return {"objects": objects, **({"skipped": True, "msg": unmet} if unmet else {})}


MODULE = Module(
    run,
    OPTIONS,
    {"required_one_of": [("kind", "objects")], "mutually_exclusive": [("name", "objects")]},
    on_failure={"objects": []},
    read_only=True,
)


if __name__ == "__main__":
    MODULE.main()
