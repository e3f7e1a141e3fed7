#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_info
short_description: Read Kubernetes objects
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Reads one object by name, or lists the objects of a kind. Without O(namespace), a list covers all namespaces.
  - The result is an empty list if the object does not exist or its kind is not installed. The task fails for a misspelt
    kind, an invalid selector or a read that the API server refuses.
  - Objects are returned as the API server has them, including the values of Secrets.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.object
  - windlass.cluster.wait
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode:
    description: Reads as usual, but does not wait.
    support: full
  diff_mode: {description: Changes nothing., support: N/A, details: There is nothing to show.}
options:
  kind:
    required: true
  label_selectors:
    description: Return only the objects that match all of these label selectors, such as V(app=web).
    type: list
    elements: str
  field_selectors:
    description: Return only the objects that match all of these field selectors, such as V(status.phase=Running).
    type: list
    elements: str
  hidden_fields:
    description: The fields to leave out of the result, such as V(metadata.managedFields).
    type: list
    elements: str
  metadata_only:
    description: Fetch only each object's metadata.
    type: bool
    default: false
  limit:
    description: Return at most this many objects.
    type: int
  summary:
    description: Return a short summary of each object in RV(summaries), instead of the whole objects in RV(resources).
    type: bool
    default: false
  events:
    description: Add the key C(events) to each object or summary. It lists the object's events in time order.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read one Deployment
  windlass.cluster.k8s_info:
    kind: deploy
    namespace: shop
    name: web
  register: web

- name: List the running pods of an app
  windlass.cluster.k8s_info:
    kind: Pod
    namespace: shop
    label_selectors: [app=web]
    field_selectors: [status.phase=Running]

- name: Summarise the health of the Deployments, with their events
  windlass.cluster.k8s_info:
    kind: deploy
    namespace: shop
    summary: true
    events: true
"""

RETURN = r"""
resources:
  description:
    - The objects that were found. If the task fails, this is an empty list, so that an C(until) loop can keep retrying.
  returned: without O(summary)
  type: list
  elements: dict
summaries:
  description:
    - A summary of each object that was found, with its C(kind), C(name), C(namespace) and C(health). C(health) is the
      result of the P(windlass.cluster.health#filter) filter.
    - A pod also has C(phase), C(restarts) and C(node).
    - A node also has C(ready), C(roles), C(version), C(capacity) and C(allocatable).
    - A Service also has C(type), C(cluster_ip) and C(endpoints), which lists its ready addresses.
    - A workload also has the pod counts C(desired), C(updated), C(ready) and C(available).
  returned: with O(summary)
  type: list
  elements: dict
phases:
  description: The number of pods in each phase, keyed by phase.
  returned: with O(summary), when pods were found
  type: dict
exists:
  description: Whether at least one object was found.
  returned: always
  type: bool
api_found:
  description:
    - Whether the cluster serves the kind. If O(kind) looks like a misspelling of a kind that the cluster serves, the
      task fails with the reason V(UnknownKind).
  returned: always
  type: bool
"""

import contextlib
from collections import Counter
from typing import Any

from ..module_utils import options
from ..module_utils.cluster.query import Query
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments, NotInstalled, Unavailable
from ..module_utils.info import events_of, summaries_of
from ..module_utils.kube import selectors
from ..module_utils.manifests.fields import field_path, without_fields
from ..module_utils.task import Module, Result, Task
from ..module_utils.wait.goals import goal_from
from ..module_utils.wait.options import WaitOptions
from ..module_utils.wait.targets import Target
from ..module_utils.wait.waiter import Waiter

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.OBJECT,
    **options.LABEL_SELECTORS,
    **options.WAIT,
    "kind": {"type": "str", "required": True},
    "field_selectors": {"type": "list", "elements": "str"},
    "hidden_fields": options.HIDING["hidden_fields"],
    "metadata_only": {"type": "bool", "default": False},
    "limit": {"type": "int"},
    "summary": {"type": "bool", "default": False},
    "events": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    """Wait if asked to, and return the objects or their summaries."""
    params = task.params
    if params["limit"] is not None and params["limit"] < 1:
        raise InvalidArguments("limit must be at least 1.")
    if params["summary"] and params["metadata_only"]:
        raise InvalidArguments("A summary needs the whole object, so it cannot go with metadata_only.")
    hidden = [field_path(text) for text in params["hidden_fields"] or []]
    query = Query(
        params["kind"],
        params["api_version"],
        params["namespace"],
        params["name"],
        selectors.for_labels(params["label_selectors"]),
        selectors.joined(params["field_selectors"], "field_selectors"),
    )
    if params["summary"]:
        task.partial_result["summaries"] = []
    session = open_session(task)
    try:
        _wait(task, session, query)
        objects = query.run(session, params["limit"], params["metadata_only"])
    except NotInstalled as missing:
        return {"resources": [], "exists": False, "api_found": False, "msg": missing.msg}
    except Failure as failure:
        # Resolve the kind again for api_found, because a wait also times out if the kind was never installed.
        if not isinstance(failure, Unavailable):
            with contextlib.suppress(Failure):
                failure.details["api_found"] = bool(session.discovery.resolve(query.kind, query.api_version))
        raise
    shown = summaries_of(session.client, objects) if params["summary"] else objects
    if params["events"]:
        shown = [{**item, "events": events} for item, events in zip(shown, events_of(session.client, objects))]
    result: Result = {"exists": bool(objects), "api_found": True}
    result["summaries" if params["summary"] else "resources"] = [without_fields(item, hidden) for item in shown]
    if params["summary"] and objects and "phase" in shown[0]:
        result["phases"] = dict(Counter(item["phase"] for item in shown))
    return result


def _wait(task: Task, session: Session, query: Query) -> None:
    params = task.params
    if params["wait"]:
        target = Target(
            query.kind,
            query.namespace,
            query.name,
            query.labels,
            query.fields,
            query.api_version,
            goal=goal_from(None, params["wait_condition"]),
            all_namespaces=query.namespace is None and query.name is None,
        )
        if unmet := Waiter(session, WaitOptions.from_options(params)).wait([target]):
            task.warn(unmet)


MODULE = Module(run, OPTIONS, on_failure={"resources": [], "exists": False, "api_found": False}, read_only=True)


if __name__ == "__main__":
    MODULE.main()
