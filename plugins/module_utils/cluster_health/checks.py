"""What is wrong with everything that has no pods."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..health.check import health_of
from ..health.revisions import has_pods
from ..health.status import condition, conditions_of, count, from_condition, seconds, status_of
from ..kube.objects import Object, dig, group_and_kind, is_built_in, is_terminating, uid_of
from .findings import RELEASE_KIND, Finding, stand_in
from .snapshot import UPDATED, Snapshot

_NODE_TROUBLE = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_SERVICE_LABEL = "kubernetes.io/service-name"


class Checks:
    """`problem_after` has the seconds for which `starting` and `deleting` are normal."""

    def __init__(self, snapshot: Snapshot, now: float, problem_after: dict[str, float]) -> None:
        self._snapshot = snapshot
        self._now = now
        self._after = problem_after

    def findings(self, of_workloads: list[Finding], in_progress: list[Object]) -> Iterator[Finding]:
        yield from self._nodes()
        yield from self._claims()
        yield from self._services(of_workloads, in_progress)
        yield from self._api_services()
        yield from self._releases()
        yield from self._failed()
        yield from self._deletions()

    def _staying(self, kind: str, group: str = "") -> list[Object]:
        return [obj for obj in self._snapshot.of_kind(kind, group) if not is_terminating(obj)]

    def _is_past(self, timestamp: str | None, limit: str = "starting") -> bool:
        return self._now - seconds(timestamp) > self._after[limit]

    def _nodes(self) -> Iterator[Finding]:
        for node in self._staying("Node"):
            health = health_of(node)
            is_new = health.reason == "NotObserved" and not self._is_past(node["metadata"]["creationTimestamp"])
            if health.state != "ready" and not is_new:
                yield Finding(node, "NotReady", health.message)
            for name in _NODE_TROUBLE:
                if found := condition(node, name):
                    yield Finding(node, name, from_condition("failed", found).message)

    def _claims(self) -> Iterator[Finding]:
        for pvc in self._staying("PersistentVolumeClaim"):
            health = health_of(pvc)
            if health.state == "failed":
                yield Finding(pvc, health.reason, "its volume is lost")
            elif health.state != "ready" and not self._snapshot.awaits_consumer(pvc):
                events = self._snapshot.events(pvc)
                causes = [
                    event for event in events if event.get("type") == "Warning" or event["reason"] == "FailedBinding"
                ]
                why = (causes or events or [{"message": "no event says why"}])[-1].get("message")
                if causes or self._is_past(pvc["metadata"]["creationTimestamp"]):
                    yield Finding(pvc, "Pending", f"it is not bound: {why}")

    def _services(self, of_workloads: list[Finding], in_progress: list[Object]) -> Iterator[Finding]:
        if not self._snapshot.has_read("EndpointSlice", "discovery.k8s.io"):
            return
        served = {
            (found["metadata"]["namespace"], dig(found, "metadata", "labels", _SERVICE_LABEL))
            for found in self._snapshot.of_kind("EndpointSlice", "discovery.k8s.io")
            if any(dig(endpoint, "conditions", "ready") is not False for endpoint in found.get("endpoints") or [])
        }
        workloads = defaultdict(list)
        for obj in self._snapshot.objects:
            if has_pods(obj) and not (obj["kind"] in ("Pod", "ReplicaSet") and obj["metadata"].get("ownerReferences")):
                workloads[obj["metadata"]["namespace"]].append(obj)
        broken, starting = {uid_of(finding.obj) for finding in of_workloads}, set(map(uid_of, in_progress))
        for service in self._staying("Service"):
            metadata, spec, health = service["metadata"], service["spec"], health_of(service)
            is_old, selector = self._is_past(metadata["creationTimestamp"]), spec.get("selector") or {}
            if health.state != "ready" and is_old:
                yield Finding(service, health.reason, health.message)
            is_only_a_name = spec["type"] == "ExternalName" or (spec.get("clusterIP") == "None" and not selector)
            if is_only_a_name or (metadata["namespace"], metadata["name"]) in served:
                continue
            behind = [
                obj
                for obj in workloads[metadata["namespace"]]
                if selector and selector.items() <= _pod_labels(obj).items()
            ]
            if any(uid_of(obj) in starting for obj in behind) or (
                behind and all(count(obj, "spec", "replicas", default=1) == 0 for obj in behind)
            ):
                continue
            labels = ",".join(f"{key}={value}" for key, value in selector.items())
            why = (
                f"no ready pod matches {labels}"
                if selector
                else "it has no selector, and no EndpointSlice gives it any"
            )
            yield Finding(
                service,
                "NoEndpoints",
                f"it has no endpoints: {why}",
                caused_by=[obj for obj in behind if uid_of(obj) in broken],
            )

    def _api_services(self) -> Iterator[Finding]:
        for obj in self._staying("APIService", "apiregistration.k8s.io"):
            if found := condition(obj, "Available", "False"):
                health = from_condition("failed", found)
                yield Finding(obj, health.reason, health.message)

    def _releases(self) -> Iterator[Finding]:
        latest: dict[tuple[str, str], tuple[int, Object]] = {}
        for record in (*self._staying("Secret"), *self._staying("ConfigMap")):
            labels = record["metadata"].get("labels") or {}
            if labels.get("owner") == "helm" and str(labels.get("version")).isdecimal():
                key = record["metadata"]["namespace"], labels.get("name", "")
                if int(labels["version"]) > latest.get(key, (0,))[0]:
                    latest[key] = int(labels["version"]), record["metadata"]
        for (namespace, name), (number, metadata) in latest.items():
            release, status = stand_in(RELEASE_KIND, namespace, name), metadata["labels"].get("status", "")
            release["metadata"]["labels"] = metadata["labels"]
            if status == "failed":
                yield Finding(release, "ReleaseFailed", f"revision {number} has failed; `helm history` says how")
            elif (status.startswith("pending-") or status == "uninstalling") and self._is_past(metadata[UPDATED]):
                yield Finding(
                    release, "ReleasePending", f"revision {number} has been {status} since {metadata[UPDATED]}"
                )

    def _failed(self) -> Iterator[Finding]:
        """Custom resources and volumes. To most operators Ready=False is also progress, so it has to last."""
        for obj in self._snapshot.objects:
            group, kind = group_and_kind(obj)
            if "status" in obj and not is_terminating(obj) and (kind == "PersistentVolume" or not is_built_in(group)):
                health, unready = health_of(obj), conditions_of(obj["status"]).get("Ready", {})
                has_lasted = status_of(unready) == "False" and self._is_past(
                    unready.get("lastTransitionTime") or obj["metadata"]["creationTimestamp"]
                )
                if health.state == "failed" or (health.state == "progressing" and has_lasted):
                    yield Finding(obj, health.reason, health.message)

    def _deletions(self) -> Iterator[Finding]:
        stuck = [
            obj
            for obj in self._snapshot.objects
            if is_terminating(obj) and self._is_past(obj["metadata"]["deletionTimestamp"], "deleting")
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
            yield Finding(obj, "Terminating", message, caused_by=[cause] if cause else [])


def _pod_labels(obj: Object) -> dict[str, str]:
    return dig(obj if obj["kind"] == "Pod" else dig(obj, "spec", "template"), "metadata", "labels") or {}
