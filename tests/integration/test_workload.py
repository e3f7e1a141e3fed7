import functools

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import secret, workload
from tests.integration.support.playbook import task
from tests.lab.image import IMAGE

pytestmark = pytest.mark.apps
QUICK = {"spec": {"terminationGracePeriodSeconds": 0}}
app = functools.partial(task, "workload", name="web", image=IMAGE, pod_template=QUICK)
server = functools.partial(app, command="httpd -f -p 8080", port=8080)


@pytest.mark.main
def test_the_life_of_a_server(play, kubectl):
    results = play(
        server(check_mode=True),
        server(),
        server(),
        server(service_type="NodePort", diff=True),
        app(command="sleep 100000"),
        app(state="absent", check_mode=True),
        app(state="absent"),
        app(state="absent"),
    )
    named = [f"{kind} {kubectl.namespace}/web" for kind in ("Deployment", "Service", "ServiceAccount")]
    checked, first, _same, opened, closed, would_remove, removed, _again = results
    assert results.changed == [True, True, False, True, True, True, True, False]
    assert checked["created"] == first["created"] == named
    assert checked["address"] == first["address"] == f"web.{kubectl.namespace}.svc:8080"
    assert first["cluster_ip"] == opened["cluster_ip"] is not None
    assert (first["node_port"], closed["address"]) == (None, None)
    assert opened["node_port"] >= 30000
    assert [diff["after"]["spec"]["type"] for diff in opened["diff"]] == ["NodePort"]
    assert closed["pruned"] == [named[1]]
    assert would_remove["pruned"] == removed["pruned"] == [named[0], named[2]]
    assert kubectl.names("deploy,svc,sa,cm") == ["default"]


def test_a_job_runs_again_only_when_it_changes(call, kubectl):
    job = functools.partial(app, kind="Job")
    results = call(job(command="true", env={"A": 1, "B": 2}))
    first = kubectl.names("pods")
    results += call(job(command="true", env={"B": 2, "A": 1}), job(command="true", check_mode=True))
    assert kubectl.names("pods") == first
    results += call(
        job(command="true"),
        job(command="sh -c 'echo no such table; exit 3'", fails=True),
        job(command="sh -c 'echo no such table; exit 3'", fails=True),
        app(command="true", schedule="0 3 1 1 *"),
    )
    assert results.changed == [True, False, True, True, True, False, True]
    assert "no such table" in results[4]["msg"]
    assert [obj["kind"] for obj in kubectl.list("jobs,cronjobs")] == ["CronJob"]


def test_old_pods_are_gone_before_a_job_runs_again_or_a_removal_ends(play_in_worker, kubectl):
    slow = functools.partial(app, kind="Job", pod_template={"spec": {"terminationGracePeriodSeconds": 3}})
    pods = task("k8s_info", kind="pods", namespace=kubectl.namespace)
    started = task("wait_ready", kind="pods", label_selectors=["job-name=web"])
    results = play_in_worker(
        slow(command="sleep 1000", wait=False),
        started,
        slow(command="sleep 1001", wait=False),
        pods,
        started,
        app(state="absent"),
        pods,
        hosts=2,
    )
    assert [sum(results.changed[start : start + 2]) > 0 for start in (4, 10)] == [True, True]
    assert "1000" not in str([pod["spec"]["containers"][0]["command"] for pod in results[7]["resources"]])
    assert results[-1]["resources"] == []


def test_text_stays_text_and_the_template_is_merged_last(call, kubectl):
    kubectl.create(secret(password="hunter22"))
    text = "$(HOME) $$ $$(x) a$ 'b'"
    template = {
        "metadata": {"labels": {"team": "shop"}},
        "spec": {
            "terminationGracePeriodSeconds": 0,
            "containers": [
                {"env": [{"name": "OLD", "value": "new"}], "readinessProbe": {"exec": {"command": ["true"]}}},
                {"name": "side", "image": IMAGE, "command": ["sleep", "100000"]},
            ],
        },
    }
    variables = {"TEXT": text, "ON": True, "OLD": "old", "KEY": {"secretKeyRef": {"name": "login", "key": "password"}}}
    command = ["sh", "-c", 'printf "%s\\n" "$0" "$TEXT" $ON $OLD $KEY $PORT; sleep 100000', text]
    call(server(command=command, env=variables, pod_template=template, resources={"limits": {"cpu": 0.5}}))
    printed = eventually(lambda: kubectl("logs", "--selector=team=shop", "--container=web"))
    assert printed.splitlines() == [text, text, "true", "new", "hunter22", "8080"]
    containers = kubectl.list("pods")[0]["spec"]["containers"]
    assert [container["resources"].get("limits") for container in containers] == [{"cpu": "500m"}, None]


def test_replicas_stay_unless_they_are_given(call, kubectl):
    idle = functools.partial(server, wait=False)
    assert call(idle(replicas=0), idle()).changed == [True, False]
    kubectl("scale", "deploy/web", "--replicas=2")
    assert call(idle(), idle(env={"NEW": "yes"})).changed == [False, True]
    assert kubectl.get("deploy", "web")["spec"]["replicas"] == 2


def test_a_load_balancers_address_is_waited_for(play_in_worker, kubectl):
    running = play_in_worker.start(server(service_type="LoadBalancer", replicas=0))
    eventually(lambda: kubectl.get("service", "web"))
    kubectl.set_status("service", "web", loadBalancer={"ingress": [{"ip": "2001:db8::1"}]})
    assert running.results()[0]["address"] == "[2001:db8::1]:8080"


def test_someone_elses_object_is_neither_taken_nor_removed(call, kubectl):
    kubectl.create(workload(replicas=0))
    results = call(server(fails=True), app(state="absent"))
    assert (results.reasons, results.changed) == (["NotOwned", None], [False, False])
    assert kubectl.names("deploy,svc,sa") == ["default", "web"]


def test_failures_name_their_cause(call, kubectl):
    cases = {
        "identity needs a cloud's adapter": server(identity={"roles": []}, fails=True),
        "schedule is for kind Job": app(kind="Deployment", schedule="@daily", fails=True),
        "port is for kind Deployment": server(kind="Job", fails=True),
        "need port": app(service_type="LoadBalancer", fails=True),
        "name must be": app(name="Web.1", fails=True),
        "No closing quotation": app(command="echo 'a", fails=True),
        "env: A must be": app(env={"A": None}, fails=True),
        "spec.schedule": app(schedule="daily", fails=True),
        "nodeSelectr": app(pod_template={"spec": {"nodeSelectr": {"a": "b"}}}, fails=True),
    }
    for words, result in zip(cases, call(*cases.values())):
        assert words in result["msg"]
        assert not result["changed"]
    assert kubectl.names("deploy,svc,sa,cm") == ["default"]
    crashing = server(command="sh -c 'echo no database; exit 1'", fail_after={"restarts": 1}, fails=True)
    crashed = call.one(crashing)
    assert (crashed["reason"], crashed["changed"]) == ("CrashLoopBackOff", True)
    assert "no database" in crashed["msg"]
