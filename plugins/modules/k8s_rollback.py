#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_rollback
short_description: Undo the last rollout of workloads
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Rolls a Deployment, StatefulSet or DaemonSet back to the revision before the current one. Select one workload by
    name, or several with selectors.
  - The module is not idempotent, so every run rolls back again. It does not wait for the rollout.
  - The task fails if the workload in O(name) does not exist, except in check mode. If selectors match nothing, or a
    workload has no earlier revision, the task only warns.
  - To roll back to a specific revision, or to wait for the outcome, use M(windlass.cluster.rollout).
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
attributes:
  check_mode: {description: Predicts the changes., support: full}
  diff_mode: {description: Shows the fields that differ., support: full}
options:
  kind:
    default: Deployment
  label_selectors:
    description: Roll back only the workloads in the namespace that match all of these label selectors.
    type: list
    elements: str
    default: []
  field_selectors:
    description: Roll back only the workloads in the namespace that match all of these field selectors.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Undo the last rollout of a Deployment
  windlass.cluster.k8s_rollback:
    kind: Deployment
    namespace: shop
    name: web
"""

RETURN = r"""
rollback_info:
  description:
    - The outcome for each workload. Each item has C(changed), C(method), and C(resources), which is the workload as it
      is after the task.
  returned: always
  type: list
  elements: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.cluster.query import Query
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube import selectors
from ..module_utils.kube.objects import Ref, describe
from ..module_utils.task import Module, Result, Task
from ..module_utils.wait.rollouts import rolling_resource
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report
from ..module_utils.write.rollout import change_rollout, delete_stuck_pods
from ..module_utils.write.writer import Writer

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.OBJECT,
    "kind": options.WORKLOAD["kind"],
    "label_selectors": {"type": "list", "elements": "str", "default": []},
    "field_selectors": {"type": "list", "elements": "str", "default": []},
}


def run(task: Task) -> Result:
    """Roll each selected workload back to its previous revision, and warn about a workload that has none."""
    params, result = task.params, task.partial_result
    labels = selectors.for_labels(params["label_selectors"])
    fields = selectors.joined(params["field_selectors"], "field_selectors")
    if params["name"] is None and not (labels or fields):
        raise InvalidArguments("Say what to roll back: give name, label_selectors or field_selectors.")
    session = open_session(task)
    resource = rolling_resource(session.discovery, params["kind"], params["api_version"])
    namespace, writer = session.client.scope(resource, params["namespace"]), Writer(session.client, task.check_mode)
    workloads = Query(resource.kind, resource.api_version, namespace, params["name"], labels, fields).run(session)
    if not (workloads or labels or fields or task.check_mode):
        raise Failure("NotFound", f"Cannot roll back {resource.kind} {namespace}/{params['name']}: it does not exist.")
    if not workloads:
        task.warn(f"Nothing to roll back: there is no such {resource.kind} in {namespace}.")
    report = Report(params, task.diff_mode)
    report_to_plan(task, session, report)
    result["rollback_info"], view = [], report.view
    for workload in workloads:
        ref = Ref.of(resource, workload)
        try:
            change = change_rollout(writer, ref, workload, "rolled_back")
        except Failure as failure:
            if failure.reason != "NoRevision":
                raise
            task.warn(failure.msg)
            result["rollback_info"].append(
                {"changed": False, "resources": view.shown(workload), "warnings": [failure.msg]}
            )
            continue
        report.add(change)
        result["changed"] = result.get("changed") or change.changed
        result["rollback_info"].append(
            {"changed": change.changed, "method": "patch", "resources": view.shown(change.after)}
        )
        if task.diff_mode and change.changed:
            result.setdefault("diff", []).append(view.diff(change))
        if ref.kind == "StatefulSet":
            for pod in delete_stuck_pods(writer, ref, change.after):
                session.plan.add("delete", describe("Pod", ref.namespace, pod))
                result["changed"] = True
    return {}


MODULE = Module(run, OPTIONS, on_failure={"rollback_info": []})


if __name__ == "__main__":
    MODULE.main()
