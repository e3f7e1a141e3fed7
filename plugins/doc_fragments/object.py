# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kind:
    description:
      - The kind of object, in a form that kubectl accepts, such as V(Deployment), V(deploy) or V(widgets.example.com).
    type: str
  api_version:
    description:
      - The API group and version of the kind, such as V(apps/v1). Defaults to the version that the cluster prefers.
    type: str
    aliases: [api, version]
  name:
    description: The name of the object.
    type: str
  namespace:
    description:
      - The namespace of the object. For an object that is given by name, it defaults to the namespace of the kubeconfig
        context.
    type: str
"""
