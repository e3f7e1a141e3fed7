#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_json_patch
short_description: Apply a JSON patch to a Kubernetes object
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Applies JSON Patch (RFC 6902) operations to an existing object.
  - Operations that are already done are skipped, so that a second run changes nothing. A C(remove) is skipped if its
    path does not exist. An C(add) to a list is skipped if the list already has the item at that index or, for the index
    C(-), anywhere.
  - Consecutive C(add) operations on one list, such as a flag and its value, are applied or skipped together. The
    exception is appended mappings, which are each considered separately.
  - A C(move), or a C(remove) by list index, is not safe to repeat. Put a C(test) operation before it.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
  - windlass.cluster.hiding
  - windlass.cluster.wait
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts the change and does not wait., support: full}
  diff_mode: {description: Shows the fields that differ., support: full}
options:
  kind:
    required: true
  name:
    required: true
  patch:
    description:
      - The JSON Patch operations to apply. Each has C(op) and C(path), and C(value) or C(from) if the operation needs
        it.
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
- name: Add one key to a ConfigMap and remove another
  windlass.cluster.k8s_json_patch:
    kind: ConfigMap
    namespace: shop
    name: settings
    patch:
      - {op: add, path: /data/size, value: large}
      - {op: remove, path: /data/colour}
"""

RETURN = r"""
result: {description: The patched object., returned: success, type: dict}
objects: {description: A list whose only item is the patched object., returned: success, type: list, elements: dict}
duration: {description: How many seconds the task waited., returned: with O(wait), type: int}
status:
  description: The HTTP status code with which the API server refused the patch.
  returned: when the server refuses the patch
  type: int
error:
  description: The HTTP status code with which the API server refused the patch. It is the same as RV(status).
  returned: when the server refuses the patch
  type: int
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import ApiError
from ..module_utils.manifests import json_patch
from ..module_utils.manifests.redact import payload_secrets, refuse_masks
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import hide
from ..module_utils.wait.goals import goal_from
from ..module_utils.wait.options import WaitOptions
from ..module_utils.write.json_patch import apply_json_patch
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report
from ..module_utils.write.waiting import wait_for_changes
from ..module_utils.write.writer import Writer

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.OBJECT,
    **options.HIDING,
    **options.WAIT,
    "kind": {"type": "str", "required": True},
    "name": {"type": "str", "required": True},
    "patch": {"type": "list", "elements": "dict", "required": True, **options.PAYLOAD},
}


def run(task: Task) -> Result:
    """Apply the JSON patch to the object, and wait for the object if asked to."""
    params = task.params
    json_patch.check(params["patch"])
    refuse_masks(params["patch"], "patch")
    goal, wait_options = goal_from(None, params["wait_condition"]), WaitOptions.from_options(params)
    report = Report(params, task.diff_mode)
    session = open_session(task)
    report_to_plan(task, session, report)
    resource = session.discovery.resolve(params["kind"], params["api_version"])
    ref = session.client.ref(resource, params["namespace"], params["name"])
    if resource.kind == "Secret":
        hide(payload_secrets(params["patch"]))
    try:
        with report.brief_on_failure():
            report.add(apply_json_patch(Writer(session.client, task.check_mode), ref, params["patch"]))
            if params["wait"]:
                wait_for_changes(session, report, goal, wait_options, report.changes)
    except ApiError as error:
        error.details["error"] = error.status
        raise
    finally:
        task.partial_result = report.by_object() if report.changes else {}
    return {}


MODULE = Module(run, OPTIONS, on_failure={"result": {}, "objects": []})


if __name__ == "__main__":
    MODULE.main()
