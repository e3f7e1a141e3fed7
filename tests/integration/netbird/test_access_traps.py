"""Networks, policies, setup keys and peers under faults, and in accounts that only the stand-in can be made to have."""

import json

import pytest

from tests.integration.netbird.test_access import group, key, nameserver, network, policy
from tests.integration.support.http_server import serving
from tests.integration.support.playbook import action

pytestmark = pytest.mark.netbird
peer = action("netbird_peer")
RULE = {"sources": ["developers"], "destinations": ["gateways"], "protocol": "tcp", "ports": [22]}
SSH = {"protocol": "netbird-ssh", "authorized_groups": {"developers": ["deploy"]}}
FROM_PEER = {"source_peer": "gateway-1", "protocol": "all"}
DNS = {"name": "dns", "nameservers": ["10.0.0.2"], "groups": ["developers"], "primary": True}


def stored(netbird, path):
    return list(netbird.store[path].values())


def test_bad_input_fails_before_any_write(call, netbird):
    other = netbird.add("networks", name="other")
    netbird.add("posture-checks", name="patched")
    netbird.add("networks/resources", name="taken", address="10.0.0.1/32", type="host", network=other)

    def resources(*items):
        return network(name="new", resources=[{"name": "fine", "address": "10.0.0.2"}, *items])

    def rule(**changes):
        return policy(
            name="new", rules=[{name: value for name, value in {**RULE, **changes}.items() if value is not None}]
        )

    cases = [
        *((resources({"name": "bad", "address": text}), "address must be like") for text in ("", "10.0.0.999", "a b")),
        (resources({"name": "bad"}), "without an address"),
        (resources({"name": "fine", "address": "10.0.0.3"}), "has fine 2 times"),
        (resources({"name": "taken", "address": "10.0.0.3"}), "The network other has a resource taken"),
        (resources({"name": "bad", "address": "10.0.0.3", "groups": ["nobody"]}), "no group with the name"),
        (network(name="new", routers=[{"metric": 5}]), "needs a peer or peer_groups"),
        (network(name="new", routers=[{"peer": "nobody"}]), "no peer with the name"),
        (network(name="new", routers=[{"peer": "gateway-1", "metric": 0}]), "from 1 to 9999"),
        (network(name=" ", state="absent"), "name is empty"),
        (policy(name="new", rules=[RULE, RULE]), "only the first rule"),
        (policy(name="new"), "needs a rule with sources and destinations and protocol"),
        (policy(name="new", rules=[RULE], source_posture_checks=["none"]), "no posture check with the name"),
        (rule(sources=["developers", "nobody"]), "no group with the name or id 'nobody'"),
        (rule(sources=[]), "sources is empty"),
        (rule(ports=[]), "ports is empty"),
        (rule(ports=None), "give ports: all"),
        *((rule(ports=ports), "from 1 to 65535") for ports in ([0], ["90-80"], [22, "all"], [""])),
        (rule(protocol="all"), "has no ports"),
        (rule(destinations=None, destination_resource="none"), "no network resource with the name"),
        (rule(sources=None, source_resource="taken"), "ignores a network resource as a source"),
        (rule(destinations=None, destination_resource="taken", bidirectional=True), "cannot connect back"),
        (rule(**SSH, destinations=None, destination_resource="taken"), "netbird-ssh to a network resource"),
        *(
            (policy(name="new", rules=[{**FROM_PEER, **target}], source_posture_checks=["patched"]), "posture checks")
            for target in ({"destination_peer": "gateway-2"}, {"destinations": ["gateways"]})
        ),
        (rule(**SSH, action="drop"), "even if it drops"),
        (rule(protocol="netbird-ssh"), "Say as which local users developers may log in"),
        (rule(protocol="netbird-ssh", sources=None, source_peer="gateway-1"), "Say as which local users"),
        (rule(**SSH, sources=["developers", "gateways"]), "Say as which local users gateways may log in"),
        (rule(**SSH, sources=["gateways"]), "has developers, but sources does not"),
        (rule(authorized_groups=SSH["authorized_groups"]), "only with protocol: netbird-ssh"),
        *(
            (rule(protocol="netbird-ssh", authorized_groups={"developers": users}), "needs a list of local users")
            for users in ([], None, "", [""], [1000], {"a": "b"})
        ),
        (key(name="new", auto_groups=["All"]), "cannot have All"),
        (key(name="new", usage_limit=2), "type: reusable"),
        (key(name="new", expires_in=-1), "cannot be negative"),
        (peer(name="nobody", ssh_enabled=True), "It has gateway-"),
        (peer(name="gateway-1", new_name="gateway-2"), "has a peer gateway-2 already"),
        (peer(name="gateway-1", ip="100.64.0.2"), "gateway-2 has the address"),
        (peer(name="gateway-1", ip="100.64.0.9", login_expiration_enabled=True), "enrolled with a setup key"),
        (nameserver(**{**DNS, "nameservers": ["dns.example.com"]}), "not an IP address"),
        (nameserver(**{**DNS, "nameservers": [f"10.0.0.{host}" for host in range(4)]}), "1 to 3 nameservers"),
        (nameserver(**DNS, domains=["example.com"]), "either primary: true or domains"),
        (nameserver(**{**DNS, "primary": False}, domains=["*.example.com"]), "without *"),
    ]
    results = call(*({**task, "ignore_errors": True} for task, _words in cases), env=netbird.env)
    for result, (_task, words) in zip(results, cases):
        assert words in result["msg"]
    assert netbird.writes == []


def test_a_rule_that_the_server_widens_grants_nothing(call, netbird):
    netbird.unsupported = ("port_ranges",)
    ranged = {"rules": [{**RULE, "ports": ["8000-8100"]}], "fails": True}
    netbird.inject("POST /api/policies", "lose")
    results = call(
        policy(name="new", **ranged), policy(name="old", rules=[RULE]), policy(name="old", **ranged), env=netbird.env
    )
    assert results.reasons == ["NotStored", None, "NotStored"]
    assert ("deleted again" in results[0]["msg"], "is disabled" in results[2]["msg"]) == (True, True)
    (left,) = stored(netbird, "policies")
    assert (left["name"], left["enabled"], left["rules"][0]["ports"]) == ("old", False, ["22"])


def test_a_posture_check_that_goes_meanwhile_leaves_no_open_policy(call, netbird):
    netbird.add("posture-checks", name="patched")

    def answer(request):
        if request.method == "POST":
            netbird.store["posture-checks"].clear()
        return netbird(request)

    with serving(answer) as url:
        checked = policy(name="new", rules=[RULE], source_posture_checks=["patched"], api_url=url, fails=True)
        result = call.one(checked, env=netbird.env)
    assert "did not store the source_posture_checks" in result["msg"]
    assert stored(netbird, "policies") == []


def test_what_a_newer_server_has_added_goes_back_and_a_second_rule_is_not_lost(call, netbird):
    making = [policy(name=name, rules=[RULE]) for name in ("one", "two")]
    making += [network(name="net", resources=[{"name": "db", "address": "10.0.0.1"}], routers=[{"peer": "gateway-1"}])]
    call(*making, nameserver(**DNS), env=netbird.env)
    one, two = stored(netbird, "policies")
    two["rules"].append({**two["rules"][0], "id": "second"})
    for obj in [one["rules"][0], *(obj for objects in netbird.store.values() for obj in objects.values())]:
        obj["newer"] = "kept"
    bodies = []

    def answer(request):
        bodies.extend([json.loads(request.body)] if request.body else [])
        return netbird(request)

    parts = {"resources": [{"name": "db", "enabled": False}], "routers": [{"peer": "gateway-1", "metric": 1}]}
    with serving(answer) as url:
        results = call(
            policy(name="one", rules=[{"ports": "all"}]),
            network(name="net", description="new", **parts),
            nameserver(name="dns", enabled=False),
            peer(name="gateway-1", ssh_enabled=True),
            policy(name="two", rules=[RULE]),
            policy(name="two", enabled=False, fails=True),
            env={**netbird.env, "NETBIRD_API_URL": url},
        )
    assert [body["newer"] for body in (*bodies, bodies[0]["rules"][0])] == ["kept"] * 7
    assert (results.changed[-2:], results.reasons[-1]) == ([False, False], "Conflict")


def test_lost_replies_make_nothing_twice_and_no_key_without_its_value(call, netbird):
    for path in ("networks", "resources", "routers", "policies", "setup-keys"):
        netbird.inject(f"POST .*/{path}$", "lose")
    results = call(
        network(name="net", resources=[{"name": "db", "address": "10.0.0.1"}], routers=[{"peer": "gateway-1"}]),
        policy(name="ssh", rules=[RULE]),
        key(name="key"),
        env=netbird.env,
    )
    paths = ("networks", "networks/resources", "networks/routers", "policies")
    assert [len(stored(netbird, path)) for path in paths] == [1] * 4
    assert [found["key"] for found in stored(netbird, "setup-keys")] == [results[2]["key"]]
    stored(netbird, "setup-keys")[0]["used_times"] = 1
    netbird.inject("DELETE /api/setup-keys", 403)
    cut, finished = call(*(key(name="key", replace_dead=True, fails=fails) for fails in (True, False)), env=netbird.env)
    assert (cut["changed"], finished["changed"], "key" in finished) == (True, True, False)
    assert [found["key"] for found in stored(netbird, "setup-keys")] == [cut["key"]]


def test_a_peer_is_changed_and_nothing_goes_with_it(call, netbird):
    netbird.enrol("laptop", user_id="someone")
    renaming = peer(name="laptop", new_name="desk", login_expiration_enabled=True, ip="100.64.1.1")
    gone = {"name": "desk", "state": "absent"}
    results = call(
        {**renaming, "check_mode": True},
        renaming,
        renaming,
        peer(name="desk", ip="100.64.1.2", ipv6="fd00::1", fails=True),
        network(name="net", routers=[{"peer": "desk", "enabled": False}]),
        policy(name="ssh", rules=[{"source_peer": "desk", "destinations": ["gateways"], "protocol": "all"}]),
        peer(**gone, fails=True),
        network(name="net", routers=[], exclusive=True),
        peer(**gone, fails=True),
        policy(name="ssh", state="absent"),
        peer(**gone),
        peer(**gone),
        env=netbird.env,
    )
    assert results.changed == [True, True, False, True, True, True, False, True, False, True, True, False]
    assert results[0]["peer"].items() >= results[1]["peer"].items()
    assert ("a router of network: net" in results[6]["msg"], "policy: ssh" in results[8]["msg"]) == (True, True)
    netbird.inject("GET /api/peers", (200, []))
    assert call.one(peer(name="gateway-1", state="absent", fails=True), env=netbird.env)["reason"] == "Forbidden"


def test_a_resource_in_use_stays_and_one_of_a_new_type_leaves_its_group(call, netbird):
    db = {"name": "db", "address": "10.0.0.1", "groups": ["gateways"]}
    results = call(
        network(name="net", resources=[db, {"name": "old", "address": "10.0.0.2"}]),
        policy(name="old", rules=[{"sources": ["developers"], "destination_resource": "old", "protocol": "all"}]),
        network(name="net", resources=[{**db, "address": "db.example.com"}], exclusive=True),
        group(name="gateways", resources=["db"], mode="remove"),
        env=netbird.env,
    )
    assert "old is still named by policy: old" in results.warnings
    assert netbird.store["groups"][netbird.gateways]["resources"] == []
    stored(netbird, "networks/resources")[0]["proxied"] = "shop.example.com"
    blocked = call.one(network(name="net", state="absent", fails=True), env=netbird.env)
    assert (blocked["reason"], "proxy shop.example.com" in blocked["msg"]) == ("InUse", True)
    assert len(stored(netbird, "networks")) == 1


def test_a_group_that_leaves_an_ssh_rule_loses_its_logins(call, netbird):
    developer, contractor, server = netbird.enrol("laptop"), netbird.enrol("guest"), netbird.peers[0]
    netbird.store["groups"][netbird.developers]["peers"].append(developer)
    netbird.add("groups", name="contractors", peers=[contractor], resources=[])
    users = {"developers": "deploy, app", "contractors": ["*"]}
    both = {**SSH, "sources": list(users), "destinations": ["gateways"], "authorized_groups": users}

    def logins():
        return [netbird.logins(peer, server) for peer in (developer, contractor)]

    results = call(
        *(policy(name="ssh", rules=[both], check_mode=check) for check in (True, False, False)), env=netbird.env
    )
    assert (results.changed, logins()) == ([True, True, False], [["app", "deploy"], ["*"]])
    assert results[1]["policy"]["rules"][0]["ports"] == ["22"]
    narrowed, moved = call(
        policy(name="ssh", rules=[{"sources": ["developers"]}], diff=True),
        policy(name="ssh", rules=[{"source_peer": "guest"}], fails=True),
        env=netbird.env,
    )
    assert narrowed["diff"][0]["after"]["rule authorized_groups"] == {"developers": ["app", "deploy"]}
    assert (moved["reason"], logins()) == ("InvalidArguments", [["app", "deploy"], []])
    stored(netbird, "policies")[0]["rules"][0]["authorized_groups"] = {}
    kept = call(policy(name="ssh", rules=[{"sources": ["developers"]}]), env=netbird.env)
    assert (kept.changed, "log in as any local user" in kept.warnings) == ([False], True)
    stored(netbird, "policies")[0]["rules"][0]["ports"] = []
    same = policy(name="ssh", rules=[{"sources": ["developers"]}])
    assert call(same, same, env=netbird.env).changed == [True, False]
    assert stored(netbird, "policies")[0]["rules"][0]["ports"] == ["22"]
    for start in ({}, {"authorized_groups": {}, "ports": []}):
        for edit in ({"sources": ["developers"]}, {**both, "sources": ["developers"]}):
            call(policy(name="ssh", rules=[both]), env=netbird.env)
            stored(netbird, "policies")[0]["rules"][0].update(start)
            result = call.one(policy(name="ssh", rules=[edit], fails=len(edit) > 1), env=netbird.env)
            assert (result["changed"], bool(logins()[0]), logins()[1]) == (True, True, [])
    incomplete = {"sources": ["developers", "contractors", "gateways"], "authorized_groups": {"developers": ["app"]}}
    call(policy(name="ssh", rules=[both]), policy(name="ssh", rules=[incomplete], fails=True), env=netbird.env)
    assert logins() == [["app"], ["*"]]


def test_a_refused_task_closes_what_it_takes_away_unless_a_name_is_unknown(call, netbird):
    wide = {"sources": ["developers", "gateways"], "destination_resource": "db", "protocol": "tcp", "ports": ["80-90"]}
    resources = [{"name": "db", "address": "10.0.0.1"}, {"name": "other", "address": "10.0.0.2"}]
    making = network(name="net", resources=resources, routers=[{"peer": "gateway-2"}])
    for keys, edit, left in (
        ({}, {"bidirectional": True, "ports": [85, 443]}, ["85"]),
        ({}, {"bidirectional": True, "sources": ["developers"]}, None),
        ({}, {"bidirectional": True, "ports": [443]}, None),
        ({}, {"bidirectional": True, "destination_resource": "other"}, None),
        ({}, {"sources": ["developers", "gatewasy"]}, ["80-90"]),
        ({"enabled": False}, {"sources": ["nobody"]}, None),
    ):
        refused = policy(name="db", rules=[{**wide, **edit}], fails=True, **keys)
        call(making, policy(name="db", rules=[wide], enabled=True), refused, env=netbird.env)
        assert [ports for _address, _protocol, ports in netbird.granted(netbird.peers[0])] == ([left] if left else [])
    assert "is disabled, so its rule has no effect" in call(policy(name="db", rules=[wide]), env=netbird.env).warnings


def test_what_is_stored_in_vain_does_not_keep_a_policy_from_being_closed(call, netbird):
    call(policy(name="old", rules=[{**FROM_PEER, "destinations": ["gateways"]}]), env=netbird.env)
    stored(netbird, "policies")[0]["source_posture_checks"] = [netbird.add("posture-checks", name="patched")]
    results = call(
        policy(name="old", source_posture_checks=["patched"], fails=True),
        policy(name="old", rules=[{"protocol": "icmp"}]),
        policy(name="old", source_posture_checks=["patched"], enabled=False),
        policy(name="old", enabled=True, fails=True),
        env=netbird.env,
    )
    assert results.changed == [False, True, True, False]


def test_two_networks_cannot_send_one_address_to_the_same_peer(call, netbird):
    netbird.add("groups", name="first", peers=netbird.peers[:1], resources=[])

    def site(name, address):
        return network(name=name, resources=[{"name": name, "address": address}], routers=[{"peer": "gateway-2"}])

    def access(name, *groups, ports=(80, 443), **keys):
        rule = {"sources": list(groups), "destination_resource": name, "protocol": "tcp", "ports": list(ports)}
        return policy(name=name, rules=[rule], **keys)

    route = action("netbird_route")(network_id="old", network="10.0.0.3/32", peer="gateway-2", groups=["developers"])
    call(site("berlin", "10.0.0.1"), site("paris", "10.0.0.1/32"), access("berlin", "gateways"), route, env=netbird.env)
    results = call(
        *(access("paris", group, fails=True) for group in ("gateways", "All", "first")),
        access("paris", "developers"),
        {**site("paris", "10.0.0.3"), "ignore_errors": True},
        site("paris", "10.0.0.2"),
        access("paris", "gateways"),
        {**site("paris", "10.0.0.1"), "ignore_errors": True, "check_mode": True},
        env=netbird.env,
    )
    assert results.reasons == [*["Conflict"] * 3, None, "Conflict", None, None, "Conflict"]
    assert "network berlin and network paris would route 10.0.0.1/32 for gateway-1" in results[2]["msg"]
    assert "route old" in results[4]["msg"]
    stored(netbird, "networks/resources")[1]["address"] = "10.0.0.1/32"
    assert call.one(access("paris", "gateways", ports=[443]), env=netbird.env)["changed"]
    to_group = {"sources": ["gateways"], "destinations": ["servers"], "protocol": "all"}
    standby = [network(name="paris", routers=[{"peer": "gateway-2", "enabled": on}]) for on in (False, True)]
    ways = call(
        standby[0],
        {**standby[1], "ignore_errors": True},
        policy(name="paris", state="absent"),
        standby[1],
        group(name="servers"),
        policy(name="servers", rules=[to_group]),
        group(name="servers", resources=["paris"], fails=True),
        action("netbird_route")(network_id="new", network="10.0.0.1/32", peer="gateway-2", groups=["All"], fails=True),
        env=netbird.env,
    )
    assert ways.reasons == [None, "Conflict", *[None] * 4, "Conflict", "Conflict"]
    handover = access("paris", "gateways"), policy(name="berlin", state="absent")
    for flags in (["--check"], []):
        moved = call({**handover[0], "ignore_errors": True}, *handover[::-1], env=netbird.env, flags=flags)
        assert moved.reasons == ["Conflict", None, None]


def test_what_a_task_takes_away_goes_whatever_else_fails(call, netbird):
    parts = [{"name": name, "address": f"10.0.0.{host}", "groups": ["gateways"]} for host, name in enumerate("abcd")]
    call(network(name="net", resources=parts), key(name="key"), env=netbird.env)
    stored(netbird, "networks/resources")[0]["proxied"] = "shop.example.com"
    wanted = [{"name": "new", "address": "10.0.1.1"}, {"name": "c", "enabled": False}, {"name": "d", "groups": []}]
    results = call(
        network(name="net", resources=wanted, exclusive=True, fails=True),
        key(name="key", revoked=True, auto_groups=["nobody"], fails=True),
        env=netbird.env,
    )
    assert (results.reasons, results.changed) == (["InUse", "NotFound"], [True, True])
    left = {resource["name"]: resource["enabled"] for resource in stored(netbird, "networks/resources")}
    assert left == {"a": True, "c": False, "d": True}
    assert len(netbird.store["groups"][netbird.gateways]["resources"]) == 2
    assert stored(netbird, "setup-keys")[0]["revoked"]
