import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, pod, pod_spec, workload
from tests.integration.support.playbook import action

pytestmark = pytest.mark.health
status, k8s = action("rollout_status"), action("k8s_resource")
COUNTS = ("desired", "updated", "ready", "available", "unavailable", "revision", "complete")


def counts(result):
    return tuple(result[key] for key in COUNTS)


def version(number, script="sleep 100000", **fields):
    return workload(spec=pod_spec(container(f": {number}; {script}")), **fields)


@pytest.mark.main
def test_the_three_kinds(play, kubectl):
    kubectl.create(
        workload(replicas=2),
        workload("db", kind="StatefulSet"),
        workload("agent", kind="DaemonSet"),
        workload("off", replicas=0),
    )
    results = play(
        status(name="web"), status(kind="sts", name="db"), status(kind="DaemonSet", name="agent"), status(name="off")
    )
    nodes = kubectl.get("daemonset", "agent")["status"]["desiredNumberScheduled"]
    assert [counts(result) for result in results] == [(*[pods] * 4, 0, 1, True) for pods in (2, 1, nodes, 0)]
    assert results.changed == [False] * 4


@pytest.mark.ways
def test_without_waiting_it_only_reports(call, kubectl):
    kubectl.create(workload(spec=pod_spec(nodeSelector={"no": "node"}), replicas=2))
    eventually(lambda: kubectl.get("deployment", "web")["status"].get("updatedReplicas") == 2)
    report, missing, other_kind = call(
        status(name="web", wait=False),
        status(name="other", wait=False, fails=True),
        status(kind="Job", name="web", fails=True),
    )
    assert counts(report) == (2, 2, 0, 0, 2, 1, False)
    assert (missing["reason"], other_kind["reason"]) == ("NotFound", "InvalidArguments")


def test_a_missing_workload_gets_five_seconds(call):
    result = call.one(status(name="missing", fails=True))
    assert result["reason"] == "NotFound"
    assert 5 <= result["duration"] < 60


def test_partition_and_on_delete(call, kubectl):
    partitioned = {"kind": "StatefulSet", "replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}
    on_delete = {"kind": "StatefulSet", "replicas": 2, "updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}
    kubectl.roll_out(version(1, **partitioned))
    _updated, partly, _again, kept = call(
        k8s(definition=version(2, **partitioned)),
        status(kind="sts", name="web"),
        k8s(definition=version(3, **on_delete)),
        status(kind="sts", name="web"),
    )
    assert counts(partly) == (2, 1, 2, 2, 0, 2, True)
    assert counts(kept) == (2, 0, 2, 2, 0, 3, True)
    assert "2 kept at an older revision" in kept["msg"]


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_a_bad_update_fails_and_a_good_one_over_it_passes(call, kubectl, kind):
    def broken(number):
        return workload(
            kind=kind,
            spec=pod_spec(container(f"echo broken {number}; exit 1", readinessProbe={"exec": {"command": ["false"]}})),
        )

    kubectl.roll_out(version(1, kind=kind))
    following = {"kind": kind, "name": "web", "fail_after": {"restarts": 1}}
    results = call(
        k8s(definition=broken(2), apply=True),
        status(**following, fails=True),
        k8s(definition=version(1, kind=kind), apply=True),
        status(**following),
    )
    assert (results[1]["reason"], results[1]["complete"], results[1]["revision"]) == ("CrashLoopBackOff", False, 2)
    assert "broken 2" in results[1]["msg"]
    assert (results[3]["complete"], results[3]["revision"]) == (True, 3)


def test_pods_that_are_not_the_current_revisions_neither_fail_nor_delay_it(call, kubectl):
    kubectl.create(pod("impostor", pod_spec(container(image="Not A Name")), labels={"app": "web"}))
    kubectl.roll_out(
        workload(spec=pod_spec(container("trap '' TERM; sleep 100000"), terminationGracePeriodSeconds=600))
    )
    assert call(k8s(definition=version(2)), status(name="web"))[1]["complete"]
    assert any("deletionTimestamp" in found["metadata"] for found in kubectl.list("pods"))
    kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")


def test_the_progress_deadline_counts_only_for_its_own_revision(call, kubectl):
    stuck = workload(
        spec=pod_spec(container(readinessProbe={"exec": {"command": ["false"]}})), progressDeadlineSeconds=2
    )
    results = call(
        k8s(definition=stuck, apply=True),
        status(name="web", fails=True),
        k8s(definition=version(2, progressDeadlineSeconds=600), apply=True),
        status(name="web"),
    )
    assert results.reasons == [None, "ProgressDeadlineExceeded", None, None]


def test_a_stateful_set_held_up_by_an_old_pod_says_so(call, kubectl):
    kubectl.create(workload(kind="StatefulSet", spec=pod_spec(container(image="Not A Name"))))
    eventually(lambda: "InvalidImageName" in kubectl("get", "pods"))
    results = call(
        k8s(definition=version(2, kind="StatefulSet")), status(kind="sts", name="web", timeout=2, fails=True)
    )
    assert results[1]["reason"] == "Timeout"
    assert "older revision" in results[1]["msg"]
