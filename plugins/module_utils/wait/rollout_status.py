"""What `rollout_status` and `rollout` return about a workload."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..cluster.client import Client
from ..errors import ApiError, Failure
from ..health.check import health_of
from ..health.rollouts import counts
from ..kube.objects import Object
from .history import number_of, revisions_of
from .waiter import Waiter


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
