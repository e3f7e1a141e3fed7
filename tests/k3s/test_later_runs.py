"""What a later run of the role must notice, keep and refuse."""

import io
import re
import subprocess
import tarfile

import pytest

from tests.integration.support.kubectl import eventually
from tests.k3s.support.releases import NEW, OLD, OLDEST
from tests.lab.settings import CHECKOUT

pytestmark = [pytest.mark.k3s, pytest.mark.long]
SERVER = "/var/lib/rancher/k3s/server"
ETCD = {"cluster-init": True}
RELEASES = {"0.1.0": "2b1e8af", "0.2.0": "2f6be54"}


@pytest.mark.parametrize("release", RELEASES)
def test_a_cluster_of_an_earlier_release_runs_without_a_change(hosts, tmp_path, release):
    command = ["git", "-C", CHECKOUT, "archive", RELEASES[release], "meta", "playbooks", "plugins", "roles"]
    if (done := subprocess.run(command, capture_output=True, check=False)).returncode:
        pytest.skip("This checkout has no history.")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(tmp_path / "earlier/ansible_collections/windlass/cluster", filter="data")
    site = hosts("s1", "s2", "a1")
    common = {"config": {"node-label": ["zone=one"], "flannel-iface": "eth0"}, "kubeconfig": "~/kubeconfig"}
    ours, site.collections = site.collections, tmp_path / "earlier"
    site.play(**common)
    site.collections, before = ours, [site.listing(name) for name in site.addresses]
    site.events()
    assert not site.play(**common).changed
    assert (site.events(), [site.listing(name) for name in site.addresses]) == ([], before)

    site.shell("a1", "hostname renamed")
    assert "a1: its node is called a1, and k3s would register it anew as renamed" in site.refusal(**common)
    site.shell("s1", "k3s kubectl delete node a1 --ignore-not-found")
    assert "Restart: the new name renamed." in site.play("--limit=a1", **common).text


def test_no_restart_without_a_whole_snapshot_and_only_the_roles_own_are_pruned(hosts):
    site = hosts("s1")
    options = {**ETCD, "etcd-snapshot-dir": "/srv/snapshots"}
    site.play(version=OLDEST, config=options)
    theirs = ["etcd-snapshot-s1-1", "windlass-manual-s1-1", "windlass-s2-1"]
    site.shell("s1", f"cd /srv/snapshots; touch {' '.join(theirs)} windlass-s1-1")
    site.events()
    for fault, words in (("full-disk", "k3s wrote no snapshot into /srv/snapshots"), ("bad-disk", "is damaged")):
        with site.fault("s1", fault):
            assert words in site.play(version=OLD, config=options, fails=True).text
    assert (site.events("start"), site.versions()) == ([], {"s1": OLDEST})

    for number in range(3):
        site.play(version=OLD, config={**options, "v": number}, snapshot_keep=1)
    ours = [f"windlass-{version.replace('+', '-')}-s1" for version in (OLDEST, OLD)]
    assert [re.sub(r"-\d{10}$", "", name) for name in site.shell("s1", "ls /srv/snapshots").split()] == theirs + ours
    assert OLDEST in site.shell("s1", f"{SERVER}/../windlass-previous/k3s --version")


def test_a_failed_move_to_etcd_goes_back_to_sqlite(hosts):
    site = hosts("s1", "s2")
    site.groups["server"] = ["s1"]
    site.play()
    site.shell("s1", "k3s kubectl create configmap kept")
    site.groups["server"] = ["s1", "s2"]
    site.events()
    with site.fault("s1", "migration"):
        failed = site.play(config=ETCD, fails=True)
    assert "k3s did not copy its data from SQLite to etcd." in failed.text
    assert "k3s is starting on SQLite again" in failed.text
    site.shell("s1", "systemctl start k3s")
    assert (site.configmaps("s1"), "start s2" in site.events()) == (["kept"], False)

    assert "Move from SQLite to etcd." in site.play(config=ETCD).text
    assert site.members("s2") == ["s1", "s2"]
    assert not site.play(config=ETCD).changed


def test_a_move_to_etcd_that_failed_unnoticed_costs_no_archive_and_is_undone_as_the_role_says(hosts):
    site, backup = hosts("s1"), {"playbook": "windlass.cluster.k3s_backup", "k3s_backup_keep": 1}
    site.play()
    site.shell("s1", "k3s kubectl create configmap kept")
    site.play(**backup)
    with site.fault("s1", "migration"):
        site.shell("s1", "echo 'cluster-init: true' >> /etc/rancher/k3s/config.yaml; systemctl restart k3s || true")
        eventually(lambda: site.shell("s1", "systemctl is-active k3s || true") == "active")
    assert site.members("s1") == ["s1"]
    site.play(**backup)
    assert len(site.archives()) == 2

    assert "k3s_restore_from=s1:FOLDER" in site.play(config=ETCD, fails=True).text
    site.shell("s1", "mkdir /root/old; mv /var/lib/rancher/k3s/server/db/state.db* /root/old")
    site.play(playbook="windlass.cluster.k3s_restore", k3s_restore_from="s1:/root/old", k3s_restore_confirm=True)
    assert site.configmaps("s1") == ["kept"]


def test_what_k3s_could_not_start_with_is_kept_out_of_its_options(hosts):
    site = hosts("s1")
    address, worker = site.addresses["s1"].rpartition(".")[0] + ".100", "node-role.kubernetes.io/worker"
    site.shell("s1", "ip route save default > /run/route; ip route delete default")
    assert "s1: it has no default route" in site.refusal()
    site.shell("s1", "ip route restore < /run/route")
    options = {"flannel-iface": "eth0", "node-label": ["zone=one"]}
    site.play(config=options)
    site.shell("s1", f"ip address add {address}/32 dev eth0")
    site.events()

    common = {"config": {**options, "node-label": ["zone=one", f"{worker}=true"]}}
    assert f"Node: label {worker}=true." in site.play(**common).text
    assert (site.parsed("s1")["node-ip"], site.events()) == ([site.addresses["s1"]], [])
    site.shell("s1", f"timeout 60 systemctl restart k3s; ip address delete {address}/32 dev eth0")
    assert not site.play(**common).changed
    site.play(config=options, sync_labels_and_taints=True)
    assert worker not in site.nodes()["s1"]["metadata"]["labels"]


def test_a_token_that_was_rotated_by_hand_on_a_later_server_reaches_all_hosts(hosts):
    site = hosts("s1", "s2", "a1")
    site.groups["server"] = ["s2", "s1"]
    site.play("--limit=s1", token="old-one")
    site.play(token="old-one")
    request = """Request("https://127.0.0.1:6443/v1-k3s/token", b'{"newToken": "new-one"}', login, method="PUT")"""
    script = [
        "import base64, ssl; from urllib.request import Request, urlopen",
        "login = {'Authorization': 'Basic ' + base64.b64encode(b'server:old-one').decode()}",
        f"urlopen({request}, context=ssl._create_unverified_context())",
    ]
    site.shell("s2", "python3 -", "\n".join(script))
    assert "its token differs from the cluster's" in site.refusal(token="old-one")
    assert "takes the new one only after a restart" in site.refusal("--limit=a1")
    site.events()
    site.play()
    assert site.events("start") == ["start s1", "start s2", "start a1"]
    assert {site.parsed(name)["token"].rpartition(":")[2] for name in site.addresses} == {"new-one"}


def test_a_removal_takes_only_its_own_node_and_not_the_last_server_under_others(hosts):
    site = hosts("s1", "a1", "a2")
    address = site.addresses["s1"].rpartition(".")[0] + ".100"
    site.shell("s1", "d=/var/lib/rancher/k3s/storage; mkdir -p $d; mount -t tmpfs tmpfs $d; echo precious > $d/volume")
    site.shell("s1", f"ip address add {address}/32 dev eth0")
    common = {"config": {"server": f"https://{address}:6443"}}
    site.play("--limit=s1,a1", **common)
    assert "would delete the cluster's data while the Nodes a1 stay" in site.refusal("--limit=s1", state="absent")

    site.shell("a1", "systemctl disable --now k3s-agent")
    site.shell("s1", "k3s kubectl delete node a1 --ignore-not-found")
    site.host_variables.update(a1={"state": "absent"}, a2={"host_config": {"node-name": "a1"}})
    site.play(**common)
    assert list(site.nodes()) == ["s1", "a1"]

    site.play(**common, state="absent")
    assert address not in site.shell("s1", "ip -brief address")
    assert not site.play(**common, state="absent").changed
    assert site.shell("s1", "cat /var/lib/rancher/k3s/storage/volume") == "precious"


def test_a_server_that_dies_during_an_upgrade_stops_it(hosts):
    site = hosts("s1", "s2", "s3")
    site.play()
    # When s1 restarts, s3 goes down behind the plan's back.
    site.put("s1", "/etc/systemd/system/k3s.service.d/signal.conf", "[Service]\nExecStartPost=touch /lab/signal\n")
    site.shell("s3", "systemd-run sh -c 'until [ -e /lab/signal ]; do sleep 0.1; done; systemctl stop k3s'")
    site.events()
    site.host_variables["s2"] = {"timeout": 3}
    failed = site.play(version=NEW, fails=True)
    assert re.search(r"With s3-\w+ down, a restart of this server would stop etcd", failed.text)
    assert site.events("start") == ["start s1"]
