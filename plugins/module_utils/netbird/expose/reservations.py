"""Keep a granted address from going to another Service, by a finalizer on its IPAddress object.

The IPAddress then outlives its Service and the namespace, and does not delay the deletion of either.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from ...cluster.session import Session
from ...errors import ApiError, Failure, Outcome
from ...kube.objects import APIResource, Object, Ref, dig
from ...write.writer import Attempt, Writer

REQUIREMENTS = "That takes Kubernetes 1.33, and permission to get, list and patch ipaddresses.networking.k8s.io."
_IP_ADDRESS = APIResource("networking.k8s.io/v1", "IPAddress", "ipaddresses", namespaced=False, has_status=False)


def unless_forbidden(request: Callable[..., Outcome], *arguments: Any) -> Outcome | None:
    """Return `request(*arguments)`, or None if it is forbidden or not found, as for a kind that the cluster lacks."""
    try:
        return request(*arguments)
    except ApiError as error:
        if error.reason not in ("Forbidden", "NotFound"):
            raise
        return None


class Reservations:
    """The cluster IPs that the role has reserved under one name, each by a label and a finalizer on its IPAddress."""

    def __init__(self, session: Session, name: str, note_change: Callable[[], None]) -> None:
        self._session = session
        self._writer = Writer(session.client, session.check_mode)
        self._note_change = note_change
        # The key of both the label and the finalizer.
        self._mark = f"windlass.cluster/{name}"
        self._released: set[str] = set()

    def is_possible(self, holder: Ref, address: str) -> bool:
        """Return whether the address of the Service `holder` can be reserved, as a dry run shows."""
        return self._hold(Writer(self._session.client, dry_run=True), holder, address) is not None

    def reserve(self, holder: Ref, address: str, listed: Ref, is_stand_in: bool) -> bool:
        """Reserve the address of the Service `holder`, and return whether that was possible.

        The plan names the Service `listed`. `is_stand_in` says that, in check mode, the address stands in for that of a
        new mirror, so the reservation counts as new.
        """
        is_new = self._hold(self._writer, holder, address)
        is_new = None if is_new is None else is_new or is_stand_in
        if is_new:
            self._note_change()
        if is_new is not None:
            self._session.plan.add_outcome(is_new, "create", f"the reservation of the address for {listed}")
        return is_new is not None

    def all(self) -> dict[str, str]:
        """Return the reserved addresses, each with the namespace of the Service that has or had it."""
        listing = unless_forbidden(self._session.client.list, _IP_ADDRESS, None, self._mark)
        return {
            obj["metadata"]["name"]: obj["spec"]["parentRef"]["namespace"]
            for obj in (listing.objects if listing else [])
        }

    def release(self, addresses: Collection[str]) -> None:
        """Remove the role's label and finalizer from the IPAddress of each address."""
        for address in sorted(set(addresses) - self._released):
            ref = Ref(_IP_ADDRESS, None, address)
            self._writer.retry_on_conflict(ref, lambda attempt: self._set_mark(attempt, present=False))
            self._released.add(address)
            self._note_change()
            self._session.plan.add("delete", f"the reservation of the address {address}")

    def _hold(self, writer: Writer, holder: Ref, address: str) -> bool | None:
        """Reserve the address. Return whether the reservation is new, or None if the address cannot be reserved."""

        def hold(attempt: Attempt) -> Object | None:
            parent = dig(attempt.live, "spec", "parentRef") or {}
            if attempt.live and (parent.get("namespace"), parent.get("name")) != (holder.namespace, holder.name):
                raise Failure("Conflict", f"{holder} has lost the address {address} during this run. Run it again.")
            return self._set_mark(attempt, present=True)

        change = unless_forbidden(writer.retry_on_conflict, Ref(_IP_ADDRESS, None, address), hold)
        return change.changed if change and change.after else None

    def _set_mark(self, attempt: Attempt, present: bool) -> Object | None:
        if not attempt.live:
            return None
        metadata = attempt.live["metadata"]
        finalizers = metadata.get("finalizers") or []
        if (self._mark in finalizers) == (self._mark in (metadata.get("labels") or {})) == present:
            return attempt.live
        finalizers = [name for name in finalizers if name != self._mark] + ([self._mark] if present else [])
        return attempt.patch({"metadata": {"labels": {self._mark: "" if present else None}, "finalizers": finalizers}})
