#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_group
short_description: Manage a NetBird group and its members
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or deletes a NetBird group.
  - NetBird refuses to delete a group that is in use, and the task then fails with the name of the object that uses it.
    Check mode detects such use only by the kinds of object that this collection manages.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  peers:
    description: The peers in the group, each by exact name or by id. O(mode) says how the list is applied.
    type: list
    elements: str
  resources:
    description:
      - The network resources in the group, each by exact name, by id, or as a mapping with C(id) and C(type). O(mode)
        says how the list is applied.
    type: list
    elements: raw
  mode:
    description:
      - How O(peers) and O(resources) are applied. V(exact) replaces the current members with them, V(add) adds them to
        the group, and V(remove) takes them out.
      - V(remove) does not create a missing group.
    type: str
    default: exact
    choices: [exact, add, remove]
"""

EXAMPLES = r"""
- name: Create a group with exactly these peers
  windlass.cluster.netbird_group:
    name: routers
    peers: [gateway-1]

- name: Add a peer and keep the group's other members
  windlass.cluster.netbird_group:
    name: routers
    peers: [gateway-2]
    mode: add
"""

RETURN = r"""
group:
  description:
    - The group as NetBird stores it. Each of its C(peers) has an C(id) and a C(name), and each of its C(resources) has
      an C(id) and a C(type).
  returned: when the group exists after the task
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.errors import InvalidArguments
from ..module_utils.netbird import clashes, groups
from ..module_utils.netbird.account import GROUPS, RESOURCES
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.links import holders_of_group, unnoticed_holders_of_group
from ..module_utils.netbird.reconciler import Reconciler
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD_NAMED,
    "peers": {"type": "list", "elements": "str"},
    "resources": {"type": "list", "elements": "raw", **options.SHOWN},
    "mode": {"type": "str", "default": "exact", "choices": list(groups.MODES)},
}


def run(task: Task) -> Result:
    """Create or delete the group, or change its members as `mode` says."""
    params = task.params
    if not params["name"].strip():
        raise InvalidArguments("name is empty.")
    if params["state"] == "absent" and params["mode"] != "exact":
        raise InvalidArguments("state: absent deletes the whole group. To take members out, give only mode: remove.")
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    stored = reconciler.account.find(GROUPS, params["name"])
    if params["state"] == "absent":
        if stored:
            holders = holders_of_group if task.check_mode else unnoticed_holders_of_group
            check_mode.require_unlinked(groups.GROUP.describe(stored), stored, holders(reconciler.account, stored))
            groups.remove(reconciler, stored)
        return check_mode.result()
    check_mode.assume(RESOURCES, [item for item in params["resources"] or [] if isinstance(item, str)])
    given = groups.members(reconciler.account, params["peers"], params["resources"])
    if not stored and params["mode"] == "remove":
        return {}
    if stored and given.get("resources") and params["mode"] != "remove":
        clashes.refuse_joining(reconciler, stored, [identifier for identifier, _type in given["resources"]])
    group = groups.put(reconciler, stored, (stored or params)["name"], given, params["mode"])
    return {"group": groups.as_result(group), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
