"""The numbered revisions of a Deployment, StatefulSet or DaemonSet."""

from __future__ import annotations

from ..cluster.client import Client
from ..cluster.discovery import Discovery
from ..errors import InvalidArguments
from ..health.rollouts import REVISION, ROLLING_KINDS
from ..kube import selectors
from ..kube.objects import CONTROLLER_REVISION, REPLICA_SET, APIResource, Object, controller_of, dig


def rolling_resource(discovery: Discovery, text: str, api_version: str | None) -> APIResource:
    resource = discovery.resolve(text, api_version or ("apps/v1" if text in ROLLING_KINDS else None))
    if resource.group != "apps" or resource.kind not in ROLLING_KINDS:
        raise InvalidArguments(
            f"A {resource.kind} has no rollout, only a {', '.join(ROLLING_KINDS)} has. Use wait_ready."
        )
    return resource


def revisions_of(client: Client, workload: Object) -> dict[int, Object]:
    """By owner, never by labels alone: another workload's may match the selector."""
    resource = REPLICA_SET if workload["kind"] == "Deployment" else CONTROLLER_REVISION
    candidates = client.list(resource, workload["metadata"]["namespace"], selectors.of_workload(workload)).objects
    return {
        number_of(found): found
        for found in candidates
        if controller_of(found).get("uid") == workload["metadata"]["uid"]
    }


def number_of(obj: Object) -> int:
    return int(obj.get("revision") or dig(obj, "metadata", "annotations", REVISION) or 0)
