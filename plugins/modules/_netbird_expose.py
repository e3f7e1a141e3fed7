#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _netbird_expose
short_description: Do the work of the role netbird_expose
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - This module is private to the role C(netbird_expose), and may change without notice.
  - The role's variables document the settings.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.with_cluster
  - windlass.cluster.connection
options:
  namespace: {description: The namespace to use if O(settings) names none., type: str}
  settings:
    description: The role's variables, without the prefix C(netbird_expose_).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Use the role instead of this module
  ansible.builtin.import_role:
    name: windlass.cluster.netbird_expose
"""

RETURN = ""

import re
from typing import Any, cast

from ..module_utils import options
from ..module_utils.clouds.platform import ClusterGone
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_beside_netbird
from ..module_utils.errors import InvalidArguments
from ..module_utils.netbird.check_mode import CheckMode
from ..module_utils.netbird.expose.exposure import ClusterSide, Exposure
from ..module_utils.netbird.expose.identity import Identity
from ..module_utils.netbird.expose.services import listed_services
from ..module_utils.netbird.reconciler import Reconciler
from ..module_utils.steps import Step, independent_steps
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.CLUSTER_AND_NETBIRD,
    "settings": {"type": "dict", "required": True, **options.PAYLOAD},
}
_SETTINGS: options.Options = {
    **options.STATE,
    **options.WAIT_ONLY,
    **{name: {"type": "str"} for name in ("name", "namespace", "cluster_id", "image", "management_url", "zone")},
    **{name: {"type": "int"} for name in ("replicas", "key_enrolments", "key_days")},
    "services": {"type": "list", "elements": "raw"},
    "groups": {"type": "list", "elements": "str"},
    "pod_template": {"type": "dict"},
}
_MAX_KEY_DAYS = 36500


def run(task: Task) -> Result:
    """Close the access that is not listed and then expose the listed Services, or remove what the role made."""
    params = options.validated("netbird_expose", _SETTINGS, task.params["settings"])
    params["namespace"] = params["namespace"] or task.params["namespace"]
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?", params["name"]):
        raise InvalidArguments("netbird_expose_name must be up to 40 lower-case letters, digits and -.")
    if params["state"] == "present" and params["services"] is None:
        raise InvalidArguments("Set netbird_expose_services to the Services that are to be reachable, or to [].")
    reconciler = Reconciler.for_task(task)
    check_mode = CheckMode(reconciler)
    if params["state"] == "absent":
        _remove(task, params, reconciler)
        return {"services": [], **check_mode.result()}
    with independent_steps() as step:
        identity, cluster = _locate(task, params, reconciler, step)
        if identity:
            exposure = Exposure(reconciler, identity, params, task.warn)
            exposure.close(
                listed_services(params["services"], identity.namespace, params["groups"] or []), cluster, step
            )
    if params["replicas"] < 1:
        raise InvalidArguments("netbird_expose_replicas must be at least 1.")
    if params["key_enrolments"] < 0 or params["key_enrolments"] == 1 or not 0 <= params["key_days"] <= _MAX_KEY_DAYS:
        raise InvalidArguments(
            f"netbird_expose_key_enrolments must be at least 2, and netbird_expose_key_days at most {_MAX_KEY_DAYS}. "
            "For no limit, give 0."
        )
    # `cluster` is set here: if it were None, a step would have failed and `independent_steps` would have raised.
    return {**exposure.open(cast("ClusterSide", cluster), check_mode), **check_mode.result()}


def _remove(task: Task, params: dict[str, Any], reconciler: Reconciler) -> None:
    """Remove the role's objects from NetBird and its routers from the cluster.

    Either removal alone closes the access, so each is tried even if the other fails.
    """
    with independent_steps() as step:
        identity, cluster = _locate(task, params, reconciler, step)
        with step():
            if identity:
                Exposure(reconciler, identity, params, task.warn).remove(cluster)
        if cluster:
            cluster.peers.remove()


def _locate(
    task: Task, params: dict[str, Any], reconciler: Reconciler, step: Step
) -> tuple[Identity | None, ClusterSide | None]:
    """Return the identity that names the role's objects in NetBird, and the role's side of the cluster.

    The cluster side is None if the cluster does not answer. The identity is None too if neither the settings nor
    NetBird's records give it.
    """
    name, namespace, cluster_id = params["name"], params["namespace"], params["cluster_id"]
    session: Session | None = None
    with step():
        try:
            session = open_beside_netbird(task)
        except ClusterGone as gone:
            if params["state"] == "present":
                raise
            task.warn(f"The routers count as absent. {gone.msg}")
        else:
            namespace = namespace or session.client.default_namespace
            identity = (
                Identity.from_cluster_id(name, namespace, cluster_id)
                if cluster_id
                else Identity.read(name, namespace, session.client)
            )
            return identity, ClusterSide.for_task(task, session, identity, params)
    if cluster_id and namespace:
        return Identity.from_cluster_id(name, namespace, cluster_id), None
    recalled = Identity.recall(name, namespace or "", session.client if session else None, reconciler.account)
    if recalled:
        task.warn(f"The cluster did not say who it is. By its address and CA, its network is {recalled.name}.")
    return recalled, None


MODULE = Module(run, OPTIONS)


if __name__ == "__main__":
    MODULE.main()
