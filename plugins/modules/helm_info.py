#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_info
short_description: Read a Helm release
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Returns the newest revision of a Helm release, with its values, notes, objects and hooks.
extends_documentation_fragment:
  - windlass.cluster.helm.release
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.helm
attributes:
  check_mode: {description: Only reads., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  release_state:
    description:
      - Return the release only if it is in one of these states. Defaults to V(deployed) and V(failed).
      - The other states are V(pending), V(superseded), V(uninstalled) and V(uninstalling). V(all) matches any state.
      - With V(superseded) alone, the task returns the newest superseded revision.
    type: list
    elements: str
    default: []
  get_all_values:
    description: Also return the chart's default values, and not only the values that were given to the release.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read a release
  windlass.cluster.helm_info:
    name: store
    namespace: shop
  register: store

- name: Show the release's revision number
  ansible.builtin.debug:
    msg: "{{ store.status.revision | default('not installed') }}"
"""

RETURN = r"""
status:
  description: The newest revision of the release, or the one that O(release_state) selects.
  returned: if the release exists and its state is in O(release_state)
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
    notes: {description: The chart's rendered notes., type: str}
    manifest:
      description: The release's objects, as Helm rendered them.
      type: list
      elements: dict
    hooks: {description: The manifests of the release's hooks., type: list, elements: dict}
"""

import json
from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import InvalidArguments
from ..module_utils.helm.proxy import proxy_to
from ..module_utils.helm.runner import Helm, flags
from ..module_utils.helm.storage import ReleaseStorage
from ..module_utils.manifests.redact import without_secrets
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.HELM_RELEASE,
    "release_state": {"type": "list", "elements": "str", "default": []},
    "get_all_values": {"type": "bool", "default": False},
}
STATES = ("all", "deployed", "failed", "pending", "superseded", "uninstalled", "uninstalling")


def run(task: Task) -> Result:
    """Return the release's newest revision as `status`, or nothing if it is in none of the requested states."""
    params, helm = task.params, Helm(task)
    states = params["release_state"] or ["deployed", "failed"]
    if unknown := set(states) - set(STATES):
        raise InvalidArguments(f"release_state has {', '.join(sorted(unknown))}. The states are {', '.join(STATES)}.")
    client = open_session(task).client
    storage = ReleaseStorage(client, params["release_namespace"], params["release_name"])
    revision = storage.newest("superseded") if states == ["superseded"] else storage.newest()
    if not (revision and {"all", revision.status.partition("-")[0]} & set(states)):
        return {}
    values = revision.values
    if params["get_all_values"]:
        given = flags({"namespace": storage.namespace, "revision": revision.number, "all": True, "output": "json"})
        with proxy_to(client) as variables:
            output = helm.run(f"read {storage}", ["get", "values", *given, "--", storage.name], variables=variables)
        values = json.loads(output.stdout) or {}
    notes = (revision.body["info"].get("notes") or "").rstrip()
    status = {**revision.summary(params["show_secrets"], values), "notes": notes and f"NOTES:\n{notes}"}
    objects = {"manifest": revision.objects, "hooks": revision.hooks}
    if not params["show_secrets"]:
        helm.mask.add_values(revision.values)
        helm.mask.add_objects([*revision.objects, *revision.hooks])
        status["notes"] = helm.mask(status["notes"])
        objects = {key: list(map(without_secrets, found)) for key, found in objects.items()}
    return {"status": {**status, **objects}}


MODULE = Module(run, OPTIONS, read_only=True)


if __name__ == "__main__":
    MODULE.main()
