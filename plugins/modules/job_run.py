#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_run
short_description: Run a Job once, and return its exit code and output
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Creates a Job, prints its output as it arrives, and waits until the Job ends. If the Job fails, the task fails and
    reports the cause.
  - The Job stays in the cluster as the record that it ran. If a Job with the same name and spec has already succeeded,
    the task runs nothing and returns that Job's output. If that Job is still running, the task joins it, which means
    that it follows the Job to its end.
  - Specs are compared as the API server would store them, with defaults filled in, whichever tool created the existing
    Job.
  - If the existing Job has failed or has a different spec, it is deleted and a new Job runs. A Job that is under way is
    never deleted for this reason, even between two of its pods. The task waits for it to end before it starts the new
    Job.
  - C(ttlSecondsAfterFinished) is set only after the Job has ended and its log has been read. Before that, a success is
    recorded in the ConfigMap C(windlass-job-NAME), so that the Job does not run again after Kubernetes has removed it.
notes:
  - If O(wait_timeout) expires, the Job keeps running, and the next run of the task joins it.
  - The Job's output is printed as it arrives only if the task runs in Ansible's worker process on the controller, and
    never with C(no_log).
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.manifests
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode:
    description: Reports whether the Job would run, and validates it.
    support: full
  diff_mode: {description: Shows the Job that is created., support: full}
options:
  template:
    description: A Jinja template of the Job's manifest, in the form that M(windlass.cluster.k8s_resource) accepts.
    type: raw
  from_cronjob:
    description: The name of a CronJob from whose Job template to create the Job, instead of from a manifest.
    type: str
  name:
    description:
      - The name of the Job, if its manifest has none. With O(from_cronjob), it defaults to the CronJob's name followed
        by C(-manual).
    type: str
  namespace:
    description:
      - The namespace of the Job, if its manifest has none. Defaults to the namespace of the kubeconfig context.
    type: str
  rerun:
    description:
      - When to run the Job if it has been run before.
      - V(if_needed) skips a Job with the same spec that has succeeded, and joins one that is still running.
      - V(always) runs the Job again even if it has succeeded. If the Job is still running, the task waits for it to end
        and then starts a new one.
      - The default is V(always) with O(from_cronjob), and V(if_needed) otherwise.
    type: str
    choices: [if_needed, always]
  wait_timeout:
    description: How many seconds to wait in total, including any wait for an earlier Job to end.
    type: int
    default: 600
    aliases: [timeout]
"""

EXAMPLES = r"""
- name: Migrate the database, once for each version
  windlass.cluster.job_run:
    namespace: shop
    definition:
      kind: Job
      metadata:
        name: migrate
      spec:
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: migrate
                image: docker.io/library/busybox:stable
                command: [echo, migrated to version 7]
"""

RETURN = r"""
rc:
  description:
    - The exit code of the container that failed, or 0 if the Job succeeded. It is 255 if the Job failed without an exit
      code.
  returned: always
  type: int
stdout:
  description:
    - The log of the container that failed, or else of the default container, from the Job's newest pod. It includes
      standard error.
  returned: always
  type: str
stdout_incomplete:
  description:
    - The reason why RV(stdout) is or may be incomplete, such as a rotated log or a deleted pod. It is empty if the
      output is complete.
    - The task also reports this reason as a warning.
  returned: always
  type: str
  version_added: 0.3.0
stdout_lines:
  description: The log in RV(stdout), split into lines.
  returned: always
  type: list
  elements: str
stdout_base64:
  description: The exact bytes of the log in RV(stdout), encoded as base64.
  returned: when the log is not valid UTF-8
  type: str
action:
  description:
    - What the task did. V(ran) means that it started the Job, V(joined) that it followed a Job that was already
      running, and V(skipped) that the Job had already succeeded. V(none) means that the task failed before any of
      these.
  returned: always
  type: str
name: {description: The name of the Job., returned: once the Job's name is known, type: str}
diagnosis:
  description: The problems of the Job's pods, with logs and events, in the format of M(windlass.cluster.wait_ready).
  returned: always
  type: list
  elements: dict
"""

from typing import Any

from ..module_utils import options
from ..module_utils.apply.plan import Planner
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube.objects import CRON_JOB, JOB, Ref, dig
from ..module_utils.manifests import load
from ..module_utils.pods.jobs import JobRun, from_cron_job
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import mask, verbatim
from ..module_utils.wait.options import WaitOptions
from ..module_utils.write.report import View

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.MANIFESTS,
    **options.TEMPLATE,
    **options.FAIL_FAST,
    "from_cronjob": {"type": "str"},
    "name": {"type": "str"},
    "namespace": {"type": "str"},
    "rerun": {"type": "str", "choices": ["if_needed", "always"]},
    "wait_timeout": options.WAIT_ONLY["wait_timeout"],
}
SOURCES = [("resource_definition", "src", "template", "from_cronjob")]
NOT_RUN: Result = {
    "rc": 255,
    "stdout": "",
    "stdout_lines": [],
    "stdout_incomplete": "",
    "action": "none",
    "diagnosis": [],
}


def run(task: Task) -> Result:
    """Start, join or skip the Job, and report its exit code and output, also if it fails."""
    params, wait_options, session = task.params, WaitOptions.from_options(task.params), open_session(task)
    manifest = _manifest(session, params)
    if manifest is None:
        return {**NOT_RUN, "changed": True, "rc": 0, "action": "ran"}
    planned = Planner(session, [manifest], append_hash=False).plan(manifest, position=1)
    if planned.ref.resource != JOB:
        raise InvalidArguments(f"job_run takes a Job, and {manifest.origin} is a {planned.ref.kind}.")
    runs_on_demand = params["from_cronjob"] is not None and params["rerun"] != "if_needed"
    # A generated name differs in every run, so no later run could use a record of this Job's success.
    has_name = bool(dig(manifest.obj, "metadata", "name"))
    job = JobRun(session, planned, wait_options, remembers=has_name and not runs_on_demand)
    try:
        job.run(always=runs_on_demand or params["rerun"] == "always")
    finally:
        result = task.partial_result = {**NOT_RUN, **verbatim("stdout", job.output.content, task.warn)}
        if job.output.gap:
            result["stdout_incomplete"] = mask(job.output.gap)
            task.warn(f"{planned.ref}: {job.output.gap}")
        result.update(changed=job.changed, action=job.action, name=planned.ref.name)
        result.update(stdout_lines=result["stdout"].splitlines(), rc=255 if job.exit_code is None else job.exit_code)
        _add_to_plan(session, planned.ref, job)
        if task.diff_mode and job.change:
            result["diff"] = View.from_options(params).diff(job.change)
    return {}


def _add_to_plan(session: Session, ref: Ref, job: JobRun) -> None:
    if job.action == "ran":
        session.plan.add("create", str(ref), notes=["It runs, and replaces a Job that already has its name."])
    elif job.changed:
        session.plan.add("update", str(ref), notes=["It is not started again."])
    elif job.action != "none":
        session.plan.add_unchanged(str(ref))


def _manifest(session: Session, params: dict[str, Any]) -> load.Manifest | None:
    """Return the Job's manifest, from the task's options or from the CronJob.

    Return None in check mode if the CronJob does not exist, because an earlier task may create it in a real run.
    """
    if params["from_cronjob"] is None:
        manifests = load.manifests_of({**params, "kind": "Job", "api_version": None})
        if len(manifests) != 1:
            raise InvalidArguments(f"job_run takes one Job, and got {len(manifests)} objects. Apply the others before.")
        return manifests[0]
    ref = session.client.ref(CRON_JOB, params["namespace"], params["from_cronjob"])
    try:
        return load.Manifest(str(ref), from_cron_job(session.client.get_existing(ref), params["name"]))
    except Failure as failure:
        if not (session.check_mode and failure.reason == "NotFound"):
            raise
        session.warn(f"{failure.msg} A real run fails unless an earlier task creates it.")
        session.plan.add("not_checked", f"a Job from {ref}", notes=[failure.msg])
        return None


MODULE = Module(run, OPTIONS, {"required_one_of": SOURCES, "mutually_exclusive": SOURCES}, on_failure=NOT_RUN)


if __name__ == "__main__":
    MODULE.main()
