"""A manifest means the same whether it is patched, applied in any of three ways, or put in place of the object."""

import copy
import json

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, custom, definition, job, pod_spec, workload
from tests.integration.support.playbook import task

pytestmark = pytest.mark.objects
WAYS = {
    "patch": ("k8s_resource", {}),
    "client-side": ("k8s_resource", {"apply": True}),
    "server-side": ("k8s_resource", {"apply": True, "server_side_apply": {"field_manager": "ours"}}),
    "replace": ("k8s_resource", {"force": True}),
    "release": ("k8s_apply", {"wait": False}),
}
REMOVING = [way for way in WAYS if way != "patch"]


def write(way, manifest, **options):
    module, fixed = WAYS[way]
    return task(module, definition=manifest, **fixed, **options)


def each(make, ways=WAYS, **options):
    """One task for each way. `make` gets the way's name, to name its object."""
    return [write(way, make(way), **options) for way in ways]


def changing(play, before, after, ways=WAYS, **options):
    """Checks that the change is predicted, made, and made only once."""
    results = play(
        *each(before, ways),
        *each(after, ways, check_mode=True, **options),
        *each(after, ways, **options),
        *each(after, ways, **options),
    )
    assert results.changed == [True] * 3 * len(ways) + [False] * len(ways)
    return results


def idle(name, spec=None, kind="Deployment", **fields):
    nowhere = {**(spec or pod_spec()), "nodeSelector": {"nowhere": "true"}}
    return workload(name, nowhere, kind, **({} if kind == "DaemonSet" else {"replicas": 0}), **fields)


def service(name, *ports, **spec):
    return {"kind": "Service", "metadata": {"name": name}, "spec": {"ports": list(ports) or [{"port": 80}], **spec}}


def by_name(kubectl, kind):
    return {obj["metadata"]["name"]: obj for obj in kubectl.list(kind)}


def test_entries_that_share_a_merge_key_all_arrive(call, kubectl):
    def both(*protocols):
        def make(name):
            ports = [{"name": protocol.lower(), "protocol": protocol} for protocol in protocols]
            spread = [
                {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": when}
                for when, _protocol in zip(("DoNotSchedule", "ScheduleAnyway"), protocols)
            ]
            app = container(ports=[{**port, "containerPort": 53} for port in ports])
            return [
                service(name, *({**port, "port": 53} for port in ports)),
                idle(name, pod_spec(app, topologySpreadConstraints=spread)),
            ]

        return make

    changing(call, both("TCP"), both("TCP", "UDP"))
    services, deployments = by_name(kubectl, "services"), by_name(kubectl, "deployments")
    for way in WAYS:
        spec = deployments[way]["spec"]["template"]["spec"]
        for ports in (services[way]["spec"]["ports"], spec["containers"][0]["ports"]):
            assert [(port["name"], port["protocol"]) for port in ports] == [("tcp", "TCP"), ("udp", "UDP")], way
        assert len(spec["topologySpreadConstraints"]) == 2, way


def test_a_default_strategy_gives_way_to_another(call, kubectl):
    def workloads(name, switch=False):
        return [
            idle(name, kind=kind, **({field: {"type": strategy}} if switch else {}))
            for kind, field, strategy in (
                ("Deployment", "strategy", "Recreate"),
                ("StatefulSet", "updateStrategy", "OnDelete"),
                ("DaemonSet", "updateStrategy", "OnDelete"),
            )
        ]

    changing(call, workloads, lambda name: workloads(name, switch=True))
    specs = [obj["spec"] for obj in kubectl.list("deployments,statefulsets,daemonsets")]
    strategies = [(spec.get("strategy") or spec["updateStrategy"])["type"] for spec in specs]
    assert strategies == ["Recreate"] * len(WAYS) + ["OnDelete"] * 2 * len(WAYS)


def test_a_service_account_goes_or_changes_despite_its_alias(call, kubectl):
    def using(**fields):
        return lambda name: idle(name, pod_spec(**fields))

    def accounts():
        found = by_name(kubectl, "deployments").items()
        return {name: obj["spec"]["template"]["spec"].get("serviceAccountName") for name, obj in found}

    changing(call, using(serviceAccountName="old"), using(), REMOVING)
    assert accounts() == dict.fromkeys(REMOVING)
    changing(call, using(serviceAccount="old"), using(serviceAccount="new"))
    assert accounts() == dict.fromkeys(WAYS, "new")
    call(write("patch", using(serviceAccountName=None)("patch")))
    assert accounts()["patch"] is None


def test_a_headless_service_never_stays_so_silently(call, kubectl):
    results = call(
        *each(lambda name: service(name, clusterIP="None"), REMOVING),
        *each(service, REMOVING, fails=True),
        write("release", service("release"), recreate_immutable=True),
    )
    refusals = results[len(REMOVING) : -1]
    assert all("recreate_immutable" in result["msg"] and not result["changed"] for result in refusals)
    assert kubectl.get("service", "release")["spec"]["clusterIP"] != "None"


def test_a_placeholder_leaves_what_a_controller_filled_in(call, kubectl):
    labels = {"windlass-test": kubectl.namespace}

    def manifests(way):
        metadata = {"name": f"{kubectl.namespace}-{way}", "labels": labels}
        webhook = {
            "name": "idle.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"caBundle": "", "service": {"name": "none", "namespace": kubectl.namespace}},
        }
        parts = {"clusterRoleSelectors": [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]}
        return [
            {"kind": "ClusterRole", "metadata": metadata, "aggregationRule": parts, "rules": []},
            {"kind": "ValidatingWebhookConfiguration", "metadata": metadata, "webhooks": [webhook]},
        ]

    def relabelled(way):
        return [{**obj, "metadata": {**obj["metadata"], "labels": {**labels, "new": "one"}}} for obj in manifests(way)]

    selector = f"--selector=windlass-test={kubectl.namespace}"
    injection = json.dumps([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}])
    try:
        call(*each(manifests))
        hooks = [f"validatingwebhookconfiguration/{kubectl.namespace}-{way}" for way in WAYS]
        kubectl("patch", *hooks, "--field-manager=injector", "--type=json", "--patch", injection)
        eventually(lambda: all(role["rules"] for role in kubectl.list("clusterroles", selector)))
        results = call(*each(manifests), *each(relabelled), flags=["--diff"])
        assert results.changed == [False] * len(WAYS) + [True] * len(WAYS)
        assert {key for result in results[len(WAYS) :] for diff in result["diff"] for key in diff["after"]} == {
            "metadata"
        }
        found = kubectl.list("validatingwebhookconfigurations", selector)
        assert [obj["webhooks"][0]["clientConfig"]["caBundle"] for obj in found] == ["Y2E="] * len(WAYS)
    finally:
        kubectl("delete", "clusterroles,validatingwebhookconfigurations", selector)


@pytest.mark.parametrize("left_out", [{}, {"replicas": None}], ids=["left out", "null"])
def test_replicas_that_leave_the_manifest_stay(call, kubectl, group, left_out):
    def counted(name, **count):
        spec = pod_spec(container(readinessProbe={"tcpSocket": {"port": 80}}) if count.get("replicas") else container())
        return [workload(name, spec, paused=True, **count), custom(group, name, size=1, **count)]

    kubectl.define(definition(group, status=False))
    changing(call, lambda name: counted(name, replicas=3), lambda name: counted(name, **left_out), REMOVING)
    call(*(write("patch", counted("patch", **count)[0]) for count in ({"replicas": 3}, left_out)))
    found = kubectl.list(f"deployments,widgets.{group}")
    assert [obj["spec"]["replicas"] for obj in found] == [3] * (2 * len(WAYS) - 1)


KEEPING = [way for way in WAYS if way != "replace"]


def with_maps(name, maps):
    holders = {"labels": "metadata", "annotations": "metadata"}
    metadata = {"name": name, **{key: value for key, value in maps.items() if key in holders}}
    return {"kind": "Secret", "metadata": metadata, **{key: maps[key] for key in maps.keys() - holders}}


def keys_of(obj):
    maps = (obj.get("data"), obj["metadata"].get("labels"), obj["metadata"].get("annotations"))
    return [sorted(key for key in found or () if "/" not in key) for found in maps]


@pytest.mark.parametrize("rest", ["left out", {}, None])
@pytest.mark.parametrize("is_owned", [True, False], ids=["another manager's", "nobody's"])
def test_others_keys_stay_when_the_last_own_key_leaves(call, kubectl, rest, is_owned):
    def secret_with(value):
        maps = {} if value == "left out" else dict.fromkeys(("data", "labels", "annotations"), value)
        return lambda name: with_maps(name, maps)

    call(*each(secret_with({"ours": "dmFs"}), KEEPING))
    for way in KEEPING:
        owners = kubectl.get("secret", way)["metadata"]["managedFields"]
        kubectl.patch("secret", way, secret_with({"theirs": "dmFs"})(way))
        if not is_owned:
            kubectl.patch("secret", way, {"metadata": {"managedFields": owners}})
    predicted, real, again = (
        call(*each(secret_with(rest), KEEPING, check_mode=check)) for check in (True, False, False)
    )
    assert (predicted.changed, any(again.changed)) == (real.changed, False)
    for way, obj in by_name(kubectl, "secrets").items():
        staying = ["ours", "theirs"] if way == "patch" and rest is not None else ["theirs"]
        assert keys_of(obj) == [staying] * 3, way


@pytest.mark.parametrize("maker", ["kubectl-create", "kubectl-replace", "OpenAPI-Generator", "windlass"])
def test_a_first_apply_keeps_the_keys_that_no_apply_declared(call, kubectl, maker):
    def secret_with(*keys):
        maps = dict.fromkeys(("data", "labels", "annotations"), dict.fromkeys(keys, "dmFs"))
        return lambda name: {"apiVersion": "v1", **with_maps(name, maps)}

    ways = ("client-side", "release")
    made = "".join(json.dumps(secret_with("only-copy", "shared")(way)) for way in ways)
    kubectl("create", f"--field-manager={maker}", "-f-", stdin=made)
    assert not call.one(write("release", secret_with("shared")("release")))["changed"]
    assert call.one(write("release", secret_with()("release"), check_mode=True))["changed"]
    results = call(*each(secret_with("shared", "new"), ways), *each(secret_with(), ways), *each(secret_with(), ways))
    assert results.changed == [True] * 4 + [False] * 2
    assert list(map(keys_of, kubectl.list("secrets"))) == [[["only-copy"]] * 3] * 2


def test_a_rendered_charts_other_hooks_are_not_applied(call, kubectl):
    def hook(events):
        obj = config_map(events.replace(", ", "-").lower())
        obj["metadata"]["annotations"] = {"helm.sh/hook": events}
        return obj

    hooks = list(map(hook, ("pre-delete", "Test", "post-rollback, test-success", "pre-install, pre-delete")))
    results = call(*(write(way, hooks) for way in WAYS))
    assert kubectl.names("configmaps") == ["pre-install-pre-delete"]
    assert "pre-delete is not applied, because it is a Helm hook for pre-delete" in results.warnings


def test_an_unknown_field_is_blamed_on_the_manifest_with_advice_that_works(call):
    def misspelt(name):
        return {**config_map(name), "dtaa": {"a": "b"}}

    results = call(*each(misspelt, fails=True), task("k8s_service", name="web", definition={"spce": {}}, fails=True))
    assert all("The manifest has a field" in result["msg"] and "API version" not in result["msg"] for result in results)
    assert ["validate" in result["msg"] for result in results] == [way != "release" for way in WAYS] + [False]
    assert call.one(write("patch", misspelt("patch"), validate={"fail_on_error": False}))["changed"]


def test_a_resource_moves_to_a_new_version_of_its_crd(call, kubectl, group):
    def version(name, storage, **fields):
        spec = {"type": "object", "properties": {"size": {"type": "integer"}, **fields}}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        return {"name": name, "served": True, "storage": storage, "schema": schema}

    crd = definition(group)
    crd["spec"]["versions"] = [version("v1", False), version("v2", True, colour={"type": "string", "default": "red"})]
    kubectl.define(crd)
    changing(
        call,
        lambda name: custom(group, name, size=1),
        lambda name: {**custom(group, name, size=2), "apiVersion": f"{group}/v2"},
    )
    assert [obj["spec"] for obj in kubectl.list(f"widgets.v2.{group}")] == [{"size": 2, "colour": "red"}] * len(WAYS)


@pytest.mark.core
@pytest.mark.main
def test_an_unchanged_run_sends_no_write(play_in_worker, kubectl, proxy):
    def manifests(name):
        policy = {"podSelector": {}, "egress": [{}], "ingress": []}
        return [
            {"kind": "NetworkPolicy", "metadata": {"name": name}, "spec": policy},
            idle(name, pod_spec(container(resources={"limits": {"cpu": 0.5}}, env=[], args=[]))),
            service(name),
            job(name, suspend=True),
        ]

    release = write("release", config_map(), set_name="app", prune=True, host=proxy.url)
    play_in_worker(*each(manifests), release)
    proxy.requests.clear()
    assert not any(play_in_worker(*each(manifests, host=proxy.url), release).changed)
    assert proxy.seen("^(?!GET|.*dryRun=All)") == []


def test_an_object_that_is_being_deleted_is_never_just_ok(call, kubectl):
    def held(name):
        return {**config_map(name), "metadata": {"name": name, "finalizers": ["example.com/hold"]}}

    call(*each(held))
    kubectl("delete", "configmap", *WAYS, "--wait=false")
    released = {"kind": "ConfigMap", "metadata": {"finalizers": None}}
    refused = call(
        *each(held, fails=True),
        *each(config_map, fails=True),
        write("patch", {**released, "metadata": {"name": "patch", "finalizers": []}}, fails=True),
    )
    assert call.one(write("patch", config_map("patch", key="new"), state="patched"))["changed"]
    call(*(write("patch", released, name=way) for way in WAYS))
    assert (set(refused.reasons), any(refused.changed), kubectl.names("configmaps")) == ({"Terminating"}, False, [])


def test_a_switch_between_exclusive_fields_works_or_names_the_way_that_does(call, kubectl):
    def with_env(**source):
        return lambda name: idle(name, pod_spec(container(env=[{"name": "A", **source}])))

    before, after = with_env(value="1"), with_env(valueFrom={"fieldRef": {"fieldPath": "metadata.name"}})
    changing(call, before, after, REMOVING)
    invalid = copy.deepcopy(before("patch"))
    invalid["spec"]["replicas"] = -1
    _created, switched, wrong = call(
        write("patch", before("patch")), write("patch", after("patch"), fails=True), write("patch", invalid, fails=True)
    )
    assert "k8s_apply" in switched["msg"]
    assert "k8s_apply" not in wrong["msg"]


@pytest.mark.parametrize(("way", "order"), [("client-side", "BXAC"), ("server-side", "XBAC")])
def test_new_items_come_beside_others_items_as_with_kubectl(call, kubectl, way, order):
    def with_env(names, **fields):
        return idle("web", pod_spec(container(env=[{"name": name} for name in names]), **fields))

    def names(obj):
        return "".join(item["name"] for item in obj["spec"]["template"]["spec"]["containers"][0]["env"])

    call(write(way, with_env("A", serviceAccountName="robot")))
    first = {"op": "add", "path": "/spec/template/spec/containers/0/env/0", "value": {"name": "X"}}
    kubectl("patch", "deployment/web", "--type=json", "--patch", json.dumps([first]))
    # Dropping the account makes check mode work the outcome out itself.
    results = call(*(write(way, with_env("BAC"), check_mode=check) for check in (True, False)))
    assert [names(result["result"]) for result in results] == [order] * 2
