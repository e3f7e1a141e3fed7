"""Stop the workloads that use a volume, and start them again, even after a run that was killed.

One write both scales a workload down and records its replica count in a label, so the count is never lost. It is not an
annotation, because a Deployment copies its annotations to its ReplicaSets, and a rollback restores them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..errors import ApiError, Failure, InvalidArguments, unless_not_found
from ..kube.objects import DEPLOYMENT, POD, STATEFUL_SET, Object, Ref, dig, has_ended, uid_of
from ..pods.choose import pods_for, ref_of
from ..wait.goals import Field, Gone
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.writer import Attempt, Writer
from .claims import Claim

_LABEL_PREFIX = "backup.windlass.cluster/"
# This differs from the other modules' field manager, so that no apply treats the label or the replicas as its own.
_FIELD_MANAGER = "windlass-backup"
_KINDS = (DEPLOYMENT, STATEFUL_SET)


class Downtime:
    """The workloads that are stopped while a volume is copied.

    `stopped` and `started` list those that this task has scaled down and up.
    """

    def __init__(self, claim: Claim, waiting: WaitOptions) -> None:
        self._claim, self._session, self._waiting = claim, claim.session, waiting
        self._writer = Writer(claim.session.client, claim.session.check_mode)
        self.workloads: dict[Ref, Object] = {}
        self.stopped: list[Ref] = []
        self.started: list[Ref] = []

    def read_workloads(self, names: list[str]) -> None:
        """Read the named workloads, and fail before anything is stopped if one cannot be stopped safely."""
        for name in names:
            ref = ref_of(self._session, self._claim.ref.namespace, name)
            if ref.resource not in _KINDS:
                raise InvalidArguments(f"stop takes Deployments and StatefulSets, such as deploy/web, and not {name}.")
            self.workloads[ref] = workload = self._session.client.get_existing(ref)
            if dig(workload, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete":
                raise InvalidArguments(
                    f"Stopping {ref} would delete its volumes. First set whenScaled to Retain in its "
                    "persistentVolumeClaimRetentionPolicy."
                )

    def pods(self) -> list[Object]:
        """Return the unfinished pods of the workloads, which `stop` terminates."""
        found = (unless_not_found(partial(pods_for, self._session, *each)) for each in self.workloads.items())
        return [pod for pods in found for pod in pods or [] if not has_ended(pod)]

    def stop(self) -> None:
        """Scale the workloads down, and wait until their pods are gone."""
        for ref in self.workloads:
            if ref not in self.stopped and self._writer.retry_on_conflict(ref, self._scale_down).changed:
                self.stopped.append(ref)
        if self._session.check_mode or not self.workloads:
            return
        waiting, none_left = replace(self._waiting, stable_for=0), Field("status.replicas", "0")
        targets = [Target(ref.resource, ref.namespace, ref.name, goal=none_left) for ref in self.workloads]
        Waiter(self._session, waiting).wait(targets)
        if pods := [(Ref.of(POD, pod), uid_of(pod)) for pod in self.pods()]:
            targets = [Target(POD, ref.namespace, ref.name, goal=Gone(), uid=uid) for ref, uid in pods]
            Waiter(self._session, waiting).wait(targets)

    def start(self, is_ours: Callable[[Object], bool]) -> None:
        """Scale up every labelled workload in the namespace, except those that another live run keeps stopped.

        `is_ours` tells this task's helper pod from another run's. If one workload fails, the others are still started.
        """
        failures: list[Failure] = []
        refs = list(self.workloads)
        for kind in _KINDS:
            try:
                listed = self._session.client.list(kind, self._claim.ref.namespace, metadata_only=True).objects
                refs += [Ref.of(kind, workload) for workload in listed if _labelled_replicas(workload)]
            except Failure as failure:
                if not (isinstance(failure, ApiError) and failure.reason == "Forbidden"):
                    failures.append(failure)
        for ref in dict.fromkeys(refs):
            try:
                change = self._writer.retry_on_conflict(ref, lambda attempt: self._scale_up(attempt, is_ours))
            except Failure as failure:
                failure.msg = f"{ref} may still be stopped. The next run of this task starts it. {failure.msg}"
                failures.insert(0, failure)
                continue
            if dig(change.before, "spec", "replicas") != dig(change.after, "spec", "replicas"):
                self.started.append(ref)
        if self._session.check_mode:
            self.started = list(dict.fromkeys(self.started + self.stopped))
        if failures:
            raise failures[0]

    def wait_until_ready(self) -> None:
        """Wait until the workloads that this task has started are ready. Check mode does not wait."""
        if self.started and not self._session.check_mode:
            targets = [Target(ref.resource, ref.namespace, ref.name) for ref in self.started]
            Waiter(self._session, self._waiting).wait(targets)

    def _scale_down(self, attempt: Attempt) -> Object:
        live = attempt.existing()
        replicas = live["spec"]["replicas"] or max(_labelled_replicas(live).values(), default=0)
        if not replicas:
            return live
        labels = {f"{_LABEL_PREFIX}{self._claim.key}": str(replicas)}
        patch = {"metadata": {"labels": labels}, "spec": {"replicas": 0}}
        return attempt.patch(patch, verb="stop", fieldManager=_FIELD_MANAGER)

    def _scale_up(self, attempt: Attempt, is_ours: Callable[[Object], bool]) -> Object | None:
        def is_held(key: str) -> bool:
            # A real run would have waited for that claim's pod to go.
            if self._session.check_mode and key == self._claim.key:
                return False
            pod = self._session.client.get(self._claim.helper_pod(key))
            return bool(pod and not has_ended(pod) and not is_ours(pod))

        counts = _labelled_replicas(attempt.live)
        released = [key for key in counts if not is_held(key)]
        if not released:
            return attempt.live
        patch: Object = {"metadata": {"labels": {f"{_LABEL_PREFIX}{key}": None for key in released}}}
        # If someone has scaled the workload up meanwhile, their replica count stays.
        if len(released) == len(counts) and not attempt.existing()["spec"]["replicas"]:
            patch["spec"] = {"replicas": max(counts.values())}
        return attempt.patch(patch, verb="start", fieldManager=_FIELD_MANAGER)


def _labelled_replicas(workload: Object | None) -> dict[str, int]:
    """Return how many replicas the workload had, by the key of each claim for which it was stopped."""
    labels = (dig(workload, "metadata", "labels") or {}).items()
    return {
        name.removeprefix(_LABEL_PREFIX): int(value)
        for name, value in labels
        if name.startswith(_LABEL_PREFIX) and value.isdecimal()
    }
