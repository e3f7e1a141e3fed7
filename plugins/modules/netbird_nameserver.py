#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_nameserver
short_description: Manage a NetBird nameserver group
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or deletes a nameserver group. It sets the DNS servers that the peers in O(groups) use, either for
    all names or for some domains.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.described
  - windlass.cluster.netbird.named
options:
  nameservers:
    description:
      - The IP addresses of one to three DNS servers. Add the port if it is not 53, as in V(10.0.0.2:5353) or
        V([fd00::2]:5353).
      - Peers try the servers in this order.
    type: list
    elements: str
  groups:
    description: The groups whose peers use these DNS servers, by name or id.
    type: list
    elements: str
  primary:
    description: Whether these DNS servers resolve all names. V(true) clears the group's existing O(domains).
    type: bool
  domains:
    description:
      - The domains that these DNS servers resolve, including their subdomains. Giving domains turns O(primary) off.
    type: list
    elements: str
  search_domains_enabled:
    description: Whether peers use O(domains) as search domains for short names.
    type: bool
  enabled:
    description: Whether the nameserver group is enabled. A new one is enabled by default.
    type: bool
"""

EXAMPLES = r"""
- name: Resolve the company's domain with its own DNS servers
  windlass.cluster.netbird_nameserver:
    name: corp
    nameservers: [10.0.0.2, "10.0.0.3:5353"]
    domains: [corp.example.com]
    groups: [developers]
"""

RETURN = r"""
nameserver:
  description: The nameserver group as NetBird stores it.
  returned: when the nameserver group exists after the task
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird import nameservers
from ..module_utils.netbird.account import GROUPS, NAMESERVERS
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.reconciler import Reconciler, refuse_empty
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD_NAMED,
    "description": {"type": "str"},
    **{name: {"type": "list", "elements": "str"} for name in ("nameservers", "groups", "domains")},
    **{name: {"type": "bool"} for name in nameservers.FLAGS},
}


def run(task: Task) -> Result:
    """Create, update or delete the nameserver group."""
    params = task.params
    refuse_empty(params, "name")
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    if params["state"] == "absent":
        if stored := reconciler.account.find(NAMESERVERS, params["name"]):
            reconciler.delete(nameservers.NAMESERVER, stored)
        return check_mode.result()
    check_mode.assume(GROUPS, params["groups"] or [])
    return {"nameserver": nameservers.as_result(nameservers.ensure(reconciler, params)), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
