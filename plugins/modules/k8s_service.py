#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_service
short_description: Manage a Service
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Creates, updates or deletes one Service, as M(windlass.cluster.k8s_resource) does, with options for the Service's
    main fields.
  - O(name), O(namespace), O(type), O(ports) and O(selector) take precedence over the manifest in O(resource_definition)
    or O(src).
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.manifests
  - windlass.cluster.manifests.updating
attributes:
  check_mode: {description: Predicts the change and writes nothing., support: full}
  diff_mode: {description: Shows the fields that differ., support: full}
options:
  name: {description: The name of the Service., type: str, required: true}
  namespace:
    description:
      - The namespace of the Service. Defaults to the namespace in the manifest, or else to that of the kubeconfig
        context.
    type: str
  state: {description: Whether the Service should exist., type: str, choices: [present, absent], default: present}
  type: {description: The type of the Service., type: str, choices: [NodePort, ClusterIP, LoadBalancer, ExternalName]}
  ports:
    description: The ports of the Service, written as in C(spec.ports) of a manifest.
    type: list
    elements: dict
  selector: {description: The labels that select the pods to which the Service sends traffic., type: dict}
"""

EXAMPLES = r"""
- name: Expose an app inside the cluster
  windlass.cluster.k8s_service:
    namespace: shop
    name: web
    selector: {app: web}
    ports:
      - {port: 80, targetPort: 8080}
"""

RETURN = r"""
result:
  description: The Service as it is after the task. A deleted Service is shown as it was before the deletion.
  returned: always
  type: dict
method:
  description:
    - The operation that was used on the Service, which is V(create), V(update), V(replace), V(apply) or V(delete).
  returned: success
  type: str
"""

from dataclasses import replace
from typing import Any

from ..module_utils import options
from ..module_utils.apply.context import ApplyContext
from ..module_utils.apply.delete import Deleter
from ..module_utils.apply.options import imperative_options
from ..module_utils.apply.pipeline import Pipeline
from ..module_utils.connect import open_unless_gone
from ..module_utils.errors import InvalidArguments
from ..module_utils.manifests.load import Manifest, manifests_of
from ..module_utils.task import Module, Result, Task
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.MANIFESTS,
    **options.UPDATING,
    **options.STATE,
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "type": {"type": "str", "choices": ["NodePort", "ClusterIP", "LoadBalancer", "ExternalName"]},
    "ports": {"type": "list", "elements": "dict", **options.SHOWN},
    "selector": {"type": "dict", **options.SHOWN},
}
RULES = {"mutually_exclusive": [("resource_definition", "src"), ("merge_type", "apply")]}


def run(task: Task) -> Result:
    """Write or delete one Service."""
    params, report = task.params, Report(task.params, task.diff_mode)
    choices = imperative_options(params, task.warn)
    service, session = _manifest(params), open_unless_gone(task)
    try:
        if session:
            report_to_plan(task, session, report)
            context = ApplyContext(session, choices, report)
            (Deleter(context).delete if params["state"] == "absent" else Pipeline(context).apply)([service])
    finally:
        task.partial_result = report.by_object()
    return {}


def _manifest(params: dict[str, Any]) -> Manifest:
    """Return the Service's manifest, overridden by the task's name, namespace, type, ports and selector."""
    given = manifests_of({**params, "kind": "Service", "api_version": "v1"})
    if [manifest.obj["kind"] for manifest in given] != ["Service"] or not isinstance(
        given[0].obj.get("spec") or {}, dict
    ):
        raise InvalidArguments("The definition must be one Service. Use k8s_resource for anything else.")
    obj = given[0].obj
    metadata = {**obj["metadata"], **{key: params[key] for key in ("name", "namespace") if params[key] is not None}}
    spec = {**(obj.get("spec") or {}), **{key: params[key] for key in ("type", "ports") if params[key] is not None}}
    if params["selector"] is not None:
        spec["selector"] = {**(spec.get("selector") or {}), **options.string_values(params["selector"], "selector")}
    return replace(given[0], obj={**obj, "metadata": metadata, "spec": spec})


MODULE = Module(run, OPTIONS, RULES, on_failure={"result": {}})


if __name__ == "__main__":
    MODULE.main()
