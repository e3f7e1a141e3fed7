# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: health
short_description: Tell whether a Kubernetes object is ready
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Returns the health of one object, by the rules that M(windlass.cluster.wait_ready) uses.
  - The filter looks only at the given object, and does not contact a cluster.
options:
  _input:
    description: One Kubernetes object, as the API server returns it.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Read the pods of a namespace
  windlass.cluster.k8s_info:
    kind: Pod
    namespace: shop
  register: pods

- name: Show what is wrong with the pods that are not ready
  ansible.builtin.debug:
    msg: "{{ pods.resources | map('windlass.cluster.health') | rejectattr('state', 'eq', 'ready') | list }}"
"""

RETURN = r"""
_value:
  description: The object's state, and the cause of that state.
  type: dict
  contains:
    state:
      description: The object's state, which is V(ready), V(progressing), V(failed), V(suspended), V(terminating) or
        V(unknown).
      type: str
    reason: {description: The cause of the state in one word., type: str}
    message: {description: The cause of the state in a sentence., type: str}
"""

from dataclasses import asdict
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils.health.check import health_of
from ..plugin_utils.arguments import as_plain_data


def health(obj: Any) -> dict[str, str]:
    """Return the `state`, `reason` and `message` of one object's health."""
    obj = as_plain_data(obj)
    if not isinstance(obj, dict) or not all(isinstance(obj.get(key), str) for key in ("apiVersion", "kind")):
        raise AnsibleFilterError("health takes one object with apiVersion and kind. For a list, use map.")
    return asdict(health_of(obj))


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"health": health}
