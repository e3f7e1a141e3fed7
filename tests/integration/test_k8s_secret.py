"""Secrets that are generated once, and objects that are only ever created."""

import base64
import math
import re

import pytest
import yaml

from tests.integration.support.objects import config_map, container, pod_spec, secret, workload
from tests.integration.support.playbook import action, task

pytestmark = pytest.mark.objects
CREATE_ONLY = "windlass.cluster/create-only"
keep, k8s, apply = action("k8s_secret"), action("k8s_resource"), action("k8s_apply")
DB = {"name": "db", "values": {"username": "shop"}, "generate": {"password": {"length": 20}}}


def stored(kubectl, name="db"):
    return {key: base64.b64decode(value).decode() for key, value in kubectl.get("secret", name)["data"].items()}


def only_created(obj, value="true"):
    return {**obj, "metadata": {**obj["metadata"], "annotations": {CREATE_ONLY: value}}}


@pytest.mark.main
@pytest.mark.no_tunnel
def test_a_password_is_generated_once_and_never_shown(play, kubectl):
    read = "{{ lookup('windlass.cluster.secret', 'db', key='password') | length }}"
    results = play(
        keep(**DB, check_mode=True),
        task("k8s_info", kind="Secret", name="db"),
        keep(**DB),
        keep(**DB),
        keep(**{**DB, "generate": {"password": {"length": 50}, "pin": {"length": 6, "characters": "01"}}}),
        task("ansible.builtin.debug", msg=read),
        flags=["-vvv", "--diff"],
    )
    assert (results.changed, results[1]["exists"]) == ([True, False, True, False, True, False], False)
    assert [results[n]["generated"] for n in (0, 2, 3, 4)] == [["password"], ["password"], [], ["pin"]]
    values = stored(kubectl)
    assert re.fullmatch("shop [A-Za-z0-9]{20} [01]{6}", "{username} {password} {pin}".format(**values))
    assert int(results[-1]["msg"]) == 20
    assert values["password"] not in results.output
    assert base64.b64encode(values["password"].encode()).decode() not in results.output


def test_other_keys_stay_and_other_writers_keep_ours(call, kubectl):
    kubectl.create(secret("db", password="by hand", theirs="kept"))
    assert call.one(keep(**{**DB, "generate": {"password": None, "key": {}}}))["generated"] == ["key"]
    before = stored(kubectl)
    assert (before["password"], before["theirs"], len(before["key"])) == ("by hand", "kept", 32)
    applied = secret("db", theirs="kept")
    call(keep(name="db"), k8s(definition=applied, apply=True), apply(definition=applied), apply(definition=applied))
    assert stored(kubectl).items() >= {"key": before["key"], "username": "shop"}.items()


@pytest.mark.parametrize("fault", [403, 500, 404, "silence", "short"])
def test_a_failed_read_generates_nothing(call, kubectl, proxy, fault):
    call(keep(**DB))
    before = stored(kubectl)
    proxy.inject("GET .*/secrets/db", fault, math.inf)
    result = call.one(keep(**DB, host=proxy.url, request_timeout=0.5, fails=True))
    assert (result["changed"], result["generated"], stored(kubectl)) == (False, [], before)


def test_the_first_writer_wins_and_a_lost_reply_rotates_once(call, kubectl, proxy):
    proxy.inject("POST .*/secrets", lambda: kubectl.create(secret("db", password="first")))
    proxy.inject("PATCH .*/secrets", None)
    proxy.inject("PATCH .*/secrets", lambda: kubectl.patch("secret", "db", {"stringData": {"key": "quicker"}}))
    results = call(keep(**DB, host=proxy.url), keep(name="db", generate={"key": {}}, host=proxy.url))
    assert (stored(kubectl), results.changed) == ({"username": "shop", "password": "first", "key": "quicker"}, [1, 0])
    proxy.requests.clear()
    proxy.inject("PATCH .*/secrets", "lose")
    assert call.one(keep(**DB, rotate=["password"], host=proxy.url))["generated"] == ["password"]
    assert len(stored(kubectl)["password"]) == 20


def test_hosts_agree_on_one_value_and_share_one_rotation(play_in_worker, kubectl):
    read = task("ansible.builtin.debug", msg="{{ lookup('windlass.cluster.secret', 'db', key='password') }}")
    results = play_in_worker(keep(**DB), read, keep(**DB, rotate=["password"]), read, hosts=5)
    assert (sum(results.changed[:5]), sum(results.changed[10:15])) == (1, 1)
    assert len({result["msg"] for result in results[5:10]} - {stored(kubectl)["password"]}) == 1


def test_an_included_task_rotates_once_for_hosts_that_take_turns(play_in_worker):
    play_in_worker.write("rotate.yml", yaml.safe_dump([keep(**DB, rotate=["password"])]))
    include = task("ansible.builtin.include_tasks", file="rotate.yml")
    for _run in range(2):
        results = play_in_worker.start(include, hosts=3, serial=1).finished()
        assert [result["generated"] for result in results if "generated" in result] == [["password"], [], []]


def test_a_key_that_was_taken_over_outlasts_its_manifest(call, kubectl):
    def release(*objects, **options):
        return apply(definition=[config_map(), *objects], set_name="app", prune=True, **options)

    adopt = keep(name="db", generate={"password": {}})
    results = call(
        release(secret("db", user="shop", password="typed")), adopt, release(secret("db", user="shop")), adopt
    )
    assert (results.changed[1::2], stored(kubectl)) == ([False, False], {"user": "shop", "password": "typed"})
    assert "its key password is from k8s_secret" in call(release()).warnings
    assert stored(kubectl)["password"] == "typed"
    assert len(call.one(release(prune_data=True))["pruned"]) == 1


def test_a_rotation_restarts_the_consumers_once_for_each_id(call, kubectl):
    call(keep(**DB))
    kubectl.roll_out(workload(spec=pod_spec(container(envFrom=[{"secretRef": {"name": "db"}}]))))
    rotating = {**DB, "rotate": ["password"], "rotation_id": "spring", "restart_consumers": True, "stable_for": 0}
    old = stored(kubectl)["password"]
    results = call(keep(**rotating, check_mode=True), keep(**rotating), keep(**rotating))
    assert [len(result["restarted"]) for result in results] == [1, 1, 0]
    assert results.changed == [True, True, False]
    running = call.one(task("pod_exec", pod="deploy/web", command="sh -c 'printf %s $password'"))["stdout"]
    assert old != running == stored(kubectl)["password"]
    assert call(keep(**DB, rotate=["password"]), keep(**rotating)).changed == [True, False]


def test_bad_input_writes_nothing(call, kubectl):
    kubectl.create(secret("db", password=""))
    wrong = [
        {"values": {"a": "b"}, "generate": {"a": {}}},
        {"generate": {"a": {}}, "rotate": ["typo"]},
        {"generate": {"a": {"length": 0}}},
        {"generate": {"a": {"lenght": 5}}},
        {"generate": {"a": {"characters": "aaa"}}},
        {"generate": {"a": 32}},
        {"values": {"pin": 83}},
        {"values": {"a": None}},
        {"generate": {"a": {}}, "rotate": ["a"], "rotation_id": ""},
    ]
    results = call(*(keep(name="db", **given, fails=True) for given in wrong), keep(**DB, fails=True))
    assert results.reasons == [*["InvalidArguments"] * len(wrong), "Conflict"]
    assert stored(kubectl) == {"password": ""}


@pytest.mark.parametrize("way", [{}, {"apply": True}, {"force": True}, {"server_side_apply": {"field_manager": "me"}}])
def test_create_only_leaves_what_exists(call, kubectl, way):
    first, later = secret(password="first"), [secret(password="later"), config_map()]
    results = call(
        k8s(definition=first, create_only=True, **way),
        k8s(definition=later[0], create_only=True, check_mode=True, **way),
        k8s(definition=only_created(later[0]), **way),
        k8s(definition=later, create_only=True, **way),
    )
    assert results.changed == [True, False, False, True]
    assert (stored(kubectl, "login"), kubectl.names("configmaps")) == ({"password": "first"}, ["settings"])


def test_a_create_only_object_stays_in_its_release_and_rolls_nothing(call, kubectl):
    web = workload(spec=pod_spec(container(envFrom=[{"secretRef": {"name": "login"}}])), replicas=0)

    def release(password, value="true"):
        return apply(definition=[only_created(secret(password=password), value), web], set_name="app", prune=True)

    assert call(release("first"), release("second"), release("third")).changed == [True, False, False]
    assert (stored(kubectl, "login"), kubectl.get("deploy", "web")["metadata"]["generation"] < 3) == (
        {"password": "first"},
        True,
    )
    assert call.one(release("fourth", "false"))["changed"]
    assert stored(kubectl, "login") == {"password": "fourth"}
