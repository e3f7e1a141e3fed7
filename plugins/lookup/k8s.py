# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: k8s
short_description: Read Kubernetes objects in a template
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Gives a named object or a list, verbatim and never templated again. A list without O(namespace) spans all of them.
  - An object that does not exist gives an empty list, as in kubernetes.core. An unknown kind or a refused read is
    an error.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
options:
  kind:
    description: The kind as kubectl takes it.
    type: str
  api_version:
    description: The group and version. By default the one that the cluster prefers for the kind.
    type: str
  resource_name:
    description: The name of one object.
    type: str
    aliases: [name]
  namespace:
    description: The namespace. For a named object, by default the context's.
    type: str
  label_selector:
    description: Only objects whose labels match this.
    type: str
  field_selector:
    description: Only objects whose fields match this.
    type: str
  resource_definition:
    description: Manifests whose live objects to give.
    type: raw
  src:
    description: A file of such manifests.
    type: path
  cluster_info:
    description: Give the cluster's version or the names of its API groups instead of objects.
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
  description: The objects.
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
