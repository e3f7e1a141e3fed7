#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_peer
short_description: Change or remove a NetBird peer
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - A peer is made by enrolling a machine, so a missing one fails the task.
  - Its groups are set with M(windlass.cluster.netbird_group).
  - A peer that a network router or a policy names is not deleted. NetBird would delete the whole policy with it.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  new_name:
    description: Rename it. If no peer has O(name) any more, the peer of this name is meant.
    type: str
  ssh_enabled:
    description: Whether NetBird's SSH server is allowed on it.
    type: bool
  login_expiration_enabled:
    description: Whether its user's login expires. Not for a peer that enrolled with a setup key.
    type: bool
  inactivity_expiration_enabled:
    description: Whether that login also expires when the peer is idle.
    type: bool
  approval_required:
    description: Whether it waits for approval, on NetBird Cloud.
    type: bool
  ip:
    description: Its IPv4 address in the account's range.
    type: str
  ipv6:
    description: Its IPv6 address, if the account has those.
    type: str
"""

EXAMPLES = r"""
- name: Rename a peer, and allow SSH to it
  windlass.cluster.netbird_peer:
    name: gateway-1
    new_name: gateway-berlin
    ssh_enabled: true

- name: Remove a retired one
  windlass.cluster.netbird_peer:
    name: gateway-2
    state: absent
"""

RETURN = r"""
peer:
  description: The peer as NetBird has it.
  returned: when it exists after the task
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird import peers
from ..module_utils.netbird.account import POLICIES, ROUTERS
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.links import holders
from ..module_utils.netbird.reconciler import Reconciler, refuse_empty
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD_NAMED,
    **{name: {"type": "str"} for name in ("new_name", *peers.ADDRESSES)},
    **{name: {"type": "bool"} for name in peers.FLAGS},
}


def run(task: Task) -> Result:
    params = task.params
    refuse_empty(params, "name", "new_name")
    reconciler = Reconciler.for_task(task)
    if params["state"] == "present":
        return {"peer": peers.shown(peers.ensure(reconciler, params))}
    check_mode = CheckMode(reconciler)
    if stored := peers.find(reconciler.account, params["name"]):
        for collection in (ROUTERS, POLICIES):
            check_mode.require_unlinked(
                peers.PEER.describe(stored), stored, holders(reconciler.account, collection, stored)
            )
        reconciler.delete(peers.PEER, stored)
    return check_mode.result()


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
