"""Find Services without endpoints, and the Ingresses and webhooks whose requests to a Service do not arrive."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..health.check import health_of
from ..health.rollouts import counts
from ..health.status import condition
from ..kube.objects import CRD, Object, describe, dig, group_of, is_built_in, is_terminating, mappings, uid_of
from ..kube.selectors import LabelIndex
from ..text import join_some
from .findings import Finding, ProblemAfter, owners_of, uids
from .snapshot import WEBHOOK_KINDS, Snapshot
from .trimming import CERTIFICATE, UPDATED
from .workloads import WorkloadChecks

_SLICES = ("EndpointSlice", "discovery.k8s.io")
_STATEFUL_SETS = ("StatefulSet", "apps")
_SERVICE_LABEL = "kubernetes.io/service-name"
# To the AWS Load Balancer Controller, a backend with this port is the name of an annotation, and not of a Service.
_ACTION_PORT = "use-annotation"
_ISSUER_ANNOTATIONS = ("cert-manager.io/issuer", "cert-manager.io/cluster-issuer", "kubernetes.io/tls-acme")
_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
_WEBHOOK_PORT = 443


@dataclass(frozen=True)
class _SelectedWorkloads:
    """The state of the workloads whose pods a Service selects."""

    is_starting: bool = False
    is_scaled_down: bool = False
    broken: frozenset[str] = frozenset()
    is_empty: bool = True


class ServiceChecks:
    """The checks that follow each Service to its endpoints, and each Ingress and webhook to its Services."""

    def __init__(self, snapshot: Snapshot, after: ProblemAfter, workloads: WorkloadChecks) -> None:
        self._snapshot = snapshot
        self._after = after
        self._workloads = workloads
        self._selected_by = functools.cache(self._select)
        self._unreachable: set[str | None] = set()
        # By namespace and Service, the ports of any endpoints and those of the ready ones.
        self._ports: dict[tuple[str, str], set[tuple[str, str]]] = {}
        self._ready_ports: dict[tuple[str, str], set[tuple[str, str]]] = {}
        for found in snapshot.of_kind(*_SLICES):
            key = found["metadata"]["namespace"], dig(found, "metadata", "labels", _SERVICE_LABEL)
            endpoints, ports = mappings(found.get("endpoints")), list(map(_port_key, mappings(found.get("ports"))))
            if endpoints:
                self._ports.setdefault(key, set()).update(ports)
            if any(dig(endpoint, "conditions", "ready") is not False for endpoint in endpoints):
                self._ready_ports.setdefault(key, set()).update(ports)

    def findings(self) -> Iterator[Finding]:
        """Yield the findings for Services, then for Ingresses, then for webhooks."""
        for service in self._snapshot.not_terminating("Service"):
            health = health_of(service)
            if health.state != "ready":
                created = service["metadata"]["creationTimestamp"]
                yield self._after.if_lasting(Finding(service, health.reason, health.message), created)
            if finding := self._endpoints_finding(service):
                self._unreachable.add(uid_of(service))
                yield finding
        for ingress in self._snapshot.not_terminating("Ingress", "networking.k8s.io"):
            yield from self._backend_findings(ingress)
            yield from self._tls_findings(ingress)
        for obj, title, target, effect in _webhooks(self._snapshot):
            is_in_scope = target and self._snapshot.namespace in (None, target["namespace"])
            if is_in_scope and (finding := self._webhook_finding(obj, title, target)):
                yield replace(finding, message=f"{finding.message}, so {effect}")

    def _endpoints_finding(self, service: Object) -> Finding | None:
        spec, key = service["spec"], _name_key(service)
        selector = spec.get("selector") or {}
        is_only_a_name = spec["type"] == "ExternalName" or (spec.get("clusterIP") == "None" and not selector)
        unserved = [port for port in mappings(spec.get("ports")) if not self._serves(service, port)]
        if is_only_a_name or not self._snapshot.has_read(*_SLICES) or (key in self._ready_ports and not unserved):
            return None
        selected = self._selected(service)
        if selected.is_starting or selected.is_scaled_down:
            return None
        labels = ",".join(f"{name}={value}" for name, value in selector.items())
        if key not in self._ready_ports:
            why = f"no ready pod matches {labels}" if labels else "it has no selector, and no ready EndpointSlice"
            is_note = selected.is_empty and (self._snapshot.lacks_workloads or self._is_from_running_operator(service))
            message = f"it has no endpoints: {why}"
            return Finding(service, "NoEndpoints", message, caused_by=selected.broken, is_note=is_note)
        # A port that only unready pods have comes back with them.
        is_known = all(_port_key(port) in self._ports[key] for port in unserved)
        message = join_some([_why_unserved(port, labels) for port in unserved], 3, "; ")
        return Finding(service, "PortNotFound", message, caused_by=selected.broken if is_known else frozenset())

    def _is_from_running_operator(self, service: Object) -> bool:
        """Return whether the operator of a running app made the Service.

        A database operator makes a Service for the replicas even if there are none.
        """
        owners = mappings(service["metadata"].get("ownerReferences"))
        return any(
            not is_built_in(group_of(owner.get("apiVersion", ""))) and owner["uid"] in self._owners_of_ready_pods
            for owner in owners
        )

    @functools.cached_property
    def _owners_of_ready_pods(self) -> frozenset[str]:
        pods = (pod for pod in self._snapshot.not_terminating("Pod") if condition(pod, "Ready"))
        return uids(owner for pod in pods for owner in owners_of(pod, self._snapshot))

    def _backend_findings(self, ingress: Object) -> Iterator[Finding]:
        spec = ingress.get("spec") or {}
        paths = [path for rule in mappings(spec.get("rules")) for path in mappings(dig(rule, "http", "paths"))]
        backends = [spec.get("defaultBackend"), *(path.get("backend") for path in paths)]
        services = filter(None, (dig(backend, "service") for backend in backends))
        targets = [(found["name"], dig(found, "port", "name") or dig(found, "port", "number")) for found in services]
        namespace, findings = ingress["metadata"]["namespace"], {}
        for name, port in targets:
            if port != _ACTION_PORT and (finding := self._target_finding(ingress, "it", namespace, name, port)):
                findings[finding.message] = finding
        yield from findings.values()

    def _tls_findings(self, ingress: Object) -> Iterator[Finding]:
        metadata = ingress["metadata"]
        # Istio reads the Secret from its gateway's namespace.
        if (dig(ingress, "spec", "ingressClassName") or metadata["annotations"].get(_CLASS_ANNOTATION)) == "istio":
            return
        for name in dict.fromkeys(entry.get("secretName") for entry in mappings(dig(ingress, "spec", "tls"))):
            # Without a name the controller uses its default certificate. Some take NAMESPACE/NAME.
            if not name or "/" in name or not self._snapshot.lacks(metadata["namespace"], name, "Secret"):
                continue
            certificate = self._certificates.get((metadata["namespace"], name))
            finding = Finding(ingress, "SecretNotFound", f"its TLS Secret {name} does not exist")
            if certificate or any(metadata["annotations"].get(key, "false") != "false" for key in _ISSUER_ANNOTATIONS):
                since = dig(certificate, "metadata", "creationTimestamp") or metadata[UPDATED]
                message = f"{finding.message}, and cert-manager has not issued it"
                finding = replace(finding, message=message, caused_by=uids([certificate]))
                finding = self._after.if_lasting(finding, since, metadata["creationTimestamp"])
            yield finding

    def _webhook_finding(self, obj: Object, title: str, target: Object) -> Finding | None:
        finding = self._target_finding(
            obj, title, target["namespace"], target["name"], target.get("port", _WEBHOOK_PORT)
        )
        return finding and replace(finding, joins_cause=bool(finding.caused_by))

    def _target_finding(self, obj: Object, sender: str, namespace: str, name: str, port: int | str) -> Finding | None:
        """Return the finding if the requests that an object sends to a Service's port do not arrive."""
        sends = f"{sender} sends requests to {describe('Service', namespace, name)}"
        if self._snapshot.lacks(namespace, name, "Service"):
            return Finding(obj, "ServiceNotFound", f"{sends}, which does not exist")
        service = self._snapshot.named(namespace, name, "Service")
        if not service or service["spec"]["type"] == "ExternalName":
            return None
        ports = [
            found for found in mappings(service["spec"].get("ports")) if port in (found["port"], found.get("name"))
        ]
        if not ports:
            return Finding(obj, "PortNotFound", f"{sends}, which has no port {port}")
        is_served = any(self._serves(service, found) for found in ports)
        if is_served or not self._snapshot.has_read(*_SLICES):
            return None
        # An app may be scaled down on purpose, with its Ingress. A webhook is called all the same.
        selected = self._selected(service)
        if selected.is_starting or (selected.is_scaled_down and obj["kind"] == "Ingress"):
            return None
        causes = uids([service] if uid_of(service) in self._unreachable or is_terminating(service) else [])
        return Finding(obj, "NoEndpoints", f"{sends}, which has no ready endpoint for port {port}", caused_by=causes)

    def _serves(self, service: Object, port: Object) -> bool:
        return _port_key(port) in self._ready_ports.get(_name_key(service), ())

    def _selected(self, service: Object) -> _SelectedWorkloads:
        selector = frozenset((service["spec"].get("selector") or {}).items())
        is_headless = service["spec"].get("clusterIP") == "None"
        return (
            self._selected_by(service["metadata"]["namespace"], selector, is_headless)
            if selector
            else _SelectedWorkloads()
        )

    def _select(self, namespace: str, selector: frozenset[tuple[str, str]], is_headless: bool) -> _SelectedWorkloads:
        workloads = self._by_pod_labels.select(namespace, {"matchLabels": dict(selector)})
        pod_name = dict(selector).get(_POD_NAME_LABEL, "")
        if not workloads and (owner := self._snapshot.named(namespace, pod_name.rpartition("-")[0], *_STATEFUL_SETS)):
            workloads = [owner]
        # A chart often gives its Jobs the labels of its app. Only a headless Service is likely to be for their pods.
        apps = [obj for obj in workloads if obj["kind"] not in ("Job", "CronJob")]
        is_between_runs = is_headless and any(obj["kind"] == "CronJob" for obj in workloads)
        return _SelectedWorkloads(
            not self._workloads.starting.isdisjoint(uids(workloads)),
            all(counts(obj).desired == 0 for obj in apps) if apps else is_between_runs,
            uids(workloads) & self._workloads.broken,
            is_empty=not apps,
        )

    @functools.cached_property
    def _by_pod_labels(self) -> LabelIndex:
        """An index of workloads by the labels of their template and of their pods, to which controllers add labels."""
        index = LabelIndex()
        holders = [(dig(obj, "spec", "template"), obj) for obj in self._workloads.top if obj["kind"] != "Pod"]
        cron_jobs = self._snapshot.not_terminating("CronJob", "batch")
        holders += [(dig(obj, "spec", "jobTemplate", "spec", "template"), obj) for obj in cron_jobs]
        holders += [(pod, self._workloads.workload_of(pod)) for pod in self._snapshot.not_terminating("Pod")]
        for holder, workload in holders:
            if health_of(workload).reason not in ("Complete", "Succeeded"):
                index.add(workload["metadata"]["namespace"], dig(holder, "metadata", "labels") or {}, workload)
        return index

    @functools.cached_property
    def _certificates(self) -> dict[tuple[str, str], Object]:
        group, kind = CERTIFICATE
        found = self._snapshot.not_terminating(kind, group)
        return {(obj["metadata"]["namespace"], str(dig(obj, "spec", "secretName"))): obj for obj in found}


def _webhooks(snapshot: Snapshot) -> Iterator[tuple[Object, str, Object, str]]:
    """Yield each webhook's object, its title, its Service unless it has a URL, and the effect of its being down."""
    for kind in WEBHOOK_KINDS:
        for obj in snapshot.not_terminating(kind, "admissionregistration.k8s.io"):
            for webhook in mappings(obj.get("webhooks")):
                is_ignored = webhook.get("failurePolicy") == "Ignore"
                effect = "it is skipped (failurePolicy: Ignore)" if is_ignored else "what it matches is refused"
                yield obj, f"webhook {webhook['name']}", dig(webhook, "clientConfig", "service"), effect
    for crd in snapshot.not_terminating(CRD, "apiextensions.k8s.io"):
        target = dig(crd, "spec", "conversion", "webhook", "clientConfig", "service")
        yield crd, "its conversion webhook", target, "its objects cannot be converted between versions"


def _name_key(service: Object) -> tuple[str, str]:
    return service["metadata"]["namespace"], service["metadata"]["name"]


def _port_key(port: Object) -> tuple[str, str]:
    """Return the name and protocol, by which kube-proxy matches a Service's port to an EndpointSlice's."""
    return port.get("name") or "", port.get("protocol") or "TCP"


def _why_unserved(port: Object, labels: str) -> str:
    name, protocol = _port_key(port)
    if labels:
        why = f"no ready pod that matches {labels} has a {protocol} port {port.get('targetPort', port['port'])}"
    else:
        title = f"named {name}" if name else "without a name"
        why = f"no EndpointSlice with a ready endpoint has a {protocol} port {title}"
    return f"its port {port['port']} reaches nothing: {why}"
