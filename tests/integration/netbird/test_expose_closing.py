"""The role netbird_expose over several runs: what it closes, what it mends, and the names that it keeps."""

import json
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from plugins.module_utils.netbird.expose import mirrors
from tests.integration.netbird.test_expose import address, key_in, service
from tests.integration.support.kubectl import Kubectl, eventually
from tests.integration.support.playbook import task
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.netbird
ZONE = "k8s.example.com"
HASH = "windlass.cluster/config-hash"


def app(name, *ports):
    return service(name, *ports, selector={"app": name})


@pytest.fixture
def run(call, netbird, routers):
    """Run the role's module in this process, with the role's variables without their prefix."""
    defaults = yaml.safe_load((CHECKOUT / "roles/netbird_expose/defaults/main.yml").read_text())
    usual = {name.removeprefix("netbird_expose_"): value for name, value in {**defaults, **routers}.items()}
    usual.update(wait_timeout=usual.pop("timeout"), groups=["developers"])

    def run(services, fails=False, task_keys=None, **settings):
        given = {**usual, "services": services, **settings}
        results = call(task("_netbird_expose", settings=given, fails=fails, **(task_keys or {})), env=netbird.env)
        return {**results[0], "warnings": results.warnings}

    return run


def addresses(result):
    return [found["address"] for found in result["services"]]


def granted(netbird, peer=None):
    return [(host.removesuffix("/32"), *rest) for host, *rest in netbird.granted(peer or netbird.member)]


def router_peers(netbird):
    (group,) = (group for group in netbird.store["groups"].values() if group["name"].startswith("netbird-router"))
    return group["peers"]


def is_free(kubectl, ip):
    try:
        kubectl.create(service("payroll", clusterIP=ip))
    except AssertionError as refusal:
        if "already allocated" not in str(refusal):
            raise
        return False
    kubectl("delete", "service", "payroll")
    return True


@pytest.fixture
def shop(kubectl):
    """A second namespace."""
    name = f"{kubectl.namespace}-shop"
    kubectl("create", "namespace", name)
    yield Kubectl(kubectl.kubeconfig, name)
    kubectl("delete", "namespace", name, "--wait=false", "--ignore-not-found")


def test_a_granted_address_goes_to_no_other_service(run, kubectl, netbird, shop):
    shop.create(app("web"))
    kubectl.create(service("db"), app("api"))
    listed = [f"{shop.namespace}/web", "db", "api"]
    checked, made = (run(listed, task_keys={"check_mode": check}) for check in (True, False))
    assert checked["plan"]["targets"][0]["create"] == made["plan"]["targets"][0]["create"]
    web, db, api = addresses(made)
    assert (db, "cannot be reserved" in made["warnings"]) == (address(kubectl, "db"), False)
    assert web != address(shop, "web")
    kubectl("delete", "service", "db", "api")
    kubectl("delete", "namespace", shop.namespace)
    assert [is_free(kubectl, ip) for ip in (web, db, api)] == [False] * 3
    assert (run(listed[1:], fails=True)["reason"], granted(netbird)) == ("NotFound", [])
    assert [is_free(kubectl, ip) for ip in (web, db, api)] == [True, True, False]
    kubectl.create(app("api", {"port": 8080}))
    run(["api"])
    assert granted(netbird) == [(api, "tcp", ["8080"])]
    for edit in ({"selector": {"app": "other"}}, {"ports": [{"name": "p0", "port": 8080, "targetPort": 9000}]}):
        kubectl.patch("service", "api", {"spec": edit})
        assert (run(["api", "missing"], fails=True)["changed"], granted(netbird)) == (True, [])
        run(["api"])
    assert not run(kubectl.names("services"))["changed"]
    assert {found["spec"]["selector"]["app"] for found in kubectl.list("services")} == {"other"}
    assert granted(netbird) == [(api, "tcp", ["8080"])]
    run([], state="absent")
    assert (is_free(kubectl, api), kubectl.names("services")) == (True, ["api"])


def test_with_rights_in_its_namespaces_alone(run, kubectl, netbird, shop):
    kubectl.create(app("web"), service("db"))
    shop.create(app("api"))
    token, api = kubectl.account("robot", ("*", "*", "*")), f"{shop.namespace}/api"
    shop("create", "role", "robot", "--verb=get,list,create,patch,delete", "--resource=services")
    shop("create", "rolebinding", "robot", "--role=robot", f"--serviceaccount={kubectl.namespace}:robot")
    config = {**kubectl.config(), "users": [{"name": kubectl.config()["users"][0]["name"], "user": {"token": token}}]}
    limited = {"cluster_id": "lab", "task_keys": {"kubeconfig": config}}
    refused = run(["web", "db"], fails=True, **limited)
    assert (refused["reason"], netbird.writes) == ("NotRoutable", [])
    listed = ["web", {"name": "db", "mirror": False}, api]
    made = run(listed, **limited)
    assert (made["warnings"].count("cannot be reserved"), len(granted(netbird))) == (2, 3)
    assert not run(listed, **limited)["changed"]
    netbird.inject("PUT /api/networks/.*/resources", 403)
    run([{"name": "web", "mirror": False}, api], fails=True, **limited)
    assert not is_free(kubectl, addresses(made)[0])
    kubectl("delete", "namespace", shop.namespace)
    assert (run([api], fails=True, **limited)["reason"], granted(netbird)) == ("Forbidden", [])
    assert run(["web"], fails=True, **{**limited, "cluster_id": "renamed"})["reason"] == "NotOwned"
    assert run([], state="absent", **limited)["changed"]
    assert kubectl.names("services") == ["db", "web"]


def test_what_is_taken_away_is_closed_whatever_else_fails(run, kubectl, netbird, tmp_path):
    ports = [{"port": 80}, {"port": 81}, {"port": 82}, {"port": 53, "protocol": "UDP"}]
    kubectl.create(app("web", *ports), app("admin", *ports), app("old"))
    both = ["developers", "gateways"]
    web, _admin, _old = addresses(run(["web", "admin", "old"], groups=both))
    gone, neighbour = kubectl.config(), kubectl.config()
    gone["clusters"][0]["cluster"]["proxy-url"] = "http://127.0.0.1:1"
    cluster = neighbour["clusters"][0]["cluster"]
    cluster["server"] = cluster["server"].rpartition(":")[0] + ":1"
    away = {"task_keys": {"kubeconfig": gone, "request_timeout": 0.5}, "fails": True}
    narrowed = [{"name": "web", "ports": ["p0", 81]}]
    everything = json.dumps(netbird.store)
    for settings, reason in (
        ({"services": [*narrowed, "missing"]}, "NotFound"),
        ({"services": [*narrowed, {"name": "old", "groups": ["nobody"]}]}, "NotFound"),
        ({"services": [*narrowed, {"name": "old", "groups": []}]}, "InvalidArguments"),
        ({"services": [*narrowed, {"name": "old", "ports": [8080]}]}, "InvalidArguments"),
        ({"services": [*narrowed, {"name": "old", "ports": None}]}, "InvalidArguments"),
        ({"services": [*narrowed, {"name": "old", "groups": None}]}, "InvalidArguments"),
        ({"services": narrowed, "zone": "not a domain"}, "InvalidArguments"),
        ({"services": narrowed, "zone": None, "pod_template": {"spec": {"hostname": "a"}}}, "InvalidArguments"),
        ({"services": narrowed, "replicas": 0}, "InvalidArguments"),
        ({"services": narrowed, "pod_template": {"spec": {"nonsense": 1}}}, "Invalid"),
        ({"services": narrowed, **away}, "Unreachable"),
    ):
        netbird.store.update(json.loads(everything))
        result = run(**{"fails": True, **settings})
        assert (result["reason"], result["changed"]) == (reason, True), result["msg"]
        assert (granted(netbird), granted(netbird, netbird.peers[0])) == ([(web, "tcp", ["80", "81"])], [])
    netbird.store.update(json.loads(everything))
    netbird.inject("DELETE /api/policies", 500, times=1000)
    kubectl.create(app("new"))
    assert "were not tried" in run([*narrowed, "new"], fails=True, task_keys={"request_timeout": 1})["msg"]
    assert granted(netbird) == [(web, "tcp", ["80", "81"])]
    netbird.heal()
    unknown = run([], state="absent", task_keys={"kubeconfig": str(tmp_path / "none")}, fails=True)
    uid = kubectl.get("namespace", "kube-system")["metadata"]["uid"]
    assert (unknown["changed"], f"cluster ID {uid}, namespace {kubectl.namespace}" in unknown["msg"]) == (False, True)
    other = run([], state="absent", task_keys={"kubeconfig": neighbour, "request_timeout": 0.5}, fails=True)
    assert (other["changed"], "Nothing was closed" in other["msg"]) == (False, True)
    run([], state="absent", **away)
    assert [netbird.store[path] for path in ("policies", "networks", "setup-keys")] == [{}] * 3
    run([], state="absent")
    assert kubectl.names("deployments,secrets") == []


def test_a_new_group_keeps_the_posture_checks_and_shows_as_one_change(run, kubectl, netbird):
    kubectl.create(app("web"))
    run(["web"])
    (policy,) = netbird.store["policies"].values()
    policy["source_posture_checks"] = checks = [netbird.add("posture-checks", name="patched")]
    for check in (True, False):
        (diff,) = run(["web"], groups=["gateways"], task_keys={"diff": True, "check_mode": check})["diff"]
        assert diff["after"] == {"rule sources": ["gateways"]}
    assert [policy["source_posture_checks"] for policy in netbird.store["policies"].values()] == [checks]
    assert (granted(netbird), len(granted(netbird, netbird.peers[0]))) == ([], 1)


def test_only_its_pods_route_and_each_of_them_does(run, kubectl, netbird):
    kubectl.create(app("web"))
    pods = run(["web"], replicas=2)["routers"]
    ours = list(router_peers(netbird))
    netbird.enrol_by_key(key_in(kubectl), "netbird-router-home-linux")
    leaked = key_in(kubectl)
    router_peers(netbird).append(netbird.peers[0])
    cleaned = run(["web"], replicas=2)
    assert (sorted(router_peers(netbird)), cleaned["routers"]) == (sorted(ours), pods)
    assert "gateway-1, netbird-router-home-linux" in cleaned["warnings"]
    assert [key["key"] for key in netbird.store["setup-keys"].values()] == [key_in(kubectl)] != [leaked]
    assert len(netbird.store["peers"]) == 6
    lost, copied = (netbird.store["peers"][peer]["hostname"] for peer in ours)
    netbird.expire(ours[0])
    netbird.enrol_by_key(key_in(kubectl), copied)
    checked = run(["web"], replicas=2, task_keys={"check_mode": True})
    assert all(f"{pod} is not a peer" in checked["warnings"] for pod in (lost, copied))
    mended = run(["web"], replicas=2)["routers"]
    assert sorted(netbird.store["peers"][peer]["hostname"] for peer in router_peers(netbird)) == mended
    assert (len(mended), set(mended) & set(pods), run(["web"], replicas=2)["changed"]) == (2, set(), False)
    netbird.store["peers"][router_peers(netbird)[0]]["connected"] = False
    assert "Not every pod" in run(["web"], replicas=2, wait_timeout=1, fails=True)["msg"]


def test_a_router_enrols_again_by_itself_with_the_renewed_key(run, kubectl, netbird, routers):
    kubectl.create(app("web"))
    quick = {"name": "netbird", "livenessProbe": {"periodSeconds": 1, "failureThreshold": 1}}
    settings = {"pod_template": {"spec": {"terminationGracePeriodSeconds": 0, "containers": [quick]}}}
    made = run(["web"], **settings)
    assert (made["setup_key"]["usage_limit"], made["setup_key"]["expires"] > "2000") == (25, True)
    soon = f"{datetime.now(timezone.utc) + timedelta(days=100):%FT%TZ}"
    for worn in ({"used_times": 13}, {"expires": soon}):
        (old,) = netbird.store["setup-keys"].values()
        old.update(worn)
        assert run(["web"], **settings)["routers"] == made["routers"]
        assert [key["key"] for key in netbird.store["setup-keys"].values()] == [key_in(kubectl)] != [old["key"]]
    netbird.expire(router_peers(netbird)[0])
    assert granted(netbird) == []
    assert eventually(lambda: granted(netbird), 180)
    assert kubectl.names("pods") == made["routers"]


def test_an_upgrade_keeps_the_pods_and_the_address(run, kubectl, netbird):
    kubectl.create(app("web"))
    container = {"name": "netbird", "livenessProbe": None}
    as_it_was = {
        "metadata": {"annotations": {HASH: "0123456789abcdef"}},
        "spec": {"terminationGracePeriodSeconds": 0, "containers": [container]},
    }
    old = run([{"name": "web", "mirror": False}], pod_template=as_it_was, key_days=0, key_enrolments=0)
    new = run(["web"])
    assert (new["routers"], addresses(new)) == (old["routers"], [address(kubectl, "web")])
    assert (old["setup_key"]["usage_limit"], new["setup_key"]["usage_limit"]) == (0, 25)
    assert ("gets its liveness probe" in new["warnings"], run(["web"])["changed"]) == (True, False)
    kubectl("delete", "secret", "netbird-router")
    assert "liveness" not in run(["web"])["warnings"]
    assert "livenessProbe" in kubectl.list("deployments")[0]["spec"]["template"]["spec"]["containers"][0]


def test_what_else_the_account_routes_and_allows(run, call, kubectl, netbird):
    kubectl.create(app("web"))
    (web,) = addresses(run(["web"], groups=["gateways"]))

    def office(address):
        rule = {"sources": ["developers"], "destination_resource": "office", "protocol": "all"}
        resources = [{"name": "office", "address": address}]
        tasks = (
            task("netbird_network", name="office", resources=resources),
            task("netbird_policy", name="office", rules=[rule]),
        )
        call(*tasks, env=netbird.env)

    for taken in (web, address(kubectl, "web")):
        office(taken)
        refused = run(["web"], fails=True)
        assert (refused["reason"], "network office" in refused["msg"], granted(netbird)) == ("Conflict", True, [])
    office("10.0.0.0/8")
    everyone = {"sources": ["All"], "destinations": ["All"], "protocol": "all"}
    call(task("netbird_policy", name="Default", rules=[everyone]), env=netbird.env)
    warnings = run(["web"])["warnings"]
    assert ("routes 10.0.0.0/8" in warnings, "policy Default lets every peer" in warnings) == (True, True)
    assert "netbird-router-" in run(["web"], name="second", fails=True)["msg"]


def test_names_follow_the_list_and_spare_what_others_made(run, call, kubectl, netbird):
    kubectl.create(app("web"), app("db"))
    web, db = (f"{name}.{kubectl.namespace}" for name in ("web", "db"))
    listed = ["web", {"name": "db", "groups": ["gateways"]}]
    checked, made, again = (
        run(listed, zone=f"{ZONE}.", task_keys={"check_mode": check}) for check in (True, False, False)
    )
    assert [found["dns_name"] for found in checked["services"]] == [f"{web}.{ZONE}", f"{db}.{ZONE}"]
    assert (netbird.resolve(netbird.peers[0], f"{db}.{ZONE}"), again["changed"]) == (addresses(made)[1:], False)
    run(["web", "missing"], zone=ZONE, fails=True)
    assert [record["name"] for record in netbird.store["dns/zones/records"].values()] == [f"{web}.{ZONE}"]
    assert netbird.resolve(netbird.peers[0], f"{web}.{ZONE}") == []

    theirs = [{"name": f"{db}.corp.example", "content": "10.0.0.1"}]
    call(task("netbird_dns_zone", name="corp.example", groups=["gateways"], records=theirs), env=netbird.env)
    assert "is taken: it points to 10.0.0.1" in run(listed, zone="corp.example", fails=True)["msg"]
    moved = run([{"name": "web", "mirror": False}], zone="corp.example")
    assert "add them to the distribution_groups" in moved["warnings"]
    assert netbird.resolve(netbird.peers[0], f"{web}.corp.example") == [address(kubectl, "web")]
    run([], state="absent")
    assert [zone["name"] for zone in netbird.store["dns/zones"].values()] == ["corp.example"]
    assert [record["content"] for record in netbird.store["dns/zones/records"].values()] == ["10.0.0.1"]


def test_a_zone_and_a_record_that_others_use_too(run, call, kubectl, netbird):
    kubectl.create(service("db"), service("own"))
    db, own = (f"{name}.{kubectl.namespace}.{ZONE}" for name in ("db", "own"))
    first, second = {"zone": ZONE}, {"zone": ZONE, "name": "second", "groups": ["gateways"]}
    run(["db"], **first)
    run(["db"], **second)
    theirs = [{"name": own, "content": address(kubectl, "own")}]
    call(task("netbird_dns_zone", name=ZONE, records=theirs), env=netbird.env)
    run(["own"], **first)
    assert netbird.resolve(netbird.peers[0], db) == [address(kubectl, "db")]
    run([], state="absent", **first)
    run([], state="absent", **second)
    assert [record["name"] for record in netbird.store["dns/zones/records"].values()] == [own]
    assert netbird.resolve(netbird.member, own) == [address(kubectl, "own")]


def test_another_cluster_may_grant_the_address_that_a_mirrored_service_has_here(run, kubectl, netbird):
    kubectl.create(app("web"))
    other = netbird.add("networks", name="other")
    fields = {"type": "host", "enabled": True, "network": other}
    resource = netbird.add(
        "networks/resources", name="db.shop (other-0123abcd)", address=f"{address(kubectl, 'web')}/32", **fields
    )
    rule = {"enabled": True, "action": "accept", "protocol": "all", "sources": [netbird.developers], "destinations": []}
    rules = [{**rule, "sourceResource": {}, "destinationResource": {"id": resource, "type": "host"}}]
    netbird.add("policies", name="db", enabled=True, source_posture_checks=[], rules=rules)
    assert addresses(run(["web"])) == [granted(netbird)[0][0]]


def test_a_new_mirror_is_made_again_if_another_network_has_its_address(run, kubectl, netbird, monkeypatch):
    kubectl.create(app("web"))
    seen = []

    class FirstIsTaken:
        def __contains__(self, ip):
            seen.append(ip)
            return len(seen) == 1

    apply = mirrors.Mirrors.apply
    monkeypatch.setattr(mirrors.Mirrors, "apply", lambda self, services, taken: apply(self, services, FirstIsTaken()))
    assert addresses(run(["web"])) == [granted(netbird)[0][0]] == seen[1:]
