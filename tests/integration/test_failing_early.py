"""Each way in which pods fail to become ready, with real pods."""

import math
import time
from datetime import datetime

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, job, pod, pod_spec, secret, workload
from tests.integration.support.playbook import action, task
from tests.integration.support.proxy import Answer
from tests.integration.test_wait_ready import waiting
from tests.lab.components import NODE_NAME

pytestmark = pytest.mark.health
k8s, wait = action("k8s_resource"), action("wait_ready")
SHORT = {"restarts": 1, "image_pull": 1, "config": 1, "create": 1, "unschedulable": 1, "unbound_claim": 1}
NEVER_READY = {"readinessProbe": {"exec": {"command": ["sh", "-c", "echo not yet; false"]}, "periodSeconds": 1}}
UNPULLABLE = pod_spec(container(image="127.0.0.1:1/nope:1"))
FROM_SECRET = pod_spec(container(envFrom=[{"secretRef": {"name": "login"}}]))
UNSCHEDULABLE = pod_spec(container(resources={"requests": {"cpu": "1000"}}))
CLAIMING = pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "no-claim"}}])
BAD_SYSCTL = pod_spec(securityContext={"sysctls": [{"name": "net.ipv4.ip_local_port_range", "value": "none"}]})
MOUNTING = pod_spec(
    container(volumeMounts=[{"name": "conf", "mountPath": "/conf"}]),
    volumes=[{"name": "conf", "configMap": {"name": "no-map"}}],
)
GREEDY = container(
    "x=$(head -c 200000000 /dev/zero | tr '\\0' x)", resources={"limits": {"memory": "24Mi"}}, **NEVER_READY
)

# A container that exits needs a probe here: on a busy node it would count as ready until its exit is noticed.
CASES = {
    "invalid image": (workload(spec=pod_spec(container(image="Not A Name"))), "InvalidImageName", ["Not A Name"]),
    "failed job": (job(script="echo no such table; exit 3"), "BackoffLimitExceeded", ["code 3", "no such table"]),
    "failed pod": (
        pod(spec=pod_spec(container("echo gave up; exit 4", **NEVER_READY), restartPolicy="Never")),
        "Error",
        ["code 4", "gave up"],
    ),
    "out of memory": (workload(spec=pod_spec(GREEDY)), "CrashLoopBackOff", ["137"]),
    "init container": (
        workload(
            kind="StatefulSet", spec=pod_spec(initContainers=[container("echo no database; exit 5", name="prepare")])
        ),
        "CrashLoopBackOff",
        ["init container prepare", "code 5", "no database"],
    ),
    "missing program": (
        workload(spec=pod_spec(container(command=["nothing"]))),
        "CrashLoopBackOff",
        ['"nothing"', "not found"],
    ),
    "sidecar of a job": (
        job(
            template={
                "spec": pod_spec(
                    initContainers=[container("exit 6", "side", restartPolicy="Always")], restartPolicy="Never"
                )
            }
        ),
        "CrashLoopBackOff",
        ["init container side", "code 6"],
    ),
    "unpullable": (workload(spec=UNPULLABLE), "ImagePullBackOff", ["127.0.0.1:1/nope:1", "connection refused"]),
    "missing secret": (workload(kind="DaemonSet", spec=FROM_SECRET), "CreateContainerConfigError", ['secret "login"']),
    "missing volume": (workload(spec=MOUNTING), "FailedMount", ['configmap "no-map"']),
    "refused pods": (workload(spec=pod_spec(serviceAccountName="no-account")), "FailedCreate", ["no-account"]),
    "no sandbox": (workload(spec=BAD_SYSCTL), "FailedCreatePodSandBox", ["ip_local_port_range: invalid argument"]),
    "unschedulable": (workload(spec=UNSCHEDULABLE), "Unschedulable", ["Insufficient cpu"]),
    "unbound claim": (workload(spec=CLAIMING), "Unschedulable", ["no-claim", "storage class"]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_cause(call, case):
    manifest, reason, words = CASES[case]
    result = call.one(k8s(definition=manifest, wait=True, fail_after=SHORT, fails=True))
    assert (result["reason"], result["changed"]) == (reason, True)
    assert [word for word in words if word not in result["msg"]] == [], result["msg"]
    assert len(result["msg"]) < 700
    assert result["diagnosis"][0]["init"] == (case in ("init container", "sidecar of a job"))


@pytest.mark.shipped_too
def test_a_crash_loop_fails_at_the_second_restart_with_the_crashed_runs_log(play, kubectl):
    script = "echo run >> /state/runs; echo attempt $(wc -l < /state/runs) failed; exit 9"
    crashing = container(script, volumeMounts=[{"name": "state", "mountPath": "/state"}], **NEVER_READY)
    kubectl.create(workload(spec=pod_spec(crashing, volumes=[{"name": "state", "emptyDir": {}}])))
    result = play.one(action("rollout_status")(name="web", fails=True))
    (entry,) = result["diagnosis"]
    assert result["reason"] == entry["reason"] == "CrashLoopBackOff"
    assert "exited with code 9 (restarts: 2)" in result["msg"]
    assert (entry["pod"], entry["container"]) == (kubectl.names("pods")[0], "app")
    assert entry["logs"] in ("attempt 2 failed", "attempt 3 failed")
    assert entry["logs"] in result["msg"]
    assert "BackOff" in [event["reason"] for event in entry["events"]]


@pytest.mark.parametrize("manifest", [workload(kind="StatefulSet"), job()], ids=["StatefulSet", "Job"])
@pytest.mark.main
def test_a_quota_that_refuses_pods(play_in_worker, kubectl, manifest):
    kubectl("create", "quota", "none", "--hard=pods=0")
    eventually(lambda: kubectl.get("quota", "none")["status"])
    result = play_in_worker.one(k8s(definition=manifest, wait=True, fail_after=SHORT, fails=True))
    assert result["reason"] == "FailedCreate"
    assert "exceeded quota" in result["msg"]


def test_a_failing_probe_ends_only_at_the_time_out(call, kubectl):
    kubectl.create(workload(spec=pod_spec(container("echo starting; sleep 100000", **NEVER_READY))))
    eventually(lambda: "Unhealthy" in kubectl("get", "events"))
    result = call.one(wait(kind="deploy", name="web", timeout=3, fail_after=SHORT, fails=True))
    assert result["reason"] == "Timeout"
    for words in ("0 of 1 pods available", "running, but not ready", "Readiness probe failed: not yet", "starting"):
        assert words in result["msg"]


def test_budgets_are_separate_and_can_be_turned_off(call, kubectl):
    kubectl.create(workload("pull", UNPULLABLE), workload("claim", CLAIMING))
    eventually(lambda: "Pull" in kubectl("get", "pods"))
    results = call(
        wait(kind="deploy", name="pull", timeout=2, fails=True),
        wait(kind="deploy", name="pull", timeout=2, fail_after=SHORT, fail_fast=False, fails=True),
        wait(kind="deploy", name="claim", timeout=2, fail_after={"unschedulable": 0}, fails=True),
        wait(objects=["deploy/claim", "deploy/pull"], fail_after={"image_pull": 1}, fails=True),
        wait(kind="deploy", name="pull", condition="Available", fail_after=SHORT, fails=True),
    )
    assert results.reasons == ["Timeout"] * 3 + ["ImagePullBackOff"] * 2
    assert "cannot pull" in results[1]["msg"]


def test_pods_that_recover_within_their_budgets_pass(play_in_worker, kubectl):
    once = container(
        "test -e /state/ran && sleep 100000; touch /state/ran; exit 1",
        volumeMounts=[{"name": "state", "mountPath": "/state"}],
    )
    kubectl.create(
        workload("late", FROM_SECRET), workload("once", pod_spec(once, volumes=[{"name": "state", "emptyDir": {}}]))
    )
    running = waiting(play_in_worker, wait(objects=["deploy/late", "deploy/once"], fail_after={"config": 60}))
    eventually(lambda: 'secret "login" not found' in running.stderr)
    kubectl.create(secret(password="here"))
    assert [obj["status"]["availableReplicas"] for obj in running.results()[0]["objects"]] == [1, 1]


def start_crash_loop(kubectl, script):
    kubectl.create(workload(spec=pod_spec(container(script))))
    kubectl.await_restart()


@pytest.mark.parametrize("seconds_to_list_pods", [0, 2])
def test_a_crash_loop_caught_between_two_crashes_does_not_pass(call, kubectl, proxy, seconds_to_list_pods):
    start_crash_loop(kubectl, "sleep 5; exit 1")
    proxy.inject(r"GET .*/pods\?", lambda: time.sleep(seconds_to_list_pods))
    failed = call.one(wait(kind="deploy", name="web", host=proxy.url, fail_after=SHORT, fails=True))
    assert (failed["reason"], proxy.unused_faults()) == ("CrashLoopBackOff", [])


def test_a_workload_that_still_counts_a_crashed_pod_as_ready_does_not_pass(call, kubectl, proxy):
    start_crash_loop(kubectl, "exit 1")
    (stale,) = kubectl.list("deployments")
    fields = ("observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
    stale["status"] = dict.fromkeys(fields, 1)
    listing = {"apiVersion": "apps/v1", "kind": "DeploymentList", "metadata": {}, "items": [stale]}
    proxy.inject(r"GET .*/deployments\?", Answer(200, listing), times=3)
    failed = call.one(wait(kind="deploy", name="web", host=proxy.url, fail_after=SHORT, fails=True))
    assert (failed["reason"], proxy.unused_faults()) == ("CrashLoopBackOff", [])


def test_pods_that_cannot_be_listed_fail_a_wait_with_the_cause_unless_there_are_none(call, kubectl, proxy):
    kubectl.create(workload("none", replicas=0))
    kubectl.roll_out(workload())
    proxy.inject(r"GET .*/pods\?", 503, times=math.inf)
    failed, _passed = call(
        wait(kind="deploy", name="web", host=proxy.url, timeout=1, fails=True),
        wait(kind="deploy", name="none", host=proxy.url, timeout=1),
    )
    assert (failed["reason"], "has not listed its pods" in failed["msg"]) == ("Timeout", True)
    assert "injected fault" in failed["msg"]


def test_pods_that_may_no_longer_be_listed_do_not_count_as_they_last_were(call, kubectl, proxy):
    kubectl.create(workload(spec=pod_spec(schedulerName="nobody")))
    (pending,) = eventually(lambda: kubectl.list("pods"))
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pending["metadata"]["name"]}}
    listing = {"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": [pending]}
    proxy.inject(r"GET .*/pods\?", Answer(200, listing))
    proxy.inject(r"GET .*/pods\?", 403)
    kubectl.create({**binding, "target": {"name": NODE_NAME}})
    result = call.one(wait(kind="deploy", name="web", host=proxy.url))
    assert (result["objects"][0]["status"]["readyReplicas"], proxy.unused_faults()) == (1, [])


def test_a_jobs_retries_are_its_own(call):
    retried = job(script="test -e /state/ran || { touch /state/ran; exit 1; }", backoffLimit=3)
    spec = retried["spec"]["template"]["spec"]
    spec.update(restartPolicy="OnFailure", volumes=[{"name": "state", "emptyDir": {}}])
    spec["containers"][0]["volumeMounts"] = [{"name": "state", "mountPath": "/state"}]
    result = call.one(k8s(definition=retried, wait=True, fail_after={"restarts": 0}))
    assert result["result"]["status"]["succeeded"] == 1


def test_an_autoscalers_promise_suspends_the_budget(call, kubectl):
    kubectl.create(pod(spec=UNSCHEDULABLE))
    subject = {
        "kind": "Pod",
        "name": "solo",
        "namespace": kubectl.namespace,
        "uid": kubectl.get("pod", "solo")["metadata"]["uid"],
    }
    event = {"reason": "TriggeredScaleUp", "message": "pod triggered scale-up", "involvedObject": subject}
    kubectl.create({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "solo.1"}, **event})
    result = call.one(wait(kind="Pod", name="solo", timeout=3, fail_after=SHORT, fails=True))
    assert result["reason"] == "Timeout"
    assert "A node is coming" in result["msg"]


def test_fewer_rights_make_the_diagnosis_thinner_and_break_nothing(call, kubectl):
    kubectl.create(workload(spec=pod_spec(container("echo secret log; exit 1", **NEVER_READY))), workload("good"))
    read = "get list watch"
    blind = kubectl.account("blind", ("apps", "deployments", read))
    without_logs = kubectl.account("no-logs", ("apps", "deployments replicasets", read), ("", "pods", read))
    thin, thinnest, _good = call(
        wait(kind="deploy", name="web", api_key=without_logs, fail_after=SHORT, fails=True),
        wait(kind="deploy", name="web", api_key=blind, fail_after=SHORT, timeout=2, fails=True),
        wait(kind="deploy", name="good", api_key=blind),
    )
    assert (thin["reason"], thin["diagnosis"][0]["logs"], thin["diagnosis"][0]["events"]) == (
        "CrashLoopBackOff",
        "",
        [],
    )
    assert (thinnest["reason"], thinnest["diagnosis"]) == ("Timeout", [])


def test_a_container_without_a_probe_whose_log_has_ended_is_not_ready_at_once(play_in_worker, kubectl, proxy):
    # So looks a program that has exited while the kubelet still calls it running. A real one does so only by chance.
    proxy.inject(r"/log\?.*follow=true", 200)
    running = play_in_worker.start(k8s(definition=workload(), namespace=kubectl.namespace, wait=True, host=proxy.url))
    running.results()
    (status,) = kubectl.list("pods")[0]["status"]["containerStatuses"]
    started = datetime.fromisoformat(status["state"]["running"]["startedAt"]).timestamp()
    assert running.last_result_at - started > 4.9


def test_a_volumes_source_that_exists_by_now_is_no_failure(call, kubectl):
    kubectl.create(workload(spec=MOUNTING))
    eventually(lambda: any(event["reason"] == "FailedMount" and event["count"] > 4 for event in kubectl.list("events")))
    kubectl("create", "configmap", "no-map")
    assert call.one(wait(kind="deploy", name="web", fail_after={"config": 0}))["objects"]


def test_the_progress_line_keeps_a_cause_that_is_at_its_end(call, kubectl):
    kubectl.create(workload(spec=BAD_SYSCTL))
    eventually(lambda: kubectl.list("events", "--field-selector=reason=FailedCreatePodSandBox"))
    results = call(wait(kind="deploy", name="web", fail_after={"create": 2}, fails=True))
    assert any(line.startswith("[host0]") and "invalid argument" in line for line in results.stderr.splitlines())


def test_a_container_that_exits_after_two_seconds_is_rolled_back(call, kubectl):
    def release(script, **options):
        definition = workload(spec=pod_spec(container(script)))
        return task("k8s_apply", definition=definition, fail_after={"restarts": 1}, **options)

    _good, failed = call(
        release("sleep 9999", stable_for=0), release("sleep 2; exit 1", rollback_on_failure=True, fails=True)
    )
    assert (failed["reason"], len(failed["rolled_back"]["restored"])) == ("CrashLoopBackOff", 1)
