"""The manual's examples and tables, as they stand. Those for AWX, clouds, Helm, images and k3s are with their tests."""

import functools
import gzip
import json
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.integration.support.manual import example, examples, rows, tasks_of, type_in
from tests.integration.support.objects import config_map, container, job, pod, pod_spec, secret, workload
from tests.integration.support.playbook import task
from tests.lab.image import IMAGE
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.collection


def test_getting_started(kubectl, tmp_path):
    shell = functools.partial(type_in, folder=tmp_path, kubeconfig=kubectl.kubeconfig)
    namespace = f"{kubectl.namespace}-new"
    manifest, playbook = examples("getting-started.md", namespace=namespace)
    _install, deploy, remove = examples("getting-started.md", "sh", namespace)
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/web.yml").write_text(manifest)
    (tmp_path / "deploy.yml").write_text(playbook)
    done = shell(deploy)
    assert re.findall(r"changed=(\d) .* failed=0", done.stdout) == ["1", "1", "0"], done.stdout
    (tmp_path / "manifests/web.yml").write_text(manifest.replace("httpd", "htpd"))
    assert "htpd: not found" in shell("ansible-playbook deploy.yml").stdout
    assert shell(remove).returncode == 0
    assert kubectl.get("namespace", namespace) is None


@pytest.mark.core
def test_the_examples_of_objects(play_in_worker, kubectl):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "labels": {"app": "web"}}}
    play_in_worker.write("files/service.yml", json.dumps({**service, "spec": {"ports": [{"port": 80}]}}))
    play_in_worker.write("files/settings.yml", json.dumps(config_map(colour="green")))
    play_in_worker.write("files/login.yml", json.dumps(secret(password="hunter22")))
    play_in_worker.write("templates/web.yml.j2", json.dumps(workload()))
    results = play_in_worker(*tasks_of("objects.md", kubectl.namespace))
    patched, listed, looked_up = results[3], results[8], results[9]
    assert (patched["result"]["data"], looked_up["msg"]) == ({"colour": "blue"}, "green")
    assert [bool(summary["events"]) for summary in listed["summaries"]] == [True]
    assert (kubectl.names("deployments"), kubectl.names("services"), kubectl.names("secrets")) == ([], [], ["login"])


def test_the_examples_of_applying(play_in_worker, kubectl):
    play_in_worker.write("manifests/settings.yml", json.dumps(config_map()))
    play_in_worker.write("templates/worker.yml.j2", json.dumps(workload("worker", replicas=0)))
    results = play_in_worker(*tasks_of("../README.md", kubectl.namespace), *tasks_of("apply.md", kubectl.namespace))
    counts = [(len(result["created"]), len(result["pruned"])) for result in results]
    assert counts == [(1, 0), (0, 0), (2, 0), (0, 2), (0, 0), (0, 0), (0, 1)]


def test_the_examples_of_waiting_health_and_reasons(play_in_worker, kubectl):
    kubectl.roll_out(workload())
    crashing = pod_spec(container("echo the cause; exit 1", readinessProbe={"exec": {"command": ["false"]}}))
    play_in_worker.write("files/worker.yml", json.dumps(workload("worker", crashing)))
    pages = ("health.md", "reasons.md", "waiting.md")
    results = play_in_worker.start(*(item for page in pages for item in tasks_of(page, kubectl.namespace))).finished()
    *passed, crashed, rescued, health = results
    assert [result["failed"] for result in passed] == [False] * 10
    assert (passed[2]["reason"], crashed["reason"], health["msg"]["state"]) == ("NotFound", "CrashLoopBackOff", "ready")
    assert "the cause" in str(rescued)


@pytest.mark.core
def test_the_examples_of_netbird(play_in_worker, kubectl, netbird):
    """Those of the role are with its tests."""
    tasks = [item for item in tasks_of("netbird.md") if any(key.startswith("windlass.cluster.netbird") for key in item)]
    results = play_in_worker(
        *tasks,
        task("k8s_apply", src=str(CHECKOUT / "playbooks/files/netbird-crds.yml")),
        task("k8s_apply", definition=example("netbird.md", "kind: NetworkRoute"), wait=False),
        task("netbird_sync", namespace=kubectl.namespace),
        task("wait_ready", kind="NetworkRoute", name="pods", timeout=10),
        env=netbird.env,
    )
    assert results.changed[: len(tasks)] == [True] * 7


def test_the_api_server_takes_the_manifest_of_kube_vip(play_in_worker):
    template = play_in_worker.write("kube-vip.yaml.j2", example("k3s.md", "# templates/kube-vip.yaml.j2"))
    variables = {"k3s_install_address": "192.168.1.100", "ansible_facts": {"default_ipv4": {"interface": "eth0"}}}
    tried = play_in_worker.one(task("k8s_apply", template=template, check_mode=True), vars=variables)
    assert len(tried["created"]) == 4


def test_the_examples_of_jobs_and_operating(play_in_worker, kubectl, idle_node):
    kubectl.create(secret(password="old"))
    kubectl.roll_out(workload(spec=pod_spec(container(envFrom=[{"secretRef": {"name": "login"}}]))))
    kubectl("create", "cronjob", "report", f"--image={IMAGE}", "--schedule=0 0 31 2 *", "--", "echo", "reported")
    play_in_worker.write("files/migrate.yml", json.dumps(job(script="echo migrated")))
    results = play_in_worker(
        *tasks_of("jobs.md", kubectl.namespace),
        *tasks_of("operating.md", kubectl.namespace, {"worker-1": idle_node}),
        vars={"new_password": "new-password"},
    )
    assert [result["stdout"] for result in results[:3]] == ["migrated\n", "migrated\n", "reported\n"]
    assert (results.changed, results[6]["restarted"]) == ([True] * 9, [f"Deployment {kubectl.namespace}/web"])


def test_the_examples_of_pods(play_in_worker, kubectl):
    kubectl.roll_out(workload())
    kubectl.sh("deploy/web", "echo heap > /tmp/heap.dump; echo GET > /tmp/access.log")
    play_in_worker.write("files/orders.csv", "1,socks\n")
    play_in_worker.write("files/site/index.html", "front page")
    *_others, listed, through_the_connection = play_in_worker(*tasks_of("pods.md", kubectl.namespace))
    folder = play_in_worker.folder
    fetched = ("fetched/index.html", "fetched/robots.txt", "logs/access.log", "dumps/heap.dump")
    assert [(folder / name).read_text() for name in fetched] == ["front page", "User-agent: *\n", "GET\n", "heap\n"]
    assert gzip.decompress((folder / "orders.csv.gz").read_bytes()) == b"1,socks\n"
    assert "heap.dump" in listed["stdout_lines"]
    assert through_the_connection["stdout_lines"] == kubectl.names("pods")


def test_the_examples_of_secrets(play_in_worker, kubectl):
    kubectl("create", "serviceaccount", "ci")
    play_in_worker.write("files/settings.yml", json.dumps(config_map()))
    tasks = tasks_of("secrets.md", kubectl.namespace)
    assert play_in_worker(*tasks, *tasks).changed == [True, False, *[True] * 5, *[False] * 7]


def test_the_examples_of_reaching_apps_and_volumes(play_in_worker, kubectl, claim):
    script = "echo front page > /data/index.html; httpd -f -h /data"
    mounts = [{"name": "data", "mountPath": "/data"}]
    server = container(script, readinessProbe={"tcpSocket": {"port": 80}, "periodSeconds": 1}, volumeMounts=mounts)
    kubectl.roll_out(workload(spec=pod_spec(server, volumes=claim())))
    kubectl("expose", "deployment", "web", "--port=80")
    results = play_in_worker(
        *tasks_of("reaching-apps.md", kubectl.namespace), *tasks_of("volumes.md", kubectl.namespace)
    )
    assert [result["content"] for result in results if "content" in result] == ["front page\n"] * 2
    assert results.changed == [False, False, False, False, True, True, False]


@pytest.mark.core
def test_the_authentication_examples(play_in_worker, kubectl, access):
    config = kubectl.config()
    config["contexts"][0]["name"] = "prod"
    play_in_worker.write("prod.kubeconfig", json.dumps(config))
    play_in_worker.write("ca.pem", Path(access.ca).read_text())
    token = kubectl.account("robot", ("", "nodes", "list"), cluster_wide=True)
    answer = {"kind": "ExecCredential", "status": {"token": token}}
    script = f"#!/bin/sh\ntest \"$2 $PROFILE\" = 'prod deploy' && echo '{json.dumps(answer)}'"
    os.chmod(play_in_worker.write("bin/get-token", script), 0o755)
    results = play_in_worker(
        *tasks_of("authentication.md", replacements={"https://cluster.example.com": access.server}),
        env={"KUBECONFIG": "/nowhere", "PATH": f"{play_in_worker.folder}/bin:/bin"},
        vars={"token": token},
    )
    assert [result["exists"] for result in results] == [True] * 3


def test_the_ad_hoc_equivalents_of_kubectl(kubectl, tmp_path):
    kubectl.roll_out(workload())
    (tmp_path / "web.yml").write_text(json.dumps(workload(spec=pod_spec(container("echo hi; sleep 100000")))))
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/settings.yml").write_text(json.dumps(config_map()))
    for original, module, arguments in ([cell.strip("`") for cell in row] for row in rows("kubectl.md")):
        quoted = shlex.quote(arguments.replace("shop", kubectl.namespace))
        command = f"ansible localhost -m windlass.cluster.{module} -a {quoted} 2> stderr"
        output = type_in(command, tmp_path, kubectl.kubeconfig).stdout
        outcome = "SUCCESS" if re.match("get|describe|logs|wait|rollout status", original) else "CHANGED"
        assert output.startswith(f"localhost | {outcome}"), output + (tmp_path / "stderr").read_text()
    assert "localhost" in (tmp_path / "hosts").read_text()
    assert kubectl.names("deployments") == []


def rule(text):
    *verbs, target = text.split()
    name, slash, subresource = target.partition("/")
    resource, _dot, group = name.partition(".")
    return group, resource + slash + subresource, " ".join(verbs)


def test_each_use_works_with_only_its_permissions(play_in_worker, kubectl, claim):
    claim()
    failing = pod_spec(container("echo the cause; exit 1", readinessProbe={"exec": {"command": ["false"]}}))
    kubectl.create(
        config_map(), secret(key="value"), pod(), workload("broken", failing), workload("db", kind="StatefulSet")
    )
    kubectl.create(workload("consumer", pod_spec(container(envFrom=[{"secretRef": {"name": "login"}}])), replicas=0))
    kubectl.roll_out(workload())
    kubectl("rollout", "status", "statefulset/db")
    kubectl("set", "image", "statefulset/db", "app=127.0.0.1:1/nope:1")
    kubectl("create", "service", "clusterip", "web", "--tcp=80")
    web, other = {"kind": "deploy", "name": "web"}, workload("other", replicas=0)
    volume = {"claim": "data", "path": "data.tar"}
    labelled = {**other, "metadata": {"name": "other", "labels": {"doomed": "yes"}}}
    uses = {
        "k8s_info by name": [task("k8s_info", **web)],
        "k8s_info list": [task("k8s_info", kind="deploy", namespace=kubectl.namespace)],
        "k8s_info with events": [task("k8s_info", **web, events=True)],
        "k8s_info summary of a Service": [task("k8s_info", kind="svc", name="web", summary=True)],
        "k8s_resource present": [
            task("k8s", definition=obj) for obj in (other, labelled, workload("third", replicas=0))
        ],
        "k8s_resource with force": [task("k8s", definition=labelled, force=True)],
        "k8s_resource absent": [task("k8s", kind="deploy", name="third", state="absent", wait=True)],
        "k8s_resource absent by selector": [
            task("k8s", kind="deploy", namespace=kubectl.namespace, label_selectors=["doomed"], state="absent")
        ],
        "k8s_apply": [task("k8s_apply", definition=workload("applied", replicas=0))],
        "k8s_apply with a set and prune": [
            task("k8s_apply", definition=workload(name, replicas=0), set_name="app", prune=True)
            for name in ("old", "new")
        ],
        "k8s_apply absent": [task("k8s_apply", set_name="app", state="absent")],
        "workload": [
            task("workload", name="app", image=IMAGE, replicas=0, **options)
            for options in ({"port": 80}, {}, {"state": "absent"})
        ],
        "k8s_json_patch": [
            task("k8s_json_patch", **web, patch=[{"op": "add", "path": "/spec/revisionHistoryLimit", "value": 5}])
        ],
        "k8s_scale": [task("k8s_scale", **web, replicas=2, wait_timeout=120)],
        "rollout restart, pause, resume": [
            task("rollout", **web, state=state) for state in ("paused", "resumed", "restarted")
        ],
        "rollout undo": [task("rollout", **web, state="rolled_back")],
        "rollout undo of a StatefulSet": [task("rollout", kind="sts", name="db", state="rolled_back")],
        "rollout_status, wait_ready": [task("rollout_status", **web), task("wait_ready", **web)],
        "a wait that watches and diagnoses": [
            task("wait_ready", kind="deploy", name="broken", fail_after={"restarts": 1}, fails=True)
        ],
        "pod_exec": [task("pod_exec", pod="solo", command="true")],
        "pod_exec by workload": [task("pod_exec", pod="deploy/web", command="true")],
        "pod_exec with a debug image": [task("pod_exec", pod="solo", command="true", debug_image=IMAGE)],
        "pod_logs": [task("pod_logs", name="solo")],
        "pod_logs by selector": [task("pod_logs", label_selectors=["app=web"])],
        "job_run": [task("job_run", definition=job(script=script)) for script in ("true", "echo again")],
        "job_run with a time to live": [
            task("job_run", definition=job("brief", script, ttlSecondsAfterFinished=0)) for script in ("true", ":")
        ],
        "restart_consumers": [task("k8s", definition=secret(key="new"), restart_consumers=True)],
        "k8s_secret": [task("k8s_secret", name="db", generate={key: {}}) for key in ("password", "salt")],
        "service_account_token": [task("service_account_token", name="default", kubeconfig_dest="short")],
        "service_account_token with long_lived": [
            task("service_account_token", name="default", kubeconfig_dest="long", long_lived=True)
        ],
        "port_forward to a pod": [task("port_forward", name="solo", port=80)],
        "port_forward to a Service": [task("port_forward", name="svc/web")],
        "volume_backup": [task("volume_backup", **volume, state=state) for state in ("saved", "restored")],
        "volume_backup with stop": [task("volume_backup", **volume, stop=["deploy/web"], stable_for=0)],
        "lookup secret": [
            task("ansible.builtin.debug", msg="{{ lookup('windlass.cluster.secret', 'login', api_key=token) }}")
        ],
        "lookup configmap": [
            task("ansible.builtin.debug", msg="{{ lookup('windlass.cluster.configmap', 'settings', api_key=token) }}")
        ],
    }
    documented = {use.replace("`", ""): re.findall("`(.*?)`", rights) for use, rights in rows("rbac.md")}
    assert list(documented) == list(uses)
    tasks = []
    for number, (use, rights) in enumerate(documented.items()):
        token = kubectl.account(f"only-{number}", *map(rule, rights))
        tasks += [{**item, "vars": {"token": token}, "environment": {"K8S_AUTH_API_KEY": token}} for item in uses[use]]
    (failure,) = [result for result in play_in_worker(*tasks) if result["failed"]]
    assert "the cause" in failure["msg"]
    assert "windlass-job-brief" in kubectl.names("configmaps")
    assert failure["diagnosis"][0]["events"]
