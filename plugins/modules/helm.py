#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm
short_description: Install, upgrade or uninstall a Helm release
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Installs, upgrades or uninstalls a Helm release.
  - A new revision is created only if the release is not in the C(deployed) state, or if the chart, the values or the
    rendered manifests differ from the stored release. Values that the chart generates at random do not count.
  - If no revision is needed, the task corrects drift. That is, it restores what was deleted or edited by hand.
  - If a hook fails, the task reports the hook's log. With O(wait), a broken rollout fails the task early, with its
    cause.
extends_documentation_fragment:
  - windlass.cluster.helm.release
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.helm
  - windlass.cluster.helm.chart
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts the changes with a dry run of each object. No hook runs., support: full}
  diff_mode: {description: Shows the fields that differ in each object., support: full}
options:
  release_state:
    description: V(present) installs or upgrades the release, and V(absent) uninstalls it.
    type: str
    choices: [present, absent]
    default: present
    aliases: [state]
  create_namespace:
    description: Create the namespace when installing a new release, if it does not exist.
    type: bool
    default: false
  wait:
    description: Wait until the release's objects are ready or, after an uninstall, gone.
    type: bool
    default: false
  wait_for_jobs:
    description: With O(wait), also wait until Jobs have completed.
    type: bool
    default: false
  timeout:
    description:
      - How long each hook and the wait for the objects may take, such as V(90s) or V(1h30m). Defaults to V(5m).
    type: str
  wait_timeout:
    description: Another name for O(timeout). Give only one of the two.
    type: str
  atomic:
    description:
      - Roll back a failed upgrade, and uninstall a new release whose install fails. This implies O(wait).
      - Objects that existed before the task are kept.
    type: bool
    default: false
  cleanup_on_fail:
    description: If an upgrade fails, delete the objects that it created.
    type: bool
    default: false
  correct_drift:
    description:
      - Restore objects and fields that were deleted or edited by hand. With V(false), they are only reported.
      - Some drift is reported but never corrected. That applies to the data of a Secret, to changes made by a
        controller or a hook, and to changes that the API server refuses to revert.
    type: bool
    default: true
  ignore_drift:
    description: Objects and fields whose drift is neither corrected nor reported. An upgrade still overwrites them.
    type: list
    elements: dict
    version_added: 0.3.0
    suboptions:
      kind:
        description: The kind of the object, such as V(Deployment) or V(deploy).
        type: str
        required: true
      name: {description: The name of the object. By default every object of the kind matches., type: str}
      namespace: {description: The namespace of the object. By default every namespace matches., type: str}
      fields:
        description:
          - The paths of the fields to ignore, such as V(spec.replicas) or V(data[app.conf]). Select a list item by its
            name or its position.
          - By default the whole object is ignored, so it is also not recreated if it was deleted.
        type: list
        elements: str
  recover_pending_after:
    description:
      - Treat a revision that has been pending for this many seconds as failed, and continue.
      - Choose a time that is longer than any upgrade takes. By default the task fails if the release is pending.
    type: int
  force:
    description: Create a new revision even if nothing differs, and replace the objects instead of patching them.
    type: bool
    default: false
  server_side:
    description: Whether Helm uses server-side apply. Needs Helm 4.
    type: str
    choices: [auto, "true", "false"]
  force_conflicts:
    description: With Helm 4's server-side apply, take over fields that another field manager has changed.
    type: bool
    default: false
  take_ownership:
    description: Adopt existing objects that do not belong to this release. Needs Helm 3.17.
    type: bool
    default: false
  reset_values:
    description:
      - On an upgrade, start from the chart's default values, and not from those of the previous revision.
      - By default this is V(true), unless you set O(reuse_values) or O(reset_then_reuse_values).
    type: bool
  reuse_values:
    description:
      - On an upgrade, start from the values of the previous revision, including the defaults of its chart.
      - Does not go with O(reset_values=true).
    type: bool
  reset_then_reuse_values:
    description:
      - On an upgrade, start from the chart's default values plus the values that were given to the previous revision.
      - Needs Helm 3.14, and does not go with O(reset_values=true).
    type: bool
    default: false
  history_max:
    description: How many revisions of the release to keep. By default Helm's own limit applies.
    type: int
  purge:
    description: When uninstalling, also delete the release's history.
    type: bool
    default: true
  replace:
    description: Has no effect. A release that was uninstalled with its history kept is always installed again.
    type: bool
    default: false
  skip_crds:
    description: Do not install the CRDs in the chart's C(crds/) folder, and do not compare them with the cluster's.
    type: bool
    default: false
  upgrade_crds:
    description:
      - Before Helm runs, apply the CRDs in the chart's C(crds/) folder that differ from the cluster's. Helm itself
        never upgrades them.
      - No CRD is deleted, and the task fails if a CRD would lose a stored version. O(atomic) does not undo these
        changes.
    type: bool
    default: false
    version_added: 0.3.0
  skip_schema_validation:
    description: Do not check the values against the chart's schema. Needs Helm 3.16.
    type: bool
    default: false
  post_renderer:
    description: The post-renderer that rewrites the manifests. Give an executable or, with Helm 4, a plugin's name.
    type: str
  insecure_skip_tls_verify:
    description: Do not verify the TLS certificate of the server that the chart is downloaded from.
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

- name: Uninstall a release
  windlass.cluster.helm:
    name: store
    namespace: shop
    state: absent
"""

RETURN = r"""
status:
  description: The newest revision of the release. Empty if there is none, or if the task failed before reading it.
  returned: always
  type: dict
  contains:
    name: {description: The name of the release., type: str}
    namespace: {description: The namespace of the release., type: str}
    revision: {description: The number of the revision., type: str}
    updated: {description: When the revision was deployed., type: str}
    status:
      description: The status of the revision, such as V(deployed) or V(failed).
      type: str
    chart:
      description: The chart's name and version, such as V(store-1.0.0).
      type: str
    app_version: {description: The chart's C(appVersion)., type: str}
    release_values:
      description:
        - The values of the revision, which are masked unless O(show_secrets=true).
        - They are also returned under the key C(values).
      type: dict
differences:
  description:
    - What differs from the deployed release, out of V(chart), V(version), V(values) and V(post_renderer).
    - V(chart) is also listed if the same chart renders different manifests, for example because the cluster has gained
      an API.
  returned: always
  type: list
  elements: str
drift:
  description: The objects that differed from the release's stored manifest, if the release needed no new revision.
  returned: always
  type: list
  elements: str
uncorrected_drift:
  description:
    - The drift that the task leaves by design, each item with its object and the reason.
    - "For example, C(Secret shop/db: data.password: it is a Secret's data)."
  returned: always
  type: list
  elements: str
  version_added: 0.3.0
differing_crds:
  description: The CRDs in the chart's C(crds/) folder that differed from the cluster's, or were missing at an upgrade.
  returned: always
  type: list
  elements: str
  version_added: 0.3.0
hooks:
  description: The hooks that the install, upgrade or uninstall runs, in the form C(Job shop/migrate).
  returned: always
  type: list
  elements: str
  version_added: 0.3.0
created:
  description: The objects that were created, in the form C(Deployment shop/web).
  returned: always
  type: list
  elements: str
updated: {description: The objects that were changed., returned: always, type: list, elements: str}
unchanged: {description: The objects that needed no change., returned: always, type: list, elements: str}
pruned: {description: The objects that were deleted., returned: always, type: list, elements: str}
kept:
  description: The objects that left the release but were not deleted.
  returned: always
  type: list
  elements: str
diagnosis:
  description: What is wrong with the pods, in the same form as M(windlass.cluster.wait_ready) returns.
  returned: if a hook or the wait fails
  type: list
  elements: dict
command:
  description: The Helm command line. It is also returned if the command was not needed, or check mode skipped it.
  returned: unless the task fails before it has a command
  type: str
rc: {description: Helm's exit code., returned: with RV(command), type: int}
stdout: {description: Helm's standard output., returned: with RV(command), type: str}
stdout_lines: {description: The lines of RV(stdout)., returned: with RV(command), type: list, elements: str}
stderr: {description: Helm's standard error., returned: with RV(command), type: str}
stderr_lines: {description: The lines of RV(stderr)., returned: with RV(command), type: list, elements: str}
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
    **dict.fromkeys(("correct_drift", "purge"), ON),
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
    "reset_values": {"type": "bool"},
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
    """Check the options, and install, upgrade or uninstall the Helm release."""
    params, helm = task.params, Helm(task)
    if params["force"] and (params["force_conflicts"] or params["server_side"]):
        raise InvalidArguments("force does not go with server_side or force_conflicts.")
    reuses = params["reuse_values"] or params["reset_then_reuse_values"]
    if params["reset_values"] is None:
        params["reset_values"] = not reuses
    elif params["reset_values"] and reuses and params["release_state"] == "present":
        raise InvalidArguments("reset_values: true would drop the values that the task is to reuse. Leave one out.")
    if params["skip_crds"] and params["upgrade_crds"]:
        raise InvalidArguments("skip_crds does not go with upgrade_crds.")
    if params["update_repo_cache"]:
        repositories.update_all(helm)
    try:
        return _reconcile(task, helm)
    except Failure as failure:
        # An API error's HTTP status would overwrite the result's `status`, which describes the release.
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
