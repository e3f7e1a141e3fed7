#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kubeconfig
short_description: Add, change and remove the entries of a kubeconfig file
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Edits the clusters, users and contexts of a kubeconfig file by name, and keeps all other entries. The module does
    not connect to a cluster.
  - The file is written only if its content changes, and is replaced atomically by a rename. Writing drops the file's
    comments, as kubectl does.
  - An existing file keeps its mode, and a new file gets the mode 0600.
attributes:
  check_mode: {description: Predicts the change., support: full}
  diff_mode: {description: Shows the fields that differ., support: full}
options:
  path:
    description:
      - The path of the kubeconfig file to edit, on the host that runs the task.
      - The file need not exist. However, if it is missing and O(dest) would lose entries as a result, the task fails.
    type: path
    required: true
  dest:
    description:
      - Write the edited kubeconfig to this file instead of O(path), replacing what this file contains.
      - If this file is in another folder than O(path), relative paths in the kubeconfig are made absolute.
    type: path
  clusters:
    description: The clusters to add, change or remove.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The name of the cluster entry., type: str, required: true}
      cluster:
        description: The fields of the cluster as in a kubeconfig, such as C(server).
        type: dict
      behavior: &behavior
        description:
          - What to do with an existing entry of this name. V(merge) sets the given fields and keeps the others,
            V(replace) replaces the whole entry, V(keep) leaves it unchanged, and V(remove) deletes it.
          - If there is no such entry, every choice except V(remove) adds it.
        type: str
        choices: [merge, replace, keep, remove]
        default: merge
  users:
    description: The users to add, change or remove.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The name of the user entry., type: str, required: true}
      user:
        description: The fields of the user as in a kubeconfig, such as C(token) or C(exec).
        type: dict
      behavior: *behavior
  contexts:
    description: The contexts to add, change or remove.
    type: list
    elements: dict
    default: []
    suboptions:
      name: {description: The name of the context entry., type: str, required: true}
      context:
        description: The fields of the context as in a kubeconfig, such as C(cluster), C(user) and C(namespace).
        type: dict
      behavior: *behavior
  current_context:
    description: The name of the context to set as the kubeconfig's C(current-context).
    type: str
  preferences:
    description: The keys to set in the kubeconfig's C(preferences) section.
    type: dict
    default: {}
  show_secrets:
    description: Show the users' credentials in the result and the diff.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Add a cluster, a user and a context, and switch to that context
  windlass.cluster.kubeconfig:
    path: "{{ playbook_dir }}/team.kubeconfig"
    clusters:
      - name: staging
        cluster: {server: "https://staging.example.com:6443"}
    users:
      - name: deployer
        user: {tokenFile: /run/secrets/deployer}
    contexts:
      - name: staging
        context: {cluster: staging, user: deployer, namespace: shop}
    current_context: staging
"""

RETURN = r"""
kubeconfig:
  description: The whole kubeconfig as it is after the task. Credentials are hidden unless O(show_secrets=true).
  returned: success
  type: dict
dest:
  description: The path of the resulting kubeconfig file, which is O(dest) or else O(path).
  returned: success
  type: str
"""

import json
from pathlib import Path
from typing import Any

from ..module_utils import options
from ..module_utils.cluster.auth.kubeconfig_edit import Kubeconfig, edit_file, with_entry, without_credentials
from ..module_utils.cluster.auth.kubeconfig_files import SECTIONS
from ..module_utils.errors import InvalidArguments
from ..module_utils.manifests.diffs import readable_diff
from ..module_utils.manifests.field_lines import field_lines
from ..module_utils.manifests.redact import refuse_masks
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import CHANGED_VALUE

OPTIONS: dict[str, Any] = {
    "path": {"type": "path", "required": True},
    "dest": {"type": "path"},
    **{
        section: {
            "type": "list",
            "elements": "dict",
            "default": [],
            **(options.SHOWN if section == "contexts" else options.PAYLOAD),
            "options": {
                "name": {"type": "str", "required": True},
                noun: {"type": "dict"},
                "behavior": {"type": "str", "choices": ["merge", "replace", "keep", "remove"], "default": "merge"},
            },
        }
        for section, noun in SECTIONS.items()
    },
    "current_context": {"type": "str"},
    "preferences": {"type": "dict", "default": {}, **options.SHOWN},
    "show_secrets": options.HIDING["show_secrets"],
}


def run(task: Task) -> Result:
    """Edit the kubeconfig file and return its content, with credentials hidden unless `show_secrets` is set."""
    params, destination = task.params, task.params["dest"] or task.params["path"]
    if not params["path"] or params["dest"] == "":
        raise InvalidArguments("path and dest cannot be empty.")
    refuse_masks(params["users"], "users")
    edit = edit_file(Path(params["path"]), Path(destination), lambda old: _edited(old, params), task.check_mode)
    current = edit.after.get("current-context")
    if current and current not in [item["name"] for item in edit.after.get("contexts") or []]:
        task.warn(f"The current context is {current}, and {destination} has none of that name.")
    public = _as_json(without_credentials(edit.before)), _as_json(without_credentials(edit.after))
    before, after = (_as_json(edit.before), _as_json(edit.after)) if params["show_secrets"] else public
    fields = field_lines(*public, task.diff_mode) if edit.before else []
    if edit.before and not fields and edit.before != edit.after:
        fields = ["credentials: changed (hidden)"]
    task.plan.host.add_outcome(edit.changed, "update" if edit.before else "create", f"kubeconfig {destination}", fields)
    result = {"changed": edit.changed, "dest": destination, "kubeconfig": after}
    if task.diff_mode and edit.changed:
        result["diff"] = readable_diff(
            destination, before, {**after, "credentials": CHANGED_VALUE} if before == after else after
        )
    return result


def _as_json(config: Kubeconfig) -> Kubeconfig:
    """Return the kubeconfig with JSON types only, because the YAML parser turns some strings into dates."""
    return dict(json.loads(json.dumps(config, default=str)))


def _edited(config: Kubeconfig, params: dict[str, Any]) -> Kubeconfig:
    config = config or {"apiVersion": "v1", "kind": "Config", **{section: [] for section in SECTIONS}}
    for section, noun in SECTIONS.items():
        for item in params[section]:
            entry = {"name": item["name"], noun: item[noun] or {}}
            config = with_entry(config, section, entry, item["behavior"])
    if params["preferences"]:
        config = {**config, "preferences": {**(config.get("preferences") or {}), **params["preferences"]}}
    return {**config, "current-context": params["current_context"]} if params["current_context"] else config


MODULE = Module(run, OPTIONS, libraries=("yaml",), on_failure={"kubeconfig": {}})


if __name__ == "__main__":
    MODULE.main()
