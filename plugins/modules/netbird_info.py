#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_info
short_description: List the objects in a NetBird account
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Returns the routes, groups, peers and other objects of a NetBird account, sorted by name.
  - Where NetBird returns null for an empty list, the result has an empty list.
extends_documentation_fragment:
  - windlass.cluster.netbird
attributes:
  check_mode: {description: Reads as in a real run., support: full}
  diff_mode: {description: Changes nothing., support: N/A, details: Changes nothing.}
options:
  gather:
    description: The kinds of object to list. Each kind is returned under the result of the same name.
    type: list
    elements: str
    default: [routes, groups, peers]
    choices: [routes, groups, peers, networks, policies, setup_keys, nameservers, dns_zones]
  name:
    description: Return only the objects with exactly this name or id. The name of a route is its C(network_id).
    type: str
"""

EXAMPLES = r"""
- name: Wait until a peer is connected
  windlass.cluster.netbird_info:
    gather: peers
    name: gateway-1
  register: found
  until: found.peers | selectattr("connected") | list | length > 0
"""

RETURN = r"""
routes: {description: The account's network routes., returned: if listed in O(gather), type: list, elements: dict}
groups: {description: The account's groups., returned: if listed in O(gather), type: list, elements: dict}
peers: {description: The account's peers., returned: if listed in O(gather), type: list, elements: dict}
networks:
  description: The account's networks, each with its resources and routers.
  returned: if listed in O(gather)
  type: list
  elements: dict
policies: {description: The account's access policies., returned: if listed in O(gather), type: list, elements: dict}
setup_keys:
  description: The account's setup keys, without their secret values.
  returned: if listed in O(gather)
  type: list
  elements: dict
nameservers:
  description: The account's nameserver groups.
  returned: if listed in O(gather)
  type: list
  elements: dict
dns_zones:
  description: The account's DNS zones, each with its records.
  returned: if listed in O(gather)
  type: list
  elements: dict
  version_added: 0.3.0
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird import dns_zones, groups, nameservers, networks, peers, policies, routes, setup_keys
from ..module_utils.netbird.account import NetBirdAccount
from ..module_utils.netbird.api import NetBirdClient
from ..module_utils.task import Module, Result, Task

LISTS: dict[str, Any] = {
    "routes": (routes.ROUTE, routes.as_result),
    "groups": (groups.GROUP, groups.as_result),
    "peers": (peers.PEER, peers.as_result),
    "networks": (networks.NETWORK, dict),
    "policies": (policies.POLICY, policies.as_result),
    "setup_keys": (setup_keys.SETUP_KEY, setup_keys.as_result),
    "nameservers": (nameservers.NAMESERVER, nameservers.as_result),
    "dns_zones": (dns_zones.ZONE, dns_zones.as_result),
}
OPTIONS: dict[str, Any] = {
    **options.NETBIRD,
    "gather": {"type": "list", "elements": "str", "default": ["routes", "groups", "peers"], "choices": list(LISTS)},
    "name": {"type": "str"},
}


def run(task: Task) -> Result:
    """Return the objects of each kind in `gather`, sorted by name."""
    account = NetBirdAccount(NetBirdClient.from_options(task.params))
    task.cleanup.callback(account.client.close)
    result = {}
    for key in task.params["gather"]:
        spec, shown = LISTS[key]
        found = [
            obj for obj in account.all(spec.collection) if task.params["name"] in (None, obj["id"], spec.label(obj))
        ]
        if key == "networks":
            found = [networks.as_result(network, account) for network in found]
        result[key] = [shown(obj) for obj in sorted(found, key=spec.label)]
    return result


MODULE = Module(run, OPTIONS, libraries=("requests",), on_failure={key: [] for key in LISTS}, read_only=True)


if __name__ == "__main__":
    MODULE.main()
