#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_peer
short_description: Change or remove a NetBird peer
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Changes or deletes a NetBird peer. Only enrolling a machine creates a peer, so with O(state=present) the task fails
    if the peer does not exist.
  - To set the peer's groups, use M(windlass.cluster.netbird_group).
  - The task refuses to delete a peer that a network router or a policy refers to. NetBird would delete the whole policy
    along with the peer.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  new_name:
    description:
      - A new name for the peer. If no peer matches O(name), as after an earlier rename, the task manages the peer with
        this name.
    type: str
  ssh_enabled:
    description: Whether NetBird's SSH server is allowed on the peer.
    type: bool
  login_expiration_enabled:
    description:
      - Whether the login of the peer's user expires. It cannot be changed for a peer that enrolled with a setup key.
    type: bool
  inactivity_expiration_enabled:
    description: Whether the login of the peer's user also expires when the peer is inactive.
    type: bool
  approval_required:
    description: Whether the peer is waiting for approval. This applies to NetBird Cloud.
    type: bool
  ip:
    description: The peer's IPv4 address, which must be in the account's address range.
    type: str
  ipv6:
    description: The peer's IPv6 address, if the account uses IPv6.
    type: str
"""

EXAMPLES = r"""
- name: Rename a peer, and allow SSH to it
  windlass.cluster.netbird_peer:
    name: gateway-1
    new_name: gateway-berlin
    ssh_enabled: true

- name: Remove a retired peer
  windlass.cluster.netbird_peer:
    name: gateway-2
    state: absent
"""

RETURN = r"""
peer:
  description: The peer as NetBird stores it.
  returned: when the peer exists after the task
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
    """Update the peer, or delete it. Deleting fails if a router or a policy refers to the peer."""
    params = task.params
    refuse_empty(params, "name", "new_name")
    reconciler = Reconciler.for_task(task)
    if params["state"] == "present":
        return {"peer": peers.as_result(peers.ensure(reconciler, params))}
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
