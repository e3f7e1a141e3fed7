import fcntl
import re

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, pod, pod_spec, workload
from tests.integration.support.playbook import action
from tests.integration.test_manual import rule
from tests.lab.components import NODE_NAME, SPARE_NODE, SPARE_TAINT
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.objects
taint = action("k8s_taint")


@pytest.fixture
def drain(admin, kubectl, only_in_the_lab):
    """Drains the second node, which is this test's alone and starts without pods."""
    with admin.kubeconfig.with_name("spare.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lambda **options: action("k8s_drain")(name=SPARE_NODE, **options)
        kubectl("delete", "deployments,daemonsets,pods", "--all", "--force", "--wait=false")
        eventually(lambda: not kubectl.list("pods", "-A", f"--field-selector=spec.nodeName={SPARE_NODE}"))
        kubectl("uncordon", SPARE_NODE)


def on_the_spare(*containers, required=False, **fields):
    where = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [SPARE_NODE]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": where}]}
    place = (
        {"nodeSelector": {"kubernetes.io/hostname": SPARE_NODE}}
        if required
        else {"affinity": {"nodeAffinity": preferred}}
    )
    return pod_spec(*containers, tolerations=[{"key": SPARE_TAINT, "operator": "Exists"}], **place, **fields)


def budget(kubectl, name, app, **limit):
    spec = {"selector": {"matchLabels": {"app": app}}, **limit}
    kubectl.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
    eventually(lambda: kubectl.get("pdb", name)["status"]["currentHealthy"])


def nodes_of(kubectl, *options):
    return [found["spec"].get("nodeName") for found in kubectl.list("pods", *options)]


def is_cordoned(kubectl):
    return kubectl.get("node", SPARE_NODE)["spec"].get("unschedulable", False)


@pytest.mark.main
@pytest.mark.core
def test_pods_move_to_the_other_node_within_their_budget(play_in_worker, kubectl, drain):
    kubectl.roll_out(workload(spec=on_the_spare(), replicas=2))
    budget(kubectl, "web", "web", minAvailable=1)
    before = [f"{kubectl.namespace}/{name}" for name in kubectl.names("pods")]
    assert nodes_of(kubectl) == [SPARE_NODE] * 2
    rights = re.findall(
        "`(.*?)`", re.search(r"- `k8s_drain` needs(.*?)\.\s", (CHECKOUT / "docs/rbac.md").read_text(), re.DOTALL)[1]
    )
    token = kubectl.account("drainer", *map(rule, rights), cluster_wide=True)

    predicted = play_in_worker.one(drain(check_mode=True))
    assert (predicted["changed"], predicted["pods"], is_cordoned(kubectl)) == (True, before, False)
    assert len(kubectl.names("pods")) == 2
    results = play_in_worker(drain(), drain(), drain(state="cordon"), env={"K8S_AUTH_API_KEY": token})
    assert (results.changed, results[0]["pods"], is_cordoned(kubectl)) == ([True, False, False], before, True)
    assert results[0]["result"] == "node spare marked unschedulable. 2 Pod(s) deleted from node."
    assert SPARE_NODE not in nodes_of(kubectl)
    kubectl("rollout", "status", "deploy/web")
    assert nodes_of(kubectl) == [NODE_NAME] * 2
    assert play_in_worker(*[drain(state="uncordon")] * 2).changed == [True, False]


def test_a_budget_that_lacks_an_evicted_pods_replacement_is_waited_for(call, kubectl, drain, proxy):
    kubectl.start(*(pod(name, on_the_spare(required=True), labels={"app": "web"}) for name in "ab"))
    budget(kubectl, "web", "web", minAvailable=1)
    eventually(lambda: kubectl.get("pdb", "web")["status"]["currentHealthy"] == 2)
    # The drain reads the budget when that counts only the last pod. The replacement comes before the next try.
    look = "^GET .*/poddisruptionbudgets"
    proxy.inject(look, lambda: eventually(lambda: kubectl.get("pdb", "web")["status"]["expectedPods"] == 1))
    proxy.inject("^POST .*/eviction", None, times=2)
    proxy.inject("^POST .*/eviction", lambda: kubectl.start(pod("replacement", labels={"app": "web"})))
    result = call.one(drain(host=proxy.url, request_timeout=120, delete_options={"force": True}))
    assert (len(result["pods"]), kubectl.names("pods")) == (2, ["replacement"])


def test_a_budget_that_is_lifted_after_the_cordon_is_outlasted_and_shown(call, kubectl, drain, proxy):
    kubectl.roll_out(workload(spec=on_the_spare()))
    budget(kubectl, "storage", "web", minAvailable=1)
    proxy.inject("^POST .*/eviction", None, times=3)
    proxy.inject("^POST .*/eviction", lambda: kubectl("delete", "pdb", "storage"))
    results = call(drain(host=proxy.url))
    assert (len(results[0]["pods"]), results[0]["blocked"]) == (1, [])
    assert "PodDisruptionBudget storage allows no disruption" in results.stderr


def test_kubectls_rules_refuse_before_the_first_eviction(call, kubectl, drain):
    here = on_the_spare(required=True)
    kubectl.apply(
        workload("agent", here, "DaemonSet"),
        workload("cache", {**here, "volumes": [{"name": "data", "emptyDir": {}}]}),
        workload("web", here),
        pod("bare", here),
        pod("done", on_the_spare(container("true"), required=True, restartPolicy="Never")),
    )
    eventually(
        lambda: sorted(found["status"]["phase"] for found in kubectl.list("pods")) == [*["Running"] * 4, "Succeeded"]
    )
    before = kubectl.names("pods")
    checked, refused = call(drain(check_mode=True, fails=True), drain(fails=True))
    assert checked["blocked"] == refused["blocked"]
    assert [re.search(r"; (\w+)", found["cause"])[1] for found in refused["blocked"]] == [
        "ignore_daemonsets",
        "force",
        "delete_emptydir_data",
    ]
    assert [name.partition("/")[2] for name in checked["pods"]] == before[3:]
    assert (refused["reason"], refused["changed"], refused["pods"]) == ("DrainBlocked", False, [])
    assert (kubectl.names("pods"), is_cordoned(kubectl)) == (before, False)

    allowed = dict.fromkeys(("ignore_daemonsets", "force", "delete_emptydir_data"), True)
    selected, rest = call(drain(pod_selectors=["app=web"]), drain(delete_options=allowed))
    assert (len(selected["pods"]), len(rest["pods"])) == (1, 3)
    assert [found["metadata"]["name"] for found in kubectl.list("pods") if found["spec"].get("nodeName")] == before[:1]


def test_a_blocked_drain_names_the_budget_and_why(call, kubectl, drain, proxy, monkeypatch):
    monkeypatch.setattr("plugins.module_utils.nodes.drain.SECONDS_FOR_STRICT_BUDGET", 1)
    kubectl.roll_out(workload(spec=on_the_spare()))
    budget(kubectl, "keep-one", "web", minAvailable=1)
    before = kubectl.names("pods")
    checked, at_once, later = results = call(
        drain(check_mode=True),
        drain(fails=True),
        drain(delete_options={"wait_timeout": 2}, fails=True),
    )
    cause = "PodDisruptionBudget keep-one allows no disruption: 1 of its 1 pods are healthy, and it needs 1"
    assert all(result["blocked"][0]["cause"].startswith(cause) for result in results)
    assert (checked["pods"], at_once["changed"], later["changed"], later["reason"]) == ([], True, False, "DrainBlocked")
    assert (cause in at_once["msg"], "(minAvailable: 1)" in later["msg"], kubectl.names("pods")) == (True, True, before)

    budget(kubectl, "second", "web", maxUnavailable=1)
    assert "keep-one, second all select it" in call.one(drain(fails=True))["msg"]
    kubectl("delete", "pdb", "--all")
    proxy.inject("/eviction", "lose")
    lost = call.one(drain(host=proxy.url))
    assert (lost["changed"], len(lost["pods"]), len(proxy.seen("/eviction"))) == (True, 1, 1)


@pytest.mark.main
def test_taints_change_and_others_stay(play_locally, kubectl, idle_node, proxy):
    def taints():
        found = kubectl.get("node", idle_node)["spec"]["taints"]
        return [(item["key"], item.get("value")) for item in found if not item["key"].startswith("node.kubernetes.io")]

    gpu, idle = (
        {"key": "gpu", "value": "a", "effect": "NoSchedule"},
        {"key": "windlass.test/idle", "effect": "NoSchedule"},
    )
    proxy.inject("PATCH", lambda: kubectl("taint", "node", idle_node, "late=yes:NoSchedule"))
    results = play_locally(
        taint(name=idle_node, taints=[{**gpu, "key": "predicted"}], check_mode=True),
        taint(name=idle_node, taints=[gpu], host=proxy.url),
        taint(name=idle_node, taints=[gpu]),
        taint(name=idle_node, taints=[{**gpu, "value": "b"}]),
        taint(name=idle_node, taints=[{"key": "gpu"}], fails=True),
        taint(name="none", taints=[gpu], fails=True),
        taint(name=idle_node, taints=[gpu, {**gpu, "value": "c"}], fails=True),
        taint(name=idle_node, taints=[{**gpu, "value": "b"}] * 2),
    )
    assert (results.changed, results.reasons[4:]) == (
        [True, True, False, True, *[False] * 4],
        ["InvalidArguments", "NotFound", "InvalidArguments", None],
    )
    assert sorted(taints()) == [("gpu", "b"), ("late", "yes"), ("windlass.test/idle", None)]
    removal = taint(name=idle_node, taints=[{"key": "gpu"}], state="absent")
    results = play_locally(removal, removal, taint(name=idle_node, taints=[idle], replace=True))
    assert (results.changed, taints()) == ([True, False, True], [("windlass.test/idle", None)])
