"""The Services to expose: what netbird_expose_services says of each, and what the cluster has."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ... import options
from ...errors import Failure, InvalidArguments
from ...kube.objects import SERVICE, Object, Ref, is_terminating
from ...text import join_some

_OPTIONS: options.Options = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "ports": {"type": "list", "elements": "str"},
    "groups": {"type": "list", "elements": "str"},
    "mirror": {"type": "bool"},
}


@dataclass(frozen=True)
class ListedService:
    """An item of netbird_expose_services, which is known without asking the cluster."""

    ref: Ref
    groups: list[str]
    # Port numbers and names, or None for all of the Service's ports.
    ports: list[str] | None
    mirror: bool | None

    @property
    def name(self) -> str:
        """The Service's name in NetBird: SERVICE.NAMESPACE."""
        return f"{self.ref.name}.{self.ref.namespace}"

    def selects(self, port: Object) -> bool:
        """Return whether the item lists this port of the Service, by number or name, or asks for all ports."""
        return self.ports is None or bool(_names(port) & set(self.ports))


@dataclass(frozen=True)
class ExposedService:
    """A listed Service as the cluster has it. `live` is None if it is gone, and `mirror` is None if it has none."""

    listed: ListedService
    live: Object | None
    mirror: Object | None

    @property
    def spec(self) -> Object:
        """The Service's spec, or {} if the Service is gone or being deleted."""
        return self.live["spec"] if self.live and not is_terminating(self.live) else {}

    @property
    def cluster_ip(self) -> str | None:
        """The Service's own cluster IP, or None if it is gone, headless or of the type ExternalName."""
        address: str = self.spec.get("clusterIP") or "None"
        return None if address == "None" else address

    @property
    def mirror_address(self) -> str | None:
        """The cluster IP of the Service's mirror, or None if it has no mirror."""
        return self.mirror["spec"].get("clusterIP") if self.mirror else None

    def is_reached_at(self, address: str) -> bool:
        """Return whether the address leads to this Service's pods, and is meant to go on doing so.

        That is true of the Service's own address, and of a wanted mirror with the same selector and target ports.
        """

        def targets(ports: list[Object]) -> Object:
            return {f"{port['port']}/{port['protocol']}": port.get("targetPort") for port in ports}

        mirror = self.mirror["spec"] if self.mirror and self.listed.mirror is not False else {}
        old, new = targets(mirror.get("ports") or []), targets(self.open_ports)
        is_faithful = mirror.get("selector") == self.spec.get("selector") and all(
            old[key] == new[key] for key in old.keys() & new
        )
        is_mirrored = mirror and is_faithful and address == self.mirror_address
        return bool(self.cluster_ip and (is_mirrored or address == self.cluster_ip))

    @property
    def open_ports(self) -> list[Object]:
        """The entries of the Service's `spec.ports` that the list selects."""
        return list(filter(self.listed.selects, self.spec.get("ports") or []))

    @property
    def ports(self) -> dict[str, list[int]]:
        """The numbers of the open ports by protocol, in NetBird's spelling."""
        by_protocol: dict[str, list[int]] = {}
        for port in self.open_ports:
            by_protocol.setdefault(port["protocol"].lower(), []).append(port["port"])
        return by_protocol

    def check(self) -> None:
        """Fail unless the Service exists and can be exposed as it is listed."""
        ref, wanted = self.listed.ref, self.listed.ports
        if not self.spec:
            raise Failure("NotFound", f"{ref} does not exist, so it is closed. Create it, or take it off the list.")
        if not self.cluster_ip:
            kind = "only another name" if self.spec["type"] == "ExternalName" else "headless"
            msg = f"{ref} is {kind}, so it has no address to route to."
            raise Failure("NotRoutable", f"{msg} Expose a Service with a cluster IP in its place.")
        if wanted == [] or set(wanted or []).difference(*map(_names, self.spec["ports"])):
            offered = join_some([" or ".join(sorted(_names(port))) for port in self.spec["ports"]], 10)
            raise InvalidArguments(f"ports must name some of those of {ref}, which has {offered}.")
        for port in self.open_ports:
            if port["protocol"] not in ("TCP", "UDP"):
                msg = f"Port {port['port']} of {ref} is {port['protocol']}, for which NetBird has no rule."
                raise Failure("NotRoutable", f"{msg} List the others in ports.")
        if self.listed.mirror and not self.spec.get("selector"):
            raise InvalidArguments(f"{ref} has no selector, so it cannot have a mirror. Leave mirror out.")


def listed_services(items: list[Any], namespace: str, groups: list[str]) -> list[ListedService]:
    """Return the validated items of netbird_expose_services. `namespace` and `groups` are their defaults."""
    services = [
        ListedService(
            Ref(SERVICE, namespace if item["namespace"] is None else item["namespace"], item["name"]),
            groups if item["groups"] is None else item["groups"],
            item["ports"],
            item["mirror"],
        )
        for item in map(_validated, items)
    ]
    if repeated := [name for name, count in Counter(service.name for service in services).items() if count > 1]:
        raise InvalidArguments(f"netbird_expose_services has {join_some(repeated)} more than once.")
    return services


def _validated(item: Any) -> dict[str, Any]:
    if isinstance(item, str):
        namespace, slash, name = item.rpartition("/")
        item = {"name": name, **({"namespace": namespace} if slash else {})}
    if not isinstance(item, dict):
        raise InvalidArguments("Each of netbird_expose_services must be a name, namespace/name or a dict.")
    # YAML reads a list whose last item was deleted as null, and that must not mean all ports or the default groups.
    emptied: Object = {key: [] for key in ("ports", "groups") if key in item and item[key] is None}
    return options.validated("netbird_expose_services", _OPTIONS, {**item, **emptied})


def _names(port: Object) -> set[str]:
    return {str(port["port"]), port.get("name") or str(port["port"])}
