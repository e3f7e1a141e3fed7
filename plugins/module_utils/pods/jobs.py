"""Run a Job unless the same one has succeeded or is running."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..apply.plan import Planned
from ..apply.recreate import Recreator
from ..cluster.session import Session
from ..errors import ApiError, Failure
from ..health import built_in
from ..health.containers import containers_of, is_sidecar
from ..health.status import count
from ..http.retry import Deadline
from ..kube import selectors
from ..kube.objects import CRON_JOB, POD, Object, dig, is_controlled_by, is_terminating, uid_of
from ..manifests.fields import ItemPath, item_at, with_item
from ..manifests.ownership import FIELD_MANAGER
from ..options import FAIL_FAST
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.dry_run import lacks_prerequisite, validate_in_default_namespace
from ..write.report import Change
from ..write.strategies import Patch, try_creating
from ..write.writer import Attempt, Writer
from .job_output import SIZE_ANNOTATION, JobOutput, Output
from .job_record import TTL, JobSpec, SuccessRecord

# This annotation holds a Job's time to live until the Job has ended. Otherwise the Job could be deleted while no task
# is watching.
_HELD_TTL = ("metadata", "annotations", "windlass.cluster/job-ttl")
_FAIL_AT_ONCE = dict.fromkeys(FAIL_FAST["fail_after"]["options"], 0.0)


def from_cron_job(cron_job: Object, name: str | None) -> Object:
    """Return the manifest of a Job made from a CronJob's template. Its default name is CRONJOB-manual.

    The CronJob is its owner but not its controller, or the history limit could delete the Job before its log is read.
    """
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
    """A task's run of one Job, which it starts, joins while it is running, or skips.

    The attributes say what has happened so far, also after a failure. With `remembers`, a success is recorded before a
    time to live may remove the Job.
    """

    def __init__(self, session: Session, planned: Planned, options: WaitOptions, remembers: bool) -> None:
        self._session = session
        self._client = session.client
        self._writer = Writer(session.client, session.check_mode)
        self._options = options
        self._deadline = Deadline(options.timeout)
        self._remembers = remembers
        self._ref = planned.ref
        self._ttl = dig(planned.obj, *TTL)
        self._spec = JobSpec(session.client, planned.ref, planned.obj)
        self._record = SuccessRecord(self._writer, self._spec)
        self.action = "none"
        self.changed = False
        self.change: Change | None = None
        self.output = Output()
        self.exit_code: int | None = None

    def run(self, always: bool) -> None:
        """Start, join or skip the Job, and collect its outcome. With `always`, run it even if it has succeeded before.

        An unfinished Job of the same name is waited for first if it differs, or with `always`.
        """
        job = self._client.get(self._ref)
        while job and _is_unfinished(job) and (always or not self._spec.matches(job)):
            if self._session.check_mode or not self._let_finish(job):
                break
            job = self._client.get(self._ref)

        is_there = job is not None and not is_terminating(job)
        may_expire = self._remembers and self._ttl is not None
        if job and is_there and not always and _state(job) != "failed" and self._spec.matches(job):
            self.action = "skipped" if _state(job) == "ready" else "joined"
        elif not is_there and not always and (since := self._record.succeeded_at(is_needed=may_expire)):
            self.action, self.exit_code = "skipped", 0
            again = f"To run it again, set rerun: always, or delete {self._record.ref}."
            self.output = Output(
                gap=f"stdout is empty: the Job succeeded at {since}, and is gone with its log. {again}"
            )
            return
        else:
            job = self._start(job)
        if self._session.check_mode and self.action != "skipped":
            self.changed, self.exit_code = self.changed or self._time_to_live(job) is not None, 0
        else:
            self._follow(job)

    def _let_finish(self, old: Object) -> bool:
        """Wait for an earlier Job to end. Return False if it has not begun and cannot begin."""
        has_begun = self._has_begun(old)
        if _state(old) == "suspended" and not has_begun:
            return False
        # A manifest that the server refuses should fail now, and not after the wait.
        try_creating(self._client, self._ref, self._spec.manifest)
        self._session.progress(f"{self._ref} is still running. The new one starts when it has ended.")
        waiter = self._waiter(None if has_begun else _FAIL_AT_ONCE)
        try:
            waiter.wait([self._target(old)])
        except Failure as failure:
            is_stuck = not has_begun and any(problem.budget for state in waiter.states for problem in state.problems)
            if not (is_stuck or any(state.health.state == "failed" for state in waiter.states)):
                failure.msg += "\nThat is an earlier run, and this one was not started. To stop it, delete the Job."
                raise
            live = self._client.get(self._ref)
            return not live or uid_of(live) != uid_of(old) or not _is_unfinished(live) or self._has_begun(live)
        return True

    def _has_begun(self, job: Object) -> bool:
        """Return whether any of the Job's work has been or is being done. A finished init container does not count."""
        if count(job, "status", "succeeded") or count(job, "status", "failed"):
            return True
        # Suspending a Job deletes its pods without counting them.
        if _state(job) == "suspended" and dig(job, "status", "startTime"):
            return True
        return any(
            container.running if container.init else container.has_run
            for pod in self._client.list(POD, self._ref.namespace, selectors.of_workload(job)).objects
            if is_controlled_by(pod, job)
            for container in containers_of(pod)
            if not is_sidecar(pod, container)
        )

    def _start(self, old: Object | None) -> Object:
        """Create the Job, after deleting an old one of its name."""
        manifest = self._spec.manifest
        if old:
            try_creating(self._client, self._ref, manifest)
        if self._session.check_mode:
            if not old:
                self._dry_run()
            self.action, self.changed, self.change = "ran", True, Change(self._ref, "create", None, manifest)
            return manifest
        if old:
            self.changed = True
            Recreator(self._writer, self._session.warn).remove(self._ref, old)

        def create(attempt: Attempt) -> Object:
            return attempt.live or Patch().create(attempt, manifest)

        change = self._writer.retry_on_conflict(self._ref, create, "create")
        job = change.after or {}
        if change.before and not self._spec.matches(job):
            raise Failure(
                "Conflict", f"Another run has just created a different {self._ref}. Run again when it has ended."
            )
        self.action, self.changed = "joined" if change.before else "ran", self.changed or not change.before
        self.change = None if change.before else change
        return job

    def _dry_run(self) -> None:
        """Have the server check a new Job, also where its namespace or service account does not exist yet."""
        try:
            try_creating(self._client, self._ref, self._spec.manifest)
        except ApiError as error:
            if not lacks_prerequisite(self._session, error, self._ref):
                raise
            validate_in_default_namespace(self._client, self._ref, self._spec.manifest)

    def _follow(self, job: Object) -> None:
        """Wait for the Job and read its log. Only a Job that has ended gets its time to live."""
        output = JobOutput(self._session, job, self._options.timeout, is_new=self.action == "ran")
        waiter, succeeded = self._waiter(self._options.fail_after), False
        ttl = self._time_to_live(job)
        try:
            self.changed = self._record.forget_other_than(job) or self.changed
            if self.action != "skipped":
                self._hold_time_to_live(job)
                waiter.wait([self._target(job)], on_round=output.follow)
            succeeded = True
        finally:
            self.output, code = output.finish(succeeded, prints=self.action != "skipped")
            self.exit_code = 0 if succeeded else code or None
            job = next(iter(waiter.objects), job)
            if succeeded and self.action == "ran" and not self.output.gap:
                # If this annotation is missing, a later run only says that the log may be incomplete.
                with contextlib.suppress(Failure):
                    self._set(job, {("metadata", "annotations", SIZE_ANNOTATION): str(len(self.output.content))})
            if ttl is not None and _state(job) in ("ready", "failed"):
                self._let_expire(job, ttl)

    def _let_expire(self, job: Object, ttl: int) -> None:
        """Record a success, and only then set the time to live. If either fails, the Job stays to show its outcome."""
        try:
            if self._remembers and _state(job) == "ready":
                self.changed = self._record.save(job) or self.changed
            self._set(job, {TTL: ttl, _HELD_TTL: None})
        except Failure as failure:
            self._hold_time_to_live(job)
            self._session.warn(f"{self._ref} has no time to live, so it stays. {failure.msg}")

    def _hold_time_to_live(self, job: Object) -> None:
        if (ttl := dig(job, *TTL)) is not None:
            self._set(job, {TTL: None, _HELD_TTL: str(ttl)})

    def _set(self, job: Object, fields: dict[ItemPath, object]) -> None:
        """Set fields of the Job, or remove those given as None. Another Job that has taken its name is left alone."""

        def patch_for(live: Object) -> Object:
            patch: Object = {}
            for path, value in fields.items():
                patch = patch if item_at(live, path) == value else with_item(patch, path, value)
            return patch

        def write(attempt: Attempt) -> Object | None:
            patch = patch_for(attempt.existing()) if uid_of(attempt.live) == uid_of(job) else {}
            return attempt.patch(patch, fieldManager=FIELD_MANAGER) if patch else attempt.live

        if patch_for(job):
            self.changed = self._writer.retry_on_conflict(self._ref, write).changed or self.changed

    def _time_to_live(self, job: Object) -> int | None:
        """Return the manifest's time to live, or else the one that a webhook or another tool gave the Job."""
        held = str(item_at(job, _HELD_TTL))
        candidates = (self._ttl, dig(job, *TTL), int(held) if held.isdecimal() else None)
        return next((ttl for ttl in candidates if ttl is not None), None)

    def _waiter(self, fail_after: dict[str, float] | None) -> Waiter:
        return Waiter(
            self._session, replace(self._options, timeout=round(self._deadline.remaining), fail_after=fail_after)
        )

    def _target(self, job: Object) -> Target:
        return Target(self._ref.resource, self._ref.namespace, self._ref.name, uid=uid_of(job))


def _state(job: Object) -> str:
    """Return the Job's health state, ignoring whether it is being deleted."""
    return built_in.job(job).state


def _is_unfinished(job: Object) -> bool:
    return _state(job) not in ("ready", "failed") and not is_terminating(job)
