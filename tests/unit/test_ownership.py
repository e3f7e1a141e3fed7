import pytest

from plugins.module_utils.manifests.clashes import without_clash
from plugins.module_utils.manifests.fields import Named
from plugins.module_utils.manifests.ownership import Ownership, owners_of, written_by_us


def entry(manager, fields, operation="Update", **more):
    return {"manager": manager, "operation": operation, "fieldsV1": fields, **more}


def data(*keys):
    return {"f:data": {f"f:{key}": {} for key in keys}}


def live(*entries, kind="ConfigMap", **content):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"managedFields": list(entries)}, **content}


def without_metadata(obj):
    return {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata")}


ABC = dict.fromkeys("abc", "old")


@pytest.mark.parametrize(
    ("entries", "staying"),
    [
        ([entry("windlass", data(*"abc"), "Apply")], "a"),
        ([entry("windlass", data(*"abc"), "Apply"), entry("operator", data("b"))], "ab"),
        ([entry("kubectl-client-side-apply", data(*"ab")), entry("kubectl-edit", data("c"))], "ac"),
        ([entry("kubectl", data(*"ab"), "Apply"), entry("OpenAPI-Generator", data("c"))], "ac"),
        ([entry("windlass", data("a"), "Apply"), entry("kubectl-client-side-apply", data(*"bc"))], "abc"),
        ([entry("windlass", data("a"), "Apply"), entry("windlass-rollback", data("b"))], "ac"),
        ([entry("windlass", data(*"bc"), subresource="status")], "abc"),
    ],
    ids=["ours", "shared", "kubectl's", "server-side", "after our apply", "rolled back", "a subresource's"],
)
def test_an_apply_removes_only_what_is_ours_alone(entries, staying):
    outcome = Ownership(live(*entries, data=ABC)).after_applying({"data": {"a": "new"}})
    assert outcome["data"] == {**dict.fromkeys(staying, "old"), "a": "new"}


def test_without_take_over_nothing_is_inherited():
    ownership = Ownership(live(entry("kubectl-create", data(*"abc")), data=ABC), take_over=False)
    assert (ownership.needs_writing, ownership.other_writers) == (False, ["kubectl-create"])
    assert ownership.after_applying({})["data"] == ABC


def test_a_secrets_string_data_is_owned_as_data():
    obj = live(entry("kubectl", {"f:stringData": {"f:b": {}}}, "Apply"), kind="Secret", data=ABC)
    assert sorted(Ownership(obj).after_applying({"data": {"a": "new"}})["data"]) == ["a", "c"]


def test_list_items_go_by_their_keys_and_values():
    def ports(*keys):
        return {f'k:{{"port":53,"protocol":"{key}"}}': {".": {}, "f:port": {}, "f:name": {}} for key in keys}

    ours = {"f:ports": ports("TCP", "UDP", "SCTP"), "f:finalizers": {'v:"ours"': {}}}
    theirs = {"f:ports": {'k:{"port":53,"protocol":"SCTP"}': {".": {}}}, "f:finalizers": {'v:"theirs"': {}}}
    items = [{"port": 53, "protocol": protocol, "name": "dns"} for protocol in ("TCP", "UDP", "SCTP")]
    obj = live(entry("windlass", ours, "Apply"), entry("other", theirs), ports=items, finalizers=["ours", "theirs"])
    assert without_metadata(Ownership(obj).after_applying({"ports": [{"port": 53, "name": "dns"}]})) == {
        "ports": [items[0], {"port": 53, "protocol": "SCTP"}],
        "finalizers": ["theirs"],
    }


def test_a_claimed_field_goes_and_a_released_one_stays():
    ownership = Ownership(live(entry("windlass", data(*"ab"), "Apply"), entry("other", data("c")), data=ABC))
    ownership.disown(("data", "b"))
    ownership.claim(("data", "c"))
    ownership.protect_unowned_keys()
    assert ownership.after_applying({})["data"] == {"b": "old"}
    assert [found["fieldsV1"] for found in ownership.managed_fields()] == [data(*"ac"), {}, data("b")]


def test_owners_are_found_inside_a_named_item():
    injector = entry("injector", {"f:webhooks": {'k:{"name":"a"}': {"f:caBundle": {}}}})
    obj = live(injector, entry("windlass", data("a"), "Apply"), entry("windlass", data("b")))
    assert [owners_of(obj, ("webhooks", Named(name), "caBundle")) for name in "ab"] == [[injector], []]
    assert written_by_us(obj) == data("a")


def test_many_managers_deep_fields_and_long_lists_are_adopted():
    """Work that grew with the managers to the power of the depth would never end."""
    value = [{"name": str(number)} for number in range(3000)]
    fields = {f'k:{{"name":"{item["name"]}"}}': {".": {}, "f:name": {}} for item in value}
    desired = value[::2]
    for _level in range(30):
        value, desired, fields = {"spec": value}, {"spec": desired}, {"f:spec": fields}
    obj = live(*(entry("kubectl-create", fields) for _manager in range(12)), **value)
    assert without_metadata(Ownership(obj).after_applying(desired)) == desired


def pod(**container):
    return {"spec": {"containers": [{"name": "app", **container}]}}


@pytest.mark.parametrize(
    ("outcome", "desired", "explanation"),
    [
        (
            pod(env=[{"name": "A", "value": "theirs", "valueFrom": {"a": 1}}]),
            pod(env=[{"name": "A", "valueFrom": {"a": 1}}]),
            "spec.containers[0].env[0].valueFrom: Invalid value",
        ),
        (
            pod(ports=[{"name": "http", "containerPort": 81}, {"name": "http", "containerPort": 80}]),
            pod(ports=[{"name": "http", "containerPort": 80}]),
            'spec.containers[0].ports[1].name: Duplicate value: "http"',
        ),
        (
            pod(probe={"exec": {}, "httpGet": {}}),
            pod(probe={"exec": {}}),
            "spec.containers[0].probe.httpGet: Forbidden",
        ),
    ],
    ids=["a neighbour", "a twin in the list", "the blamed field"],
)
def test_what_clashes_with_the_source_is_removed_and_nothing_else(outcome, desired, explanation):
    unrelated = {"status": "theirs"}
    assert without_clash({**outcome, **unrelated}, desired, explanation) == {**desired, **unrelated}


def test_a_fault_of_the_source_itself_is_no_clash():
    desired = pod(env=[{"name": ""}])
    outcome = {"spec": {**desired["spec"], "theirs": 1}}
    assert without_clash(outcome, desired, "spec.containers[0].env[0].name: Required value") is None
