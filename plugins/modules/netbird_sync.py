#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: netbird_sync
short_description: Sync a cluster's Group and NetworkRoute resources to NetBird
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Makes NetBird match the cluster's custom resources C(groups) and C(networkroutes) of C(gitops.netbird.io/v1alpha1),
    and writes the status of each resource. If a resource is deleted, its object in NetBird is deleted too.
  - Each task syncs once, so run it on a schedule.
  - If a resource cannot be synced, the task continues with the others and fails at the end.
  - The playbook C(windlass.cluster.netbird_crds) installs the CRDs.
extends_documentation_fragment:
  - windlass.cluster.netbird
  - windlass.cluster.netbird.with_cluster
  - windlass.cluster.connection
attributes:
  check_mode: {description: Writes to neither NetBird nor the cluster., support: full}
  diff_mode: {description: Shows what differs in NetBird., support: full}
options:
  namespace:
    description: Sync only the resources in this namespace. By default all namespaces are synced.
    type: str
  label_selectors:
    description: Sync only the resources that match these label selectors.
    type: list
    elements: str
  adopt:
    description:
      - Let a resource take over an object that already exists in NetBird. A Group adopts the group of the same name,
        and a NetworkRoute adopts the route with the same C(network_id) and peer.
      - Deleting the resource then deletes the adopted object.
    type: bool
    default: false
  replace_finalizers:
    description:
      - The finalizers to replace with this module's own, such as those of an operator that synced the resources before.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Sync the resources of one namespace to NetBird
  windlass.cluster.netbird_sync:
    namespace: shop
"""

RETURN = r"""
resources:
  description: The outcome of the sync for each custom resource.
  returned: once the cluster has been read
  type: list
  elements: dict
  sample:
    - {kind: Group, namespace: shop, name: web, id: ch8i4ug6lnn4g9hqv7m0, reason: GroupCreated,
       message: NetBird has the group web., changed: true, ok: true}
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_beside_netbird
from ..module_utils.errors import Failure
from ..module_utils.kube import selectors
from ..module_utils.kube.objects import describe
from ..module_utils.netbird.reconciler import Reconciler
from ..module_utils.netbird.sync import Sync, SyncOptions
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import join_some

OPTIONS: dict[str, Any] = {
    **options.CLUSTER_AND_NETBIRD,
    **options.LABEL_SELECTORS,
    "adopt": {"type": "bool", "default": False},
    "replace_finalizers": {"type": "list", "elements": "str", "default": []},
}


def run(task: Task) -> Result:
    """Sync the custom resources to NetBird, and raise SyncFailed at the end if any of them failed."""
    params = task.params
    selector = selectors.for_labels(params["label_selectors"])
    sync_options = SyncOptions(params["namespace"], selector, params["adopt"], params["replace_finalizers"])
    reconciler = Reconciler.for_task(task)
    sync = Sync(open_beside_netbird(task), reconciler, sync_options)
    try:
        sync.run()
    finally:
        task.partial_result.update(
            resources=sync.outcomes, changed=any(outcome["changed"] for outcome in sync.outcomes)
        )
    if failures := [
        f"{describe(outcome['kind'], outcome['namespace'], outcome['name'])}: {outcome['message']}"
        for outcome in sync.outcomes
        if not outcome["ok"]
    ]:
        heading = f"{len(failures)} of {len(sync.outcomes)} resources could not be synced."
        raise Failure("SyncFailed", "\n".join([heading, join_some(failures, separator="\n")]))
    return {}


MODULE = Module(run, OPTIONS, on_failure={"resources": []})


if __name__ == "__main__":
    MODULE.main()
