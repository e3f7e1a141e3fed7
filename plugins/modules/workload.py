#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: workload
short_description: Run one app, with its Service and its cloud identity
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Makes a ServiceAccount, a Deployment, Job or CronJob, and with O(port) a Service, all called O(name).
  - They are applied as one set, as M(windlass.cluster.k8s_apply) does it. What leaves the task leaves the cluster.
  - A changed Job runs again. An unchanged one does not, even if it failed.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts the changes in the cluster and in the cloud., support: full}
  diff_mode: {description: Shows the fields that differ and the steps in the cloud., support: full}
options:
  name:
    description: The name of the objects and of the container.
    type: str
    required: true
  namespace:
    description: An existing namespace. By default the context's.
    type: str
  state:
    description:
      - V(absent) removes the objects and then the identity.
      - If the cloud says that the cluster is gone, the identity is still removed.
    type: str
    choices: [present, absent]
    default: present
  kind:
    description: By default V(Deployment), or V(Job) if there is a O(schedule). A failed Job is not retried.
    type: str
    choices: [Deployment, Job]
  schedule:
    description: A cron expression, which makes the Job a CronJob.
    type: str
  image:
    description: The image, such as M(windlass.cluster.container_image) returns. Required unless O(state=absent).
    type: str
  command:
    description: Replaces the image's command. A list, or text that is split as a shell would. Nothing is expanded.
    type: raw
  env:
    description: Variables by name. A value is taken literally, unless it is a dict, which is used as C(valueFrom).
    type: dict
  port:
    description: The TCP port that a Deployment listens on. It gets a Service, a readiness probe and C(PORT).
    type: int
  replicas:
    description: The count of a Deployment's pods. If left out, the count stays as it is, so an autoscaler keeps it.
    type: int
  resources:
    description: The container's C(requests) and C(limits).
    type: dict
  service_type:
    description: How the Service is reached. For V(LoadBalancer), the adapter adds its defaults.
    type: str
    choices: [ClusterIP, NodePort, LoadBalancer]
    default: ClusterIP
  service_annotations:
    description: Annotations of the Service. They win over the adapter's.
    type: dict
  service_account_annotations:
    description: Annotations of the ServiceAccount. They win over the adapter's.
    type: dict
  identity:
    description:
      - What the pods may do in the cloud. It needs that cloud's adapter in O(auth). Leaving it out revokes it.
      - On V(eks), a Deployment's pod that got no credentials is replaced, and a Job's fails the task.
      - For V(eks), C(managed_policies) is a list of ARNs and C(statements) a list of IAM policy statements.
      - For V(gke), C(roles) is a list of roles in the project, and C(service_account) the address of a service
        account to act as.
      - C(propagation_delay) is the seconds between a changed grant and the creation of a Job or CronJob. By default
        10 for V(eks) and 120 for V(gke).
    type: dict
  tags:
    description: Tags for what is created in the cloud.
    type: dict
  pod_template:
    description:
      - A pod template's C(metadata) and C(spec), merged last. C(null) removes a field.
      - Containers merge by name, and one without a name is the app's. Variables are replaced by name. Other lists,
        and the readiness probe, are replaced whole.
    type: dict
  wait:
    description: Wait until the app is ready, the Job complete, or the objects gone.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Run a web server
  windlass.cluster.workload:
    name: pages
    namespace: shop
    image: docker.io/library/busybox:stable
    command: httpd -f -p 8080
    port: 8080
    env:
      COLOUR: green
      PASSWORD: {secretKeyRef: {name: login, key: password}}
    resources:
      requests: {cpu: 10m}

- name: Run a command every night
  windlass.cluster.workload:
    name: report
    namespace: shop
    image: docker.io/library/busybox:stable
    command: [sh, -c, date]
    schedule: 0 3 * * *

- name: Remove it
  windlass.cluster.workload:
    name: report
    namespace: shop
    state: absent
"""

RETURN = r"""
address:
  description:
    - The load balancer's address, or else the Service's name in the cluster, with the port.
    - Null without O(port), or while a load balancer has no address.
  returned: when O(state=present)
  type: str
  sample: web.shop.svc:8080
cluster_ip: {description: The Service's address in the cluster., returned: when O(state=present), type: str}
node_port: {description: The Service's port on the nodes., returned: when O(state=present), type: int}
principal: {description: Who the pods are in the cloud., returned: when O(state=present), type: str}
actions: {description: What was changed in the cloud., returned: always, type: list, elements: str}
created: {description: Each new object in the form C(Deployment shop/web)., returned: always, type: list, elements: str}
updated: {description: The changed and the recreated ones., returned: always, type: list, elements: str}
unchanged: {description: Those that were right already., returned: always, type: list, elements: str}
pruned: {description: The deleted ones and the replaced pods., returned: always, type: list, elements: str}
diagnosis:
  description: What is wrong with the pods, as in M(windlass.cluster.wait_ready).
  returned: when the wait fails
  type: list
  elements: dict
"""

import re
from typing import Any

from ..module_utils import options
from ..module_utils.clouds.change_log import ChangeLog
from ..module_utils.clouds.platform import ServiceAccount
from ..module_utils.connect import open_unless_gone, platform_of
from ..module_utils.errors import InvalidArguments
from ..module_utils.task import Module, Result, Task
from ..module_utils.workloads.app import App, revoke_if_any
from ..module_utils.write.plan_entries import report_to_plan
from ..module_utils.write.report import Report

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.WAIT_ONLY,
    **options.STATE,
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "kind": {"type": "str", "choices": ["Deployment", "Job"]},
    "schedule": {"type": "str"},
    "image": {"type": "str"},
    "command": {"type": "raw", **options.SHOWN},
    "env": {"type": "dict", **options.PAYLOAD},
    "port": {"type": "int"},
    "replicas": {"type": "int"},
    "resources": {"type": "dict", **options.SHOWN},
    "service_type": {"type": "str", "choices": ["ClusterIP", "NodePort", "LoadBalancer"], "default": "ClusterIP"},
    "service_annotations": {"type": "dict", **options.SHOWN},
    "service_account_annotations": {"type": "dict", **options.SHOWN},
    "identity": {"type": "dict", **options.SHOWN},
    "tags": {"type": "dict", **options.SHOWN},
    "pod_template": {"type": "dict", **options.PAYLOAD},
    "wait": {"type": "bool", "default": True},
}


def run(task: Task) -> Result:
    params = task.params
    _check(params)
    platform = platform_of(params)
    change_log = ChangeLog(
        task.check_mode, params["request_timeout"], task.warn, options.strings(params["tags"], "tags")
    )
    report = Report(params, task.diff_mode)
    try:
        session = open_unless_gone(task, platform)
        if session is None:
            account = ServiceAccount(params["namespace"] or "default", params["name"])
            revoke_if_any(platform, account, change_log, params["identity"] is not None)
            return {}
        report_to_plan(task, session, report)
        app = App(session, platform, change_log, params, report)
        if params["state"] == "present":
            return app.deploy()
        app.remove()
        return {}
    finally:
        task.partial_result = _report(report.by_outcome(), change_log.result(task.diff_mode))
        if change_log.entries:
            change_log.add_to(task.plan.target("the cloud"))


def _check(params: dict[str, Any]) -> None:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", params["name"]):
        raise InvalidArguments(
            f"name must be up to 63 lower-case letters, digits and -, and {params['name']!r} is not."
        )
    if params["port"] is not None and not 0 < params["port"] < 2**16:
        raise InvalidArguments("port must be from 1 to 65535.")


def _report(in_cluster: Result, in_cloud: Result) -> Result:
    del in_cluster["kept"]
    diffs = [*in_cloud.get("diff", []), *in_cluster.get("diff", [])]
    changed = in_cluster["changed"] or in_cloud["changed"]
    return {**in_cluster, **in_cloud, "changed": changed, **({"diff": diffs} if diffs else {})}


MODULE = Module(run, OPTIONS, {"required_if": [("state", "present", ["image"])]})


if __name__ == "__main__":
    MODULE.main()
