"""*Mirrors*: copies of the listed Services, which the role makes so that it controls the addresses that it grants.

They are in no ApplySet, which would need permission to list Secrets and Deployments in every app's namespace.
"""

from __future__ import annotations

from collections.abc import Collection

from ...apply.context import ApplyContext
from ...apply.options import declarative_options
from ...apply.pipeline import Pipeline
from ...cluster.session import Session
from ...kube.objects import SERVICE, Object, Ref, dig, is_terminating, uid_of
from ...manifests.load import Manifest
from ...wait.options import WaitOptions
from ...write.report import Report
from .identity import short_hash
from .reservations import unless_forbidden
from .services import ExposedService, ListedService

_MIRROR_OF = "windlass.cluster/mirror-of"
_OWNER = "windlass.cluster/netbird-expose"
_COPIED_SPEC_FIELDS = (
    "selector",
    "sessionAffinity",
    "sessionAffinityConfig",
    "publishNotReadyAddresses",
    "internalTrafficPolicy",
    "trafficDistribution",
)
_ALLOCATION_ATTEMPTS = 5


def is_mirror(service: ExposedService) -> bool:
    """Return whether the Service is itself a mirror that the role made, under any name."""
    return dig(service.live, "metadata", "labels", _MIRROR_OF) is not None


class Mirrors:
    """The mirror Services that the role makes under one name."""

    def __init__(self, session: Session, name: str, report: Report) -> None:
        self._session = session
        self._name = name
        self._report = report
        self._context = ApplyContext(session, declarative_options(WaitOptions(0, None), wait=False), report)
        self._deleted: set[Ref] = set()

    def ref(self, listed: ListedService) -> Ref:
        """Return the reference to the Service's mirror, which need not exist."""
        name = f"{listed.ref.name[:46]}-netbird-{short_hash(f'{self._name}/{listed.ref.name}')}"
        return Ref(SERVICE, listed.ref.namespace, name)

    def get(self, listed: ListedService) -> Object | None:
        """Return the Service's mirror, or None if it is missing or being deleted."""
        mirror = self._session.client.get(self.ref(listed))
        return None if mirror and is_terminating(mirror) else mirror

    def all_addresses(self, services: list[ExposedService]) -> dict[Ref, list[str]]:
        """Return the addresses of each Service's mirrors, including those that the role made under other names."""
        addresses: dict[Ref, list[str]] = {service.listed.ref: [] for service in services}
        for namespace in {ref.namespace for ref in addresses}:
            for mirror in self._session.client.list(SERVICE, namespace, _MIRROR_OF).objects:
                original = mirror["metadata"]["labels"][_MIRROR_OF]
                if original:
                    addresses.setdefault(Ref(SERVICE, namespace, original), []).append(
                        mirror["spec"].get("clusterIP", "")
                    )
        return addresses

    def apply(self, services: list[ExposedService], taken: Collection[str]) -> dict[str, str | None]:
        """Apply the Services' mirrors, and return their addresses by SERVICE.NAMESPACE.

        In check mode, a new mirror's address is None. Clusters often have the same Service range, so a new mirror is
        made again if its address is `taken` by another network.
        """
        addresses = {service.listed.name: service.mirror_address for service in services}
        for attempts_left in reversed(range(_ALLOCATION_ATTEMPTS)):
            if not services:
                break
            Pipeline(self._context).apply([Manifest("netbird_expose", self._manifest(item)) for item in services])
            written = {change.ref: change.after or {} for change in self._report.changes}
            new = [] if self._session.check_mode else [service for service in services if not service.mirror]
            for service in new:
                addresses[service.listed.name] = written[self.ref(service.listed)]["spec"]["clusterIP"]
            services = [service for service in new if addresses[service.listed.name] in taken and attempts_left]
            for service in services:
                self._delete(written[self.ref(service.listed)])
        return addresses

    def remove_all_but(self, kept: list[ListedService], granted: Collection[str], namespaces: Collection[str]) -> None:
        """Delete the mirrors in these namespaces, except those of the `kept` Services or with a `granted` address.

        A namespace that may not be listed is skipped. An account with permissions only in some namespaces has none in a
        deleted one, and no mirror is left there.
        """
        staying = {*map(self.ref, kept), *self._deleted}
        for namespace in sorted(namespaces):
            listing = unless_forbidden(self._session.client.list, SERVICE, namespace, f"{_OWNER}={self._name}")
            for mirror in listing.objects if listing else []:
                if Ref.of(SERVICE, mirror) not in staying and mirror["spec"].get("clusterIP") not in granted:
                    self._delete(mirror)
                    self._deleted.add(Ref.of(SERVICE, mirror))

    def _delete(self, mirror: Object) -> None:
        ref = Ref.of(SERVICE, mirror)
        self._report.add(self._context.writer.delete(ref, {}, lambda live: uid_of(live) == uid_of(mirror)))

    def _manifest(self, service: ExposedService) -> Object:
        """Return the mirror's manifest, without the Service's labels, by which monitors and pruning would select it."""
        ref = self.ref(service.listed)
        spec = {
            **{key: service.spec[key] for key in _COPIED_SPEC_FIELDS if key in service.spec},
            "ipFamilies": service.spec["ipFamilies"][:1],
            "ports": [{key: port[key] for key in port if key != "nodePort"} for port in service.open_ports],
        }
        labels = {_MIRROR_OF: service.listed.ref.name, _OWNER: self._name}
        metadata = {"name": ref.name, "namespace": ref.namespace, "labels": labels}
        return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
