#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_setup_key
short_description: Manage a NetBird setup key
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or deletes a setup key, which lets a machine enrol as a peer.
  - The key's secret value is returned only once, by the task that creates the key. Set C(no_log) on that task.
  - NetBird can change only O(auto_groups) and O(revoked) on an existing key. A difference in O(expires_in) is ignored,
    and any other difference fails the task.
  - If several keys have the same name, the task manages the valid one. O(state=absent) also deletes the expired,
    revoked and used-up keys of that name.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  type:
    description: Whether the key enrols one peer or many. Defaults to V(one-off) for a new key.
    type: str
    choices: [one-off, reusable]
  expires_in:
    description:
      - How many seconds a key that this task creates is valid. With V(0), the key never expires.
      - Defaults to one day. A key that replaces one without an expiry does not expire either.
    type: int
  usage_limit:
    description: How many peers a reusable key can enrol. V(0) means no limit, and is the default for a new key.
    type: int
  ephemeral:
    description: Whether NetBird removes a peer that enrolled with this key once it has been offline for ten minutes.
    type: bool
  allow_extra_dns_labels:
    description: Whether peers that enrol with this key may register extra DNS names.
    type: bool
  auto_groups:
    description: The groups that a peer joins when it enrols with this key, by name or id.
    type: list
    elements: str
  revoked:
    description: Whether the key is revoked. Revoking cannot be undone. With V(true), a missing key is not created.
    type: bool
  replace_dead:
    description: Replace the key if it is expired, revoked or used up. Otherwise the task keeps such a key, and warns.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Make sure that there is a valid key for new gateways
  windlass.cluster.netbird_setup_key:
    name: gateways
    type: reusable
    expires_in: 3600
    auto_groups: [gateways]
    replace_dead: true
  register: enrolment
  no_log: true

- name: Revoke a key
  windlass.cluster.netbird_setup_key:
    name: gateways
    revoked: true
"""

RETURN = r"""
key:
  description: The secret value of the setup key.
  returned: when this task created the key, but not in check mode
  type: str
setup_key:
  description: The setup key as NetBird lists it, with its C(state) and only the first characters of its value.
  returned: when the key exists after the task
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
    """Create, update, replace or delete the setup key."""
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
