import re
import threading

import pytest
import yaml

from tests.integration.support.kubectl import eventually
from tests.integration.support.manual import example
from tests.k3s.support.releases import NEW, OLD

pytestmark = pytest.mark.k3s
SERVERS = ["s1", "s2", "s3"]


def one_by_one(*names, steps=("start", "ready")):
    return [f"{step} {name}" for name in names for step in steps]


def test_three_servers_and_an_agent_are_installed_changed_and_upgraded_in_batches(hosts):
    site = hosts(*SERVERS, "a1")
    common = {"config": {"cluster-cidr": "10.50.0.0/16", "https-listen-port": 7443, "kubelet-arg": ["max-pods=50"]}}
    site.play(**common)
    assert site.events() == ["start s1", "found s1", "ready s1", *one_by_one("s2", "s3", "a1")]
    assert site.versions() == dict.fromkeys([*SERVERS, "a1"], OLD)
    assert site.server.requests.count("/channels/stable") == 1
    assert set(site.parsed("a1")) == {"kubelet-arg", "server", "token"}

    unchanged = site.play(**common)
    assert (unchanged.changed, site.events()) == (set(), [])
    assert f"[a1] agent {OLD}. No change." in unchanged.output
    assert len(unchanged.output.splitlines()) <= 57
    assert unchanged.output.count("TASK [") <= 12
    assert f"[s2] server {OLD} to {NEW}. Restart: new version." in site.play("--check", **common, version=NEW).output

    site.host_variables["s2"] = {"host_config": {"node-label": ["disk=fast"]}}
    assert site.play(**common).changed == {"s2"}
    assert site.events() == ["snapshot s1", *one_by_one("s2")]

    site.shell("s1", "/usr/local/bin/k3s kubectl cordon a1")
    site.events()
    site.play(**common, version=NEW, drain=True)
    assert site.events() == [
        "snapshot s1",
        *one_by_one(*SERVERS, steps=("drain", "start", "ready", "uncordon")),
        *one_by_one("a1", steps=("drain", "start", "ready")),
    ]
    assert site.versions() == dict.fromkeys([*SERVERS, "a1"], NEW)
    assert [name for name, node in site.nodes().items() if node["spec"]] == ["a1"]


@pytest.mark.long
def test_a_cluster_comes_back_from_a_stop_a_wiped_first_server_and_a_bad_change(hosts):
    site = hosts(*SERVERS)
    site.play()
    for name in SERVERS:
        site.shell(name, "systemctl stop k3s")
    site.events()
    site.play(timeout=60)
    assert sorted(site.events()) == sorted(one_by_one(*SERVERS))

    site.play("--limit=s1", state="absent")
    assert list(site.nodes("s2")) == ["s2", "s3"]
    site.events()
    assert site.play().changed == {"s1"}
    assert site.events() == one_by_one("s1")
    assert sorted(site.nodes("s1")) == SERVERS

    change = {"config": {"node-label": ["zone=two"]}}
    with site.fault("s1", "budget"):
        assert "disruption budget" in site.play(**change, drain=True, fails=True).text
    assert site.events("drain", "uncordon", "start") == ["drain s1", "uncordon s1"]
    with site.fault("s1", "not-ready"):
        site.play(**change, timeout=6, fails=True)
        assert site.events("start") == ["start s1"]
        site.play(**change, timeout=3, fails=True)
        assert site.events("start") == []

    site.host_variables["s1"] = {"ansible_ssh_args": "-F /dev/null -oProxyCommand='sed -n q'"}
    assert "With s1 down, restarting s2 would stop etcd" in site.play("--limit=s2", **change, fails=True).text
    without_facts = [{"hosts": "s1", "gather_facts": False, "roles": ["windlass.cluster.k3s_install"]}]
    # Which cause Ansible reports depends on whether ssh ends before or after the module is piped to it.
    assert re.search(r"s1: [^[]*(Connection closed|Broken pipe)", site.play(playbook=without_facts, fails=True).text)


@pytest.mark.long
def test_an_agent_joins_under_limit_and_leaves_again(hosts):
    site = hosts("s1", "a1", "a2")
    site.play("--limit=s1,a1", server_config={"agent-token": "for-agents"})
    site.server.channels["stable"] = NEW
    site.events()

    site.host_variables["a2"] = {"host_config": {"node-name": "A1"}}
    assert "the cluster already has a Node a1" in site.refusal("--limit=a2")
    site.host_variables["a2"] = {"host_config": {"server": f"https://{site.addresses['s1']}:1"}}
    failed = site.play("--limit=a2", timeout=4, fails=True)
    assert "The service k3s-agent did not start in 4 s" in failed.text
    assert f"It tried to join https://{site.addresses['s1']}:1." in failed.text
    assert "failed to get CA certs" in failed.text

    site.host_variables["a2"] = {}
    role = {"role": "windlass.cluster.k3s_install", "when": "inventory_hostname == 'a2'"}
    only_a2 = [{"hosts": "all", "become": True, "gather_facts": False, "roles": [role]}]
    assert site.play(playbook=only_a2).changed == {"a2"}
    assert site.versions() == dict.fromkeys(["s1", "a1", "a2"], OLD)
    assert site.parsed("a2")["token"].endswith(":for-agents")
    assert set(site.events("start")) == {"start a2"}

    site.host_variables["a1"] = {"state": "absent"}
    assert site.play(server_config={"agent-token": "for-agents"}, drain=True).changed == {"a1"}
    assert site.events() == ["drain a1", "delete a1"]


@pytest.mark.long
def test_two_servers_share_an_external_datastore(hosts):
    site = hosts("s1", "s2")
    for_cilium = yaml.safe_load(example("k3s.md", "Install Cilium"))[0]["vars"]["k3s_install_config"]
    datastore = {"datastore-endpoint": "postgres://k3s:planted@db.test/k3s", **for_cilium}
    site.groups["agent"] = ["s2"]
    assert "s2: it is in both server and agent" in site.refusal(server_config=datastore)
    site.groups["agent"] = []

    for name in ("s1", "s2"):
        site.put(name, "/etc/rancher/k3s/config.yaml.d/token.yaml", 'token-file: "/root/token"\r\n')
        site.put(name, "/root/token", "planted-too\r\n")
    installed = site.play("--diff", "-v", server_config=datastore)
    assert "planted" not in installed.output
    assert "not Ready until you install a CNI plugin" in installed.text
    assert site.events("found") == ["found s1"]
    assert list(site.nodes()) == ["s1", "s2"]
    assert not {"cluster-init", "server"} & {*site.parsed("s1"), *site.parsed("s2")}
    assert not site.play(server_config=datastore).changed


@pytest.mark.long
def test_a_single_server_grows_into_etcd_only_when_told(hosts):
    site = hosts("s1", "s2")
    site.groups["server"] = ["s1"]
    site.play()
    site.groups["server"] = ["s2", "s1"]
    site.events()
    assert "Use an odd number" in site.play(server_config={"cluster-init": True}).text
    assert site.events() == one_by_one("s1", "s2")
    assert not site.play(server_config={"cluster-init": True}).changed


@pytest.mark.long
def test_hosts_reboot_in_turn_and_their_nodes_follow_their_labels_and_taints(hosts):
    site = hosts("s1", "a1", "a2", "a3")
    site.groups = {"masters": ["s1"], "workers": ["a1", "a2", "a3"]}
    assert "No host is in the group server or agent." in site.play(fails=True).text
    common = {"server_group": "masters", "agent_group": "workers", "sync_labels_and_taints": True, "drain": True}
    site.play(**common, agent_config={"node-label": ["zone=one", "old=yes"], "node-taint": ["old:NoSchedule"]})
    site.shell(
        "s1", "k3s kubectl label node a1 --overwrite mine=1; k3s kubectl taint node a1 --overwrite mine:NoExecute"
    )
    site.events()

    common["agent_config"] = {"node-label": ["zone=two"], "node-taint": ["gpu=yes:NoSchedule"]}
    assert (
        "Node: label zone=two, label old-, taint gpu=yes:NoSchedule, taint old:NoSchedule-." in site.play(**common).text
    )
    node = site.nodes()["a1"]
    assert node["metadata"]["labels"] == {"zone": "two", "mine": "1"}
    assert ([taint["key"] for taint in node["spec"]["taints"]], site.events()) == (["mine", "gpu"], [])

    def boots():
        return {name: node["status"]["nodeInfo"]["bootID"] for name, node in site.nodes().items()}

    before = boots()
    for name in ("s1", "a1", "a3"):
        site.shell(name, "touch /run/reboot-required")
    common.update(reboot="if_needed", agent_batch_size=2)
    assert f"[a1] agent {OLD}. Reboot: it asks for one." in site.play(**common).output
    events = site.events()
    assert events[:4] == one_by_one("s1", steps=("drain", "start", "ready", "uncordon"))
    assert (sorted(events[4:6]), len(events)) == (["drain a1", "drain a3"], 12)
    assert [name for name, boot in boots().items() if boot == before[name]] == ["a2"]
    assert not site.play(**common).changed


@pytest.mark.long
def test_a_server_joins_by_the_manuals_virtual_ip_however_long_that_takes_to_come_up(hosts):
    site = hosts("s1", "s2")
    address = site.addresses["s1"].rpartition(".")[0] + ".100"
    site.write("templates/kube-vip.yaml.j2", example("k3s.md", "# templates/kube-vip.yaml.j2"))
    given = yaml.safe_load(example("k3s.md", "# group_vars/all.yml").replace("192.168.1.100", address))
    variables = {name.removeprefix("k3s_install_"): value for name, value in given.items()}
    soon = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestartSec=1\n"
    site.put("s2", "/etc/systemd/system/k3s.service.d/soon.conf", soon)
    (pulling := site.shared / "s1.fault-pulling").touch()

    def pull():
        eventually(lambda: (site.shared / "events").read_text().count('"host": "s2", "event": "start"') > 6, 300)
        pulling.unlink()

    threading.Thread(target=pull, daemon=True).start()
    site.play(**variables)
    assert (list(site.nodes()), site.parsed("s2")["server"]) == (["s1", "s2"], f"https://{address}:6443")
    assert (
        site.parsed("s1", "/etc/rancher/k3s/remote.yaml")["clusters"][0]["cluster"]["server"]
        == f"https://{address}:6443"
    )

    site.events()
    site.host_variables["s1"] = {"host_config": {"disable-apiserver": True}}
    site.play(**variables)
    site.host_variables["s2"] = {"host_config": {"debug": True}}
    site.play(**variables)
    assert site.events("snapshot") == ["snapshot s1"] * 2
