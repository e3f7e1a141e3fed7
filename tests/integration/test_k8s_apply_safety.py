"""What a release must not lose, and the drift that must not block it."""

import json

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, custom, definition, job, pod, pod_spec, workload
from tests.integration.support.playbook import action

pytestmark = pytest.mark.apps
apply = action("k8s_apply")
FAILING = job(script="false")
RBAC = "rbac.authorization.k8s.io/v1"


def service(name="web", **spec):
    return {"kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"name": "http", "port": 80}], **spec}}


def namespace(name):
    return {"kind": "Namespace", "metadata": {"name": name}}


def relabelled(label):
    deployment = workload(spec=pod_spec(nodeSelector={"nowhere": "true"}))
    deployment["spec"]["selector"]["matchLabels"]["app"] = label
    return deployment


def with_fields(group, *names):
    crd = definition(group, status=False)
    spec = {"type": "object", "properties": {name: {"type": "integer"} for name in names}}
    crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return crd


def test_a_refused_replacement_loses_nothing(call, kubectl):
    call(apply(definition=[service(), service("other"), pod()], wait=False))
    address, taken = (kubectl.get("service", name)["spec"]["clusterIP"] for name in ("web", "other"))
    uid = kubectl.get("pod", "solo")["metadata"]["uid"]
    kubectl("label", "namespace", kubectl.namespace, "pod-security.kubernetes.io/enforce=baseline")
    results = call(
        apply(definition=service(clusterIP=taken), recreate_immutable=True, fails=True),
        apply(definition=pod(spec=pod_spec(hostPID=True)), recreate_immutable=True, fails=True),
        apply(definition=service()),
    )
    assert "already allocated" in results[0]["msg"]
    assert results.changed[1:] == [False, False]
    assert kubectl.get("service", "web")["spec"]["clusterIP"] == address
    assert kubectl.get("pod", "solo")["metadata"]["uid"] == uid


def test_a_replacement_keeps_the_scale_and_a_rollback_keeps_the_owners(call, kubectl):
    options = {"recreate_immutable": True, "wait": False}
    call(apply(definition=relabelled("first"), **options))
    kubectl("scale", "deployment/web", "--replicas=3")
    kubectl("annotate", "deployment/web", "theirs=note")
    call(
        apply(
            definition=[relabelled("second"), FAILING],
            recreate_immutable=True,
            rollback_on_failure=True,
            wait_timeout=3,
            fails=True,
        ),
        apply(definition=relabelled("first"), **options),
    )
    live = kubectl.get("deployment", "web")
    assert (live["spec"]["replicas"], live["metadata"]["annotations"]["theirs"]) == (3, "note")

    second = {"definition": relabelled("second"), **options}
    results = call(apply(**second, check_mode=True), apply(**second), apply(**second), flags=["--diff"])
    assert results.changed == [True, True, False]
    assert [result["diff"][0]["before"]["metadata"]["annotations"]["theirs"] for result in results[:2]] == ["note"] * 2
    assert "without what kubectl-annotate set" in results.warnings
    assert kubectl.get("deployment", "web")["spec"]["replicas"] == 3


def test_a_storage_class_is_immutable_too(call, kubectl):
    def release(speed):
        body = {"kind": "StorageClass", "metadata": {"name": kubectl.namespace}, "provisioner": "example.com/none"}
        return apply(definition={**body, "parameters": {"speed": speed}}, recreate_immutable=True)

    call(release("slow"), release("fast"))
    assert kubectl.get("storageclass", kubectl.namespace)["parameters"] == {"speed": "fast"}
    kubectl("delete", "storageclass", kubectl.namespace)


def test_a_changing_definition_is_predicted_and_rolled_back(call, kubectl, group):
    new = [with_fields(group, "width"), custom(group, width=2)]
    results = call(
        apply(definition=[with_fields(group, "size"), custom(group, size=1)]),
        apply(definition=new, check_mode=True, diff=True),
        apply(definition=[*new, FAILING], rollback_on_failure=True, fails=True),
    )
    diff = results[1]["diff"][1]
    assert (diff["before"], diff["after"]) == ({"spec": {"size": 1}}, {"spec": {"width": 2}})
    assert results[2]["rolled_back"]["problems"] == []
    assert kubectl.get(f"widgets.{group}", "one")["spec"] == {"size": 1}


def test_what_neither_the_cluster_nor_the_source_has_stops_the_release(call, kubectl, group):
    lost = config_map("lost")
    lost["metadata"]["namespace"] = f"{kubectl.namespace}-typo"
    labelled = with_fields(group, "size")
    labelled["metadata"]["labels"]["new"] = "label"
    needy = pod(spec=pod_spec(serviceAccountName="robot"))
    kubectl.define(with_fields(group, "size"))
    results = call(
        apply(definition=[config_map(), lost], fails=True),
        apply(definition=[config_map(), needy], fails=True),
        apply(definition=[labelled, config_map(), custom(group, size="large")], fails=True),
        apply(definition=[config_map(), lost], check_mode=True),
        apply(definition=[needy, {"kind": "ServiceAccount", "metadata": {"name": "robot"}}], wait=False),
    )
    assert results.changed == [False, False, False, True, True]
    assert "A real run fails unless" in results.warnings
    assert kubectl.names("configmaps") == []


def test_drift_that_clashes_with_the_source_is_corrected(call, kubectl, proxy):
    from_field = {"name": "WHO", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}
    probed = container(env=[from_field], readinessProbe={"tcpSocket": {"port": 80}})
    source = [service(), service("unnamed", ports=[{"port": 80}]), workload(spec=pod_spec(probed), replicas=0)]
    call(apply(definition=source))
    for name in ("web", "unnamed"):
        renumber = [{"op": "replace", "path": "/spec/ports/0/port", "value": 8080}]
        kubectl("patch", "service", name, "--type=json", "--patch", json.dumps(renumber))
    kubectl("set", "env", "deployment/web", "WHO=me", "THEIRS=stays")
    probe = {"name": "app", "readinessProbe": {"tcpSocket": None, "exec": {"command": ["true"]}}}
    kubectl("patch", "deployment/web", "--patch", json.dumps({"spec": {"template": {"spec": {"containers": [probe]}}}}))
    # The delay lets the Deployment's controller write between the correction and the apply.
    proxy.inject(r"^PATCH \S+/deployments/web\?(?!.*dryRun).*force=", 503, times=2)

    refused, predicted, real, again = call(
        apply(definition=source, force_conflicts=False, fails=True),
        apply(definition=source, check_mode=True),
        apply(definition=source, host=proxy.url),
        apply(definition=source),
        flags=["--diff"],
    )
    assert (refused["changed"], len(real["updated"]), again["changed"]) == (False, 3, False)
    assert predicted["diff"] == real["diff"]
    assert [[port["port"] for port in item["spec"]["ports"]] for item in kubectl.list("services")] == [[80], [80]]
    (live,) = kubectl.get("deployment", "web")["spec"]["template"]["spec"]["containers"]
    assert live["env"] == [from_field, {"name": "THEIRS", "value": "stays"}]
    assert "exec" not in live["readinessProbe"]


def test_an_aggregated_role_settles(call, kubectl):
    selector = {"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}
    role = {"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": kubectl.namespace}, "rules": []}
    task = apply(definition={**role, "aggregationRule": {"clusterRoleSelectors": [selector]}})
    call(task)
    eventually(lambda: kubectl.get("clusterrole", kubectl.namespace)["rules"])
    assert call(task).changed == [False]
    kubectl("delete", "clusterrole", kubectl.namespace)


def test_another_sets_members_protect_their_namespace_and_definition(call, kubectl, group):
    shared = f"{kubectl.namespace}-shared"
    visitor = custom(group)
    visitor["metadata"]["namespace"] = shared
    removal = apply(set_name="base", state="absent", prune_data=True, wait=False)
    results = call(
        apply(definition=[namespace(shared), definition(group, status=False)], set_name="base"),
        apply(definition=visitor, set_name="app"),
        removal,
        apply(set_name="app", state="absent"),
        removal,
        removal,
    )
    assert (
        results[2]["kept"]
        == results[4]["pruned"]
        == [f"CustomResourceDefinition widgets.{group}", f"Namespace {shared}"]
    )
    assert "there is no set base" in results.warnings


def test_a_rolled_back_move_leaves_the_object_in_its_old_set(call, kubectl):
    results = call(
        apply(definition=[config_map("moving"), config_map()], set_name="old"),
        apply(definition=[config_map("moving"), FAILING], set_name="new", rollback_on_failure=True, fails=True),
        apply(definition=config_map(), set_name="old", prune=True),
    )
    assert results[2]["pruned"] == [f"ConfigMap {kubectl.namespace}/moving"]
