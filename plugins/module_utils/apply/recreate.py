"""Replace an object whose immutable field changed, without losing it if the new one is refused."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from ..errors import ApiError, Failure
from ..http.client import JSON
from ..http.retry import Deadline
from ..kube.objects import Object, Ref, dig
from ..manifests import ownership
from ..manifests.compare import content
from ..manifests.ownership import FIELD_MANAGER
from .change import Change
from .writer import FOREGROUND, Writer, as_sent

RECREATE = "recreate"
RUN_WHEN_CREATED = ("Job", "Pod")
# It keeps an autoscaler's count out of the fields that the next apply would remove.
_REPLICAS_MANAGER = "windlass-recreate"
_ALLOCATED = re.compile(r"(\S+): provided \w+ is already allocated")


@dataclass(frozen=True)
class Recreator:
    writer: Writer
    warn: Callable[[str], None]

    def preview(self, ref: Ref, desired: Object, live: Object) -> Change:
        """The server gets as far as finding the name taken only if it would accept the new object."""
        try:
            try_creating(self.writer, ref, desired)
        except ApiError as error:
            taken = _ALLOCATED.search(error.explanation)
            if error.status != HTTPStatus.CONFLICT and not (taken and taken[1] in _addresses(live)):
                raise
        if losers := ownership.other_writers(live):
            self.warn(f"{ref} is recreated from the source, without what {', '.join(losers)} set on it.")
        outcome = ownership.made_anew(as_sent(desired), live)
        if (replicas := _others_replicas(desired, live)) is not None:
            outcome["spec"]["replicas"] = replicas
        return Change(ref, RECREATE, live, outcome)

    def replace(self, ref: Ref, desired: Object, old: Object, create: Callable[[], Change]) -> Change:
        deleted = self._delete(ref, old)
        try:
            self._await_gone(ref, old)
            change = create()
        except Failure as failure:
            failure.details["changed"] = True
            failure.msg = f"{failure.msg}\n{self._put_back(ref, old)}"
            raise
        replicas = _others_replicas(desired, old)
        after = change.after
        if replicas not in (None, dig(after, "spec", "replicas")):
            after = self._patch(ref, {"spec": {"replicas": replicas}})
        return Change(ref, RECREATE, old, after) if deleted else change

    def restore(self, ref: Ref, old: Object, new: Object) -> Change:
        self._delete(ref, new)
        self._await_gone(ref, new)
        return Change(ref, RECREATE, new, self._create_as_it_was(ref, old))

    def _put_back(self, ref: Ref, old: Object) -> str:
        if ref.kind in RUN_WHEN_CREATED:
            return f"The old {ref} was deleted, and is not put back, because that would run it again."
        try:
            self._create_as_it_was(ref, old)
        except Failure as failure:
            return f"The old {ref} was deleted, and could not be put back. {failure.msg}"
        return f"The old {ref} was deleted, and has been put back."

    def _create_as_it_was(self, ref: Ref, old: Object) -> Object:
        self.writer.send(ref, "POST", "restore", content(old), JSON, self._deadline(), fieldManager=FIELD_MANAGER)
        # A creation makes its sender the owner of every field.
        return self._patch(ref, {"metadata": {"managedFields": ownership.entries_of(old)}})

    def _delete(self, ref: Ref, obj: Object) -> bool:
        """Two runs of a Job must not overlap, so it stays until its pods are gone."""
        options = FOREGROUND if ref.kind == "Job" else {}
        return self.writer.delete(ref, options, lambda live: _is_same(live, obj)).changed

    def _await_gone(self, ref: Ref, obj: Object) -> None:
        pod = dig(obj, "spec", "template") or obj
        deadline = self._deadline(dig(pod, "spec", "terminationGracePeriodSeconds") or 0)
        while _is_same(self.writer.client.get(ref), obj):
            if not deadline.pause():
                raise Failure("Timeout", f"{ref} is being deleted to be recreated, and is not gone yet. Run again.")

    def _patch(self, ref: Ref, patch: Object) -> Object:
        return self.writer.merge(ref, "update", patch, fieldManager=_REPLICAS_MANAGER).after or {}

    def _deadline(self, extra: float = 0) -> Deadline:
        return Deadline(self.writer.client.request_timeout + extra)


def try_creating(writer: Writer, ref: Ref, obj: Object) -> None:
    body = as_sent({**obj, "metadata": {**obj["metadata"], "namespace": ref.namespace}})
    query = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
    deadline = Deadline(writer.client.request_timeout)
    Writer(writer.client, dry_run=True).send(ref, "POST", "create", body, JSON, deadline, **query)


def _is_same(live: Object | None, obj: Object) -> bool:
    return bool(dig(live, "metadata", "uid") == obj["metadata"]["uid"])


def _others_replicas(desired: Object, live: Object) -> int | None:
    if dig(desired, "spec", "replicas") is not None:
        return None
    replicas: int | None = dig(ownership.after_applying(desired, live), "spec", "replicas")
    return replicas


def _addresses(service: Object) -> list[str]:
    """Those that its deletion sets free."""
    spec = service.get("spec") or {}
    ports = [spec.get("healthCheckNodePort"), *(port.get("nodePort") for port in spec.get("ports") or [])]
    return [*(spec.get("clusterIPs") or []), *map(str, ports)]
