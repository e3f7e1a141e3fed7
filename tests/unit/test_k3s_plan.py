import base64
import contextlib
import dataclasses
import re

import pytest
import yaml

from plugins.module_utils.errors import Failure
from plugins.module_utils.k3s.layout import CONFIG, DROP_INS
from plugins.module_utils.k3s.schema import HostPlan
from plugins.plugin_utils.k3s import settings
from plugins.plugin_utils.k3s.hosts import Host
from plugins.plugin_utils.k3s.plan import plan_for
from plugins.plugin_utils.k3s.topology import Cluster
from tests.lab.settings import CHECKOUT

DEFAULTS = yaml.safe_load((CHECKOUT / "roles/k3s_install/defaults/main.yml").read_text())
TOKEN = f"K10{'a' * 64}::server:password"
CHANNEL = "v1.33.1+k3s1"
NOW = 1_800_000_000
DROP_IN = f"{DROP_INS}/mine.yaml"
SYSTEM = {
    "os_release": {},
    "kernel": "6.12",
    "cgroup_version": 2,
    "memory_cgroup": True,
    "iptables": None,
    "modules": {},
    "swaps": [],
    "firewall": None,
}
UNMANAGED = {"install_state": None, "existing_paths": [CONFIG]}


def machine(name):
    return {"machine_id": f"machine of {name}", "boot_id": f"boot of {name}", "addresses": [f"address of {name}"]}


def host(name, at=None, facts=None, in_run=True, **variables):
    """A bare host, or one whose k3s runs `at` a version but whose files are out of date."""
    role = "server" if name[0] == "s" else "agent"
    given = {
        **{key.removeprefix("k3s_install_"): value for key, value in DEFAULTS.items()},
        "is_controller": False,
        **variables,
    }
    checked = settings.validate(given, role, None, pytest.fail)
    holds = at and role == "server"
    config = {"mode": 0o600, "content": base64.b64encode(b"token: password").decode()}
    found = {
        "machine": "x86_64",
        "hostname": name,
        "identity": machine(name),
        "now": NOW,
        "addresses": [f"10.0.{len(role)}.{name[1]}"],
        "interfaces": {f"eth{n}": [f"10.{n}.{len(role)}.{name[1]}/16"] for n in (0, 1)},
        "has_default_route": True,
        "system": SYSTEM,
        "asks_for_reboot": False,
        "unit_paths": [],
        "manifests": [],
        "selinux": {"on": False, "has_policy": False, "can_install": False},
        "install_state": {**checked["layout"], "started_version": at, "files": [CONFIG]} if at else None,
        "layout": checked["layout"],
        "existing_paths": [],
        "is_removable": bool(at or (facts or {}).get("existing_paths")),
        "other_services": [],
        "previous_version": None,
        "stopped": not at,
        "started": NOW - 300 * 86400,
        "has_sqlite": False,
        "cluster_id": "1a2b3c4d-5e6f" if holds else None,
        "etcd_name": f"{name}-0123abcd" if holds else "",
        "etcd_written": NOW,
        "is_etcd_mounted": False,
        "etcd_members": None,
        "snapshots": {},
        "folders": [],
        "certificates": {},
        "token_hash": None,
        "token_written": 0,
        "version": at,
        "running": bool(at),
        "enabled": bool(at),
        "datastore": "etcd" if holds else None,
        "token": TOKEN if holds else "",
        "agent_token": TOKEN if holds else "",
        "has_joined": bool(at),
        "node_id": "",
        "nodes": {},
        "files": {CONFIG: config} if at else {},
    }
    return Host(name, {**found, **(facts or {})}, checked if in_run else {})


def plan(*hosts, unreachable=(), warn=lambda _warning: None):
    return plan_for(Cluster(list(hosts), list(unreachable)), lambda _host: CHANNEL, warn)


def having(texts, **facts):
    files = {path: {"mode": 0o600, "content": base64.b64encode(text.encode()).decode()} for path, text in texts.items()}
    return {"files": files, **facts}


def member(name, running=True, **variables):
    """Outside the run, unless it has variables."""
    return host(name, CHANNEL, {"running": running}, in_run=bool(variables), **variables)


def node(name="s1", **facts):
    own = {
        "machine": machine(name),
        "is_server": name[0] == "s",
        "member": f"{name}-0123abcd" if name[0] == "s" else None,
    }
    return {"ready": True, "version": CHANNEL, "cordoned_by_us": False, "labels": {}, "taints": [], **own, **facts}


def system(**facts):
    return {"system": {**SYSTEM, **facts}}


def config_of(planned, name):
    (file,) = [file for file in planned["hosts"][name]["writes"] if file["path"] == CONFIG]
    return yaml.safe_load(base64.b64decode(file["content"]))


def test_the_init_server_is_whoever_holds_the_cluster_and_not_the_first_in_the_inventory():
    planned = plan(host("s1"), host("s2", CHANNEL), host("s3"), host("a1"), host("a2"))
    assert planned["batches"] == [["s2"], ["s1"], ["s3"], ["a1", "a2"]]
    assert config_of(planned, "s1") == {"server": "https://10.0.6.2:6443", "token": TOKEN, "tls-san": ["10.0.6.1"]}


def test_no_cluster_is_founded_while_a_server_cannot_be_asked():
    with pytest.raises(Failure, match="s2 cannot be reached and may hold the cluster"):
        plan(host("s1"), unreachable=["s2"])


def test_servers_of_two_clusters_are_refused():
    with pytest.raises(Failure, match="s1 and s2 hold different clusters"):
        plan(host("s1", CHANNEL), host("s2", CHANNEL, {"token": TOKEN.replace("aaa", "bbb")}))


@pytest.mark.parametrize(
    ("installed", "wanted", "error"),
    [
        ("v1.33.1+k3s2", "v1.33.1+k3s1", "downgrade"),
        ("v1.33.10+k3s1", "v1.33.9+k3s1", "downgrade"),
        ("v1.33.1+k3s1", "v1.33.1-rc1+k3s1", "downgrade"),
        ("v1.31.9+k3s1", "v1.33.1+k3s1", "skips a minor"),
        ("v1.33.1+k3s1", "1.33", "not a k3s version"),
    ],
)
def test_an_unsafe_move_is_refused(installed, wanted, error):
    with pytest.raises(Failure, match=error):
        plan(host("s1", installed, version=wanted))


@pytest.mark.parametrize(
    ("installed", "variables", "expected"),
    [
        ("v1.32.9+k3s1", {}, "v1.32.9+k3s1"),
        ("v1.32.9+k3s1", {"upgrade": True}, CHANNEL),
        ("v1.33.1-rc2+k3s1", {"version": "1.33.1-k3s1"}, CHANNEL),
    ],
)
def test_a_new_agent_gets_the_release_of_its_servers(installed, variables, expected):
    planned = plan(host("s1", installed, **variables), host("a1", **variables))
    assert [own["version"] for own in planned["hosts"].values()] == [expected, expected]


def test_two_values_for_one_taint_are_refused():
    with pytest.raises(Failure, match="team:NoSchedule is given with the values 'a' and 'b'"):
        host("s1", config={"node-taint": ["team=a:NoSchedule", "team:NoExecute", "team=b:NoSchedule"]})


def test_an_agent_may_not_get_ahead_of_a_server_outside_the_run():
    with pytest.raises(Failure, match="would be ahead of s1"):
        plan(host("s1", "v1.32.9+k3s1", in_run=False), host("a1", version=CHANNEL))


@pytest.mark.parametrize(
    ("machine", "binary", "checksums"),
    [("x86_64", "k3s", "amd64"), ("aarch64", "k3s-arm64", "arm64"), ("armv7l", "k3s-armhf", "arm")],
)
def test_each_architecture_gets_its_files(machine, binary, checksums):
    source = plan(host("s1", facts={"machine": machine}, release_url="https://mirror/k3s/"))["hosts"]["s1"]["binary"]
    assert source["url"] == f"https://mirror/k3s/v1.33.1%2Bk3s1/{binary}"
    assert source["checksums_url"] == f"https://mirror/k3s/v1.33.1%2Bk3s1/sha256sum-{checksums}.txt"


REFUSALS = {
    "s1, s2 have different server groups": [host("s1", server_group="one"), host("s2", server_group="two")],
    "There is no server for the agents": [host("s1", in_run=False), host("a1")],
    "s1 uses SQLite, which allows one server": [host("s2"), host("s1", CHANNEL, {"datastore": "sqlite"})],
    "must agree on service-cidr: 10.43.0.0/16 and 10.60": [host("s1"), host("s2", config={"service-cidr": "10.60"})],
    "s1 and s2 would share the node name s1": [host("s1"), host("s2", config={"node-name": "s1"})],
    "s1 and s2 both have the address 10.0.6.1": [host("s1"), host("s2", facts={"addresses": ["10.0.6.1"]})],
    "With s1 down, restarting s2 would": [member("s1", False), member("s2", drain=False), member("s3")],
    "With s3 down, restarting s1 would": [member("s1", drain=False), member("s2"), member("s3", False, state="absent")],
    "no quorum without s2, s3": [member("s1", False, drain=False), member("s2", False), member("s3", False)],
    "With s1 down, removing s2 would": [member("s1", False), member("s2", state="absent"), member("s3")],
    "With s2 down, removing s2 would": [member("s1"), member("s2", False, state="absent")],
    "Every server that holds the cluster": [member("s1", state="absent"), host("s2")],
    "cluster-cidr would go from 10.42.0.0/16 to 10.50": [member("s1", config={"cluster-cidr": "10.50.0.0/16"})],
    "would lose secrets-encryption": [host("s1", CHANNEL, having({CONFIG: "secrets-encryption: true"}))],
    "secrets-encryption cannot just be turned on": [member("s1", config={"secrets-encryption": True})],
    "etcd knows it as 10.0.6.1, and would not take it as 10.1.6.1": [member("s1", config={"flannel-iface": "eth1"})],
    "etcd knows it as 10.0.6.1, and would not take it as 10.9.9.9": [member("s1", config={"node-ip": "10.9.9.9"})],
    "its agent-token would change": [
        host("s1", CHANNEL, having({CONFIG: "agent-token: a"}), config={"agent-token": "b"})
    ],
    "does not start on cgroup v1": [host("s1", facts=system(cgroup_version=1), version="v1.35.0+k3s1")],
    "it has no memory cgroup": [host("s1", facts=system(memory_cgroup=False))],
    "it has no sysctl no.such": [host("s1", facts=system(sysctls={"no.such": None}), sysctls={"no.such": 1})],
    "it runs Ansible itself": [host("s1", reboot="always", is_controller=True)],
    "With s3 down, restarting s2 would": [member("s1"), member("s2", reboot="always"), member("s3", False)],
    "would shut out a1 at 10.0.5.1": [
        host("s1", facts=system(firewall={"program": "ufw"}), firewall="open", firewall_sources=["10.0.6.0/24"]),
        host("a1"),
    ],
    "would shut out s2 at 8.8.8.2": [
        host(
            "s1",
            facts={
                **system(firewall={"program": "ufw"}),
                "addresses": ["8.8.8.1"],
                "interfaces": {"e": ["8.8.8.1/24"]},
            },
            firewall="open",
        ),
        host("s2", facts={"addresses": ["8.8.8.2"]}),
    ],
    "a1: it would not start with disable": [member("s1"), host("a1", facts=having({DROP_IN: "disable: [a]"}))],
    "gives it a server to join": [host("s1", facts=having({DROP_IN: "server: https://lb:6443"}))],
    "its token-file /gone is missing": [host("s1", facts=having({DROP_IN: "token-file: /gone"}))],
    "s1 is a server whose datastore is not in": [host("s1", CHANNEL, {"datastore": None, "token": ""})],
    "s2 is a server whose datastore is not in": [
        host("s1"),
        host("s2", facts=having({CONFIG: "data-dir: /srv"}, **UNMANAGED), in_run=False),
    ],
    "would lose tls-san vip": [host("s1", CHANNEL, having({CONFIG: "tls-san: vip"}, **UNMANAGED), adopt=True)],
}


@pytest.mark.parametrize("error", REFUSALS)
def test_what_would_harm_the_cluster_is_refused(error):
    with pytest.raises(Failure, match=error):
        plan(*REFUSALS[error])


def test_no_server_is_wiped_while_one_that_needs_it_for_a_quorum_cannot_be_asked():
    with pytest.raises(Failure, match="With s1 down, removing s2"):
        plan(member("s2", state="absent"), member("s3", state="absent"), unreachable=["s1"])


def test_servers_leave_stopped_ones_first_and_the_last_but_one_while_it_runs():
    planned = plan(member("s1"), *(member(name, name != "s4", state="absent") for name in ("s2", "s3", "s4")))
    assert planned["batches"] == [["s4"], ["s2"], ["s3"]]
    assert [name for name, own in planned["hosts"].items() if own["stop_first"]] == ["s2"]


def test_a_whole_cluster_goes_at_once_whatever_its_state():
    planned = plan(member("s1", False, state="absent"), member("s2", state="absent"), member("a1", state="absent"))
    assert planned["batches"] == [["a1", "s1", "s2"]]
    assert not any(own["api_server"] for own in planned["hosts"].values())


@pytest.mark.parametrize(
    ("options", "address"),
    [
        ({"flannel-iface": "eth1", "bind-address": "0.0.0.0"}, "10.1.6.1"),
        ({"flannel-iface": "eth1", "node-ip": "fd00::1,10.2.0.1"}, "[fd00::1]"),
        ({"bind-address": "10.3.0.1", "node-ip": "10.2.0.1"}, "10.3.0.1"),
    ],
)
def test_nodes_join_the_address_that_the_server_uses(options, address):
    agent = host("a1", facts={"addresses": ["10.0.5.1", "fd00::2"]})
    assert config_of(plan(host("s1", config=options), agent), "a1")["server"] == f"https://{address}:6443"


@pytest.mark.parametrize(
    ("operation", "name", "is_refused"),
    [
        ("install", "k3s_install_snapshot_kep", True),
        ("install", "k3s_install_snapshot_retention", True),
        ("install", "k3s_install_result", True),
        ("restore", "k3s_install_data_dir", True),
        ("install", "k3s_backup_retention", False),
        ("backup", "k3s_backup_retention", True),
        ("rotate", "k3s_rotate_token", True),
        ("rotate", "k3s_backup_folder", True),
    ],
)
def test_an_unknown_variable_is_refused_if_it_was_meant_for_the_run(operation, name, is_refused):
    known = [*DEFAULTS, "k3s_backup_dir", "k3s_backup_keep", "k3s_rotate_what"]
    with pytest.raises(Failure, match=f"has no variable {name}") if is_refused else contextlib.nullcontext():
        settings.check_names([*known, name], known, operation)


def test_a_token_file_is_the_token_of_all_and_a_secret():
    texts = {DROP_IN: "token-file: /token", "/token": "planted\r\n"}
    planned = plan(host("s1", facts=having(texts), config={"vpn-auth": "name=tailscale,joinKey=key"}), host("a1"))
    assert config_of(planned, "a1")["token"] == "planted"
    assert {"planted", "key"} <= set(planned["hosts"]["s1"]["secrets"])


@pytest.mark.parametrize(("key", "count"), [("kube-apiserver-arg", 1), ("kube-apiserver-arg+", 0)])
def test_a_drop_in_that_turns_the_audit_log_off_is_warned_of(key, count):
    warnings = []
    plan(host("s1", facts=having({DROP_IN: f"{key}: [v=2]"}), audit=True), warn=warnings.append)
    assert sum("overrides kube-apiserver-arg" in warning for warning in warnings) == count


@pytest.mark.parametrize(
    ("backend", "ready", "needed"), [("none", False, False), ("none", True, True), ("", False, True)]
)
def test_only_a_cluster_that_awaits_its_cni_plugin_may_lack_a_network(backend, ready, needed):
    server = host("s1", CHANNEL, {"nodes": {"s1": node(ready=ready)}}, config={"flannel-backend": backend})
    assert plan(server, host("a1"))["hosts"]["a1"]["needs_network"] is needed


@pytest.mark.parametrize(("finished", "source"), [([], "s2"), (["s1"], None)])
def test_under_serial_only_the_first_server_gives_the_controller_its_kubeconfig(finished, source):
    cluster = Cluster([member("s1"), member("s2", kubeconfig="~/config"), member("s3")], [], finished)
    assert plan_for(cluster, pytest.fail, pytest.fail)["kubeconfig_from"] == source


def test_servers_that_a_later_batch_installs_count_towards_an_odd_number():
    plan(member("s1"), host("s2"), host("s3", in_run=False), warn=pytest.fail)


@pytest.mark.parametrize(
    "variables",
    [
        {"config": {"kubelet-arg": ["fail-cgroupv1=false"]}},
        {"files": [{"dest": "/k.conf", "content": {"failCgroupV1": False}, "src": None, "mode": 0o644}]},
    ],
)
def test_cgroup_v1_is_accepted_where_the_kubelet_is_told_to(variables):
    assert plan(host("s1", facts=system(cgroup_version=1), version="v1.35.0+k3s1", **variables))["batches"] == [["s1"]]


def test_an_etcd_member_may_be_given_the_address_that_it_has():
    assert config_of(plan(member("s1", config={"node-ip": "10.0.6.1"})), "s1")["node-ip"] == ["10.0.6.1"]


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"iptables": "1.8.4"}, "iptables 1.8.4 piles up"),
        (
            {"modules": {"vxlan": "missing"}, "os_release": {"ID": "ubuntu"}, "kernel": "5-raspi"},
            "linux-modules-extra-raspi",
        ),
        ({"modules": {"xt_conntrack": "missing"}, "os_release": {"ID_LIKE": "rhel x"}}, "kernel-modules-extra-6.12"),
    ],
)
def test_what_a_host_lacks_is_warned_of(facts, words):
    warnings = []
    plan(host("s1", facts=system(**facts)), host("a1", facts=system(iptables="1.8.10")), warn=warnings.append)
    assert [words in warning for warning in warnings] == [True]


def test_the_roles_tasks_read_only_fields_that_a_host_plan_has():
    """mypy does not see Jinja, where `is mapping` takes a misspelt field for an empty one."""
    text = "".join(path.read_text() for path in CHECKOUT.glob("roles/k3s_install/*/*.yml"))
    used = set(re.findall(r"_k3s_install_host\.(\w+)", text))
    assert used
    assert used <= {field.name for field in dataclasses.fields(HostPlan)}
