"""Find what is wrong with workloads, Jobs and pods, as opposed to what is still starting."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ..health.check import health_of
from ..health.containers import ContainerStatus, containers_of, left_running
from ..health.problems import Problem, held_open_problem, problems_of
from ..health.revisions import Pods, has_pods, without_replaced
from ..health.status import condition, epoch_seconds, staleness
from ..kube.objects import Object, dig, is_terminating, mappings, uid_of
from ..wait.stability_check import LONGEST_CHECK
from .findings import Finding, ProblemAfter, owners_of, uids
from .snapshot import Snapshot
from .trimming import UPDATED

# After so many restarts a container counts as crashing even while it runs, until it has outlasted its last run.
_RESTARTS = 2
_LONGEST_CRASHING_RUN = 600


class WorkloadChecks:
    """The checks of the `top` workloads, which are the workloads and pods that no other workload controls.

    `in_progress` has the workloads that are not ready and have no problem, and `starting` has their UIDs. `broken` has
    the UIDs of the workloads with a problem.
    """

    def __init__(self, snapshot: Snapshot, after: ProblemAfter) -> None:
        self._snapshot = snapshot
        self._after = after
        self._nodes = {
            node["metadata"]["name"]: node for node in snapshot.of_kind("Node") if not condition(node, "Ready")
        }
        self._claims = {
            (pvc["metadata"]["namespace"], pvc["metadata"]["name"]): pvc
            for pvc in snapshot.of_kind("PersistentVolumeClaim")
            if health_of(pvc).state != "ready"
        }
        self.in_progress: list[Object] = []
        self.top = [obj for obj in snapshot.objects if has_pods(obj) and self.workload_of(obj) is obj]
        self.findings = self._findings()
        self.starting = uids(self.in_progress)
        self.broken = uids(finding.obj for finding in self.findings if not finding.is_note)

    def workload_of(self, obj: Object) -> Object:
        """Return the topmost workload that controls a pod or a ReplicaSet, or else the object itself."""
        for owner in owners_of(obj, self._snapshot)[1:]:
            if not (uid_of(owner) in self._snapshot.by_uid and has_pods(owner)):
                break
            obj = owner
        return obj

    def _findings(self) -> list[Finding]:
        subjects = [obj for obj in self.top if not is_terminating(obj)]
        left_out = _superseded([obj for obj in subjects if obj["kind"] == "Job"], self._snapshot)
        pods = [obj for obj in subjects if obj["kind"] == "Pod"]
        left_out |= set(map(uid_of, pods)) - set(map(uid_of, without_replaced(pods)))
        return [finding for obj in subjects if uid_of(obj) not in left_out and (finding := self._finding(obj))]

    def _finding(self, obj: Object) -> Finding | None:
        health, pods = health_of(obj), self._snapshot.pods(obj)
        is_job, is_finished = obj["kind"] == "Job", health.reason in ("Complete", "Succeeded")
        if is_finished or (is_job and health.state == "suspended"):
            return None
        if health.state == "suspended" or staleness(obj, obj.get("status")):
            pods = Pods(
                pods.creator,
                [*pods.current, *pods.outdated] if health.state == "suspended" else [],
                [],
                pods.terminating,
            )
        pods = replace(pods, current=pods.current if is_job or obj["kind"] == "Pod" else without_replaced(pods.current))
        found = [] if health.state == "ready" else problems_of(obj, pods, self._snapshot)
        lasting = (
            found if health.state == "failed" else [problem for problem in found if self._is_lasting(problem, is_job)]
        )
        lasting.sort(key=lambda problem: problem.subject["metadata"]["creationTimestamp"], reverse=True)
        lasting.sort(key=lambda problem: problem.budget is None)
        lasting += self._between_crashes(pods.current)
        if lasting:
            is_own = health.state == "failed" and is_job
            causes = [self._cause(problem) for problem in lasting]
            state = "" if obj["kind"] == "Pod" or health.state == "ready" else health.message
            return Finding(
                obj,
                health.reason if is_own else lasting[0].reason,
                state,
                lasting,
                uids(causes if all(causes) else []),
            )
        is_quiet = self._after.has_had_time(obj["metadata"][UPDATED]) and not (is_job or found or pods.terminating)
        if health.state == "failed" or (health.state == "progressing" and is_quiet):
            return Finding(obj, health.reason, health.message)
        if health.state == "progressing" and not is_job:
            self.in_progress.append(obj)
        return self._held_open(obj, pods.current) if is_job else None

    def _held_open(self, job: Object, pods: list[Object]) -> Finding | None:
        """Return a problem if sidecars keep a Job from ending, and a note if they may be working containers."""
        held = [(pod, left) for pod in pods if (left := left_running(pod, job))]
        certain = [(pod, left) for pod, left in held if left.is_certain]
        if not held:
            return None
        problems = [held_open_problem(pod, left) for pod, left in certain or held]
        ends = [found.exit.get("finishedAt") for found in containers_of(problems[0].subject)]
        finding = Finding(job, problems[0].reason, "", problems, is_note=not certain)
        return self._after.if_lasting(finding, *ends) if certain else finding

    def _is_lasting(self, problem: Problem, is_job: bool) -> bool:
        pod, container = problem.subject, problem.container
        if dig(pod, "spec", "nodeName") in self._nodes:
            return True
        # A container that has restarted and now runs may only be starting.
        if problem.budget == "restarts" and container and container.running:
            if self._is_crashing(container):
                return True
        elif problem.budget:
            return True
        if is_job and dig(pod, "status", "phase") != "Pending":
            return False
        unready_since = epoch_seconds(dig(condition(pod, "Ready", "False"), "lastTransitionTime"))
        started = [epoch_seconds(found.running.get("startedAt")) for found in containers_of(pod) if not found.init]
        was_ready = bool(started) and all(started) and unready_since > max(started) + 1
        since = unready_since or epoch_seconds(pod["metadata"]["creationTimestamp"])
        return was_ready or self._after.now - since > self._after.starting

    def _between_crashes(self, pods: list[Object]) -> list[Problem]:
        """Return the problems of ready pods whose containers keep crashing.

        Without a readiness probe, a container is ready for as long as each of its runs lasts.
        """
        return [
            Problem(
                pod,
                "restarts",
                "CrashLoopBackOff",
                f"{found.title} {found.last_exit} (restarts: {found.restarts})",
                found,
            )
            for pod in pods
            if condition(pod, "Ready")
            for found in containers_of(pod)
            if self._is_crashing(found)
        ]

    def _is_crashing(self, container: ContainerStatus) -> bool:
        previous = container.previous_exit
        if not (container.running and previous and container.restarts >= _RESTARTS):
            return False
        last_run = epoch_seconds(previous.get("finishedAt")) - epoch_seconds(previous.get("startedAt"))
        return (
            last_run < _LONGEST_CRASHING_RUN
            and self._after.age(container.running.get("startedAt")) < last_run + LONGEST_CHECK
        )

    def _cause(self, problem: Problem) -> Object | None:
        """Return the node or the PVC that keeps a pod from being ready, or None."""
        pod = problem.subject
        if problem.budget != "unbound_claim":
            return self._nodes.get(dig(pod, "spec", "nodeName"))
        names = [volume["persistentVolumeClaim"]["claimName"] for volume in pod["spec"]["volumes"]]
        return next(filter(None, (self._claims.get((pod["metadata"]["namespace"], name)) for name in names)), None)


def _superseded(jobs: list[Object], snapshot: Snapshot) -> set[str | None]:
    """Return the UIDs of the ended Jobs after which another Job of the same CronJob or generateName has ended."""
    series: dict[tuple[str, str], list[Object]] = defaultdict(list)
    superseded = set()
    for job in jobs:
        metadata = job["metadata"]
        owner = next(
            (owner["uid"] for owner in mappings(metadata.get("ownerReferences")) if owner["kind"] == "CronJob"), None
        )
        if (key := owner or metadata.get("generateName")) and health_of(job).state in ("ready", "failed"):
            series[metadata["namespace"], key].append(job)
            # The later Job may have been deleted, so the CronJob's lastSuccessfulTime is checked too.
            if (dig(snapshot.by_uid.get(owner), "status", "lastSuccessfulTime") or "") > (
                dig(condition(job, "Failed"), "lastTransitionTime") or "~"
            ):
                superseded.add(uid_of(job))
    for runs in series.values():
        runs.sort(key=lambda job: (job["metadata"]["creationTimestamp"], health_of(job).state == "ready"))
        superseded.update(map(uid_of, runs[:-1]))
    return superseded
