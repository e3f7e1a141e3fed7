import base64
import json
import os
import subprocess
import tempfile

import pytest

from tests.integration.support.helm import TEMPLATES, HelmCli, kinds, only_newest, write_chart
from tests.integration.support.kubectl import eventually
from tests.integration.support.manual import tasks_of
from tests.integration.support.objects import custom, definition
from tests.integration.support.playbook import task
from tests.integration.support.pod_like import as_in_a_pod
from tests.integration.test_secrecy import assert_hidden
from tests.lab.environment import TOOLS

pytestmark = pytest.mark.helm


@pytest.mark.main
def test_a_release_from_plan_to_removal(run_play, helm, kubectl, release):
    info, blue = {"name": "store", "namespace": kubectl.namespace}, {"values": {"colour": "blue"}}
    planned, installed, same, predicted, upgraded, read, leaving, removed, again, missing = results = run_play(
        release(check_mode=True),
        release(),
        release(),
        release(**blue, check_mode=True),
        release(**blue),
        task("helm_info", **info, get_all_values=True, show_secrets=True),
        release(state="absent", check_mode=True),
        release(state="absent"),
        release(state="absent"),
        task("helm_info", **info),
        flags=["--diff"],
    )
    assert results.changed == [True, True, False, True, True, False, True, True, False, False]
    assert kinds(installed["created"]) == ["ConfigMap", "Deployment", "Secret"]
    assert planned["created"] == installed["created"] == same["unchanged"] == leaving["pruned"] == removed["pruned"]
    assert [result["status"]["revision"] for result in (installed, same, predicted, upgraded, read)] == list("11122")
    for result in (predicted, upgraded):
        assert (result["differences"], kinds(result["updated"])) == (["values"], ["ConfigMap", "Secret"])
        assert [diff["after"]["data"].get("colour") or diff["after"]["data"] for diff in result["diff"]] == [
            "blue",
            {"password": "******** (changed)"},
        ]
    assert (read["status"]["values"]["replicas"], read["status"]["chart"]) == (0, "store-1.0.0")
    assert sorted(obj["kind"] for obj in read["status"]["manifest"]) == kinds(installed["created"])
    assert (removed["status"], again["status"], "status" in missing) == ({}, {}, False)
    assert kubectl.names("secrets,configmaps,deployments") == []


def test_only_a_change_to_the_chart_or_the_values_makes_a_revision(run, helm, release, chart, tmp_path):
    def after_adding(text, path, *tasks):
        with (chart / path).open("a") as file:
            print(text, file=file)
        return run(*tasks)

    cache = {
        "cache.yaml": TEMPLATES["login.yaml"].replace("{{ .Release.Name }}", "cache") + "  size: '{{ .Values.size }}'"
    }
    write_chart(chart / "charts/cache", templates=cache, values={"size": 1})
    helm("install", "store", chart)
    reusing = {"reuse_values": True}
    results = [
        *run(release(), release(chart_ref=str(helm.package(chart, tmp_path)))),
        *after_adding("size: 2", "charts/cache/values.yaml", release(), release()),
        *after_adding("size: 3", "charts/cache/values.yaml", release()),
        *after_adding("  added: later", "templates/settings.yaml", release(values={"colour": "red"})),
        *run(release(values={"extra": 1}, **reusing), release(**reusing)),
        *after_adding("colour: green", "values.yaml", release(values={"colour": "red", "extra": 1})),
    ]
    differences = [result["differences"] for result in results]
    assert differences == [[], [], ["chart"], [], ["chart"], ["chart", "values"], ["values"], [], []]
    assert helm.history() == ["superseded"] * 4 + ["deployed"]


def test_values_keep_their_types_and_mean_what_helms_flags_do(run, call, helm, kubectl, release, chart):
    texts = ["1e3", "0644", "on", "null", "1_0", "2024-01-02", "", "ü😀\x85\x7f\u2028", "a: b\n"]
    given = {"texts": texts, "others": [1, 1.5, True, None, {}, []]}
    first = call.write("files/first.yml", "\ufeffextra:\r\n  list: [{a: 1}, {b: 2}]\r\n  gone: y\r\n  big: 1\r\n")
    settings = [
        ("string", "extra.text=007,extra.flag=true"),
        ("raw", r"extra.list[1].c=x\,y,extra.a\.b={1,two},extra.gone=null,extra.flag=1,extra.zero=007,colour=1000000"),
        ("json", 'extra.json={"a": [1]},extra.nothing=,extra.more=2'),
        *([("json", ' {"extra": {"json": {"b": 2}, "whole": "object"}}')] if helm.major == 4 else []),
        ("file", f"extra.file={chart}/Chart.yaml"),
    ]
    flags = {"raw": "--set", "string": "--set-string", "json": "--set-json", "file": "--set-file"}
    helm("install", "theirs", chart, "-f", first, *(f"{flags[kind]}={text}" for kind, text in settings))
    theirs = kubectl.get("configmap", "theirs")["data"]
    set_values = [{"value": text, "value_type": kind} for kind, text in settings]
    results = run(
        release(values={"extra": given}),
        release(name="ours", values_files=["first.yml"], set_values=set_values),
        release(name="theirs", values_files=["first.yml"], set_values=set_values),
    )
    typed, ours = (kubectl.get("configmap", name)["data"] for name in ("store", "ours"))
    assert json.loads(base64.b64decode(typed["extra"])) == given
    assert (ours["extra"], ours["colour"], results[2]["changed"]) == (theirs["extra"], "1000000", False)


def test_a_downloader_plugin_fetches_values_files_in_their_order(run, call, helm, kubectl, release, chart):
    helm.plugin("vault", 'tr a-z b-za < "${4#sealed://}"', downloaders=[{"command": "run", "protocols": ["sealed"]}])
    sealed = "sealed://" + call.write("with,comma.yml", "bnkntq: aktd\n")
    files = [call.write("first.yml", "colour: green\npassword: first"), sealed]
    results = run(
        release(values_files=files),
        release(values_files=files),
        task("helm_template", chart_ref=str(chart), values_files=files[::-1]),
        release(values_files=["unknown://values.yml"], fails=True),
    )
    assert (results.changed, kubectl.get("configmap", "store")["data"]["colour"]) == (
        [True, False, False, False],
        "blue",
    )
    assert ('colour: "green"' in results[2]["stdout"], "unknown://values.yml" in results[3]["msg"]) == (True, True)


@pytest.mark.main
@pytest.mark.parametrize("size", [4095, 4096, 8192])
def test_values_of_any_length_reach_helm(run, kubectl, release, size):
    """Helm 4 drops a last line without a newline, if it fills the buffer of 4096 bytes exactly."""
    values = {"colour": "blue", "padding": ""}
    values["padding"] = "x" * (size - len(json.dumps(values)))
    assert run(release(values=values), release(values=values)).changed == [True, False]
    assert kubectl.get("configmap", "store")["data"]["colour"] == "blue"


@only_newest
@pytest.mark.shipped_too
@pytest.mark.core
def test_values_and_credentials_show_nowhere(play, helm, kubectl, release, access):
    arguments, token = helm.spying(), kubectl.account("robot", ("*", "*", "*"))
    secrets = {"old": "planted-old", "new": "planted-new", "token": token}
    awx = {"K8S_AUTH_HOST": access.server, "K8S_AUTH_SSL_CA_CERT": access.ca, "KUBECONFIG": "/nowhere"}
    login = {"api_key": "{{ token }}"}
    with tempfile.TemporaryDirectory() as folder:
        results = play(
            release(values={"password": "{{ old }}"}, **login),
            task("helm_info", name="store", namespace=kubectl.namespace, **login),
            release(set_values=[{"value": "password={{ new }}"}], check_mode=True, **login),
            release(values={"password": "{{ new }}", "replicas": "{{ new }}"}, fails=True, **login),
            env={**helm.env, **awx, "TMPDIR": folder},
            flags=["-vvv", "--diff", "-e", "@" + play.write("vars.json", json.dumps(secrets))],
        )
        assert os.listdir(folder) == []
    assert "Log in with ********." in results[0]["stdout"]
    assert results[0]["status"]["values"] == {"password": "********"}
    results.stdout += arguments.read_text()
    assert_hidden(results, *secrets.values())


@only_newest
def test_an_upgrade_outlives_its_token(play_in_worker, helm, kubectl, release, proxy):
    def issue(token):
        play_in_worker.write("credential", json.dumps({"kind": "ExecCredential", "status": {"token": token}}))
        proxy.admits = token.__eq__

    issue("first")
    config = kubectl.config()
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat"}
    config["users"][0]["user"] = {"exec": {**plugin, "args": [f"{play_in_worker.folder}/credential"]}}
    values = {"replicas": 1, "probe": "test -e /tmp/go"}
    running = play_in_worker.start(release(kubeconfig=config, host=proxy.url, values=values, wait=True), env=helm.env)
    eventually(lambda: "running, but not ready" in running.stderr or "probe failed" in running.stderr)
    issue("second")
    kubectl("exec", "deploy/store", "--", "touch", "/tmp/go")
    assert running.results()[0]["status"]["status"] == "deployed"


def test_either_helm_manages_the_release_next(run, helm, kubectl, release, chart, tmp_path):
    other = HelmCli(7 - helm.major, kubectl, tmp_path)
    other("install", "store", chart)
    results = run(
        release(),
        release(values={"colour": "blue"}),
        release(state="absent", purge=False),
        release(state="absent", purge=False),
        release(**({"server_side": "auto"} if helm.major == 4 else {})),
        release(force=True),
    )
    assert results.changed == [False, True, True, False, True, True]
    (listed,) = json.loads(other("list", "--output=json"))
    assert {key: results[-1]["status"][key] for key in listed if key != "updated"} == {
        key: value for key, value in listed.items() if key != "updated"
    }
    assert results[-1]["status"]["updated"].split()[:3] == listed["updated"].split()[:3]


def test_a_first_install_with_its_namespace_and_crds(run, kubectl, release, tmp_path, group):
    chart = write_chart(tmp_path / "operator", templates={"one.yaml": json.dumps(custom(group))})
    (chart / "crds").mkdir()
    (chart / "crds/widgets.yaml").write_text(json.dumps(definition(group, status=False)))
    options = {"chart_ref": str(chart), "namespace": f"{kubectl.namespace}-new", "create_namespace": True}
    try:
        results = run(release(**options, check_mode=True), release(**options), release(**options))
    finally:
        kubectl("delete", "namespace", options["namespace"], "--wait=false", "--ignore-not-found")
    assert results.changed == [True, True, False]
    assert [kinds(result["created"]) for result in results] == [*[["CustomResourceDefinition", "Widget"]] * 2, []]


@only_newest
def test_k8s_apply_warns_of_helms_objects_and_hooks(run_play, kubectl, release, chart):
    hook = {"on_event": "test", "script": "true"}
    results = run_play(
        release(),
        task("helm_template", name="store", chart_ref=str(chart), values={"hook": hook}, register="rendered"),
        task("k8s_apply", definition="{{ rendered.stdout | replace('twice: a, ', '') }}", wait=False),
    )
    assert f"ConfigMap {kubectl.namespace}/store belongs to the Helm release store" in results.warnings
    assert ("Job hook is not applied" in results.warnings, kubectl.names("jobs")) == (True, [])


@only_newest
def test_the_manuals_examples(run_play, helm, kubectl, tmp_path):
    write_chart(tmp_path / "files/charts/store")
    (tmp_path / "files/production.yml").write_text("replicas: 0")
    with helm.repository("1.0.0") as url:
        *first, ignoring, with_crds, recovering, rendering = tasks_of(
            "helm.md", kubectl.namespace, {"https://charts.example.com": url}
        )
        assert run_play(*first, with_crds, recovering).changed == [True, True, True, False, True, False, False]
    assert kubectl.get("deployment", "store")["status"]["readyReplicas"] == 2
    kubectl("scale", "deployment/store", "--replicas=1")
    results = run_play(ignoring, rendering)
    assert (results.changed, results.warnings, "replicas: 3" in results[1]["stdout"]) == ([False, False], "", True)


@only_newest
def test_in_a_pod_with_a_vaulted_values_file(run_play, play_in_worker, kubectl, access, release):
    token = kubectl.account("inside", ("*", "*", "*"))
    wrapper, variables = as_in_a_pod(play_in_worker.folder, token, kubectl.namespace, access)
    password = f"--vault-password-file={play_in_worker.write('password', 'open sesame')}"
    subprocess.run(
        [TOOLS / "ansible-vault", "encrypt", password, play_in_worker.write("files/prod.yml", "colour: blue")],
        check=True,
        input=b"",
    )
    run_play(release(values_files=["prod.yml"]), env=variables, wrapper=wrapper, flags=[password])
    assert kubectl.get("configmap", "store")["data"]["colour"] == "blue"
