"""Faults and odd accounts, which only the stand-in can be made to have."""

import ssl
import subprocess

import pytest

from tests.integration.netbird.stand_in import TOKEN, NetBird
from tests.integration.support.http_server import serving
from tests.integration.support.playbook import action

pytestmark = pytest.mark.netbird
route, group, info = action("netbird_route"), action("netbird_group"), action("netbird_info")
LAN = {"network_id": "lan", "network": "10.0.0.0/24", "peer": "gateway-1", "groups": ["developers"]}


def test_bad_input_fails_before_any_write(call, netbird):
    twins = [netbird.enrol("twin") for _twin in range(2)]
    cases = [
        (route(**{**LAN, "peer": "gateway"}), "It has gateway-1, gateway-2, twin."),
        (route(**{**LAN, "peer": "twin"}), f"{twins[0]} (100.64.0.3), {twins[1]} (100.64.0.4)"),
        (route(**{**LAN, "groups": ["Developers"]}), "It has developers,"),
        (route(**{**LAN, "network": "10.0.0.1"}), "10.0.0.5/32 for one host"),
        (route(**{**LAN, "network_id": "x" * 41}), "1 to 40"),
        (route(**{**LAN, "groups": []}), "groups is empty"),
        (route(**LAN, metric=0), "from 1 to 9999"),
        (route(**LAN, domains=["example.com"]), "exclude each other"),
        (route(**LAN, id="nope"), "no route with the id nope"),
        (route(id="", state="absent", network_id="lan"), "id is empty"),
        (route(network_id="lan", peer="gateway-1"), "without network or domains, and groups"),
        (route(state="absent"), "network_id, or its id"),
        (group(name="new", peers=["gateway-1", "nobody"]), "no peer with the name or id 'nobody'"),
        (group(name="new", resources=[{"id": "r"}]), "an id with a type"),
        (group(name="All", peers=[]), "NetBird's own"),
        (group(name="gateways", state="absent", mode="remove", peers=["gateway-1"]), "only mode: remove"),
    ]
    results = call(*({**task, "ignore_errors": True} for task, _words in cases), env=netbird.env)
    for result, (_task, words) in zip(results, cases):
        assert words in result["msg"]
    assert netbird.writes == []


def test_no_404_means_absent_and_the_token_stays_hidden(play_locally, netbird):
    gone = {"network_id": "lan", "state": "absent", "fails": True}
    unknown, elsewhere = "nbp_" + "unkn0wn" * 5 + "x", NetBird()
    with serving(elsewhere) as other, serving(lambda _call: (200, b"<html>")) as dashboard:
        netbird.inject("/api/peers", (307, b"", ("Location", f"{other}/api/peers")))
        results = play_locally(
            route(**gone, api_url=netbird.url, api_token=unknown),
            route(**gone, api_url=netbird.url + "/v1", api_token=TOKEN),
            route(**gone, api_url=dashboard, api_token=TOKEN),
            route(**gone, api_token=TOKEN),
            route(**gone, api_url=netbird.url, api_token=TOKEN + "\nX: y"),
            info(api_url=netbird.url + "/api/", api_token=TOKEN + "\n", fails=True),
            flags=["-vvv"],
        )
    reasons = ["Unauthorized", *["UnexpectedReply"] * 2, "InvalidArguments", "InvalidCredentials", "Redirected"]
    assert results.reasons == reasons
    assert elsewhere.requests == []
    assert not any(secret in str(list(results)) for secret in (TOKEN, unknown))


def test_tls_is_verified_and_the_other_variables_work(call, netbird, tmp_path):
    pem = tmp_path / "server.pem"
    subject = ["-subj", "/CN=netbird", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        ["openssl", "req", "-x509", "-nodes", "-keyout", pem, "-out", pem, *subject], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with serving(netbird, tls) as url:
        tasks = info(fails=True), info(ca_cert=str(pem)), info(validate_certs=False, name="gateways")
        untrusted, trusted, named = call(*tasks, env={"NETBIRD_URL": url, "NETBIRD_API_KEY": TOKEN})
    assert untrusted["reason"] == "TLSError"
    assert [(found["name"], found["resources"]) for found in trusted["groups"]] == [
        ("All", []),
        ("developers", []),
        ("gateways", []),
    ]
    assert [len(named[key]) for key in ("routes", "groups", "peers")] == [0, 1, 0]


def test_transient_errors_leave_each_write_made_once(call, netbird):
    faults = ("lose", "reset", "delay", 429, 502)
    for fault in faults:
        netbird.heal()
        netbird.inject("GET", 429)
        for method in ("POST", "PUT", "DELETE"):
            netbird.inject(method, "lose" if (fault, method) != ("delay", "POST") and fault == "delay" else fault)
        listing = info(gather=["routes"])
        tasks = route(**LAN), listing, route(**LAN, metric=1), route(**LAN, state="absent")
        results = call(*tasks, env=netbird.env)
        assert results.changed == [True, False, True, True]
        assert results[1]["routes"] == [results[0]["route"]]
        assert netbird.store["routes"] == {}


def test_permanent_errors_end_with_the_truth(call, netbird):
    netbird.unsupported = ("skip_auto_apply",)
    netbird.inject("POST /api/groups", 429, times=-1)
    netbird.inject("PUT /api/groups", 500, times=-1)
    netbird.inject("DELETE /api/groups", 403, times=-1)
    quick = {"request_timeout": 1, "fails": True}
    results = call(
        group(name="new", **quick),
        group(name="gateways", peers=[], **quick),
        group(name="gateways", state="absent", **quick),
        route(**LAN, skip_auto_apply=True, fails=True),
        route(**LAN, skip_auto_apply=True, fails=True),
        env=netbird.env,
    )
    assert results.reasons == ["TooManyRequests", "ServerError", "Forbidden", "NotStored", "NotStored"]
    assert results.changed == [False, False, False, True, False]


def test_a_group_keeps_its_resources_and_names_what_holds_it(call, netbird):
    database = netbird.add("networks/resources", name="database", type="host")
    shared = netbird.add(
        "groups", id="google-oauth2|1/2", name="shared", peers=[], resources=[{"id": "r", "type": "subnet"}]
    )
    rule = {"sources": [netbird.developers], "destinations": []}
    netbird.add("policies", name="dev access", source_posture_checks=[], rules=[rule])
    results = call(
        group(name=shared, peers=["gateway-1"]),
        group(name="shared", resources=["database"], mode="add", diff=True),
        group(name="shared", resources=[{"id": "r", "type": "subnet"}], mode="remove"),
        group(name="developers", state="absent", fails=True),
        group(name="developers", state="absent", fails=True, check_mode=True),
        env=netbird.env,
    )
    assert results[1]["diff"][0]["after"] == {"resources": ["database (host)", "r (subnet)"]}
    resources = [{"id": database, "type": "host"}]
    assert netbird.store["groups"][shared] == {
        "id": shared,
        "name": "shared",
        "peers": netbird.peers[:1],
        "resources": resources,
    }
    assert all("linked to policy: dev access" in result["msg"] for result in results[3:])


def test_a_route_outlives_its_peer(call, netbird):
    call(route(**LAN), route(**{**LAN, "network_id": "other"}), env=netbird.env)
    del netbird.store["peers"][netbird.peers[0]]
    results = call(
        route(network_id="lan", metric=1, fails=True),
        route(network_id="lan", peer="gateway-2", exclusive=True),
        route(network_id="other", peer=netbird.peers[0], state="absent"),
        env=netbird.env,
    )
    assert "no longer in NetBird" in results[0]["msg"]
    assert [left["peer"] for left in netbird.store["routes"].values()] == netbird.peers[1:]


def test_forks_neither_undo_nor_double_each_other(play_in_worker, netbird, tmp_path):
    hosts = sorted(netbird.enrol(f"host{number}") for number in range(8))
    (scratch := tmp_path / "scratch").mkdir()
    tasks = group(name="fleet", peers=["{{ inventory_hostname }}"], mode="add"), route(**LAN)
    results = play_in_worker(*tasks, hosts=8, env={**netbird.env, "TMPDIR": str(scratch)})
    assert results.changed.count(True) == 9
    assert [sorted(found["peers"]) for found in netbird.store["groups"].values() if found["name"] == "fleet"] == [hosts]
    assert len(netbird.store["routes"]) == 1


def test_a_write_is_reported_as_it_happened_whatever_the_reply(call, netbird):
    gateway = (200, {"status": "ok"})
    netbird.inject("POST /api/groups", "delay")
    netbird.inject("PUT /api/groups", gateway)
    netbird.inject("DELETE /api/groups", gateway)
    netbird.inject("POST /api/routes", "lose")
    netbird.inject("GET /api/routes", None, times=2)
    netbird.inject("GET /api/routes", 403)
    results = call(
        group(name="new"),
        group(name="new", peers=["gateway-1"]),
        group(name="new", state="absent"),
        route(**LAN, fails=True),
        env=netbird.env,
    )
    assert results.changed == [True] * 4
    assert [peer["name"] for peer in results[1]["group"]["peers"]] == ["gateway-1"]
    assert "new" not in [found["name"] for found in netbird.store["groups"].values()]
    assert len(netbird.store["routes"]) == 1
