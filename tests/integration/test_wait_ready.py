import math

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, custom, definition, job, pod, pod_spec, workload
from tests.integration.support.playbook import action

pytestmark = pytest.mark.health
wait, k8s = action("wait_ready"), action("k8s_resource")


def waiting(play, *tasks, **options):
    """Starts the tasks and returns once the first wait has said what it is waiting for."""
    running = play.start(*tasks, **options)
    eventually(lambda: "[host0] " in running.stderr or running.process.poll() is not None)
    assert running.process.poll() is None, running.stderr
    return running


@pytest.mark.shipped_too
def test_a_mixed_list_and_its_forms(play, kubectl):
    kubectl.create(workload(replicas=2), job(), config_map(), pod())
    objects = [
        "deploy/web",
        {"kind": "Job", "name": "migrate"},
        config_map(),
        {"kind": "cm", "name": "none", "state": "absent"},
    ]
    mixed, selected, by_condition, by_field, any_value, via_info = play(
        wait(objects=objects),
        wait(kind="pods", label_selectors=["app=web"], min_count=2),
        wait(kind="Deployment", name="web", condition={"type": "Progressing", "reason": "NewReplicaSetAvailable"}),
        wait(kind="Deployment", name="web", field="status.readyReplicas", value=2, timeout="60"),
        wait(kind="Pod", name="solo", field="status.podIPs[0].ip"),
        action("k8s_info")(kind="Pod", name="solo", wait=True, wait_condition={"type": "Ready"}),
    )
    assert [obj["kind"] for obj in mixed["objects"]] == ["Deployment", "Job", "ConfigMap"]
    assert (mixed["changed"], mixed["objects"][1]["status"]["succeeded"]) == (False, 1)
    assert len(selected["objects"]) == 2
    assert by_condition["objects"] == by_field["objects"]
    assert any_value["objects"][0]["status"]["podIP"] == via_info["resources"][0]["status"]["podIP"]


@pytest.mark.ways
def test_a_time_out_says_what_was_missing(call, kubectl):
    held = config_map("held", labels={"app": "few"})
    held["metadata"]["finalizers"] = ["example.com/hold"]
    kubectl.create(held, config_map(labels={"app": "few"}))
    kubectl("delete", "configmap", "held", "--wait=false")
    wishes = {
        "does not exist": {"kind": "cm", "name": "never"},
        "1 of at least 2": {"kind": "cm", "label_selectors": ["app=few"], "min_count": 2},
        "example.com/hold": {"kind": "cm", "name": "held", "state": "absent"},
        "data.key is value": {"kind": "cm", "name": "settings", "field": "data.key", "value": "other"},
        "no condition Ready": {"kind": "cm", "name": "settings", "condition": "Ready"},
        "no kind Gadget": {"kind": "Gadget", "api_version": "nowhere.example.com/v1", "name": "one"},
    }
    results = call(*(wait(wait_timeout=0, fails=True, **wish) for wish in wishes.values()))
    kubectl.patch("configmap", "held", {"metadata": {"finalizers": None}})
    assert results.reasons == ["Timeout"] * len(wishes)
    for words, result in zip(wishes, results):
        assert words in result["msg"]


def test_what_can_never_be_waited_for_fails_at_once(call, kubectl):
    results = call(
        wait(kind="cm", name="..", fails=True),
        wait(kind="cm", label_selectors=[""], state="absent", fails=True),
        wait(objects=[{"kind": "cm", "nmae": "typo"}], fails=True),
        wait(objects=[{"kind": "ConfigMap", "metadata": {}}], fails=True),
        wait(objects=[{"kind": "cm", "name": None}], fails=True),
        wait(kind="cm", name="a", value="without a field", fails=True),
        wait(kind="cm", name="a", field="", fails=True),
        wait(kind="Deployment", api_version="apps/v9", name="web", state="absent", fails=True),
        wait(kind="Deploymnet", api_version="apps/v1", name="web", fails=True),
        wait(kind="cm", name="a", state="absent", api_key=kubectl.account("nobody"), fails=True),
        wait(kind="cm", name="a", host="https://127.0.0.1:1", request_timeout=0.5, fails=True),
    )
    assert results.reasons == [*["InvalidArguments"] * 7, "UnknownKind", "UnknownKind", "Forbidden", "Unreachable"]


@pytest.mark.ways
def test_check_mode_looks_once(call, kubectl):
    kubectl.create(config_map())
    there, missing, rollout = call(
        wait(kind="cm", name="settings"),
        wait(kind="cm", name="later"),
        action("rollout_status")(name="later"),
        flags=["--check"],
    )
    assert [result.get("skipped", False) for result in (there, missing, rollout)] == [False, True, True]
    assert "does not exist" in missing["msg"]


def test_a_kind_an_object_and_a_fresh_status_that_all_come_later(play_in_worker, kubectl, group):
    running = waiting(play_in_worker, wait(kind="Widget", api_version=f"{group}/v1", name="one"))
    kubectl.define(definition(group))
    kubectl.create(custom(group, size=1))
    eventually(lambda: "no sign of readiness" in running.stderr)
    kubectl.patch(f"widgets.{group}", "one", {"spec": {"size": 2}})
    ready = [{"type": "Ready", "status": "True"}]
    kubectl.set_status(f"widgets.{group}", "one", observedGeneration=1, conditions=ready)
    eventually(lambda: "generation 1, not yet 2" in running.stderr)
    kubectl.set_status(f"widgets.{group}", "one", observedGeneration=2)
    assert running.results()[0]["objects"][0]["status"]["observedGeneration"] == 2


def test_a_custom_resource_without_a_signal_never_passes_silently(call, kubectl, group):
    kubectl.define(definition(group))
    kubectl.define(definition(group, kind="Note", status=False))
    results = call(
        k8s(definition=custom(group), wait=True, wait_timeout=1, fails=True),
        k8s(definition=custom(group, kind="Note"), wait=True),
        wait(kind=f"notes.{group}", name="one", wait_timeout=1, fails=True),
    )
    assert "wait for a condition or field" in results[0]["msg"]
    assert "Note has no status to wait for" in results.stderr


def test_stable_for_starts_again_after_a_lapse(play_in_worker, kubectl):
    kubectl.create(config_map(key="bad"))
    running = waiting(
        play_in_worker,
        wait(kind="cm", name="settings", field="data.key", value="good", stable_for=5, timeout=9, fails=True),
    )
    for value in ("good", "lapsed"):
        kubectl.patch("configmap", "settings", {"data": {"key": value}})
    eventually(lambda: "lapsed" in running.stderr)
    assert running.results().reasons == ["Timeout"]
    kubectl.patch("configmap", "settings", {"data": {"key": "good"}})
    assert play_in_worker.one(wait(kind="cm", name="settings", stable_for=2))["duration"] >= 2


def test_an_object_deleted_during_the_wait_is_not_followed_to_its_replacement(play_in_worker, kubectl):
    kubectl.create(workload(spec=pod_spec(schedulingGates=[{"name": "example.com/never"}])))
    running = waiting(play_in_worker, wait(kind="deploy", name="web", fails=True))
    kubectl("delete", "deployment", "web")
    kubectl.create(workload(replicas=0))
    assert running.results().reasons == ["Deleted"]


def test_a_kind_that_goes_during_the_wait_takes_its_objects_along(play_in_worker, kubectl, proxy, group):
    kubectl.define(definition(group))
    kubectl.create(custom(group), config_map())
    objects = [f"widgets.{group}/one", "cm/settings"]
    running = waiting(play_in_worker, wait(objects=objects, state="absent", timeout=40, host=proxy.url))
    kubectl("delete", "crd", f"widgets.{group}")
    lists = len(proxy.seen(r"widgets\?(?!watch)"))
    eventually(lambda: len(proxy.seen(r"widgets\?(?!watch)")) > lists + 1)
    kubectl("delete", "configmap", "settings")
    assert running.results()[0]["duration"] < 40


def test_a_job_that_is_deleted_as_it_ends_still_counts(call):
    results = call(
        k8s(definition=job("good", "sleep 2", ttlSecondsAfterFinished=0), wait=True),
        k8s(definition=job("bad", "sleep 2; false", ttlSecondsAfterFinished=0), wait=True, fails=True),
    )
    assert results.reasons == [None, "BackoffLimitExceeded"]


def test_a_claim_that_waits_for_its_first_consumer(call, kubectl):
    storage = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": kubectl.namespace}}
    spec = {
        "storageClassName": kubectl.namespace,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Mi"}},
    }
    kubectl.create(
        {**storage, "provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec},
    )
    lenient, strict = call(
        wait(kind="pvc", name="data", timeout=20),
        wait(kind="pvc", name="data", field="status.phase", value="Bound", timeout=0, fails=True),
    )
    kubectl("delete", "storageclass", kubectl.namespace)
    assert lenient["objects"][0]["status"]["phase"] == "Pending"
    assert "status.phase is Pending" in strict["msg"]


@pytest.mark.parametrize("fault", ["cut", "stall", "expire", 410, 429, 503, "reset", "lose", "silence"])
def test_a_lost_watch_is_survived(play_in_worker, kubectl, proxy, fault):
    proxy.inject("watch=true", fault)
    running = waiting(play_in_worker, wait(kind="cm", name="settings", host=proxy.url, timeout=60))
    eventually(lambda: len(proxy.seen("watch=true")) > 1)
    kubectl.create(config_map())
    assert running.results()[0]["objects"][0]["data"] == {"key": "value"}


def test_a_wait_watches_and_does_not_poll(call, proxy):
    call(wait(kind="cm", name="never", host=proxy.url, timeout=6, fails=True))
    assert len(proxy.seen("configmaps")) - len(proxy.seen("configmaps.*watch=true")) == 1


def test_an_outage_that_lasts_is_named(play_in_worker, proxy):
    running = waiting(
        play_in_worker, wait(kind="cm", name="never", host=proxy.url, timeout=8, request_timeout=1, fails=True)
    )
    proxy.inject("", "reset", times=math.inf)
    assert f"contact with {proxy.url} was lost" in running.results()[0]["msg"]


@pytest.mark.parametrize("verbs", ["get", "list"])
def test_a_user_who_may_not_watch_polls(play_in_worker, kubectl, verbs):
    running = waiting(
        play_in_worker, wait(kind="cm", name="settings", api_key=kubectl.account("reader", ("", "configmaps", verbs)))
    )
    kubectl.create(config_map())
    assert running.results()[0]["objects"][0]["metadata"]["name"] == "settings"


def test_two_hundred_objects_share_a_handful_of_connections(play_in_worker, kubectl, proxy):
    apps = [workload(f"app-{number}", replicas=0) for number in range(100)]
    maps = [config_map(f"map-{number}") for number in range(100)]
    running = waiting(play_in_worker, wait(objects=apps + maps, host=proxy.url))
    play_in_worker(k8s(definition=apps + maps))
    assert len(running.results()[0]["objects"]) == 200
    assert proxy.connections <= 6


@pytest.mark.core
def test_progress_goes_to_stderr_and_not_under_no_log(play_in_worker, kubectl):
    kubectl.create(pod("quiet", pod_spec(container(readinessProbe={"exec": {"command": ["false"]}}))))
    results = play_in_worker(
        wait(kind="cm", name="announced", timeout=1, fails=True),
        wait(kind="Pod", name="quiet", timeout=1, no_log=True, fails=True),
    )
    (line,) = [line for line in results.stderr.splitlines() if line.startswith("[host0] ")]
    assert line.endswith(f"s ConfigMap {kubectl.namespace}/announced: it does not exist")
    assert line not in results.stdout


def test_stable_for_does_not_pass_on_a_silent_watch(play_in_worker, kubectl, proxy):
    kubectl.create(config_map())
    proxy.inject("watch=true", "silence", times=math.inf)
    goal = {"kind": "cm", "name": "settings", "field": "data.key", "value": "value"}
    running = play_in_worker.start(wait(**goal, stable_for=4, timeout=5, host=proxy.url, fails=True))
    eventually(lambda: proxy.seen("watch=true"))
    kubectl.patch("configmap", "settings", {"data": {"key": "lapsed"}})
    assert running.results().reasons == ["Timeout"]


def test_a_failed_pod_counts_only_if_nothing_has_replaced_it(call, kubectl):
    kubectl.roll_out(workload())
    (old,) = kubectl.names("pods")
    kubectl.patch("pod", old, {"spec": {"activeDeadlineSeconds": 1}})
    kubectl.create(
        pod(
            spec=pod_spec(container("false", readinessProbe={"exec": {"command": ["false"]}}), restartPolicy="Never"),
            labels={"app": "alone"},
        )
    )
    kubectl("wait", f"pod/{old}", "--for=jsonpath={.status.phase}=Failed", "--timeout=120s")
    replaced, alone = call(
        wait(kind="Pod", label_selectors=["app=web"]), wait(kind="Pod", label_selectors=["app=alone"], fails=True)
    )
    assert [obj["status"]["phase"] for obj in replaced["objects"]] == ["Running"]
    assert alone["reason"] == "Error"
