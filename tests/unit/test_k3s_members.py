"""The plan against what the cluster itself reports: etcd's members, the Nodes, the token and the certificates."""

from datetime import datetime, timezone
from unittest.mock import Mock

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from plugins.module_utils.errors import Failure
from plugins.module_utils.k3s import facts as host_facts
from plugins.module_utils.k3s.layout import CONFIG
from plugins.module_utils.k3s.supervisor import K3sSupervisor
from plugins.module_utils.k3s.tokens import hash_of
from plugins.plugin_utils.k3s import labels, rotation
from plugins.plugin_utils.k3s.plan import plan_backup, plan_for
from plugins.plugin_utils.k3s.topology import Cluster
from tests.unit.test_k3s_plan import CHANNEL, DROP_IN, NOW, TOKEN, config_of, having, host, machine, node, plan, system

DAY = 86400
ADMIN = "/var/lib/rancher/k3s/server/tls/client-admin.crt"


def seeing(servers, down="", agents="", **facts):
    """The facts of a running server whose etcd has these members."""
    members = [
        {"name": f"{name}-0123abcd", "address": f"10.0.6.{name[1]}", "votes": True, "answers": name not in down}
        for name in servers.split()
    ]
    nodes = {name: node(name, ready=name not in down) for name in f"{servers} {agents}".split()}
    return {"etcd_members": members, "nodes": nodes, **facts}


def server(name, facts, **variables):
    return host(name, CHANNEL, facts, in_run=bool(variables), **variables)


def recording(**entries):
    return {"install_state": {**host("s1", CHANNEL).facts["install_state"], **entries}}


def firewalld(sources):
    return system(firewall={"program": "firewalld", "rules": [], "zones": {"": "public"}, "sources": sources})


DUAL_STACK = {"cluster-cidr": "10.42.0.0/16,fd00:42::/56", "service-cidr": "10.43.0.0/16,fd00:43::/112"}
THIRD_DEAD = seeing("s1 s2 s3", down="s3")
REFUSALS = {
    "With s3 down, restarting s1 would": [server("s1", THIRD_DEAD, drain=False), server("s2", THIRD_DEAD)],
    "With s3 down, removing s1 would": [server("s1", THIRD_DEAD, state="absent"), server("s2", THIRD_DEAD)],
    "With s3 down, etcd would not let s4 join": [
        *(server(name, THIRD_DEAD) for name in ("s1", "s2")),
        server("s3", {"running": False}),
        host("s4"),
    ],
    "s3: it is no longer a member of etcd": [server("s1", seeing("s1")), server("s3", {"running": False}, drain=False)],
    "s1 and s2 each run an etcd of their own": [server("s1", seeing("s1"), drain=False), server("s2", seeing("s2 s3"))],
    "etcd knows it as 10.0.6.1, an address that it has no longer": [
        server("s1", seeing("s1", addresses=["10.0.9.9"], interfaces={"eth0": ["10.0.9.9/16"]}), drain=False)
    ],
    "while the Nodes s2, s3 stay": [server("s1", seeing("s1 s2 s3"), state="absent")],
    "The Node a9 at v1.30.1.k3s1 would be too far behind": [
        server("s1", {"nodes": {"s1": node(), "a9": node("a9", version="v1.30.1+k3s1")}}, version="v1.34.1+k3s1")
    ],
    "would not start with node-role.kubernetes.io/a=b. Move that from /etc": [
        server("s1", having({DROP_IN: "node-label: [node-role.kubernetes.io/a=b]"}), drain=False)
    ],
    "would not start with k8s.io/a=b. Move that from kubelet-arg": [
        host("s1", config={"kubelet-arg": ["node-labels=zone=one,k8s.io/a=b"]})
    ],
    "does not start with both embedded-registry and docker": [
        host("s1", config={"embedded-registry": True, "docker": True})
    ],
    "cluster-cidr and service-cidr have the same IP versions": [host("s1", config={"cluster-cidr": "fd00:42::/56"})],
    "a1: cluster-cidr has IPv6": [host("s1", config={**DUAL_STACK, "node-ip": "10.0.6.1,fd00::1"}), host("a1")],
    "with the taint a:NoSchedule given twice": [
        host("s1", facts=having({DROP_IN: "node-taint+: [a=b:NoSchedule]"}), config={"node-taint": "a:NoSchedule"})
    ],
    "s1 may have lost its data in the move": [server("s1", recording(migration={"cluster_id": "a"})), host("s2")],
    "Removing s1 would delete the cluster's data while the Nodes a1 stay": [
        server("s1", seeing("s1", agents="a1"), state="absent"),
        server("s2", {"running": False}),
    ],
    "zone drop has 10.0.5.0/24, and so shuts out a1": [
        host("s1", facts=firewalld({"10.0.5.0/24": "drop"}), firewall="open"),
        host("a1"),
    ],
    "its flannel-iface wg0 is missing": [host("s1", config={"flannel-iface": "wg0"})],
    "k3s never copied /var/lib/rancher/k3s/server/db/state.db to etcd": [
        server("s1", having({CONFIG: "cluster-init: true"}, has_sqlite=True), drain=False)
    ],
}


@pytest.mark.parametrize("error", REFUSALS)
def test_what_the_cluster_could_not_take_is_refused(error):
    with pytest.raises(Failure, match=error):
        plan(*REFUSALS[error])


def test_a_member_outside_the_inventory_that_lives_counts_for_the_quorum():
    planned = plan(server("s1", seeing("s1 s2 s3"), drain=False))["hosts"]["s1"]
    assert (planned["checks_quorum"], planned["snapshot"]["host"]) == (True, "s1")


@pytest.mark.parametrize("third", [[], [server("s3", {"running": False}, state="absent")]])
def test_a_dead_server_leaves_before_its_successor_joins_and_the_others_restart_after_that(third):
    planned = plan(*(server(name, THIRD_DEAD, drain=False) for name in ("s1", "s2")), *third, host("s4"))
    assert planned["batches"] == [["s4"], ["s1"], ["s2"], *[["s3"]] * len(third)]
    leaving = {name: own["departures"] for name, own in planned["hosts"].items() if own["departures"]}
    assert leaving == {"s4": [{"nodes": ["s3"], "machine": None, "member": "s3-0123abcd"}]}


def test_a_rebuilt_server_replaces_its_old_self():
    planned = plan(server("s1", THIRD_DEAD), server("s2", THIRD_DEAD), host("s3"))
    assert planned["hosts"]["s3"]["departures"][0]["member"] == "s3-0123abcd"


def test_no_member_is_taken_for_dead_while_a_server_cannot_be_reached():
    with pytest.raises(Failure, match="take s9 out of the inventory"):
        plan(server("s1", THIRD_DEAD), server("s2", THIRD_DEAD), host("s4"), unreachable=["s9"])


@pytest.mark.parametrize(
    ("theirs", "ready", "is_deleted"),
    [
        (machine("a1"), True, True),
        ({**machine("a1"), "boot_id": "an earlier one"}, False, True),
        ({**machine("a1"), "boot_id": "that of a clone"}, True, False),
        ({**machine("a2"), "machine_id": machine("a1")["machine_id"]}, False, False),
        ({**machine("a2"), "addresses": machine("a1")["addresses"]}, False, False),
    ],
)
def test_only_the_node_of_this_machine_is_deleted_or_drained(theirs, ready, is_deleted):
    nodes = {"s1": node(), "a1": node("a1", machine=theirs, ready=ready)}
    planned = plan(server("s1", {"nodes": nodes}), host("a1", CHANNEL, state="absent", drain=True))["hosts"]["a1"]
    assert [bool(planned["departures"]), planned["drain"], "stays" not in planned["summary"]] == [is_deleted] * 3


def test_a_wiped_server_is_taken_out_of_etcd():
    planned = plan(server("s1", THIRD_DEAD), server("s2", THIRD_DEAD), host("s3", state="absent"))["hosts"]["s3"]
    assert (planned["departures"][0]["member"], planned["uninstall"]) == ("s3-0123abcd", False)


@pytest.mark.parametrize("leaving", ["s1", "s1 s2"])
def test_a_member_is_not_wiped_while_no_server_can_take_it_out_of_etcd(leaving):
    hosts = [server(name, seeing(f"{leaving} s3"), state="absent") for name in leaving.split()]
    with pytest.raises(Failure, match="No server that stays can be reached to take s1 out of etcd"):
        plan(*hosts, unreachable=["s3"])


@pytest.mark.parametrize(("unreachable", "keep"), [([], 2), (["s2"], None)])
def test_an_archive_that_lacks_a_server_pushes_out_no_older_one(tmp_path, unreachable, keep):
    cluster = Cluster([server("s1", seeing("s1 s2"), drain=False)], unreachable)
    planned = plan_backup(cluster, {"dir": str(tmp_path), "keep": 2}, lambda _warning: None)
    assert planned["archive_before"]["keep"] == keep


@pytest.mark.parametrize(("cluster_id", "prunes"), [("1a2b3c4d-5e6f", True), ("99999999-5e6f", False), (None, False)])
def test_only_archives_that_are_known_to_be_of_the_same_cluster_are_pruned(tmp_path, cluster_id, prunes):
    for name in ("1a2b3c4d", "unknown"):
        (tmp_path / f"k3s-{name}-20260101T000000Z.tar.gz").touch()
    cluster = Cluster([server("s1", seeing("s1", cluster_id=cluster_id), drain=False)], [])
    summary = plan_backup(cluster, {"dir": str(tmp_path), "keep": 1}, pytest.fail)["hosts"]["s1"]["summary"]
    assert summary.partition(" Then delete ")[2] == ("k3s-1a2b3c4d-20260101T000000Z.tar.gz." if prunes else "")


def rotation_to_the_same_token(running=True, **state):
    writes = plan(server("s1", {}, token="password"))["hosts"]["s1"]["writes"]
    files = {file["path"]: file for file in writes}
    own = server("s1", {"files": files, "running": running, **recording(files=list(files), **state)}, token="password")
    return rotation.plan_for(Cluster([own], []), "token", None, lambda _warning: None)


@pytest.mark.parametrize("cause", [{"running": False}, {"restart_pending": True}])
def test_a_restart_for_another_cause_does_not_pass_for_a_rotation_of_the_token(cause):
    with pytest.raises(Failure, match="is the token that the cluster has"):
        rotation_to_the_same_token(**cause)


def test_a_rotation_that_lacks_only_a_restart_is_finished():
    assert rotation_to_the_same_token(restart_pending=True, token_pending=True)["batches"] == [["s1"]]


def test_an_interrupted_removal_of_all_servers_is_finished():
    others = [server(name, THIRD_DEAD, state="absent") for name in ("s1", "s2")]
    assert plan(*others, host("s3", state="absent"))["batches"] == [["s1", "s2"]]


def test_a_stopped_last_server_stays_while_the_inventory_has_agents():
    cluster = Cluster([server("s1", {"running": False}, state="absent")], [], other_agents=["a1"])
    with pytest.raises(Failure, match="while the agents a1 stay"):
        plan_for(cluster, pytest.fail, pytest.fail)


@pytest.mark.parametrize(("in_datastore", "expected"), [(None, "new"), ("new", "new"), ("password", "password")])
def test_the_token_is_the_datastores_or_else_the_newest(in_datastore, expected):
    first = server("s1", {"token_hash": in_datastore and hash_of(in_datastore)})
    second = server("s2", {"token": TOKEN.replace("password", "new"), "token_written": 1})
    assert Cluster([first, second], []).token == TOKEN.replace("password", expected)


def test_a_rotated_token_that_only_a_lost_server_had_is_missed_unless_it_was_recorded():
    rotated = {"token_hash": hash_of("new")}
    with pytest.raises(Failure, match="no host that can be reached has the new one"):
        plan(server("s1", rotated, drain=False))
    tokens = {"old": TOKEN, "new": TOKEN.replace("password", "new"), "time": NOW}
    planned = plan(server("s1", {**rotated, **recording(rotation=tokens)}, drain=False))
    assert config_of(planned, "s1")["token"] == tokens["new"]


@pytest.mark.parametrize(("started", "sent"), [(NOW - 2, TOKEN), (NOW, None)])
def test_a_snapshot_uses_the_old_token_only_until_the_server_restarts(started, sent):
    new = TOKEN.replace("password", "new")
    facts = {**recording(rotation={"old": TOKEN, "new": new, "time": NOW - 1}), **having({CONFIG: "token: new"})}
    planned = plan(server("s1", {**facts, "token": new, "started": started}, config={"debug": True}))
    assert planned["hosts"]["s1"]["snapshot"]["old_token"] == sent


def test_a_host_whose_node_is_missing_restarts():
    planned = plan(server("s1", seeing("s1")), server("a1", {}, drain=False))
    assert "the cluster lacks its Node" in planned["hosts"]["a1"]["summary"]


def certificate(days, written):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=a")
    times = [datetime.fromtimestamp(NOW + offset * DAY, timezone.utc) for offset in (-400, days)]
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, *times).sign(key, hashes.SHA256())
    return {"pem": signed.public_bytes(serialization.Encoding.PEM).decode(), "written": NOW - written * DAY}


@pytest.mark.parametrize(
    ("path", "days", "started", "restarts", "is_warned"),
    [
        (ADMIN, 31, 334, False, False),
        (ADMIN, 29, 334, True, False),
        (ADMIN, 29, 1, False, True),
        (ADMIN.replace("client-admin", "server-ca"), 29, 334, False, True),
    ],
)
def test_a_host_restarts_only_for_a_certificate_that_a_restart_renews(path, days, started, restarts, is_warned):
    facts, warnings = {"certificates": {path: certificate(days, 335)}, "started": NOW - started * DAY}, []
    planned = plan(server("s1", facts, drain=False), warn=warnings.append)
    assert ("certificates valid until" in planned["hosts"]["s1"]["summary"], bool(warnings)) == (restarts, is_warned)


def test_servers_with_expired_certificates_restart_together_and_need_no_snapshot():
    facts = {"certificates": {ADMIN: certificate(-1, 366)}, "started": NOW - 366 * DAY}
    planned = plan(*(server(name, facts, drain=True) for name in ("s1", "s2", "s3")))
    assert planned["batches"] == [["s1", "s2", "s3"]]
    assert [(own["restart"], own["snapshot"], own["drain"]) for own in planned["hosts"].values()] == [
        (True, None, False)
    ] * 3


def test_the_labels_that_a_kubelet_may_not_give_itself():
    refused = ["node-role.kubernetes.io/worker=", "kubernetes.io/role=a", "a.k8s.io/b"]
    taken = ["topology.kubernetes.io/zone=a", "a.node.kubernetes.io/b=c", "notkubernetes.io/a=b", "a=", "bare"]
    assert labels.forbidden_for_kubelet([*refused, *taken]) == refused


@pytest.mark.parametrize("options", [{"node-label": "a=b c"}, {"node-label": f"a={'b' * 64}"}, {"node-taint": "a=b"}])
def test_a_malformed_label_or_taint_is_refused_also_if_nothing_would_restart(options):
    with pytest.raises(Failure, match="is no node-"):
        host("s1", config=options)


@pytest.mark.parametrize(
    ("variables", "on_link", "pinned"),
    [
        ({}, ["10.1.6.1/16"], None),
        ({"address": "10.1.0.100"}, ["10.1.6.1/16"], ["10.1.6.1"]),
        ({}, ["10.1.0.100/32", "10.1.6.1/16"], ["10.1.6.1"]),
        ({"address": "vip.test"}, ["10.1.6.1/16", "fd00::1/64"], ["10.1.6.1"]),
        (
            {"address": "vip.test", "server_config": DUAL_STACK},
            ["10.1.6.1/16", "fd00::1/64"],
            ["10.1.6.1", "fd00::1"],
        ),
    ],
)
def test_node_ip_is_written_where_a_virtual_ip_is_or_may_come(variables, on_link, pinned):
    common, other = {**variables, "config": {"flannel-iface": "eth1"}}, {"eth1": ["10.1.6.2/16", "fd00::2/64"]}
    planned = plan(
        host("s1", facts={"interfaces": {"eth1": on_link}}, **common), host("s2", facts={"interfaces": other}, **common)
    )
    assert config_of(planned, "s1").get("node-ip") == pinned


def test_a_server_behind_a_load_balancer_gets_no_node_ip_later():
    common = {"address": "lb.test", "config": {"flannel-iface": "eth0"}}
    assert "node-ip" not in config_of(plan(server("s1", {}, **common), server("s2", {}, **common)), "s1")


@pytest.mark.parametrize(("others", "released"), [("10.9.0.1", ["10.9.0.1"]), ("10.9.0.2", [])])
def test_only_an_address_that_servers_share_is_given_up(others, released):
    planned = plan(server("s1", {}, address=others), server("s2", {}, address="10.9.0.1", state="absent"))
    assert planned["hosts"]["s2"]["virtual_ips"] == released


def test_a_dual_stack_firewall_admits_the_nodes_in_both_ip_versions_and_only_in_their_zones():
    def dual(name):
        own = [f"10.0.{len(name)}.1", f"2606:4700::{len(name)}"]
        facts = {"addresses": own, "interfaces": {"e": [f"{own[0]}/16", f"{own[1]}/64"]}}
        zones = firewalld({"10.0.3.0/24": "internal", "10.0.9.66": "drop"})
        return host(name, facts={**facts, **zones}, config=DUAL_STACK, firewall="open")

    steps = plan(dual("s1"), dual("a11"))["hosts"]["s1"]["preparation_steps"]
    rules = [step["command"][1:] for step in steps if len(step["command"]) == 3]
    assert [zone for zone, rule in rules if rule.startswith("--add-port")] == ["--zone=public"]
    assert [(zone, rule.split('"')[3]) for zone, rule in rules if "8472" in rule] == [
        (f"--zone={zone}", source)
        for zone in ("public", "internal")
        for source in ("10.0.0.0/16", "2606:4700::2", "2606:4700::3")
    ]


def test_a_taint_that_is_given_twice_is_written_once_and_a_relative_folder_is_the_servers():
    options = {"node-taint": ["a:NoSchedule"] * 2, "cluster-init": True, "etcd-snapshot-dir": "mine"}
    planned = plan(host("s1", config=options))
    assert config_of(planned, "s1")["node-taint"] == ["a:NoSchedule"]
    assert planned["hosts"]["s1"]["folders"] == ["/var/lib/rancher/k3s/server/mine"]


def test_a_stopped_sqlite_server_gets_a_snapshot_before_it_starts_with_new_options():
    planned = plan(server("s1", {"datastore": "sqlite", "running": False}, drain=False))
    assert planned["hosts"]["s1"]["snapshot"]["kind"] == "sqlite"


def test_the_boot_line_of_ubuntu_25_10_is_edited_with_the_one_that_replaces_it():
    paths = [f"/boot/firmware/{folder}cmdline.txt" for folder in ("current/", "new/", "")]
    facts = having(dict.fromkeys(paths, "rootwait\n"), **system(memory_cgroup=False, booted_with=[]))
    steps = plan(host("s1", facts=facts, enable_memory_cgroup=True))["hosts"]["s1"]["preparation_steps"]
    assert [step["write"]["path"] for step in steps] == paths[:2]


def test_a_remembered_name_holds_after_k3s_has_registered_another():
    facts = recording(registered={"name": "old", "address": "10.0.6.1"})
    with pytest.raises(Failure, match="its node is called old, and k3s would register it anew as s1"):
        plan(server("s1", {**facts, "nodes": {"old": node(), "s1": node()}}, drain=False))
    assert plan(server("s1", {**facts, "nodes": {"s1": node()}}, drain=False))["hosts"]["s1"]["node"] == "s1"


def test_the_members_are_asked_for_again_while_etcd_elects_a_leader(monkeypatch):
    replies = [Failure("CommandFailed", "HTTP 500"), [{"name": "s2"}], Failure("CommandFailed", "HTTP 404"), []]
    monkeypatch.setattr(K3sSupervisor, "members", members := Mock(side_effect=replies))
    assert [host_facts._members(None, has_etcd) for has_etcd in (True, False)] == [[{"name": "s2"}], []]
    assert members.call_count == 3
