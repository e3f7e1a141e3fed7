#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_group
short_description: Manage a NetBird group and its members
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or removes a group.
  - NetBird refuses to delete a group that something uses, and the task then names it. Check mode sees the links
    from the kinds that this collection manages.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  peers:
    description: Peers, each by exact name or by id.
    type: list
    elements: str
  resources:
    description: Network resources, each by exact name, by id, or as a mapping with C(id) and C(type).
    type: list
    elements: raw
  mode:
    description:
      - Whether the given lists are all the members, or are added to or removed from the stored ones.
      - V(remove) does not create a missing group.
    type: str
    default: exact
    choices: [exact, add, remove]
"""

EXAMPLES = r"""
- name: Make a group of exactly these peers
  windlass.cluster.netbird_group:
    name: routers
    peers: [gateway-1]

- name: Add one, and leave the others in
  windlass.cluster.netbird_group:
    name: routers
    peers: [gateway-2]
    mode: add
"""

RETURN = r"""
group:
  description: The group as NetBird has it. Its C(peers) have C(id) and C(name), its C(resources) C(id) and C(type).
  returned: when it exists after the task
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
    return {"group": groups.shown(group), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
