import pytest

from plugins.module_utils.errors import InvalidArguments
from plugins.module_utils.manifests import json_patch

LIVE = {"args": ["--a", "1", "--b"], "labels": {"x.io/y": "1"}, "ports": [{"port": 80, "protocol": "TCP"}]}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


@pytest.mark.parametrize(
    "operations",
    [
        [remove("/labels/gone")],
        [remove("/args/3")],
        [add("/args/-", "--b")],
        [add("/args/-", "--a"), add("/args/-", "1")],
        [add("/args/0", "--a")],
        [add("/ports/-", {"port": 80})],
    ],
    ids=str,
)
def test_what_is_done_already_is_skipped(operations):
    assert json_patch.pending_operations(operations, LIVE, lambda _operation: True) == []


@pytest.mark.parametrize(
    "operations",
    [
        [remove("/labels/x.io~1y")],
        [remove("/args/-1")],
        [remove("/args/first")],
        [add("/args/-", "--c"), add("/args/-", "1")],
        [add("/args/1", "--a")],
        [add("/labels/new", "1"), remove("/labels/new")],
        [remove("/args/2"), add("/args/-", "--b")],
        [add("/ports/-", {"port": 81})],
    ],
    ids=str,
)
def test_all_else_is_kept(operations):
    assert json_patch.pending_operations(operations, LIVE, lambda _operation: True) == operations


def test_an_item_with_more_fields_is_the_same_only_if_those_are_defaults():
    operations = [add("/ports/-", {"port": 80})]
    assert json_patch.pending_operations(operations, LIVE, lambda _operation: False) == operations


@pytest.mark.parametrize(
    ("operations", "misfit"),
    [
        ([add("/none/key", 1)], "add finds nothing at /none"),
        ([add("/none", {}), add("/none/key", 1)], None),
        ([{"op": "test", "path": "/args/1", "value": 1}], "the test of /args/1 does not hold"),
        ([{"op": "move", "from": "/none", "path": "/args"}], "move finds nothing at /none"),
    ],
)
def test_the_operation_that_does_not_fit_is_named(operations, misfit):
    assert json_patch.first_failing_operation(operations, LIVE) == misfit


@pytest.mark.parametrize(
    "operation", [{"op": "set"}, {"op": "add", "path": "/a"}, remove("a"), {"op": "copy", "path": "/a"}]
)
def test_a_malformed_operation_is_refused(operation):
    with pytest.raises(InvalidArguments, match="item 2"):
        json_patch.check([remove("/a"), operation])
