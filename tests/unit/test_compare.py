import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import InvalidArguments
from plugins.module_utils.manifests import compare, config_hash, naming, three_way
from plugins.module_utils.manifests.fields import field_path, without_fields
from tests.unit.strategies import JSON_OBJECTS


@given(JSON_OBJECTS, JSON_OBJECTS)
def test_a_diff_is_empty_exactly_when_the_objects_are_the_same(first, second):
    identical = json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
    assert compare.json_equal(first, second) == identical
    assert (compare.differences(first, second) == ({}, {})) == identical
    assert compare.differences(first, first) == ({}, {})


def merged(target, patch):
    """RFC 7386, as the server applies it."""
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    return {
        key: merged(target.get(key), patch[key]) if key in patch else target[key]
        for key in {**target, **patch}
        if patch.get(key, "unnamed") is not None
    }


# The server stores no null.
STORED = JSON_OBJECTS.map(lambda obj: merged({}, obj))


@given(STORED, JSON_OBJECTS, st.booleans())
def test_a_write_is_skipped_only_if_it_would_change_nothing(live, patch, was_applied):
    live = merged(live, patch) if was_applied else live
    assert not compare.contains(live, patch) or compare.json_equal(merged(live, patch), live)
    assert compare.contains(merged(live, patch), merged({}, patch))


@given(STORED, STORED)
def test_a_computed_patch_leads_to_its_goal(live, goal):
    assert compare.json_equal(merged(live, three_way.merge_patch(live, goal)), goal)


def test_a_diff_keeps_only_the_list_items_that_differ():
    before = {"containers": [{"name": "a", "image": "1", "tty": True}, {"name": "b"}]}
    after = {"containers": [{"name": "a", "image": "2", "tty": True}, {"name": "b"}, {"name": "c"}]}
    assert compare.differences(before, after) == (
        {"containers": [{"name": "a", "image": "1"}]},
        {"containers": [{"name": "a", "image": "2"}, {"name": "c"}]},
    )


def test_reordering_shows_in_a_diff():
    before, after = [{"name": "a"}, {"name": "b"}], [{"name": "b"}, {"name": "a"}]
    assert compare.differences(before, after) == (before, after)


def test_content_leaves_out_what_the_server_keeps():
    obj = {"metadata": {"name": "a", "resourceVersion": "1", "managedFields": [], "generation": 2}, "status": {"a": 1}}
    assert compare.object_content(obj) == {"metadata": {"name": "a"}}


def test_apply_matches_list_items_by_the_keys_in_managed_fields():
    def service(*ports):
        return {"kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": list(ports)}}

    live = three_way.with_last_applied(service({"port": 53}, {"port": 80}))
    live["spec"] = {
        "ports": [{"port": 53, "protocol": "TCP", "nodePort": 1}, {"port": 53, "protocol": "UDP"}, {"port": 80}]
    }
    live["metadata"]["managedFields"] = [{"fieldsV1": {"f:spec": {"f:ports": {'k:{"port":53,"protocol":"TCP"}': {}}}}}]
    assert three_way.merged(service({"port": 53, "name": "dns"}), live, three_way.last_applied(live))["spec"][
        "ports"
    ] == [
        {"port": 53, "protocol": "TCP", "nodePort": 1, "name": "dns"},
        {"port": 53, "protocol": "UDP"},
    ]


def test_hidden_fields():
    obj = {"a": [{"b": 1, "c": 2}, 3, 4], "m": {"x.io/y": 1, "z": 2}}
    paths = [field_path(text) for text in ("a[0].b", "a[1]", "m[x.io/y]", "not.there")]
    assert without_fields(obj, paths) == {"a": [{"c": 2}, 4], "m": {"z": 2}}


@pytest.mark.parametrize("text", ["", "a..b", "a[", "{.status.phase}", "a[*].b"])
def test_a_malformed_field_path_is_refused(text):
    with pytest.raises(InvalidArguments):
        field_path(text)


@pytest.mark.parametrize(
    ("obj", "suffix"),
    [
        ({"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"b": "ü", "a": "1"}}, "658b5m294f"),
        ({"kind": "Secret", "metadata": {"name": "login"}, "type": "Opaque", "data": {"a": "MQ=="}}, "997d467bkh"),
    ],
)
def test_hashed_names_are_those_that_kubernetes_core_made(obj, suffix):
    assert naming.hashed_name(obj) == f"{obj['metadata']['name']}-{suffix}"


def test_the_config_hash_is_a_stored_value_that_must_not_change():
    config = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "namespace": "n"}, "data": {"k": "MQ=="}}
    spec = {"template": {"spec": {"volumes": [{"secret": {"secretName": "a"}}]}}}
    app = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "n"}, "spec": spec}
    annotations = config_hash.with_config_hashes([app, config])[0]["spec"]["template"]["metadata"]["annotations"]
    assert annotations == {"windlass.cluster/config-hash": "4c6d83ab459a6d8a"}
