"""Check nodes, volumes, APIServices, Helm releases, custom resources and deletions by the objects' own status."""

from __future__ import annotations

from collections.abc import Iterator

from ..health.check import health_of
from ..health.conditions import all_conditions
from ..health.status import condition, from_condition, status_of
from ..health.words import FINISHED, is_busy, normalized
from ..kube.objects import Object, dig, group_and_kind, is_built_in, is_terminating
from .findings import RELEASE_KIND, Finding, ProblemAfter, placeholder_object, uids
from .snapshot import Snapshot
from .trimming import UPDATED

_NODE_TROUBLE = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"


class StatusChecks:
    """The checks of objects whose own status says what is wrong."""

    def __init__(self, snapshot: Snapshot, after: ProblemAfter) -> None:
        self._snapshot = snapshot
        self._after = after

    def findings(self) -> Iterator[Finding]:
        """Yield the findings for nodes, PVCs, APIServices, Helm releases, failed objects and stuck deletions."""
        yield from self._nodes()
        yield from self._claims()
        yield from self._api_services()
        yield from self._helm_releases()
        yield from self._failed_objects()
        yield from self._deletions()

    def _nodes(self) -> Iterator[Finding]:
        for node in self._snapshot.not_terminating("Node"):
            health = health_of(node)
            is_new = health.reason == "NotObserved" and not self._after.has_had_time(
                node["metadata"]["creationTimestamp"]
            )
            if health.state != "ready" and not is_new:
                yield Finding(node, "NotReady", health.message)
            for name in _NODE_TROUBLE:
                if found := condition(node, name):
                    yield Finding(node, name, from_condition("failed", found).message)

    def _claims(self) -> Iterator[Finding]:
        for pvc in self._snapshot.not_terminating("PersistentVolumeClaim"):
            health = health_of(pvc)
            if health.state == "failed":
                yield Finding(pvc, health.reason, "its volume is lost")
            elif health.state != "ready" and not self._snapshot.awaits_consumer(pvc):
                events = self._snapshot.events(pvc)
                causes = [
                    event for event in events if event.get("type") == "Warning" or event["reason"] == "FailedBinding"
                ]
                why = (causes or events or [{"message": "no event says why"}])[-1].get("message")
                if not (causes or self._after.has_had_time(pvc["metadata"]["creationTimestamp"])):
                    continue
                if self._may_await_consumer(pvc):
                    message = "it is not bound, which may be normal: its StorageClass may not be read"
                    yield Finding(pvc, "NotChecked", message, is_note=True)
                else:
                    yield Finding(pvc, "Pending", f"it is not bound: {why}")

    def _may_await_consumer(self, pvc: Object) -> bool:
        """Return whether the PVC may be waiting for its first pod, which only its forbidden StorageClass could tell."""
        is_refused = dig(pvc, "spec", "storageClassName") in self._snapshot.refused_classes
        is_untouched = not (self._snapshot.events(pvc) or _PROVISIONER in pvc["metadata"]["annotations"])
        return self._snapshot.namespace is not None and is_refused and is_untouched

    def _api_services(self) -> Iterator[Finding]:
        for obj in self._snapshot.not_terminating("APIService", "apiregistration.k8s.io"):
            if found := condition(obj, "Available", "False"):
                health = from_condition("failed", found)
                yield Finding(obj, health.reason, health.message)

    def _helm_releases(self) -> Iterator[Finding]:
        latest: dict[tuple[str, str], tuple[int, Object]] = {}
        for record in (*self._snapshot.not_terminating("Secret"), *self._snapshot.not_terminating("ConfigMap")):
            labels = record["metadata"].get("labels") or {}
            if labels.get("owner") == "helm" and str(labels.get("version")).isdecimal():
                key = record["metadata"]["namespace"], labels.get("name", "")
                if int(labels["version"]) > latest.get(key, (0,))[0]:
                    latest[key] = int(labels["version"]), record["metadata"]
        for (namespace, name), (number, metadata) in latest.items():
            release, status = placeholder_object(RELEASE_KIND, namespace, name), metadata["labels"].get("status", "")
            release["metadata"]["labels"] = metadata["labels"]
            if status == "failed":
                yield Finding(release, "ReleaseFailed", f"revision {number} has failed; `helm history` says how")
            elif (status.startswith("pending-") or status == "uninstalling") and self._after.has_had_time(
                metadata[UPDATED]
            ):
                yield Finding(
                    release, "ReleasePending", f"revision {number} has been {status} since {metadata[UPDATED]}"
                )

    def _failed_objects(self) -> Iterator[Finding]:
        """Yield the findings for custom resources and PersistentVolumes.

        Most operators also set Ready=False while they make progress, so that is a problem only once it has lasted.
        """
        for obj in self._snapshot.objects:
            group, kind = group_and_kind(obj)
            if "status" in obj and not is_terminating(obj) and (kind == "PersistentVolume" or not is_built_in(group)):
                health = health_of(obj)
                finding = Finding(obj, health.reason, health.message)
                if health.state == "failed":
                    yield finding
                elif health.state == "progressing" and (unmet := _unmet_condition(obj, health.reason)):
                    since = unmet.get("lastTransitionTime") or obj["metadata"]["creationTimestamp"]
                    yield self._after.if_lasting(finding, since)

    def _deletions(self) -> Iterator[Finding]:
        stuck = [
            obj
            for obj in self._snapshot.objects
            if is_terminating(obj) and self._after.age(obj["metadata"]["deletionTimestamp"]) > self._after.deleting
        ]
        first_in = {obj["metadata"].get("namespace"): obj for obj in stuck}
        down = {
            node["metadata"]["name"]: node for node in self._snapshot.of_kind("Node") if not condition(node, "Ready")
        }
        for obj in stuck:
            cause = (
                first_in.get(obj["metadata"]["name"])
                if obj["kind"] == "Namespace"
                else down.get(dig(obj, "spec", "nodeName"))
                if obj["kind"] == "Pod"
                else None
            )
            message = f"{health_of(obj).message}, since {obj['metadata']['deletionTimestamp']}"
            yield Finding(obj, "Terminating", message, caused_by=uids([cause]))


def _unmet_condition(obj: Object, reason: str) -> Object | None:
    """Return Ready=False, or else the condition that keeps the object from being ready, unless work is under way."""
    if unready := condition(obj, "Ready", "False"):
        return unready
    for found in all_conditions(obj):
        name = found.get("type")
        is_under_way = is_busy(name) or is_busy(reason) or normalized(name) in FINISHED
        if (found.get("reason") or name) == reason and status_of(found) != "Unknown" and not is_under_way:
            return found
    return None
