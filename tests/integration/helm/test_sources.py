"""Repositories, registries, downloads, rendering and plugins."""

import os
import subprocess

import pytest
import yaml

from tests.integration.support import registries
from tests.integration.support.helm import LOGIN, HelmCli, write_chart
from tests.integration.support.manual import example
from tests.integration.support.playbook import action, task
from tests.integration.test_secrecy import assert_hidden

pytestmark = pytest.mark.helm
repository, pull, plugin = action("helm_repository"), action("helm_pull"), action("helm_plugin")
WITH_LOGIN = {"username": LOGIN[0], "password": LOGIN[1]}


def test_a_repository_and_the_charts_in_it(run_play, helm, release):
    arguments = helm.spying()
    with helm.repository("1.0.0", "1.1.0") as url:
        private = url.replace("://", "://reader:planted%2Fpass@") + "/private"
        results = run_play(
            repository(name="example", url=url, check_mode=True),
            repository(name="example", url=url),
            repository(name="example", url=f"{url}/", force_update=True),
            repository(name="example", url=f"{url}/private", fails=True),
            repository(name="example", url=f"{url}/private", **WITH_LOGIN),
            repository(name="example", url=f"{url}/private"),
            release(chart_ref="example/store", chart_version="1.0.0"),
            release(chart_ref="example/store", update_repo_cache=True),
            repository(name="example", state="absent"),
            repository(name="example", state="absent"),
            release(chart_ref="store", chart_repo_url=private),
            release(chart_ref=f"{private}/store-1.1.0.tgz"),
            release(chart_ref="example/store", check_mode=True),
        )
    assert results.changed == [True, True, False, False, True, False, True, True, True, False, False, False, True]
    assert "unless an earlier task adds it" in results.warnings
    assert (results[7]["differences"], results[7]["status"]["chart"]) == (["version"], "store-1.1.0")
    assert "planted" not in arguments.read_text()
    assert_hidden(results, "planted")


def test_update_repo_cache_works_by_itself(run, helm, release):
    with helm.repository("1.0.0") as url:
        helm("repo", "add", "example", url)
        with helm.repository("1.1.0"):
            (result,) = run(release(state="absent", update_repo_cache=True))
    assert (result["changed"], result["status"], "1.1.0" in helm("search", "repo", "example")) == (False, {}, True)


def test_twenty_forks_add_repositories(run_play, helm):
    with helm.repository("1.0.0") as url:
        results = run_play(
            repository(name="shared", url=url), repository(name="{{ inventory_hostname }}", url=url), hosts=20
        )
    assert (sum(results.changed[:20]), sum(results.changed[20:])) == (1, 20)
    assert len(yaml.safe_load(helm("repo", "list", "--output=yaml"))) == 21


def test_a_registry_with_a_login(run_play, helm, release, chart, private_registry, tmp_path):
    host, user, arguments = private_registry.host, registries.USERS[0], helm.spying()
    login = {"username": user, "password": "{{ password }}", "plain_http": True}
    pushing = ["--plain-http", f"--username={user}", f"--password={registries.PASSWORD}"]
    helm("push", helm.package(chart, tmp_path), f"oci://{host}/charts", *pushing)
    reference = {"chart_ref": f"oci://{host}/charts/store", "plain_http": True}
    results = run_play(
        release(**reference, fails=True),
        pull(chart_ref=reference["chart_ref"], destination=str(tmp_path / "pulled"), **login),
        task("helm_registry_auth", host=host, **{**login, "password": "wrong"}, fails=True),
        task("helm_registry_auth", host=host, **login),
        task("helm_registry_auth", host=f"oci://{host}/charts", **login),
        release(**reference),
        release(**reference, chart_version="1.0.0"),
        release(**reference, chart_version="2.0.0", fails=True),
        task("helm_registry_auth", host=host, state="absent"),
        task("helm_registry_auth", host=host, state="absent"),
        flags=["-e", f"password={registries.PASSWORD}"],
    )
    assert results.changed == [False, True, False, True, False, True, False, False, True, False]
    assert "The newest is 1.0.0" in results[7]["msg"]
    assert registries.PASSWORD not in arguments.read_text() + results.output


def test_a_download_replaces_nothing_without_force(run, helm, tmp_path):
    vendor = tmp_path / "vendor"
    with helm.repository("1.0.0", "1.1.0") as url:
        source = {"chart_ref": "store", "repo_url": f"{url}/private", "destination": str(vendor), **WITH_LOGIN}
        old = {**source, "chart_version": "1.0.0", "untar_chart": True}
        assert run(
            pull(**source, check_mode=True), pull(**source), pull(**source, force=True), pull(**old)
        ).changed == [
            True,
            True,
            False,
            True,
        ]
        (vendor / "store/edited").touch()
        assert run(pull(**old), pull(**source, untar_chart=True, fails=True)).reasons == [None, "AlreadyExists"]
        assert (vendor / "store/edited").exists()
        run(pull(**source, untar_chart=True, force=True))
        whole = (archive := vendor / "store-1.1.0.tgz").read_bytes()
        for damaged in (b"", whole[:-20], b"<html>"):
            archive.write_bytes(damaged)
            assert (run(pull(**source), pull(**source)).changed, archive.read_bytes()) == ([True, False], whole)
    assert sorted(path.name for path in vendor.iterdir()) == ["store", "store-1.1.0.tgz"]
    assert sorted(path.name for path in (vendor / "store").iterdir()) == ["Chart.yaml", "templates", "values.yaml"]
    assert "1.1.0" in (vendor / "store/Chart.yaml").read_text()


def test_dependencies_are_fetched_into_a_copy(run, helm, release, tmp_path):
    named = {"named.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.name }}}}"}
    write_chart(tmp_path / "part", templates=named, values={"name": "part"})
    dependency = {"name": "part", "version": "1.0.0", "repository": "file://../part"}
    whole = write_chart(tmp_path / "whole", templates={}, dependencies=[dependency])
    options, folder = {"chart_ref": str(whole), "dependency_update": True}, str(tmp_path / "rendered")
    results = run(
        release(**options),
        release(**options),
        task("helm_template", **options, values={"part": {"name": "other"}}),
        *(task("helm_template", **options, output_dir=folder, check_mode=check) for check in (True, False, False)),
    )
    (tmp_path / "part/values.yaml").write_text("name: renamed")
    results += run(release(**options))
    assert results.changed == [True, False, False, True, True, False, True]
    assert "name: other" in results[2]["stdout"]
    assert (tmp_path / "rendered/whole/charts/part/templates/named.yaml").exists()
    assert [results[-1][key][0].rpartition("/")[2] for key in ("created", "pruned")] == ["renamed", "part"]
    assert sorted(path.name for path in whole.iterdir()) == ["Chart.yaml", "templates", "values.yaml"]


def test_a_plugin_from_installation_to_removal(run_play, play_in_worker, tmp_path):
    def publish(version):
        play_in_worker.write(
            "hello/plugin.yaml", f"{{name: hello, version: {version}, description: Greets., command: echo}}"
        )
        commit = "git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm Version"
        subprocess.run(["sh", "-ec", commit], cwd=tmp_path / "hello", check=True)

    publish("1.0.0")
    subprocess.run(["git", "clone", "-q", "hello", "clone/hello"], cwd=tmp_path, check=True)
    publish("1.1.0")
    source = {"plugin_path": str(tmp_path / "clone/hello"), "verify": False}
    results = run_play(
        plugin(**source, check_mode=True),
        plugin(**source),
        plugin(**source),
        task("helm_plugin_info"),
        task("helm_plugin_info", plugin_name="other"),
        plugin(plugin_name="other", state="latest", fails=True),
        *(plugin(plugin_name="hello", state=state) for state in ("latest", "latest", "absent", "absent")),
        module_defaults={"group/windlass.cluster.helm": {"kubeconfig": "/nowhere", "context": "any"}},
    )
    assert results.changed == [True, True, False, False, False, False, True, False, True, False]
    listed = [{"name": "hello", "version": "1.0.0", "description": "Greets."}]
    assert (results[3]["plugin_list"], results[4]["plugin_list"]) == (listed, [])
    assert "Helm has: hello" in results[5]["msg"]


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_the_manuals_play_for_cilium_with_a_chart_of_that_name(run_play, helm, kubectl, play_in_worker):
    config = kubectl.config()
    config["contexts"][0]["name"] = "k3s"
    kubeconfig = play_in_worker.write("k3s.kubeconfig", yaml.safe_dump(config))
    text = (
        example("k3s.md", "Install Cilium")
        .replace("kube-system", kubectl.namespace)
        .replace("~/.kube/config", kubeconfig)
    )
    with helm.repository("1.18.2", name="cilium") as url:
        _k3s, play = yaml.safe_load(text.replace("https://helm.cilium.io", url))
        released, _nodes = run_play(
            *play["tasks"], module_defaults=play["module_defaults"], env={"KUBECONFIG": "/nowhere"}
        )
    assert released["status"]["chart"] == "cilium-1.18.2"


def test_a_shim_is_asked_for_its_version_in_each_task(call, kubectl, release, tmp_path):
    old, new = (HelmCli(major, kubectl, tmp_path) for major in (3, 4))
    script = f'[ -e $0.new ] && exec {new.program} "$@"; touch $0.new; exec {old.program} "$@"'
    os.chmod(shim := call.write("bin/helm", f"#!/bin/sh\n{script}\n"), 0o755)
    needs_helm_4 = {"binary_path": shim, "force_conflicts": True, "environment": new.env}
    assert call(release(**needs_helm_4, fails=True), release(**needs_helm_4)).reasons == ["MissingProgram", None]
