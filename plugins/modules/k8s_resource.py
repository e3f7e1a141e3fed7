#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_resource
short_description: Create, patch, replace or delete Kubernetes objects
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Makes objects exist with the given fields, and leaves the fields that you do not name alone.
  - Also answers to C(windlass.cluster.k8s), and takes the options of C(kubernetes.core.k8s).
  - All manifests are parsed and their kinds resolved before the first write. Namespaces and
    CustomResourceDefinitions are written first, so one task can hold them and what depends on them.
  - Check mode uses the server's dry run. Where that is impossible because the namespace or the CRD does not
    exist yet, the manifest itself is the plan.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
  - windlass.cluster.manifests
  - windlass.cluster.manifests.updating
  - windlass.cluster.manifests.restart_consumers
  - windlass.cluster.hiding
  - windlass.cluster.wait
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts the changes and writes nothing., support: full}
  diff_mode: {description: Shows the fields that differ., support: full}
options:
  state:
    description: V(patched) updates an object that exists, and only warns about one that does not.
    type: str
    choices: [present, absent, patched]
    default: present
  create_only:
    description:
      - Create the objects that are missing, and leave those that exist exactly as they are.
      - 'The annotation C(windlass.cluster/create-only: "true") in a manifest does that for one object.'
    type: bool
    default: false
    version_added: 0.3.0
  template:
    description:
      - A Jinja template of manifests, or a list of them, found in C(templates/) and rendered on the controller.
      - Each is a path, or a dict with C(path) and any of C(trim_blocks) (true), C(lstrip_blocks) (false),
        C(newline_sequence), and the C(_start_string) and C(_end_string) of C(variable), C(block) and C(comment).
    type: raw
  server_side_apply:
    description: With O(apply), let the server do the merge and track who owns each field.
    type: dict
    suboptions:
      field_manager: {description: The name under which the fields are owned., type: str, required: true}
      force_conflicts: {description: Take over fields that another manager owns., type: bool, default: false}
  validate:
    description: The server validates every manifest, and by default an unknown field fails the task.
    type: dict
    suboptions:
      fail_on_error: {description: V(false) turns an unknown field into a warning., type: bool}
      strict: {description: V(false) drops unknown fields silently., type: bool, default: true}
      version: {description: Refused. The cluster's own version is the one validated against., type: str}
  append_hash:
    description: Append a hash of its content to the name of a ConfigMap or Secret.
    type: bool
    default: false
  generate_name:
    description: Create a new object, named with this prefix and five random characters.
    type: str
  label_selectors:
    description:
      - Act only on the manifests whose labels match all of these.
      - With O(state=absent) the live objects' labels count. Without a name it then deletes every match, and needs
        an explicit O(namespace).
    type: list
    elements: str
  delete_all:
    description: With O(state=absent) and no name, delete every object of O(kind) in the explicit O(namespace).
    type: bool
    default: false
    aliases: [all]
  delete_options:
    description: How to delete.
    type: dict
    suboptions:
      propagationPolicy:
        description: What becomes of the object's dependents. V(Background) if not given.
        type: str
        choices: [Foreground, Background, Orphan]
      gracePeriodSeconds: {description: How long a pod may take to stop., type: int}
      preconditions:
        description: Fail unless the object still has these.
        type: dict
        suboptions:
          resourceVersion: {description: The version., type: str}
          uid: {description: The UID., type: str}
  continue_on_error:
    description: Go on after an object fails. The failure becomes a warning and that object's C(error).
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Set two keys of a ConfigMap
  windlass.cluster.k8s_resource:
    namespace: shop
    definition:
      kind: ConfigMap
      metadata:
        name: settings
      data:
        colour: blue
        size: "10"

- name: Apply a template and wait until its objects are ready
  windlass.cluster.k8s_resource:
    namespace: shop
    template: web.yml.j2
    apply: true
    wait: true

- name: Delete a ConfigMap
  windlass.cluster.k8s_resource:
    state: absent
    kind: ConfigMap
    namespace: shop
    name: settings
"""

RETURN = r"""
objects:
  description: The objects after the task, in the order given. A deleted one is shown as it last was.
  returned: success, and after a failure for those already done
  type: list
  elements: dict
result:
  description:
    - For one object, that object.
    - For several deleted by O(label_selectors) or O(delete_all), the list of them.
    - Otherwise a dict whose C(results) has C(changed), C(method) and C(result) for each.
  returned: success
  type: raw
method:
  description: One of V(create), V(update), V(replace), V(apply) and V(delete).
  returned: for one object
  type: str
duration:
  description: The seconds spent waiting.
  returned: with O(wait)
  type: int
error:
  description: The C(msg) and C(reason) of a failure.
  returned: with O(continue_on_error), for one object or for the wait
  type: dict
kept:
  description: The objects that O(state=absent) spared, because an annotation asks to keep them.
  returned: if there are any
  type: list
  elements: str
restarted:
  description: The workloads that were restarted, or would be, in the form C(Deployment shop/web).
  returned: with O(restart_consumers)
  type: list
  elements: str
diagnosis:
  description: What is wrong with the pods, as in M(windlass.cluster.wait_ready).
  returned: when a wait fails
  type: list
  elements: dict
"""

from dataclasses import replace
from typing import Any

from ..module_utils import options
from ..module_utils.apply.context import ApplyContext
from ..module_utils.apply.options import ApplyOptions, imperative_options
from ..module_utils.apply.pipeline import Pipeline
from ..module_utils.connect import open_unless_gone
from ..module_utils.errors import InvalidArguments
from ..module_utils.kube import selectors
from ..module_utils.manifests.load import manifests_of
from ..module_utils.task import Module, Result, Task
from ..module_utils.wait.goals import goal_from
from ..module_utils.wait.options import WaitOptions
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.OBJECT,
    **options.MANIFESTS,
    **options.TEMPLATE,
    **options.UPDATING,
    **options.LABEL_SELECTORS,
    **options.HIDING,
    **options.WAIT,
    "state": {"type": "str", "choices": ["present", "absent", "patched"], "default": "present"},
    "server_side_apply": {
        "type": "dict",
        **options.SHOWN,
        "options": {
            "field_manager": {"type": "str", "required": True},
            "force_conflicts": {"type": "bool", "default": False},
        },
    },
    "validate": {
        "type": "dict",
        **options.SHOWN,
        "options": {
            "fail_on_error": {"type": "bool"},
            "strict": {"type": "bool", "default": True},
            "version": {"type": "str"},
        },
    },
    "create_only": {"type": "bool", "default": False},
    "append_hash": {"type": "bool", "default": False},
    "restart_consumers": {"type": "bool", "default": False},
    "generate_name": {"type": "str"},
    "delete_all": {"type": "bool", "default": False, "aliases": ["all"]},
    "delete_options": {
        "type": "dict",
        **options.SHOWN,
        "options": {
            "propagationPolicy": {"type": "str", "choices": ["Foreground", "Background", "Orphan"]},
            "gracePeriodSeconds": {"type": "int"},
            "preconditions": {"type": "dict", "options": {"resourceVersion": {"type": "str"}, "uid": {"type": "str"}}},
        },
    },
    "continue_on_error": {"type": "bool", "default": False},
}
EXCLUSIVE = [("resource_definition", "src", "template"), ("merge_type", "apply"), ("name", "generate_name")]


def run(task: Task) -> Result:
    """Write or delete the manifests' objects, in the order given."""
    params, choices = task.params, _choices(task)
    report, manifests = Report(params, task.diff_mode), manifests_of(params)
    session = open_unless_gone(task)
    if session is None:
        return report.by_object()
    report_to_plan(task, session, report, params["namespace"])
    context = ApplyContext(session, choices, report)
    try:
        with report.brief_on_failure():
            if params["state"] == "absent":
                from ..module_utils.apply.delete import Deleter

                Deleter(context).delete(manifests)
            else:
                Pipeline(context).apply(manifests)
    finally:
        task.partial_result = report.by_object()
        if len(manifests) == 1 and report.size > 1:
            task.partial_result.update(method="delete", result=task.partial_result["objects"])
    return {}


def _choices(task: Task) -> ApplyOptions:
    """Translate the task's options into the pipeline's."""
    params = task.params
    if params["create_only"] and params["state"] == "patched":
        raise InvalidArguments("create_only never updates and state: patched never creates. Leave one of them out.")
    waits_for_presence = params["wait"] and params["state"] != "absent"
    return replace(
        imperative_options(params, task.warn),
        wait_options=WaitOptions.from_options(params),
        wait=params["wait"],
        goal=goal_from(None, params["wait_condition"] if waits_for_presence else None),
        may_create=params["state"] != "patched",
        label_selector=selectors.for_labels(params["label_selectors"]),
        create_only=params["create_only"],
        append_hash=params["append_hash"],
        restart_consumers=params["restart_consumers"],
        continue_on_error=params["continue_on_error"],
        delete_all=params["delete_all"],
        delete_options=_given(params["delete_options"] or {}),
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _given(value) if isinstance(value, dict) else value for key, value in values.items() if value is not None
    }


MODULE = Module(run, OPTIONS, {"mutually_exclusive": EXCLUSIVE}, on_failure={"result": {}, "objects": []})


if __name__ == "__main__":
    MODULE.main()
