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
    resource = discovery.resolve(text, api_version or ("apps/v1" if text in ROLLING_KINDS else None))
    if resource.group != "apps" or resource.kind not in ROLLING_KINDS:
        raise InvalidArguments(
            f"A {resource.kind} has no rollout, only a {', '.join(ROLLING_KINDS)} has. Use wait_ready."
        )
    return resource


def revisions_of(client: Client, workload: Object) -> dict[int, Object]:
    """The revisions by number. Found by owner, since those of another workload may match the selector."""
    resource = REPLICA_SET if workload["kind"] == "Deployment" else CONTROLLER_REVISION
    candidates = client.list(resource, workload["metadata"]["namespace"], selectors.of_workload(workload)).objects
    return {number_of(found): found for found in candidates if is_controlled_by(found, workload)}


def number_of(obj: Object) -> int:
    return int(obj.get("revision") or dig(obj, "metadata", "annotations", REVISION) or 0)


@contextlib.contextmanager
def reported_on_failure(client: Client, waiter: Waiter) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        for workload in waiter.objects:
            failure.details.update(rollout_report(client, workload, look_up_revision=waiter.connected))
        failure.details.update(complete=False, duration=waiter.duration)
        raise


def rollout_report(client: Client, workload: Object, look_up_revision: bool = True) -> dict[str, Any]:
    pods, health, revision = counts(workload), health_of(workload), number_of(workload)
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
