#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_scale
short_description: Set the number of replicas of a workload
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Scales a Deployment, StatefulSet, ReplicaSet or any other object that has a scale subresource, and waits until it is
    ready.
  - For a Job, the module sets C(spec.parallelism) and does not wait.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
  - windlass.cluster.manifests
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts the change and does not wait., support: full}
  diff_mode: {description: Shows the old and the new number of replicas., support: full}
options:
  replicas:
    description: The desired number of replicas.
    type: int
    required: true
  current_replicas:
    description:
      - Scale the object only if it currently has this many replicas, and fail otherwise. The check is skipped if the
        object already has the number in O(replicas).
    type: int
  resource_version:
    description:
      - Scale the object only if it has this C(resourceVersion), and fail otherwise. The check is skipped if the object
        already has the number in O(replicas).
    type: str
  label_selectors:
    description:
      - Scale every object of O(kind) in the namespace that matches all of these label selectors. With O(name), scale
        only that object, and only if it matches.
    type: list
    elements: str
  continue_on_error:
    description:
      - Continue with the remaining objects if one cannot be scaled. The failure is reported as a warning and in
        RV(errors).
    type: bool
    default: false
  wait:
    description: Wait until the objects are ready with the new number of replicas.
    type: bool
    default: true
  wait_timeout:
    description: How many seconds to wait in total, for all objects together.
    type: int
    default: 20
  wait_sleep:
    description: Has no effect, because the module watches the objects instead of polling them.
    type: int
    default: 5
"""

EXAMPLES = r"""
- name: Scale a Deployment up
  windlass.cluster.k8s_scale:
    kind: Deployment
    namespace: shop
    name: web
    replicas: 2
    wait_timeout: 120
"""

RETURN = r"""
objects:
  description: The scaled objects, as they are after the task.
  returned: success
  type: list
  elements: dict
result:
  description: The scaled object, as it is after the task.
  returned: when the task selects exactly one object
  type: dict
results:
  description: The outcome for each object. Each item has C(changed), and the object in C(result).
  returned: when the task selects no object or several
  type: list
  elements: dict
errors:
  description: The messages of the failures that O(continue_on_error) let pass.
  returned: with O(continue_on_error)
  type: list
  elements: str
duration: {description: How many seconds the task waited., returned: with O(wait), type: int}
"""

from typing import Any

from ..module_utils import options
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube import selectors
from ..module_utils.kube.objects import Ref
from ..module_utils.manifests.load import manifests_of
from ..module_utils.task import Module, Result, Task
from ..module_utils.wait.goals import Ready
from ..module_utils.wait.options import WaitOptions
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report
from ..module_utils.write.scale import Scaling, is_job
from ..module_utils.write.waiting import wait_for_changes
from ..module_utils.write.writer import Writer

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.OBJECT,
    **options.MANIFESTS,
    **options.LABEL_SELECTORS,
    **options.STABLE_FOR,
    **options.FAIL_FAST,
    "replicas": {"type": "int", "required": True},
    "current_replicas": {"type": "int"},
    "resource_version": {"type": "str"},
    "continue_on_error": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 20},
    "wait_sleep": options.WAIT["wait_sleep"],
}


def run(task: Task) -> Result:
    """Scale each selected object, and wait for all except Jobs if asked to."""
    params = task.params
    scaling = Scaling(params["replicas"], params["current_replicas"], params["resource_version"])
    wait_options, session = WaitOptions.from_options(params), open_session(task)
    refs, writer = _refs(session, params), Writer(session.client, task.check_mode)
    report = Report(params, task.diff_mode)
    report_to_plan(task, session, report, params["namespace"])
    try:
        with report.brief_on_failure():
            for ref, position in [(ref, report.next_position()) for ref in refs]:
                try:
                    report.add(scaling.apply(writer, ref), position)
                except Failure as failure:
                    if not params["continue_on_error"]:
                        raise
                    task.warn(failure.msg)
                    report.add_error(position, failure)
            scaled = [change.ref for change in report.changes if change.changed and not task.check_mode]
            report.latest.update({ref: session.client.get_existing(ref) for ref in scaled})
            if params["wait"]:
                wait_for_changes(
                    session, report, Ready(), wait_options, [c for c in report.changes if not is_job(c.ref)]
                )
    finally:
        task.partial_result = report.by_object()
        if len(refs) != 1:
            task.partial_result["results"] = task.partial_result.pop("result")["results"]
    return {"errors": [error["msg"] for error in report.errors]} if params["continue_on_error"] else {}


def _refs(session: Session, params: dict[str, Any]) -> list[Ref]:
    client, labels = session.client, selectors.for_labels(params["label_selectors"])
    refs = []
    for obj in (manifest.obj for manifest in manifests_of(params)):
        resource = session.discovery.resolve(obj["kind"], obj.get("apiVersion"))
        name, namespace = obj["metadata"].get("name"), client.scope(resource, obj["metadata"].get("namespace"))
        if name is None and not labels:
            raise InvalidArguments(f"Say which {resource.kind} to scale: give name or label_selectors.")
        if not labels:
            refs.append(Ref(resource, namespace, name))
            continue
        fields = None if name is None else selectors.field_is("metadata.name", Ref(resource, namespace, name).name)
        found = client.list(resource, namespace, labels, fields, metadata_only=True).objects
        if not found:
            session.warn(f"No {resource.kind} matches {labels}, so none was scaled.")
        refs += [Ref.of(resource, match) for match in found]
    return refs


MODULE = Module(
    run, OPTIONS, {"mutually_exclusive": [("resource_definition", "src")]}, on_failure={"result": {}, "objects": []}
)


if __name__ == "__main__":
    MODULE.main()
