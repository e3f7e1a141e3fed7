"""Health rules for the operators that depart from the conventions, taken from their API documents."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from ..kube.objects import Object, dig, group_and_kind, mappings
from .status import HealthStatus, State, condition, count, from_condition, progressing, ready, staleness
from .words import Role


@dataclass(frozen=True)
class Operator:
    """The ways in which one operator's status departs from the conventions. The defaults mean that it follows them."""

    # Conditions that arrive one by one, and must all be there.
    required: tuple[str, ...] = ()
    roles: Mapping[str, Role] = field(default_factory=dict)
    terminal_reasons: tuple[str, ...] = ()
    # Objects in the status that have conditions of their own.
    more_conditions: tuple[str, ...] = ()
    # Further status fields that hold a phase, and the states of unusual phases, in lower case. None gives no signal.
    phase_fields: tuple[str, ...] = ()
    phases: Mapping[str, State | None] = field(default_factory=dict)
    check: Callable[[Object], Iterator[HealthStatus]] = lambda _obj: iter(())


def _subscription(obj: Object) -> Iterator[HealthStatus]:
    """Yield the health of an OLM Subscription.

    Leaving an upgrade unapproved is how an operator is pinned to a version, so that counts as ready.
    """
    installed, latest, state = (dig(obj, "status", key) for key in ("installedCSV", "currentCSV", "state"))
    pending = condition(obj, "InstallPlanPending")
    awaits_approval = dig(pending, "reason") == "RequiresApproval"
    if installed and awaits_approval:
        yield ready(f"{installed} is installed, and an upgrade awaits manual approval")
    elif pending:
        step = "awaits approval" if awaits_approval else "has not finished"
        yield progressing("Pending", f"the InstallPlan for {latest} {step}")
    elif not installed:
        yield progressing("Pending", "no ClusterServiceVersion is installed yet")
    elif installed != (latest or installed) or state != "AtLatestKnown":
        yield progressing("Updating", f"{installed} is installed, and status.state is {state}")


def _operator_group(obj: Object) -> Iterator[HealthStatus]:
    if dig(obj, "status", "lastUpdated") or dig(obj, "status", "namespaces"):
        yield ready("its namespaces are resolved")


def _rollout(obj: Object) -> Iterator[HealthStatus]:
    referenced = dig(obj, "metadata", "annotations", "rollout.argoproj.io/workload-generation")
    if referenced and referenced != dig(obj, "status", "workloadObservedGeneration"):
        yield progressing("StaleStatus", "its controller has not seen the referenced workload's latest generation")


def _elasticsearch(obj: Object) -> Iterator[HealthStatus]:
    wanted = sum(count(nodes, "count") for nodes in mappings(dig(obj, "spec", "nodeSets")))
    if count(obj, "status", "availableNodes") < wanted:
        yield progressing("Unavailable", f"{count(obj, 'status', 'availableNodes')} of {wanted} nodes available")


def _crunchy_postgres(obj: Object) -> Iterator[HealthStatus]:
    """Judge a PostgresCluster by its instance sets, since its conditions are only about backups and the proxy."""
    sets = mappings(dig(obj, "status", "instances"))
    wanted = sum(count(one, "replicas", default=1) for one in mappings(dig(obj, "spec", "instances")))
    wanted = max(wanted, sum(count(one, "replicas") for one in sets), 1)
    have = sum(min(count(one, "readyReplicas"), count(one, "updatedReplicas")) for one in sets)
    words = f"{have} of {wanted} instances are updated and ready"
    yield ready(words) if have >= wanted else progressing("Unavailable", words)


def _innodb_cluster(obj: Object) -> Iterator[HealthStatus]:
    """Count an InnoDBCluster's online instances, since it is ONLINE once the members that have joined so far are."""
    have, wanted = count(obj, "status", "cluster", "onlineInstances"), count(obj, "spec", "instances")
    if have < wanted:
        yield progressing("Unavailable", f"{have} of {wanted} instances are online")


def _observed(obj: Object) -> Iterator[HealthStatus]:
    if count(obj, "status", "observedGeneration"):
        yield ready("its controller has reconciled it")


def _collector(obj: Object) -> Iterator[HealthStatus]:
    if dig(obj, "spec", "mode") == "sidecar":
        yield ready("it is a sidecar, with no pods of its own")
    elif tally := re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(dig(obj, "status", "scale", "statusReplicas"))):
        is_whole = int(tally[1]) == int(tally[2]) and (int(tally[1]) > 0 or not count(obj, "spec", "replicas"))
        yield HealthStatus("ready" if is_whole else "progressing", "Replicas", f"{tally[0]} replicas are ready")


def _kafka_node_pool(obj: Object) -> Iterator[HealthStatus]:
    if count(obj, "status", "replicas", default=-1) == count(obj, "spec", "replicas"):
        yield ready("its nodes are assigned; the Kafka tells whether they are ready")


def _kafka_connector(obj: Object) -> Iterator[HealthStatus]:
    for task in mappings(dig(obj, "status", "connectorStatus", "tasks")):
        if task.get("state") != "RUNNING":
            yield progressing("NotReady", f"its task {task.get('id')} is {task.get('state')}")


def _gatekeeper(obj: Object) -> Iterator[HealthStatus]:
    is_constraint = group_and_kind(obj)[0].startswith("constraints.")
    if dig(obj, "status", "created") is False:
        yield progressing("Pending", "its CRD has not been created")
    elif dig(obj, "status", "created"):
        yield ready("its CRD has been created")
    for pod in mappings(dig(obj, "status", "byPod")):
        if errors := mappings(pod.get("errors")):
            yield progressing("NotReady", f"{pod.get('id')} reports: {errors[0].get('message')}")
        elif is_constraint and not pod.get("enforced"):
            yield progressing("Pending", f"{pod.get('id')} does not enforce it yet")
        else:
            yield staleness(obj, pod) or ready("Gatekeeper has loaded it")


def _istio(obj: Object) -> Iterator[HealthStatus]:
    for message in mappings(dig(obj, "status", "validationMessages")):
        if message.get("level") == "ERROR":
            yield progressing("NotReady", f"Istio's analysis reports {dig(message, 'type', 'code') or 'an error'}")


def _longhorn_volume(obj: Object) -> Iterator[HealthStatus]:
    """Judge a Longhorn Volume by its robustness, which is unknown whenever a sound volume is detached."""
    state, robustness = dig(obj, "status", "state"), dig(obj, "status", "robustness")
    if robustness == "faulted":
        yield HealthStatus("failed", "Failed", "status.robustness is faulted")
    elif state == "attached" and robustness != "healthy":
        yield progressing("NotReady", f"status.robustness is {robustness}")


def _azure(obj: Object) -> Iterator[HealthStatus]:
    """Yield a failure if Ready is False with severity Error. Azure's operator retries only after a Warning."""
    found = condition(obj, "Ready", "False")
    if found and found.get("severity") == "Error" and not staleness(obj, found):
        yield from_condition("failed", found)


def _route(obj: Object) -> Iterator[HealthStatus]:
    """Yield a signal for each parent of a route that has not answered.

    A parent that does not exist, or has no controller, never gets an entry in the status.
    """
    own_namespace = dig(obj, "metadata", "namespace")

    def is_answer(answer: Object | None, parent: Object) -> bool:
        # An answer without a section or a port is for the whole Gateway.
        defaults = {"name": None, "namespace": own_namespace, "kind": "Gateway"}
        is_same = all(
            (dig(answer, key) or default) == (parent.get(key) or default) for key, default in defaults.items()
        )
        parts = [(dig(answer, key), parent.get(key)) for key in ("sectionName", "port")]
        return is_same and all(None in pair or pair[0] == pair[1] for pair in parts)

    answers = [entry.get("parentRef") for entry in mappings(dig(obj, "status", "parents"))]
    for parent in mappings(dig(obj, "spec", "parentRefs")):
        if not any(is_answer(answer, parent) for answer in answers):
            yield progressing("Pending", f"its parent {parent.get('name')} has not answered")


def _k8ssandra(obj: Object) -> Iterator[HealthStatus]:
    """Judge a K8ssandraCluster by each datacenter's status. Its own condition says only that all were ready once."""
    found = dig(obj, "status", "datacenters")
    for name, datacenter in found.items() if isinstance(found, dict) else ():
        cassandra = {"status": dig(datacenter, "cassandra")}
        if condition(cassandra, "Ready") and dig(cassandra, "status", "cassandraOperatorProgress") == "Ready":
            yield ready("its datacenters are ready")
        else:
            yield progressing("NotReady", f"its datacenter {name} is not ready")


def _chaos(obj: Object) -> Iterator[HealthStatus]:
    """Judge a Chaos Mesh experiment: ready while its faults are injected, and once they are removed at its end."""
    goal = "AllRecovered" if dig(obj, "status", "experiment", "desiredPhase") == "Stop" else "AllInjected"
    yield ready(f"{goal} is True") if condition(obj, goal) else progressing("Pending", f"{goal} is not True yet")


def _helm_chart(obj: Object) -> Iterator[HealthStatus]:
    if job := dig(obj, "status", "jobName"):
        yield HealthStatus("unknown", "NoSignal", f"its status does not show success; wait for the Job {job} instead")


def _neutral(names: str) -> dict[str, Role]:
    return dict.fromkeys(names.split(), "neutral")


_CONVENTIONAL = Operator()
# Crossplane's managed resources, composites and claims are in any group. They are Synced long before they are Ready.
_CROSSPLANE = Operator(required=("Ready",), roles={"LastAsyncOperation": "good"})
_CROSSPLANE_FIELDS = ("forProvider", "compositionRef", "crossplane")

# By "group/Kind". The first match counts.
_OPERATORS = {
    r"operators\.coreos\.com/Subscription": Operator(
        roles={"InstallPlanPending": "neutral", "InstallPlanFailed": "terminal", "BundleUnpackFailed": "terminal"},
        phases={"atlatestknown": "ready", "upgradepending": None, "upgradefailed": "failed"},
        check=_subscription,
    ),
    r"operators\.coreos\.com/ClusterServiceVersion": Operator(phases={"installready": "progressing"}),
    r"operators\.coreos\.com/CatalogSource": Operator(phase_fields=("connectionState.lastObservedState",)),
    r"operators\.coreos\.com/OperatorGroup": Operator(
        roles={"MultipleOperatorGroup": "bad", "OperatorGroupServiceAccount": "bad"}, check=_operator_group
    ),
    r"olm\.operatorframework\.io/.*": Operator(terminal_reasons=("Blocked", "InvalidConfiguration")),
    r"cert-manager\.io/CertificateRequest": Operator(terminal_reasons=("Failed", "Denied")),
    r"acme\.cert-manager\.io/.*": Operator(phases={"ready": "progressing", "expired": "failed"}),
    r"argoproj\.io/Application": Operator(phase_fields=("operationState.phase",), phases={"running": "progressing"}),
    r"argoproj\.io/Rollout": Operator(check=_rollout),
    r"pkg\.crossplane\.io/(Provider|Configuration|Function)": Operator(required=("Installed", "Healthy")),
    r"([\w-]+\.)*(crossplane|upbound)\.io/(?!\w*(Revision|Definition|Composition|Config(Usage)?)$).*": _CROSSPLANE,
    r"cluster\.x-k8s\.io/Cluster": Operator(required=("Ready or Available",), more_conditions=("v1beta2",)),
    r"cluster\.x-k8s\.io/Machine(Pool)?": Operator(phases={"provisioned": "progressing"}, more_conditions=("v1beta2",)),
    r"(\w+\.)?cluster\.x-k8s\.io/.*": Operator(roles={"RemediationAllowed": "good"}, more_conditions=("v1beta2",)),
    r"monitoring\.coreos\.com/(Prometheus|PrometheusAgent|Alertmanager|ThanosRuler)": Operator(required=("Available",)),
    r"opentelemetry\.io/OpenTelemetryCollector": Operator(check=_collector),
    r"kafka\.strimzi\.io/KafkaNodePool": Operator(check=_kafka_node_pool),
    r"kafka\.strimzi\.io/KafkaConnector": Operator(
        phase_fields=("connectorStatus.connector.state",), phases={"failed": "progressing"}, check=_kafka_connector
    ),
    r"kafka\.strimzi\.io/KafkaRebalance": Operator(roles={"ProposalReady": "bad"}),
    r"postgres-operator\.crunchydata\.com/PostgresCluster": Operator(check=_crunchy_postgres),
    # These three leave the conditions of earlier phases True.
    r"(pxc|psmdb)\.percona\.com/.*": Operator(roles=_neutral("initializing Initializing error Error stopping paused")),
    r"ceph\.rook\.io/CephCluster": Operator(roles=_neutral("Progressing")),
    r"apps\.emqx\.io/EMQX": Operator(
        required=("Ready",), roles=_neutral("CoreNodesProgressing ReplicantNodesProgressing")
    ),
    # This operator retries within seconds of the phase Failed.
    r"mongodbcommunity\.mongodb\.com/MongoDBCommunity": Operator(phases={"failed": "progressing"}),
    r"mysql\.oracle\.com/InnoDBCluster": Operator(check=_innodb_cluster),
    r"rabbitmq\.com/RabbitmqCluster": Operator(required=("AllReplicasReady", "ClusterAvailable")),
    r"elasticsearch\.k8s\.elastic\.co/Elasticsearch": Operator(check=_elasticsearch),
    r"longhorn\.io/Volume": Operator(phases={"detached": "ready"}, check=_longhorn_volume),
    r"keda\.sh/Scaled\w+": Operator(required=("Ready",)),
    r"serving\.kserve\.io/InferenceService": Operator(
        required=("Ready",), phase_fields=("modelStatus.transitionStatus",), phases={"invalidspec": "failed"}
    ),
    r"policies\.kyverno\.io/.*": Operator(more_conditions=("conditionStatus",)),
    r"\w+\.gatekeeper\.sh/.*": Operator(check=_gatekeeper),
    r"(networking|security|telemetry)\.istio\.io/.*": Operator(check=_istio),
    r"gateway\.networking\.k8s\.io/Gateway": Operator(required=("Accepted", "Programmed")),
    r"gateway\.networking\.k8s\.io/\w+Route": Operator(check=_route),
    r"k8s\.keycloak\.org/KeycloakRealmImport": Operator(required=("Done",)),
    r"sparkoperator\.k8s\.io/SparkApplication": Operator(phase_fields=("applicationState.state",)),
    r"sparkoperator\.k8s\.io/ScheduledSparkApplication": Operator(
        phase_fields=("scheduleState",), phases={"scheduled": "ready"}
    ),
    r"flink\.apache\.org/Flink(Deployment|SessionJob)": Operator(
        phase_fields=("lifecycleState", "jobStatus.state"),
        phases={"created": "progressing", "deployed": "progressing", "running": "ready", "rolledback": "failed"},
    ),
    r"ray\.io/RayJob": Operator(phase_fields=("jobDeploymentStatus",)),
    r"operator\.openshift\.io/IngressController": Operator(
        required=("Available",), roles=_neutral("DNSReady LoadBalancerReady")
    ),
    r"hive\.openshift\.io/ClusterDeployment": Operator(roles={"ProvisionStopped": "terminal"}),
    r"cluster\.open-cluster-management\.io/ManagedCluster": Operator(required=("ManagedClusterConditionAvailable",)),
    r"work\.open-cluster-management\.io/ManifestWork": Operator(required=("Applied", "Available")),
    r"policy\.open-cluster-management\.io/\w*Policy": Operator(phase_fields=("compliant",)),
    r"\w+\.services\.k8s\.aws/(?!AdoptedResource|FieldExport).*": Operator(
        required=("ACK.ResourceSynced or Ready",), roles={"ACK.Terminal": "terminal"}
    ),
    r"elbv2\.k8s\.aws/TargetGroupBinding": Operator(check=_observed),
    r"\w+\.azure\.com/.*": Operator(check=_azure),
    r"\w+\.gardener\.cloud/.*": Operator(
        phase_fields=("lastOperation.state",), phases={"error": "progressing", "aborted": "progressing"}
    ),
    r"k8ssandra\.io/K8ssandraCluster": Operator(required=("CassandraInitialized",), check=_k8ssandra),
    r"chaos-mesh\.org/\w+Chaos": Operator(roles=_neutral("AllInjected"), check=_chaos),
    r"scheduling\.volcano\.sh/Queue": Operator(phases={"open": "ready", "closed": "suspended"}),
    r"trident\.netapp\.io/TridentBackendConfig": Operator(
        phase_fields=("lastOperationStatus",), phases={"failed": "progressing"}
    ),
    # Rancher sets Waiting and Pending to True when those steps are over.
    r"(management|provisioning)\.cattle\.io/Cluster": Operator(
        required=("Ready",), roles={"Waiting": "step", "Pending": "step", "Updated": "step"}
    ),
    r"helm\.cattle\.io/HelmChart": Operator(check=_helm_chart),
}

# By group, the kinds that are only configuration for something else to read. They need no status to be ready.
_CONFIGURATION = {
    r"monitoring\.coreos\.com": r"\w+Monitor|PrometheusRule|Probe|\w+Config",
    r"operator\.victoriametrics\.com": r"VM(\w+Scrape|Rule|Probe|User|\w+Config)",
    r"opentelemetry\.io": "Instrumentation",
    r"traefik\.io|traefik\.containo\.us|metallb\.io|(crd\.)?projectcalico\.org": r"\w+",
    r"(networking|security|telemetry|extensions)\.istio\.io": r"\w+",
    r"cilium\.io": r"\w+(Policy|Config|Pool|Group|Advertisement)",
    r"gateway\.networking\.k8s\.io": "ReferenceGrant",
    r"projectcontour\.io": "TLSCertificateDelegation",
    r"configuration\.konghq\.com": "Kong(Cluster)?Plugin|KongIngress",
    r"argoproj\.io": r"AppProject|CronWorkflow|WorkflowEventBinding|\w+Template",
    r"notification\.toolkit\.fluxcd\.io": "Alert|Provider",
    r"generators\.external-secrets\.io": r"\w+",
    r"([\w-]+\.)*(crossplane|upbound)\.io": r"Composition(Revision)?|\w*Config(Usage)?",
    r"(\w+\.)?cluster\.x-k8s\.io": r"\w+(Template|Identity)",
    r"postgresql\.cnpg\.io": r"ScheduledBackup|Pooler|\w*ImageCatalog",
    r"(group)?snapshot\.storage\.k8s\.io": r"\w+Class",
    r"velero\.io": "VolumeSnapshotLocation",
    r"longhorn\.io": "RecurringJob|Setting",
    r"kueue\.x-k8s\.io": "ResourceFlavor|WorkloadPriorityClass",
    r"keda\.sh": r"\w*TriggerAuthentication",
    r"serving\.kserve\.io": r"\w*ServingRuntime|ClusterStorageContainer",
    r"(triggers\.)?tekton\.dev": r"(Cluster)?Task|Pipeline|StepAction|\w*Trigger(Binding|Template)?",
    r"kyverno\.io": r"PolicyException|\w*CleanupPolicy",
    r"config\.gatekeeper\.sh": "Config",
    r"flagger\.app": "MetricTemplate|AlertProvider",
    r"machineconfiguration\.openshift\.io": "MachineConfig",
    r"security\.openshift\.io": "SecurityContextConstraints",
    r"cloud\.google\.com|networking\.gke\.io": "(Backend|Frontend)Config",
    r"k8s\.cni\.cncf\.io": "NetworkAttachmentDefinition",
    r"helm\.cattle\.io": "HelmChartConfig",
}


def operator_of(obj: Object) -> Operator:
    """Return the rules of the object's operator, or the conventional rules if it has none of its own."""
    if any(dig(obj, "spec", key) is not None for key in _CROSSPLANE_FIELDS):
        return _CROSSPLANE
    return _by_name("/".join(group_and_kind(obj)))


@functools.lru_cache(maxsize=512)
def _by_name(name: str) -> Operator:
    return next((operator for pattern, operator in _OPERATORS.items() if re.fullmatch(pattern, name)), _CONVENTIONAL)


def is_configuration(obj: Object) -> bool:
    """Return whether the object is only configuration, and so is ready without any status."""
    group, kind = group_and_kind(obj)
    if kind == "HelmRepository":
        return bool(dig(obj, "spec", "type") == "oci")
    return any(re.fullmatch(groups, group) and re.fullmatch(kinds, kind) for groups, kinds in _CONFIGURATION.items())
