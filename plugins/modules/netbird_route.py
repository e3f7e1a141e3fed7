#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_route
short_description: Manage a NetBird network route
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or deletes a network route.
  - A route is identified by O(id), or else by O(network_id) together with O(peer) or O(peer_groups). So two tasks that
    differ only in the peer create a high-availability pair, and a different O(network) changes the existing route. To
    route a second range, give it its own O(network_id).
  - If several routes still match, the task picks the one with the given O(network) or O(domains), and fails if that
    does not single one out.
  - The task fails if a NetBird network already routes the same address for the same peers.
  - The task warns if O(keep_route) is set on a route without O(domains), or O(skip_auto_apply) on a route that is not
    an exit node.
  - With O(state=absent), a route is deleted only if it also has the given O(network) or O(domains).
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.described
options:
  id:
    description: The id of an existing route.
    type: str
    aliases: [route_id]
  network_id:
    description: The name of the route, up to 40 characters long.
    type: str
  network:
    description: The address range to route, such as V(10.0.0.0/24). Its host bits are cleared.
    type: str
  domains:
    description: Up to 32 domains to route, instead of O(network). A different order counts as a change.
    type: list
    elements: str
  peer:
    description: The routing peer, by name or id.
    type: str
    aliases: [peer_id]
  peer_groups:
    description: The groups whose peers act as routing peers, instead of a single O(peer).
    type: list
    elements: str
  groups:
    description: The groups whose peers receive the route.
    type: list
    elements: str
  access_control_groups:
    description: The groups that policies use to control access to the route. V([]) removes this access control.
    type: list
    elements: str
  metric:
    description:
      - The route's metric, from 1 to 9999. The route with the lowest metric is preferred. Defaults to 9999 for a new
        route.
    type: int
  masquerade:
    description: Whether the routing peer hides the source address. On for a new route.
    type: bool
  enabled:
    description: Whether the route is enabled. A new route is enabled by default.
    type: bool
  keep_route:
    description: Whether clients keep routing an address after the domain stops resolving to it. Off for a new route.
    type: bool
  skip_auto_apply:
    description: Whether clients use an exit node only after it is selected. Off for a new route.
    type: bool
  exclusive:
    description:
      - Delete all other routes with this O(network_id). If none of the routes has the given peer, one of them is moved
        to that peer, and keeps its values for the options that the task omits.
      - With O(state=absent) and no O(id), delete every route with this O(network_id).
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

- name: Keep only the route through gateway-2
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
  description:
    - The route as NetBird stores it, with peers and groups as ids. Fields that the route does not use are empty.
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
    """Create, update or delete the route, and warn of options that have no effect on it."""
    params = task.params
    desired = routes.desired_from(params)
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    if params["state"] == "absent":
        routes.remove(reconciler, params["id"], desired, params["exclusive"])
        return check_mode.result()
    check_mode.assume(GROUPS, [group for name in routes.GROUP_LISTS for group in desired.get(name, [])])
    route = routes.ensure(reconciler, params["id"], desired, params["exclusive"])
    for option, needed in routes.ignored_flags(route).items():
        if params[option]:
            task.warn(f"{option} has no effect on route {route['network_id']}: NetBird uses it only for {needed}.")
    return {"route": routes.as_result(route), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
