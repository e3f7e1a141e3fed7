"""The pods, revisions and events behind the objects of a wait. What may not be read is left out."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable

from ..cluster.client import Client
from ..cluster.informer import Informer, Informers, Scope
from ..errors import Failure
from ..health.revisions import Pods, current_replica_set, latest_revision, revision_label
from ..http.retry import Deadline
from ..kube import events, selectors
from ..kube.objects import (
    CONTROLLER_REVISION,
    POD,
    REPLICA_SET,
    APIResource,
    Object,
    Ref,
    controller_of,
    dig,
    is_terminating,
)

STORAGE_CLASS = APIResource("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
_LOOK_AGAIN_SECONDS = 2
_AWAITING_CONSUMER = ("WaitForFirstConsumer", "WaitForPodScheduled")


class RelatedObjects:
    """Looks up the pods, revisions and events of a wait's objects, mostly from informers.

    `loading` says whether an informer that this round used has not listed its objects yet. `refused_classes` has the
    StorageClasses that RBAC forbade reading.
    """

    def __init__(self, client: Client, informers: Informers, by_selector: bool, cluster_wide: bool) -> None:
        """Choose the scope of the watches.

        `by_selector` watches only what a workload's selector matches, which suits a single workload. Otherwise
        workloads share one watch for each namespace or, with `cluster_wide`, one for the whole cluster.
        """
        self._client = client
        self._informers = informers
        self._by_selector = by_selector
        self._cluster_wide = cluster_wide
        self._indexes: dict[Scope, dict[str, list[Object]]] = {}
        self._binding_modes: dict[str, str | None] = {}
        self._existing: set[Ref] = set()
        self._next_look: dict[Ref, Deadline] = {}
        self._unlisted: list[Informer] = []
        self.refused_classes: set[str] = set()
        self.loading = False

    def next_round(self) -> None:
        """Drop the last round's indexes, so that the next look-ups see what the informers hold by then."""
        self._indexes, self._unlisted, self.loading = {}, [], False

    def pods(self, obj: Object) -> Pods:
        """Return a workload's pods, split into current, outdated and terminating. A Pod is its own current pod."""
        if obj["kind"] == "Pod":
            return Pods(None, [obj])
        creator: Object | None = obj
        owners = [obj]
        self._owned(POD, obj, obj)  # Starts that watch now, and not only once the ReplicaSets are known.
        if obj["kind"] == "Deployment":
            owners = self._owned(REPLICA_SET, obj, obj)
            creator = current_replica_set(obj, owners)
        revision = dig(obj, "status", "updateRevision")
        if obj["kind"] == "DaemonSet":
            revision = revision_label(latest_revision(self._owned(CONTROLLER_REVISION, obj, obj)))
        by_revision = obj["kind"] in ("StatefulSet", "DaemonSet")

        pods = Pods(creator)
        for owner in owners:
            for pod in self._owned(POD, obj, owner):
                is_current = owner is creator and (not by_revision or revision_label(pod) == revision)
                (pods.terminating if is_terminating(pod) else pods.current if is_current else pods.outdated).append(pod)
        return pods

    def unlisted(self, workload: Object) -> list[Informer]:
        """Return the informers that left a gap in this round's `pods`, because they are loading or have failed."""
        namespaces = (None, workload["metadata"]["namespace"])
        return [informer for informer in self._unlisted if informer.scope.namespace in namespaces]

    def events(self, obj: Object) -> list[Object]:
        """Return a namespaced object's events, oldest first. There are none while they are loading or unreadable."""
        index = self._index(events.EVENT, obj, None, lambda event: dig(event, "involvedObject", "uid"))
        return events.in_order(index.get(obj["metadata"]["uid"], []))

    def awaits_consumer(self, pvc: Object) -> bool:
        """Return whether a pending PVC will, by design, stay pending until a pod uses it."""
        name = dig(pvc, "spec", "storageClassName")
        if not name or dig(pvc, "metadata", "annotations", "volume.kubernetes.io/selected-node"):
            return False
        if name not in self._binding_modes:
            self._binding_modes[name] = None
            try:
                self._binding_modes[name] = dig(self._client.get(Ref(STORAGE_CLASS, None, name)), "volumeBindingMode")
            except Failure as failure:
                if failure.reason == "Forbidden":
                    self.refused_classes.add(name)
        if self._binding_modes[name]:
            return self._binding_modes[name] == "WaitForFirstConsumer"
        return any(event.get("reason") in _AWAITING_CONSUMER for event in self.events(pvc)[-1:])

    def exists(self, singular: str, namespace: str, name: str) -> bool:
        """Return whether a ConfigMap or Secret is known to exist.

        `singular` is "configmap" or "secret". The server is asked at most every few seconds, and only for metadata.
        """
        ref = Ref(APIResource("v1", singular, f"{singular}s", namespaced=True), namespace, name)
        if ref not in self._existing and not self._next_look.get(ref, Deadline(0)).remaining:
            self._next_look[ref] = Deadline(_LOOK_AGAIN_SECONDS)
            with contextlib.suppress(Failure):
                if self._client.get(ref, metadata_only=True):
                    self._existing.add(ref)
        return ref in self._existing

    def _owned(self, resource: APIResource, workload: Object, owner: Object) -> list[Object]:
        labels = selectors.of_workload(workload) if self._by_selector else None
        index = self._index(resource, workload, labels, lambda obj: controller_of(obj).get("uid"))
        return index.get(owner["metadata"]["uid"], [])

    def _index(
        self, resource: APIResource, near: Object, labels: str | None, key: Callable[[Object], str | None]
    ) -> dict[str, list[Object]]:
        scope = self._scope(resource, near["metadata"]["namespace"], labels)
        if scope not in self._indexes:
            index = defaultdict(list)
            for obj in sorted(self._objects(scope), key=lambda found: found["metadata"]["name"]):
                index[str(key(obj))].append(obj)
            self._indexes[scope] = index
        return self._indexes[scope]

    def _scope(self, resource: APIResource, namespace: str, labels: str | None) -> Scope:
        everywhere = Scope(resource, None)
        is_usable = self._cluster_wide and not self._informers.for_scope(everywhere).failure
        return everywhere if is_usable else Scope(resource, namespace, labels)

    def _objects(self, scope: Scope) -> list[Object]:
        informer = self._informers.for_scope(scope)
        if informer.synced and not informer.failure:
            return informer.objects()
        self.loading = self.loading or not informer.failure
        if scope.resource != events.EVENT:
            self._unlisted.append(informer)
        return []
