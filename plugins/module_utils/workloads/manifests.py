"""The manifests that a workload's options stand for."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Any

from ..clouds.platform import CloudIdentity, LoadBalancer
from ..errors import InvalidArguments
from ..kube.objects import Object, dig
from ..options import strings

SELECTOR = "windlass.cluster/workload"
IDENTITY = "windlass.cluster/identity"
_ONLY_FOR_DEPLOYMENTS = ("port", "replicas")


def kind_of(params: dict[str, Any]) -> str:
    kind = params["kind"] or ("Deployment" if params["schedule"] is None else "Job")
    if kind == "Deployment":
        if params["schedule"] is not None:
            raise InvalidArguments("schedule is for kind Job.")
        if params["port"] is None and (params["service_type"] != "ClusterIP" or params["service_annotations"]):
            raise InvalidArguments("service_type and service_annotations need port.")
        return kind
    if misplaced := [name for name in _ONLY_FOR_DEPLOYMENTS if params[name] is not None]:
        raise InvalidArguments(f"{misplaced[0]} is for kind Deployment.")
    return "Job" if params["schedule"] is None else "CronJob"


def pod_template_in(workload: Object | None) -> Object:
    return dig(dig(workload, "spec", "jobTemplate") or workload, "spec", "template") or {}


@dataclass(frozen=True)
class WorkloadManifests:
    params: dict[str, Any]
    namespace: str
    identity: CloudIdentity | None

    def service_account(self) -> Object:
        ours = {**self.identity.annotations, IDENTITY: self.identity.principal} if self.identity else {}
        return self._object("v1", "ServiceAccount", {**ours, **self._given("service_account_annotations")})

    def workload(self, replicas: int | None) -> Object:
        kind = kind_of(self.params)
        if kind == "Deployment":
            spec: Object = {"selector": {"matchLabels": self._selector}, "template": self._template({})}
            count = {} if replicas is None else {"replicas": replicas}
            return {**self._object("apps/v1", kind), "spec": {**spec, **count}}
        # Whether a failed run is safe to repeat is not for us to guess.
        spec = {"backoffLimit": 0, "template": self._template({"restartPolicy": "Never"})}
        if kind == "CronJob":
            spec = {"schedule": self.params["schedule"], "jobTemplate": {"spec": spec}}
        return {**self._object("batch/v1", kind), "spec": spec}

    def service(self, balancer: LoadBalancer) -> Object:
        port = self.params["port"]
        spec = {
            "type": self.params["service_type"],
            "selector": self._selector,
            "ports": [{"port": port, "targetPort": port, "protocol": "TCP"}],
            **({"loadBalancerClass": balancer.class_name} if balancer.class_name else {}),
        }
        annotations = {**balancer.annotations, **self._given("service_annotations")}
        return {**self._object("v1", "Service", annotations), "spec": spec}

    @property
    def _selector(self) -> dict[str, str]:
        return {SELECTOR: self.params["name"]}

    @property
    def _labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.params["name"], **self._selector}

    def _object(self, api_version: str, kind: str, annotations: dict[str, str] | None = None) -> Object:
        metadata = {"name": self.params["name"], "namespace": self.namespace, "labels": self._labels}
        if annotations:
            metadata["annotations"] = annotations
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata}

    def _given(self, option: str) -> dict[str, str]:
        return strings(self.params[option], option)

    def _template(self, settings: Object) -> Object:
        name = self.params["name"]
        # Pods get their identity when they are made, so a new one must replace them.
        annotated = {"annotations": {IDENTITY: self.identity.principal}} if self.identity else {}
        if self.identity and self.identity.node_selector:
            settings = {**settings, "nodeSelector": self.identity.node_selector}
        own = {
            "metadata": {"labels": self._labels, **annotated},
            "spec": {"serviceAccountName": name, "containers": [self._container()], **settings},
        }
        template: Object = merged_template(own, self.params["pod_template"] or {}, name)
        if self.identity and dig(template, "spec", "serviceAccountName") != name:
            raise InvalidArguments(f"identity is for the ServiceAccount {name}, and pod_template names another.")
        return template

    def _container(self) -> Object:
        params, port = self.params, self.params["port"]
        container = {
            "name": params["name"],
            "image": params["image"],
            "command": [_escaped(word) for word in _words(params["command"])],
            "env": self._variables(),
            "resources": params["resources"],
            "ports": port and [{"containerPort": port, "protocol": "TCP"}],
            "readinessProbe": port and {"tcpSocket": {"port": port}, "periodSeconds": 2},
        }
        return {key: value for key, value in container.items() if value}

    def _variables(self) -> list[Object]:
        ours = {
            **({"PORT": self.params["port"]} if self.params["port"] else {}),
            **(self.identity.variables if self.identity else {}),
        }
        # Sorted, so that reordering the option does not replace the pods.
        return [
            {"name": name, "valueFrom": value}
            if isinstance(value, dict)
            else {"name": name, "value": _escaped(strings({name: value}, "env")[name])}
            for name, value in sorted({**ours, **(self.params["env"] or {})}.items())
        ]


def _words(command: Any) -> list[str]:
    if isinstance(command, str):
        try:
            return shlex.split(command)
        except ValueError as error:
            raise InvalidArguments(f"command: {error}.") from None
    if not (command is None or isinstance(command, list)):
        raise InvalidArguments("command must be text or a list.")
    return list(strings({str(number): word for number, word in enumerate(command or [], 1)}, "command").values())


def _escaped(text: str) -> str:
    """The text, escaped for the kubelet, which expands $(NAME) and turns $$ into $."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _is_whole_probe(key: str, given: Object) -> bool:
    """A probe has one handler, so one that brings its own cannot be merged with ours."""
    has_handler = bool(given.keys() & {"exec", "grpc", "httpGet", "tcpSocket"})
    return key == "readinessProbe" or (key == "livenessProbe" and has_handler)


def merged_template(ours: Any, theirs: Any, container: str, key: str = "") -> Any:
    """Ours with `pod_template` over it. Null removes, containers merge by name, variables are replaced by name."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and not _is_whole_probe(key, theirs):
        merged = {name: merged_template(ours.get(name), value, container, name) for name, value in theirs.items()}
        return {name: value for name, value in {**ours, **merged}.items() if value is not None}
    if key not in ("containers", "env") or not ours or not isinstance(theirs, list):
        return theirs
    items = {item["name"]: item for item in ours}
    for item in theirs:
        if not isinstance(item, dict):
            raise InvalidArguments(f"pod_template: each of {key} must be a dict.")
        name = str(item.get("name", container))
        items[name] = item if key == "env" else merged_template(items.get(name), item, container)
    return list(items.values())
