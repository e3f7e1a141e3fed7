import time

import pytest

from plugins.module_utils.health.revisions import Pods
from plugins.module_utils.wait.budgets import Budgets
from plugins.module_utils.wait.stability_check import StabilityCheck

WEB = {
    "kind": "Deployment",
    "metadata": {"uid": "web"},
    "spec": {"template": {"spec": {"containers": [{"name": "a"}]}}},
}
FIVE_SECOND_RUN = {"terminated": {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:05Z"}}


def pod(age, probe=(), **status):
    running = {"startedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - age))}
    return {
        "metadata": {"name": "web", "uid": f"aged {age}"},
        "spec": {"containers": [{"name": "app", **dict.fromkeys(probe, True)}]},
        "status": {"phase": "Running", "containerStatuses": [{"name": "app", "state": {"running": running}, **status}]},
    }


def is_held_back(check, *pods):
    return bool(check.reason_to_wait(WEB, list(pods)))


@pytest.mark.parametrize(
    ("last_state", "age", "expected"),
    [(FIVE_SECOND_RUN, 6, True), (FIVE_SECOND_RUN, 11, False), ({}, 6, True), ({}, 16, False)],
)
def test_a_restarted_container_must_outlast_its_previous_run_even_an_unknown_one(last_state, age, expected):
    restarted = pod(age, restartCount=1, lastState=last_state)
    assert is_held_back(StabilityCheck(Budgets(None), checks_new=False), restarted) == expected


@pytest.mark.parametrize(
    ("age", "probe", "checks_new", "expected"),
    [
        (2, [], True, True),
        (2, ["livenessProbe"], True, True),
        (2, ["readinessProbe"], True, False),
        (2, [], False, False),
        (7, [], True, False),
    ],
)
def test_a_new_container_without_a_probe_must_have_run_for_a_while(age, probe, checks_new, expected):
    assert is_held_back(StabilityCheck(Budgets(None), checks_new), pod(600, probe), pod(age, probe)) == expected


@pytest.mark.parametrize("pods", [[pod(600)], [pod(-600)], []], ids=["node behind", "node ahead", "no pods to be seen"])
def test_our_own_clock_times_what_we_saw_starting(pods):
    now = [0]
    check = StabilityCheck(Budgets(None, lambda: now[0]), checks_new=True)
    check.observe(WEB, [{**found, "status": {}} for found in pods])
    held_back = []
    for now[0] in (0, 4, 6):
        held_back.append(is_held_back(check, *pods))
    assert held_back == [True, True, False]


@pytest.mark.parametrize(
    ("policy", "code", "expected"),
    [("Never", 0, False), ("OnFailure", 0, False), ("Never", 1, True), ("Always", 0, True)],
)
def test_a_new_container_that_exits_holds_back_its_pod_unless_it_has_completed(policy, code, expected):
    check, exited = StabilityCheck(Budgets(None), checks_new=True), pod(1, state={"terminated": {"exitCode": code}})
    exited["spec"]["restartPolicy"] = policy
    assert [is_held_back(check, pod(1)), is_held_back(check, exited)] == [True, expected]


def test_a_sidecar_that_exits_has_not_completed_whatever_the_pods_policy():
    check, exited = StabilityCheck(Budgets(None), checks_new=True), pod(1, state={"terminated": {"exitCode": 0}})
    sidecar = {"name": "app", "restartPolicy": "Always"}
    exited["spec"] = {"restartPolicy": "Never", "containers": [], "initContainers": [sidecar]}
    assert [is_held_back(check, pod(1)), is_held_back(check, exited)] == [True, True]


UP, DOWN = ({"status": {"conditions": [{"type": "Ready", "status": status}]}} for status in ("True", "False"))


@pytest.mark.parametrize(
    ("pods", "counted", "expected"),
    [
        pytest.param(Pods(None, [DOWN]), 1, [True, True], id="crashed"),
        pytest.param(Pods(None, [UP, {"status": {"phase": "Pending"}}]), 2, [True, True], id="start not yet seen"),
        pytest.param(Pods(None, [UP], [DOWN]), 2, [True, True], id="kept at an older revision"),
        pytest.param(Pods(None, [UP], [], [UP]), 2, [True, True], id="being deleted"),
        pytest.param(Pods(None, [UP, DOWN]), 1, [False, False], id="not counted"),
        pytest.param(Pods(None, [DOWN], [UP]), 1, [False, False], id="available by its old pods"),
        pytest.param(Pods(None), 1, [True, False], id="deleted, or in another cluster"),
        pytest.param(Pods(None), 0, [False, False], id="scaled to zero"),
    ],
)
def test_a_workload_must_have_the_ready_pods_that_it_counts(pods, counted, expected):
    now = [0]
    check = StabilityCheck(Budgets(None, lambda: now[0]), checks_new=True)
    disagrees = []
    for now[0] in (0, 6):
        disagrees.append(bool(check.disagreement({**WEB, "status": {"readyReplicas": counted}}, pods)))
    assert disagrees == expected
