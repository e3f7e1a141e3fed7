"""What an unchanged release sets back, what it only reports, and what drift does to an upgrade."""

import base64
import json
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.support.helm import actions, as_hook, claim, kinds, only_newest, with_objects
from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, custom, definition, job, pod_spec, secret, workload
from tests.integration.support.playbook import task

pytestmark = pytest.mark.helm


def left(result):
    return [text.partition("/")[2] for text in result["uncorrected_drift"]]


def test_drift_is_mended_from_the_stored_manifest(run, helm, kubectl, release, chart):
    values = {"hook": {"on_event": "pre-upgrade", "script": "true"}}
    run(release(values=values))
    password = kubectl.get("secret", "store")["data"]
    kubectl("delete", "secret", "store")
    kubectl.patch("configmap", "store", {"data": {"colour": "edited", "theirs": "kept"}})
    kubectl("rollout", "restart", "deployment/store")
    renumbering = [{"op": "replace", "path": "/spec/template/spec/containers/0/ports/0/containerPort", "value": 81}]
    kubectl("patch", "deployment/store", "--type=json", "--patch", json.dumps(renumbering))
    results = run(
        release(values=values, correct_drift=False),
        release(values=values, check_mode=True),
        release(values=values),
        release(values=values),
    )
    assert results.changed == [False, True, True, False]
    assert [kinds(result["drift"]) for result in results] == [["ConfigMap", "Deployment", "Secret"]] * 3 + [[]]
    assert kubectl.get("secret", "store")["data"] == password
    assert (helm.history(), kubectl.names("jobs")) == (["deployed"], [])
    assert [kubectl.get("configmap", "store")["data"][key] for key in ("colour", "theirs")] == ["red", "kept"]
    template = kubectl.get("deployment", "store")["spec"]["template"]
    assert [port["containerPort"] for port in template["spec"]["containers"][0]["ports"]] == [80]
    assert "kubectl.kubernetes.io/restartedAt" in template["metadata"]["annotations"]
    helm("upgrade", "store", chart, "--set=colour=blue,password=new")
    assert kubectl.get("secret", "store")["data"] == {"password": base64.b64encode(b"new").decode()}


def test_an_item_with_an_empty_field_comes_back(run, kubectl, release, tmp_path):
    env = [{"name": "A", "value": "a"}, {"name": "EMPTY", "value": ""}]
    options = {
        "chart_ref": str(with_objects(tmp_path / "app", workload(spec=pod_spec(container(env=env)), replicas=0)))
    }
    run(release(**options))
    kubectl("set", "env", "deployment/web", "EMPTY-")
    results = run(release(**options), release(**options))
    assert (results.changed, results.warnings) == ([True, False], "")
    assert kubectl.get("deployment", "web")["spec"]["template"]["spec"]["containers"][0]["env"][1] == {"name": "EMPTY"}


def test_a_deleted_secret_comes_back_though_the_chart_refuses_to_render_without_it(run, kubectl, release, tmp_path):
    is_gone = 'not (lookup "v1" "Secret" .Release.Namespace "login")'
    guard = "{{ if and .Release.IsUpgrade (" + is_gone + ') }}{{ fail "gone" }}{{ end }}'
    options = {"chart_ref": str(with_objects(tmp_path / "app", guard, secret(password="{{ randAlpha 9 }}")))}
    run(release(**options))
    before = kubectl.get("secret", "login")["data"]
    kubectl("delete", "secret/login")
    results = run(
        release(**options, values={"a": 1}, fails=True),
        release(**options, correct_drift=False),
        release(**options, check_mode=True),
        release(**options),
    )
    assert (results.changed, kubectl.get("secret", "login")["data"]) == ([False, False, True, True], before)
    assert kinds(results[1]["drift"]) == ["Secret"]
    assert f"The release lacks Secret {kubectl.namespace}/login" in results[0]["msg"]


def test_replicas_are_drift_unless_an_autoscaler_has_them(run, kubectl, release, tmp_path):
    options = {"chart_ref": str(with_objects(tmp_path / "web", workload(replicas=1)))}
    run(release(**options))
    for count in (0, 2):
        kubectl("scale", "deployment/web", f"--replicas={count}")
        assert kinds(run(release(**options))[0]["updated"]) == ["Deployment"]
        assert kubectl.get("deployment", "web")["spec"]["replicas"] == 1
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    run(task("k8s", kind="hpa", name="web", definition={"spec": {"scaleTargetRef": target, "maxReplicas": 3}}))
    kubectl("scale", "deployment/web", "--replicas=2")
    (result,) = run(release(**options))
    assert (result["changed"], result["drift"], kubectl.get("deployment", "web")["spec"]["replicas"]) == (False, [], 2)


def test_what_is_not_an_edit_by_hand_is_reported_and_left_beside_one_that_is_set_back(run, kubectl, release, tmp_path):
    remembered = 'dig "data" "kept" "first" (lookup "v1" "ConfigMap" .Release.Namespace "settings")'
    settings = textwrap.dedent(f"""
        apiVersion: v1
        kind: ConfigMap
        metadata: {{name: settings, labels: {{by: chart}}}}
        data:
          kept: {{{{ {remembered} }}}}
          tuned: chart
          patched: chart
          empty:
    """)
    login = {**secret(password="old", user="old"), "metadata": {"name": "login", "labels": {"by": "chart"}}}
    frozen = {**config_map("frozen", {"by": "chart"}), "immutable": True}
    options = {"chart_ref": str(with_objects(tmp_path / "app", settings, login, frozen))}
    run(release(**options), task("k8s", definition=config_map(patched="playbook")))
    kubectl.patch("secret", "login", {"data": {"password": "cm90YXRlZA==", "user": None}})
    kubectl.patch("configmap", "settings", {"data": {"kept": "second"}})
    kubectl.patch("configmap", "settings", {"data": {"tuned": "operator"}}, "--field-manager=operator")
    kubectl("delete", "configmap/frozen")
    kubectl.create({**frozen, "data": {"key": "other"}})
    kubectl("label", "--overwrite", "secret/login", "configmap/settings", "configmap/frozen", "by=hand")

    planned, real, again = results = run(release(**options, check_mode=True), release(**options), release(**options))
    assert (results.changed, actions(planned)) == ([True, True, False], actions(real))
    assert [obj["metadata"]["labels"]["by"] for obj in kubectl.list("secret,configmap", "-l", "by")] == ["chart"] * 3
    assert kubectl.get("secret", "login")["data"] == {"password": "cm90YXRlZA=="}
    data = {"kept": "second", "tuned": "operator", "patched": "playbook", "empty": ""}
    assert kubectl.get("configmap", "settings")["data"] == data
    assert left(planned) == left(real) == left(again)
    assert left(real)[0].startswith("frozen: data.key: the server refuses to set it back")
    assert left(real)[1:] == [
        "settings: data.kept: the chart itself keeps it",
        "settings: data.patched: windlass wrote it",
        "settings: data.tuned: operator wrote it",
        "login: data.password: it is a Secret's data",
        "login: data.user: it is a Secret's data",
    ]
    assert (kinds(again["drift"]), "left as it is" in results.warnings) == (["ConfigMap", "ConfigMap", "Secret"], True)


@pytest.mark.parametrize("installer", ["ours", "helm"])
def test_what_a_hook_does_with_kubectl_stays(run, helm, kubectl, release, tmp_path, installer):
    """The test does the hook's work while its pod runs. Only our own install can note that a hook deleted something."""
    hook = as_hook(job("hook", "until test -e /tmp/done; do sleep 0.1; done; sleep 1"), "post-install")
    chart = with_objects(tmp_path / "app", config_map(policy="Ignore", other="chart"), config_map("bootstrap"), hook)
    options, is_ours = {"chart_ref": str(chart)}, installer == "ours"

    def work():
        eventually(lambda: any(pod["status"]["phase"] == "Running" for pod in kubectl.list("pods")))
        kubectl.patch("configmap", "settings", {"data": {"policy": "Fail"}})
        kubectl("delete", "configmap/bootstrap")
        kubectl("exec", "job/hook", "--", "touch", "/tmp/done")

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            run(release(**options)) if is_ours else helm("install", "store", chart)
        finally:
            working.result()  # If the work failed, that is why the hook never ended.
    edit = ["patch", "configmap/settings", "--patch", '{"data": {"other": "edited"}}']
    kubectl(*edit, *([] if is_ours else ["--field-manager=kubectl-edit"]))
    (result,) = run(release(**options))
    assert kubectl.get("configmap", "settings")["data"] == {"policy": "Fail", "other": "chart"}
    assert left(result) == ["bootstrap: a hook deleted it"] * is_ours + ["settings: data.policy: a hook changed it"]


@only_newest
def test_ignore_drift_by_object_and_field(run, kubectl, release, tmp_path):
    spec = pod_spec(container(env=[{"name": "LEVEL", "value": "info"}]), container(name="side"))
    objects = [workload(spec=spec, replicas=0), config_map(**{"app.conf": "chart", "b": "chart"}), config_map("gone")]
    options = {"chart_ref": str(with_objects(tmp_path / "app", *objects))}
    run(release(**options))
    kubectl("set", "image", "deployment/web", "app=example.com/a", "side=example.com/b")
    kubectl("set", "env", "deployment/web", "--containers=app", "LEVEL=debug")
    kubectl.patch("configmap", "settings", {"data": {"app.conf": "edited", "b": "edited"}})
    kubectl("delete", "configmap/gone")
    containers = "spec.template.spec.containers"
    rules = [
        {"kind": "deploy", "fields": [f"{containers}[1].image", f"{containers}[app].env[LEVEL]"]},
        {"kind": "ConfigMap", "name": "settings", "fields": ["data[app.conf]"]},
        {"kind": "configmaps", "name": "gone"},
        {"kind": "ConfigMap", "name": "misspelt"},
        {"kind": "Deployment", "fields": ["spec.replica"]},
    ]
    results = run(release(**options, ignore_drift=rules), release(**options, ignore_drift=rules, wait=True))
    assert (results.changed, results[1]["drift"], kubectl.names("configmaps")) == ([True, False], [], ["settings"])
    app, side = kubectl.get("deployment", "web")["spec"]["template"]["spec"]["containers"]
    assert (app["image"], app["env"][0]["value"], side["image"]) == (container()["image"], "debug", "example.com/b")
    assert kubectl.get("configmap", "settings")["data"] == {"app.conf": "edited", "b": "chart"}
    assert "ignore_drift names ConfigMap misspelt" in results.warnings
    assert "ignore_drift names spec.replica of Deployment," in results.warnings
    assert run(release(**options, ignore_drift=rules, values={"a": 1}))[0]["status"]["status"] == "deployed"


@only_newest
def test_edits_by_hand_do_not_stop_an_upgrade_but_a_controllers_do_as_with_helm(run, helm, kubectl, release):
    run(release())
    kubectl.patch("configmap", "store", {"data": {"colour": "edited"}})
    kubectl("set", "image", "deployment/store", "app=example.com/hotfix")
    renumbering = [{"op": "replace", "path": "/spec/template/spec/containers/0/ports/0/containerPort", "value": 81}]
    kubectl("patch", "deployment/store", "--type=json", "--patch", json.dumps(renumbering))
    generation, values = kubectl.get("deployment", "store")["metadata"]["generation"], {"image": "example.com/hotfix"}
    planned, real, again = run(release(values=values, check_mode=True), release(values=values), release(values=values))
    assert (actions(planned), again["changed"], helm.history()) == (actions(real), False, ["superseded", "deployed"])
    web = kubectl.get("deployment", "store")
    assert web["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] == 80
    assert (web["metadata"]["generation"], kubectl.get("configmap", "store")["data"]["colour"]) == (
        generation + 1,
        "red",
    )

    kubectl.patch("configmap", "store", {"data": {"colour": "tuned"}}, "--field-manager=operator")
    *refused, forced = run(release(check_mode=True, fails=True), release(fails=True), release(force_conflicts=True))
    assert all("operator" in result["msg"] and "force_conflicts" in result["msg"] for result in refused)
    assert (refused[0]["status"]["status"], forced["status"]["status"]) == ("deployed", "deployed")


def test_an_upgrade_sets_back_a_custom_resource_and_leaves_its_operators_field(
    run, helm, kubectl, release, tmp_path, group
):
    """Helm 3 sends a custom resource only what the chart has changed."""
    kubectl.define(definition(group))
    widget, hook = (
        custom(group, size="chart", mode="chart", extra="chart"),
        as_hook(job(script="sleep 4"), "post-upgrade"),
    )
    chart = with_objects(tmp_path / "app", widget, hook, config_map(a="{{ .Values.a }}"))
    options = {"chart_ref": str(chart), **({"server_side": "false"} if helm.major == 4 else {})}
    run(release(**options))
    kubectl.patch(f"widgets.{group}", "one", {"spec": {"size": "edited", "extra": None}})
    kubectl.patch(f"widgets.{group}", "one", {"spec": {"mode": "tuned"}}, "--field-manager=operator")
    # These times are in whole seconds, so an edit just before the upgrade may seem to have been made during it.
    entries = kubectl.get(f"widgets.{group}", "one")["metadata"]["managedFields"]
    soon = time.strftime("%FT%TZ", time.gmtime(time.time() + 4))
    entries = [{**entry, "time": soon} if entry["manager"] == "kubectl-patch" else entry for entry in entries]
    kubectl.patch(f"widgets.{group}", "one", {"metadata": {"managedFields": entries}})
    options["values"] = {"a": "new"}
    planned, real, again = run(release(**options, check_mode=True), release(**options), release(**options))
    assert (actions(planned), kinds(real["updated"]), again["changed"]) == (
        actions(real),
        ["ConfigMap", "Widget"],
        False,
    )
    assert kubectl.get(f"widgets.{group}", "one")["spec"] == {"size": "chart", "mode": "tuned", "extra": "chart"}


def test_wait_passes_a_stateful_set_that_updates_on_delete_as_helm_does(run, release, tmp_path):
    sealed = pod_spec(container(readinessProbe={"exec": {"command": ["false"]}}))
    chart = with_objects(
        tmp_path / "app", workload(spec=sealed, kind="StatefulSet", updateStrategy={"type": "OnDelete"})
    )
    options = {"chart_ref": str(chart), "atomic": True, "timeout": "20s"}
    assert run(release(**options), release(**options)).changed == [True, False]


def test_wait_judges_an_unchanged_release_as_a_new_one(run, helm, kubectl, release, tmp_path, group):
    kubectl.define(definition(group))
    unbound, gone, widget = (
        {"name": name, "chart_ref": str(with_objects(tmp_path / name, obj))}
        for name, obj in {"unbound": claim(), "gone": workload(replicas=0), "widget": custom(group)}.items()
    )
    run(release(**unbound), release(**gone), release(**widget, wait=True), release(**widget, wait=True))
    kubectl("delete", "deployment/web")
    kubectl.set_status(
        f"widgets.{group}", "one", conditions=[{"type": "Ready", "status": "False", "message": "no disk"}]
    )
    waiting = {"wait": True, "timeout": "1s"}
    results = run(
        release(**unbound, **waiting, fails=True),
        release(**gone, **waiting, correct_drift=False, fails=True),
        release(**widget, **waiting, fails=helm.major == 4),
    )
    assert results.reasons == ["Timeout", "NotFound", "Timeout" if helm.major == 4 else None]
    assert (results.changed, "Pending" in results[0]["msg"]) == ([False] * 3, True)
