# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: k8s_config_resource_name
short_description: Compute the name that append_hash gives a ConfigMap or Secret
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Returns the name of a ConfigMap or Secret with a hash of its content appended.
  - M(windlass.cluster.k8s_resource) gives the object this name when its option C(append_hash) is true.
options:
  _input:
    description: The manifest of a ConfigMap or Secret. It must have C(kind) and C(metadata.name).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Show the hashed name by which pods must refer to a ConfigMap
  ansible.builtin.debug:
    msg: "{{ settings | windlass.cluster.k8s_config_resource_name }}"
  vars:
    settings:
      kind: ConfigMap
      metadata: {name: settings}
      data: {colour: blue}
"""

RETURN = r"""
_value:
  description: The object's name with the hash of its content appended.
  type: str
"""

from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils.kube.objects import dig
from ..module_utils.manifests import naming
from ..plugin_utils.arguments import as_plain_data


def k8s_config_resource_name(manifest: Any) -> str:
    """Return the name of a ConfigMap or Secret with the hash of its content appended."""
    obj = as_plain_data(manifest)
    if dig(obj, "kind") not in naming.HASHED_KINDS or not dig(obj, "metadata", "name"):
        raise AnsibleFilterError("k8s_config_resource_name takes a ConfigMap or a Secret, with kind and metadata.name.")
    return naming.hashed_name(obj)


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"k8s_config_resource_name": k8s_config_resource_name}
