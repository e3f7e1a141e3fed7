#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rollout
short_description: Restart, undo, pause or resume a rollout
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Restarts, rolls back, pauses or resumes a Deployment, StatefulSet or DaemonSet, as C(kubectl rollout) does. The task
    then waits for the rollout, as M(windlass.cluster.rollout_status) does.
  - A StatefulSet never replaces a pod that is not ready. After rolling back a StatefulSet, the module therefore deletes
    the pods that are not ready and belong to another revision. It does not delete pods whose ordinal is below the
    partition, or any pod if the update strategy is C(OnDelete).
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts the change and does not wait., support: full}
  diff_mode: {description: Shows the fields that differ., support: full}
options:
  kind:
    default: Deployment
  name:
    required: true
  state:
    description:
      - What to do to the workload.
      - V(restarted) replaces the pods on every run.
      - V(rolled_back) rolls back to O(to_revision). Without that option, every run rolls back to the revision before
        the current one.
      - V(paused) and V(resumed) apply only to a Deployment. A paused Deployment cannot be restarted or rolled back.
    type: str
    choices: [restarted, rolled_back, paused, resumed]
    required: true
  to_revision:
    description:
      - The revision to roll back to with O(state=rolled_back), as numbered by C(kubectl rollout history).
      - A rollback gives the revision a new number. A Deployment remembers the old number, so a second run succeeds
        without a change. A StatefulSet or DaemonSet does not remember it.
    type: int
  wait:
    description: Wait until the rollout is complete. With O(state=paused), the task never waits.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Restart a Deployment and wait for its new pods
  windlass.cluster.rollout:
    namespace: shop
    name: web
    state: restarted

- name: Roll the Deployment back to its first revision
  windlass.cluster.rollout:
    namespace: shop
    name: web
    state: rolled_back
    to_revision: 1
"""

RETURN = r"""
revision:
  description:
    - The number of the workload's current revision. The result also has the other return values of
      M(windlass.cluster.rollout_status).
  returned: if the workload exists
  type: int
complete: {description: Whether the rollout is complete., returned: if the workload exists, type: bool}
deleted_pods:
  description: The names of the pods that were deleted so that the StatefulSet's rollback could proceed.
  returned: for a StatefulSet that is rolled back
  type: list
  elements: str
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import InvalidArguments
from ..module_utils.kube.objects import describe
from ..module_utils.task import Module, Result, Task
from ..module_utils.wait.options import WaitOptions
from ..module_utils.wait.rollouts import reported_on_failure, rolling_resource, rollout_report
from ..module_utils.wait.targets import Target
from ..module_utils.wait.waiter import Waiter
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report
from ..module_utils.write.rollout import change_rollout, delete_stuck_pods
from ..module_utils.write.writer import Writer

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.WORKLOAD,
    "state": {"type": "str", "choices": ["restarted", "rolled_back", "paused", "resumed"], "required": True},
    "to_revision": {"type": "int"},
}


def run(task: Task) -> Result:
    """Restart, roll back, pause or resume the workload, wait if asked to, and return the rollout's status."""
    params, state = task.params, task.params["state"]
    if params["to_revision"] is not None and state != "rolled_back":
        raise InvalidArguments("to_revision goes with state: rolled_back.")
    wait_options, session = WaitOptions.from_options(params), open_session(task)
    client, writer = session.client, Writer(session.client, task.check_mode)
    ref = client.ref(
        rolling_resource(session.discovery, params["kind"], params["api_version"]), params["namespace"], params["name"]
    )

    workload = client.get_existing(ref)
    report = Report(params, task.diff_mode)
    report_to_plan(task, session, report)
    report.add(change := change_rollout(writer, ref, workload, state, params["to_revision"]))
    task.partial_result["changed"] = change.changed
    if task.diff_mode and change.changed:
        task.partial_result["diff"] = report.view.diff(change)
    if state == "rolled_back" and ref.kind == "StatefulSet":
        deleted = delete_stuck_pods(writer, ref, change.after)
        task.partial_result.update(deleted_pods=deleted, changed=change.changed or bool(deleted))
        for pod in deleted:
            session.plan.add("delete", describe("Pod", ref.namespace, pod))

    if task.check_mode or state == "paused" or not params["wait"]:
        return rollout_report(client, change.after or workload)
    waiter = Waiter(session, wait_options)
    with reported_on_failure(client, waiter):
        waiter.wait([Target(ref.resource, ref.namespace, ref.name, uid=workload["metadata"]["uid"])])
    return {**rollout_report(client, waiter.objects[0]), "duration": waiter.duration}


MODULE = Module(run, OPTIONS, on_failure={"complete": False})


if __name__ == "__main__":
    MODULE.main()
