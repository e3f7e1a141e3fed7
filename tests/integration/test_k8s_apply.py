import json
import math
import os
import re
import subprocess

import pytest

from tests.integration.support.objects import config_map, container, custom, definition, job, pod_spec, secret, workload
from tests.integration.support.playbook import action
from tests.lab import environment
from tests.lab.settings import PROGRAMS

pytestmark = pytest.mark.apps
apply = action("k8s_apply")
SET = {"set_name": "app", "prune": True}
PART_OF = "applyset.kubernetes.io/part-of"
CLAIM = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
}
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "web"},
    "spec": {"type": "NodePort", "ports": [{"port": 80}]},
}


def short(references):
    return [f"{text.partition(' ')[0]}/{text.partition(' ')[2].rpartition('/')[2]}" for text in references]


def with_env(*names, **fields):
    return workload(spec=pod_spec(container(env=[{"name": name, "value": "1"} for name in names])), **fields)


def variables(kubectl):
    return sorted(
        item["name"]
        for item in kubectl.get("deployment", "web")["spec"]["template"]["spec"]["containers"][0].get("env", [])
    )


@pytest.mark.shipped_too
def test_a_folder_from_plan_to_removal(play, kubectl, group):
    namespace = f"{kubectl.namespace}-app"
    files = {
        "app/a-web.yml": workload(spec=pod_spec(container(envFrom=[{"configMapRef": {"name": "settings"}}]))),
        "app/b-widget.json": custom(group, size=1),
        "app/config/settings.yaml": config_map(),
        "app/z-definition.yml": definition(group, status=False),
        "app/z-namespace.yml": {"kind": "Namespace", "metadata": {"name": namespace}},
        "app/README.md": "not a manifest",
        "app/.hidden.yml": config_map("hidden"),
    }
    for name, obj in files.items():
        play.write(name, json.dumps(obj))
    release = {"src": str(play.folder / "app"), "namespace": namespace, **SET}
    plan = play.one(apply(**release), flags=["--check", "--diff"])
    assert kubectl.get("namespace", namespace) is None

    first, second, guarded, complete, again = play(
        apply(**release),
        apply(**release),
        apply(**release, state="absent"),
        apply(**release, state="absent", prune_data=True, wait=False),
        apply(**release, state="absent", prune_data=True, wait=False),
    )
    assert plan["created"] == first["created"] == second["unchanged"]
    assert len(plan["diff"]) == len(first["created"]) == 5
    assert [result["changed"] for result in (first, second, guarded, complete, again)] == [
        True,
        False,
        True,
        True,
        False,
    ]
    assert short(guarded["pruned"]) == ["ConfigMap/settings", "Deployment/web", "Widget/one"]
    assert (
        guarded["kept"] == complete["pruned"] == [f"CustomResourceDefinition widgets.{group}", f"Namespace {namespace}"]
    )


def test_globs_kustomizations_vaults_and_templates_add_up(play_locally, kubectl):
    play = play_locally
    for name in ("one", "two", "vaulted"):
        play.write(f"files/maps/{name}.yml", json.dumps(config_map(name)))
    password = f"--vault-password-file={play.write('password', 'open sesame')}"
    encrypt = ["ansible-vault", "encrypt", password, play.folder / "files/maps/vaulted.yml"]
    subprocess.run(encrypt, env=environment.for_ansible(kubectl.kubeconfig), check=True, capture_output=True, input="")
    play.write("overlay/kustomization.yaml", "namePrefix: built-\nresources: [map.yml]\n")
    play.write("overlay/map.yml", json.dumps(config_map("map")))
    play.write("templates/map.j2", json.dumps(config_map("{{ 'rendered' }}")))
    results = play(
        apply(src=["maps/*.yml", "overlay"], template="map.j2", definition=config_map("inline")),
        apply(src=["maps/one.yml"], definition=config_map("one"), fails=True),
        apply(src="maps/*.json", fails=True),
        apply(src="overlay", environment={"PATH": "/nowhere"}, fails=True),
        flags=[password],
        env={"PATH": f"{PROGRAMS / 'bin'}:{os.environ['PATH']}"},
    )
    assert kubectl.names("configmaps") == ["built-map", "inline", "one", "rendered", "two", "vaulted"]
    assert "is also in" in results[1]["msg"]
    assert results.reasons[2:] == ["UnreadableSource", "KustomizeFailed"]


def test_one_bad_manifest_changes_nothing(call, kubectl):
    namespace = {"kind": "Namespace", "metadata": {"name": f"{kubectl.namespace}-new"}}
    results = call(
        apply(definition=[config_map(), workload(replcas=1)], **SET, fails=True),
        apply(definition=[config_map(), workload(replicas=-1)], **SET, fails=True),
        apply(
            definition=[namespace, config_map(), workload(replicas=-1)],
            namespace=namespace["metadata"]["name"],
            fails=True,
        ),
    )
    assert results.changed == [False] * 3
    assert "replcas" in results[0]["msg"]
    assert f"{kubectl.namespace}-new/web: spec.replicas" in results[2]["msg"]
    assert (kubectl.names("configmaps"), kubectl.get("namespace", namespace["metadata"]["name"])) == ([], None)


def test_stages_are_in_order_and_share_connections(call, kubectl, group, proxy):
    hook = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": group},
    }
    manifests = [hook, workload(replicas=0), *(config_map(f"map-{number}") for number in range(100)), definition(group)]
    call(apply(definition=manifests, host=proxy.url))
    kubectl("delete", "validatingwebhookconfiguration", group)
    written = [line.partition("?")[0].split("/")[-2] for line in proxy.seen("^PATCH (?!.*dryRun)")]
    assert written == [
        "customresourcedefinitions",
        *["configmaps"] * 100,
        "deployments",
        "validatingwebhookconfigurations",
    ]
    assert 1 < proxy.connections < 30


MAKERS = {
    "kubectl apply": ["apply"],
    "kubectl apply --server-side": ["apply", "--server-side"],
    "kubernetes.core": ["create", "--field-manager=OpenAPI-Generator"],
    "k8s_apply": None,
}


@pytest.mark.parametrize("maker", MAKERS)
def test_what_left_the_source_goes_whoever_made_the_object(call, kubectl, maker):
    old = [
        with_env("KEPT", "DROPPED", replicas=0),
        secret(kept="1", dropped="2"),
        config_map(labels={"old": "label"}),
        SERVICE,
    ]
    if MAKERS[maker]:
        kubectl(*MAKERS[maker], "-f", "-", stdin="\n".join(map(json.dumps, old)))
    else:
        call(apply(definition=old))
    kubectl("set", "env", "deployment/web", "INJECTED=1")
    service = kubectl.get("service", "web")["spec"]

    new = [with_env("KEPT", replicas=0, strategy={"type": "Recreate"}), secret(kept="1"), config_map(), SERVICE]
    predicted, real, again = call(
        apply(definition=new, check_mode=True), apply(definition=new), apply(definition=new), flags=["--diff"]
    )
    assert variables(kubectl) == ["INJECTED", "KEPT"]
    # Keys and labels go only if an apply declared them.
    was_created = maker == "kubernetes.core"
    assert list(kubectl.get("secret", "login")["data"]) == ["dropped", "kept"][not was_created :]
    assert ("labels" in kubectl.get("configmap", "settings")["metadata"]) == was_created
    assert kubectl.get("service", "web")["spec"] == service
    assert predicted["diff"] == real["diff"]
    assert not again["changed"]


@pytest.mark.ways
def test_drift_is_corrected_and_others_fields_stay(call, kubectl):
    call(apply(definition=[config_map(), workload()], wait=False))
    kubectl.patch("configmap", "settings", {"data": {"key": "drifted", "theirs": "stays"}})
    kubectl.patch("deployment", "web", {"spec": {"replicas": 2}}, "--subresource=scale", "--field-manager=autoscaler")
    results = call(
        apply(definition=config_map(), force_conflicts=False, fails=True),
        apply(definition=[config_map(), workload()], diff=True),
        apply(definition=workload(replicas=1), wait=False),
    )
    assert results[0]["reason"] == "Conflict"
    assert (short(results[1]["updated"]), short(results[1]["unchanged"])) == (
        ["ConfigMap/settings"],
        ["Deployment/web"],
    )
    assert [(diff["before"], diff["after"]) for diff in results[1]["diff"]] == [
        ({"data": {"key": "drifted"}}, {"data": {"key": "value"}})
    ]
    assert kubectl.get("configmap", "settings")["data"] == {"key": "value", "theirs": "stays"}
    assert "from 2 to 1, taken from whoever scaled it" in " ".join(results.stderr.split())

    kubectl.patch("deployment", "web", {"spec": {"replicas": 3}}, "--subresource=scale", "--field-manager=autoscaler")
    results = call(*(apply(definition=workload(replicas=count), wait=False) for count in (1, 0)))
    assert re.findall(r"from \d to \d, taken from \w+", " ".join(results.stderr.split())) == [
        "from 3 to 1, taken from autoscaler"
    ]


@pytest.mark.main
def test_pruning_takes_only_its_own_and_spares_data(play_in_worker, kubectl):
    everything = [config_map("stays"), config_map("leaves"), config_map("moves"), secret(key="value"), CLAIM]
    play_in_worker(
        apply(definition=everything, **SET, wait=False),
        apply(definition=[config_map("moves"), config_map("theirs")], set_name="other"),
        apply(definition=config_map("leaves")),
    )
    kubectl.create(config_map("copied", labels=kubectl.get("configmap", "stays")["metadata"]["labels"]))
    fewer = {"definition": config_map("stays"), "set_name": "app"}
    results = play_in_worker(
        apply(**fewer),
        apply(definition=[], **SET, fails=True),
        apply(definition=[config_map("stays"), job(script="false")], **SET, fails=True),
        apply(**fewer, prune=True, check_mode=True),
        apply(**fewer, prune=True),
        apply(**fewer, prune=True),
        apply(**fewer, prune=True, prune_data=True),
    )
    assert results.changed == [False, False, True, True, True, False, True]
    assert (results[1]["reason"], results[2]["pruned"]) == ("EmptySource", [])
    assert (
        short(results[3]["pruned"])
        == short(results[4]["pruned"])
        == ["ConfigMap/leaves", "Job/migrate", "Secret/login"]
    )
    assert short(results[5]["kept"]) == short(results[6]["pruned"]) == ["PersistentVolumeClaim/data"]
    assert kubectl.names("configmaps") == ["applyset-app", "applyset-other", "copied", "moves", "stays", "theirs"]


def test_a_namespace_that_is_still_in_use_is_never_pruned(call, kubectl):
    namespace = {"kind": "Namespace", "metadata": {"name": kubectl.namespace}}
    results = call(
        apply(definition=[namespace, config_map()], **SET),
        apply(definition=config_map(), **SET, prune_data=True),
        apply(definition=config_map("theirs"), set_name="other"),
        apply(set_name="app", state="absent", prune_data=True),
    )
    assert results[1]["kept"] == results[3]["kept"] == [f"Namespace {kubectl.namespace}"]
    assert kubectl.get("namespace", kubectl.namespace)["status"]["phase"] == "Active"


def test_the_record_is_the_one_that_kubectl_would_write(call, kubectl):
    manifests = [config_map(), workload(replicas=0)]
    kubectl.env["KUBECTL_APPLYSET"] = "true"
    kubectl(
        "apply", "--prune", "--applyset=configmaps/applyset-app", "-f", "-", stdin="\n".join(map(json.dumps, manifests))
    )
    theirs = kubectl.get("configmap", "applyset-app")["metadata"]
    assert call.one(apply(definition=manifests, **SET, fails=True))["reason"] == "ForeignSet"

    kubectl("delete", "configmap", "applyset-app")
    call(apply(definition=manifests, **SET))
    ours = kubectl.get("configmap", "applyset-app")["metadata"]
    assert (
        ours["labels"]
        == theirs["labels"]
        == {"applyset.kubernetes.io/id": kubectl.get("deployment", "web")["metadata"]["labels"][PART_OF]}
    )
    assert ours["annotations"] == {**theirs["annotations"], "applyset.kubernetes.io/tooling": "windlass/v1"}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.main
def test_a_failed_release_is_rolled_back(play_in_worker, kubectl, kind):
    good = [workload(kind=kind), config_map(key="good", old="key"), config_map("leaving")]
    bad = [
        workload(kind=kind, spec=pod_spec(container(image="Not A Name"))),
        config_map(key="bad"),
        secret(key="value"),
        CLAIM,
    ]
    _first, failed, same_again, next_one = play_in_worker(
        apply(definition=good, **SET),
        apply(definition=bad, **SET, rollback_on_failure=True, fails=True),
        apply(definition=good, set_name="app"),
        apply(definition=[*good[::2], config_map(key="next")], set_name="app"),
    )
    assert (failed["reason"], failed["changed"]) == ("InvalidImageName", True)
    assert short(failed["rolled_back"]["restored"]) == ["ConfigMap/settings", f"{kind}/web"]
    assert short(failed["rolled_back"]["removed"]) == ["Secret/login"]
    assert "Rolled back: restored ConfigMap" in failed["msg"]
    assert ["data is kept" in problem for problem in failed["rolled_back"]["problems"]] == [True]
    assert not same_again["changed"]
    assert (short(next_one["updated"]), kubectl.get("configmap", "settings")["data"]) == (
        ["ConfigMap/settings"],
        {"key": "next"},
    )


def test_a_failed_first_release_leaves_nothing(call, kubectl):
    call(apply(definition=[config_map(), job(script="false")], **SET, rollback_on_failure=True, fails=True))
    assert (kubectl.names("configmaps"), kubectl.names("jobs")) == ([], [])


def test_only_the_workloads_that_use_a_changed_config_roll(call):
    by_volume = workload(
        "by-volume",
        pod_spec(volumes=[{"name": "v", "projected": {"sources": [{"secret": {"name": "login"}}]}}]),
        replicas=0,
    )
    by_variable = workload(
        "by-variable", pod_spec(container(envFrom=[{"configMapRef": {"name": "settings"}}])), replicas=0
    )

    def release(setting, password):
        manifests = [by_volume, by_variable, workload(replicas=0), config_map(key=setting), secret(key=password)]
        return apply(definition=manifests, restart_on_config_change=True)

    results = call(release("a", "first"), release("a", "first"), release("b", "first"), release("b", "second"))
    assert [short(result["updated"]) for result in results[1:]] == [
        [],
        ["ConfigMap/settings", "Deployment/by-variable"],
        ["Deployment/by-volume", "Secret/login"],
    ]


def test_recreating_what_is_immutable(call, kubectl):
    def release(number, **options):
        manifests = [job(script=f"echo {number}"), {**secret(key=f"value-{number}"), "immutable": True}]
        return apply(definition=manifests, **options)

    invalid = job(script="echo 3", backoffLimit=-1)
    shared = {**CLAIM, "spec": {**CLAIM["spec"], "accessModes": ["ReadWriteMany"]}}
    kubectl.create(CLAIM)
    results = call(
        release(1),
        release(2, fails=True),
        release(2, recreate_immutable=True, check_mode=True, diff=True),
        release(2, recreate_immutable=True, diff=True),
        release(2, recreate_immutable=True),
        apply(definition=invalid, recreate_immutable=True, fails=True),
        apply(definition=shared, recreate_immutable=True, prune_data=True, fails=True),
    )
    assert results.changed == [True, False, True, True, False, False, False]
    assert "recreate_immutable" in results[1]["msg"]
    assert short(results[2]["updated"]) == short(results[3]["updated"]) == ["Job/migrate", "Secret/login"]
    assert results[2]["diff"][1] == results[3]["diff"][1]
    assert results[2]["diff"][0]["after"] == {
        "spec": {"template": {"spec": {"containers": [{"name": "app", "command": ["sh", "-c", "echo 2"]}]}}}
    }
    assert "may hold data" in results[6]["msg"]
    assert kubectl("logs", "job/migrate") == "2\n"


def test_a_run_cut_off_at_any_write_is_completed_by_the_next(call, kubectl, proxy):
    """A read changes nothing, so stopping after each write covers every state that a killed run can leave."""
    releases = {
        "old": [config_map("leaving"), secret(key="value")],
        "cut off": [workload(replicas=0), SERVICE, config_map("inherited")],
        "next": [config_map("final")],
    }
    for allowed in range(20):
        kubectl.apply(config_map("inherited"))
        proxy.reset()
        proxy.inject("^(?!GET)(?!.*dryRun)", None, times=allowed)
        proxy.inject("^(?!GET)(?!.*dryRun)", 403, times=math.inf)
        cut_off = apply(definition=releases["cut off"], **SET, host=proxy.url, keywords={"failed_when": False})
        results = call(apply(definition=releases["old"], **SET), cut_off, apply(definition=releases["next"], **SET))
        assert (
            kubectl("get", "configmaps,secrets,services,deployments", "--selector", PART_OF, "-o", "name")
            == "configmap/final\n"
        )
        kubectl("delete", "configmap", "inherited", "--ignore-not-found")
        if "reason" not in results[1]:
            break
    assert 8 <= allowed < 19


def test_ten_forks_apply_one_set(play_in_worker, kubectl, group):
    namespace = {"kind": "Namespace", "metadata": {"name": f"{kubectl.namespace}-app"}}
    lasting = [namespace, definition(group, status=False), custom(group), workload()]
    release = {"namespace": namespace["metadata"]["name"], "recreate_immutable": True, **SET}
    results = play_in_worker(
        apply(definition=[*lasting, config_map(), {**secret(key="first"), "immutable": True}], **release),
        apply(definition=[*lasting, {**secret(key="second"), "immutable": True}], **release),
        hosts=10,
    )
    kubectl("delete", "namespace", namespace["metadata"]["name"], "--wait=false")
    created = short(name for result in results[:10] for name in result["created"])
    assert len(created) == len(set(created)) == 6
    assert short(name for result in results[10:] for name in result["pruned"]) == ["ConfigMap/settings"]
