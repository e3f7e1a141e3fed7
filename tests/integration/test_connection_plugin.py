import json
import random
from pathlib import Path

import pytest

from tests.integration.support.playbook import Player, task

pytestmark = pytest.mark.pods


def raw(command, fails=False, **variables):
    return {"ansible.builtin.raw": command, "vars": variables, **({"ignore_errors": True} if fails else {})}


def in_pod(kubectl, folder, name, **variables):
    connection = {"ansible_connection": "windlass.cluster.kubectl", "ansible_kubectl_pod": name}
    return Player(
        folder, kubectl.kubeconfig, {**connection, "ansible_python_interpreter": "/usr/bin/python3", **variables}
    )


@pytest.mark.main
@pytest.mark.core
def test_raw_and_scripts_need_neither_kubectl_nor_python(kubectl, solo, tmp_path):
    play = in_pod(kubectl, tmp_path, "solo", ansible_kubectl_kubeconfig=json.loads(kubectl.kubeconfig.read_text()))
    play.write("hello.sh", '#!/bin/sh\necho "$1 from $(hostname)"\n')
    good, bad, script, as_nobody, unknown_flag, no_pod = play(
        raw("printf '%s' \"it's\"; echo err >&2"),
        raw("exit 7", fails=True),
        task("ansible.builtin.script", cmd="hello.sh Hello"),
        {**raw("true", ansible_kubectl_extra_args="--as nobody"), "ignore_unreachable": True},
        raw("true", fails=True, ansible_kubectl_extra_args="--pod-running-timeout=1s"),
        {**raw("true", ansible_kubectl_pod="none"), "ignore_unreachable": True},
        env={"KUBECONFIG": "/nowhere"},
    )
    assert (good["stdout"], good["stderr"], bad["rc"], script["stdout"]) == ("it's", "err\n", 7, "Hello from solo\n")
    assert (as_nobody["unreachable"], 'User "nobody" cannot get' in as_nobody["msg"]) == (True, True)
    assert "--pod-running-timeout, which only kubectl" in unknown_flag["msg"]
    assert (no_pod["unreachable"], "none does not exist" in no_pod["msg"]) == (True, True)


def test_the_flag_that_skips_verification_is_read_as_kubectl_reads_it(kubectl, solo, tmp_path):
    config = kubectl.config()
    del config["clusters"][0]["cluster"]["certificate-authority-data"]
    play = in_pod(kubectl, tmp_path, "solo", ansible_kubectl_kubeconfig=config)
    skips = {"": True, "=true": True, "=1": True, "=false": False, "=False": False, "=0": False}
    *results, unclear = play(
        *(
            {**raw("true", ansible_kubectl_extra_args=f"--insecure-skip-tls-verify{value}"), "ignore_unreachable": True}
            for value in skips
        ),
        raw("true", fails=True, ansible_kubectl_extra_args="--insecure-skip-tls-verify=flase"),
    )
    assert [result.get("rc") == 0 for result in results] == list(skips.values())
    assert "without a usable value" in unclear["msg"]


@pytest.mark.core
def test_each_loop_item_has_its_own_identity_and_no_url_has_its_variables(kubectl, solo, tmp_path, proxy):
    play = in_pod(kubectl, tmp_path, "solo")
    config = kubectl.config()
    config["users"][0]["user"]["as"] = "guest"
    configs = [str(kubectl.kubeconfig), play.write("guest", json.dumps(config))]
    play.write("show.sh", '#!/bin/sh\nprintf %s "$PASSWORD"\n')
    password = "it's\nhunter2 \\n $HOME"
    script = task("ansible.builtin.script", cmd="show.sh", environment={"PASSWORD": password})
    looped, shown = play(
        {**raw("echo ran", ansible_kubectl_local_env_vars={"KUBECONFIG": "{{ item }}"}), "loop": configs}
        | {"ignore_unreachable": True},
        {**script, "vars": {"ansible_kubectl_host": proxy.url, "ansible_user": "deploy"}},
    )
    admin, guest = looped["results"]
    assert (admin["stdout"], 'User "guest" cannot' in guest["msg"]) == ("ran\n", True)
    assert (shown["stdout"], bool(proxy.seen("/exec")), proxy.seen("hunter2")) == (password, True, [])


@pytest.mark.core
def test_become_is_not_needed_for_the_user_that_the_container_has(kubectl, solo, tmp_path):
    kubectl.sh("solo", "mkdir -p /etc; echo root:x:0:0::/tmp:/bin/sh > /etc/passwd")
    play = in_pod(kubectl, tmp_path, "solo", ansible_user="root", ansible_become=True)
    assert play.one(raw("id -u"))["stdout"] == "0\n"


@pytest.mark.core
@pytest.mark.parametrize("pipelining", [True, False])
def test_any_module_runs_where_there_is_python(kubectl, debian, tmp_path, pipelining):
    play = in_pod(kubectl, tmp_path, "debian", ansible_pipelining=pipelining, ansible_remote_tmp="/tmp/.ansible")
    source = Path(play.write("files/it's", random.Random(1).randbytes(300_000)))
    copied, fetched, ran = play(
        task("ansible.builtin.copy", src="it's", dest="/tmp/it's"),
        task("ansible.builtin.fetch", src="/tmp/it's", dest="back", flat=True),
        task("ansible.builtin.command", cmd="hostname"),
    )
    assert (copied["changed"], Path(fetched["dest"]).read_bytes(), ran["stdout"]) == (
        True,
        source.read_bytes(),
        "debian",
    )
