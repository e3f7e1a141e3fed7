#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_network
short_description: Manage a NetBird network, with its resources and routers
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or deletes a NetBird network. Its routers forward to its resources the traffic that a
    M(windlass.cluster.netbird_policy) allows.
  - Deleting a network deletes its resources and routers.
  - The task removes and disables resources, and takes them out of groups, before it adds anything.
  - The task fails if a resource would get an address that another network or route already routes for the same peers.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.described
  - windlass.cluster.netbird.named
options:
  resources:
    description: The network's resources, which are the addresses that peers can reach through it.
    type: list
    elements: dict
    suboptions:
      name:
        description: The exact name of the resource, which is unique in the account, or its id.
        type: str
        required: true
      address:
        description: The IP address, address range or domain of the resource. Required for a new resource.
        type: str
      description: {description: A free-text description of the resource., type: str}
      groups:
        description: The groups that the resource belongs to, by name or id.
        type: list
        elements: str
      enabled: {description: Whether the resource can be reached. A new resource is enabled by default., type: bool}
      state: {description: Whether the resource should exist., type: str, default: present, choices: [present, absent]}
  routers:
    description:
      - The network's routing peers. A router is identified by its O(routers[].peer) or its O(routers[].peer_groups).
    type: list
    elements: dict
    suboptions:
      peer:
        description: The peer that acts as the router, by name or id.
        type: str
      peer_groups:
        description: The groups whose peers all act as routers, by name or id.
        type: list
        elements: str
      metric:
        description:
          - The router's metric, from 1 to 9999. The router with the lowest metric is preferred. Defaults to 9999 for a
            new router.
        type: int
      masquerade: {description: Whether the router hides the source address. On for a new router., type: bool}
      enabled: {description: Whether the router forwards traffic. A new router is enabled by default., type: bool}
      state: {description: Whether the router should exist., type: str, default: present, choices: [present, absent]}
  exclusive:
    description:
      - Remove the resources that O(resources) does not list, and the routers that O(routers) does not list.
      - If one of the two options is omitted, nothing of its kind is removed.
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

- name: Remove one resource and keep the others
  windlass.cluster.netbird_network:
    name: office
    resources:
      - {name: printer, state: absent}
"""

RETURN = r"""
network:
  description: The network as NetBird stores it, except that C(resources) and C(routers) hold whole objects, not ids.
  returned: when the network exists after the task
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
    """Create, update or delete the network with its resources and routers."""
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
