"""The Services that are to be reachable: their addresses and ports, and for whom."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import options
from ..cluster.client import Client
from ..errors import Failure, InvalidArguments
from ..kube.objects import SERVICE, Object, Ref
from ..parallel import in_parallel
from ..text import some

_OPTIONS: options.Options = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "ports": {"type": "list", "elements": "str"},
    "groups": {"type": "list", "elements": "str"},
}


@dataclass(frozen=True)
class ExposedService:
    ref: Ref
    address: str
    # By protocol, in NetBird's spelling.
    ports: dict[str, list[int]]
    groups: list[str]

    @property
    def name(self) -> str:
        return f"{self.ref.name}.{self.ref.namespace}"

    def shown(self) -> Object:
        return {"name": self.ref.name, "namespace": self.ref.namespace, "address": self.address, "ports": self.ports}


def read_services(client: Client, items: list[Any], namespace: str | None, groups: list[str]) -> list[ExposedService]:
    def read(item: dict[str, Any]) -> ExposedService:
        ref = client.ref(SERVICE, namespace if item["namespace"] is None else item["namespace"], item["name"])
        members = groups if item["groups"] is None else item["groups"]
        if not members:
            raise InvalidArguments(f"No group may reach {ref}. Set netbird_expose_groups, or take it off the list.")
        spec = client.get_existing(ref)["spec"]
        if spec.get("clusterIP", "None") == "None":
            kind = "only another name" if spec["type"] == "ExternalName" else "headless"
            msg = f"{ref} is {kind}, so it has no address to route to."
            raise Failure("NotRoutable", f"{msg} Expose a Service with a cluster IP in its place.")
        return ExposedService(ref, spec["clusterIP"], _ports(ref, spec["ports"], item["ports"]), members)

    services = list(in_parallel(read, [_validated(item) for item in items]))
    names = [service.name for service in services]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InvalidArguments(f"netbird_expose_services has {some(repeated)} more than once.")
    return services


def _validated(item: Any) -> dict[str, Any]:
    if isinstance(item, str):
        namespace, slash, name = item.rpartition("/")
        item = {"name": name, **({"namespace": namespace} if slash else {})}
    if not isinstance(item, dict):
        raise InvalidArguments("Each of netbird_expose_services must be a name, namespace/name or a dict.")
    return options.validated("netbird_expose_services", _OPTIONS, item)


def _ports(ref: Ref, offered: list[Object], wanted: list[str] | None) -> dict[str, list[int]]:
    def names(port: Object) -> set[str]:
        return {str(port["port"]), port.get("name") or str(port["port"])}

    unknown = set(wanted or []).difference(*map(names, offered))
    if unknown or wanted == []:
        listed = some([" or ".join(sorted(names(port))) for port in offered], 10)
        raise InvalidArguments(f"ports must name some of those of {ref}, which has {listed}.")
    by_protocol: dict[str, list[int]] = {}
    for port in offered:
        if wanted is None or names(port) & set(wanted):
            if port["protocol"] not in ("TCP", "UDP"):
                msg = f"Port {port['port']} of {ref} is {port['protocol']}, for which NetBird has no rule."
                raise Failure("NotRoutable", f"{msg} List the others in ports.")
            by_protocol.setdefault(port["protocol"].lower(), []).append(port["port"])
    return by_protocol
