import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, custom, definition, job, pod_spec, workload
from tests.integration.support.playbook import action

pytestmark = pytest.mark.objects
rollout, scale, patch = action("rollout"), action("k8s_scale"), action("k8s_json_patch")


def release(number, kind="Deployment", name="web", **fields):
    variables = [{"name": f"ONLY_IN_{number}", "value": "1"}]
    return workload(name, pod_spec(container(env=variables)), kind, **fields)


def running_release(kubectl, kind="Deployment"):
    (variable,) = kubectl.get(kind, "web")["spec"]["template"]["spec"]["containers"][0]["env"]
    return int(variable["name"].rpartition("_")[2])


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
@pytest.mark.main
def test_undo_and_restart(play_in_worker, kubectl, kind):
    web = {"kind": kind, "name": "web"}
    kubectl.roll_out(release(1, kind))
    assert play_in_worker.one(rollout(**web, state="rolled_back", fails=True))["reason"] == "NoRevision"
    kubectl.roll_out(release(2, kind))
    predicted, current, undone = play_in_worker(
        rollout(**web, state="rolled_back", check_mode=True, diff=True),
        rollout(**web, state="rolled_back", to_revision=2),
        rollout(**web, state="rolled_back", diff=True),
    )
    assert (predicted["changed"], current["changed"], undone["changed"]) == (True, False, True)
    assert predicted["diff"] == undone["diff"]
    assert (running_release(kubectl, kind), undone["revision"], undone["complete"]) == (1, 3, True)

    before = {found["metadata"]["uid"] for found in kubectl.list("pods")}
    assert play_in_worker.one(rollout(**web, state="restarted"))["changed"]
    staying = {
        found["metadata"]["uid"] for found in kubectl.list("pods") if "deletionTimestamp" not in found["metadata"]
    }
    assert staying
    assert not staying & before


@pytest.mark.ways
def test_undo_takes_only_its_own_revisions_and_can_run_twice(call, kubectl):
    for number in (1, 2):
        kubectl.roll_out(release(number, replicas=0))
    for number in (7, 8, 9):
        kubectl.roll_out({**release(number, replicas=0), "metadata": {"name": "same-labels"}})
    results = call(
        rollout(name="web", state="rolled_back", to_revision=3, fails=True),
        rollout(name="web", state="rolled_back"),
        rollout(name="web", state="rolled_back", to_revision=1),
    )
    assert results.changed == [False, True, False]
    assert "It keeps: 1, 2" in results[0]["msg"]
    assert running_release(kubectl) == 1


def test_a_stateful_set_stuck_on_a_broken_pod_is_brought_back(call, kubectl):
    kubectl.roll_out(release(1, "StatefulSet", replicas=2))
    healthy = kubectl.get("pod", "web-0")["metadata"]["uid"]
    kubectl("set", "image", "statefulset/web", "app=127.0.0.1:1/nope:1")
    eventually(lambda: "Pull" in kubectl("get", "pods"))
    undo = {"kind": "sts", "name": "web", "state": "rolled_back"}
    predicted, result = call(rollout(**undo, check_mode=True), rollout(**undo))
    assert (predicted["deleted_pods"], result["deleted_pods"], result["ready"]) == (["web-1"], ["web-1"], 2)
    assert kubectl.get("pod", "web-0")["metadata"]["uid"] == healthy


@pytest.mark.ways
def test_pause_and_resume(call, kubectl):
    kubectl.create(workload(replicas=0), workload("db", kind="StatefulSet", replicas=0))
    states = ["resumed", "paused", "paused", "restarted", "resumed"]
    results = call(
        *(rollout(name="web", state=state, fails=state == "restarted") for state in states),
        rollout(kind="sts", name="db", state="paused", fails=True),
    )
    assert results.changed == [False, True, False, False, True, False]
    assert (results[3]["reason"], results[5]["reason"]) == ("Paused", "InvalidArguments")


@pytest.mark.main
def test_scaling_one_object(play, kubectl):
    kubectl.create(workload(replicas=0))
    web = {"kind": "Deployment", "name": "web", "wait_timeout": 120}
    results = play(
        scale(**web, replicas=5, check_mode=True, diff=True),
        scale(**web, replicas=2, current_replicas=1, fails=True),
        scale(**web, replicas=2, resource_version="1", fails=True),
        scale(**web, replicas=2, current_replicas=0),
        scale(**web, replicas=2, current_replicas=0),
        scale(definition=workload(), replicas=0, wait=False),
        scale(kind="Deployment", name="other", replicas=1, fails=True),
    )
    assert results.changed == [True, False, False, True, False, True, False]
    assert (results[0]["diff"]["before"], results[0]["diff"]["after"]) == (
        {"spec": {"replicas": 0}},
        {"spec": {"replicas": 5}},
    )
    assert results[3]["result"]["status"]["availableReplicas"] == 2
    assert results[6]["reason"] == "NotFound"
    assert kubectl.get("deployment", "web")["spec"]["replicas"] == 0


def test_scaling_by_selector_and_other_kinds(call, kubectl, group):
    scalable = definition(group)
    scalable["spec"]["versions"][0]["subresources"]["scale"] = {
        "specReplicasPath": ".spec.size",
        "statusReplicasPath": ".status.size",
    }
    kubectl.define(scalable)
    kubectl.create(
        workload("a", replicas=0),
        workload("b", replicas=3, paused=True),
        job(suspend=True),
        custom(group, size=1),
        config_map(),
    )
    kubectl("label", "deployments", "a", "b", "tier=web")
    several, parallel, widget, unscalable = call(
        scale(
            kind="deploy",
            label_selectors=["tier=web"],
            replicas=1,
            current_replicas=0,
            continue_on_error=True,
            wait=False,
        ),
        scale(kind="Job", name="migrate", replicas=4),
        scale(kind=f"widgets.{group}", name="one", replicas=2, wait=False),
        scale(kind="cm", name="settings", replicas=1, fails=True),
    )
    assert [item["changed"] for item in several["results"]] == [True, False]
    assert ["it has 3 replicas" in error for error in several["errors"]] == [True]
    assert (parallel["result"]["spec"]["parallelism"], widget["result"]["spec"]) == (4, {"size": 2})
    assert "cannot be scaled" in unscalable["msg"]


@pytest.mark.main
def test_a_json_patch_can_run_twice(play, kubectl):
    kubectl.create(release(1, replicas=0))
    app = "/spec/template/spec/containers/0"
    operations = [
        {"op": "add", "path": f"{app}/env/-", "value": {"name": "ADDED", "value": "1"}},
        {"op": "add", "path": "/spec/template/spec/containers/-", "value": container(name="second")},
        {"op": "remove", "path": f"{app}/command"},
        {"op": "replace", "path": "/spec/revisionHistoryLimit", "value": 3},
    ]
    web = {"kind": "deploy", "name": "web"}
    results = play(
        patch(**web, patch=operations, check_mode=True, diff=True),
        patch(**web, patch=operations, diff=True, wait=True),
        patch(**web, patch=operations),
        patch(**web, patch=[{"op": "test", "path": "/spec/replicas", "value": 9}], fails=True),
        patch(**web, patch=[{"op": "add", "path": "/spec/no/such", "value": 9}], fails=True),
        patch(**web, patch=[{"op": "add", "path": "/spec/replcas", "value": 9}], fails=True),
        patch(**web, patch=[{"op": "delete", "path": "/spec"}], fails=True),
    )
    assert results.changed == [True, True, *[False] * 5]
    assert results[0]["diff"] == results[1]["diff"]
    assert [len(found.get("env", [])) for found in results[2]["result"]["spec"]["template"]["spec"]["containers"]] == [
        2,
        0,
    ]
    for result, words in zip(results[3:], ("test of /spec/replicas", "nothing at /spec/no", "replcas", "op must be")):
        assert words in result["msg"]


def test_a_json_patch_skips_only_what_is_really_there(call, kubectl):
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    kubectl.create(workload(spec=pod_spec(container(args=["--set", "a=1"]), tolerations=tolerations), replicas=0))
    spec = "/spec/template/spec"
    additions = [
        *({"op": "add", "path": f"{spec}/containers/0/args/-", "value": word} for word in ("--set", "b=2")),
        *({"op": "add", "path": f"{spec}/containers/0/command/0", "value": word} for word in ("-i", "env")),
        {"op": "add", "path": f"{spec}/tolerations/-", "value": {"operator": "Exists"}},
    ]
    web = {"kind": "deploy", "name": "web"}
    results = call(
        patch(**web, patch=additions),
        patch(**web, patch=additions),
        patch(**web, patch=[{"op": "remove", "path": f"{spec}/containers/0/command/-1"}]),
    )
    assert results.changed == [True, False, True]
    live = kubectl.get("deployment", "web")["spec"]["template"]["spec"]
    assert live["containers"][0]["args"] == ["--set", "a=1", "--set", "b=2"]
    assert live["containers"][0]["command"] == ["env", "-i", "sh", "-c"]
    assert live["tolerations"] == [*tolerations, {"operator": "Exists"}]


def test_a_lost_reply_repeats_nothing(call, kubectl, proxy):
    kubectl.create(release(1, replicas=0, paused=True))
    kubectl("set", "env", "deployment/web", "SECOND=1")
    for request in (r"PATCH .*web\?(?!.*dryRun)", "PATCH .*scale"):
        proxy.inject(request, "lose")
    web = {"kind": "deploy", "name": "web", "host": proxy.url, "wait": False}
    results = call(
        patch(**web, patch=[{"op": "remove", "path": "/spec/template/spec/containers/0/env/0"}]),
        scale(**web, replicas=1, current_replicas=0),
    )
    assert results.changed == [True, True]
    assert kubectl.get("deployment", "web")["spec"]["template"]["spec"]["containers"][0]["env"] == [
        {"name": "SECOND", "value": "1"}
    ]
