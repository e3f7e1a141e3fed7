#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_apply
short_description: Make the cluster match a set of manifests
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Applies a set of manifests with server-side apply. The manifests come from O(src), O(template) and
    O(resource_definition), which together are called the source.
  - A field that you remove from the source is removed from the object, and drift in the source's fields is corrected.
    Fields that only other field managers set are left alone.
  - Every object is dry-run before the first write. The objects are then written in stages by kind, and the task waits
    for all of them together.
  - With O(set_name), the objects are recorded in the cluster as an ApplySet, so that O(prune) can delete the objects
    that you remove from the source.
  - >-
    An object whose manifest has the annotation C(windlass.cluster/create-only: "true") is created, but never updated.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.manifests.restart_consumers
  - windlass.cluster.hiding
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode:
    description: Predicts the changes, even on an empty cluster.
    support: full
  diff_mode: {description: Shows the fields that differ in each object., support: full}
options:
  src:
    description:
      - The files, folders, globs or URLs to read manifests from. For a folder, all its C(.yml), C(.yaml) and C(.json)
        files are read, at any depth.
      - A folder that contains a kustomization is built with the program C(kustomize) or C(kubectl).
      - On a local connection, paths are also searched for in C(files/), and the files may be encrypted with Ansible
        Vault. On any other connection, the paths are on the managed host.
    type: raw
  template:
    description:
      - Jinja templates of manifests, in the form that M(windlass.cluster.k8s_resource) accepts. Their objects are
        applied together with those of O(src) and O(resource_definition).
    type: raw
  resource_definition:
    description: Manifests given inline, as an object, a list of objects, or YAML or JSON text.
    type: raw
    aliases: [definition, inline]
  namespace:
    description:
      - The namespace for objects whose manifests name none, and for the ApplySet parent, which is the ConfigMap that
        records the ApplySet. Defaults to the namespace of the kubeconfig context.
    type: str
  state:
    description:
      - Whether the objects should exist.
      - V(absent) deletes the members of the ApplySet O(set_name). Without O(set_name), it deletes the objects in the
        source.
    type: str
    choices: [present, absent]
    default: present
  set_name:
    description: The name of the ApplySet that records these objects as its members. O(prune) requires it.
    type: str
  prune:
    description:
      - Delete the members of the ApplySet O(set_name) that are no longer in the source, once the applied objects are
        ready.
    type: bool
    default: false
  prune_data:
    description:
      - Allow pruning, O(state=absent) and a rollback to delete objects that may hold data. Otherwise these objects are
        kept.
      - They are Namespaces, CustomResourceDefinitions, PersistentVolumes, PersistentVolumeClaims, VolumeSnapshots, any
        object whose deletion would also delete a claim or a snapshot, and Secrets with keys from
        M(windlass.cluster.k8s_secret).
    type: bool
    default: false
  force_conflicts:
    description:
      - Take back ownership of fields in the source that another field manager has changed. With V(false), such a
        conflict fails the task.
    type: bool
    default: true
  recreate_immutable:
    description:
      - Delete and recreate an object if the source changes one of its immutable fields. An object that may hold data is
        never recreated.
    type: bool
    default: false
  restart_on_config_change:
    description:
      - Restart the workloads in the source when the source changes the content of a ConfigMap or Secret that they use.
      - This works through an annotation on their pod templates, so turning the option on or off restarts them once.
    type: bool
    default: false
  rollback_on_failure:
    description:
      - If a write or the wait fails, restore the objects that this run changed and delete the objects that it created.
        The task still fails.
    type: bool
    default: false
  wait:
    description: Wait until every applied object is ready and every deleted object is gone.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Deploy an app, and roll back if it does not become ready
  windlass.cluster.k8s_apply:
    namespace: shop
    src: manifests
    template: web.yml.j2
    set_name: web
    prune: true
    restart_on_config_change: true
    rollback_on_failure: true

- name: Delete the app, except for the objects that hold data
  windlass.cluster.k8s_apply:
    namespace: shop
    set_name: web
    state: absent
"""

RETURN = r"""
created:
  description: The objects that were created, each in the form C(Deployment shop/web).
  returned: always
  type: list
  elements: str
updated:
  description: The objects that were changed or recreated, each in the form C(Deployment shop/web).
  returned: always
  type: list
  elements: str
unchanged:
  description: The objects that already matched their manifests, each in the form C(Deployment shop/web).
  returned: always
  type: list
  elements: str
pruned:
  description: The objects that were deleted by O(prune) or O(state=absent), each in the form C(Deployment shop/web).
  returned: always
  type: list
  elements: str
kept:
  description:
    - The objects that were due to be deleted but were kept, each in the form C(Deployment shop/web). A warning gives
      the reason for each.
  returned: always
  type: list
  elements: str
rolled_back:
  description:
    - The outcome of O(rollback_on_failure). C(restored) lists the objects that were restored, C(removed) the new
      objects that were deleted, and C(problems) what could not be undone or did not recover.
  returned: after a rollback
  type: dict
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
  returned: when the wait fails
  type: list
  elements: dict
"""

import os
from dataclasses import replace
from typing import Any

from ..module_utils import options
from ..module_utils.apply.context import ApplyContext
from ..module_utils.apply.delete import Deleter
from ..module_utils.apply.options import declarative_options
from ..module_utils.apply.pipeline import Pipeline
from ..module_utils.apply.plan import SourceGaps
from ..module_utils.connect import open_unless_gone
from ..module_utils.errors import Failure, InvalidArguments, InvalidManifest
from ..module_utils.kube.messages import APPLY_CONFLICT, IMMUTABLE
from ..module_utils.manifests import load, trees
from ..module_utils.manifests.marks import skipped_hook
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import join_some
from ..module_utils.wait.options import WaitOptions
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report

OFF = {"type": "bool", "default": False}
OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.HIDING,
    **options.WAIT_ONLY,
    **options.MANIFESTS,
    **options.TEMPLATE,
    **options.STATE,
    "src": {"type": "raw", **options.declare("path", "manifest_tree")},
    "namespace": {"type": "str"},
    "set_name": {"type": "str"},
    "prune": OFF,
    "prune_data": OFF,
    "force_conflicts": {"type": "bool", "default": True},
    "recreate_immutable": OFF,
    "restart_on_config_change": OFF,
    "restart_consumers": OFF,
    "rollback_on_failure": OFF,
    "wait": {"type": "bool", "default": True},
}
_ADVICE = {IMMUTABLE: "recreate_immutable does that.", APPLY_CONFLICT: "Set force_conflicts to take those fields over."}
_PIPELINE_OPTIONS = (
    "namespace",
    "set_name",
    "prune",
    "prune_data",
    "recreate_immutable",
    "restart_on_config_change",
    "restart_consumers",
    "rollback_on_failure",
)


def run(task: Task) -> Result:
    """Apply the manifests server-side, or delete them or their ApplySet."""
    params, report = task.params, Report(task.params, task.diff_mode)
    absent = params["state"] == "absent"
    if params["prune"] and params["set_name"] is None:
        raise InvalidArguments("prune needs set_name, to know which objects belong together.")
    sources, left_out = ({}, []) if absent and params["set_name"] is not None else _sources(task)
    manifests = [load.with_option_defaults(manifest, params) for found in sources.values() for manifest in found]
    choices = replace(
        declarative_options(WaitOptions.from_options(params), params["wait"], params["force_conflicts"]),
        advice=_ADVICE,
        data_advice=", and prune_data is not set",
        keep_unchecked=True,
        **{name: params[name] for name in _PIPELINE_OPTIONS},
    )
    session = open_unless_gone(task)
    if session is None:
        return report.by_outcome()
    report_to_plan(task, session, report, params["namespace"])
    try:
        context = ApplyContext(session, choices, report)
        if absent:
            Deleter(context).delete(_named_manifests(manifests, skip_generated=True))
        elif not all(skipped_hook(manifest.obj) for manifest in manifests):
            gaps = SourceGaps([name for name in sources if not sources[name]], left_out)
            Pipeline(context).apply(_named_manifests(manifests), gaps=gaps)
        elif params["prune"]:
            msg = "The source has no objects to apply, so nothing is pruned. To remove the set, use state: absent."
            raise Failure("EmptySource", msg)
        else:
            task.warn("The source has no objects to apply.")
    finally:
        task.partial_result = report.by_outcome()
    return {}


def _named_manifests(manifests: list[load.Manifest], skip_generated: bool = False) -> list[load.Manifest]:
    """Return the manifests that have a name, and raise InvalidManifest for one that lacks it.

    A skipped hook needs no name. With `skip_generated`, neither does a manifest with generateName: it was never
    applied, so a deletion can ignore it.
    """
    for manifest in manifests:
        metadata = manifest.obj["metadata"]
        is_never_applied = (skip_generated and metadata.get("generateName")) or skipped_hook(manifest.obj)
        if metadata.get("name") is None and not is_never_applied:
            raise InvalidManifest(manifest.origin, f"the {manifest.obj['kind']} has no name, which k8s_apply needs.")
    return [manifest for manifest in manifests if manifest.obj["metadata"].get("name") is not None]


def _sources(task: Task) -> tuple[dict[str, list[load.Manifest]], list[str]]:
    """Return the manifests of each file, template and definition, and the files that `src` seems to have missed."""
    params = task.params
    if all(params[name] is None for name in ("src", "template", "resource_definition")):
        raise InvalidArguments("Give src, template or definition.")
    paths = params["src"] if isinstance(params["src"], list) else [] if params["src"] is None else [params["src"]]
    texts = load.rendered_templates(params["template"] or [])
    templates = [item for item in texts if not item.get("in_src")]
    decrypted = {os.path.abspath(item["path"]): item["text"] for item in texts if item.get("in_src")}
    tree = trees.read([str(path) for path in paths], params["request_timeout"], decrypted)
    # A template may render to nothing on purpose, but an empty file may well be the output of a failed command.
    if empty := [*tree.empty, *(item["file"] for item in templates if item["is_blank"])]:
        if params["prune"] and params["state"] == "present":
            advice = "Fill it, or take it out of the source."
            raise Failure(
                "EmptySource", f"{join_some(empty)} has no objects, so nothing is applied or pruned. {advice}"
            )
        task.warn(f"{join_some(empty)} has no objects.")
    left_out = trees.skipped_manifests(tree, [item["file"] for item in templates])
    if visible := [path for path in left_out if not any(name.startswith(".") for name in path.split("/")[-2:])]:
        task.warn(f"{join_some(visible)} is left out, though it looks like a manifest. Name it in src or template.")

    sources = dict(tree.manifests)
    for template in templates:
        sources.setdefault(template["path"], []).extend(load.from_text(template["text"], template["path"]))
    definition = params["resource_definition"]
    if definition and isinstance(definition, list):
        items = {f"definition, item {number}": item for number, item in enumerate(definition, 1)}
        sources.update({origin: list(load.from_value(item, origin)) for origin, item in items.items()})
    elif definition is not None:
        sources["definition"] = load.from_definition(definition)
    return sources, left_out


MODULE = Module(run, OPTIONS, on_failure=Report({}, diff_mode=False).by_outcome())


if __name__ == "__main__":
    MODULE.main()
