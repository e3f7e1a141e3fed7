#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_dns_zone
short_description: Manage a NetBird DNS zone and its records
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Creates, changes or deletes a DNS zone and its records.
  - The peers in O(distribution_groups) resolve the zone's names themselves, without a DNS server. A record grants no
    access to its address.
  - O(name) may also be the domain of an existing zone.
  - Deleting a zone deletes all its records, so O(state=absent) fails if O(records) lists only some of them.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.changes
  - windlass.cluster.netbird.named
options:
  domain:
    description:
      - The domain of the zone, which cannot be changed later. For a new zone it defaults to O(name), if that contains a
        dot.
    type: str
  distribution_groups:
    description: The groups whose peers resolve the zone's names. Required for a new zone.
    type: list
    elements: str
    aliases: [groups]
  enable_search_domain:
    description: Whether peers use the zone's domain as a search domain for short names. Off for a new zone.
    type: bool
  enabled:
    description: Whether the zone is enabled. A new zone is enabled by default.
    type: bool
  records:
    description:
      - The DNS records to manage in the zone.
      - The records that you list for a name and type replace all existing records of that name and type. To give a name
        several addresses, list it several times in the same task.
      - Other records are kept, unless O(exclusive) is set.
    type: list
    elements: dict
    suboptions:
      name:
        description:
          - The name of the record. Give a single label such as V(wiki) or V(*), V(@) for the domain itself, or a fully
            qualified name in the zone.
        type: str
        required: true
      content:
        description: The IP address of the record or, for a CNAME, the name that it points to.
        type: str
      type:
        description: The type of the record. By default it is inferred from O(records[].content).
        type: str
        choices: [A, AAAA, CNAME]
      ttl: {description: How many seconds the record may be cached. Defaults to 300 for a new record., type: int}
      state:
        description:
          - Whether the record should exist. V(absent) removes all records of the name or, if you give a type or
            content, only those that match.
        type: str
        default: present
        choices: [present, absent]
  exclusive:
    description:
      - Remove the records that O(records) does not list, including those that the role C(netbird_expose) created.
      - If O(records) is omitted, nothing is removed.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Let developers resolve the names of the office's servers
  windlass.cluster.netbird_dns_zone:
    name: office.example.com
    distribution_groups: [developers]
    records:
      - {name: wiki, content: 10.0.0.8}
      - {name: docs, content: wiki.office.example.com}

- name: Remove one record and keep the others
  windlass.cluster.netbird_dns_zone:
    name: office.example.com
    records:
      - {name: docs, state: absent}
"""

RETURN = r"""
zone:
  description: The zone as NetBird stores it, with all its C(records).
  returned: when the zone exists after the task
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
    """Create, update or delete the DNS zone and its records."""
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
        # This task cannot create the zone without groups, so assume that an earlier task of the run would have.
        check_mode.assume(ZONES, [params["name"]], dns_zones.missing_zone_error(params["name"]))
        zone.assume(params)
    return {"zone": zone.ensure(params), **check_mode.result()}


MODULE = Module(run, OPTIONS, libraries=("requests",))


if __name__ == "__main__":
    MODULE.main()
