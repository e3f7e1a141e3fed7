#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm
short_description: Install, upgrade or uninstall a Helm release
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Makes a revision only if the chart, the values or what they render differ from the stored release, random values
    aside, or if that is not deployed. Otherwise it restores what was deleted or edited by hand.
  - A failed hook gives its log. With O(wait), a broken rollout fails early with its cause.
extends_documentation_fragment:
  - windlass.cluster.helm.release
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.helm
  - windlass.cluster.helm.chart
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Dry-runs the objects. No hook runs., support: full}
  diff_mode: {description: Shows for each object the fields that differ., support: full}
options:
  release_state:
    description: Whether the release is to exist.
    type: str
    choices: [present, absent]
    default: present
    aliases: [state]
  create_namespace:
    description: Create the namespace of a new release.
    type: bool
    default: false
  wait:
    description: Wait until the objects are ready, or gone.
    type: bool
    default: false
  wait_for_jobs:
    description: With O(wait), also wait until Jobs have completed.
    type: bool
    default: false
  timeout:
    description: How long each hook and the wait may take, such as V(90s) or V(1h30m). By default V(5m).
    type: str
  wait_timeout:
    description: The same as O(timeout).
    type: str
  atomic:
    description: Wait, and after a failure roll back, or uninstall a new release. What existed before the task stays.
    type: bool
    default: false
  cleanup_on_fail:
    description: Delete the objects that a failed upgrade has created.
    type: bool
    default: false
  correct_drift:
    description:
      - Restore the objects and fields that were deleted or edited by hand. V(false) only reports them.
      - A Secret's data, what a controller or a hook wrote, and what the server refuses to set back are only reported.
    type: bool
    default: true
  ignore_drift:
    description: Objects and fields whose drift is neither corrected nor reported. An upgrade overwrites them as usual.
    type: list
    elements: dict
    version_added: 0.3.0
    suboptions:
      kind: {description: "The kind, such as V(Deployment) or V(deploy).", type: str, required: true}
      name: {description: The object's name. By default every object of the kind., type: str}
      namespace: {description: Its namespace. By default any., type: str}
      fields:
        description:
          - Paths such as V(spec.replicas) or V(data[app.conf]). A list's item goes by its name or its position.
          - By default the whole object, which is then not created again either.
        type: list
        elements: str
  recover_pending_after:
    description:
      - Count a revision as failed, and go on, if it has been pending for this many seconds.
      - Choose more than any upgrade takes. By default a pending release fails the task.
    type: int
  force:
    description: Make a revision even if nothing differs, and replace the objects instead of patching them.
    type: bool
    default: false
  server_side:
    description: Whether Helm 4 uses server-side apply.
    type: str
    choices: [auto, "true", "false"]
  force_conflicts:
    description: With Helm 4's server-side apply, take over fields that others have changed.
    type: bool
    default: false
  take_ownership:
    description: Take over existing objects that are not of this release. Needs Helm 3.17.
    type: bool
    default: false
  reset_values:
    description: Start from the chart's own values. Set it to V(false) for the next two options.
    type: bool
    default: true
  reuse_values:
    description: Start from the previous revision's values, its chart's included.
    type: bool
  reset_then_reuse_values:
    description: Start from the chart's own values and those given to the previous revision. Needs Helm 3.14.
    type: bool
    default: false
  history_max:
    description: How many revisions to keep. By default as many as Helm does.
    type: int
  purge:
    description: When uninstalling, delete the history too.
    type: bool
    default: true
  replace:
    description: Has no effect, because a release that was uninstalled with its history is always installed again.
    type: bool
    default: false
  skip_crds:
    description: Neither install nor compare the CRDs in the chart's C(crds/).
    type: bool
    default: false
  upgrade_crds:
    description:
      - First apply the CRDs in C(crds/) that differ from the cluster's, which Helm's own upgrade never does.
      - No CRD is deleted, and one that would lose a stored version fails the task. O(atomic) does not undo this.
    type: bool
    default: false
    version_added: 0.3.0
  skip_schema_validation:
    description: Do not check the values against the chart's schema. Needs Helm 3.16.
    type: bool
    default: false
  post_renderer:
    description: A program that rewrites the manifests or, with Helm 4, a plugin's name.
    type: str
  insecure_skip_tls_verify:
    description: Do not verify the certificate of the chart's server.
    type: bool
    default: false
    aliases: [skip_tls_certs_check]
"""

EXAMPLES = r"""
- name: Install or upgrade an app, and roll back if it does not come up
  windlass.cluster.helm:
    name: store
    namespace: shop
    chart_ref: charts/store
    values:
      replicas: 2
    atomic: true

- name: Uninstall it
  windlass.cluster.helm:
    name: store
    namespace: shop
    state: absent
"""

RETURN = r"""
status:
  description: The newest revision. It is empty if there is none, or if the task fails before reading it.
  returned: always
  type: dict
  contains:
    name: {description: The release's name., type: str}
    namespace: {description: Its namespace., type: str}
    revision: {description: The revision's number., type: str}
    updated: {description: When it was made., type: str}
    status: {description: "Such as V(deployed) or V(failed).", type: str}
    chart: {description: The chart's name and version., type: str}
    app_version: {description: The app's version., type: str}
    release_values: {description: "The values, hidden without O(show_secrets). Also the key C(values).", type: dict}
differences:
  description:
    - Which of V(chart), V(version), V(values) and V(post_renderer) differ from a deployed release.
    - V(chart) also stands for a chart that renders something else, as when an API has arrived.
  returned: always
  type: list
  elements: str
drift:
  description: The objects of an unchanged release that differed from its stored manifest.
  returned: always
  type: list
  elements: str
uncorrected_drift:
  description: "What of that is left by design, as in C(Secret shop/db: data.password: it is a Secret's data)."
  returned: always
  type: list
  elements: str
  version_added: 0.3.0
differing_crds:
  description: The CRDs in the chart's C(crds/) that differed from the cluster's, or that an upgrade found missing.
  returned: always
  type: list
  elements: str
  version_added: 0.3.0
hooks:
  description: The hooks that the install, upgrade or uninstall runs.
  returned: always
  type: list
  elements: str
  version_added: 0.3.0
created: {description: Each new object as in C(Deployment shop/web)., returned: always, type: list, elements: str}
updated: {description: The changed ones., returned: always, type: list, elements: str}
unchanged: {description: Those that were right already., returned: always, type: list, elements: str}
pruned: {description: The deleted ones., returned: always, type: list, elements: str}
kept: {description: Those that leave the release but stay., returned: always, type: list, elements: str}
diagnosis:
  description: As in M(windlass.cluster.wait_ready).
  returned: if a hook or the wait fails
  type: list
  elements: dict
command: {description: The Helm command., returned: unless the task fails before one, type: str}
rc: {description: Its exit code., returned: with RV(command), type: int}
stdout: {description: Its output., returned: with RV(command), type: str}
stdout_lines: {description: The lines of that., returned: with RV(command), type: list, elements: str}
stderr: {description: Its error output., returned: with RV(command), type: str}
stderr_lines: {description: The lines of that., returned: with RV(command), type: list, elements: str}
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_unless_gone
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.helm import repositories
from ..module_utils.helm.release import EMPTY_RESULT, Release
from ..module_utils.helm.runner import Helm
from ..module_utils.task import NO_OUTPUT, Module, Result, Task

OFF = {"type": "bool", "default": False}
ON = {"type": "bool", "default": True}
OPTIONS: dict[str, Any] = {
    **options.HELM_RELEASE,
    **options.HELM_CHART,
    **options.STABLE_FOR,
    **options.FAIL_FAST,
    **dict.fromkeys(("create_namespace", "wait", "wait_for_jobs", "atomic", "cleanup_on_fail", "replace"), OFF),
    **dict.fromkeys(("force", "force_conflicts", "take_ownership", "reset_then_reuse_values"), OFF),
    **dict.fromkeys(("skip_crds", "upgrade_crds", "skip_schema_validation"), OFF),
    **dict.fromkeys(("correct_drift", "reset_values", "purge"), ON),
    "release_state": {**options.STATE["state"], "aliases": ["state"]},
    "timeout": {"type": "str"},
    "wait_timeout": {"type": "str"},
    "recover_pending_after": {"type": "int"},
    "ignore_drift": {
        "type": "list",
        "elements": "dict",
        **options.SHOWN,
        "options": {
            "kind": {"type": "str", "required": True},
            "name": {"type": "str"},
            "namespace": {"type": "str"},
            "fields": {"type": "list", "elements": "str"},
        },
    },
    "server_side": {"type": "str", "choices": ["auto", "true", "false"]},
    "reuse_values": {"type": "bool"},
    "history_max": {"type": "int"},
    "post_renderer": {"type": "str"},
    "insecure_skip_tls_verify": {**OFF, "aliases": ["skip_tls_certs_check"]},
}
RULES: dict[str, Any] = {
    "required_if": [("release_state", "present", ["chart_ref"])],
    "mutually_exclusive": [("timeout", "wait_timeout")],
}


def run(task: Task) -> Result:
    params, helm = task.params, Helm(task)
    if params["force"] and (params["force_conflicts"] or params["server_side"]):
        raise InvalidArguments("force does not go with server_side or force_conflicts.")
    if params["reset_values"] and (params["reuse_values"] or params["reset_then_reuse_values"]):
        task.warn("The previous values are not reused unless reset_values is false.")
    if params["skip_crds"] and params["upgrade_crds"]:
        raise InvalidArguments("skip_crds does not go with upgrade_crds.")
    if params["update_repo_cache"]:
        repositories.update_all(helm)
    try:
        return _reconcile(task, helm)
    except Failure as failure:
        # An API error's HTTP status would take the place of the release's.
        failure.details.pop("status", None)
        raise


def _reconcile(task: Task, helm: Helm) -> Result:
    state = task.params["release_state"]
    if (session := open_unless_gone(task, state=state)) is None:
        return EMPTY_RESULT
    release = Release(task, session, helm)
    try:
        (release.deploy if state == "present" else release.remove)()
    finally:
        task.partial_result = release.result
    return {}


MODULE = Module(run, OPTIONS, RULES, on_failure={**NO_OUTPUT, **EMPTY_RESULT})


if __name__ == "__main__":
    MODULE.main()
