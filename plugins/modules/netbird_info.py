#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_info
short_description: List what a NetBird account has
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Returns them in the order of their names, with no list null.
extends_documentation_fragment:
  - windlass.cluster.netbird
attributes:
  check_mode: {description: Reads as in a real run., support: full}
  diff_mode: {description: Changes nothing., support: N/A, details: Changes nothing.}
options:
  gather:
    description: What to list.
    type: list
    elements: str
    default: [routes, groups, peers]
    choices: [routes, groups, peers, networks, policies, setup_keys, nameservers, dns_zones]
  name:
    description: Only those with exactly this name or id. A route's name is its C(network_id).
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
routes: {description: The routes., returned: when gathered, type: list, elements: dict}
groups: {description: The groups., returned: when gathered, type: list, elements: dict}
peers: {description: The peers., returned: when gathered, type: list, elements: dict}
networks: {description: With their resources and routers., returned: when gathered, type: list, elements: dict}
policies: {description: The policies., returned: when gathered, type: list, elements: dict}
setup_keys: {description: "The setup keys, without their values.", returned: when gathered, type: list, elements: dict}
nameservers: {description: The nameserver groups., returned: when gathered, type: list, elements: dict}
dns_zones: {description: With their records., returned: when gathered, type: list, elements: dict, version_added: 0.3.0}
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird import dns_zones, groups, nameservers, networks, peers, policies, routes, setup_keys
from ..module_utils.netbird.account import NetBirdAccount
from ..module_utils.netbird.api import NetBirdClient
from ..module_utils.task import Module, Result, Task

LISTS: dict[str, Any] = {
    "routes": (routes.ROUTE, routes.shown),
    "groups": (groups.GROUP, groups.shown),
    "peers": (peers.PEER, peers.shown),
    "networks": (networks.NETWORK, dict),
    "policies": (policies.POLICY, policies.shown),
    "setup_keys": (setup_keys.SETUP_KEY, setup_keys.shown),
    "nameservers": (nameservers.NAMESERVER, nameservers.shown),
    "dns_zones": (dns_zones.ZONE, dns_zones.shown),
}
OPTIONS: dict[str, Any] = {
    **options.NETBIRD,
    "gather": {"type": "list", "elements": "str", "default": ["routes", "groups", "peers"], "choices": list(LISTS)},
    "name": {"type": "str"},
}


def run(task: Task) -> Result:
    account = NetBirdAccount(NetBirdClient.from_options(task.params))
    task.cleanup.callback(account.client.close)
    result = {}
    for key in task.params["gather"]:
        spec, shown = LISTS[key]
        found = [
            obj for obj in account.all(spec.collection) if task.params["name"] in (None, obj["id"], spec.label(obj))
        ]
        if key == "networks":
            found = [networks.shown(network, account) for network in found]
        result[key] = [shown(obj) for obj in sorted(found, key=spec.label)]
    return result


MODULE = Module(run, OPTIONS, libraries=("requests",), on_failure={key: [] for key in LISTS}, read_only=True)


if __name__ == "__main__":
    MODULE.main()
