import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, custom, definition, secret, workload
from tests.integration.support.playbook import action

pytestmark = pytest.mark.objects
info, api = action("k8s_info"), action("k8s_api")


def names(result):
    return [obj["metadata"]["name"] for obj in result["resources"]]


@pytest.mark.shipped_too
def test_one_object_or_many(play, kubectl):
    mark = {"test": kubectl.namespace}
    kubectl.create(
        config_map("a", labels=mark, text="{{ literal }}"), config_map("b", labels=mark), secret(key="verbatim")
    )
    one, missing, everywhere, by_field, other_labels, bare, verbatim = play(
        info(kind="ConfigMap", name="a", hidden_fields=["metadata.managedFields"]),
        info(kind="ConfigMap", name="c"),
        info(kind="ConfigMap", label_selectors=[f"test={kubectl.namespace}"]),
        info(kind="ConfigMap", namespace=kubectl.namespace, field_selectors=["metadata.name=b"]),
        info(kind="ConfigMap", name="a", label_selectors=["test=other"]),
        info(kind="Secret", namespace=kubectl.namespace, metadata_only=True),
        info(kind="Secret", name="login"),
    )
    assert (one["exists"], one["changed"], one["resources"][0]["data"]) == (True, False, {"text": "{{ literal }}"})
    assert "managedFields" not in one["resources"][0]["metadata"]
    assert (missing["exists"], missing["resources"], other_labels["resources"]) == (False, [], [])
    assert [(obj["apiVersion"], obj["kind"]) for obj in everywhere["resources"]] == [("v1", "ConfigMap")] * 2
    assert names(by_field) == ["b"]
    assert set(bare["resources"][0]) == {"apiVersion", "kind", "metadata"}
    assert verbatim["resources"][0]["data"] == kubectl.get("secret", "login")["data"]


@pytest.mark.ways
def test_nothing_wrong_passes_as_an_empty_list(call, kubectl):
    results = call(
        info(kind="Deploymnets", fails=True),
        info(kind="Pod", label_selectors=["a b"], fails=True),
        info(kind="Pod", label_selectors=[""], fails=True),
        info(kind="Pod", name="", fails=True),
        info(kind="Pod", field_selectors=["no.such=field"], fails=True),
        info(kind="Pod", api_key=kubectl.account("nobody"), fails=True),
    )
    assert results.reasons[0] in ("UnknownKind", "DiscoveryFailed")
    assert results.reasons[1:] == ["InvalidArguments"] * 3 + ["BadRequest", "Forbidden"]


@pytest.mark.parametrize("discovery", ["aggregated", "legacy"])
def test_kinds_resolve_as_in_kubectl(call, kubectl, group, proxy, discovery):
    kubectl.define(definition(group, kind="Service"))
    kubectl.create(workload(replicas=0), custom(group, kind="Service"))
    kubectl("create", "service", "clusterip", "core", "--tcp=80")
    if discovery == "legacy":
        proxy.inject("^GET /apis$", "legacy", times=100)
    spellings = [
        "deploy",
        "Deployments",
        "deployment.apps",
        "deployments.v1.apps",
        "Service",
        f"services.{group}",
        "pvc",
    ]
    results = call(*(info(kind=kind, namespace=kubectl.namespace, host=proxy.url) for kind in spellings))
    assert [names(result) for result in results] == [["web"]] * 4 + [["core"], ["one"], []]
    assert bool(proxy.seen("^GET /apis/batch/v1$")) == (discovery == "legacy")


def test_a_kind_in_two_custom_groups_must_be_spelt_out(call, kubectl, group):
    for prefix in ("a", "b"):
        twin = definition(f"{prefix}.{group}", kind="Twin")
        twin["metadata"]["labels"]["windlass-test"] = group
        kubectl.define(twin)
    result = call.one(info(kind="Twin", fails=True))
    assert result["reason"] == "AmbiguousKind"
    assert f"twins.a.{group}" in result["msg"]


def test_a_broken_aggregated_api_spoils_nothing_else(call, kubectl, group):
    service = {"name": "missing", "namespace": kubectl.namespace}
    spec = {"group": group, "version": "v1", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1}
    kubectl.create(
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": f"v1.{group}"},
            "spec": spec,
        }
    )
    try:
        eventually(lambda: group in kubectl("get", "--raw", "/apis"))
        results = call(
            info(kind="deploy"),
            info(kind="Gadget", api_version=f"{group}/v1", request_timeout=1, fails=True),
            action("k8s_resource")(kind=f"gadgets.{group}", name="one", state="absent", fails=True),
        )
    finally:
        kubectl("delete", "apiservice", f"v1.{group}")
    assert results.reasons == [None, "ServiceUnavailable", "DiscoveryFailed"]


def test_lists_are_paged_and_survive_an_expired_page(call, kubectl, proxy):
    many = [config_map(f"map-{number:03}") for number in range(520)]
    call(action("k8s_resource")(definition=many))
    listing = info(
        kind="cm", namespace=kubectl.namespace, host=proxy.url, field_selectors=["metadata.name!=kube-root-ca.crt"]
    )
    proxy.inject("continue=", 410)
    for result in call(listing, listing):
        assert names(result) == [obj["metadata"]["name"] for obj in many]
    assert len(proxy.seen("continue=")) == 2


@pytest.mark.ways
def test_raw_requests(call, kubectl):
    maps = f"/api/v1/namespaces/{kubectl.namespace}/configmaps"
    results = call(
        api(path="/version"),
        api(path="/readyz", method="get"),
        api(method="POST", path=maps, body=config_map("unsent"), check_mode=True),
        api(method="POST", path=maps, body=config_map(labels={"a": "b"})),
        api(method="PATCH", path=f"{maps}/settings", body={"data": {"merged": "1"}}),
        api(method="PATCH", path=f"{maps}/settings", body=[{"op": "remove", "path": "/data/key"}]),
        api(method="POST", path=maps, body="metadata:\n  name: text\n", content_type="application/yaml"),
        api(path=maps, query={"labelSelector": "a in (b,c)", "limit": 5}, check_mode=True),
        api(path=f"{maps}/missing", fails=True),
        api(method="DELETE", path=f"{maps}/", fails=True),
        api(method="DELETE", path=f"{maps}/..", fails=True),
        api(method="DELETE", path=maps, query={"labelSelector": " "}, fails=True),
        api(method="DELETE", path=f"{maps}?labelSelector=", fails=True),
    )
    assert results.changed == [False, False, *[True] * 5, *[False] * 6]
    assert results[0]["json"]["major"] == "1"
    assert (results[1]["content"], results[3]["status"], results[8]["status"]) == ("ok", 201, 404)
    assert [obj["data"] for obj in results[7]["json"]["items"]] == [{"merged": "1"}]
    assert kubectl.names("configmaps") == ["settings", "text"]
