# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  hidden_fields:
    description:
      - The fields to leave out of results and diffs, such as V(metadata.managedFields), V(spec.containers[0].env) or
        V(metadata.annotations[example.com/key]). A change to a hidden field still counts as a change.
    type: list
    elements: str
  show_secrets:
    description: Show the values of Secrets in results and diffs, instead of hiding them.
    type: bool
    default: false
"""
