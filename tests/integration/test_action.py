import datetime
import json
import os
import subprocess
import sys

import pytest

from tests.integration.support.objects import config_map
from tests.integration.support.playbook import action, task
from tests.lab.environment import CONTROLLER_PYTHON

pytestmark = pytest.mark.collection
k8s, info = action("k8s_resource"), action("k8s_info")


@pytest.mark.parametrize(
    ("options", "shipped"),
    [({}, False), ({"vars": {"windlass_in_worker": "no"}}, True), ({"async": 30, "poll": 1}, True)],
    ids=["default", "variable", "async"],
)
@pytest.mark.core
def test_when_the_module_is_shipped(play_in_worker, options, shipped):
    results = play_in_worker(info(kind="Namespace", name="default", **options), flags=["-vvv"])
    assert results[0]["exists"]
    assert ("Using module file" in results.stdout) == shipped


def test_another_interpreter_is_used_and_its_missing_library_named(play_in_worker, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = str(tmp_path / "bare/bin/python")
    result = play_in_worker.one(info(kind="Namespace", vars={"ansible_python_interpreter": python}, fails=True))
    assert result["reason"] == "MissingLibrary"
    assert f"{python} -m pip install" in result["msg"]


def test_another_spelling_of_the_controllers_python_runs_in_the_worker(play_in_worker):
    folder, name = os.path.split(CONTROLLER_PYTHON)
    dotted = {"ansible_python_interpreter": f"{folder}/../{os.path.basename(folder)}//{name}"}
    assert "Using module file" not in play_in_worker(info(kind="cm", name="none", vars=dotted), flags=["-vvv"]).stdout


@pytest.mark.core
def test_both_paths_give_the_same_results(player, kubectl):
    kubectl.create(config_map(key="contains-the-password"))
    tasks = [
        k8s(definition=config_map(key="contains-the-password"), diff=True),
        k8s(definition=config_map("Not_A_Name"), fails=True),
        k8s(state="sideways", fails=True),
        k8s(src="a", definition={}, fails=True),
        info(kind="cm", name="settings", proxy_headers={"basic_auth": "the-password"}),
        k8s(state="patched", definition=config_map("missing")),
    ]
    in_worker, shipped = (
        [
            {key: value for key, value in result.items() if key not in ("exception", "warnings")}
            for result in player(path)(*tasks)
        ]
        for path in ("worker", "shipped")
    )
    assert in_worker == shipped
    assert shipped[4]["resources"][0]["data"] in ({"key": "contains-********"}, {"key": "contains-$REDACTED$"})


@pytest.mark.shipped_too
@pytest.mark.core
def test_dates_number_keys_and_vaulted_values_arrive_as_text(play, kubectl):
    password = play.write("password", "open sesame")
    encrypt = [
        f"{sys.prefix}/bin/ansible-vault",
        "encrypt_string",
        f"--vault-password-file={password}",
        "-n",
        "hidden",
        "kept",
    ]
    vaulted = play.write("vault.yml", subprocess.run(encrypt, capture_output=True, check=True, input=b"").stdout)
    data = {8080: "port", "day": datetime.date(2024, 1, 2), "vaulted": "{{ hidden }}"}
    play(
        k8s(definition={**config_map(), "data": data}), flags=["-e", f"@{vaulted}", f"--vault-password-file={password}"]
    )
    assert kubectl.get("configmap", "settings")["data"] == {"8080": "port", "day": "2024-01-02", "vaulted": "kept"}


def test_a_loop_items_environment_does_not_reach_the_next(play_locally):
    looped = info(
        kind="Namespace", name="default", environment="{{ item }}", loop=[{"K8S_AUTH_CONTEXT": "other"}, {}], fails=True
    )
    first, second = play_locally.one(looped)["results"]
    assert (first["reason"], second["exists"]) == ("InvalidKubeconfig", True)


@pytest.mark.shipped_too
@pytest.mark.core
def test_relative_paths_start_at_the_playbook(play_locally, access):
    with open(access.ca) as authority:
        play_locally.write("pki/ca.pem", authority.read())
    assert play_locally.one(info(kind="Namespace", name="default", ca_cert="pki/ca.pem"))["exists"]


def test_module_defaults_and_short_names(play, kubectl):
    results = play(
        {"k8s": {"definition": config_map()}},
        task("k8s_info", kind="cm", name="settings"),
        collections=["windlass.cluster"],
        module_defaults={"group/windlass.cluster.k8s": {"kubeconfig": json.loads(kubectl.kubeconfig.read_text())}},
        env={"KUBECONFIG": "/nowhere"},
    )
    assert results[1]["exists"]


@pytest.mark.core
def test_the_timeout_keyword_ends_a_wait(play_in_worker):
    result = play_in_worker.one(task("wait_ready", kind="cm", name="never", keywords={"timeout": 1}, fails=True))
    assert "timedout" in result or "time frame" in result["msg"]


def test_netbird_needs_only_requests(player, netbird, tmp_path):
    for library in ("kubernetes", "yaml", "websocket"):
        player("shipped").write(f"hidden/{library}.py", "raise ImportError")
    results = player("shipped")(
        task("netbird_group", name="team"),
        info(kind="Namespace", fails=True),
        env={**netbird.env, "PYTHONPATH": str(tmp_path / "hidden")},
    )
    assert (results[0]["changed"], results[1]["reason"]) == (True, "MissingLibrary")
    assert "pip install kubernetes PyYAML" in results[1]["msg"]


def test_a_shipped_task_loads_the_waiter_and_the_health_rules_only_to_wait(player, tmp_path):
    play, log = player("shipped"), tmp_path / "imports"
    script = f'#!/bin/sh\nexec {CONTROLLER_PYTHON} -X importtime "$@" 2>>{log}'
    os.chmod(python := play.write("python", script), 0o755)

    def loaded(**options):
        log.write_text("")
        play(k8s(definition=config_map(), vars={"ansible_python_interpreter": python}, **options))
        return [name for name in ("write.writer", "wait.waiter", "health.built_in") if name in log.read_text()]

    assert loaded() == ["write.writer"]
    assert loaded(wait=True) == ["write.writer", "wait.waiter", "health.built_in"]
