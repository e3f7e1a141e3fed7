#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_policy
short_description: Manage a NetBird access policy
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Says which peers may reach which peers or network resources.
  - If NetBird stores a policy that allows more than was asked, the task deletes the new policy, or disables the
    existing one, and fails.
  - The task refuses what NetBird would store and ignore. That is a network resource as the source, posture checks from
    one peer to other peers, and V(netbird-ssh) or O(rules[].bidirectional) to a network resource. It also refuses to
    open an address that another network or route sends to the same peers.
  - A task that is refused still closes the groups, ports, local users and resource that it no longer lists, unless
    one of its names is unknown. O(enabled=false) takes effect even then.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.described
  - windlass.cluster.netbird.named
options:
  enabled:
    description: Whether it has any effect. A new one has.
    type: bool
  source_posture_checks:
    description: The posture checks that a source must pass, by name or id.
    type: list
    elements: str
  rules:
    description:
      - Exactly one rule, since NetBird drops any other. TCP and UDP take a policy each.
      - A new rule needs a source, a destination and a protocol. Each side takes groups or a peer, and the destination
        also a network resource.
    type: list
    elements: dict
    suboptions:
      sources: {description: The groups that may connect., type: list, elements: str}
      source_resource: {description: "Refused, since NetBird never lets a network resource connect.", type: str}
      source_peer: {description: The peer that may connect., type: str}
      destinations: {description: The groups that they may reach., type: list, elements: str}
      destination_resource: {description: The network resource that they may reach., type: str}
      destination_peer: {description: The peer that they may reach., type: str}
      protocol: {description: What they may send., type: str, choices: [all, tcp, udp, icmp, netbird-ssh]}
      ports:
        description:
          - Ports such as V(443) and ranges such as V(8000-8100), or just V(all). A new TCP or UDP rule needs them.
          - An empty list is refused, since NetBird would read it as every port. An SSH rule without any gets V(22).
        type: list
        elements: str
      authorized_groups:
        description:
          - For V(netbird-ssh), the local users as whom each source group may log in. A new SSH rule needs it, and so
            does a new source. V(['*']) is every local user, root included.
          - A group that leaves O(rules[].sources) loses its logins. With O(rules[].source_peer), list the groups whose
            members may log in from that peer.
          - NetBird goes by the groups of a user, not by those of the user's peer.
        type: dict
        version_added: 0.3.0
      action: {description: What happens to that traffic. A new rule accepts it., type: str, choices: [accept, drop]}
      bidirectional: {description: Whether the destinations may connect back. By a new rule they may not., type: bool}
      enabled: {description: Whether the rule has any effect. A new one has., type: bool}
      name: {description: A new rule has the policy's., type: str}
      description: {description: Free text., type: str}
"""

EXAMPLES = r"""
- name: Let developers log in to the gateways
  windlass.cluster.netbird_policy:
    name: ssh
    rules:
      - sources: [developers]
        destinations: [gateways]
        protocol: netbird-ssh
        authorized_groups:
          developers: [deploy]

- name: Switch it off, and keep its rule
  windlass.cluster.netbird_policy:
    name: ssh
    enabled: false
"""

RETURN = r"""
policy:
  description: The policy as NetBird has it.
  returned: when it exists after the task
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.errors import InvalidArguments
from ..module_utils.netbird import policies, policy_rules
from ..module_utils.netbird.account import GROUPS, POLICIES, RESOURCES
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.reconciler import Reconciler, refuse_empty
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD_NAMED,
    "description": {"type": "str"},
    "enabled": {"type": "bool"},
    "source_posture_checks": {"type": "list", "elements": "str"},
    "rules": {
        "type": "list",
        "elements": "dict",
        **options.SHOWN,
        "options": {
            **{name: {"type": "list", "elements": "str"} for name in ("sources", "destinations", "ports")},
            **{f"{side}_{form}": {"type": "str"} for side in policy_rules.SIDES for form in ("resource", "peer")},
            **{name: {"type": "str"} for name in ("name", "description")},
            **{name: {"type": "bool"} for name in ("bidirectional", "enabled")},
            "authorized_groups": {"type": "dict", **options.SHOWN},
            "protocol": {"type": "str", "choices": policy_rules.PROTOCOLS},
            "action": {"type": "str", "choices": ["accept", "drop"]},
        },
        "mutually_exclusive": [(f"{side}s", f"{side}_resource", f"{side}_peer") for side in policy_rules.SIDES],
    },
}


def run(task: Task) -> Result:
    params = task.params
    refuse_empty(params, "name", "rules")
    if len(params["rules"] or []) > 1:
        raise InvalidArguments("NetBird keeps only the first rule of a policy. Make a policy for each rule.")
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    if params["state"] == "absent":
        if stored := reconciler.account.find(POLICIES, params["name"]):
            reconciler.delete(policies.POLICY, stored)
        return check_mode.result()
    for rule in params["rules"] or []:
        check_mode.assume(GROUPS, [*(rule["sources"] or []), *(rule["destinations"] or [])])
        check_mode.assume(GROUPS, map(str, rule["authorized_groups"] or {}))
        check_mode.assume(RESOURCES, filter(None, (rule["source_resource"], rule["destination_resource"])))
    policy = policies.ensure(reconciler, params)
    for warning in policies.warnings(policy, params):
        task.warn(warning)
    return {"policy": policies.shown(policy), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
