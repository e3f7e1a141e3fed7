"""DNS zones and their records."""

import pytest

from tests.integration.netbird.test_access import info, without_ids
from tests.integration.support.playbook import action

pytestmark = pytest.mark.netbird
zone = action("netbird_dns_zone")
CORP = {"name": "corp", "domain": "corp.example.com", "distribution_groups": ["developers"]}


def records(result):
    return [(record["name"].partition(".")[0], record["type"], record["content"]) for record in result["records"]]


@pytest.mark.shipped_too
def test_a_zone_from_creation_to_removal(play, account):
    name, users = f"{account.prefix}zone.example.com", account.group("users")["name"]
    first = [
        {"name": "wiki", "content": "10.0.0.1", "ttl": 60},
        {"name": f"Docs.{name}.", "content": f"WIKI.{name}."},
        {"name": "*", "content": "FD00:0::1"},
    ]
    wanted = {"name": name, "groups": [users], "records": first}
    two = [{"name": "wiki", "content": f"10.0.0.{host}"} for host in (2, 3)]
    swapped = [{"name": "docs", "type": "CNAME", "state": "absent"}, {"name": "docs", "content": "10.0.0.4"}]
    results = play(
        zone(**wanted, check_mode=True),
        zone(**wanted),
        zone(**wanted, exclusive=True),
        zone(name=name, records=two, diff=True),
        zone(name=name, records=swapped, enabled=False),
        zone(name=name, records=two[1:], exclusive=True),
        info(gather="dns_zones", name=name),
        zone(name=name, state="absent", diff=True),
        zone(name=name, state="absent"),
        env=account.env,
    )
    assert results.changed == [True, True, False, True, True, True, False, True, False]
    predicted, made, _same, moved, turned, exclusive, listed, removed, _again = results
    assert without_ids(predicted["zone"]) == without_ids(made["zone"])
    assert records(made["zone"]) == [
        ("*", "AAAA", "fd00::1"),
        ("docs", "CNAME", f"wiki.{name}"),
        ("wiki", "A", "10.0.0.1"),
    ]
    assert moved["diff"][0]["after"] == {"content": "10.0.0.2"}
    assert [record["ttl"] for record in moved["zone"]["records"]] == [300, 300, 60, 300]
    assert (records(turned["zone"])[1], turned["zone"]["enabled"]) == (("docs", "A", "10.0.0.4"), False)
    assert records(exclusive["zone"]) == records(listed["dns_zones"][0]) == [("wiki", "A", "10.0.0.3")]
    assert [diff["before_header"] for diff in removed["diff"]] == [f"DNS zone {name}", f"DNS record wiki.{name} A"]


def test_bad_input_fails_before_any_write(call, netbird):
    call(zone(**CORP, records=[{"name": "wiki", "content": "10.0.0.1"}]), env=netbird.env)
    netbird.requests.clear()

    def listing(*items):
        return zone(name="corp", enabled=False, records=[{"name": "fine", "content": "10.0.0.9"}, *items])

    cases = [
        (zone(name="new", groups=["developers"]), "needs a domain and distribution_groups"),
        (zone(name="new.example.com"), "needs a domain and distribution_groups"),
        (zone(name="*.example.com", groups=["developers"]), "cannot have a *"),
        (zone(**{**CORP, "name": "twin", "domain": "CORP.example.com."}), "has the zone corp for corp.example.com"),
        (zone(name="corp", domain="other.example.com"), "cannot change a zone's domain"),
        (zone(name="corp", domain="other.example.com", state="absent"), "is for corp.example.com"),
        (zone(name="corp", groups=[]), "distribution_groups is empty"),
        (listing({"name": "a.notcorp.example.com", "content": "10.0.0.1"}), "is not in the zone"),
        (listing({"name": "a b", "content": "10.0.0.1"}), "is not a domain"),
        (listing({"name": "a"}), "needs its content"),
        (listing({"name": "a", "content": "10.0.0.256"}), "must be one IP address or another name"),
        (listing({"name": "a", "content": "10.0.0.1", "type": "AAAA"}), "must be an IPv6 address"),
        (listing({"name": "a", "content": "10.0.0.1", "type": "CNAME"}), "must be another name"),
        *((listing({"name": "a", "content": text}), "must be one IP") for text in ("a", "10.0.0.1:80", "10.0.0.0/24")),
        (zone(name="corp", records=[{"name": "docs"}], state="absent"), "deletes the whole zone, also wiki.corp"),
        (zone(name="other", domain="corp.example.com", state="absent"), "has the zone corp"),
        (action("netbird_group")(name="developers", state="absent"), "linked to DNS zone: corp"),
        (listing({"name": "a", "content": "10.0.0.1", "ttl": -1}), "must be from 0"),
        (listing({"name": "FINE", "content": "10.0.0.9"}), "more than once"),
        (listing({"name": "fine", "state": "absent"}), "more than once"),
        (listing({"name": "fine", "content": "b.example.com"}), "CNAME beside another record"),
        (listing({"name": "wiki", "content": "b.example.com"}), "CNAME beside another record"),
    ]
    results = call(*({**task, "ignore_errors": True} for task, _words in cases), env=netbird.env)
    for result, (_task, words) in zip(results, cases):
        assert words in result["msg"]
    assert netbird.writes == []


def test_a_zone_from_the_dashboard_and_a_lost_reply(call, netbird):
    fields = {"enabled": True, "enable_search_domain": False, "distribution_groups": [netbird.gateways]}
    netbird.add("dns/zones", name="Office", domain="Office.Example.com", **fields)
    netbird.inject("POST .*/records", "lose")
    wanted = zone(name="office.example.com", records=[{"name": name, "content": "10.0.0.1"} for name in ("@", "büro")])
    assert call(wanted, wanted, env=netbird.env).changed == [True, False]
    for name in ("office.example.com", "xn--bro-hoa.office.example.com"):
        assert netbird.resolve(netbird.peers[0], name) == ["10.0.0.1"]


def test_check_mode_counts_on_a_zone_that_an_earlier_task_would_make(call, netbird):
    adding = zone(name="corp", records=[{"name": "wiki.corp.example.com", "content": "10.0.0.1"}])
    for flags in (["--check"], []):
        results = call({**adding, "ignore_errors": True}, zone(**CORP), adding, env=netbird.env, flags=flags)
        assert (results.reasons, results.changed) == (["InvalidArguments", None, None], [False, True, True])
