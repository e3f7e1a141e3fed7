#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: workload
short_description: Run one app, with its Service and its cloud identity
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Runs one app. It creates a ServiceAccount, a Deployment, Job or CronJob, and with O(port) also a Service. All of
    them are named O(name).
  - The objects are applied as one ApplySet, as M(windlass.cluster.k8s_apply) applies them. If the task stops asking for
    an object or a field, it is removed from the cluster.
  - A Job runs again if it has changed. An unchanged Job does not run again, even if it failed.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode: {description: Predicts the changes in the cluster and in the cloud., support: full}
  diff_mode: {description: Shows the fields that differ and the changes in the cloud., support: full}
options:
  name:
    description: The name of the app's objects and of its container.
    type: str
    required: true
  namespace:
    description: The namespace of the app, which must exist. Defaults to the namespace of the kubeconfig context.
    type: str
  state:
    description:
      - V(present) deploys the app. V(absent) deletes its objects, and then removes its cloud identity.
      - The identity is removed even if the cloud reports that the cluster is gone.
    type: str
    choices: [present, absent]
    default: present
  kind:
    description:
      - The kind of workload to run. Defaults to V(Deployment), or to V(Job) if O(schedule) is set.
      - A failed Job is not retried.
    type: str
    choices: [Deployment, Job]
  schedule:
    description: A cron expression. With it, the task creates a CronJob instead of a Job.
    type: str
  image:
    description:
      - The container image to run, such as one that M(windlass.cluster.container_image) returns. Required unless
        O(state=absent).
    type: str
  command:
    description:
      - The command to run instead of the image's own. Give a list, or a string that is split into words as a shell
        would split it. Variables are not expanded.
    type: raw
  env:
    description:
      - The container's environment variables, as a mapping from name to value.
      - A value is taken literally, except that a dict is used as the variable's C(valueFrom).
    type: dict
  port:
    description:
      - The TCP port that a Deployment's pods listen on.
      - With it, the app gets a Service, a readiness probe and the environment variable C(PORT).
    type: int
  replicas:
    description:
      - The number of pods of a Deployment. If it is omitted, the current number is kept, so that an autoscaler can
        manage it.
    type: int
  resources:
    description: The container's resource C(requests) and C(limits).
    type: dict
  service_type:
    description: The type of the Service. For V(LoadBalancer), the cloud adapter in O(auth) adds its default settings.
    type: str
    choices: [ClusterIP, NodePort, LoadBalancer]
    default: ClusterIP
  service_annotations:
    description: Annotations for the Service. They override those that the cloud adapter adds.
    type: dict
  service_account_annotations:
    description: Annotations for the ServiceAccount. They override those that the cloud adapter adds.
    type: dict
  identity:
    description:
      - The permissions that the pods get in the cloud. This needs that cloud's adapter in O(auth). If you omit this
        option, permissions that were granted earlier are revoked.
      - For V(eks), C(managed_policies) is a list of policy ARNs, and C(statements) is a list of IAM policy statements.
      - On V(eks), a Deployment's pod that started without credentials is replaced, and a Job's pod that did so fails
        the task.
      - For V(gke), C(roles) is a list of roles in the project, and C(service_account) is the email address of a Google
        service account to act as.
      - C(propagation_delay) is how many seconds to wait after the permissions change, before a Job or CronJob is
        created. It defaults to 10 for V(eks) and 120 for V(gke).
    type: dict
  tags:
    description: Tags for the resources that the task creates in the cloud.
    type: dict
  pod_template:
    description:
      - Overrides for the pod template, as its C(metadata) and C(spec). They are merged in after all other options, and
        C(null) removes a field.
      - Containers are merged by name, and a container without a name means the app's container. Environment variables
        are replaced by name. Other lists and the readiness probe are replaced as a whole.
    type: dict
  wait:
    description: Wait until the Deployment is ready, the Job is complete or, with O(state=absent), the objects are gone.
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

- name: Remove an app
  windlass.cluster.workload:
    name: report
    namespace: shop
    state: absent
"""

RETURN = r"""
address:
  description:
    - The host and port at which the app is reached. The host is the load balancer's address, or for other Service types
      the Service's DNS name in the cluster.
    - Null without O(port), or while a load balancer has no address.
  returned: when O(state=present)
  type: str
  sample: web.shop.svc:8080
cluster_ip: {description: The Service's cluster IP., returned: when O(state=present), type: str}
node_port: {description: The Service's node port., returned: when O(state=present), type: int}
principal:
  description: The cloud principal that the pods act as. Null without O(identity).
  returned: when O(state=present)
  type: str
actions: {description: The changes that were made in the cloud., returned: always, type: list, elements: str}
created:
  description: The objects that were created, in the form C(Deployment shop/web).
  returned: always
  type: list
  elements: str
updated: {description: The objects that were changed or recreated., returned: always, type: list, elements: str}
unchanged: {description: The objects that needed no change., returned: always, type: list, elements: str}
pruned:
  description: The objects that were deleted, and the pods that were replaced because they had no cloud credentials.
  returned: always
  type: list
  elements: str
diagnosis:
  description: What is wrong with the pods, in the same form as M(windlass.cluster.wait_ready) returns.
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
    """Deploy or remove the app, and report the changes in the cluster and in the cloud, even after a failure."""
    params = task.params
    _check_options(params)
    platform = platform_of(params)
    change_log = ChangeLog(
        task.check_mode, params["request_timeout"], task.warn, options.string_values(params["tags"], "tags")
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
        task.partial_result = _merged_result(report.by_outcome(), change_log.result(task.diff_mode))
        if change_log.entries:
            change_log.add_to(task.plan.target("the cloud"))


def _check_options(params: dict[str, Any]) -> None:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", params["name"]):
        raise InvalidArguments(
            f"name must be up to 63 lower-case letters, digits and -, and {params['name']!r} is not."
        )
    if params["port"] is not None and not 0 < params["port"] < 2**16:
        raise InvalidArguments("port must be from 1 to 65535.")


def _merged_result(in_cluster: Result, in_cloud: Result) -> Result:
    del in_cluster["kept"]
    diffs = [*in_cloud.get("diff", []), *in_cluster.get("diff", [])]
    changed = in_cluster["changed"] or in_cloud["changed"]
    return {**in_cluster, **in_cloud, "changed": changed, **({"diff": diffs} if diffs else {})}


MODULE = Module(run, OPTIONS, {"required_if": [("state", "present", ["image"])]})


if __name__ == "__main__":
    MODULE.main()
