"""Every object that `cluster_health` looks at, from one list for each kind."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ..cluster.discovery import Discovery
from ..cluster.informer import Informers, Scope
from ..cluster.session import Session
from ..errors import Failure
from ..health.check import health_of
from ..health.containers import containers_of
from ..kube.events import EVENT
from ..kube.objects import APIResource, Object, dig, is_built_in, mappings, uid_of
from ..parallel import in_parallel
from ..text import mask
from ..wait.related import RelatedObjects

# Of the other built-in kinds only the metadata is read, which shows a stuck deletion.
_JUDGED = (
    *("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"),
    *("ControllerRevision", "Node", "Namespace", "PersistentVolume", "PersistentVolumeClaim", "Service"),
    *("EndpointSlice", "APIService"),
)
_SKIPPED = ("Event", "Endpoints", "Lease")
_METADATA = ("name", "namespace", "uid", "labels", "ownerReferences", "finalizers", "generateName", "generation")
_TIMES = ("creationTimestamp", "deletionTimestamp")
# When it was last written, from the managedFields that are then dropped.
UPDATED = "updateTimestamp"


class Snapshot(RelatedObjects):
    """`unreadable` has each kind that could not be listed, with the reason."""

    def __init__(self, session: Session, namespace: str | None, excluded: Sequence[APIResource]) -> None:
        # The server warns of every deprecated kind that is listed.
        client = session.client.without_warnings()
        super().__init__(client, Informers(client), by_selector=False, cluster_wide=True)
        self._namespace = namespace
        served, broken = Discovery(client).preferred()
        left_out = {(resource.group, resource.kind) for resource in excluded}
        resources = [
            resource
            for resource in served
            if {"list", "delete"} <= set(resource.verbs)
            and (resource.namespaced or namespace is None)
            and (resource.group, resource.kind) not in left_out
            and not (is_built_in(resource.group) and resource.kind in _SKIPPED)
        ]
        self.unreadable = [
            {"kind": version, "reason": "DiscoveryFailed", "message": f"The API {version} is not answering."}
            for version in broken
        ]
        lists = in_parallel(self._list, resources)
        self._by_kind = {
            (resource.group, resource.kind): found for resource, found in zip(resources, lists) if found is not None
        }
        self.unreadable.sort(key=lambda entry: entry["kind"])
        self.objects = [obj for found in self._by_kind.values() for obj in found]
        self.by_uid = {uid_of(obj): obj for obj in self.objects}

    def of_kind(self, kind: str, group: str = "") -> list[Object]:
        return self._by_kind.get((group, kind), [])

    def has_read(self, kind: str, group: str = "") -> bool:
        return (group, kind) in self._by_kind

    def _list(self, resource: APIResource) -> list[Object] | None:
        metadata_only = is_built_in(resource.group) and resource.kind not in _JUDGED
        try:
            return self._client.list(resource, self._namespace, metadata_only=metadata_only, trim=_trimmed).objects
        except Failure as failure:
            kind = resource.kind if is_built_in(resource.group) else f"{resource.plural}.{resource.group}"
            self.unreadable.append({"kind": kind, "reason": failure.reason, "message": mask(failure.msg)})
            return None

    def _scope(self, resource: APIResource, namespace: str, labels: str | None) -> Scope:
        """Events are read only for the namespaces in which something is not ready."""
        return Scope(resource, namespace if resource == EVENT else None)

    def _objects(self, scope: Scope) -> list[Object]:
        if scope.resource != EVENT:
            return self.of_kind(scope.resource.kind, scope.resource.group)
        with contextlib.suppress(Failure):
            return self._client.list(EVENT, scope.namespace, trim=_trimmed).objects
        return []


def _trimmed(obj: Object) -> Object:
    """Without what no check reads, which is most of a healthy object."""
    given, is_ours = obj["metadata"], is_built_in(obj["apiVersion"].rpartition("/")[0])
    metadata = {key: given[key] for key in (*_METADATA, *_TIMES) if key in given}
    metadata[UPDATED] = max((entry.get("time") or "" for entry in mappings(given.get("managedFields"))), default="")
    # Short ones only, for the checks. The long ones are copies of the object.
    annotations = {key: text for key, text in (given.get("annotations") or {}).items() if len(text or "") < 256}
    metadata["annotations"] = annotations
    trimmed = {**obj, "metadata": metadata}
    if not is_ours:
        is_quiet = health_of(obj).state in ("ready", "unknown")
        return {key: trimmed[key] for key in ("apiVersion", "kind", "metadata")} if is_quiet else trimmed
    if obj["kind"] == "Pod":
        return _trimmed_pod(trimmed)
    if obj["kind"] == "ControllerRevision":
        trimmed.pop("data", None)
    if obj["kind"] == "Node":
        trimmed["status"] = {"conditions": dig(obj, "status", "conditions")}
    return trimmed


def _trimmed_pod(pod: Object) -> Object:
    """Return the pod with only what the checks and a diagnosis read."""
    spec, status = pod["spec"], pod.get("status") or {}
    if health_of(pod).state == "ready" and not any(container.restarts for container in containers_of(pod)):
        status = {"phase": status["phase"], "conditions": [{"type": "Ready", "status": "True"}]}
    elif any(container.has_run for container in containers_of(pod)):
        return pod  # Its log may be quoted, and its spec says which Secrets to hide in that.
    sidecars = [
        {"name": found["name"], "restartPolicy": found.get("restartPolicy")}
        for found in spec.get("initContainers") or []
    ]
    claims = [volume for volume in spec.get("volumes") or [] if "persistentVolumeClaim" in volume]
    kept = {"nodeName": spec.get("nodeName"), "restartPolicy": spec.get("restartPolicy"), "initContainers": sidecars}
    return {**pod, "spec": {**kept, "volumes": claims}, "status": status}
