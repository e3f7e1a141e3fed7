"""Restart, undo, pause and resume the rollout of a workload."""

from __future__ import annotations

from datetime import datetime, timezone

from ..cluster.client import Client
from ..errors import Failure, InvalidArguments
from ..health.revisions import pod_template_of, revision_label
from ..health.rollouts import RESTARTED_AT
from ..health.status import condition, count, staleness
from ..http.retry import Deadline
from ..kube import selectors
from ..kube.objects import POD, Object, Ref, dig, is_controlled_by, is_terminating
from ..wait.rollouts import revisions_of
from .report import Change
from .strategies import Patch
from .writer import Writer

CHANGE_CAUSE = "kubernetes.io/change-cause"
# A rollback gives the reused ReplicaSet a new number, and lists its old ones here.
_EARLIER_NUMBERS = "deployment.kubernetes.io/revision-history"


def change_rollout(writer: Writer, ref: Ref, workload: Object, state: str, to_revision: int | None = None) -> Change:
    """Patch a workload to restart, pause or resume its rollout, as `state` says. Any other state undoes it.

    An undo goes back to `to_revision` or, by default, to the latest revision with a different pod template.
    """
    patch = _patch_for(writer.client, ref, workload, state, to_revision)
    return writer.retry_on_conflict(ref, lambda attempt: Patch().update(attempt, patch, []))


def _patch_for(client: Client, ref: Ref, workload: Object, state: str, to_revision: int | None) -> Object:
    """Return the patch for `state`.

    It is worked out only once, so that sending it again after a lost reply cannot restart or undo twice.
    """
    is_paused = bool(dig(workload, "spec", "paused"))
    if state in ("paused", "resumed"):
        if ref.kind != "Deployment":
            raise InvalidArguments(f"Only a Deployment can be paused and resumed, not a {ref.kind}.")
        return (
            {"metadata": {}}
            if is_paused == (state == "paused")
            else {"metadata": {}, "spec": {"paused": not is_paused}}
        )
    if is_paused:
        raise Failure("Paused", f"{ref} is paused, so nothing would roll. Resume it first.")
    if state == "restarted":
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {"metadata": {}, "spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: now}}}}}

    revision = _revision(ref, workload, revisions_of(client, workload), to_revision)
    if pod_template_of(revision) == pod_template_of(workload):
        return {"metadata": {}}
    cause = {CHANGE_CAUSE: dig(revision, "metadata", "annotations", CHANGE_CAUSE)}
    return {
        "metadata": {"annotations": cause},
        "spec": {"template": {"$patch": "replace", **pod_template_of(revision)}},
    }


def delete_stuck_pods(writer: Writer, ref: Ref, predicted: Object | None = None) -> list[str]:
    """Delete a StatefulSet's outdated pods that are not ready, and return their names.

    A StatefulSet waits for a pod to be ready before it replaces it, and a broken pod never becomes ready.
    In a dry run, `predicted` is the StatefulSet as a real run would have written it.
    """
    client, deadline = writer.client, Deadline(writer.client.request_timeout)
    while (workload := client.get(ref)) and staleness(workload, workload.get("status")):
        if not deadline.pause():
            raise Failure("Timeout", f"The controller has not seen the change to {ref} in {deadline.seconds:g} s.")
    if not workload or dig(workload, "spec", "updateStrategy", "type") == "OnDelete":
        return []
    desired = dig(workload, "status", "updateRevision")
    if writer.dry_run and predicted:
        revisions = revisions_of(client, workload).values()
        desired = next(
            (old["metadata"]["name"] for old in revisions if pod_template_of(old) == pod_template_of(predicted)), None
        )
    first_updated = count(workload, "spec", "ordinals", "start") + count(
        workload, "spec", "updateStrategy", "rollingUpdate", "partition"
    )

    def is_stuck(pod: Object) -> bool:
        return (
            is_controlled_by(pod, workload)
            and revision_label(pod) != desired
            and int(pod["metadata"]["name"].rpartition("-")[2]) >= first_updated
            and not (condition(pod, "Ready") or is_terminating(pod))
        )

    stuck = filter(is_stuck, client.list(POD, ref.namespace, selectors.of_workload(workload)).objects)
    return [pod["metadata"]["name"] for pod in stuck if writer.delete(Ref.of(POD, pod), {}, is_stuck).changed]


def _revision(ref: Ref, workload: Object, revisions: dict[int, Object], desired: int | None) -> Object:
    for number in sorted(revisions, reverse=True):
        revision = revisions[number]
        numbers = [str(number), *(dig(revision, "metadata", "annotations", _EARLIER_NUMBERS) or "").split(",")]
        # By template and not by number, because the controller may not have numbered the latest change yet.
        if str(desired) in numbers if desired else pod_template_of(revision) != pod_template_of(workload):
            return revision
    kept = ", ".join(map(str, sorted(revisions))) or "none"
    raise Failure(
        "NoRevision", f"{ref} has no {f'revision {desired}' if desired else 'earlier revision'}. It keeps: {kept}."
    )
