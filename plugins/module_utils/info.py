"""Short summaries of objects, and their events, for people at a terminal."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import asdict

from .cluster.client import Client
from .health.check import health_of
from .health.containers import containers_of
from .health.rollouts import ROLLING_KINDS, counts
from .health.status import condition
from .kube import events, selectors
from .kube.objects import APIResource, Object, dig, group_and_kind

ENDPOINT_SLICE = APIResource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", namespaced=True)
_SERVICE_LABEL = "kubernetes.io/service-name"
_ROLE_PREFIX = "node-role.kubernetes.io/"


def summaries_of(client: Client, objects: list[Object]) -> list[Object]:
    """Return each object's name, health and a few details that depend on its kind. All must be of one kind."""
    if not objects:
        return []
    group, kind = group_and_kind(objects[0])
    if (group, kind) == ("", "Service"):
        details = _services(client, objects)
    elif group == "apps" and kind in (*ROLLING_KINDS, "ReplicaSet"):
        details = [_workload(obj) for obj in objects]
    else:
        describe = {("", "Pod"): _pod, ("", "Node"): _node}.get((group, kind))
        details = [describe(obj) if describe else {} for obj in objects]
    return [
        {
            "kind": kind,
            **{key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]},
            "health": asdict(health_of(obj)),
            **detail,
        }
        for obj, detail in zip(objects, details)
    ]


def events_of(client: Client, objects: list[Object]) -> list[list[Object]]:
    """Return each object's events, oldest first, from a single list of events. All objects must be of one kind."""
    if not objects:
        return []
    terms = [selectors.field_is("involvedObject.kind", objects[0]["kind"])]
    if len(objects) == 1:
        terms.append(selectors.field_is("involvedObject.name", objects[0]["metadata"]["name"]))
    by_subject = defaultdict(list)
    for event in events.in_order(client.list(events.EVENT, _common_namespace(objects), fields=",".join(terms)).objects):
        by_subject[event["involvedObject"].get("namespace"), event["involvedObject"].get("name")].append(event)
    # The UID tells an object from an earlier one of the same name. The kubelet puts its node's name in that field.
    return [
        [
            events.brief(event)
            for event in by_subject[metadata.get("namespace"), metadata["name"]]
            if event["involvedObject"].get("uid") in (None, metadata.get("uid"), metadata["name"])
        ]
        for metadata in (obj["metadata"] for obj in objects)
    ]


def _common_namespace(objects: list[Object]) -> str | None:
    namespaces: set[str | None] = {obj["metadata"].get("namespace") for obj in objects}
    return namespaces.pop() if len(namespaces) == 1 else None


def _pod(pod: Object) -> Object:
    restarts = sum(container.restarts for container in containers_of(pod))
    return {"phase": dig(pod, "status", "phase"), "restarts": restarts, "node": dig(pod, "spec", "nodeName")}


def _node(node: Object) -> Object:
    labels = dig(node, "metadata", "labels") or {}
    roles = {label.removeprefix(_ROLE_PREFIX) for label in labels if label.startswith(_ROLE_PREFIX)}
    return {
        "ready": bool(condition(node, "Ready")),
        "roles": sorted(filter(None, {*roles, labels.get("kubernetes.io/role")})),
        "version": dig(node, "status", "nodeInfo", "kubeletVersion"),
        "capacity": dig(node, "status", "capacity"),
        "allocatable": dig(node, "status", "allocatable"),
    }


def _workload(workload: Object) -> Object:
    pods = counts(workload)
    return {"desired": pods.desired, "updated": pods.updated, "ready": pods.ready, "available": pods.available}


def _services(client: Client, services: list[Object]) -> list[Object]:
    addresses = defaultdict(set)
    selector = f"{_SERVICE_LABEL}={services[0]['metadata']['name']}" if len(services) == 1 else _SERVICE_LABEL
    for found in client.list(ENDPOINT_SLICE, _common_namespace(services), selector).objects:
        for endpoint in found.get("endpoints") or []:
            if dig(endpoint, "conditions", "ready") is not False:
                addresses[found["metadata"]["namespace"], found["metadata"]["labels"][_SERVICE_LABEL]].update(
                    endpoint["addresses"]
                )
    return [
        {
            "type": dig(service, "spec", "type"),
            "cluster_ip": dig(service, "spec", "clusterIP"),
            "endpoints": sorted(addresses[service["metadata"]["namespace"], service["metadata"]["name"]]),
        }
        for service in services
    ]
