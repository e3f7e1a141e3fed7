"""Run a Job unless the same one has succeeded or is running."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

from ..apply.plan import Planned
from ..apply.recreate import Recreator
from ..cluster.session import Session
from ..errors import ApiError, Failure
from ..health.check import health_of
from ..health.containers import containers_of
from ..http.retry import Deadline
from ..kube import selectors
from ..kube.objects import CRON_JOB, POD, Object, dig, is_terminating, uid_of
from ..manifests import three_way
from ..manifests.fields import ABSENT, with_item
from ..manifests.ownership import FIELD_MANAGER
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.dry_run import lacks_prerequisite, validate_in_default_namespace
from ..write.report import Change
from ..write.strategies import Patch, try_creating
from ..write.writer import Attempt, Writer
from .job_output import JobOutput

HASH_ANNOTATION = "windlass.cluster/job-hash"
_TTL = ("spec", "ttlSecondsAfterFinished")


def from_cron_job(cron_job: Object, name: str | None) -> Object:
    """The CronJob owns it but does not control it, or its history limit could delete it before its log is read."""
    template, metadata = cron_job["spec"]["jobTemplate"], cron_job["metadata"]
    annotations = {**(dig(template, "metadata", "annotations") or {}), "cronjob.kubernetes.io/instantiate": "manual"}
    owner = {
        "apiVersion": CRON_JOB.api_version,
        "kind": CRON_JOB.kind,
        "name": metadata["name"],
        "uid": metadata["uid"],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": f"{metadata['name']}-manual" if name is None else name,
            "namespace": metadata["namespace"],
            "labels": dig(template, "metadata", "labels") or {},
            "annotations": annotations,
            "ownerReferences": [owner],
        },
        "spec": template["spec"],
    }


class JobRun:
    """Starts, joins or skips one Job. Its attributes say what has happened so far, also after a failure."""

    def __init__(self, session: Session, planned: Planned, options: WaitOptions) -> None:
        self._session = session
        self._client = session.client
        self._writer = Writer(session.client, session.check_mode)
        self._options = options
        self._deadline = Deadline(options.timeout)
        self._ref = planned.ref
        # The time to live is set only once the log has been read.
        self._ttl, obj = dig(planned.obj, *_TTL), with_item(planned.obj, _TTL, ABSENT)
        self._hash = hashlib.sha256(json.dumps(obj.get("spec"), sort_keys=True).encode()).hexdigest()[:16]
        self._planned = replace(planned, obj=with_item(obj, ("metadata", "annotations", HASH_ANNOTATION), self._hash))
        self.action = "none"
        self.changed = False
        self.change: Change | None = None
        self.output = b""
        self.exit_code: int | None = None

    def run(self, always: bool) -> None:
        job = self._client.get(self._ref)
        state = job and health_of(job).state
        if job and not always and state not in ("failed", "terminating") and self._is_same(job):
            self.action = "skipped" if state == "ready" else "joined"
        else:
            job = self._start(job)
        if self._session.check_mode and self.action != "skipped":
            self.exit_code = 0
        else:
            self._follow(job)

    def _is_same(self, live: Object) -> bool:
        """One that another tool made is the same if it has all that the manifest says."""
        if recorded := dig(live, "metadata", "annotations", HASH_ANNOTATION):
            return bool(recorded == self._hash)
        return bool(three_way.merged(self._planned.obj, live)["spec"] == live["spec"])

    def _start(self, old: Object | None) -> Object:
        """Create the Job, after letting an old one of its name finish and deleting it."""
        if old:
            try_creating(self._client, self._ref, self._planned.obj)
        if self._session.check_mode:
            if not old:
                self._dry_run()
            self.action, self.changed, self.change = "ran", True, Change(self._ref, "create", None, self._planned.obj)
            return self._planned.obj
        if old:
            self._let_finish(old)
            self.changed = True
            Recreator(self._writer, self._session.warn).remove(self._ref, old)

        def create(attempt: Attempt) -> Object:
            return attempt.live or Patch().create(attempt, self._planned.obj)

        change = self._writer.retry_on_conflict(self._ref, create, "create")
        job = change.after or {}
        if not self._is_same(job):
            raise Failure(
                "Conflict", f"Another run has just created a different {self._ref}. Run again when it has ended."
            )
        self.action, self.changed = "joined" if change.before else "ran", self.changed or not change.before
        self.change = None if change.before else change
        return job

    def _dry_run(self) -> None:
        """Have the server check a new Job, also where its namespace or service account does not exist yet."""
        try:
            try_creating(self._client, self._ref, self._planned.obj)
        except ApiError as error:
            if not lacks_prerequisite(self._session, error, self._ref):
                raise
            validate_in_default_namespace(self._client, self._ref, self._planned.obj)

    def _let_finish(self, old: Object) -> None:
        """A program that is at work is never killed, and two runs never overlap."""
        if health_of(old).state != "progressing" or is_terminating(old):
            return
        pods = self._client.list(POD, self._ref.namespace, selectors.of_workload(old)).objects
        if not any(container.running for pod in pods for container in containers_of(pod)):
            return
        self._session.progress(f"{self._ref} is still running. The new one starts when it has ended.")
        waiter = Waiter(self._session, self._options)
        try:
            waiter.wait([self._target(old)])
        except Failure as failure:
            if not any(state.health.state == "failed" for state in waiter.states):
                failure.msg += "\nThat is an earlier run, and this one was not started. To stop it, delete the Job."
                raise

    def _follow(self, job: Object) -> None:
        output, succeeded = JobOutput(self._session, job, self._options.timeout), False
        try:
            if self.action != "skipped":
                options = replace(self._options, timeout=round(self._deadline.remaining))
                Waiter(self._session, options).wait([self._target(job)], on_round=output.follow)
            succeeded = True
        finally:
            self.output, code = output.finish(succeeded, prints=self.action != "skipped")
            self.exit_code = 0 if succeeded else code or None
            self._set_time_to_live(job)

    def _set_time_to_live(self, job: Object) -> None:
        if self._ttl is None or self._ttl == dig(job, *_TTL):
            return

        def write(attempt: Attempt) -> Object | None:
            if uid_of(attempt.live) != uid_of(job):
                return attempt.live
            return attempt.patch(with_item({}, _TTL, self._ttl), fieldManager=FIELD_MANAGER)

        try:
            self.changed = self._writer.retry_on_conflict(self._ref, write).changed or self.changed
        except Failure as failure:
            self._session.warn(f"{self._ref} has no time to live, so it stays. {failure.msg}")

    def _target(self, job: Object) -> Target:
        return Target(self._ref.resource, self._ref.namespace, self._ref.name, uid=uid_of(job))
