"""Every object that `cluster_health` looks at, from one list for each kind."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ..cluster.discovery import Discovery
from ..cluster.informer import Informers, Scope
from ..cluster.session import Session
from ..errors import Failure
from ..kube.events import EVENT
from ..kube.objects import (
    CRD,
    NAMESPACE,
    SECRETS,
    APIResource,
    Object,
    Ref,
    group_of,
    is_built_in,
    is_terminating,
    uid_of,
)
from ..kube.selectors import field_is
from ..parallel import in_parallel
from ..text import mask_message
from ..wait.related import RelatedObjects
from .trimming import trimmed

WEBHOOK_KINDS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
# The built-in kinds that are read. The others have no health. The role `view` may list all that have a namespace,
# except Secrets.
_READ_IN_FULL = (
    *("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"),
    *("ControllerRevision", "Node", "Namespace", "PersistentVolume", "PersistentVolumeClaim", "Service"),
    *("EndpointSlice", "Ingress", "HorizontalPodAutoscaler", "PodDisruptionBudget", "APIService", *WEBHOOK_KINDS),
)
_READ_AS_METADATA = ("ConfigMap", "Secret", "VolumeAttachment", CRD)


class Snapshot(RelatedObjects):
    """The objects of the cluster or of one namespace.

    `unchecked` names the forbidden kinds that a namespace's users commonly have no permission to read. `unreadable` has
    every other kind that could not be read, with the reason.
    """

    def __init__(self, session: Session, namespace: str | None, excluded: Sequence[APIResource]) -> None:
        # The server warns of every deprecated kind that is listed.
        client = session.client.without_warnings()
        super().__init__(client, Informers(client), by_selector=False, cluster_wide=True)
        self.namespace = namespace
        served, broken = Discovery(client).preferred()
        left_out = {(resource.group, resource.kind) for resource in excluded}
        self.lacks_workloads = any(group == "apps" for group, _kind in left_out)
        resources = [
            found for found in served if self._should_read(found) and (found.group, found.kind) not in left_out
        ]
        self.unreadable = [
            {"kind": version, "reason": "DiscoveryFailed", "message": f"The API {version} is not answering."}
            for version in broken
            # The metrics APIs hold no objects. An autoscaler that needs one says so itself.
            if namespace is None or not group_of(version).endswith("metrics.k8s.io")
        ]
        self.unchecked: set[str] = set()
        self.objects: list[Object] = []
        self._by_kind: dict[tuple[str, str], list[Object]] = {}
        self._by_name: dict[tuple[str, str], dict[tuple[str | None, str], Object]] = {}
        outcomes = dict(zip(resources, in_parallel(self._read, resources)))
        for resource, found in outcomes.items():
            if not isinstance(found, Failure):
                self._by_kind[resource.group, resource.kind] = found
                self.objects += [] if self._is_outside(resource) else found
        for resource, found in outcomes.items():
            if isinstance(found, Failure):
                self._record_failure(resource, found)
        self.unreadable.sort(key=lambda entry: entry["kind"])
        self.by_uid = {uid_of(obj): obj for obj in self.objects}

    def of_kind(self, kind: str, group: str = "") -> list[Object]:
        """Return the objects of a kind, or an empty list if the kind was not read."""
        return self._by_kind.get((group, kind), [])

    def not_terminating(self, kind: str, group: str = "") -> list[Object]:
        """Return the objects of a kind that are not being deleted."""
        return [obj for obj in self.of_kind(kind, group) if not is_terminating(obj)]

    def has_read(self, kind: str, group: str = "") -> bool:
        """Return whether the kind was listed successfully."""
        return (group, kind) in self._by_kind

    def named(self, namespace: str | None, name: str, kind: str, group: str = "") -> Object | None:
        """Return the named object, or None if it is missing or its kind was not read."""
        if (group, kind) not in self._by_name:
            self._by_name[group, kind] = {
                (obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj for obj in self.of_kind(kind, group)
            }
        return self._by_name[group, kind].get((namespace, name))

    def lacks(self, namespace: str | None, name: str, kind: str, group: str = "") -> bool:
        """Return whether an object is known to be missing. That is never so if its kind was not read."""
        return self.has_read(kind, group) and not self.named(namespace, name, kind, group)

    def _should_read(self, resource: APIResource) -> bool:
        if not {"list", "delete"} <= set(resource.verbs):
            return False
        is_in_scope = resource.namespaced or self.namespace is None
        if not is_built_in(resource.group):
            return is_in_scope
        has_health = resource.kind in _READ_IN_FULL or resource.kind in _READ_AS_METADATA
        return has_health and (is_in_scope or resource == NAMESPACE or resource.kind in WEBHOOK_KINDS)

    def _is_outside(self, resource: APIResource) -> bool:
        """Return whether the kind is cluster-scoped, and read only to find the webhooks that the namespace serves."""
        return self.namespace is not None and not resource.namespaced and resource != NAMESPACE

    def _read(self, resource: APIResource) -> list[Object] | Failure:
        metadata_only = is_built_in(resource.group) and resource.kind in _READ_AS_METADATA
        try:
            if resource == NAMESPACE and self.namespace is not None:
                # A RoleBinding can allow a get of its own Namespace, but no list.
                own = self._client.get(Ref(NAMESPACE, None, self.namespace))
                return [trimmed(own)] if own else []
            found = self._client.list(resource, self.namespace, metadata_only=metadata_only, trim=trimmed).objects
            return self._with_conversions(resource, found) if metadata_only and resource.kind == CRD else found
        except Failure as failure:
            return failure

    def _with_conversions(self, resource: APIResource, definitions: list[Object]) -> list[Object]:
        """Read only the CRDs that may have a conversion webhook in full, because their schemas are large."""

        def in_full(crd: Object) -> list[Object]:
            if "spec" in crd:
                return [crd]
            fields = field_is("metadata.name", crd["metadata"]["name"])
            return self._client.list(resource, None, fields=fields, trim=trimmed).objects

        return [crd for found in in_parallel(in_full, definitions) for crd in found]

    def _record_failure(self, resource: APIResource, failure: Failure) -> None:
        is_custom = not is_built_in(resource.group)
        kind = f"{resource.plural}.{resource.group}" if is_custom else resource.kind
        entry = {"kind": kind, "reason": failure.reason, "message": mask_message(failure.msg)}
        if self.namespace is None or failure.reason != "Forbidden":
            self.unreadable.append(entry)
        # Any object in the namespace shows that it exists.
        elif is_custom or resource == SECRETS or (resource == NAMESPACE and self.objects):
            self.unchecked.add(kind)
        elif resource.kind in WEBHOOK_KINDS:
            self.unchecked.add(WEBHOOK_KINDS[0])  # One note covers both kinds of webhook configuration.
        else:
            self.unreadable.append(entry)

    def _scope(self, resource: APIResource, namespace: str, labels: str | None) -> Scope:
        """Return the scope to look in: one namespace for events, and the whole snapshot for any other kind.

        Events are read only for the namespaces in which something is not ready.
        """
        return Scope(resource, namespace if resource == EVENT else None)

    def _objects(self, scope: Scope) -> list[Object]:
        if scope.resource != EVENT:
            return self.of_kind(scope.resource.kind, scope.resource.group)
        with contextlib.suppress(Failure):
            return self._client.list(EVENT, scope.namespace, trim=trimmed).objects
        return []
