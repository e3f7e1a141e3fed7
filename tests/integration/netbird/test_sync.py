import json
import subprocess

import pytest

from tests.integration.support.playbook import task
from tests.lab import environment
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.netbird
FINALIZER, KOPF = "gitops.netbird.io/windlass", "kopf.zalando.org/KopfFinalizerMarker"
GROUPS = "groups.gitops.netbird.io"


def resource(kind, name, /, **spec):
    return {"apiVersion": "gitops.netbird.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def route(name="lan", **spec):
    return resource("NetworkRoute", name, **{"network": "10.0.0.5/24", "peer": "gateway-1", "groups": ["team"], **spec})


def run_playbook(name, kubectl, netbird, *flags, **variables):
    command = ["ansible-playbook", f"windlass.cluster.{name}", *flags, "--extra-vars", json.dumps(variables)]
    variables = {**environment.for_ansible(kubectl.kubeconfig), **netbird.env}
    done = subprocess.run(command, env=variables, input="", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def sync(call, kubectl, netbird):
    call(task("k8s_apply", src=str(CHECKOUT / "playbooks/files/netbird-crds.yml")))
    yield lambda **options: call.one(task("netbird_sync", namespace=kubectl.namespace, **options), env=netbird.env)
    for obj in kubectl.list("netbird"):
        kubectl.patch(f"{obj['kind']}.gitops.netbird.io", obj["metadata"]["name"], {"metadata": {"finalizers": None}})


def reasons(kubectl):
    return {obj["metadata"]["name"]: obj.get("status", {}).get("reason") for obj in kubectl.list("netbird")}


def names(netbird):
    return sorted(found["name"] for found in netbird.store["groups"].values())


def test_resources_from_creation_to_deletion(sync, player, kubectl, netbird):
    run_playbook("netbird_crds", kubectl, netbird)
    kubectl.create(route(), resource("Group", "team", peers=["gateway-2"], description="ours"))
    untouched = kubectl.list("netbird")
    checked = sync(check_mode=True, diff=True)
    assert checked["changed"]
    assert checked["diff"][1]["after"]["groups"] == ["team"]
    assert (kubectl.list("netbird"), netbird.writes) == (untouched, [])

    waits = [
        task("wait_ready", kind=kind, name=name, timeout=5)
        for kind, name in ((GROUPS, "team"), ("networkroute", "lan"))
    ]
    assert player("ssh")(task("netbird_sync", namespace=kubectl.namespace), *waits, env=netbird.env)[0]["changed"]
    assert reasons(kubectl) == {"team": "GroupCreated", "lan": "RouteCreated"}
    (made,) = netbird.store["routes"].values()
    assert made.items() >= {"network_id": "lan", "network": "10.0.0.0/24", "masquerade": False, "enabled": True}.items()
    lan = kubectl.get("networkroute", "lan")
    assert lan["metadata"]["finalizers"] == [FINALIZER]
    assert lan["status"].items() >= {"resourceId": made["id"], "observedGeneration": 1, "status": "Ready"}.items()
    assert set(lan["status"]) == {
        "resourceId",
        "observedGeneration",
        "lastSync",
        "status",
        "reason",
        "message",
        "conditions",
    }

    settled, writes = kubectl.list("netbird"), netbird.writes
    assert "changed=0" in run_playbook("netbird_sync", kubectl, netbird, netbird_sync_namespace=kubectl.namespace)
    assert (kubectl.list("netbird"), netbird.writes) == (settled, writes)

    made["access_control_groups"] = [netbird.developers]
    kubectl.patch(GROUPS, "team", {"spec": {"name": "crew"}})
    moved = {"network_id": "wan", "peer": None, "peerId": netbird.peers[1], "groups": ["crew"]}
    kubectl.patch("networkroute", "lan", {"spec": moved})
    sync()
    assert reasons(kubectl) == {"team": "GroupUpdated", "lan": "RouteUpdated"}
    assert netbird.store["routes"] == {made["id"]: {**made, "network_id": "wan", "peer": netbird.peers[1]}}
    assert names(netbird) == ["All", "crew", "developers", "gateways"]

    kubectl("delete", "netbird", "--all", "--wait=false")
    assert sync(check_mode=True)["changed"]
    assert [outcome["reason"] for outcome in sync()["resources"]] == ["RouteDeleted", "GroupDeleted"]
    assert (kubectl.list("netbird"), netbird.store["routes"], len(names(netbird))) == ([], {}, 3)


def test_a_bad_resource_stops_no_other(sync, call, kubectl, netbird):
    good = route("good", groups=["developers"])
    kubectl.create(route("bad", network="10.0.0.300/24"), resource("Group", "team"), route("later"), good)
    netbird.inject("POST /api/groups", 500, times=-1)
    failed = sync(request_timeout=2, fails=True)
    assert (failed["reason"], failed["changed"]) == ("SyncFailed", True)
    assert f"NetworkRoute {kubectl.namespace}/bad: network must be" in failed["msg"]
    assert reasons(kubectl) == {"bad": "ValidationError", "team": "Error", "later": "Error", "good": "RouteCreated"}
    waits = [task("wait_ready", kind="networkroute", name=name, timeout=1, fails=True) for name in ("bad", "later")]
    lasting, passing = call(*waits)
    assert "network must be" in lasting["msg"]
    assert lasting["reason"] != passing["reason"] == "Timeout"

    netbird.heal()
    sync(fails=True)
    assert reasons(kubectl).items() >= {"team": "GroupCreated", "later": "RouteCreated"}.items()
    assert not sync(fails=True)["changed"]

    kubectl("delete", GROUPS, "team", "--wait=false")
    assert "linked to route: later" in sync(fails=True)["msg"]
    kubectl("delete", "networkroute", "later", "--wait=false")
    assert sync(api_token="nbp_" + "x" * 36, fails=True)["reason"] == "Unauthorized"
    assert reasons(kubectl) == {
        "bad": "Error",
        "team": "DeletionError",
        "later": "DeletionError",
        "good": "RouteCreated",
    }


def test_what_exists_is_adopted_only_when_asked(sync, kubectl, netbird):
    inherited = resource("Group", "inherited", name="gateways")
    inherited["metadata"]["finalizers"] = [KOPF]
    kubectl.create(inherited, resource("Group", "developers", peers=["gateway-1"]))
    kubectl.set_status(GROUPS, "inherited", resourceId=netbird.gateways)
    assert "adopt: true" in sync(replace_finalizers=[KOPF], fails=True)["msg"]
    assert kubectl.get(GROUPS, "inherited")["metadata"]["finalizers"] == [FINALIZER]
    assert netbird.writes == []

    sync(adopt=True)
    assert netbird.store["groups"][netbird.developers]["peers"] == netbird.peers[:1]
    kubectl.create(resource("Group", "rival", name="developers"))
    assert "/developers has the group developers already" in sync(adopt=True, fails=True)["msg"]
    kubectl("delete", GROUPS, "rival", "inherited", "--wait=false")
    sync()
    assert names(netbird) == ["All", "developers"]


def test_a_run_cut_off_after_a_creation_orphans_nothing(sync, kubectl, netbird, proxy):
    kubectl.create(route(groups=["developers"]))
    proxy.inject("PATCH .*/status", None)
    proxy.inject("PATCH .*/status", 403, times=9)
    assert sync(host=proxy.url, fails=True)["changed"]
    assert "resourceId" not in kubectl.get("networkroute", "lan")["status"]
    kubectl.patch("networkroute", "lan", {"spec": {"network_id": "renamed"}})
    sync()
    assert [found["network_id"] for found in netbird.store["routes"].values()] == ["renamed"]
    assert reasons(kubectl) == {"lan": "RouteCreated"}


def test_advice_on_the_clusters_certificate_names_the_clusters_option(call, access, netbird):
    untrusted = task("netbird_sync", host=access.server, api_key="unused", verify_ssl=True, fails=True)
    assert "Set ssl_ca_cert" in call.one(untrusted, env={**netbird.env, "KUBECONFIG": "/dev/null"})["msg"]
