# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: secret
short_description: Read the values of a Secret
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Gives one key's value, or a dict of them all, as text that is never templated again.
  - The values are decoded and not hidden, so use C(no_log) on a task that could print them.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.data_lookup
"""

EXAMPLES = r"""
- name: Use one value
  ansible.builtin.set_fact:
    password: "{{ lookup('windlass.cluster.secret', 'login', namespace='shop', key='password') }}"

- name: Use all the values, or none if there is no such Secret
  ansible.builtin.set_fact:
    extra: "{{ lookup('windlass.cluster.secret', 'extra', namespace='shop', default={}) }}"
"""

RETURN = r"""
_raw:
  description: For each name, the value of O(key), or else a dict of all keys.
  type: list
  elements: raw
"""

from ..module_utils.kube.objects import SECRETS
from ..plugin_utils.lookups import DataLookup


class LookupModule(DataLookup):
    RESOURCE = SECRETS
    ENCODED_FIELD = "data"
