# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: configmap
short_description: Read the values of a ConfigMap
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Returns the value of one key of a ConfigMap, or a dict of all its keys and values.
  - The values are text, and Ansible never evaluates them as templates.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.data_lookup
"""

EXAMPLES = r"""
- name: Read the value of one key of a ConfigMap
  ansible.builtin.set_fact:
    colour: "{{ lookup('windlass.cluster.configmap', 'settings', namespace='shop', key='colour') }}"

- name: Read all values, or an empty dict if the ConfigMap does not exist
  ansible.builtin.set_fact:
    extra: "{{ lookup('windlass.cluster.configmap', 'extra', namespace='shop', default={}) }}"
"""

RETURN = r"""
_raw:
  description: For each named ConfigMap, the value of O(key). Without O(key), a dict of all its keys and values.
  type: list
  elements: raw
"""

from ..module_utils.kube.objects import APIResource
from ..plugin_utils.lookups import DataLookup


class LookupModule(DataLookup):
    RESOURCE = APIResource("v1", "ConfigMap", "configmaps", namespaced=True)
    ENCODED_FIELD = "binaryData"
