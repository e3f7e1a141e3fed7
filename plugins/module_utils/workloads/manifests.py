"""Build the manifests that the options of the `workload` module describe."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Any

from ..clouds.platform import CloudIdentity, LoadBalancer
from ..errors import InvalidArguments
from ..kube.objects import Object, dig
from ..options import string_values

SELECTOR = "windlass.cluster/workload"
IDENTITY = "windlass.cluster/identity"
_ONLY_FOR_DEPLOYMENTS = ("port", "replicas")


def kind_of(params: dict[str, Any]) -> str:
    """Return Deployment, Job or CronJob. Raise InvalidArguments if an option does not fit that kind."""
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
    """Return the pod template of a Deployment, Job or CronJob, or an empty dict if there is none."""
    return dig(dig(workload, "spec", "jobTemplate") or workload, "spec", "template") or {}


@dataclass(frozen=True)
class WorkloadManifests:
    """The manifests of one workload, built from the task's options and its cloud identity, if any."""

    params: dict[str, Any]
    namespace: str
    identity: CloudIdentity | None

    def service_account(self) -> Object:
        """Return the ServiceAccount. The user's annotations override those of the cloud identity."""
        ours = {**self.identity.annotations, IDENTITY: self.identity.principal} if self.identity else {}
        return self._object("v1", "ServiceAccount", {**ours, **self._string_map("service_account_annotations")})

    def workload(self, replicas: int | None) -> Object:
        """Return the Deployment, Job or CronJob. If `replicas` is None, the manifest leaves that field out."""
        kind = kind_of(self.params)
        if kind == "Deployment":
            spec: Object = {"selector": {"matchLabels": self._selector}, "template": self._template({})}
            count = {} if replicas is None else {"replicas": replicas}
            return {**self._object("apps/v1", kind), "spec": {**spec, **count}}
        # A failed Job is not retried, because only the user knows whether that is safe.
        spec = {"backoffLimit": 0, "template": self._template({"restartPolicy": "Never"})}
        if kind == "CronJob":
            spec = {"schedule": self.params["schedule"], "jobTemplate": {"spec": spec}}
        return {**self._object("batch/v1", kind), "spec": spec}

    def service(self, balancer: LoadBalancer) -> Object:
        """Return the Service for `port`. The user's annotations override the load balancer's defaults."""
        port = self.params["port"]
        spec = {
            "type": self.params["service_type"],
            "selector": self._selector,
            "ports": [{"port": port, "targetPort": port, "protocol": "TCP"}],
            **({"loadBalancerClass": balancer.class_name} if balancer.class_name else {}),
        }
        annotations = {**balancer.annotations, **self._string_map("service_annotations")}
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

    def _string_map(self, option: str) -> dict[str, str]:
        return string_values(self.params[option], option)

    def _template(self, settings: Object) -> Object:
        name = self.params["name"]
        # A pod gets its identity when it is created. This annotation makes a new identity replace the pods.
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
            "command": [_escaped(word) for word in _command_arguments(params["command"])],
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
            else {"name": name, "value": _escaped(string_values({name: value}, "env")[name])}
            for name, value in sorted({**ours, **(self.params["env"] or {})}.items())
        ]


def _command_arguments(command: Any) -> list[str]:
    if isinstance(command, str):
        try:
            return shlex.split(command)
        except ValueError as error:
            raise InvalidArguments(f"command: {error}.") from None
    if not (command is None or isinstance(command, list)):
        raise InvalidArguments("command must be text or a list.")
    return list(string_values({str(number): word for number, word in enumerate(command or [], 1)}, "command").values())


def _escaped(text: str) -> str:
    """Escape text for the kubelet, which expands $(NAME) and turns $$ into $."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _replaces_probe(key: str, given: Object) -> bool:
    """Return whether `given` is a probe that replaces the generated one instead of being merged into it.

    A probe can have only one handler, so a probe that brings its own cannot be merged.
    """
    has_handler = bool(given.keys() & {"exec", "grpc", "httpGet", "tcpSocket"})
    return key == "readinessProbe" or (key == "livenessProbe" and has_handler)


def merged_template(ours: Any, theirs: Any, container: str, key: str = "") -> Any:
    """Return the generated pod template `ours` with the user's `pod_template`, `theirs`, merged into it.

    Null removes a field. Containers are merged by name, and environment variables are replaced by name. An item without
    a name gets the name `container`. `key` is the field that is being merged.
    """
    if isinstance(ours, dict) and isinstance(theirs, dict) and not _replaces_probe(key, theirs):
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
