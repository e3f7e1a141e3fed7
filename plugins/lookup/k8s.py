# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: k8s
short_description: Read Kubernetes objects in a template
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Returns one named object, or all matching objects of a kind. Without O(namespace), a list covers all namespaces.
  - The objects are returned verbatim, and Ansible never evaluates their text as templates.
  - If the named object does not exist, the result is an empty list, as in kubernetes.core. An unknown kind, or a read
    that the server refuses, is an error.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
options:
  kind:
    description: The kind of the objects, in any form that C(kubectl get) accepts, such as V(Deployment) or V(deploy).
    type: str
  api_version:
    description: The API group and version, such as V(apps/v1). Defaults to the cluster's preferred one for the kind.
    type: str
  resource_name:
    description: The name of the object to read. Without it, all matching objects are returned.
    type: str
    aliases: [name]
  namespace:
    description:
      - The namespace to read from.
      - For a named object, it defaults to the namespace of the kubeconfig context. For a list, all namespaces are read.
    type: str
  label_selector:
    description: Return only the objects that match this label selector, such as V(app=web).
    type: str
  field_selector:
    description: Return only the objects that match this field selector, such as V(status.phase=Running).
    type: str
  resource_definition:
    description: One or more manifests. The lookup returns the objects in the cluster that they name.
    type: raw
  src:
    description: The path of a file of manifests. The lookup returns the objects in the cluster that they name.
    type: path
  cluster_info:
    description: Return the cluster's version, or the names of its API groups, instead of objects.
    type: str
    choices: [version, api_groups]
"""

EXAMPLES = r"""
- name: Show the names of an app's pods
  ansible.builtin.debug:
    msg: "{{ web_pods | map(attribute='metadata.name') | list }}"
  vars:
    web_pods: "{{ query('windlass.cluster.k8s', kind='Pod', namespace='shop', label_selector='app=web') }}"
"""

RETURN = r"""
_raw:
  description: The objects that were found, or what O(cluster_info) asks for.
  type: list
  elements: raw
"""

from typing import Any

from ..module_utils import options
from ..module_utils.cluster.query import Query
from ..module_utils.cluster.session import Session
from ..module_utils.errors import InvalidArguments
from ..module_utils.kube import selectors
from ..module_utils.manifests.load import manifests_of
from ..plugin_utils.lookups import ClusterLookup

OPTIONS: dict[str, Any] = {
    **{name: {"type": "str"} for name in ("kind", "api_version", "namespace", "label_selector", "field_selector")},
    "name": {"type": "str", "aliases": ["resource_name"]},
    "resource_definition": {"type": "raw"},
    "src": options.MANIFESTS["src"],
    "cluster_info": {"type": "str", "choices": ["version", "api_groups"]},
}


class LookupModule(ClusterLookup):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **given: Any) -> list[Any]:
        """Return the objects that the options select, or what `cluster_info` asks for."""
        with self._session(OPTIONS, given, variables) as (session, params):
            if terms:
                raise InvalidArguments("The k8s lookup takes only options, such as kind='Pod'.")
            if params["cluster_info"]:
                return [_cluster_info(session, params["cluster_info"])]
            labels, fields = (
                None if params[name] is None else [params[name]] for name in ("label_selector", "field_selector")
            )
            queries = [
                Query(
                    obj["kind"],
                    obj.get("apiVersion"),
                    obj["metadata"].get("namespace"),
                    obj["metadata"].get("name"),
                    selectors.for_labels(labels),
                    selectors.joined(fields, "field_selector"),
                )
                for obj in (manifest.obj for manifest in manifests_of(params))
            ]
            return [found for query in queries for found in query.run(session)]


def _cluster_info(session: Session, wanted: str) -> Any:
    if wanted == "version":
        return {"kubernetes": session.client.server_version()}
    groups = session.client.api_groups()["groups"]
    return ["", *(group["name"] for group in groups)]
