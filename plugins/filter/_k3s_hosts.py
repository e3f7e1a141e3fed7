# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: _k3s_hosts
short_description: List the hosts that the k3s playbooks run on, servers first
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - This filter is private to the collection's playbooks, and may change without notice.
  - Returns the hosts in the groups C(server) and C(agent), and in the groups that C(k3s_install_server_group) and
    C(k3s_install_agent_group) name.
  - If those groups have no hosts, returns the inventory's only host, or the one host that the run is limited to.
options:
  _input: {description: Ansible's variable C(groups)., type: dict, required: true}
  hostvars:
    description: Ansible's variable C(hostvars). Leave it out where Ansible does not define it, as in a syntax check.
    type: dict
  limit: {description: Ansible's variable C(ansible_limit)., type: str}
  operation:
    description:
      - What the playbook does.
      - With V(backup), only the servers are returned. With V(restore), the hosts in C(k3s_restore_gone) are left out.
    type: str
    default: install
"""

EXAMPLES = r"""
- name: Show the k3s hosts of an inventory with one host
  ansible.builtin.debug:
    msg: "{{ {'all': ['one']} | windlass.cluster._k3s_hosts }}"
"""

RETURN = r"""
_value:
  description: The inventory names of the hosts, servers first.
  type: list
"""

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.module_utils.common.validation import check_type_list

ROLES = ("server", "agent")


def k3s_hosts(
    groups: Mapping[str, list[str]], hostvars: Any = None, limit: str = "", operation: str = "install"
) -> list[str]:
    """Return the names of the hosts that a k3s playbook runs on for `operation`, servers first."""
    found = _members(groups, hostvars, limit)
    if hostvars is None:
        return found
    if operation == "backup":
        named = {host: hostvars[host].get("k3s_install_server_group", "server") for host in found}
        return [host for host in found if host in groups.get(named[host], [])] or found
    if operation == "restore":
        gone = [str(name).strip() for name in check_type_list(hostvars[found[0]].get("k3s_restore_gone") or [])]
        return [host for host in found if host not in gone] or found
    return found


def _members(groups: Mapping[str, list[str]], hostvars: Any, limit: str) -> list[str]:
    everyone = list(groups["all"])
    asked = [host for role in ROLES for host in groups.get(role, [])] or everyone
    named = [
        hostvars[host].get(f"k3s_install_{role}_group", role)
        for role in ROLES
        for host in asked
        if hostvars is not None
    ]
    ordered = [ROLES[0], *named, ROLES[1]]
    if found := list(dict.fromkeys(host for group in dict.fromkeys(ordered) for host in groups.get(group, []))):
        return found
    if len(everyone) == 1 or limit in everyone:
        return [limit] if limit in everyone else everyone
    if hostvars is None:
        return list(ROLES)
    raise AnsibleFilterError(
        f"No host is in the group {' or '.join(dict.fromkeys(named or ROLES))}. Put the hosts there, name your groups "
        "in k3s_install_server_group and k3s_install_agent_group, or limit the run to one host."
    )


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"_k3s_hosts": k3s_hosts}
