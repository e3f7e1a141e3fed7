import hashlib
import json
import math

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, job, pod_spec, secret, workload
from tests.integration.support.playbook import task
from tests.integration.test_ways_of_writing import write

pytestmark = pytest.mark.apps
FROM_LOGIN = {"envFrom": [{"secretRef": {"name": "login"}}]}


def rotate(password, module="k8s_resource", **options):
    return task(module, definition=secret(password=password), restart_consumers=True, **options)


def with_volume(volume):
    return pod_spec(volumes=[{"name": "data", **volume}])


def templates(kubectl):
    return {obj["metadata"]["name"]: obj["spec"]["template"] for obj in kubectl.list("deploy,sts,ds")}


def names(result):
    return [title.partition("/")[2] for title in result["restarted"]]


@pytest.mark.main
def test_a_rotation_restarts_who_uses_it_and_nobody_else(play, kubectl):
    nowhere = {"nodeSelector": {"no": "node"}}
    kubectl.create(
        secret(password="old"),
        workload(
            "agent",
            {**with_volume({"projected": {"sources": [{"secret": {"name": "login"}}]}}), **nowhere},
            "DaemonSet",
        ),
        workload("db", with_volume({"secret": {"secretName": "login"}}), "StatefulSet", replicas=0),
        workload("other", with_volume({"configMap": {"name": "login"}}), replicas=0),
    )
    kubectl.roll_out(workload(spec=pod_spec(container(**FROM_LOGIN))))
    before = templates(kubectl)
    labelled = {**secret(password="old"), "metadata": {"name": "login", "labels": {"a": "b"}}}
    same, only_a_label, predicted = play(
        rotate("old"), task("k8s", definition=labelled, restart_consumers=True), rotate("new", check_mode=True)
    )
    assert (same["changed"], names(only_a_label), names(predicted), templates(kubectl)) == (
        False,
        [],
        ["agent", "web", "db"],
        before,
    )

    rotated, seen, again = play(
        rotate("new", wait=True), task("pod_exec", pod="deploy/web", shell="echo $password"), rotate("new")
    )
    assert (names(rotated), seen["stdout"], again["changed"], names(again)) == (names(predicted), "new\n", False, [])
    assert templates(kubectl)["other"] == before["other"]
    assert "restart.windlass" not in json.dumps(
        [obj["metadata"].get("annotations") for obj in kubectl.list("deploy,sts,ds")]
    )


def test_the_workloads_own_next_apply_does_not_roll_them_again(call, kubectl):
    ways = {
        "patch": ("k8s", {}),
        "client": ("k8s", {"apply": True}),
        "server": ("k8s", {"apply": True, "server_side_apply": {"field_manager": "ci"}}),
        "replace": ("k8s", {"force": True}),
        "release": ("k8s_apply", {}),
    }
    spec = pod_spec(container(**FROM_LOGIN))
    own = [
        task(module, definition=workload(name, spec, replicas=0), **options) for name, (module, options) in ways.items()
    ]
    assert len(call(rotate("old"), *own, rotate("new"))[-1]["restarted"]) == 5
    rotated = templates(kubectl)
    assert call(*own).changed == [False] * 5
    assert templates(kubectl) == rotated


def test_the_next_run_finishes_an_interrupted_one(call, kubectl, proxy):
    kubectl.create(
        secret(password="old"), *(workload(name, pod_spec(container(**FROM_LOGIN)), replicas=0) for name in "ab")
    )
    before, cut = templates(kubectl), {"host": proxy.url, "fails": True}
    # Refused at the write of the Secret: nothing changed, so going back to the old value restarts nobody.
    proxy.inject(r"PATCH .*/secrets/(?!.*dryRun)", 403)
    _refused, unchanged = call(rotate("new", **cut), rotate("old"))
    assert (unchanged["changed"], templates(kubectl)) == (False, before)
    # Refused at the restart of one, which is its second patch.
    proxy.inject("PATCH .*/deployments/b", None)
    proxy.inject("PATCH .*/deployments/b", 403)
    partial, predicted, finished, again = call(
        rotate("new", **cut), rotate("new", check_mode=True), rotate("new"), rotate("new")
    )
    assert [names(result) for result in (partial, predicted, finished, again)] == [["a"], ["b"], ["b"], []]
    assert (partial["changed"], finished["changed"], again["changed"]) == (True, True, False)
    # One who may not restart them does not get to rotate.
    proxy.inject("PATCH .*/deployments/", 403, times=math.inf)
    assert call(rotate("third", **cut), rotate("new")).changed == [False, False]


def test_a_release_rolls_once_and_a_rollback_restarts_again(call, kubectl):
    def release(value, script, **options):
        spec = pod_spec(container(script, envFrom=[{"configMapRef": {"name": "settings"}}]))
        objects = [workload(spec=spec), config_map(key=value)]
        return task("k8s_apply", definition=objects, restart_consumers=True, fail_after={"restarts": 1}, **options)

    script = '[ "$key" != bad ] && sleep 9999'
    created, both, failed, seen = call(
        release("one", "sleep 9999"),
        release("two", script),
        release("bad", script, rollback_on_failure=True, fails=True),
        task("pod_exec", pod="deploy/web", shell="echo $key"),
    )
    assert (names(created), names(both), names(failed), failed["reason"]) == ([], [], ["web"], "CrashLoopBackOff")
    assert (failed["rolled_back"]["problems"], seen["stdout"]) == ([], "two\n")


def rolls(kubectl):
    """How often the Deployment's pod template has changed."""
    eventually(
        lambda: (
            (web := kubectl.get("deploy", "web"))["status"].get("observedGeneration") == web["metadata"]["generation"]
        )
    )
    return int(kubectl.get("deploy", "web")["metadata"]["annotations"]["deployment.kubernetes.io/revision"]) - 1


def app(password, script="one"):
    return [secret(password=password), workload(spec=pod_spec(container(script, **FROM_LOGIN)), replicas=0)]


@pytest.mark.parametrize("script", ["one", "two"], ids=["only the Secret changes", "the template changes too"])
@pytest.mark.parametrize("way", ["replace", "client-side", "release"])
def test_a_run_that_is_cut_off_at_any_write_still_rolls_once(call, kubectl, proxy, way, script):
    call(write(way, app("first")))
    for allowed in range(9):
        proxy.reset()
        proxy.inject("^(?!GET)(?!.*dryRun)", None, times=allowed)
        proxy.inject("^(?!GET)(?!.*dryRun)", 403, times=math.inf)
        objects, before = app(f"password-{allowed}", script if script == "one" else f"step {allowed}"), rolls(kubectl)
        cut = call.one(write(way, objects, restart_consumers=True, host=proxy.url, keywords={"failed_when": False}))
        kubectl("label", "--overwrite", "secret/login", "deploy/web", f"touched={allowed}")
        call(*[write(way, objects, restart_consumers=True)] * 2)
        assert rolls(kubectl) == before + 1, allowed
        if "reason" not in cut:
            break
    assert 3 <= allowed < 8


def test_what_comes_between_two_runs_neither_adds_nor_loses_a_restart(call, kubectl, proxy):
    call(write("patch", app("old")))
    cut = {"host": proxy.url, "fails": True}
    # The Secret was not written, and then only labelled.
    proxy.inject(r"PATCH .*/secrets/(?!.*dryRun)", 403)
    call(rotate("new", **cut))
    kubectl("label", "secret/login", "a=b")
    assert (names(call.one(rotate("old"))), rolls(kubectl)) == ([], 0)
    # The Secret was written, and another task has replaced the workload.
    proxy.inject("PATCH .*/deployments/web", None)
    proxy.inject("PATCH .*/deployments/web", 403)
    call(rotate("new", **cut), write("replace", app("new")[1]))
    assert (rolls(kubectl), names(call.one(rotate("new"))), rolls(kubectl)) == (0, ["web"], 1)
    # An undo starts new pods, and brings back the old revision's annotations.
    kubectl("rollout", "undo", "deploy/web")
    assert (call.one(rotate("new"))["changed"], rolls(kubectl)) == (False, 2)
    # Someone has restarted it by hand since the Secret was written.
    proxy.inject("PATCH .*/deployments/web", None)
    proxy.inject("PATCH .*/deployments/web", 403)
    call(rotate("third", **cut))
    kubectl("rollout", "restart", "deploy/web")
    assert (names(call.one(rotate("third"))), rolls(kubectl)) == ([], 3)
    # Another tool has replaced the workload, with the template that it had.
    proxy.inject("PATCH .*/deployments/web", None)
    proxy.inject("PATCH .*/deployments/web", 403)
    call(rotate("fourth", **cut))
    kubectl("replace", "-f-", stdin=json.dumps({**kubectl.get("deploy", "web"), "metadata": {"name": "web"}}))
    assert (list(map(names, call(rotate("fourth"), rotate("fourth")))), rolls(kubectl)) == ([["web"], []], 4)
    assert "annotations" not in kubectl.get("secret", "login")["metadata"]


def test_a_rollback_before_the_restart_restarts_nobody(call, kubectl, proxy):
    call(write("release", app("old")))
    proxy.inject(r"PATCH .*/jobs/(?!.*dryRun)", 403)
    options = {"restart_consumers": True, "rollback_on_failure": True, "host": proxy.url, "fails": True}
    failed, again = call(write("release", [*app("new"), job()], **options), rotate("old"))
    assert (len(failed["rolled_back"]["restored"]), again["changed"], rolls(kubectl)) == (1, False, 0)


def test_a_mark_of_version_0_2_is_finished(call, kubectl):
    kubectl.create(*app("old"))
    key = f"restart.windlass.cluster/secret-{hashlib.sha256(b'login').hexdigest()[:12]}"
    version = kubectl.get("secret", "login")["metadata"]["resourceVersion"]
    for password, restarted in (("old", []), ("new", ["web"])):
        kubectl("annotate", "deploy/web", f"{key}={version}", "--field-manager=windlass-restart")
        assert names(call(task("k8s", definition=secret(password=password)), rotate(password))[1]) == restarted
