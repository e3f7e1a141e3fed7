# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  _terms:
    description: The names of the objects to read.
    type: list
    elements: str
  name:
    description: The name of an object to read, as an alternative to passing the name as a term.
    type: str
  namespace:
    description: The namespace of the objects. Defaults to the namespace of the kubeconfig context.
    type: str
  key:
    description: Return only the value of this key, instead of a dict of all keys and values.
    type: str
  default:
    description:
      - The value to return if the object or the key does not exist. Without this option, a missing object or key is an
        error.
    type: raw
"""
