"""The finalizer and status that the sync keeps on a resource in the cluster."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from ..apply.writer import PATCH_TYPES, Attempt, Writer
from ..errors import Failure
from ..health.status import conditions_of
from ..kube.objects import APIResource, Object, Ref, dig

FINALIZER = "gitops.netbird.io/windlass"
_WORDS = {"ValidationError": "Failed", "Error": "Retrying", "DeletionError": "Retrying"}


class Record:
    def __init__(self, writer: Writer, resource: APIResource, obj: Object) -> None:
        self._writer = writer
        self._obj = obj
        self.ref = Ref.of(resource, obj)
        self.spec: Object = obj.get("spec") or {}
        self.status: Object = obj.get("status") or {}
        self.is_deleted = "deletionTimestamp" in obj["metadata"]
        self.changed = False

    @property
    def is_settled(self) -> bool:
        return not self.is_deleted and (self.status.get("status"), self.status.get("observedGeneration")) == (
            "Ready",
            self._obj["metadata"]["generation"],
        )

    def has_finalizer(self, inherited: Collection[str]) -> bool:
        return bool({FINALIZER, *inherited} & set(self._obj["metadata"].get("finalizers", [])))

    def hold(self, inherited: Collection[str]) -> None:
        self._set_finalizers(lambda names: [*dict.fromkeys(n for n in [*names, FINALIZER] if n not in inherited)])

    def release(self, inherited: Collection[str]) -> None:
        self._set_finalizers(lambda names: [name for name in names if name not in (FINALIZER, *inherited)])

    def report(self, reason: str, message: str, synced: bool = False, **fields: str | None) -> None:
        """Writes nothing if the status says this already, unless NetBird was just `synced`."""
        generation, now = self._obj["metadata"]["generation"], time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        conditions = conditions_of(self.status)
        holds, earlier = str(reason not in _WORDS), conditions.get("Ready", {})
        conditions["Ready"] = {
            "type": "Ready",
            "status": holds,
            "reason": reason,
            "message": message,
            "observedGeneration": generation,
            "lastTransitionTime": earlier.get("lastTransitionTime", now) if earlier.get("status") == holds else now,
        }
        status = {
            "status": _WORDS.get(reason, "Ready"),
            "reason": reason,
            "message": message,
            "observedGeneration": generation,
            "conditions": list(conditions.values()),
            **fields,
        }
        if synced or any(self.status.get(name) != value for name, value in status.items()):
            self.note(**status, lastSync=now)

    def note(self, **status: object) -> None:
        self._patch(lambda _live: {"status": status}, "/status")
        self.status = {**self.status, **status}

    def _set_finalizers(self, edit: Callable[[list[str]], list[str]]) -> None:
        def patch(live: Object) -> Object:
            metadata = live["metadata"]
            names = edit(metadata.get("finalizers", []))
            return {"metadata": {"finalizers": names, "resourceVersion": metadata["resourceVersion"]}}

        if patch(self._obj)["metadata"]["finalizers"] != self._obj["metadata"].get("finalizers", []):
            self._patch(patch)

    def _patch(self, patch: Callable[[Object], Object], subresource: str = "") -> None:
        def write(attempt: Attempt) -> Object | None:
            live = attempt.live
            if live and dig(live, "metadata", "uid") == self._obj["metadata"]["uid"]:
                body, merge = patch(live), PATCH_TYPES["merge"]
                return attempt.send("PATCH", "update", body, merge, subresource)
            if not self.is_deleted:
                raise Failure("NotFound", f"{self.ref} was deleted while it was being synced.")
            return None

        self._writer.retry_on_conflict(self.ref, write)
        self.changed = True
