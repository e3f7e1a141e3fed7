#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rollout_status
short_description: Follow the rollout of a Deployment, StatefulSet or DaemonSet
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Waits until every pod of a workload is at the current revision and available, taking a StatefulSet's partition and
    the C(OnDelete) update strategy into account. The module never changes anything.
  - If the pods of the current revision cannot become ready, the task fails early and reports the cause, the logs and
    the events. Problems in the pods of older revisions do not count.
  - If the workload does not exist and does not appear within 5 seconds, the task fails with the reason V(NotFound).
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode:
    description: Checks once. If a real run would have to wait, the task is skipped and reports what it would wait for.
    support: full
  diff_mode: {description: Changes nothing., support: N/A, details: There is nothing to show.}
options:
  kind:
    default: Deployment
  name:
    required: true
  wait:
    description: Wait until the rollout is complete. With V(false), the task only reports the rollout's progress.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Wait until a Deployment's rollout is complete
  windlass.cluster.rollout_status:
    namespace: shop
    name: web

- name: Read the rollout's progress without waiting
  windlass.cluster.rollout_status:
    namespace: shop
    name: web
    wait: false
  register: rollout
"""

RETURN = r"""
desired: {description: The number of pods that the workload should have., returned: if the workload exists, type: int}
updated: {description: The number of pods at the current revision., returned: if the workload exists, type: int}
ready:
  description: The number of ready pods, at any revision.
  returned: if the workload exists
  type: int
available:
  description: The number of pods that have been ready for at least C(minReadySeconds).
  returned: if the workload exists
  type: int
unavailable:
  description: The number of pods that still have to become available.
  returned: if the workload exists
  type: int
revision:
  description:
    - The number of the workload's current revision. It is null if the workload has no revision yet, or if RBAC forbids
      reading its revisions.
  returned: if the workload exists
  type: int
complete: {description: Whether the rollout is complete., returned: if the workload exists, type: bool}
duration: {description: How many seconds the task waited., returned: with O(wait), type: int}
diagnosis:
  description:
    - The problems that kept pods from becoming ready, with logs and events, in the format of
      M(windlass.cluster.wait_ready).
  returned: when the wait fails
  type: list
  elements: dict
"""

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.task import Module, Result, Task
from ..module_utils.wait.options import WaitOptions
from ..module_utils.wait.rollouts import reported_on_failure, rolling_resource, rollout_report
from ..module_utils.wait.targets import Target
from ..module_utils.wait.waiter import Waiter

SECONDS_TO_APPEAR = 5


def run(task: Task) -> Result:
    """Wait for the workload's rollout if asked to, and return its status."""
    params = task.params
    session = open_session(task)
    resource = rolling_resource(session.discovery, params["kind"], params["api_version"])
    ref = session.client.ref(resource, params["namespace"], params["name"])
    if not params["wait"]:
        return rollout_report(session.client, session.client.get_existing(ref))

    waiter = Waiter(session, WaitOptions.from_options(params, missing_for=SECONDS_TO_APPEAR))
    with reported_on_failure(session.client, waiter):
        unmet = waiter.wait([Target(resource, ref.namespace, ref.name)])
    report = rollout_report(session.client, waiter.objects[0]) if waiter.objects else {}
    return {**report, "duration": waiter.duration, **({"skipped": True, "msg": unmet} if unmet else {})}


MODULE = Module(run, {**options.CONNECTION, **options.WORKLOAD}, on_failure={"complete": False}, read_only=True)


if __name__ == "__main__":
    MODULE.main()
