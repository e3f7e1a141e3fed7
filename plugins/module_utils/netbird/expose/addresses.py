"""Keep a granted address from going to another Service.

The role grants the address of a mirror: a Service of its own, with the selector of the listed one. It also puts a
finalizer on that address's IPAddress object, which outlives even the namespace and holds up no deletion.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from ...cluster.session import Session
from ...errors import ApiError, Failure
from ...kube.objects import SERVICE, APIResource, Object, Ref, dig, is_terminating
from ...write.writer import Attempt, Writer
from .identity import Identity, short_hash
from .services import ExposedService, ListedService

_IP_ADDRESS = APIResource("networking.k8s.io/v1", "IPAddress", "ipaddresses", namespaced=False, has_status=False)
_MIRROR_OF = "windlass.cluster/mirror-of"
_COPIED = (
    "selector",
    "sessionAffinity",
    "sessionAffinityConfig",
    "publishNotReadyAddresses",
    "internalTrafficPolicy",
    "trafficDistribution",
)
_TO_RESERVE = "That takes Kubernetes 1.33, and the rights to get, list and patch ipaddresses.networking.k8s.io."


class Addresses:
    def __init__(self, session: Session, identity: Identity, note_change: Callable[[], None]) -> None:
        self._session = session
        self._client = session.client
        self._writer = Writer(session.client, session.check_mode)
        self._name = identity.name
        self._namespace = identity.namespace
        self._note_change = note_change
        # The key of both the label and the finalizer.
        self._mark = f"windlass.cluster/{identity.name}"

    def mirror_ref(self, listed: ListedService) -> Ref:
        name = f"{listed.ref.name[:46]}-netbird-{short_hash(f'{self._name}/{listed.ref.name}')}"
        return Ref(SERVICE, listed.ref.namespace, name)

    def of_mirror(self, listed: ListedService) -> str | None:
        mirror = self._client.get(self.mirror_ref(listed))
        return mirror["spec"].get("clusterIP") if mirror and not is_terminating(mirror) else None

    def of_all_mirrors(self, listed: ListedService) -> list[str]:
        """Also those that the role made under other names."""
        mirrors = self._client.list(SERVICE, listed.ref.namespace, f"{_MIRROR_OF}={listed.ref.name}").objects
        return [mirror["spec"].get("clusterIP", "") for mirror in mirrors]

    def needs_mirror(self, service: ExposedService, granted: str | None) -> bool:
        """Decide which address to grant. A Service's own one, if people use it already, stays where that is safe."""
        listed = service.listed
        if listed.mirror is not None:
            return listed.mirror
        has_selector = bool(service.spec.get("selector"))
        if has_selector and granted != service.cluster_ip:
            return True
        can_reserve = self._hold(Writer(self._client, dry_run=True), listed.ref, str(service.cluster_ip)) is not None
        if not (can_reserve or has_selector):
            raise Failure(
                "NotRoutable",
                f"{listed.ref} has no selector for a mirror, and its address cannot be reserved. {_TO_RESERVE} "
                "To grant the address although another Service may get it one day, list it with mirror: false.",
            )
        return not can_reserve

    def mirror(self, service: ExposedService) -> Object:
        """The manifest. It has none of the Service's labels, by which monitors and pruning would select it."""
        ref = self.mirror_ref(service.listed)
        spec = {
            **{key: service.spec[key] for key in _COPIED if key in service.spec},
            "ipFamilies": service.spec["ipFamilies"][:1],
            "ports": [{key: port[key] for key in port if key != "nodePort"} for port in service.open_ports],
        }
        metadata = {"name": ref.name, "namespace": ref.namespace, "labels": {_MIRROR_OF: service.listed.ref.name}}
        return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}

    def reserve(self, service: ExposedService, mirror_address: str | None, is_mirrored: bool) -> None:
        """In check mode a new mirror has no address, and the Service's own stands in for it."""
        listed = service.listed
        holder = self.mirror_ref(listed) if mirror_address else listed.ref
        is_new = self._hold(self._writer, holder, mirror_address or str(service.cluster_ip))
        if is_new is not None:
            if is_new:
                self._note_change()
            self._session.plan.add_outcome(is_new, "create", f"the reservation of the address for {listed.ref}")
        elif not is_mirrored or listed.ref.namespace != self._namespace:
            loss = f"the namespace {listed.ref.namespace}" if is_mirrored else "it"
            self._session.warn(
                f"Take {listed.ref} off the list before you delete {loss}, as its address cannot be reserved. "
                + _TO_RESERVE
            )

    def release_all_but(self, granted: Collection[str]) -> None:
        try:
            reserved = self._client.list(_IP_ADDRESS, None, self._mark).objects
        except ApiError as error:
            if error.reason not in ("Forbidden", "NotFound"):
                raise
            return
        for obj in reserved:
            ref = Ref.of(_IP_ADDRESS, obj)
            if ref.name not in granted:
                self._writer.retry_on_conflict(ref, lambda attempt: self._set_mark(attempt, present=False))
                self._note_change()
                self._session.plan.add("delete", f"the reservation of the address {ref.name}")

    def _hold(self, writer: Writer, holder: Ref, address: str) -> bool | None:
        """Whether the reservation is new, or None if there can be none."""

        def hold(attempt: Attempt) -> Object | None:
            parent = dig(attempt.live, "spec", "parentRef") or {}
            if attempt.live and (parent.get("namespace"), parent.get("name")) != (holder.namespace, holder.name):
                raise Failure("Conflict", f"{holder} has lost the address {address} during this run. Run it again.")
            return self._set_mark(attempt, present=True)

        try:
            change = writer.retry_on_conflict(Ref(_IP_ADDRESS, None, address), hold)
        except ApiError as error:
            if error.reason not in ("Forbidden", "NotFound"):
                raise
            return None
        return change.changed if change.after else None

    def _set_mark(self, attempt: Attempt, present: bool) -> Object | None:
        if not attempt.live:
            return None
        metadata = attempt.live["metadata"]
        finalizers = metadata.get("finalizers") or []
        if (self._mark in finalizers) == (self._mark in (metadata.get("labels") or {})) == present:
            return attempt.live
        finalizers = [name for name in finalizers if name != self._mark] + ([self._mark] if present else [])
        return attempt.patch({"metadata": {"labels": {self._mark: "" if present else None}, "finalizers": finalizers}})
