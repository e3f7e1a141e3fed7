#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_route
short_description: Manage a NetBird network route
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or removes a route.
  - A route is identified by O(id), or else by O(network_id) with its O(peer) or O(peer_groups). So two tasks that
    differ in the peer make a high-availability pair, and a new O(network) edits the route. A second range needs its
    own O(network_id).
  - Where several routes still match, the destination decides, or else the task fails.
  - The task fails if a network sends the same address to the same peers. It warns of O(keep_route) without O(domains),
    and of O(skip_auto_apply) without an exit node.
  - With O(state=absent), a route is removed only if it also has the given O(network) or O(domains).
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.described
options:
  id:
    description: The id of a route that exists.
    type: str
    aliases: [route_id]
  network_id:
    description: The route's name, of up to 40 characters.
    type: str
  network:
    description: The address range. Its host bits are cleared.
    type: str
  domains:
    description: Up to 32 domains, instead of a range. Their order counts.
    type: list
    elements: str
  peer:
    description: The routing peer.
    type: str
    aliases: [peer_id]
  peer_groups:
    description: The groups of routing peers, instead of one peer.
    type: list
    elements: str
  groups:
    description: The groups whose peers get the route.
    type: list
    elements: str
  access_control_groups:
    description: The groups by which policies gate the route. V([]) removes that gate.
    type: list
    elements: str
  metric:
    description: From 1 to 9999, and the lowest wins. A new route gets 9999.
    type: int
  masquerade:
    description: Whether the routing peer hides the source address. On for a new route.
    type: bool
  enabled:
    description: Whether the route is in use. On for a new route.
    type: bool
  keep_route:
    description: Whether clients keep the addresses that a domain no longer resolves to. Off for a new route.
    type: bool
  skip_auto_apply:
    description: Whether clients leave an exit node unused until it is selected. Off for a new route.
    type: bool
  exclusive:
    description:
      - Leave no other route with this O(network_id). If none has the given peer, one of them is moved to it, and
        keeps the values that the task leaves out.
      - With O(state=absent) and no O(id), remove every route with this O(network_id).
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Reach the office's network through two peers
  windlass.cluster.netbird_route:
    network_id: office
    network: 10.0.0.0/24
    peer: "{{ item }}"
    groups: [developers]
  loop: [gateway-1, gateway-2]

- name: Leave only one of them
  windlass.cluster.netbird_route:
    network_id: office
    peer: gateway-2
    exclusive: true

- name: Route a domain
  windlass.cluster.netbird_route:
    network_id: intranet
    domains: ["*.corp.example.com"]
    peer_groups: [gateways]
    groups: [All]
"""

RETURN = r"""
route:
  description: The route as NetBird has it, with ids for peers and groups. Unused fields are empty.
  returned: with O(state=present)
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird import routes
from ..module_utils.netbird.account import GROUPS
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.reconciler import Reconciler
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD,
    **options.STATE,
    "id": {"type": "str", "aliases": ["route_id"]},
    "peer": {"type": "str", "aliases": ["peer_id"]},
    **{name: {"type": "str"} for name in ("network_id", "network", "description")},
    **{name: {"type": "list", "elements": "str"} for name in ("domains", *routes.GROUP_LISTS)},
    **{name: {"type": "bool"} for name in ("masquerade", "enabled", "keep_route", "skip_auto_apply")},
    "metric": {"type": "int"},
    "exclusive": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    params = task.params
    desired = routes.desired_from(params)
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    if params["state"] == "absent":
        routes.remove(reconciler, params["id"], desired, params["exclusive"])
        return check_mode.result()
    check_mode.assume(GROUPS, [group for name in routes.GROUP_LISTS for group in desired.get(name, [])])
    route = routes.ensure(reconciler, params["id"], desired, params["exclusive"])
    for option, needed in routes.unused(route).items():
        if params[option]:
            task.warn(f"{option} has no effect on route {route['network_id']}: NetBird uses it only for {needed}.")
    return {"route": routes.shown(route), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
