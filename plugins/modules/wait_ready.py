#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: wait_ready
short_description: Wait until Kubernetes objects are ready or gone, and say why if they are not
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Watches one object, those that a selector finds, or a mixed list. Neither they nor their kind need exist yet.
  - Readiness is what the P(windlass.cluster.health#filter) filter says. A status from an earlier generation never
    counts, nor does a custom resource that shows no signal.
  - Fails early, with the cause, the logs and the events, when pods cannot become ready.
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
    description: Looks once. If a real run would have to wait, the task is skipped and says for what.
    support: full
  diff_mode: {description: Changes nothing., support: N/A, details: There is nothing to show.}
options:
  label_selectors:
    description: Wait for all the objects of O(kind) that match these, except those that are being deleted.
    type: list
    elements: str
  min_count:
    description: How many objects must exist, when there is no O(name).
    type: int
    default: 1
  objects:
    description:
      - Several things to wait for together.
      - Each is a dict with any of C(kind), C(api_version), C(namespace), C(name), C(label_selectors), C(min_count),
        C(state), C(condition), C(field) and C(value). What it leaves out comes from the task's options.
      - Or it is text such as V(deploy/web), or a whole object, such as another module returns.
    type: list
    elements: raw
  state:
    description: V(absent) waits until the objects are deleted. V(present) is another word for V(ready).
    type: str
    choices: [ready, present, absent]
    default: ready
  condition:
    description:
      - Wait for this condition instead of readiness.
      - A type such as V(Available), or V(Available=False), or a dict of C(type), C(status) and C(reason).
    type: raw
    aliases: [wait_condition]
  field:
    description: Wait until this field, such as V(status.loadBalancer.ingress[0].ip), has O(value), or else any value.
    type: str
  value:
    description: The value that O(field) must have.
    type: raw
"""

EXAMPLES = r"""
- name: Wait for a Deployment, and for it to stay ready
  windlass.cluster.wait_ready:
    kind: Deployment
    namespace: shop
    name: web
    stable_for: 1

- name: Wait for several things under one time-out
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
  description: The objects as they were last seen.
  returned: success
  type: list
  elements: dict
duration:
  description: The seconds spent waiting.
  returned: always
  type: int
reason:
  description: A stable word for the cause, such as V(CrashLoopBackOff), V(ImagePullBackOff) or V(Timeout).
  returned: failure
  type: str
diagnosis:
  description: Up to five problems, the decisive one first.
  returned: when the wait fails
  type: list
  elements: dict
  contains:
    pod: {description: The pod's name. Null if none could be created., type: str}
    namespace: {description: Its namespace., type: str}
    container: {description: The container's name. Null if the problem is the whole pod's., type: str}
    init: {description: Whether that is an init container., type: bool}
    reason: {description: The problem in one word., type: str}
    message: {description: The problem in a sentence., type: str}
    logs: {description: The last 30 lines of the run that crashed or of the current one., type: str}
    events: {description: The last ten events in time order., type: list, elements: dict}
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
