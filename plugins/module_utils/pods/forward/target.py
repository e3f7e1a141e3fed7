"""Resolve a name and a port to the pod and port that a connection should reach at this moment."""

from __future__ import annotations

from dataclasses import dataclass

from ...cluster.session import Session
from ...errors import InvalidArguments
from ...health.check import health_of
from ...kube.objects import POD, SERVICE, Object, Ref, dig, is_terminating, mappings
from ..choose import NoPod, is_serving, no_ready_pod_error, not_found_as_no_pod, pods_for


@dataclass(frozen=True)
class Endpoint:
    """A port of a pod. `spellings` are the number and the name by which a task can ask for this port."""

    pod: Ref
    port: int
    spellings: list[str]

    def __str__(self) -> str:
        return f"port {self.port} of {self.pod}"


def choose_endpoint(session: Session, ref: Ref, port: str | None) -> Endpoint:
    """Return the pod and port to connect to for a pod, workload or Service. Raise NoPod if no pod can serve.

    `port` is a number or a name, and is the Service's port if `ref` is a Service. None means the only TCP port.
    """
    with not_found_as_no_pod():
        found = session.client.get_existing(ref)
        if ref.resource == SERVICE:
            service_port = _port_in(mappings(found["spec"].get("ports")), "port", port, ref)
            port = str(service_port["targetPort"])
        pods = pods_for(session, ref, found)
    running = [pod for pod in pods if dig(pod, "status", "phase") == "Running"]
    if ref.resource == POD and not running:
        raise NoPod("NoReadyPod", f"{ref} is not running: {health_of(found).message.rstrip('.')}.")
    if ref.resource != POD:
        takes_unready = dig(found, "spec", "publishNotReadyAddresses")
        running = [pod for pod in running if is_serving(pod) or (takes_unready and not is_terminating(pod))]
    if not running:
        raise no_ready_pod_error(pods)
    # During a rollout, or behind a wide selector, only some of the pods have a port of that name.
    named = (pod for pod in running if port in [each.get("name") for each in _container_ports(pod)])
    pod = next(named, running[0])
    chosen, declared = Ref.of(POD, pod), _container_ports(pod)
    undeclared = [{"containerPort": int(port)}] if port and port.isdecimal() else []
    own = _port_in([*declared, *undeclared], "containerPort", port, chosen)
    asked, key = (service_port, "port") if ref.resource == SERVICE else (own, "containerPort")
    return Endpoint(chosen, own["containerPort"], [str(asked[name]) for name in (key, "name") if name in asked])


def _container_ports(pod: Object) -> list[Object]:
    sidecars = [each for each in mappings(pod["spec"].get("initContainers")) if each.get("restartPolicy") == "Always"]
    return [port for container in (*pod["spec"]["containers"], *sidecars) for port in mappings(container.get("ports"))]


def _port_in(declared: list[Object], number_key: str, wanted: str | None, owner: Ref) -> Object:
    ports = [port for port in declared if port.get("protocol", "TCP") == "TCP"]
    matching = [port for port in ports if wanted in (None, str(port[number_key]), port.get("name"))]
    if len(matching) == 1 or (matching and wanted):
        return matching[0]
    known = ", ".join(
        f"{port[number_key]} ({port['name']})" if "name" in port else str(port[number_key]) for port in ports
    )
    problem = f"{owner} has no TCP port {wanted}" if wanted else f"Say which port of {owner} to reach"
    raise InvalidArguments(f"{problem}. It declares {known or 'none for TCP'}.")
