"""Faults between a task and its cluster. test_wait_ready.py and test_pod_exec.py have those of their streams."""

import json
import math

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, custom, definition, pod
from tests.integration.support.playbook import action

pytestmark = pytest.mark.client
k8s, info, api = action("k8s_resource"), action("k8s_info"), action("k8s_api")
apply, wait, run = action("k8s_apply"), action("wait_ready"), action("pod_exec")


@pytest.mark.parametrize("fault", [429, 500, 503, "reset", "lose", "silence", "short", "stuck", "outage"])
def test_a_passing_fault_is_survived_with_the_right_changed(call, kubectl, proxy, fault):
    kubectl.create(pod())
    writes = ("^POST", "^PATCH.*/settings", "^PATCH(?!.*dryRun).*/applied", "^DELETE")
    reads = ("^GET /api/v1$", r"^GET .*configmaps\?", r"^GET .*pods\?", "^GET .*pods/solo$")
    for request in (writes[0], *reads[1:]) if fault == "outage" else (*writes, *reads):
        proxy.inject(request, fault)
    through = {"host": proxy.url, "request_timeout": 15 if fault == "outage" else 6}
    results = call(
        k8s(kind="ConfigMap", generate_name="once-", **through),
        k8s(definition=config_map(), **through),
        k8s(definition=config_map(key="other"), **through),
        apply(definition=config_map("applied"), **through),
        info(kind="ConfigMap", namespace=kubectl.namespace, field_selectors=["metadata.name=settings"], **through),
        k8s(definition=config_map(), state="absent", **through),
        wait(kind="Pod", name="solo", **through),
        run(pod="solo", shell="echo once >> /tmp/runs; cat /tmp/runs", **through),
    )
    assert proxy.unused_faults() == []
    assert results.changed == [True, True, True, True, False, True, False, True]
    assert results[0]["method"] == "create"
    assert results[4]["resources"][0]["data"] == {"key": "other"}
    assert results[7]["stdout"] == "once\n"
    assert kubectl.names("configmaps") == ["applied", results[0]["result"]["metadata"]["name"]]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(429, "TooManyRequests"), (503, "ServiceUnavailable"), ("reset", "Unreachable"), ("silence", "Unreachable")],
)
@pytest.mark.core
def test_a_lasting_fault_ends_each_kind_of_task(play_in_worker, kubectl, proxy, fault, reason):
    kubectl.create(pod())
    proxy.inject(r"^(POST|PATCH)|(configmaps|pods)\?|/exec", fault, times=math.inf)
    through = {"host": proxy.url, "request_timeout": 1, "fails": True}
    *plain, waited, ran = results = play_in_worker(
        k8s(definition=config_map(), **through),
        apply(definition=config_map(), **through),
        info(kind="ConfigMap", **through),
        wait(kind="Pod", name="solo", timeout=3, **through),
        run(pod="solo", command="true", **through),
    )
    assert [(result["reason"], result["changed"]) for result in plain] == [(reason, False)] * 3
    assert (waited["reason"], waited["changed"]) == (reason, False)
    # Without a reply, nobody can tell whether the command has started.
    assert (ran["reason"], ran["changed"]) == ((reason, False) if isinstance(fault, int) else ("StreamLost", True))
    assert all(("injected fault" if isinstance(fault, int) else proxy.url) in result["msg"] for result in results)


@pytest.mark.parametrize("source", ["exec", "tokenFile", "token"])
def test_a_token_that_expires_during_a_wait(play_in_worker, kubectl, proxy, source):
    def issue(token):
        play_in_worker.write("token", token)
        status = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}}
        play_in_worker.write("credential", json.dumps(status))
        proxy.admits = token.__eq__

    issue("first")
    folder = play_in_worker.folder
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [f"{folder}/credential"]}
    config = kubectl.config()
    config["users"][0]["user"] = {source: {"exec": plugin, "tokenFile": f"{folder}/token", "token": "first"}[source]}
    running = play_in_worker.start(
        wait(kind="cm", name="settings", kubeconfig=config, host=proxy.url, fails=source == "token")
    )
    eventually(lambda: proxy.seen("watch=true"))
    issue("second")
    eventually(lambda: len(proxy.seen("watch=true")) > 1)
    kubectl.create(config_map())
    assert running.results().reasons == ["Unauthorized" if source == "token" else None]


@pytest.mark.parametrize("module", ["k8s_resource", "k8s_apply"])
def test_a_kind_that_another_run_just_defined_is_waited_for(call, kubectl, proxy, group, module):
    kubectl.define(definition(group, status=False))
    proxy.inject("^(POST|PATCH) .*widgets", 404, times=2)
    assert call.one(action(module)(definition=custom(group), host=proxy.url, wait=False))["changed"]
    assert len(kubectl.names(f"widgets.{group}")) == 1


@pytest.mark.ways
def test_a_lasting_fault_in_discovery_is_no_missing_kind(call, kubectl, proxy):
    proxy.inject("^GET /apis", 503, times=math.inf)
    proxy.inject("^GET /version", "silence", times=math.inf)
    through = {"host": proxy.url, "request_timeout": 1, "fails": True}
    results = call(
        info(kind="deploy", **through),
        k8s(kind="Deployment", api_version="apps/v1", name="web", state="absent", **through),
        api(path="/version", **through),
    )
    assert results.reasons == ["ServiceUnavailable"] * 2 + ["Unreachable"]
    assert results.changed == [False] * 3
    assert "no reply" in results[2]["msg"]


def test_a_raw_write_whose_reply_is_lost_is_not_sent_again(call, kubectl, proxy):
    proxy.inject("^POST", "lose")
    body = {"metadata": {"generateName": "raw-"}}
    path = f"/api/v1/namespaces/{kubectl.namespace}/configmaps"
    assert call.one(api(method="POST", path=path, body=body, host=proxy.url, fails=True))["changed"]
    assert len(kubectl.names("configmaps")) == 1


@pytest.mark.core
def test_of_ten_forks_on_one_object_exactly_one_changes_it(play_in_worker, kubectl):
    results = play_in_worker(
        k8s(definition=config_map()),
        k8s(definition=config_map(key="other")),
        k8s(kind="ConfigMap", name="settings", definition="data: { {{ inventory_hostname }}: x }"),
        hosts=10,
    )
    assert [sum(results.changed[start : start + 10]) for start in (0, 10, 20)] == [1, 1, 10]
    assert len(kubectl.get("configmap", "settings")["data"]) == 11
