#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_resource
short_description: Create, patch, replace or delete Kubernetes objects
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Creates, updates or deletes objects. By default, an update sets the fields that you give and leaves all other fields
    alone.
  - The module is also available as C(windlass.cluster.k8s), and accepts the options of C(kubernetes.core.k8s).
  - All manifests are parsed and their kinds resolved before the first write. Namespaces and CustomResourceDefinitions
    are written first, so one task can create them together with the objects that depend on them.
  - Check mode uses the API server's dry run. If a dry run is impossible because the namespace or the
    CustomResourceDefinition does not exist yet, the manifest itself is reported as the predicted object.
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
    description:
      - Whether the objects should exist. V(present) creates or updates them, and V(absent) deletes them.
      - V(patched) updates the objects that exist, and only warns about those that do not.
    type: str
    choices: [present, absent, patched]
    default: present
  create_only:
    description:
      - Create the objects that are missing, and leave existing objects unchanged.
      - >-
        To do this for a single object, give its manifest the annotation C(windlass.cluster/create-only: "true").
    type: bool
    default: false
    version_added: 0.3.0
  template:
    description:
      - A Jinja template of manifests, or a list of templates. Templates are searched for in C(templates/) and rendered
        on the controller.
      - >-
        Give each template as a path, or as a dict with C(path) and any of these Jinja settings: C(trim_blocks) (true by
        default), C(lstrip_blocks) (false by default), C(newline_sequence), C(variable_start_string),
        C(variable_end_string), C(block_start_string), C(block_end_string), C(comment_start_string) and
        C(comment_end_string).
    type: raw
  server_side_apply:
    description:
      - Use server-side apply, in which the API server merges the manifest and tracks who owns each field. Has an effect
        only with O(apply=true).
    type: dict
    suboptions:
      field_manager:
        description: The name of the field manager that owns the applied fields.
        type: str
        required: true
      force_conflicts: {description: Take over fields that another field manager owns., type: bool, default: false}
  validate:
    description:
      - How to treat unknown fields in a manifest. The API server validates every manifest, and by default an unknown
        field fails the task.
    type: dict
    suboptions:
      fail_on_error:
        description: Whether an unknown field fails the task. With V(false), it only causes a warning.
        type: bool
      strict:
        description: Whether to check for unknown fields. With V(false), they are dropped silently.
        type: bool
        default: true
      version:
        description:
          - Not supported, and setting it fails the task. Manifests are always validated against the cluster's own
            version.
        type: str
  append_hash:
    description: Append a hash of the content to the name of each ConfigMap or Secret.
    type: bool
    default: false
  generate_name:
    description: Create a new object whose name is this prefix followed by five random characters.
    type: str
  label_selectors:
    description:
      - Act only on the manifests that match all of these label selectors.
      - With O(state=absent), the selectors are matched against the live objects instead. If no name is given, every
        matching object is deleted, and O(namespace) must be set explicitly.
    type: list
    elements: str
  delete_all:
    description:
      - Delete every object of O(kind) in O(namespace), which must be set explicitly. Applies only with O(state=absent)
        and no name.
    type: bool
    default: false
    aliases: [all]
  delete_options:
    description: The options to send with each deletion for O(state=absent).
    type: dict
    suboptions:
      propagationPolicy:
        description:
          - How the dependents of a deleted object are treated, as with C(kubectl delete --cascade). Defaults to
            V(Background).
        type: str
        choices: [Foreground, Background, Orphan]
      gracePeriodSeconds: {description: How many seconds a deleted pod gets to stop., type: int}
      preconditions:
        description: The values that the object must still have to be deleted. If one differs, the task fails.
        type: dict
        suboptions:
          resourceVersion: {description: The C(resourceVersion) that the object must have., type: str}
          uid: {description: The UID that the object must have., type: str}
  continue_on_error:
    description:
      - Continue with the remaining objects after one fails. The failure is reported as a warning, and under C(error) in
        that object's result.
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
  description:
    - The objects as they are after the task, in the order given. A deleted object is shown as it was before the
      deletion.
  returned: success, and after a failure for the objects that were already done
  type: list
  elements: dict
result:
  description:
    - The outcome, in a form that depends on the number of objects. For a single object, it is that object.
    - For several objects that O(label_selectors) or O(delete_all) deleted, it is the list of those objects.
    - Otherwise it is a dict whose key C(results) lists C(changed), C(method) and C(result) for each object.
  returned: success
  type: raw
method:
  description:
    - The operation that was used on the object, which is V(create), V(update), V(replace), V(apply) or V(delete).
  returned: when the task has a single object
  type: str
duration:
  description: How many seconds the task waited.
  returned: with O(wait)
  type: int
error:
  description: The failure that O(continue_on_error) let pass, with its C(msg) and C(reason).
  returned: with O(continue_on_error), when the task's single object or the wait failed
  type: dict
kept:
  description: The objects that O(state=absent) did not delete, because an annotation marks them to be kept.
  returned: when objects were kept
  type: list
  elements: str
restarted:
  description:
    - The workloads that O(restart_consumers) restarted, or would restart in check mode, each in the form
      C(Deployment shop/web).
  returned: with O(restart_consumers)
  type: list
  elements: str
diagnosis:
  description:
    - The problems that kept pods from becoming ready, with logs and events, in the format of
      M(windlass.cluster.wait_ready).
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
    params, choices = task.params, _apply_options(task)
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


def _apply_options(task: Task) -> ApplyOptions:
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
        delete_options=_without_nulls(params["delete_options"] or {}),
    )


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if value is not None
    }


MODULE = Module(run, OPTIONS, {"mutually_exclusive": EXCLUSIVE}, on_failure={"result": {}, "objects": []})


if __name__ == "__main__":
    MODULE.main()
