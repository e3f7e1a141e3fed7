import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import (
    config_map,
    container,
    custom,
    definition,
    job,
    pod,
    pod_spec,
    secret,
    workload,
)
from tests.integration.support.playbook import action
from tests.integration.support.proxy import Answer

pytestmark = pytest.mark.health
health = action("cluster_health")
NEVER_READY = {"readinessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 30}}


def service(name, app):
    spec = {"selector": {"app": app}, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def with_metadata(obj, **metadata):
    return {**obj, "metadata": {**obj["metadata"], **metadata}}


def found(result):
    return {(problem["kind"], problem["name"]): problem["reason"] for problem in result["problems"]}


@pytest.mark.main
def test_a_cause_appears_once_under_its_top_owner(play, kubectl):
    crashing = pod_spec(container("echo no database; exit 1", **NEVER_READY))
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "none",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    kubectl.create(
        workload("crashing", crashing, replicas=2),
        service("crashing", "crashing"),
        workload("starting", pod_spec(container(**NEVER_READY))),
        service("starting", "starting"),
        workload("asleep", replicas=0),
        service("asleep", "asleep"),
        service("misspelt", "nothing"),
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim},
        workload(
            "db", pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]), "StatefulSet"
        ),
    )
    eventually(lambda: kubectl("get", "pods", "--selector=app=crashing").count("CrashLoopBackOff") == 2)
    here = {"namespace": kubectl.namespace}
    everything, selected, impatient, gate = play(
        health(**here),
        health(**here, label_selectors=["app=starting"], fail_on_problems=True),
        health(**here, label_selectors=["app=starting"], problem_after={"starting": 0}),
        health(**here, fail_on_problems=True, fails=True),
    )
    assert (
        found(everything)
        == found(gate)
        == {
            ("Deployment", "crashing"): "CrashLoopBackOff",
            ("PersistentVolumeClaim", "data"): "Pending",
            ("Service", "misspelt"): "NoEndpoints",
        }
    )
    assert (everything["healthy"], everything["changed"], everything["unreadable"]) == (False, False, [])
    assert everything["in_progress"] == selected["in_progress"] == [f"Deployment {kubectl.namespace}/starting"]
    assert (selected["healthy"], list(found(impatient)), gate["reason"]) == (
        True,
        [("Deployment", "starting")],
        "Unhealthy",
    )
    for words in ("(and 1 more pod)", "    no database", '"none" not found', "no ready pod matches app=nothing"):
        assert words in everything["report"]


def test_jobs_releases_custom_resources_and_deletions(call, kubectl, group):
    def release(name, version, status):
        labels = {"owner": "helm", "name": name, "version": str(version), "status": status}
        return with_metadata(secret(f"sh.helm.release.v1.{name}.v{version}"), labels=labels)

    def run_of(name, script):
        owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": name, "controller": True}
        owner["uid"] = kubectl.get("cronjob", name)["metadata"]["uid"]
        return with_metadata(job(f"{name}-{script}", script), ownerReferences=[owner])

    kubectl.define(definition(group))
    cron = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job()["spec"]}}
    kubectl.create(
        *(
            {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": cron}
            for name in ("mended", "broken")
        ),
        *(
            release(*row)
            for row in (
                ("bad", 9, "deployed"),
                ("bad", 10, "failed"),
                ("good", 1, "failed"),
                ("good", 2, "deployed"),
                ("busy", 1, "pending-install"),
            )
        ),
        *(custom(group, name) for name in ("failed", "new", "silent", "unready")),
        with_metadata(config_map("held"), finalizers=["example.com/hold"]),
        with_metadata(
            pod("part", pod_spec(container(image="NO NAME"))),
            annotations={"meta.helm.sh/release-name": "bad", "meta.helm.sh/release-namespace": kubectl.namespace},
        ),
    )
    kubectl.create(run_of("mended", "false"), run_of("broken", "false"), run_of("mended", "true"))
    kubectl.set_status("widget." + group, "failed", phase="Failed", message="out of quota")
    for name, since in (("new", "2100-01-01T00:00:00Z"), ("unready", "2020-01-01T00:00:00Z")):
        condition = {"type": "Ready", "status": "False", "reason": "NoIssuer", "lastTransitionTime": since}
        kubectl.set_status("widget." + group, name, conditions=[condition])
    kubectl("delete", "configmap", "held", "--wait=false")
    eventually(
        lambda: (
            all(obj["status"].get("conditions") for obj in kubectl.list("jobs"))
            and "InvalidImageName" in kubectl("get", "pods")
        )
    )
    try:
        patient, result = call(
            health(namespace=kubectl.namespace, problem_after={"deleting": 9999}),
            health(namespace=kubectl.namespace, problem_after={"deleting": 0}),
        )
    finally:
        kubectl.patch("configmap", "held", {"metadata": {"finalizers": None}})
    assert found(result) == {**found(patient), ("ConfigMap", "held"): "Terminating"}
    assert found(patient) == {
        ("CronJob", "broken"): "BackoffLimitExceeded",
        ("HelmRelease", "bad"): "InvalidImageName",
        ("Widget", "failed"): "Failed",
        ("Widget", "unready"): "NoIssuer",
    }
    assert all(words in result["report"] for words in ("out of quota", "example.com/hold", "revision 10 has failed"))


def test_nodes_and_api_services(call, kubectl, idle_node, proxy):
    labels = {"test": kubectl.namespace}
    conditions = [
        {"type": "Ready", "status": "False", "message": "no runtime"},
        {"type": "DiskPressure", "status": "True"},
    ]
    kubectl.patch("node", idle_node, {"metadata": {"labels": labels}})
    kubectl.set_status("node", idle_node, conditions=conditions)
    kubectl.create(pod("stranded", pod_spec(nodeName=idle_node, tolerations=[{"operator": "Exists"}]), labels=labels))
    # A real one that is down would hold up the deletion of every test's namespace.
    down = {"type": "Available", "status": "False", "reason": "MissingEndpoints", "message": "no addresses"}
    api = {"metadata": {"name": "v1.example.com", "uid": "1", "labels": labels}, "status": {"conditions": [down]}}
    proxy.inject("GET .*/apiservices", Answer(200, {"kind": "APIServiceList", "metadata": {}, "items": [api]}))
    result = call.one(health(label_selectors=[f"test={kubectl.namespace}"], host=proxy.url))
    assert found(result) == {("APIService", "v1.example.com"): "MissingEndpoints", ("Node", idle_node): "NotReady"}
    assert "DiskPressure is True" in result["report"]
    assert [request for request in proxy.requests if not request.startswith("GET")] == []


def test_what_is_not_read_or_not_there_is_never_healthy(call, kubectl, proxy):
    proxy.inject("GET .*/secrets", 403, times=2)
    here = {"namespace": kubectl.namespace, "host": proxy.url}
    refused, waited, excluded, no_namespace, no_match = results = call(
        health(**here),
        health(**here, wait=True, fails=True),
        health(**here, exclude_kinds=["secrets"]),
        health(namespace="misspelt"),
        health(**here, label_selectors=["app=misspelt"]),
    )
    assert [result["healthy"] for result in results] == [False, False, True, False, False]
    assert ([entry["kind"] for entry in refused["unreadable"]], refused["problems"]) == (["Secret"], [])
    assert (waited["reason"], "Not read: Secret" in waited["msg"]) == ("Unhealthy", True)
    assert excluded["report"].startswith("No problem in ")
    assert [*found(no_namespace).values(), *found(no_match).values()] == ["NotFound"] * 2


def test_a_wait_ends_with_health_or_with_the_report(play_in_worker, kubectl):
    kubectl.create(service("web", "web"))
    here = {"namespace": kubectl.namespace, "wait": True}
    running = play_in_worker.start(health(**here, timeout=0, fails=True), health(**here))
    eventually(lambda: "s Service" in running.stderr)
    kubectl.create(workload())
    timed_out, healthy = running.results()
    assert (timed_out["reason"], "it has no endpoints" in timed_out["msg"]) == ("Timeout", True)
    assert (healthy["healthy"], kubectl.get("deploy", "web")["status"]["readyReplicas"]) == (True, 1)
