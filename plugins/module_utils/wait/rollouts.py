"""The revisions of a Deployment, StatefulSet or DaemonSet, and the status of its rollout."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..cluster.client import Client
from ..cluster.discovery import Discovery
from ..errors import ApiError, Failure, InvalidArguments
from ..health.check import health_of
from ..health.rollouts import REVISION, ROLLING_KINDS, counts
from ..kube import selectors
from ..kube.objects import CONTROLLER_REVISION, REPLICA_SET, APIResource, Object, dig, is_controlled_by
from .waiter import Waiter


def rolling_resource(discovery: Discovery, text: str, api_version: str | None) -> APIResource:
    """Resolve a kind, and raise InvalidArguments unless it is Deployment, StatefulSet or DaemonSet."""
    resource = discovery.resolve(text, api_version or ("apps/v1" if text in ROLLING_KINDS else None))
    if resource.group != "apps" or resource.kind not in ROLLING_KINDS:
        raise InvalidArguments(
            f"A {resource.kind} has no rollout, only a {', '.join(ROLLING_KINDS)} has. Use wait_ready."
        )
    return resource


def revisions_of(client: Client, workload: Object) -> dict[int, Object]:
    """Return a workload's ReplicaSets or ControllerRevisions by revision number.

    They are filtered by owner, since another workload's revisions may match the selector.
    """
    resource = REPLICA_SET if workload["kind"] == "Deployment" else CONTROLLER_REVISION
    candidates = client.list(resource, workload["metadata"]["namespace"], selectors.of_workload(workload)).objects
    return {revision_number(found): found for found in candidates if is_controlled_by(found, workload)}


def revision_number(obj: Object) -> int:
    """Return the revision number of a ControllerRevision, a ReplicaSet or a Deployment, or 0 if it has none."""
    return int(obj.get("revision") or dig(obj, "metadata", "annotations", REVISION) or 0)


@contextlib.contextmanager
def reported_on_failure(client: Client, waiter: Waiter) -> Iterator[None]:
    """If the block fails, add the rollout's last seen status and the wait's duration to the failure's details."""
    try:
        yield
    except Failure as failure:
        for workload in waiter.objects:
            failure.details.update(rollout_report(client, workload, look_up_revision=waiter.connected))
        failure.details.update(complete=False, duration=waiter.duration)
        raise


def rollout_report(client: Client, workload: Object, look_up_revision: bool = True) -> dict[str, Any]:
    """Return the result keys for a rollout: pod counts, revision, whether it is complete, and a message.

    The revision of a StatefulSet or DaemonSet takes a request, which is sent only with `look_up_revision`.
    """
    pods, health, revision = counts(workload), health_of(workload), revision_number(workload)
    if workload["kind"] != "Deployment" and look_up_revision:
        with contextlib.suppress(ApiError):
            revision = max(revisions_of(client, workload), default=0)
    return {
        "desired": pods.desired,
        "updated": pods.updated,
        "ready": pods.ready,
        "available": pods.available,
        "unavailable": pods.unavailable,
        "revision": revision or None,
        "complete": health.state == "ready",
        "msg": health.message,
    }
