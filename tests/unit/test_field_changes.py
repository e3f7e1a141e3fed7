import pytest

from plugins.module_utils.manifests.field_changes import field_changes
from plugins.module_utils.manifests.fields import ABSENT, field_path, item_at, with_item

HTTP, METRICS = {"name": "http", "port": 80, "targetPort": 1}, {"port": 90, "protocol": "UDP"}
OWNED = {
    "helm": {
        "f:metadata": {"f:finalizers": {'v:"a"': {}}},
        "f:spec": {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:name": {}}}},
    },
    "kubectl": {
        "f:spec": {"f:selector": {}, "f:args": {}, "f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:targetPort": {}}}}
    },
}
ENTRIES = [{"manager": manager, "fieldsV1": fields} for manager, fields in OWNED.items()]
LIVE = {
    "metadata": {"finalizers": ["a"], "managedFields": ENTRIES},
    "spec": {"ports": [HTTP], "selector": {"app": "a", "tier": "a"}, "args": ["a", "b"]},
}
NEW = {
    "metadata": {"finalizers": ["a", "b"], "labels": {"example.com/tier": "b"}},
    "spec": {"ports": [{**HTTP, "targetPort": 2}, METRICS], "selector": {"app": "b", "tier": "a"}, "args": ["a", "c"]},
}


def test_each_field_has_its_path_and_its_owners():
    assert {str(change): [entry["manager"] for entry in change.owners] for change in field_changes(LIVE, NEW)} == {
        "metadata.finalizers": [],
        "metadata.labels[example.com/tier]": [],
        "spec.ports[http].targetPort": ["kubectl"],
        "spec.ports[1]": [],
        "spec.selector": ["kubectl"],
        "spec.args": ["kubectl"],
    }


@pytest.mark.parametrize(("names", "is_covered"), [("A", True), ("AB", False)])
def test_a_path_to_an_item_covers_its_deleted_list_only_if_that_had_no_other(names, is_covered):
    (change,) = field_changes({"spec": {}}, {"spec": {"env": [{"name": name} for name in names]}})
    assert change.is_within(field_path("spec.env[A]")) == is_covered


def test_a_path_reads_and_sets_its_field():
    undone = NEW
    for change in field_changes(LIVE, NEW):
        assert (item_at(LIVE, change.path, ABSENT), item_at(NEW, change.path)) == (change.live, change.new)
        undone = with_item(undone, change.path, change.live)
    assert undone["spec"] == LIVE["spec"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("spec.ports", ["spec.ports[http].targetPort", "spec.ports[1]"]),
        ("spec.ports[0]", ["spec.ports[http].targetPort"]),
        ("spec.ports[http].name", []),
        ("spec.ports[1].port", []),
        ("spec.args[1]", ["spec.args"]),
        ("spec.args[0]", []),
        ("spec.selector.app", ["spec.selector"]),
    ],
)
def test_a_users_path_covers_what_is_in_it_and_a_whole_that_it_is_part_of(path, expected):
    assert [str(change) for change in field_changes(LIVE, NEW) if change.is_within(field_path(path))] == expected
