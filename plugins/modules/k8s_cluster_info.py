#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_cluster_info
short_description: Read a cluster's version and kinds
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Returns which API server the connection options select, the server's version, and the kinds that it serves.
  - An API group that does not respond is left out of the result, with a warning.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.connection.ignored_namespace
attributes:
  check_mode: {description: Reads as usual., support: full}
  diff_mode: {description: Changes nothing., support: N/A, details: There is nothing to show.}
options:
  invalidate_cache:
    description: Has no effect, because this module always queries the API server.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Read the API versions and kinds that the cluster serves
  windlass.cluster.k8s_cluster_info:
  register: cluster

- name: Print whether cert-manager is installed
  ansible.builtin.debug:
    msg: "{{ 'cert-manager.io/v1' in cluster.apis }}"
"""

RETURN = r"""
apis:
  description:
    - The kinds that the cluster serves, keyed by API version and then by kind.
    - Each kind has C(name), C(singular_name), C(short_names), C(categories), C(namespaced) and C(preferred).
  returned: always
  type: dict
version:
  description:
    - The version of the API server in C(server.kubernetes), and the version of the Python package C(kubernetes) in
      C(client).
  returned: always
  type: dict
connection:
  description:
    - The connection settings that were used, in the keys C(host), C(proxy), C(verify_ssl), C(ssl_ca_cert),
      C(cert_file), C(username) and C(password). The password is hidden.
    - C(ssl_ca_cert) and C(cert_file) are paths. They are null for a certificate that is embedded in the kubeconfig.
  returned: success
  type: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.cluster.discovery import SECONDS_PER_GROUP
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure
from ..module_utils.http.retry import Deadline
from ..module_utils.libraries import kubernetes
from ..module_utils.parallel import in_parallel
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import HIDDEN, mask_address

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.IGNORED_NAMESPACE,
    "invalidate_cache": {"type": "bool", "default": True},
}


def run(task: Task) -> Result:
    """Return the kinds that the cluster serves, its version, and the connection settings without passwords."""
    session = open_session(task)
    client, transport = session.client, session.client.transport
    cluster, user = transport.connection.cluster, transport.connection.user
    server, groups = client.server_version(), client.api_groups()["groups"]
    preferred = {"v1", *(group["preferredVersion"]["groupVersion"] for group in groups)}
    versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
    kinds = in_parallel(lambda version: _kinds(session, version, version in preferred), versions)
    return {
        "apis": {version: found for version, found in zip(versions, kinds) if found},
        "version": {"server": {"kubernetes": server}, "client": kubernetes.__version__},
        "connection": {
            "host": mask_address(transport.server),
            "proxy": transport.proxy and mask_address(transport.proxy.geturl()),
            "verify_ssl": cluster.get("insecure-skip-tls-verify") is not True,
            "ssl_ca_cert": cluster.get("certificate-authority"),
            "cert_file": user.get("client-certificate"),
            "username": user.get("username"),
            "password": HIDDEN if user.get("password") else None,
        },
    }


def _kinds(session: Session, api_version: str, preferred: bool) -> dict[str, Any]:
    try:
        resources = session.client.api_resources(
            api_version, None if api_version == "v1" else Deadline(SECONDS_PER_GROUP)
        )
    except Failure as failure:
        if api_version == "v1":
            raise
        session.warn(f"{api_version} is left out. {failure.msg}")
        return {}
    return {
        resource["kind"]: {
            "name": resource["name"],
            "singular_name": resource.get("singularName") or resource["kind"].lower(),
            "short_names": resource.get("shortNames") or [],
            "categories": resource.get("categories") or [],
            "namespaced": resource["namespaced"],
            "preferred": preferred,
        }
        for resource in resources
        if "/" not in resource["name"]
    }


MODULE = Module(run, OPTIONS, on_failure={"apis": {}, "version": {}}, read_only=True)


if __name__ == "__main__":
    MODULE.main()
