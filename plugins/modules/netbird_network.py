#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_network
short_description: Manage a NetBird network, with its resources and routers
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - A network's routers forward traffic to its resources, as far as a M(windlass.cluster.netbird_policy) allows.
  - Deleting a network deletes its resources and routers.
  - Resources are removed, disabled and taken out of groups before anything is added.
  - The task fails if a resource would get an address that another network or route sends to the same peers.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.described
  - windlass.cluster.netbird.named
options:
  resources:
    description: What can be reached through the network.
    type: list
    elements: dict
    suboptions:
      name: {description: "Its exact name, which is unique in the account, or its id.", type: str, required: true}
      address: {description: "An IP address, a range or a domain. A new resource needs it.", type: str}
      description: {description: Free text., type: str}
      groups: {description: "The groups that it is in, by name or id.", type: list, elements: str}
      enabled: {description: Whether it can be reached. A new one can., type: bool}
      state: {description: Whether it exists., type: str, default: present, choices: [present, absent]}
  routers:
    description: The routing peers. A router is known by its O(routers[].peer) or its O(routers[].peer_groups).
    type: list
    elements: dict
    suboptions:
      peer: {description: "One peer, by name or id.", type: str}
      peer_groups: {description: "All the peers of these groups, by name or id.", type: list, elements: str}
      metric: {description: From 1 to 9999. The lowest is preferred. A new router has 9999., type: int}
      masquerade: {description: Whether it hides the source's address. A new one does., type: bool}
      enabled: {description: Whether it routes. A new one does., type: bool}
      state: {description: Whether it exists., type: str, default: present, choices: [present, absent]}
  exclusive:
    description: Remove what O(resources) or O(routers) does not list. A list that is left out removes nothing.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Reach the office's printer and wiki through the gateways
  windlass.cluster.netbird_network:
    name: office
    routers:
      - peer_groups: [gateways]
    resources:
      - {name: printer, address: 10.0.0.9}
      - {name: wiki, address: wiki.corp.example.com}

- name: Remove one resource, and leave the others
  windlass.cluster.netbird_network:
    name: office
    resources:
      - {name: printer, state: absent}
"""

RETURN = r"""
network:
  description: The network as NetBird has it, with the whole C(resources) and C(routers) in place of their ids.
  returned: when it exists after the task
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird.account import GROUPS
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.networks import Network
from ..module_utils.netbird.reconciler import Reconciler, refuse_empty
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD_NAMED,
    "description": {"type": "str"},
    "resources": {
        "type": "list",
        "elements": "dict",
        **options.SHOWN,
        "options": {
            **options.STATE,
            "name": {"type": "str", "required": True},
            "address": {"type": "str"},
            "description": {"type": "str"},
            "groups": {"type": "list", "elements": "str"},
            "enabled": {"type": "bool"},
        },
    },
    "routers": {
        "type": "list",
        "elements": "dict",
        **options.SHOWN,
        "options": {
            **options.STATE,
            "peer": {"type": "str"},
            "peer_groups": {"type": "list", "elements": "str"},
            "metric": {"type": "int"},
            "masquerade": {"type": "bool"},
            "enabled": {"type": "bool"},
        },
        "mutually_exclusive": [("peer", "peer_groups")],
    },
    "exclusive": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    params = task.params
    refuse_empty(params, "name")
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    network = Network(reconciler, params["name"], task.warn)
    if params["state"] == "absent":
        network.remove()
        return check_mode.result()
    for item in [*(params["resources"] or []), *(params["routers"] or [])]:
        if item["state"] == "present":
            check_mode.assume(GROUPS, item.get("groups") or item.get("peer_groups") or [])
    return {"network": network.ensure(params), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
