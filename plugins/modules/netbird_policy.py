#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_policy
short_description: Manage a NetBird access policy
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or deletes an access policy, which says which peers may reach which peers or network resources.
  - If NetBird stores a policy that allows more than the task asked for, the task deletes the new policy or disables the
    existing one, and then fails.
  - The task refuses settings that NetBird would store but ignore. These are a network resource as the source, posture
    checks on a rule from a single peer to other peers, and V(netbird-ssh) or O(rules[].bidirectional) on a rule to a
    network resource.
  - The task also refuses to grant access to an address that another network or route already routes for the same peers.
  - A refused task still takes access away. The existing policy loses the groups, ports, local users and network
    resource that are missing from the options that you give, unless the task has a name that NetBird does not know.
    O(enabled=false) takes effect even then.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.described
  - windlass.cluster.netbird.named
options:
  enabled:
    description: Whether the policy is enabled. A new policy is enabled by default.
    type: bool
  source_posture_checks:
    description: The posture checks that a source peer must pass, by name or id.
    type: list
    elements: str
  rules:
    description:
      - The policy's rule, as a list of exactly one item, because NetBird drops any further rules. To allow both TCP and
        UDP ports, create two policies.
      - A new rule needs a source, a destination and a protocol. The source is either groups or a peer. The destination
        is groups, a peer or a network resource.
    type: list
    elements: dict
    suboptions:
      sources: {description: The groups whose peers may connect., type: list, elements: str}
      source_resource:
        description: Refused, because NetBird never lets a network resource open a connection.
        type: str
      source_peer: {description: The single peer that may connect., type: str}
      destinations: {description: The groups that the source may reach., type: list, elements: str}
      destination_resource: {description: The network resource that the source may reach., type: str}
      destination_peer: {description: The single peer that the source may reach., type: str}
      protocol:
        description: The protocol that the rule applies to.
        type: str
        choices: [all, tcp, udp, icmp, netbird-ssh]
      ports:
        description:
          - The ports that the rule applies to. Give ports such as V(443) and ranges such as V(8000-8100), or only
            V(all).
          - Required for a new TCP or UDP rule. A V(netbird-ssh) rule without ports gets V(22).
          - An empty list is refused, because NetBird would read it as every port.
        type: list
        elements: str
      authorized_groups:
        description:
          - For V(netbird-ssh), a mapping from each source group to the local users that its members may log in as.
            V(['*']) allows every local user, including root.
          - Required for a new SSH rule, and when you add a source group.
          - A group that is removed from O(rules[].sources) loses its logins. With O(rules[].source_peer), list the
            groups whose members may log in from that peer.
          - NetBird checks the groups of the user, and not the groups of the user's peer.
        type: dict
        version_added: 0.3.0
      action:
        description: Whether the rule accepts or drops the matching traffic. Defaults to V(accept) for a new rule.
        type: str
        choices: [accept, drop]
      bidirectional:
        description: Whether the destinations may also connect to the sources. Off for a new rule.
        type: bool
      enabled: {description: Whether the rule is enabled. A new rule is enabled by default., type: bool}
      name: {description: The name of the rule. A new rule gets the policy's name by default., type: str}
      description: {description: A free-text description of the rule., type: str}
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

- name: Disable a policy and keep its rule
  windlass.cluster.netbird_policy:
    name: ssh
    enabled: false
"""

RETURN = r"""
policy:
  description: The policy as NetBird stores it.
  returned: when the policy exists after the task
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
    """Create, update or delete the policy, and warn if it is disabled or allows more than it appears to."""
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
    return {"policy": policies.as_result(policy), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
