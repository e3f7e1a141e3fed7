import base64
import re

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, job, pod, pod_spec, secret, workload
from tests.integration.support.playbook import action, task

pytestmark = pytest.mark.objects
logs, info = action("pod_logs"), action("k8s_info")


@pytest.mark.main
def test_logs_of_a_pod(play, kubectl):
    spec = pod_spec(
        container("echo one; echo two; sleep 100000"),
        container(r"printf 'caf\351\n'; sleep 100000", name="latin"),
        initContainers=[container("echo prepared", name="prepare")],
    )
    kubectl.create(pod(spec=spec))
    kubectl("wait", "--for=condition=Ready", "pod/solo", "--timeout=120s")
    whole, last, none, stamped, binary, everything, no_previous = play(
        task("k8s_log", name="solo"),
        logs(name="solo", tail_lines=1),
        logs(pod="solo", tail_lines=0),
        logs(name="solo", timestamps=True, since_seconds="600"),
        logs(name="solo", container="latin"),
        logs(name="solo", all_containers=True),
        logs(name="solo", previous=True, fails=True),
    )
    assert (whole["log_lines"], whole["changed"], last["log"], none["log"]) == (["one", "two", ""], False, "two\n", "")
    assert re.match(r"\d{4}-\d\d-\d\dT\S+ one\n", stamped["log"])
    assert base64.b64decode(binary["log_base64"]) == b"caf\xe9\n"
    assert [entry["container"] for entry in everything["logs"]] == ["prepare", "app", "latin"]
    assert everything["log"].startswith("prepared\none\n")
    assert "previous terminated container" in no_previous["msg"]


def test_logs_of_workloads_and_of_an_earlier_run(call, kubectl):
    script = "test -e /state/ran && { echo second; sleep 100000; }; touch /state/ran; echo first"
    twice = pod_spec(
        container(script, volumeMounts=[{"name": "state", "mountPath": "/state"}]),
        volumes=[{"name": "state", "emptyDir": {}}],
    )
    kubectl.create(job(script="echo migrated"), pod("twice", twice))
    kubectl.roll_out(workload(spec=pod_spec(container("hostname; sleep 100000")), replicas=2))
    kubectl("wait", "--for=condition=Complete", "job/migrate", "--timeout=120s")
    kubectl("wait", "--for=jsonpath={.status.containerStatuses[0].restartCount}=1", "pod/twice", "--timeout=120s")
    one, each, finished, previous, nothing = call(
        logs(kind="Deployment", name="web"),
        logs(label_selectors=["app=web"], all_pods=True),
        logs(name="job/migrate"),
        logs(name="twice", previous=True),
        logs(label_selectors=["app=other"], fails=True),
    )
    assert one["log"] == f"{one['pod']}\n"
    assert [entry["log"] == f"{entry['pod']}\n" for entry in each["logs"]] == [True, True]
    assert (finished["log"], previous["log"], nothing["reason"]) == ("migrated\n", "first\n", "NotFound")


@pytest.mark.ways
def test_summaries_events_and_limit(call, kubectl):
    kubectl.roll_out(workload(replicas=2))
    kubectl.create(pod("waiting", pod_spec(nodeSelector={"no": "node"}), labels={"app": "web"}))
    kubectl("create", "service", "clusterip", "web", "--tcp=80")
    addresses = sorted(filter(None, (found["status"].get("podIP") for found in kubectl.list("pods"))))
    eventually(lambda: all(address in kubectl("get", "endpointslices") for address in addresses))
    eventually(lambda: "FailedScheduling" in kubectl("get", "events"))
    here = {"namespace": kubectl.namespace, "summary": True}
    pods, deployments, services, nodes, capped = call(
        info(kind="pods", events=True, **here),
        info(kind="deploy", **here),
        info(kind="svc", **here),
        info(kind="nodes", summary=True),
        info(kind="pods", namespace=kubectl.namespace, limit=2, events=True),
    )
    waiting, running, _other = pods["summaries"]
    node = kubectl.get("node", running["node"])
    assert ("resources" in pods, pods["phases"]) == (False, {"Pending": 1, "Running": 2})
    assert (waiting["health"]["reason"], waiting["node"], running["restarts"]) == ("Unschedulable", None, 0)
    assert {event["reason"] for event in waiting["events"]} == {"FailedScheduling"}
    # A busy kubelet may warn in between.
    assert [event["reason"] for event in running["events"] if event["type"] == "Normal"][:4] == [
        "Scheduled",
        "Pulled",
        "Created",
        "Started",
    ]
    assert [deployments["summaries"][0][key] for key in ("desired", "updated", "ready", "available")] == [2] * 4
    assert services["summaries"][0]["endpoints"] == addresses
    (summary,) = [found for found in nodes["summaries"] if found["name"] == running["node"]]
    assert (summary["ready"], summary["version"]) == (True, node["status"]["nodeInfo"]["kubeletVersion"])
    assert (summary["capacity"], summary["allocatable"]) == (node["status"]["capacity"], node["status"]["allocatable"])
    assert [bool(found["events"]) for found in capped["resources"]] == [True, True]


def look_up(expression, **options):
    return task(
        "ansible.builtin.debug", msg="{{ " + expression.replace("('", "('windlass.cluster.", 1) + " }}", **options
    )


def test_lookups(play_in_worker, kubectl):
    binary = {**secret("binary", text="fine"), "data": {"raw": "/w=="}}
    kubectl.create(secret(password="{{ 6 * 7 }}", user="ü"), binary, config_map(labels={"a": "b"}, list="[1, 2]"))
    play_in_worker.write("files/config", kubectl.kubeconfig.read_text())
    expected = {
        "lookup('secret', 'login', key='password')": "{{ 6 * 7 }}",
        "lookup('secret', 'login', kubeconfig='config')": {"password": "{{ 6 * 7 }}", "user": "ü"},
        "lookup('secret', 'binary', key='text', namespace=omit, context=omit)": "fine",
        "lookup('secret', 'other', key='password', default='none')": "none",
        "lookup('configmap', name='settings', key='other', default='')": "",
        f"lookup('configmap', 'settings', namespace='{kubectl.namespace}', key='list')": "[1, 2]",
        "lookup('k8s', kind='cm', resource_name='settings').data": {"list": "[1, 2]"},
        "query('k8s', kind='cm', resource_name='other')": [],
        f"query('k8s', kind='cm', namespace='{kubectl.namespace}', label_selector='a=b')[0].kind": "ConfigMap",
        "lookup('k8s', resource_definition={'kind': 'Secret', 'metadata': {'name': 'login'} }).type": "Opaque",
        "lookup('k8s', cluster_info='version').kubernetes.major ~ 'x'": "1x",
        "'apps' in lookup('k8s', cluster_info='api_groups')": True,
    }
    assert [result["msg"] for result in play_in_worker(*map(look_up, expected))] == list(expected.values())

    errors = {
        "lookup('secret', 'other')": "other does not exist",
        "lookup('secret', 'login', key='pasword')": "It has: password, user",
        "lookup('secret', 'other', default=omit)": "other does not exist",
        "lookup('secret', none, default='x')": "as text",
        "lookup('secret', 'binary')": "not UTF-8",
        "lookup('secret', '..')": "not a valid name",
        f"lookup('secret', 'login', default='x', api_key='{kubectl.account('nobody')}')": "forbidden",
        "lookup('configmap', 'settings', kye='list')": "kye",
        "lookup('k8s', kind='Gadget', api_version='v1')": "no kind Gadget",
        "lookup('k8s', kind='cm', label_selector='')": "empty item",
    }
    results = play_in_worker(*(look_up(expression, fails=True) for expression in errors))
    assert [words for words, result in zip(errors.values(), results) if words not in result["msg"]] == []


@pytest.mark.main
def test_a_lookup_drives_a_loop(play_in_worker, kubectl):
    kubectl.create(config_map())
    loop = {"with_windlass.cluster.configmap": "settings"}
    result = play_in_worker.one(task("ansible.builtin.debug", msg="{{ item.key }}", keywords=loop))
    assert [item["msg"] for item in result["results"]] == ["value"]


def test_what_was_read_is_never_templated_again(play_locally, kubectl):
    kubectl.create(config_map(key="{{ 6 * 7 }}"))
    results = play_locally(
        task("ansible.builtin.set_fact", looked_up="{{ lookup('windlass.cluster.configmap', 'settings', key='key') }}"),
        info(kind="cm", name="settings", register="read"),
        task("k8s", definition=config_map("copy", a="{{ looked_up }}", b="{{ read.resources[0].data.key }}")),
    )
    assert results[2]["result"]["data"] == {"a": "{{ 6 * 7 }}", "b": "{{ 6 * 7 }}"}


def test_logs_past_the_limit_are_refused(call, kubectl):
    # The kubelet rotates a log at 10 MB, so it takes several.
    loud = [container("yes $(printf %01000d 0) | head -n 8500", name=f"loud-{number}") for number in range(4)]
    kubectl.create(pod(spec=pod_spec(*loud, restartPolicy="Never")))
    kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/solo", "--timeout=120s")
    everything, _ends = call(
        logs(name="solo", all_containers=True, fails=True), logs(name="solo", all_containers=True, tail_lines=1)
    )
    assert everything["reason"] == "TooLarge"
