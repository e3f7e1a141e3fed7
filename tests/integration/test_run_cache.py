"""What the tasks of one run share: a credential plugin's answer, and Kubernetes' own kinds."""

import json
import os

import pytest

from tests.integration.support.objects import config_map, definition
from tests.integration.support.playbook import task
from tests.integration.support.proxy import Answer

pytestmark = pytest.mark.client
PLUGIN = """#!/bin/sh
echo "$WHO" >> {folder}/launches
sleep 0.3
expiry=$(date -u -d "+${{LIFETIME:-900}} seconds" +%Y-%m-%dT%H:%M:%SZ)
token="planted-$WHO-$(wc -l < {folder}/launches)"
printf '{{"status": {{"token": "%s", "expirationTimestamp": "%s"}}}}' "$token" "$expiry"
"""


@pytest.fixture
def read(play_in_worker, proxy, kubectl, tmp_path):
    """A task that logs in with the plugin. `read.tokens` are those that the server has seen."""
    os.chmod(command := play_in_worker.write("plugin", PLUGIN.format(folder=tmp_path)), 0o755)

    def read(who="ann", environment=None, **options):
        login = {"host": proxy.url, "auth": {"type": "exec", "command": command}, "namespace": kubectl.namespace}
        return task("k8s_info", kind="ConfigMap", environment={"WHO": who, **(environment or {})}, **login, **options)

    read.tokens, read.revoked = [], set()
    read.launches = lambda: (tmp_path / "launches").read_text().split()
    proxy.admits = lambda token: read.tokens.append(token) or token not in read.revoked
    return read


@pytest.mark.core
def test_twenty_forks_launch_the_plugin_once_and_once_more_after_a_rejection(play_in_worker, read, proxy, tmp_path):
    proxy.inject("limit=7", lambda: read.revoked.add("planted-ann-1"))
    on_disk = task(
        "ansible.builtin.command",
        argv=["grep", "-rl", "plante[d]-ann", str(tmp_path)],
        keywords={"run_once": True, "failed_when": False},
    )
    running = play_in_worker.start(read(), read(limit=7), read(), on_disk, hosts=20, env={"TMPDIR": str(tmp_path)})
    results = running.finished()
    assert (read.launches(), set(read.tokens[-20:])) == (["ann", "ann"], {"planted-ann-2"})
    assert results[-1]["stdout"] == ""
    play_in_worker(read())
    assert len(read.launches()) == 3


def test_each_identity_has_its_own_token_until_it_expires_or_its_login_changes(play_in_worker, read, tmp_path):
    login = {"AWS_CONFIG_FILE": play_in_worker.write("aws", "one")}
    play_in_worker(
        read("ann", login),
        read("{{ item }}", loop=["bob", "eve", "bob"]),
        read("ann", login),
        task("ansible.builtin.copy", dest=login["AWS_CONFIG_FILE"], content="two"),
        read("ann", login),
        read("brief", {"LIFETIME": 4}),
        task("ansible.builtin.pause", seconds=3),
        read("brief", {"LIFETIME": 4}),
    )
    assert read.launches()[:6] == ["ann", "bob", "eve", "ann", "brief", "brief"]
    used = [token.removeprefix("planted-") for token in read.tokens[1:6]]
    assert used == ["ann-1", "bob-2", "eve-3", "bob-2", "ann-1"]


def test_built_in_kinds_are_discovered_once_and_a_crd_is_seen_as_it_is_now(play_in_worker, proxy, kubectl, group):
    def through(module, **options):
        return task(module, host=proxy.url, **options)

    crd, look = definition(group), {"kind": "Widget", "api_version": f"{group}/v1"}
    renamed = {**crd, "spec": {**crd["spec"], "names": {**crd["spec"]["names"], "shortNames": ["wdg"]}}}
    results = play_in_worker(
        through("k8s_info", kind="Deployment", name="none", loop=[1, 2]),
        through("k8s_info", kind="Deployment", name="none"),
        through("k8s_info", **look),
        task("k8s_apply", definition=crd),
        through("k8s_info", **look),
        task("k8s_apply", definition=renamed),
        through(
            "k8s_info", **{**look, "kind": "wdg"}, register="found", keywords={"until": "found.api_found", "delay": 1}
        ),
        task("k8s_resource", definition=crd, state="absent", wait=True),
        through("k8s_info", **look, register="gone", keywords={"until": "not gone.api_found", "delay": 1}),
    )
    assert [request.partition("/namespaces")[0] for request in proxy.requests[:5]] == [
        "GET /api/v1",
        "GET /apis",
        *["GET /apis/apps/v1"] * 3,
    ]
    assert [results[2]["api_found"], results[-1]["api_found"]] == [False] * 2


def test_an_address_that_goes_wrong_during_a_run_is_not_absence(call, proxy):
    proxy.inject("configmaps/first", lambda: proxy.inject("", Answer(404, b"<html>Not found</html>"), times=100))
    _first, second = call(
        task("k8s_info", kind="ConfigMap", name="first", host=proxy.url),
        task("k8s_resource", kind="ConfigMap", name="second", state="absent", host=proxy.url, fails=True),
    )
    assert second["reason"] == "UnexpectedReply"


@pytest.mark.parametrize("may_list", [True, False])
def test_many_objects_of_a_kind_are_read_by_one_list(call, proxy, kubectl, may_list):
    objects = [config_map(f"ours-{number}", colour="blue") for number in range(40)]
    kubectl.create(*(config_map(f"theirs-{number}") for number in range(60)))
    apply = task(
        "k8s_apply", definition=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}), host=proxy.url
    )
    assert len(call.one(apply)["created"]) == 40
    kubectl("delete", "configmap", "ours-3")
    kubectl("patch", "configmap", "ours-5", "--patch", '{"data": {"colour": "red"}}')
    proxy.requests.clear()
    proxy.inject(r"^GET .*/configmaps\?", None if may_list else 403)
    result = call.one(apply)
    assert [len(result[key]) for key in ("created", "updated", "unchanged")] == [1, 1, 38]
    assert (len(proxy.seen("^GET .*/configmaps/")) < 40) == may_list
