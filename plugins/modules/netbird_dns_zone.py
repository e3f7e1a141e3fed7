#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_dns_zone
short_description: Manage a NetBird DNS zone and its records
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - The peers of some groups resolve a zone's names themselves, with no DNS server. A name opens no access.
  - O(name) may also be the domain of a zone that exists. Deleting a zone deletes its records, so O(state=absent) fails
    if O(records) lists only some of them.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  domain:
    description: The zone's domain, which cannot be changed. By default a new zone's O(name), if that has a dot.
    type: str
  distribution_groups:
    description: The groups whose peers resolve its names. A new zone needs them.
    type: list
    elements: str
    aliases: [groups]
  enable_search_domain:
    description: Whether peers try the domain for short names. For a new zone they do not.
    type: bool
  enabled:
    description: Whether it has any effect. A new one has.
    type: bool
  records:
    description:
      - The listed records of one name and type replace the stored ones of that name and type. For several addresses,
        list the name several times in one task.
      - Other records stay, unless O(exclusive) is set.
    type: list
    elements: dict
    suboptions:
      name:
        description: One label such as V(wiki) or V(*), V(@) for the domain itself, or a full name in the zone.
        type: str
        required: true
      content: {description: "An IP address, or the name that this one stands for.", type: str}
      type: {description: "By default, the one that fits the content.", type: str, choices: [A, AAAA, CNAME]}
      ttl: {description: The seconds for which it may be cached. A new record has 300., type: int}
      state:
        description: V(absent) removes the records of the name, or only those with the given type or content.
        type: str
        default: present
        choices: [present, absent]
  exclusive:
    description:
      - Remove the records that O(records) does not list, those of the role C(netbird_expose) too. Without O(records),
        nothing is removed.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Give developers names for the office's servers
  windlass.cluster.netbird_dns_zone:
    name: office.example.com
    distribution_groups: [developers]
    records:
      - {name: wiki, content: 10.0.0.8}
      - {name: docs, content: wiki.office.example.com}

- name: Remove one name, and leave the others
  windlass.cluster.netbird_dns_zone:
    name: office.example.com
    records:
      - {name: docs, state: absent}
"""

RETURN = r"""
zone:
  description: The zone as NetBird has it, with all its C(records).
  returned: when it exists after the task
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.netbird import dns_zones
from ..module_utils.netbird.account import GROUPS, ZONES
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.reconciler import Reconciler, refuse_empty
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.NETBIRD_NAMED,
    "domain": {"type": "str"},
    "distribution_groups": {"type": "list", "elements": "str", "aliases": ["groups"]},
    **{name: {"type": "bool"} for name in dns_zones.FLAGS},
    "records": {
        "type": "list",
        "elements": "dict",
        **options.SHOWN,
        "options": {
            **options.STATE,
            "name": {"type": "str", "required": True},
            "content": {"type": "str"},
            "type": {"type": "str", "choices": dns_zones.TYPES},
            "ttl": {"type": "int"},
        },
    },
    "exclusive": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    params = task.params
    refuse_empty(params, "name")
    reconciler = Reconciler.for_task(task)
    check_mode, account = CheckMode(reconciler), reconciler.account
    zone = dns_zones.Zone(
        reconciler, account.find(ZONES, params["name"]) or dns_zones.with_domain(account, params["name"])
    )
    if params["state"] == "absent":
        zone.check_removal(params)
        zone.remove()
        return check_mode.result()
    only_removes = params["records"] and all(record["state"] == "absent" for record in params["records"])
    if only_removes and not (zone.stored or params["distribution_groups"]):
        return check_mode.result()
    check_mode.assume(GROUPS, params["distribution_groups"] or [])
    if task.check_mode and not (zone.stored or params["distribution_groups"]):
        # Only an earlier task of the run can have made it.
        check_mode.assume(ZONES, [params["name"]], dns_zones.cannot_be_made(params["name"]))
        zone.assume(params)
    return {"zone": zone.ensure(params), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
