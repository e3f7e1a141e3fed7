"""The role netbird_expose, with real pods and Services, and stand-ins for NetBird's server and client."""

import base64
import copy
import json
import threading

import pytest
import yaml

from tests.integration.netbird.test_sync import run_playbook
from tests.integration.support.http_server import serving
from tests.integration.support.kubectl import Kubectl, eventually
from tests.integration.support.manual import tasks_of
from tests.integration.support.objects import secret
from tests.integration.support.playbook import task
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.netbird
ROLE = [{"role": "windlass.cluster.netbird_expose"}]
MADE = ("networks", "networks/resources", "networks/routers", "policies", "setup-keys")


def service(name, *ports, **spec):
    ports = [{"name": f"p{number}", **port} for number, port in enumerate(ports or [{"port": 80}])]
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": ports, **spec}}


def address(kubectl, name):
    return kubectl.get("service", name)["spec"]["clusterIP"]


def key_in(kubectl):
    return base64.b64decode(kubectl.get("secret", "netbird-router")["data"]["setup-key"]).decode()


def counts(netbird):
    return [len(netbird.store[path]) for path in (*MADE, "groups")]


class Role:
    def __init__(self, play, netbird, variables):
        self.play, self.netbird, self.variables = play, netbird, {**variables, "netbird_expose_groups": ["developers"]}

    def start(self, services, flags=(), env=None, **settings):
        given = {f"netbird_expose_{name}": value for name, value in {"services": services, **settings}.items()}
        env = {**self.netbird.env, **(env or {})}
        return self.play.start(roles=ROLE, vars={**self.variables, **given}, env=env, flags=["-vvv", "--diff", *flags])

    def __call__(self, services, fails=False, **settings):
        """The result of the task that does the work, with the run's `output` and the role's `addresses`."""
        results = self.start(services, **settings).finished(status=2 if fails else 0)
        facts = results[-1].get("ansible_facts", {})
        return {**results[1], "output": results.output, "addresses": facts.get("netbird_expose_addresses")}


@pytest.fixture
def expose(play_in_worker, netbird, routers):
    return Role(play_in_worker, netbird, routers)


@pytest.mark.main
def test_the_site_playbook_makes_its_app_reachable_for_the_group_alone(kubectl, netbird, routers, tmp_path, request):
    home = Kubectl(kubectl.kubeconfig, f"{kubectl.namespace}-netbird")
    request.addfinalizer(lambda: kubectl("delete", "namespace", home.namespace, "--wait=false", "--ignore-not-found"))
    config = {**kubectl.config(), "current-context": "another"}
    config["contexts"][0]["name"] = "k3s"
    (tmp_path / "site").write_text(json.dumps(config))
    (tmp_path / "hosts").write_text("localhost ansible_connection=local\n[server]\ngateway-1\n")
    given = {
        "site_kubeconfig": str(tmp_path / "site"),
        "site_namespace": kubectl.namespace,
        "site_groups": "developers",
        "netbird_expose_zone": "k8s.example.com",
    }

    def site(*flags):
        without_k3s = [f"--inventory={tmp_path}/hosts", "--limit=localhost"]
        return run_playbook("site", kubectl, netbird, *without_k3s, *flags, **given, **routers)

    site("--check")
    assert netbird.writes == []
    output = site()
    ((granted, protocol, (port,)),) = netbird.granted(netbird.member)
    host = granted.removesuffix("/32")
    name = f"web.{kubectl.namespace}.k8s.example.com"
    assert (netbird.resolve(netbird.member, name), kubectl.names("secrets")) == ([host], [])
    assert (f"http://{name}/" in output, "WARNING" in output, protocol, netbird.store["routes"]) == (
        True,
        False,
        "tcp",
        {},
    )
    fetch = f"timeout 2 wget -qO- http://{host}:{port}/ || true"
    assert eventually(lambda: home.sh("deploy/netbird-router", fetch)) == "Hello from windlass"
    assert netbird.granted(netbird.peers[0]) == []


def test_the_manuals_examples(play_in_worker, kubectl, netbird, routers):
    kubectl.create(service("web", selector={"app": "web"}))
    own = {f"{key}: netbird\n": f"{key}: {kubectl.namespace}\n" for key in ("name", "namespace")}
    namespace, expose, remove = tasks_of("netbird.md", kubectl.namespace, own)[:3]
    play_in_worker.start(namespace, expose, vars=routers, env=netbird.env).finished()
    assert f"web.{kubectl.namespace}.k8s.example.com" in str(netbird.store)
    play_in_worker.start(remove, vars=routers, env=netbird.env).finished()
    assert (counts(netbird)[:-1], kubectl.names("deployments")) == ([0] * len(MADE), [])


def test_the_site_playbook_keeps_routers_that_run_beside_the_app(expose, kubectl, netbird, routers, tmp_path):
    kubectl.create(service("web", selector={"app": "web"}))
    network = expose(["web"], groups=["developers", "gateways"])["network"]
    config = kubectl.config()
    config["contexts"][0]["name"] = config["current-context"] = "k3s"
    (tmp_path / "hosts").write_text("localhost ansible_connection=local\n[server]\ngateway-1\n")
    flags = f"--inventory={tmp_path}/hosts", "--limit=localhost"
    given = {"site_kubeconfig": str(tmp_path / "site"), "site_namespace": kubectl.namespace, **routers}
    kubectl("delete", "service/web")
    (tmp_path / "site").write_text(json.dumps(config))
    run_playbook("site", kubectl, netbird, *flags, site_groups="developers,gateways", **given)
    assert [found["name"] for found in netbird.store["networks"].values()] == [network]
    config["users"][0]["user"] = {"token": "revoked"}
    (tmp_path / "site").write_text(json.dumps(config))
    with pytest.raises(AssertionError, match="Unauthorized"):
        run_playbook("site", kubectl, netbird, *flags, site_groups="developers", **given)
    assert [len(netbird.granted(peer)) for peer in (netbird.member, netbird.peers[0])] == [1, 0]


@pytest.mark.shipped_too
def test_a_first_run_is_predicted_a_second_is_unchanged_and_absent_leaves_nothing(play, kubectl, netbird, routers):
    expose, before = Role(play, netbird, routers), copy.deepcopy(netbird.store)
    kubectl.create(
        service("dns", {"port": 53}, {"port": 53, "protocol": "UDP"}, {"port": 9153}, selector={"app": "dns"})
    )
    services = [{"name": "dns", "ports": [53]}]
    checked = expose(services, flags=["--check"])
    assert (netbird.writes, kubectl.names("secrets,deployments,configmaps")) == ([], [])
    made, again = expose(services), expose(services)
    assert [result["changed"] for result in (checked, made, again)] == [True, True, False]
    assert [diff["after_header"] for diff in checked["diff"]] == [diff["after_header"] for diff in made["diff"]]
    (mirror,) = kubectl.list("services", "--selector=windlass.cluster/mirror-of=dns")
    ip = mirror["spec"]["clusterIP"]
    expected = [{"name": "dns", "namespace": kubectl.namespace, "address": ip, "ports": {"tcp": [53], "udp": [53]}}]
    assert (made["addresses"], checked["addresses"]) == (
        expected,
        [{**expected[0], "address": "(known after creation)"}],
    )
    assert netbird.granted(netbird.member) == [(f"{ip}/32", "tcp", ["53"]), (f"{ip}/32", "udp", ["53"])]
    assert made["routers"] == kubectl.names("pods")
    for text in (key_in(kubectl), base64.b64encode(key_in(kubectl).encode()).decode()):
        assert text not in json.dumps([made, again])
    removals = [expose([], state="absent", flags=flags)["changed"] for flags in (["--check"], [], [])]
    assert (removals, kubectl.names("secrets,deployments,configmaps,pods,services")) == ([True, True, False], ["dns"])
    assert [len(before[path]) for path in (*MADE, "groups")] == counts(netbird)


def test_it_follows_its_services_and_its_key_and_spares_what_others_made(expose, play_in_worker, kubectl, netbird):
    kubectl.create(service("web"), service("db", {"port": 5432}))
    network = expose(["web", {"name": "db", "groups": ["gateways"]}])["network"]
    assert netbird.granted(netbird.peers[0]) == [(f"{address(kubectl, 'db')}/32", "tcp", ["5432"])]
    first_key, first_pods = key_in(kubectl), kubectl.names("pods")
    kubectl("delete", "service/web", "secret/netbird-router")
    kubectl.create(service("web", {"port": 8080}))
    web = f"web.{kubectl.namespace} ({network})"
    theirs = {"sources": ["gateways"], "destination_resource": web, "protocol": "icmp"}
    added = [{"name": "printer", "address": "10.0.0.9"}, {"name": web, "groups": ["All"]}]
    play_in_worker(
        task("netbird_network", name=network, resources=added),
        task("netbird_policy", name="ping", rules=[theirs]),
        env=netbird.env,
    )
    followed = expose([f"{kubectl.namespace}/web"])
    assert netbird.granted(netbird.member) == [(f"{address(kubectl, 'web')}/32", "tcp", ["8080"])]
    assert [protocol for _address, protocol, _ports in netbird.granted(netbird.peers[0])] == ["icmp"]
    assert netbird.store["groups"][netbird.all]["resources"] == []
    assert "also named by policy: ping" in " ".join(followed["output"].split())
    (key,) = netbird.store["setup-keys"].values()
    assert first_key != key_in(kubectl) == key["key"]
    assert not set(followed["routers"]) & set(first_pods)
    key["revoked"] = True
    expose(["web"])
    assert key["key"] != key_in(kubectl)
    assert not expose([], state="absent", cluster_id="another cluster", namespace="default")["changed"]
    expose([], state="absent")
    assert [[obj["name"] for obj in netbird.store[path].values()] for path in MADE] == [
        [network],
        ["printer"],
        [],
        ["ping"],
        [],
    ]


def test_what_cannot_be_exposed_is_refused_before_any_write(call, expose, kubectl, netbird):
    defaults = yaml.safe_load((CHECKOUT / "roles/netbird_expose/defaults/main.yml").read_text())
    usual = {name.removeprefix("netbird_expose_"): value for name, value in {**defaults, **expose.variables}.items()}
    kubectl.create(
        service("web"),
        service("db", clusterIP="None"),
        service("call", {"port": 9, "protocol": "SCTP"}),
        secret("taken", a="b"),
    )
    for services, settings, words in (
        (["web", "db"], {}, "is headless, so it has no address"),
        (["call"], {}, "is SCTP"),
        (["none"], {}, "does not exist"),
        ([{"name": "web", "ports": [8080]}], {}, "which has 80 or p0"),
        (["web"], {"groups": ["nobody"]}, "no group with the name"),
        (["web"], {"groups": []}, "No group may reach"),
        (["web"], {"name": "taken"}, "was not made by netbird_expose"),
    ):
        refused = task("_netbird_expose", settings={**usual, "services": services, **settings}, fails=True)
        assert words in call.one(refused, env=netbird.env)["msg"]
    assert netbird.writes == []
    assert expose([f"{kubectl.namespace}/web"], namespace=f"{kubectl.namespace}-none", fails=True)["changed"]
    assert netbird.store["setup-keys"] == {}


def test_a_router_that_cannot_enrol_fails_the_run_with_its_log(expose, kubectl, netbird):
    kubectl.create(service("web"))
    netbird.inject("/enrol", 403, times=100)
    crashing = expose(["web"], fails=True)
    assert (crashing["reason"], "403 Forbidden" in crashing["msg"]) == ("CrashLoopBackOff", True)
    netbird.heal()
    netbird.inject("/enrol|/peer/", (200, {}), times=1000)
    kubectl("delete", "pods", "--all")
    kubectl("rollout", "status", "deploy/netbird-router")
    assert expose(["web"], timeout=2, fails=True)["reason"] == "Timeout"


def test_a_run_killed_after_any_write_is_finished_by_the_next(expose, kubectl, netbird):
    kubectl.create(service("web", selector={"app": "web"}))

    def killed_until_done(**settings):
        """Each run is killed at the first write of a kind that no earlier run was killed at."""
        seen, running, killed = set(), [], threading.Event()

        def answer(call):
            reply = netbird(call)
            kind = (
                call.method,
                *(part for part in call.target.split("/") if part.islower() and not part[-1].isdigit()),
            )
            if call.method == "GET" or kind in seen:
                return reply
            seen.add(kind)
            running[-1].kill()
            killed.set()
            return None

        with serving(answer) as url:
            while True:
                running.append(expose.start(["web"], zone="k8s.example.com", env={"NETBIRD_API_URL": url}, **settings))
                if running[-1].process.wait() == 0:
                    return len(running) - 1
                assert killed.wait(10), running[-1].stderr
                killed.clear()

    assert killed_until_done() == 9
    assert counts(netbird) == [1, 1, 1, 1, 1, 4]
    (ip,) = netbird.resolve(netbird.member, f"web.{kubectl.namespace}.k8s.example.com")
    assert netbird.granted(netbird.member) == [(f"{ip}/32", "tcp", ["80"])]
    assert killed_until_done(state="absent") == 8
    assert (netbird.store["dns/zones"], kubectl.names("services")) == ({}, ["web"])
    assert (counts(netbird), kubectl.names("secrets,deployments,configmaps")) == ([0, 0, 0, 0, 0, 3], [])
