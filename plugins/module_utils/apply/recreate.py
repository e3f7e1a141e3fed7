"""Replace an object whose immutable field changed, without losing it if the new one is refused."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import ApiError, Failure
from ..http.retry import Deadline
from ..kube.messages import ALREADY_ALLOCATED
from ..kube.objects import Object, Ref, dig, uid_of
from ..manifests.compare import object_content
from ..manifests.ownership import FIELD_MANAGER, Ownership, entries_of
from ..write.report import RECREATE, Change
from ..write.strategies import try_creating, without_nulls
from ..write.writer import FOREGROUND, Attempt, Writer

RUN_WHEN_CREATED = ("Job", "Pod")
# A separate field manager keeps the replica count out of the fields that the next apply would remove.
_REPLICAS_MANAGER = "windlass-recreate"


@dataclass(frozen=True)
class Recreator:
    """Deletes an object and creates it again, and puts the old one back if that fails."""

    writer: Writer
    warn: Callable[[str], None]

    def preview(self, ref: Ref, desired: Object, live: Object) -> Change:
        """Dry-run the creation, and return what recreating the object would change."""
        try:
            try_creating(self.writer.client, ref, desired)
        except ApiError as error:
            taken = ALREADY_ALLOCATED.search(error.explanation)
            if not (taken and taken[1] in _allocated_ips_and_ports(live)):
                raise
        ownership = Ownership(live)
        if losers := ownership.other_writers:
            self.warn(f"{ref} is recreated from the source, without what {', '.join(losers)} set on it.")
        outcome = ownership.after_recreating(without_nulls(desired))
        if (replicas := _replicas_to_keep(desired, live)) is not None:
            outcome["spec"]["replicas"] = replicas
        return Change(ref, RECREATE, live, outcome)

    def replace(self, ref: Ref, desired: Object, old: Object, create: Callable[[], Change]) -> Change:
        """Delete the old object, call `create`, and carry the replica count over."""
        deleted = self._delete(ref, old)
        try:
            self._wait_until_gone(ref, old)
            change = create()
        except Failure as failure:
            failure.details["changed"] = True
            failure.msg = f"{failure.msg}\n{self._put_back(ref, old)}"
            raise
        replicas = _replicas_to_keep(desired, old)
        after = change.after
        if replicas not in (None, dig(after, "spec", "replicas")):
            after = self._patch(ref, {"spec": {"replicas": replicas}})
        return Change(ref, RECREATE, old, after) if deleted else change

    def restore(self, ref: Ref, old: Object, new: Object) -> Change:
        """Undo a recreation: delete the `new` object, and create the `old` one again with its field owners."""
        self.remove(ref, new)
        return Change(ref, RECREATE, new, self._create_as_it_was(ref, old))

    def remove(self, ref: Ref, obj: Object) -> None:
        """Delete the object with this UID, and wait until its name is free."""
        self._delete(ref, obj)
        self._wait_until_gone(ref, obj)

    def _put_back(self, ref: Ref, old: Object) -> str:
        if ref.kind in RUN_WHEN_CREATED:
            return f"The old {ref} was deleted, and is not put back, because that would run it again."
        try:
            self._create_as_it_was(ref, old)
        except Failure as failure:
            return f"The old {ref} was deleted, and could not be put back. {failure.msg}"
        return f"The old {ref} was deleted, and has been put back."

    def _create_as_it_was(self, ref: Ref, old: Object) -> Object:
        attempt = Attempt(self.writer.client, ref, self._deadline(), dry_run=False)
        attempt.send("POST", "restore", object_content(old), fieldManager=FIELD_MANAGER)
        # A creation makes its sender the owner of every field.
        return self._patch(ref, {"metadata": {"managedFields": entries_of(old)}})

    def _delete(self, ref: Ref, obj: Object) -> bool:
        """Delete the object with this UID, and return whether that changed anything.

        A Job stays until its pods are gone, because two runs of it must not overlap.
        """
        options = FOREGROUND if ref.kind == "Job" else {}
        return self.writer.delete(ref, options, lambda live: uid_of(live) == uid_of(obj)).changed

    def _wait_until_gone(self, ref: Ref, obj: Object) -> None:
        pod = dig(obj, "spec", "template") or obj
        deadline = self._deadline(dig(pod, "spec", "terminationGracePeriodSeconds") or 0)
        while uid_of(self.writer.client.get(ref)) == uid_of(obj):
            if not deadline.pause():
                raise Failure("Timeout", f"{ref} is being deleted to be recreated, and is not gone yet. Run again.")

    def _patch(self, ref: Ref, patch: Object) -> Object:
        return self.writer.merge(ref, "update", patch, fieldManager=_REPLICAS_MANAGER).after or {}

    def _deadline(self, extra: float = 0) -> Deadline:
        return Deadline(self.writer.client.request_timeout + extra)


def _replicas_to_keep(desired: Object, live: Object) -> int | None:
    replicas: int | None = dig(live, "spec", "replicas")
    return replicas if dig(desired, "spec", "replicas") is None else None


def _allocated_ips_and_ports(service: Object) -> list[str]:
    """Return the cluster IPs and node ports that deleting the Service sets free."""
    spec = service.get("spec") or {}
    ports = [spec.get("healthCheckNodePort"), *(port.get("nodePort") for port in spec.get("ports") or [])]
    return [*(spec.get("clusterIPs") or []), *map(str, ports)]
