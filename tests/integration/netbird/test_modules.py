"""What holds on any NetBird server."""

import pytest

from tests.integration.support.playbook import action

pytestmark = pytest.mark.netbird
route, group, info = action("netbird_route"), action("netbird_group"), action("netbird_info")


@pytest.mark.shipped_too
def test_a_route_from_creation_to_removal(play, account):
    name, first = account.prefix + "lan", account.peers[0]
    users, guards = account.group("users"), account.group("guards")
    wanted = {"network_id": name, "network": "10.0.0.5/24", "peer": first["name"]}
    wanted |= {"groups": [users["name"], guards["id"]], "access_control_groups": [guards["name"]]}
    results = play(
        route(**wanted, check_mode=True),
        route(**wanted),
        route(**{**wanted, "groups": [guards["name"], users["id"], users["name"]]}),
        route(network_id=name, network="FD00:0::1/64", metric="10", diff=True),
        info(gather="routes", name=name),
        route(network_id=name, state="absent", check_mode=True),
        route(network_id=name, state="absent", diff=True),
        route(network_id=name, state="absent", peer_groups=["gone"]),
        env=account.env,
        flags=["-vvv"],
    )
    assert results.changed == [True, True, False, True, False, True, True, False]
    predicted, made, _same, edited, listed, _checked, removed, _again = results
    assert {**predicted["route"], "id": ""} == {**made["route"], "id": ""}
    expected = {"network": "10.0.0.0/24", "metric": 9999, "enabled": True, "masquerade": True, "peer": first["id"]}
    assert made["route"].items() >= expected.items()
    assert listed["routes"] == [{**made["route"], "network": "fd00::/64", "network_type": "IPv6", "metric": 10}]
    assert listed["routes"][0]["access_control_groups"] == [guards["id"]]
    assert edited["diff"][0]["after"] == {"network": "fd00::/64", "metric": 10}
    assert (
        removed["diff"][0]["before"].items()
        >= {"peer": first["name"], "groups": [guards["name"], users["name"]]}.items()
    )
    assert account.own("routes") == []


def test_domains_and_peer_groups_take_the_place_of_a_range_and_a_peer(play_in_worker, account):
    name, routers = account.prefix + "sites", account.group("routers", *account.peers)
    by_domain = {"domains": ["*.EXAMPLE.com", "xn--mnchen-3ya.de", "straße.de"], "peer_groups": [routers["name"]]}
    results = play_in_worker(
        route(network_id=name, network="10.1.0.0/16", peer=account.peers[0]["id"], groups=["All"], register="made"),
        route(route_id="{{ made.route.id }}", **by_domain),
        route(network_id=name, **by_domain),
        route(network_id=name, description="sites", keep_route=True),
        route(network_id=name + "-again", groups=["All"], **by_domain, check_mode=True, fails=True),
        env=account.env,
    )
    assert results.changed == [True, True, False, True, False]
    assert results[4]["reason"] == "Conflict"
    assert f"route {name} to" in results[4]["msg"]
    (stored,) = account.own("routes")
    assert stored["domains"] == ["*.example.com", "münchen.de", "straße.de"]
    assert (stored["peer"], stored["peer_groups"], stored["description"]) == ("", [routers["id"]], "sites")


def test_a_pair_and_its_move_to_other_routers(call, account):
    one, two = (peer["name"] for peer in account.peers[:2])
    guards, routers = account.group("guards"), account.group("routers", *account.peers)
    name = {"network_id": account.prefix + "pair"}
    common = {**name, "network": "10.2.0.0/16", "groups": ["All"], "access_control_groups": [guards["name"]]}
    results = call(
        route(**common, peer=one),
        route(**common, peer=two, metric=5),
        route(**common, peer=one),
        route(**name, metric=7, fails=True),
        route(**name, state="absent", fails=True),
        route(**name, peer_groups=[routers["name"]], exclusive=True, diff=True),
        route(**name, peer_groups=[routers["name"]], exclusive=True),
        env=account.env,
    )
    assert results.changed == [True, True, False, False, False, True, False]
    assert results.reasons[3:5] == ["Ambiguous"] * 2
    assert f"via {two} (id {results[1]['route']['id']})" in results[3]["msg"]
    assert len(results[5]["diff"]) == 2
    (left,) = account.own("routes")
    assert (left["peer_groups"], left["access_control_groups"]) == ([routers["id"]], [guards["id"]])


def test_the_destination_tells_routes_of_one_name_and_peer_apart(call, account):
    name, users = {"network_id": account.prefix + "many"}, account.group("users")
    for network in ("10.3.0.0/16", "10.4.0.0/16", "10.5.0.0/16"):
        account.call(
            "POST", "routes", **name, network=network, peer=account.peers[0]["id"], groups=[users["id"]], metric=1
        )
    removals = [route(**name, network=f"10.{number}.0.0/16", state="absent") for number in (3, 5, 5)]
    results = call(route(**name, network="10.4.0.0/16", metric=2), *removals, env=account.env)
    assert results.changed == [True, True, True, False]
    assert [(left["network"], left["metric"]) for left in account.own("routes")] == [("10.4.0.0/16", 2)]
    assert call.one(route(**name, state="absent", exclusive=True), env=account.env)["changed"]
    assert account.own("routes") == []


@pytest.mark.main
def test_a_group_and_its_members(play_locally, account):
    name, (one, two) = account.prefix + "team", (peer["name"] for peer in account.peers[:2])
    results = play_locally(
        group(name=name, peers=[one], mode="remove"),
        group(name=name, peers=[one], check_mode=True),
        group(name=name, peers=[one]),
        group(name=name, peers=[two], mode="add", diff=True),
        group(name=name, peers=[two, account.peers[0]["id"], one]),
        group(name=name),
        group(name=name, peers=[one], mode="remove"),
        group(name=name, peers=[]),
        group(name=name, state="absent"),
        group(name=name, state="absent"),
        env=account.env,
    )
    assert results.changed == [False, True, True, True, False, False, True, True, True, False]
    assert (results[3]["diff"][0]["before"], results[3]["diff"][0]["after"]) == (
        {"peers": [one]},
        {"peers": [one, two]},
    )
    assert [[peer["name"] for peer in result["group"]["peers"]] for result in results[5:8]] == [[one, two], [two], []]
    assert account.own("groups") == []


@pytest.mark.ways("worker", "shipped")
def test_check_mode_predicts_a_whole_play(call, account):
    name = account.prefix + "new"
    routed = route(network_id=name, network="10.6.0.0/16", peer=account.peers[0]["name"], groups=[name])
    build = [{**routed, "ignore_errors": True}, group(name=name), routed]
    raze = [
        group(name=name, state="absent", fails=True),
        route(network_id=name, state="absent"),
        group(name=name, state="absent"),
    ]
    for tasks, reason, left in ((build, "NotFound", 1), (raze, "InUse", 0)):
        checked, real = (call(*tasks, env=account.env, flags=flags) for flags in (["--check"], []))
        assert checked.changed == real.changed == [False, True, True]
        assert checked.reasons == real.reasons == [reason, None, None]
        assert checked[0]["msg"] == real[0]["msg"]
        assert "_foresight" not in checked[1]
        assert len(account.own("routes")) == len(account.own("groups")) == left
    assert f"linked to route: {name}" in real[0]["msg"]
