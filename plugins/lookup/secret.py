# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: secret
short_description: Read the values of a Secret
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Returns the value of one key of a Secret, or a dict of all its keys and values.
  - The values are text, and Ansible never evaluates them as templates.
  - The values are decoded from base64 and are not masked, so set C(no_log) on any task that could print them.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.data_lookup
"""

EXAMPLES = r"""
- name: Read the value of one key of a Secret
  ansible.builtin.set_fact:
    password: "{{ lookup('windlass.cluster.secret', 'login', namespace='shop', key='password') }}"

- name: Read all values, or an empty dict if the Secret does not exist
  ansible.builtin.set_fact:
    extra: "{{ lookup('windlass.cluster.secret', 'extra', namespace='shop', default={}) }}"
"""

RETURN = r"""
_raw:
  description: For each named Secret, the value of O(key). Without O(key), a dict of all its keys and values.
  type: list
  elements: raw
"""

from ..module_utils.kube.objects import SECRETS
from ..plugin_utils.lookups import DataLookup


class LookupModule(DataLookup):
    RESOURCE = SECRETS
    ENCODED_FIELD = "data"
