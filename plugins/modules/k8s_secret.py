#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_secret
short_description: Manage a Secret whose passwords are generated only once
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Creates or updates a Secret. It sets the keys in O(values), and gives each key in O(generate) a random value if the
    Secret does not have that key yet. All other keys are left alone.
  - The module stores nothing outside the Secret. Hosts that run the task at the same time all end up with the same
    generated value.
  - The result and the diff never contain the Secret's values. Read them with the P(windlass.cluster.secret#lookup)
    lookup.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.manifests.restart_consumers
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts which keys would be written., support: full}
  diff_mode: {description: Shows which keys differ., support: full}
options:
  name:
    description: The name of the Secret.
    type: str
    required: true
  namespace:
    description: The namespace of the Secret. Defaults to the namespace of the kubeconfig context.
    type: str
  values:
    description: The keys to set, each with its value as plain text. A value must be a string, so put numbers in quotes.
    type: dict
    default: {}
  generate:
    description:
      - The keys to give random values. Each key maps to a dict, which may be empty, with the value's C(length) and the
        C(characters) to choose from.
      - By default, a value consists of 32 ASCII letters and digits.
      - A key that already exists keeps its value, even if you change its settings. If the existing value is empty, the
        task fails.
    type: dict
    default: {}
  rotate:
    description:
      - The keys of O(generate) to give new random values, even if they already exist. O(rotation_id) controls how often
        this happens.
    type: list
    elements: str
    default: []
  rotation_id:
    description:
      - An ID for the rotation. Each key in O(rotate) gets a new value only once for each ID. With a fixed ID such as
        V(2027-spring), you can leave O(rotate) in the playbook.
      - By default, the task gets a new ID in each playbook run, so every run rotates the keys. All hosts and retries of
        the task share that ID.
    type: str
  type:
    description:
      - The type of the Secret, such as V(kubernetes.io/basic-auth). A new Secret has the type V(Opaque) by default.
    type: str
  labels:
    description: The labels to set on the Secret.
    type: dict
    default: {}
  annotations:
    description: The annotations to set on the Secret.
    type: dict
    default: {}
  wait:
    description: Wait until the workloads that O(restart_consumers) restarted are ready.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Generate a database password, unless it already exists
  windlass.cluster.k8s_secret:
    name: db
    namespace: shop
    values: {username: shop}
    generate:
      password: {length: 32}

- name: Rotate the password, and restart the workloads that use the Secret
  windlass.cluster.k8s_secret:
    name: db
    namespace: shop
    generate:
      password: {length: 32}
    rotate: [password]
    restart_consumers: true
"""

RETURN = r"""
generated:
  description: The names of the keys that this task generated or rotated.
  returned: always
  type: list
  elements: str
updated:
  description: The names of the keys in O(values) that this task added or changed.
  returned: always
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
  returned: when the wait fails
  type: list
  elements: dict
"""

import secrets
import string
from typing import Any

from ..module_utils import options
from ..module_utils.apply.context import ApplyContext
from ..module_utils.apply.options import ApplyOptions
from ..module_utils.apply.pipeline import Pipeline
from ..module_utils.connect import open_session
from ..module_utils.errors import ApiError, InvalidArguments
from ..module_utils.kube.messages import IMMUTABLE
from ..module_utils.kube.objects import SECRETS, Ref, dig
from ..module_utils.manifests.load import Manifest
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import join_some, keep_readable
from ..module_utils.wait.options import WaitOptions
from ..module_utils.write.generated_keys import GenerateOnce
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.WAIT_ONLY,
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "values": {"type": "dict", "default": {}, **options.PAYLOAD},
    "generate": {"type": "dict", "default": {}, **options.SHOWN},
    "rotate": {"type": "list", "elements": "str", "default": []},
    "rotation_id": {"type": "str"},
    "type": {"type": "str"},
    "labels": {"type": "dict", "default": {}, **options.SHOWN},
    "annotations": {"type": "dict", "default": {}, **options.SHOWN},
    "restart_consumers": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": True},
}
_GENERATE_OPTIONS: options.Options = {
    "length": {"type": "int", "default": 32},
    "characters": {"type": "str", "default": string.ascii_letters + string.digits},
}
_MAX_LENGTH = 65536


def run(task: Task) -> Result:
    """Write the Secret through the pipeline, and report the names of the keys that changed."""
    params = {**task.params, **{name: task.params[name] or {} for name in ("values", "generate", "rotate")}}
    _check_options(params)
    new_values = {key: _random_value(key, settings) for key, settings in params["generate"].items()}
    session, report = open_session(task), Report(params, task.diff_mode)
    report_to_plan(task, session, report)
    ref = session.client.ref(SECRETS, params["namespace"], params["name"])
    # A user name in the Secret often equals the namespace, which must not be masked in messages.
    keep_readable([f"{ref.namespace}/"])
    try:
        Pipeline(ApplyContext(session, _apply_options(params), report)).apply([_manifest(ref, params, new_values)])
    except ApiError as error:
        if IMMUTABLE.search(error.explanation):
            error.msg += " Save its values first: they cannot be generated again."
        raise
    finally:
        outcome = report.by_object()
        written = [
            key
            for change in report.changes
            for key, value in sorted((dig(change.after, "data") or {}).items())
            if dig(change.before, "data", key) != value
        ]
        task.partial_result = {
            **{key: outcome[key] for key in ("changed", "diff", "restarted") if key in outcome},
            "generated": [key for key in written if key in new_values],
            "updated": [key for key in written if key in params["values"]],
        }
    return {}


def _check_options(params: dict[str, Any]) -> None:
    values, generate = params["values"], params["generate"]
    if both := sorted(values.keys() & generate.keys()):
        raise InvalidArguments(f"{join_some(both)} is in both values and generate. Keep it in one of them.")
    if unknown := [key for key in params["rotate"] if key not in generate]:
        raise InvalidArguments(
            f"rotate has {join_some([repr(key) for key in unknown])}, which is not a key of generate."
        )
    if params["rotate"] and not params["rotation_id"]:
        raise InvalidArguments("rotation_id is empty. Give it a value, or leave it out to rotate in each run.")
    # YAML reads 0123 as 83 and 1.10 as 1.1, so such a value may differ from what was typed.
    if not_text := [key for key, value in values.items() if not isinstance(value, str)]:
        raise InvalidArguments(
            f"values: {join_some(not_text)} must be text. Put it in quotes, or use the filter string."
        )


def _random_value(key: str, given: Any) -> str:
    if not (given is None or isinstance(given, dict)):
        raise InvalidArguments(f"generate: {key} must be a dict, such as {{length: 32}}.")
    settings = options.validated(f"generate: {key}", _GENERATE_OPTIONS, given or {})
    length, characters = settings["length"] or 0, sorted(set(settings["characters"] or ""))
    if not (0 < length <= _MAX_LENGTH and len(characters) > 1):
        raise InvalidArguments(f"generate: {key} needs a length from 1 to {_MAX_LENGTH:,}, and two characters or more.")
    return "".join(secrets.choice(characters) for _position in range(length))


def _manifest(ref: Ref, params: dict[str, Any], new_values: dict[str, str]) -> Manifest:
    maps = {name: options.string_values(params[name], name) for name in ("labels", "annotations") if params[name]}
    secret = {
        "apiVersion": SECRETS.api_version,
        "kind": SECRETS.kind,
        "metadata": {"name": ref.name, "namespace": ref.namespace, **maps},
        "data": {},
        "stringData": {**params["values"], **new_values},
        **({"type": params["type"]} if params["type"] else {}),
    }
    return Manifest("values", secret, inline=True)


def _apply_options(params: dict[str, Any]) -> ApplyOptions:
    strategy = GenerateOnce(
        generated=frozenset(params["generate"]),
        rotate=frozenset(params["rotate"]),
        rotation_id=params["rotation_id"] or "",
    )
    return ApplyOptions(
        strategy,
        WaitOptions.from_options(params),
        params["wait"],
        dry_run_first=False,
        staged=False,
        protect_data=False,
        owns_objects=False,
        check_resource_version=False,
        restart_consumers=params["restart_consumers"],
    )


MODULE = Module(run, OPTIONS, on_failure={"generated": [], "updated": []})


if __name__ == "__main__":
    MODULE.main()
