#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_registry_auth
short_description: Log Helm in to or out of an OCI registry
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Logs Helm in to an OCI registry, or logs it out. Helm stores the credentials in its configuration on the host.
  - If that configuration already has the same credentials, the registry is not contacted.
  - If a credential helper stores the credentials, the task cannot compare them, so a login always reports a change.
extends_documentation_fragment:
  - windlass.cluster.helm
attributes:
  check_mode: {description: Compares with Helm's configuration and does not contact the registry., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  host:
    description: The host name and port of the registry.
    type: str
    required: true
    aliases: [registry_url]
  state:
    description: V(present) logs in to the registry, and V(absent) logs out.
    type: str
    choices: [present, absent]
    default: present
  username:
    description: The user name for the registry. Required with O(state=present).
    type: str
    aliases: [repo_username]
  password:
    description: The password or token of O(username). Required with O(state=present).
    type: str
    aliases: [repo_password]
  insecure:
    description: Do not verify the registry's TLS certificate.
    type: bool
    default: false
  plain_http:
    description: Connect to the registry over plain HTTP, without TLS. Needs Helm 3.18.
    type: bool
    default: false
  ca_file:
    description: The path of the CA certificates that verify the registry.
    type: path
  cert_file:
    description: The path of a client certificate to present to the registry.
    type: path
  key_file:
    description: The path of the private key for O(cert_file).
    type: path
"""

EXAMPLES = r"""
- name: Log in to an OCI registry
  windlass.cluster.helm_registry_auth:
    host: registry.example.com
    username: builder
    password: "{{ registry_password }}"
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

import contextlib
import json
import re
from typing import Any

from ..module_utils import options
from ..module_utils.errors import InvalidArguments
from ..module_utils.helm.runner import Helm, flags, named_as_flags
from ..module_utils.http.transport import basic_auth
from ..module_utils.kube.objects import dig
from ..module_utils.plan import Action
from ..module_utils.task import NO_OUTPUT, Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.HELM,
    **options.STATE,
    "host": {"type": "str", "required": True, "aliases": ["registry_url"], **options.ADDRESS},
    "username": {"type": "str", "aliases": ["repo_username"]},
    "password": {"type": "str", "no_log": True, "aliases": ["repo_password"]},
    "insecure": {"type": "bool", "default": False},
    "plain_http": {"type": "bool", "default": False},
    "ca_file": {"type": "path"},
    "cert_file": {"type": "path"},
    "key_file": {"type": "path"},
}
RULES: dict[str, Any] = {"required_if": [("state", "present", ["username", "password"])]}
REGISTRY_CONFIG = "HELM_REGISTRY_CONFIG"
DOCKER_HUB = dict.fromkeys(("docker.io", "registry-1.docker.io"), "https://index.docker.io/v1/")


def run(task: Task) -> Result:
    """Log in to the registry or out of it, unless Helm's configuration shows that this is already done."""
    params, helm = task.params, Helm(task)
    host = re.sub(r"^\w+://", "", params["host"].strip()).partition("/")[0]
    if not host or "@" in host:
        raise InvalidArguments("host must be a registry's host and port.")
    with helm.lock(REGISTRY_CONFIG, shared=task.check_mode):
        config = None
        with contextlib.suppress(OSError, ValueError):
            config = json.loads(helm.paths[REGISTRY_CONFIG].read_bytes())
        stored = dig(config, "auths", DOCKER_HUB.get(host, host)) or dig(config, "auths", host)
        has_helper = dig(config, "credsStore") or dig(config, "credHelpers", host)
        if params["state"] == "absent":
            verb, given, changed = "logout", {}, bool(stored or has_helper)
        else:
            names = ("username", "insecure", "plain_http", "ca_file", "cert_file", "key_file")
            verb, given = "login", {"password-stdin": True, **named_as_flags(params, *names)}
            changed = f"Basic {dig(stored, 'auth')}" != basic_auth(params["username"], params["password"])
        arguments = ["registry", verb, *flags(given), "--", host]
        if task.check_mode or not changed:
            output = helm.result_without_run(arguments)
        else:
            action = f"{'log in to' if given else 'log out of'} {host}"
            output = helm.result(helm.run(action, arguments, (params["password"] or "").encode()))
    effect: Action = "delete" if not given else "update" if stored else "create"
    task.plan.host.add_outcome(changed, effect, f"Helm's login to {host}")
    return {"changed": changed, **output}


MODULE = Module(run, OPTIONS, RULES, libraries=(), on_failure=NO_OUTPUT)


if __name__ == "__main__":
    MODULE.main()
