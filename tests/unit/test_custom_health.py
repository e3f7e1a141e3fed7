"""Model-labelled objects, written from each operator's API types."""

import time
from functools import partial

import pytest

from plugins.module_utils.health.check import health_of


def conditions(text, **extra):
    """From a text such as "Ready=False:Reason Synced", where a type alone is True."""
    parts = [(word if "=" in word else f"{word}=True").replace("=", ":").split(":") for word in text.split()]
    return [{**dict(zip(("type", "status", "reason"), part)), **extra} for part in parts]


def case(expected, text="", /, *, spec=None, annotations=None, **status):
    status = {"conditions": conditions(text), **status} if text else status
    return expected, {"metadata": {"generation": 2, "annotations": annotations}, "spec": spec or {}, "status": status}


ready, busy, failed, held, unknown = (
    partial(case, state) for state in ("ready", "progressing", "failed", "suspended", "unknown")
)


def each(*texts):
    return [{"conditions": conditions(text)} for text in texts]


def pods(total, ready, updated):
    return {"replicas": total, "readyReplicas": ready, "updatedReplicas": updated}


THREE = {"replicas": 3}
LATEST = {"state": "AtLatestKnown", "currentCSV": "db.v2", "installedCSV": "db.v2"}
UPGRADE = {"state": "UpgradePending", "currentCSV": "db.v2", "installedCSV": "db.v1"}
UNAPPROVED = "InstallPlanPending=True:RequiresApproval"
SHOOT = "APIServerAvailable ControlPlaneHealthy SystemComponentsHealthy"
JOINED = "HubAcceptedManagedCluster ManagedClusterJoined"
MACHINES = "Available MachinesReady Paused=False Deleting=False"
PRIMARY = {"instances": [{"name": "a", "replicas": 2}]}
HTTP, HTTPS = ({"name": "a", "sectionName": section} for section in ("http", "https"))
ANSWER = {"parentRef": {"name": "a"}, "conditions": conditions("Accepted")}


def datacenter(text, progress):
    return {"cassandra": {"conditions": conditions(text), "cassandraOperatorProgress": progress}}


def at(day, text):
    return conditions(text, lastTransitionTime=f"2025-01-0{day}T00:00:00Z")


CASES = {
    "example.com/Widget": [
        ready("Ready Active=False NoErrors"),
        ready("Available Progressing=True:NewReplicaSetAvailable", observedGeneration="7bcdbf7bd9"),
        ready("ready=true"),
        ready("Available BackupReady=False:Disabled UpgradeAvailable=False"),
        ready("Ready", phase="Custom", backupStatus="Failed"),
        ready(phase="Running", lastBackupStatus="Failed"),
        ready(widgetState="HEALTHY"),
        ready(status="All components are ready"),
        ready(readyToUse=True),
        ready(desiredReplicas=2, readyReplicas=2),
        ready(phase="Running", spec={"version": "1.31"}, version="v1.31.4"),
        ready(spec={**THREE, "updateStrategy": {"rollingUpdate": {"partition": 2}}}, **pods(3, 3, 1)),
        ready(conditions={"ready": {"type": "Ready", "status": True}}),
        ready(conditions=[*at(2, "Ready"), *at(1, "Ready=False")]),
        ready(conditions=[*at(3, "Ready"), *at(2, "Error"), *at(1, "Ready")]),
        busy(conditions=[*at(2, "Ready=False"), *at(1, "Ready")]),
        busy("Ready=False"),
        busy("Ready", observedGeneration="1"),
        busy("Ready", lastReconciledGeneration=1),
        busy(conditions=conditions("Ready", observedGeneration=1)),
        busy("Ready Reconciling"),
        busy("Ready Synced=False"),
        busy("Ready Available=False"),
        busy("Available Progressing=True:NotAvailable"),
        busy("Ready", phase="Upgrading"),
        busy("Ready", spec=THREE, readyReplicas=2),
        busy("NotReady"),
        busy("Accepted", phase="CreateFailed"),
        busy("Synced", state="Not Ready"),
        busy(phase="Running", spec=THREE, replicas=3, updatedReplicas=3),
        busy(phase="Running", proxy={"status": "initializing"}),
        busy(phase="Running", error="no quorum"),
        ready(phase="Running", error="None"),
        ready(phase="Steady"),
        ready(state="Exists"),
        ready("Ready example.com/pods-progressing=True:PodsAvailable"),
        ready(phase="Running", components=[{}, {"status": "Finished"}]),
        busy(phase="Running", componentsStatus=[{}, {"status": "Upgrading"}]),
        unknown(components=[{"status": "Ready"}]),
        busy("Ready Progressing=True:WaitingUntilAvailable"),
        busy("Ready", status="runningHooks"),
        busy("Available Balanced=False"),
        busy("Available Scaling"),
        failed(phase="Error"),
        failed("Ready=False Stalled"),
        failed(phase="Failed"),
        held("Ready Paused"),
        unknown(),
        unknown("SomethingElse", url="https://example.com"),
        unknown("CertificateReady", phase="InfrastructureReady"),
        unknown(backupStatus="Succeeded"),
        unknown(conditions=conditions("Stalled", observedGeneration=1)),
    ],
    "serving.example.com/Service": [unknown()],
    "example.com/Backup": [
        ready("Scheduled Running Complete", phase="Complete"),
        busy("Scheduled Running Complete=False"),
        failed("Ready Completed=True:Failed"),
        failed(phase="Error"),
    ],
    **{
        f"example.com/{kind}": [ready(phase="Succeeded"), busy(phase="Running"), failed(phase="Errored")]
        for kind in ("Promotion", "Build", "ImageScan", "Trial", "OpsRequest", "ChaosEngine")
    },
    "operators.coreos.com/Subscription": [
        ready("CatalogSourcesUnhealthy=False", **LATEST),
        ready("ChannelDeprecated Deprecated", **LATEST),
        busy("CatalogSourcesUnhealthy=False"),
        busy("BundleUnpacking"),
        busy(state="AtLatestKnown", currentCSV="db.v2"),
        busy(**{**LATEST, "installedCSV": "db.v1"}),
        busy(UNAPPROVED, state="UpgradePending", currentCSV="db.v2"),
        ready(UNAPPROVED, **UPGRADE),
        busy(**UPGRADE),
        busy("InstallPlanPending=True:Installing", **UPGRADE),
        busy(f"{UNAPPROVED} ResolutionFailed", **UPGRADE),
        busy(**{**LATEST, "state": "UpgradeAvailable"}),
        busy("CatalogSourcesUnhealthy", **LATEST),
        busy("InstallPlanMissing", **LATEST),
        busy("ResolutionFailed=True:ConstraintsNotSatisfiable", **LATEST),
        failed("InstallPlanFailed", state="UpgradePending"),
        failed(**{**LATEST, "state": "UpgradeFailed"}),
    ],
    "operators.coreos.com/ClusterServiceVersion": [
        ready(phase="Succeeded", conditions=[{"phase": "Failed"}, {"phase": "Succeeded"}]),
        *(busy(phase=phase) for phase in ("Pending", "InstallReady", "Installing", "Replacing")),
        failed(phase="Failed", reason="InstallCheckFailed"),
        unknown(),
    ],
    "operators.coreos.com/InstallPlan": [
        ready("Installed", phase="Complete"),
        busy(phase="RequiresApproval"),
        failed("Installed=False", phase="Failed"),
    ],
    "operators.coreos.com/CatalogSource": [
        ready(connectionState={"lastObservedState": "READY"}),
        busy(connectionState={"lastObservedState": "TRANSIENT_FAILURE"}),
    ],
    "operators.coreos.com/OperatorGroup": [
        ready(namespaces=[""], lastUpdated="2025-01-01T00:00:00Z"),
        busy("MultipleOperatorGroup", lastUpdated="2025-01-01T00:00:00Z"),
        unknown(),
    ],
    "cert-manager.io/Certificate": [ready("Ready"), busy("Ready Issuing"), busy("Ready=False Issuing=False:Failed")],
    "cert-manager.io/CertificateRequest": [
        ready("Approved Ready"),
        unknown("Approved"),
        failed("Approved Ready=False:Failed"),
    ],
    "acme.cert-manager.io/Order": [ready(state="valid"), busy(state="ready"), failed(state="invalid")],
    "trust.cert-manager.io/Bundle": [ready("Synced Deprecated"), busy("Synced=False:SourceNotFound")],
    "external-secrets.io/ClusterExternalSecret": [
        ready("Ready"),
        busy("PartiallyReady"),
        busy("Ready NotReady"),
        ready("PartiallyReady Ready"),
    ],
    "bitnami.com/SealedSecret": [ready("Synced"), busy("Synced=False"), unknown()],
    "helm.toolkit.fluxcd.io/HelmRelease": [
        ready("Ready Released"),
        busy("Ready=False Released=False Remediated"),
        held("Ready", spec={"suspend": True}),
    ],
    "source.toolkit.fluxcd.io/GitRepository": [ready("Ready ArtifactInStorage"), busy("Ready ArtifactOutdated")],
    "source.toolkit.fluxcd.io/HelmRepository": [ready(spec={"type": "oci"}), busy(observedGeneration=-1)],
    "image.toolkit.fluxcd.io/ImagePolicy": [ready("Ready"), busy("Ready=False:DependencyNotReady")],
    "argoproj.io/Application": [
        ready(health={"status": "Healthy"}, sync={"status": "Synced"}, operationState={"phase": "Succeeded"}),
        busy(health={"status": "Healthy"}, sync={"status": "OutOfSync"}),
        busy(health={"status": "Healthy"}, sync={"status": "Synced"}, operationState={"phase": "Running"}),
        busy(health={"status": "Healthy"}, conditions=[{"type": "InvalidSpecError"}]),
        busy(health={"status": "Missing"}),
    ],
    "argoproj.io/ApplicationSet": [
        ready("ErrorOccurred=False ParametersGenerated ResourcesUpToDate"),
        busy("ParametersGenerated ResourcesUpToDate RolloutProgressing"),
    ],
    "argoproj.io/Rollout": [
        ready("Available Healthy Progressing=True:NewReplicaSetAvailable", phase="Healthy"),
        busy(phase="Healthy", annotations={"rollout.argoproj.io/workload-generation": "2"}),
        failed("Available Progressing=False:RolloutAborted", phase="Degraded"),
        held("Available Paused", phase="Paused"),
    ],
    "argoproj.io/Workflow": [
        ready("PodRunning=False Completed", phase="Succeeded"),
        busy("PodRunning", phase="Running"),
        failed("Completed", phase="Error"),
    ],
    "argoproj.io/Sensor": [
        ready("DependenciesProvided Deployed TriggersProvided"),
        busy("DependenciesProvided Deployed TriggersProvided=False"),
    ],
    "s3.aws.upbound.io/Bucket": [
        ready("Ready Synced LastAsyncOperation"),
        busy("Synced"),
        busy("Ready Synced LastAsyncOperation=False:ApplyFailure"),
        held("Ready Synced=False:ReconcilePaused", annotations={"crossplane.io/paused": "true"}),
    ],
    "lambda.aws.upbound.io/FunctionEventInvokeConfig": [busy(spec={"forProvider": {}})],
    "platform.example.org/XDatabase": [busy("Synced", spec={"compositionRef": {"name": "db"}})],
    "pkg.crossplane.io/Provider": [ready("Installed Healthy"), busy("Installed")],
    "pkg.crossplane.io/ProviderRevision": [
        ready("RevisionHealthy RuntimeHealthy"),
        busy("RevisionHealthy RuntimeHealthy=False"),
    ],
    "apiextensions.crossplane.io/CompositeResourceDefinition": [ready("Established Offered"), unknown()],
    "apiextensions.crossplane.io/CompositionRevision": [ready()],
    "cluster.x-k8s.io/Cluster": [
        ready("Available RollingOut=False TopologyReconciled", phase="Provisioned"),
        busy("Available RollingOut", phase="Provisioned"),
        busy(phase="Provisioned"),
        busy("Ready", phase="Provisioned", v1beta2={"conditions": conditions("Available ScalingUp")}),
        held("Ready", annotations={"cluster.x-k8s.io/paused": ""}),
    ],
    "cluster.x-k8s.io/MachineDeployment": [
        ready(f"{MACHINES} MachinesUpToDate", spec=THREE, readyReplicas=3, upToDateReplicas=3),
        busy(f"{MACHINES} Remediating", phase="Running"),
        busy(MACHINES, spec=THREE, readyReplicas=3, upToDateReplicas=1),
    ],
    "cluster.x-k8s.io/Machine": [ready("Ready", phase="Running"), busy(phase="Provisioned")],
    "cluster.x-k8s.io/MachinePool": [busy("Ready", phase="ScalingUp"), failed(phase="Failed")],
    "cluster.x-k8s.io/MachineHealthCheck": [
        ready("RemediationAllowed", expectedMachines=3, currentHealthy=3),
        busy("RemediationAllowed=False", expectedMachines=3),
    ],
    "controlplane.cluster.x-k8s.io/KubeadmControlPlane": [
        ready("Ready Available", ready=True, spec={"version": "v1.31.2"}, version="v1.31.2"),
        busy("Ready Available", ready=True, spec={"version": "v1.31.2"}, version="v1.30.6"),
    ],
    "infrastructure.cluster.x-k8s.io/AWSMachineTemplate": [ready()],
    "infrastructure.cluster.x-k8s.io/AWSMachine": [busy(ready=True, failureMessage="the instance is gone")],
    "monitoring.coreos.com/Prometheus": [
        ready("Available Reconciled"),
        busy("Available=Degraded Reconciled"),
        busy("Reconciled"),
    ],
    "monitoring.coreos.com/ServiceMonitor": [ready(), busy(bindings=each("Accepted=False"))],
    "grafana.integreatly.org/Grafana": [
        ready(stage="complete", stageStatus="success"),
        busy(stage="deployment", stageStatus="in progress"),
        busy(stage="ingress", stageStatus="failed"),
    ],
    "grafana.integreatly.org/GrafanaDashboard": [
        ready("DashboardSynchronized=True:ApplySuccessful"),
        busy("DashboardSynchronized=False:ApplyFailed"),
        busy("DashboardSynchronized NoMatchingInstance"),
    ],
    "opentelemetry.io/OpenTelemetryCollector": [
        ready(scale={"statusReplicas": "2/2"}),
        ready(spec={"mode": "sidecar"}, version="0.120.0"),
        busy(scale={"statusReplicas": "1/2"}),
        busy(spec=THREE, scale={"statusReplicas": "0/0"}),
    ],
    "opentelemetry.io/Instrumentation": [ready()],
    "operator.victoriametrics.com/VMCluster": [
        ready(updateStatus="operational"),
        ready(clusterStatus="operational"),
        busy(updateStatus="expanding"),
        held(updateStatus="paused"),
    ],
    "operator.victoriametrics.com/VMRule": [ready(), busy(updateStatus="failed")],
    "kafka.strimzi.io/Kafka": [
        ready("Warning Warning Ready", kafkaMetadataState="KRaft"),
        busy("NotReady=True:Creating"),
        held("ReconciliationPaused"),
    ],
    "kafka.strimzi.io/KafkaNodePool": [ready(spec=THREE, replicas=3, observedGeneration=2), unknown(spec=THREE)],
    "kafka.strimzi.io/KafkaConnector": [
        ready("Ready", connectorStatus={"connector": {"state": "RUNNING"}, "tasks": [{"state": "RUNNING"}]}),
        busy("Ready", connectorStatus={"connector": {"state": "RUNNING"}, "tasks": [{"state": "FAILED"}]}),
        held("Ready", connectorStatus={"connector": {"state": "PAUSED"}}),
    ],
    "kafka.strimzi.io/KafkaRebalance": [ready("Ready"), busy("ProposalReady"), busy("Rebalancing"), held("Stopped")],
    "postgresql.cnpg.io/Cluster": [
        ready("Ready LastBackupSucceeded=False", phase="Cluster in healthy state"),
        ready(phase="Cluster in healthy state"),
        busy("Ready", phase="Switchover in progress"),
        busy("Ready", phase="Cluster upgrade delayed"),
        busy("Ready", currentPrimary="db-1", targetPrimary="db-2"),
        failed("Ready=False", phase="Cluster is unrecoverable and needs manual intervention"),
        held("Ready", annotations={"cnpg.io/reconciliationLoop": "disabled"}),
        held("Ready cnpg.io/hibernation"),
    ],
    "postgresql.cnpg.io/Backup": [ready(phase="completed"), busy(phase="running"), busy(phase="started")],
    "postgresql.cnpg.io/ScheduledBackup": [ready(lastCheckTime="2025-01-01T00:00:00Z")],
    "postgresql.cnpg.io/Database": [ready(applied=True), busy(applied=False)],
    "acid.zalan.do/postgresql": [
        ready(PostgresClusterStatus="Running"),
        busy(PostgresClusterStatus="Creating"),
        busy(PostgresClusterStatus="SyncFailed"),
    ],
    "postgres-operator.crunchydata.com/PostgresCluster": [
        ready(spec=PRIMARY, instances=[{"name": "a", **pods(2, 2, 2)}]),
        busy("PGBackRestRepoHostReady", spec=PRIMARY, instances=[{"name": "a", "replicas": 2}]),
        busy("ProxyAvailable", spec=PRIMARY, instances=[{"name": "a", **pods(1, 1, 1)}]),
        busy("ProxyAvailable", spec=PRIMARY, instances=[{"name": "a", **pods(2, 2, 1)}]),
        held("PGBackRestRepoHostReady", spec={"shutdown": True}),
    ],
    "pxc.percona.com/PerconaXtraDBCluster": [
        ready("initializing ready", state="ready", size=3, ready=3),
        ready("Error Initializing Ready", state="ready"),
        busy("initializing ready initializing", state="initializing"),
        held(state="paused", spec={"pause": True}),
    ],
    "psmdb.percona.com/PerconaServerMongoDBBackup": [ready(state="ready"), busy(state="requested")],
    "k8s.mariadb.com/MariaDB": [ready("Ready Updated"), busy("Ready=False"), busy("Ready Updated=False:Updating")],
    "k8s.mariadb.com/Backup": [ready("Complete=True:JobComplete"), failed("Complete=True:JobFailed")],
    "mongodbcommunity.mongodb.com/MongoDBCommunity": [
        ready(phase="Running", spec={"version": "7.0.2"}, version="7.0.2"),
        busy(phase="Running", spec={"version": "8.0.1"}, version="7.0.2"),
        busy(phase="Pending"),
        busy(phase="Failed"),
    ],
    "redis.redis.opstreelabs.in/RedisCluster": [ready(state="Ready"), busy(state="Bootstrap")],
    "rabbitmq.com/RabbitmqCluster": [
        ready("AllReplicasReady ClusterAvailable NoWarnings=False ReconcileSuccess"),
        busy("AllReplicasReady ClusterAvailable ReconcileSuccess=False"),
        busy("ReconcileSuccess"),
    ],
    "rabbitmq.com/Queue": [ready("Ready"), busy("Ready=False:FailedCreateOrUpdate")],
    "elasticsearch.k8s.elastic.co/Elasticsearch": [
        ready("ReconciliationComplete ElasticsearchIsReachable", health="green", phase="Ready"),
        busy(health="green", phase="Ready", spec={"nodeSets": [{"count": 3}]}, availableNodes=2),
        busy(health="green", phase="Stalled"),
        busy(health="yellow", phase="Ready"),
    ],
    "kibana.k8s.elastic.co/Kibana": [
        ready(health="green", spec={"count": 2}, availableNodes=2, associationStatus="Established"),
        busy(health="green", spec={"count": 2}, availableNodes=1),
        busy(health="green", associationStatus="Pending"),
        unknown(associationStatus="Established"),
    ],
    "logstash.k8s.elastic.co/Logstash": [ready(expectedNodes=2, availableNodes=2), busy(expectedNodes=2)],
    "minio.min.io/Tenant": [
        ready(currentState="Initialized", healthStatus="green"),
        busy(currentState="Initialized", healthStatus="red"),
        busy(currentState="Waiting for Tenant to be healthy"),
    ],
    "ceph.rook.io/CephCluster": [
        ready("Ready", phase="Ready", state="Created", ceph={"health": "HEALTH_OK"}),
        ready("Connecting Connected", phase="Connected", ceph={"health": "HEALTH_OK"}),
        busy("Ready", phase="Ready", ceph={"health": "HEALTH_ERR"}),
        busy("Ready Progressing", phase="Progressing"),
    ],
    "ceph.rook.io/CephObjectStore": [ready(phase="Connected"), failed(phase="Failure")],
    "longhorn.io/Volume": [
        ready("Scheduled Restore=False", state="attached", robustness="healthy"),
        ready("Scheduled", state="detached", robustness="unknown"),
        busy(state="attached", robustness="degraded"),
        failed(state="detached", robustness="faulted"),
    ],
    "velero.io/Backup": [
        ready(phase="Completed"),
        busy(phase="WaitingForPluginOperations"),
        failed(phase="PartiallyFailed"),
    ],
    "velero.io/Schedule": [ready(phase="Enabled"), failed(phase="FailedValidation")],
    "velero.io/BackupStorageLocation": [ready(phase="Available"), busy(phase="Unavailable")],
    "snapshot.storage.k8s.io/VolumeSnapshot": [ready(readyToUse=True), busy(error={"message": "no class"})],
    "keda.sh/ScaledObject": [
        ready("Ready Active=False Fallback=False Paused=Unknown"),
        busy("Ready Fallback"),
        held("Ready", annotations={"autoscaling.keda.sh/paused-replicas": "0"}),
    ],
    "karpenter.sh/NodeClaim": [ready("Launched Ready Consolidatable Drifted"), busy("Launched Ready=Unknown")],
    "karpenter.sh/NodePool": [ready("Ready NodeClassReady NodeRegistrationHealthy=Unknown")],
    "serving.knative.dev/Service": [ready("Ready RoutesReady"), busy("Ready=Unknown ConfigurationsReady")],
    "serving.knative.dev/Revision": [ready("Ready Active=False:NoTraffic", actualReplicas=0, desiredReplicas=0)],
    "serving.kserve.io/InferenceService": [
        ready("Ready Stopped=False", modelStatus={"transitionStatus": "UpToDate"}),
        busy("Ready", modelStatus={"transitionStatus": "InProgress"}),
        busy("Ready", modelStatus={"transitionStatus": "BlockedByFailedLoad"}),
        held("Ready=False Stopped"),
    ],
    "serving.kserve.io/ClusterServingRuntime": [ready()],
    "tekton.dev/PipelineRun": [ready("Succeeded"), busy("Succeeded=Unknown:Running"), failed("Succeeded=False")],
    "triggers.tekton.dev/TriggerBinding": [ready()],
    "kyverno.io/ClusterPolicy": [ready("Ready"), ready(ready=True), busy("Ready=False")],
    "kyverno.io/PolicyException": [ready()],
    "policies.kyverno.io/ValidatingPolicy": [
        ready(conditionStatus={"ready": True}),
        busy(conditionStatus={"ready": False}),
    ],
    "templates.gatekeeper.sh/ConstraintTemplate": [
        ready(created=True, byPod=[{"observedGeneration": 2}]),
        busy(created=True, byPod=[{"errors": [{"message": "the rego does not parse"}]}]),
        busy(created=False),
    ],
    "constraints.gatekeeper.sh/K8sRequiredLabels": [
        ready(byPod=[{"enforced": True}], totalViolations=4),
        busy(byPod=[{"enforced": True}, {"enforced": True, "observedGeneration": 1}]),
        busy(byPod=[{"enforced": True}, {}]),
    ],
    "networking.istio.io/VirtualService": [ready(), busy(validationMessages=[{"level": "ERROR"}])],
    "install.istio.io/IstioOperator": [ready(status="HEALTHY"), busy(status="ACTION_REQUIRED")],
    "gateway.networking.k8s.io/Gateway": [
        ready("Accepted Programmed", listeners=each("Accepted Conflicted=False")),
        busy("Accepted"),
        busy("Accepted Programmed", listeners=each("Accepted ResolvedRefs=False")),
    ],
    "gateway.networking.k8s.io/HTTPRoute": [
        ready(parents=each("Accepted ResolvedRefs")),
        busy(parents=each("Accepted", "")),
        ready(spec={"parentRefs": [{"name": "a"}]}, parents=[ANSWER]),
        busy(spec={"parentRefs": [{"name": "a"}, {"name": "b"}]}, parents=[ANSWER]),
        busy(spec={"parentRefs": [{"name": "a"}, {"name": "a", "namespace": "other"}]}, parents=[ANSWER]),
        busy(spec={"parentRefs": [{"name": "a"}, {"name": "a", "kind": "Service"}]}, parents=[ANSWER]),
        busy(
            spec={"parentRefs": [{"name": "a", "port": 80}, {"name": "a", "port": 443}]},
            parents=[{**ANSWER, "parentRef": {"name": "a", "port": 80}}],
        ),
        ready(spec={"parentRefs": [HTTP, HTTPS]}, parents=[ANSWER]),
        busy(spec={"parentRefs": [HTTP, HTTPS]}, parents=[{**ANSWER, "parentRef": HTTP}]),
        busy(parents=each("Accepted ResolvedRefs PartiallyInvalid")),
    ],
    "projectcontour.io/HTTPProxy": [
        ready("Valid", currentStatus="valid"),
        ready(currentStatus="valid"),
        busy(currentStatus="orphaned"),
        busy("Valid=False", currentStatus="invalid"),
    ],
    "cilium.io/CiliumNetworkPolicy": [ready(), ready("Valid"), busy("Valid=False")],
    "crd.projectcalico.org/IPPool": [ready()],
    "operator.tigera.io/TigeraStatus": [ready("Available Degraded=False"), busy("Available Progressing")],
    "kubevirt.io/VirtualMachine": [
        ready("Ready LiveMigratable=False", printableStatus="Running", ready=True),
        busy(printableStatus="ErrorUnschedulable", created=True),
        held("Ready=False", printableStatus="Stopped"),
    ],
    "kubevirt.io/KubeVirt": [
        ready("Available Created", phase="Deployed"),
        busy("Available", phase="Deployed", observedKubeVirtVersion="v1.3.0", targetKubeVirtVersion="v1.4.0"),
    ],
    "cdi.kubevirt.io/DataVolume": [
        ready("Bound Ready Running=False:Completed", phase="Succeeded"),
        busy("Bound Ready=False Running", phase="ImportInProgress"),
    ],
    "k8s.keycloak.org/Keycloak": [ready("Ready HasErrors=False"), busy("Ready RollingUpdate"), busy("Ready HasErrors")],
    "k8s.keycloak.org/KeycloakRealmImport": [ready("Done Started=False HasErrors=False"), busy("Done=False Started")],
    "sparkoperator.k8s.io/SparkApplication": [
        ready(applicationState={"state": "COMPLETED"}, executorState={"exec-1": "FAILED"}),
        *(busy(applicationState={"state": state}) for state in ("SUBMITTED", "RUNNING", "PENDING_RERUN")),
        failed(applicationState={"state": "FAILED"}),
    ],
    "sparkoperator.k8s.io/ScheduledSparkApplication": [ready(scheduleState="Scheduled")],
    "flink.apache.org/FlinkDeployment": [
        ready(lifecycleState="STABLE", jobStatus={"state": "RUNNING"}, reconciliationStatus={"state": "DEPLOYED"}),
        busy(lifecycleState="STABLE", jobStatus={"state": "RESTARTING"}),
        busy(lifecycleState="STABLE", jobManagerDeploymentStatus="MISSING"),
        busy(lifecycleState="CREATED"),
        busy(lifecycleState="DEPLOYED"),
        failed(lifecycleState="ROLLED_BACK", jobStatus={"state": "RUNNING"}),
        held(lifecycleState="SUSPENDED"),
    ],
    "flink.apache.org/FlinkSessionJob": [ready(lifecycleState="STABLE", jobStatus={"state": "RUNNING"})],
    "ray.io/RayCluster": [
        ready("HeadPodReady RayClusterProvisioned", state="ready", desiredWorkerReplicas=2, readyWorkerReplicas=2),
        busy("HeadPodReady RayClusterProvisioned=False"),
        busy("HeadPodReady", state="ready", desiredWorkerReplicas=2, readyWorkerReplicas=1),
    ],
    "ray.io/RayJob": [
        ready(jobStatus="SUCCEEDED", jobDeploymentStatus="Complete"),
        busy(jobStatus="RUNNING", jobDeploymentStatus="Running", rayClusterStatus={"state": "ready"}),
        failed(jobStatus="FAILED", jobDeploymentStatus="Failed"),
    ],
    "ray.io/RayService": [ready(serviceStatus="Running"), busy("Ready UpgradeInProgress")],
    "apps.kruise.io/CloneSet": [
        ready(spec=THREE, **pods(3, 3, 3)),
        ready(spec=THREE, **pods(3, 3, 1), expectedUpdatedReplicas=1),
        busy(spec=THREE, **pods(3, 3, 3), updatedReadyReplicas=2),
        busy("FailedScale", spec=THREE, **pods(3, 3, 3)),
        held(spec={**THREE, "updateStrategy": {"paused": True}}, **pods(3, 3, 3)),
    ],
    "apps.kruise.io/DaemonSet": [
        ready(desiredNumberScheduled=2, numberReady=2, updatedNumberScheduled=2),
        busy(desiredNumberScheduled=2, numberReady=2, updatedNumberScheduled=1),
    ],
    "flagger.app/Canary": [
        ready("Promoted", phase="Initialized"),
        busy("Promoted=Unknown", phase="WaitingPromotion"),
        failed("Promoted=False", phase="Failed"),
    ],
    "route.openshift.io/Route": [ready(ingress=each("Admitted")), busy(ingress=each("Admitted=False")), unknown()],
    "apps.openshift.io/DeploymentConfig": [
        ready("Available Progressing=True:NewReplicationControllerAvailable", spec=THREE, **pods(3, 3, 3)),
        busy("Available Progressing=Unknown", spec=THREE, **pods(3, 3, 0)),
    ],
    "operator.openshift.io/IngressController": [
        ready("Admitted Available DNSManaged=False DNSReady=False:NoDNSZones Degraded=False"),
        busy("Admitted"),
        busy("Admitted Available DeploymentRollingOut"),
    ],
    "config.openshift.io/ClusterOperator": [ready("Available Upgradeable=False"), busy("Available Degraded")],
    "config.openshift.io/ClusterVersion": [ready("Available RetrievedUpdates=False"), busy("Available Failing")],
    "machineconfiguration.openshift.io/MachineConfigPool": [
        ready("Updated Updating=False Degraded=False", machineCount=3, readyMachineCount=3),
        busy("Updated=False Updating", machineCount=3, readyMachineCount=2),
        busy("Updated RenderDegraded"),
    ],
    "cluster.open-cluster-management.io/ManagedCluster": [
        ready(f"{JOINED} ManagedClusterConditionAvailable"),
        busy(f"{JOINED} ManagedClusterConditionAvailable=Unknown"),
        busy("HubAcceptedManagedCluster"),
    ],
    "work.open-cluster-management.io/ManifestWork": [ready("Applied Available"), busy("Applied")],
    "policy.open-cluster-management.io/Policy": [ready(compliant="Compliant"), busy(compliant="NonCompliant")],
    "rds.services.k8s.aws/DBInstance": [
        ready("ACK.ResourceSynced", dbInstanceStatus="available", activityStreamStatus="stopped"),
        busy("ACK.ResourceSynced=False", dbInstanceStatus="creating"),
        busy("ACK.ReferencesResolved"),
        busy("ACK.ResourceSynced ACK.Recoverable"),
        failed("ACK.ResourceSynced ACK.Terminal"),
    ],
    "s3.services.k8s.aws/Bucket": [ready("ACK.ResourceSynced")],
    "sql.cnrm.cloud.google.com/SQLInstance": [ready("Ready=True:UpToDate"), busy("Ready=False:UpdateFailed")],
    "resources.azure.com/ResourceGroup": [
        ready("Ready=True:Succeeded"),
        busy(conditions=conditions("Ready=False", severity="Warning")),
        failed(conditions=conditions("Ready=False", severity="Error")),
    ],
    "networking.gke.io/ManagedCertificate": [ready(certificateStatus="Active"), busy(certificateStatus="Provisioning")],
    "core.gardener.cloud/Shoot": [
        ready(f"{SHOOT} EveryNodeReady", lastOperation={"state": "Succeeded"}),
        busy(f"{SHOOT} EveryNodeReady=Progressing", lastOperation={"state": "Succeeded"}),
        busy(SHOOT, lastOperation={"state": "Error"}),
        failed(SHOOT, lastOperation={"state": "Failed"}),
        held(SHOOT, spec={"hibernation": {"enabled": True}}),
    ],
    "helm.cattle.io/HelmChart": [unknown("JobCreated Failed=False", jobName="helm-install-app"), failed("Failed")],
    "provisioning.cattle.io/Cluster": [
        ready("Pending Waiting Updated Ready"),
        busy("Pending Waiting=Unknown Ready"),
        busy("Pending Waiting Updated=Unknown Ready"),
        busy("Pending Waiting Provisioned"),
    ],
    "awx.ansible.com/AWX": [
        ready("Running=True:Successful"),
        busy(conditions=conditions("Running=True:Running", message="Running reconciliation")),
        busy("Running=False Failure=True:Failed"),
    ],
    "charts.example.com/Nginx": [
        ready("Initialized Deployed=True:InstallSuccessful"),
        busy("Initialized Deployed Irreconcilable"),
        unknown("Initialized"),
    ],
    "olm.operatorframework.io/ClusterExtension": [
        ready("Installed Progressing=True:Succeeded Deprecated=False"),
        busy("Installed Progressing=True:Retrying"),
        failed("Installed Progressing=False:Blocked"),
    ],
    "zookeeper.pravega.io/ZookeeperCluster": [
        ready("PodsReady Upgrading=False Error=False", currentVersion="0.2.15"),
        busy("PodsReady", currentVersion="0.2.14", targetVersion="0.2.15"),
    ],
    "kafka.banzaicloud.io/KafkaCluster": [ready(state="ClusterRunning"), busy(state="ClusterRollingUpgrading")],
    "camel.apache.org/Integration": [
        ready("Ready KnativeServiceAvailable=False", phase="Running"),
        busy("IntegrationPlatformAvailable", phase="Building Kit"),
        busy("IntegrationPlatformAvailable", phase="Initialization"),
    ],
    "kubeflow.org/PyTorchJob": [
        ready("Created Running=False Succeeded"),
        busy("Created Running"),
        failed("Created Running=False Failed"),
    ],
    "chaos-mesh.org/PodChaos": [
        ready("Selected AllInjected AllRecovered=False"),
        ready("Selected AllInjected=False AllRecovered", experiment={"desiredPhase": "Stop"}),
        busy("Selected AllInjected=False AllRecovered", experiment={"desiredPhase": "Run"}),
        busy("Selected=False AllInjected AllRecovered"),
        held("Selected Paused"),
    ],
    "k8ssandra.io/K8ssandraCluster": [
        ready("CassandraInitialized", error="None", datacenters={"a": datacenter("Ready", "Ready")}),
        busy(datacenters={"a": datacenter("Ready", "Ready")}),
        busy("CassandraInitialized", datacenters={"a": datacenter("Ready", "Updating")}),
        busy("CassandraInitialized", datacenters={"a": datacenter("Ready", "Ready"), "b": {}}),
    ],
    "trident.netapp.io/TridentBackendConfig": [
        ready(phase="Bound", lastOperationStatus="Success"),
        busy(phase="Bound", lastOperationStatus="Failed"),
    ],
    "scheduling.volcano.sh/Queue": [ready(state="Open"), held(state="Closed")],
    "configuration.konghq.com/KongPlugin": [ready(), busy("Programmed=False")],
    "metal3.io/BareMetalHost": [
        ready(operationalStatus="OK", provisioning={"state": "provisioned"}, errorMessage=""),
        busy(operationalStatus="OK", provisioning={"state": "inspecting"}),
        busy(operationalStatus="error", errorMessage="no route to the BMC"),
    ],
    "solr.apache.org/SolrCloud": [
        ready(spec=THREE, readyReplicas=3, upToDateNodes=3),
        busy(spec=THREE, readyReplicas=3, upToDateNodes=1),
        busy(spec=THREE, readyReplicas=3, version="9.6", targetVersion="9.7"),
    ],
    "logging.banzaicloud.io/Flow": [ready(active=True), busy(active=True, problems=["no such output"])],
    "cassandra.datastax.com/CassandraDatacenter": [
        ready("Ready Initialized Valid Updating=False Stopped=False", cassandraOperatorProgress="Ready"),
        unknown(),
        busy("Ready Initialized ScalingUp", cassandraOperatorProgress="Updating"),
        busy("Ready Initialized ReplacingNodes", cassandraOperatorProgress="Updating"),
        held("Ready=False Stopped", spec={"stopped": True}, cassandraOperatorProgress="Ready"),
    ],
    "pingcap.com/TidbCluster": [
        ready("Ready", pd={"phase": "Normal", "synced": True}, tikv={"phase": "Normal"}),
        busy("Ready=False:StatefulSetNotUpToDate", tikv={"phase": "Upgrade"}),
        busy("Ready=False:TiKVStoreNotUp", tikv={"phase": "Normal"}),
        held("Ready", spec={"paused": True}),
    ],
    "clickhouse.altinity.com/ClickHouseInstallation": [
        ready(status="Completed", hosts=2),
        ready(status="Completed", hosts=2, errors=["an earlier run failed"]),
        busy(status="InProgress", hosts=2, hostsCompleted=1),
        failed(status="Aborted"),
        unknown(),
    ],
    "kueue.x-k8s.io/ClusterQueue": [
        ready("Active=True:Ready", pendingWorkloads=4),
        busy("Active=False:FlavorNotFound"),
    ],
    "kueue.x-k8s.io/ResourceFlavor": [ready()],
    "kueue.x-k8s.io/Workload": [
        ready("QuotaReserved Admitted Finished=True:Succeeded"),
        busy("QuotaReserved=False:Pending"),
        busy("QuotaReserved=False Admitted=False Evicted=True:Preempted"),
        failed("QuotaReserved Admitted Finished=True:Failed"),
    ],
    "agones.dev/GameServer": [
        ready(state="Ready"),
        ready(state="Allocated"),
        busy(state="Scheduled"),
        busy(state="RequestReady"),
        busy(state="Unhealthy"),
        failed(state="Error"),
    ],
    "agones.dev/Fleet": [
        ready(spec=THREE, replicas=3, readyReplicas=3, allocatedReplicas=0),
        busy(spec=THREE, replicas=3, readyReplicas=0, allocatedReplicas=0),
    ],
    "dragonflydb.io/Dragonfly": [
        ready(phase="Ready"),
        ready(phase="ready"),
        unknown(phase="resources-created"),
        busy(phase="RollingUpdate"),
        busy(phase="Configuring"),
    ],
    "k6.io/TestRun": [
        ready("TestRunRunning=False", stage="finished"),
        busy("TestRunRunning=Unknown", stage="initialization"),
        busy("TestRunRunning", stage="started"),
        failed("TestRunRunning=Unknown", stage="error"),
    ],
    "secrets.hashicorp.com/VaultAuth": [
        ready(valid=True, error=""),
        busy(valid=False, error="no connection"),
        unknown(),
    ],
    "secrets.hashicorp.com/VaultStaticSecret": [
        ready("SecretSynced Healthy Ready", lastGeneration=2),
        busy("SecretSynced=False Healthy=False Ready=False", lastGeneration=2),
        busy("SecretSynced Healthy Ready", lastGeneration=1),
    ],
    "scylla.scylladb.com/ScyllaCluster": [
        ready("Available Progressing=False Degraded=False", members=3, readyMembers=3, availableMembers=3),
        busy("Available=False Progressing Degraded=False", members=3, readyMembers=1),
        busy("Available Progressing=False Degraded", members=3, readyMembers=3),
        busy("Available Progressing=False Degraded=False", observedGeneration=1),
    ],
    "apps.emqx.io/EMQX": [
        ready(conditions=[*at(3, "Ready Available"), *at(2, "CoreNodesReady"), *at(1, "CoreNodesProgressing")]),
        busy(conditions=[*at(2, "CoreNodesProgressing"), *at(1, "Initialized")]),
        busy(conditions=[*at(3, "ReplicantNodesProgressing"), *at(2, "CoreNodesReady")]),
    ],
    "cluster.redpanda.com/Redpanda": [
        ready("Ready Healthy LicenseValid=False:LicenseNotPresent", license={"status": "not_present"}),
        busy("Ready=False Healthy=False"),
        busy("Ready Healthy=False"),
    ],
    "k8s.nginx.org/VirtualServer": [ready(state="Valid"), busy(state="Warning"), failed(state="Invalid"), unknown()],
    "nmstate.io/NodeNetworkConfigurationPolicy": [
        ready("Available=True:SuccessfullyConfigured Degraded=False Progressing=False"),
        busy("Available=Unknown Degraded=Unknown Progressing=True:ConfigurationProgressing"),
        busy("Available=False Degraded=True:FailedToConfigure"),
    ],
    "nvidia.com/ClusterPolicy": [
        ready("Ready Error=False", state="ready"),
        ready(state="ready"),
        busy(state="notReady"),
        unknown(state="ignored"),
    ],
    "kubedb.com/Postgres": [
        ready("ProvisioningStarted ReplicaReady AcceptingConnection Ready Provisioned", phase="Ready"),
        busy("ProvisioningStarted", phase="Provisioning"),
        busy("ProvisioningStarted ReplicaReady=False AcceptingConnection Ready", phase="Critical"),
        busy("ProvisioningStarted Ready=False", phase="NotReady"),
        held(phase="Halted", spec={"halted": True}),
    ],
    "kubeflow.org/Notebook": [
        ready("Initialized Ready ContainersReady PodScheduled", readyReplicas=1, containerState={"running": {}}),
        busy("Initialized Ready=False ContainersReady=False PodScheduled", readyReplicas=0),
        busy("PodScheduled=False:Unschedulable", readyReplicas=0),
        unknown(conditions=[], readyReplicas=0, containerState={}),
    ],
    "leaderworkerset.x-k8s.io/LeaderWorkerSet": [
        ready("Progressing=False Available", spec=THREE, **pods(3, 3, 3)),
        busy("Progressing=True:GroupsProgressing", spec=THREE, **pods(3, 1, 3)),
        busy("Available=False Progressing UpdateInProgress", spec=THREE, **pods(3, 3, 1)),
    ],
    "upgrade.cattle.io/Plan": [
        ready("LatestResolved Validated Complete", latestVersion="v1.31.2-k3s1"),
        busy("LatestResolved Validated Complete=False:SyncJob", applying=["node-1"]),
        busy("LatestResolved=False:Error Validated"),
    ],
    "hive.openshift.io/ClusterDeployment": [
        ready("Ready Provisioned Hibernating=False ProvisionStopped=False Unreachable=False", powerState="Running"),
        busy("Ready=Unknown Provisioned=False:Provisioning RequirementsMet"),
        failed("Ready=Unknown Provisioned=False ProvisionFailed ProvisionStopped"),
        held("Ready=False Provisioned Hibernating Unreachable", powerState="Hibernating"),
    ],
    "argoproj.io/ArgoCD": [
        ready("Reconciled", phase="Available", applicationController="Running", sso="Unknown"),
        busy("Reconciled", phase="Pending", applicationController="Pending"),
        busy("Reconciled=False:ErrorOccurred", phase="Available"),
    ],
    "mysql.oracle.com/InnoDBCluster": [
        ready(spec={"instances": 3}, cluster={"status": "ONLINE", "onlineInstances": 3}),
        busy(spec={"instances": 3}, cluster={"status": "ONLINE", "onlineInstances": 1}),
        busy(spec={"instances": 3}, cluster={"status": "ONLINE_PARTIAL", "onlineInstances": 2}),
        busy(spec={"instances": 3}, cluster={"status": "PENDING", "onlineInstances": 0}),
        busy(spec={"instances": 3}, cluster={"status": "OFFLINE", "onlineInstances": 0}),
    ],
    "batch.volcano.sh/Job": [
        ready(state={"phase": "Completed"}, conditions=[{"status": "Running"}, {"status": "Completed"}]),
        busy(state={"phase": "Pending"}),
        busy(state={"phase": "Running"}),
        failed(state={"phase": "Failed"}),
    ],
    "numaflow.numaproj.io/Pipeline": [
        ready("Configured Deployed VerticesHealthy", phase="Running"),
        busy("Configured Deployed VerticesHealthy=False:Progressing", phase="Running"),
        busy("Configured Deployed", phase="Pausing"),
        failed("Configured=False", phase="Failed"),
        held("Configured Deployed", phase="Paused"),
    ],
    "elbv2.k8s.aws/TargetGroupBinding": [ready(observedGeneration=2), busy(observedGeneration=1), unknown()],
}


def named(name, obj):
    group, _slash, kind = name.partition("/")
    return {"apiVersion": f"{group}/v1", "kind": kind, **obj}


@pytest.mark.parametrize(("name", "state", "obj"), [(name, *case) for name, cases in CASES.items() for case in cases])
def test_states(name, state, obj):
    health = health_of(named(name, obj))
    assert health.state == state
    assert health.reason
    assert " " not in health.reason
    assert health.message


@pytest.mark.parametrize(
    ("installed", "message"),
    [
        (None, "the InstallPlan for db.v2 awaits approval"),
        ("db.v1", "db.v1 is installed, and an upgrade awaits manual approval"),
    ],
)
def test_a_subscription_says_that_it_awaits_approval(installed, message):
    _state, obj = case(None, UNAPPROVED, **{**UPGRADE, "installedCSV": installed})
    assert health_of(named("operators.coreos.com/Subscription", obj)).message == message


def variants(value, other):
    """`value` with each of its parts in turn replaced."""
    yield other
    if isinstance(value, dict):
        yield from ({**value, key: variant} for key in value for variant in variants(value[key], other))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], variant, *value[index + 1 :]] for variant in variants(item, other))


def states_with(other):
    return {
        health_of(named(name, {**obj, part: variant})).state
        for name, cases in CASES.items()
        for _state, obj in cases
        for part in ("spec", "status")
        for variant in variants(obj[part], other)
    }


@pytest.mark.parametrize("other", [None, True, -1, 1.5, "", "?", [], [None, [], {}], {}, {"type": [], 1: {}}], ids=repr)
def test_any_part_may_have_any_shape(other):
    assert states_with(other) <= {"ready", "progressing", "failed", "suspended", "unknown"}


@pytest.mark.parametrize("unit", ["A", "9", "aB", "1."])
def test_long_text_is_read_quickly(unit):
    text, start = unit * 200_000, time.monotonic()
    fields = dict.fromkeys(("phase", "error", "version", "observedGeneration", f"target{text}"), text)
    _state, obj = unknown(f"{text} Progressing=True:{text} Synced=False:{text}", spec={"version": text}, **fields)
    assert health_of(named("example.com/Widget", obj)).state == "progressing"
    assert time.monotonic() - start < 5
