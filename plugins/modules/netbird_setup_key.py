#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_setup_key
short_description: Manage a NetBird setup key
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - A setup key lets a machine enrol as a peer. Its value is returned once, by the task that makes it. Give that task
    C(no_log).
  - NetBird can change only O(auto_groups) and O(revoked). Another difference fails the task, O(expires_in) aside.
  - Of several keys of one name, the valid one is meant. O(state=absent) removes its dead namesakes too.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  type:
    description: Whether it enrols one peer or many. A new key is V(one-off).
    type: str
    choices: [one-off, reusable]
  expires_in:
    description:
      - The seconds for which a key that this task makes is valid. With V(0) it never expires.
      - By default a day, or for ever if the key that it replaces never expired.
    type: int
  usage_limit:
    description: How many peers a reusable key enrols. A new one has V(0), which is no limit.
    type: int
  ephemeral:
    description: Whether NetBird removes its peers when they have been offline for ten minutes.
    type: bool
  allow_extra_dns_labels:
    description: Whether its peers may register more DNS names.
    type: bool
  auto_groups:
    description: The groups that its peers join, by name or id.
    type: list
    elements: str
  revoked:
    description: Whether it is revoked, which cannot be undone. With V(true), a missing key is not made.
    type: bool
  replace_dead:
    description: Replace a key that is expired, revoked or used up. Otherwise such a key stays, with a warning.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Have a valid key for new gateways
  windlass.cluster.netbird_setup_key:
    name: gateways
    type: reusable
    expires_in: 3600
    auto_groups: [gateways]
    replace_dead: true
  register: enrolment
  no_log: true

- name: Revoke it
  windlass.cluster.netbird_setup_key:
    name: gateways
    revoked: true
"""

RETURN = r"""
key:
  description: The key's value.
  returned: when this task made the key, and not in check mode
  type: str
setup_key:
  description: The key as NetBird lists it, with its C(state) and only the start of its value.
  returned: when it exists after the task
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird import setup_keys
from ..module_utils.netbird.account import GROUPS
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.reconciler import Reconciler, refuse_empty
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD_NAMED,
    "type": {"type": "str", "choices": ["one-off", "reusable"]},
    **{name: {"type": "int"} for name in ("expires_in", "usage_limit")},
    **{name: {"type": "bool"} for name in ("ephemeral", "allow_extra_dns_labels", "revoked")},
    "auto_groups": {"type": "list", "elements": "str"},
    "replace_dead": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    params = task.params
    refuse_empty(params, "name")
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    if params["state"] == "absent":
        setup_keys.remove(reconciler, params["name"])
    else:
        check_mode.assume(GROUPS, params["auto_groups"] or [])
        setup_keys.ensure(reconciler, params, task.partial_result, task.warn)
    return check_mode.result()


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
