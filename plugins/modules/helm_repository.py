#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_repository
short_description: Add, change or remove a Helm chart repository
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Manages a chart repository in Helm's configuration on the host. The entry is updated if its URL, credentials or
    settings differ.
  - Helm stores the password in that configuration. If the task gives no credentials, the stored ones are kept as long
    as the URL stays the same.
extends_documentation_fragment:
  - windlass.cluster.helm
  - windlass.cluster.helm.ignored
attributes:
  check_mode: {description: Compares with Helm's configuration and downloads nothing., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  repo_name:
    description: The name of the chart repository in Helm's configuration.
    type: str
    required: true
    aliases: [name]
  repo_url:
    description: The URL of the chart repository. Required with O(repo_state=present).
    type: str
    aliases: [url]
  repo_username:
    description: The user name for the chart repository.
    type: str
    aliases: [username]
  repo_password:
    description: The password of O(repo_username).
    type: str
    aliases: [password]
  repo_state:
    description: V(present) adds or updates the repository, and V(absent) removes it.
    type: str
    choices: [present, absent]
    default: present
    aliases: [state]
  pass_credentials:
    description: Send the user name and password to every host that the repository's index refers to.
    type: bool
    default: false
  insecure_skip_tls_verify:
    description: Do not verify the repository's TLS certificate.
    type: bool
    default: false
    aliases: [skip_tls_certs_check]
  force_update:
    description:
      - Download the repository's index again even if the settings are the same. That alone is not reported as a change.
    type: bool
    default: false
    aliases: [force]
"""

EXAMPLES = r"""
- name: Add a chart repository
  windlass.cluster.helm_repository:
    name: example
    url: https://charts.example.com
"""

RETURN = r"""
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
from ..module_utils.errors import InvalidArguments
from ..module_utils.helm import repositories
from ..module_utils.helm.repositories import REPOSITORY_CONFIG
from ..module_utils.helm.runner import Helm, flags
from ..module_utils.plan import Action
from ..module_utils.task import NO_OUTPUT, Module, Result, Task

OPTIONS: dict[str, Any] = {
    # In this module, `username` and `password` are aliases for the repository's credentials.
    **{name: spec for name, spec in options.HELM_GROUP.items() if name not in ("username", "password")},
    "repo_name": {"type": "str", "required": True, "aliases": ["name"]},
    "repo_url": {"type": "str", "aliases": ["url"]},
    "repo_username": {"type": "str", "aliases": ["username"]},
    "repo_password": {"type": "str", "no_log": True, "aliases": ["password"]},
    "repo_state": {**options.STATE["state"], "aliases": ["state"]},
    "pass_credentials": {"type": "bool", "default": False, "no_log": False},
    "insecure_skip_tls_verify": {"type": "bool", "default": False, "aliases": ["skip_tls_certs_check"]},
    "force_update": {"type": "bool", "default": False, "aliases": ["force"]},
}
RULES: dict[str, Any] = {
    "required_if": [("repo_state", "present", ["repo_url"])],
    "required_together": [("repo_username", "repo_password")],
}


def run(task: Task) -> Result:
    """Add, update or remove the repository in Helm's configuration."""
    params, helm, name = task.params, Helm(task), task.params["repo_name"]
    if not name.strip() or "/" in name:
        raise InvalidArguments("repo_name must not be empty or have a /.")
    with helm.lock(REPOSITORY_CONFIG, shared=task.check_mode):
        stored = repositories.configured(helm).get(name)
        if params["repo_state"] == "absent":
            action, arguments, password = "remove", ["repo", "remove", "--", name], ""
            changed = is_needed = stored is not None
        else:
            entry = _desired_entry(params, stored or {})
            action, arguments, password = "add", _add_arguments(name, entry), entry["password"]
            changed = entry != _normalized_entry(stored or {})
            is_needed = changed or params["force_update"]
        if task.check_mode or not is_needed:
            output = helm.result_without_run(arguments)
        else:
            output = helm.result(helm.run(f"{action} the repository {name}", arguments, password.encode()))
    effect: Action = "delete" if params["repo_state"] == "absent" else "update" if stored else "create"
    task.plan.host.add_outcome(changed, effect, f"Helm repository {name}")
    return {"changed": changed, **output}


def _normalized_entry(stored: dict[str, Any]) -> dict[str, Any]:
    texts = {
        key: str(stored.get(key) or "") for key in ("url", "username", "password", *repositories.FILE_KEYS.values())
    }
    switches = {key: bool(stored.get(key)) for key in repositories.SWITCH_KEYS.values()}
    return {**texts, **switches, "url": texts["url"].rstrip("/")}


def _desired_entry(params: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Return the repository entry that the task asks for.

    Stored settings that the task does not give are kept, unless the URL changes: they are never sent to another URL.
    """
    url, login = repositories.without_login(params["repo_url"].strip().rstrip("/"))
    login = (params["repo_username"], params["repo_password"]) if params["repo_username"] else login
    kept = stored if _normalized_entry(stored)["url"] == url else {}
    switches = {key: params[flag.replace("-", "_")] for flag, key in repositories.SWITCH_KEYS.items()}
    return _normalized_entry({**kept, **switches, **dict(zip(("username", "password"), login or ())), "url": url})


def _add_arguments(name: str, entry: dict[str, Any]) -> list[str]:
    keys = {**repositories.FILE_KEYS, **repositories.SWITCH_KEYS, "username": "username"}
    given = {**{flag: entry[key] or None for flag, key in keys.items()}, "password-stdin": bool(entry["username"])}
    return ["repo", "add", "--force-update", *flags(given), "--", name, entry["url"]]


MODULE = Module(run, OPTIONS, RULES, libraries=("yaml",), on_failure=NO_OUTPUT)


if __name__ == "__main__":
    MODULE.main()
