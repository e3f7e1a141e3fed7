# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  resource_definition:
    description:
      - The manifests, given inline as an object, a list of objects, or YAML or JSON text with any number of documents.
      - A kind, API version, name or namespace in a manifest takes precedence over the task's option for it.
    type: raw
    aliases: [definition, inline]
  src:
    description:
      - The path or URL of a file of manifests, up to 32 MiB. The file is read as it is, and never rendered as a
        template.
      - On a local connection, the file is also searched for in C(files/). On any other connection, the path is on the
        managed host.
    type: path
"""

    UPDATING = r"""
options:
  force:
    description: Replace an existing object entirely, instead of patching it. Has no effect with O(apply=true).
    type: bool
    default: false
  merge_type:
    description:
      - The patch types to try when updating an object, in order. The default is a strategic merge patch, or a JSON
        merge patch for a kind that does not support strategic merge.
    type: list
    elements: str
    choices: [merge, strategic-merge]
  apply:
    description:
      - Update objects as C(kubectl apply) does, which also removes the fields that were in the previously applied
        manifest and are not in this one.
    type: bool
    default: false
"""

    RESTART_CONSUMERS = r"""
options:
  restart_consumers:
    description:
      - When the task changes the content of a ConfigMap or Secret, restart the Deployments, StatefulSets and DaemonSets
        in the same namespace that use it. With O(wait=true), also wait until they are ready.
      - If a run is interrupted, the next run with this option completes the restarts.
    type: bool
    default: false
    version_added: 0.2.0
"""
