# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  resource_definition:
    description:
      - An object, a list of objects, or YAML or JSON text with any number of documents.
      - What a manifest says wins over the task's options for kind, API version, name and namespace.
    type: raw
    aliases: [definition, inline]
  src:
    description:
      - A file or URL of manifests, up to 32 MiB, taken literally and never as a template.
      - On a local connection a file is also searched for in C(files/). Otherwise it is a path on the host.
    type: path
"""

    UPDATING = r"""
options:
  force:
    description: Replace an existing object whole, instead of patching it. No effect with O(apply).
    type: bool
    default: false
  merge_type:
    description: The patch types to try, in order. By default strategic, and merge for a kind that has no such patch.
    type: list
    elements: str
    choices: [merge, strategic-merge]
  apply:
    description: Also remove the fields that the previous apply had and this one lacks, as C(kubectl apply) does.
    type: bool
    default: false
"""

    RESTART_CONSUMERS = r"""
options:
  restart_consumers:
    description:
      - When the content of a ConfigMap or Secret changes, restart the Deployments, StatefulSets and DaemonSets in its
        namespace that use it. With O(wait), wait for them too.
      - The next run with this option finishes an interrupted one.
    type: bool
    default: false
    version_added: 0.2.0
"""
