#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_health
short_description: Find what is unhealthy in a cluster, and why
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Checks the whole cluster, one namespace, or the objects that match label selectors. Each cause is reported once,
    under the top-level owner of the affected objects, such as the Deployment of a crashing pod.
  - The checks cover workloads, Jobs, pods, nodes, volumes, APIServices, Helm releases, custom resources that report a
    failure, and stuck deletions. They also find Services, Ingresses and webhooks that reach no backend, and autoscalers
    that cannot scale. Built-in kinds that have no health, such as Roles, are not read.
  - A rollout that is progressing normally does not count as a problem. Nor does a failed Job, if a later Job of the
    same CronJob has ended.
  - With O(namespace), the built-in ClusterRole C(view) grants enough permissions. If RBAC forbids listing Secrets or a
    custom kind, RV(notes) says what was not checked. If any other kind cannot be read, RV(healthy) is false.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
attributes:
  check_mode:
    description: Runs the checks as usual, but does not wait.
    support: full
  diff_mode: {description: Changes nothing., support: N/A, details: There is nothing to show.}
options:
  namespace:
    description: Check only the objects in this namespace. By default, the whole cluster is checked.
    type: str
  label_selectors:
    description:
      - Check only the objects that match all of these label selectors. An object also matches if its owner or its pod
        template does. A Service also matches by its selector, and an autoscaler by its target.
      - A negative selector such as V(gate!=skip) leaves an object out if the label is on the object itself, or on its
        owner, pod template, selector or target.
    type: list
    elements: str
  exclude_kinds:
    description:
      - The kinds to skip, in a form that kubectl accepts. They are not read, and the checks that depend on them are
        skipped too.
    type: list
    elements: str
    default: []
  problem_after:
    description: How long a normally temporary state may last before it counts as a problem.
    type: dict
    suboptions:
      starting:
        description:
          - How many seconds an object may be not ready without a known cause, and a custom resource may have an unmet
            condition.
          - This is also the time allowed for an autoscaler to get metrics, for cert-manager to issue a TLS Secret, and
            for a Job's sidecar to end.
        type: float
        default: 300
      deleting:
        description: How many seconds a deletion may take, after any grace period has ended.
        type: float
        default: 60
  fail_on_problems:
    description: Fail the task if RV(healthy) is false.
    type: bool
    default: false
  wait:
    description:
      - Repeat the checks until RV(healthy) is true and RV(in_progress) is empty. The task fails if that does not happen
        within O(wait_timeout).
    type: bool
    default: false
  wait_timeout:
    description: How many seconds to keep checking with O(wait=true).
    type: int
    default: 600
    aliases: [timeout]
"""

EXAMPLES = r"""
- name: Find out what is wrong in a namespace
  windlass.cluster.cluster_health:
    namespace: shop
  register: health

- name: Print the health report
  ansible.builtin.debug:
    msg: "{{ health.report.splitlines() }}"

- name: Wait until an app is healthy
  windlass.cluster.cluster_health:
    namespace: shop
    label_selectors: [app=web]
    wait: true
"""

RETURN = r"""
healthy:
  description: Whether the checked objects are healthy, which means that RV(problems) and RV(unreadable) are both empty.
  returned: always
  type: bool
report:
  description: A readable summary of the findings, in a few lines.
  returned: success
  type: str
problems:
  description: The problems that were found, grouped by the top-level owner of the affected objects.
  returned: always
  type: list
  elements: dict
  contains:
    kind: {description: The kind of the top-level owner. A Helm release has the kind V(HelmRelease)., type: str}
    name: {description: The name of the top-level owner., type: str}
    namespace:
      description: The namespace of the top-level owner, or null if it has none.
      type: str
    reason:
      description: The cause of the problem, as one word.
      type: str
    message:
      description: The cause of the problem, as a sentence.
      type: str
    diagnosis:
      description: The logs and events of up to two affected pods, in the format of M(windlass.cluster.wait_ready).
      type: list
      elements: dict
notes:
  description:
    - Findings that are worth knowing but never affect RV(healthy), such as a PodDisruptionBudget that would block a
      drain.
    - Each kind that was not checked gets a note without a name, regardless of O(label_selectors).
  returned: always
  type: list
  elements: dict
  contains:
    kind:
      description: The kind of the top-level owner that the note is about, or the kind that was not checked.
      type: str
    name:
      description: The name of the top-level owner, or null for a kind that was not checked.
      type: str
    namespace: {description: The namespace that the note is about., type: str}
    reason:
      description: The finding, as one word.
      type: str
    message:
      description: The finding, as a sentence.
      type: str
in_progress:
  description:
    - The workloads that are not ready yet but have no problem, and other objects that are still within the time that
      O(problem_after.starting) allows.
  returned: always
  type: list
  elements: str
unreadable:
  description:
    - The failed reads that make RV(healthy) false. Each item has C(kind), which is the kind or API version that could
      not be read, and the C(reason) and C(message) of the failure.
  returned: always
  type: list
  elements: dict
"""

import time
from typing import Any

from ..module_utils import options
from ..module_utils.cluster.session import Session
from ..module_utils.cluster_health.assessment import Assessment, assess
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments, Unavailable
from ..module_utils.http.retry import Deadline
from ..module_utils.kube import selectors
from ..module_utils.kube.objects import path_segment
from ..module_utils.task import Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.LABEL_SELECTORS,
    "namespace": {"type": "str"},
    "exclude_kinds": {"type": "list", "elements": "str", "default": []},
    "problem_after": {
        "type": "dict",
        **options.SHOWN,
        "apply_defaults": True,
        "options": {"starting": {"type": "float", "default": 300}, "deleting": {"type": "float", "default": 60}},
    },
    "fail_on_problems": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": False},
    "wait_timeout": options.WAIT_ONLY["wait_timeout"],
}
NOT_READ: Result = {"healthy": False, "problems": [], "notes": [], "in_progress": [], "unreadable": []}
_SHORTEST_PAUSE = 2


def run(task: Task) -> Result:
    """Check the cluster's health, and fail if `wait` or `fail_on_problems` requires a healthy outcome."""
    params = task.params
    if min(params["wait_timeout"], *params["problem_after"].values()) < 0:
        raise InvalidArguments("wait_timeout and problem_after cannot be negative.")
    if params["namespace"] is not None:
        path_segment(params["namespace"], "namespace")
    waits = params["wait"] and not task.check_mode
    outcome = _assess(open_session(task), params, Deadline(params["wait_timeout"] if waits else 0))
    task.partial_result = {key: getattr(outcome, key) for key in NOT_READ}
    if waits and not (_is_settled(outcome) or _has_forbidden_read(outcome)):
        raise Failure("Timeout", f"Gave up after {params['wait_timeout']} s (wait_timeout). {outcome.report}")
    if (waits or params["fail_on_problems"]) and not outcome.healthy:
        raise Failure("Unhealthy", outcome.report)
    return {"report": outcome.report}


def _assess(session: Session, params: dict[str, Any], deadline: Deadline) -> Assessment:
    labels = selectors.for_labels(params["label_selectors"])
    excluded, reported = [session.discovery.resolve(kind) for kind in params["exclude_kinds"]], ""
    while True:
        look = Deadline(0)
        try:
            outcome = assess(session, params["namespace"], labels, excluded, params["problem_after"])
        except Unavailable:
            if not deadline.remaining:
                raise
        else:
            if not deadline.remaining or _is_settled(outcome) or _has_forbidden_read(outcome):
                return outcome
            if reported != (reported := outcome.report.splitlines()[1]):
                session.progress(f"{deadline.elapsed:.0f}s {reported}")
        # Each assessment lists every kind, so spare the API server by pausing at least as long as it took.
        time.sleep(min(max(look.elapsed, _SHORTEST_PAUSE), deadline.remaining))


def _is_settled(outcome: Assessment) -> bool:
    return outcome.healthy and not outcome.in_progress


def _has_forbidden_read(outcome: Assessment) -> bool:
    """Return whether RBAC forbade a list that the assessment needs, in which case waiting cannot help."""
    return any(entry["reason"] == "Forbidden" for entry in outcome.unreadable)


MODULE = Module(run, OPTIONS, on_failure=NOT_READ, read_only=True)


if __name__ == "__main__":
    MODULE.main()
