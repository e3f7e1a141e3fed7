"""Networks, policies, setup keys and nameservers: what holds on any NetBird server."""

import json

import pytest

from tests.integration.support.playbook import action

pytestmark = pytest.mark.netbird
network, policy, key, nameserver, group, info = (
    action(f"netbird_{name}") for name in ("network", "policy", "setup_key", "nameserver", "group", "info")
)


def without_ids(value):
    if isinstance(value, dict):
        return {name: without_ids(item) for name, item in value.items() if name != "id"}
    return [without_ids(item) for item in value] if isinstance(value, list) else value


@pytest.mark.shipped_too
def test_a_network_from_creation_to_removal(play, account):
    name, peer = account.prefix + "office", account.peers[0]
    one, two = account.group("one")["name"], account.group("two")["name"]
    printer = {"name": f"{name}-printer", "address": "10.0.0.9", "groups": [one], "description": "upstairs"}
    wiki = {"name": f"{name}-wiki", "address": "*.Wiki.example.com"}
    standby = {"peer": peer["name"], "metric": 5, "enabled": False}
    wanted = {"name": name, "description": "Berlin", "resources": [printer, wiki], "routers": [standby]}
    both = [{"peer_groups": [one, two]}]
    results = play(
        network(**wanted, check_mode=True),
        network(**wanted),
        network(name=name, resources=[wiki, {**printer, "address": "10.0.0.9/32"}]),
        network(name=name, resources=[{"name": printer["name"], "address": "10.0.0.0/24"}], routers=both, diff=True),
        network(name=name, routers=[{"peer_groups": [two, one]}], exclusive=True),
        network(name=name, resources=[{**wiki, "state": "absent"}], routers=[{**standby, "state": "absent"}]),
        info(gather="networks", name=name),
        network(name=name, state="absent", diff=True),
        network(name=name, state="absent"),
        env=account.env,
    )
    assert results.changed == [True, True, False, True, True, True, False, True, False]
    predicted, made, _same, edited, exclusive, _pruned, listed, removed, _again = results
    for part in ("resources", "routers"):
        assert without_ids(predicted["network"][part]) == without_ids(made["network"][part])
    assert [(router["enabled"], router["metric"]) for router in made["network"]["routers"]] == [(False, 5)]
    assert edited["diff"][1]["after"] == {"address": "10.0.0.0/24"}
    assert [len(exclusive["network"][part]) for part in ("resources", "routers")] == [2, 1]
    ((left,), description) = (listed["networks"][0][part] for part in ("resources", "description"))
    assert (description, left["description"], left["enabled"], len(left["groups"])) == ("Berlin", "upstairs", True, 1)
    headers = [f"network resource {name}-printer", f"network router {one} and {two} in {name}", f"network {name}"]
    assert [diff["before_header"] for diff in removed["diff"]] == headers
    assert account.own("networks") == account.own("networks/resources") == []


def test_a_policy_changes_only_in_what_is_given(call, account):
    name, peer = account.prefix + "web", account.peers[0]
    users, guests, servers = (account.group(label)["name"] for label in ("users", "guests", "servers"))
    rule = {"sources": [users, guests], "destinations": [servers], "protocol": "tcp", "ports": [443, "80"]}
    results = call(
        policy(name=name, rules=[rule], description="web", check_mode=True),
        policy(name=name, rules=[rule], description="web"),
        policy(name=name, rules=[{**rule, "sources": [guests, users], "ports": ["80-80", 443]}]),
        policy(name=name, rules=[{"ports": [80, "8000-8100"]}], diff=True),
        policy(name=name, rules=[{"destination_peer": peer["name"], "protocol": "udp"}], enabled=False, diff=True),
        policy(name=name, rules=[{"protocol": "icmp"}]),
        info(gather="policies", name=name),
        policy(name=name, state="absent"),
        policy(name=name, state="absent"),
        env=account.env,
    )
    assert results.changed == [True, True, False, True, True, True, False, True, False]
    predicted, made, _same, ranged, moved, _icmp, listed = results[:7]
    assert predicted["policy"]["rules"][0]["ports"] == made["policy"]["rules"][0]["ports"] == ["80", "443"]
    assert made["policy"]["rules"][0].items() >= {"bidirectional": False, "action": "accept", "enabled": True}.items()
    assert ranged["diff"][0]["after"] == {"rule ports": ["80", "8000-8100"]}
    assert ranged["policy"]["rules"][0]["port_ranges"] == [{"start": 80, "end": 80}, {"start": 8000, "end": 8100}]
    assert moved["diff"][0]["after"] == {
        "enabled": False,
        "rule protocol": "udp",
        "rule destinations": f"{peer['name']} (peer)",
    }
    (final,) = listed["policies"]
    assert (final["description"], final["enabled"], len(final["rules"][0]["sources"])) == ("web", False, 2)


def test_a_keys_value_comes_once_and_a_dead_key_is_replaced_on_request(play_in_worker, account):
    name, joined = account.prefix + "key", account.group("joined")
    wanted = {"name": name, "type": "reusable", "expires_in": 0, "usage_limit": 3, "ephemeral": True}
    results = play_in_worker(
        key(**wanted, check_mode=True),
        key(**wanted, diff=True),
        key(**wanted, replace_dead=True),
        key(name=name, auto_groups=[joined["name"]]),
        key(name=name, revoked=True),
        key(**wanted),
        key(name=name, replace_dead=True),
        info(gather="setup_keys", name=name),
        key(name=name, ephemeral=False, fails=True),
        key(name=name, state="absent"),
        key(name=name, revoked=True),
        env=account.env,
    )
    assert results.changed == [True, True, False, True, True, False, True, False, False, True, False]
    assert [position for position, result in enumerate(results) if "key" in result] == [1, 6]
    first, second = results[1].pop("key"), results[6].pop("key")
    assert len({first, second}) == 2
    assert first not in json.dumps(results) + results.output
    assert "is revoked. To get a new one, give replace_dead: true" in results.warnings
    kept = {"type": "reusable", "usage_limit": 3, "auto_groups": [joined["id"]], "expires": "0001-01-01T00:00:00Z"}
    (listed,) = results[7]["setup_keys"]
    assert listed.items() >= {**kept, "state": "valid", "key": f"{second[:5]}****"}.items()
    assert "cannot change the ephemeral" in results[8]["msg"]
    assert account.own("setup-keys") == []


def test_a_nameserver_group(call, account):
    name, users = account.prefix + "dns", account.group("users")["name"]
    servers = ["10.0.0.3:5353", "FD00::0:1", "10.0.0.2"]
    results = call(
        nameserver(name=name, nameservers=servers, groups=[users], domains=["B.example.com.", "a.example.com"]),
        nameserver(
            name=name,
            nameservers=[servers[0], "[fd00::1]:53", "10.0.0.2:53"],
            domains=["a.example.com", "b.example.com"],
        ),
        nameserver(name=name, nameservers=servers[::-1]),
        nameserver(name=name, search_domains_enabled=True),
        nameserver(name=name, primary=True, diff=True),
        nameserver(name=name, primary=True, domains=[]),
        info(gather="nameservers", name=name),
        group(name=users, state="absent", check_mode=True, fails=True),
        nameserver(name=name, state="absent"),
        env=account.env,
    )
    assert results.changed == [True, False, True, True, True, False, False, False, True]
    assert results[4]["diff"][0]["after"] == {"primary": True, "domains": [], "search_domains_enabled": False}
    stored = [(server["ip"], server["port"]) for server in results[6]["nameservers"][0]["nameservers"]]
    assert stored == [("10.0.0.2", 53), ("fd00::1", 53), ("10.0.0.3", 5353)]
    assert f"nameserver group: {name}" in results[7]["msg"]


def test_check_mode_counts_on_earlier_tasks_in_both_directions(call, account):
    name = account.prefix + "app"
    rule = {"sources": [name], "destination_resource": name, "protocol": "all"}
    parts = {
        "resources": [{"name": name, "address": "10.0.0.1", "groups": [name]}],
        "routers": [{"peer_groups": [name]}],
    }
    making = [
        group(name=name),
        network(name=name, **parts),
        policy(name=name, rules=[rule]),
        key(name=name, auto_groups=name),
    ]
    removing = [module(name=name, state="absent") for module in (policy, network, key, group)]
    alone = policy(name=name, rules=[rule], fails=True)
    for tasks, too_early, reason in (
        (making, alone, "NotFound"),
        (removing, {**removing[-1], "ignore_errors": True}, "InUse"),
    ):
        for flags in (["--check", "--diff"], []):
            results = call(too_early, *tasks, env=account.env, flags=flags)
            assert (results.reasons[0], results.changed) == (reason, [False, *[True] * 4])
