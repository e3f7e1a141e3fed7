"""The playbooks k3s_backup, k3s_restore and k3s_rotate, and replacing a server. etcd and SQLite are real here."""

import json
import re
import stat
import tarfile

import pytest

from tests.integration.support.kubectl import eventually
from tests.k3s.support import releases
from tests.k3s.support.releases import NEW, OLD

pytestmark = [pytest.mark.k3s, pytest.mark.long]
BACKUP, RESTORE, ROTATE = (f"windlass.cluster.k3s_{name}" for name in ("backup", "restore", "rotate"))
SERVER = "/var/lib/rancher/k3s/server"
CONFIRM = "--extra-vars=k3s_restore_confirm=true"
BROKEN = f'#!/bin/sh\n[ "$1" = --version ] && echo "k3s version {NEW} (0)" || exit 1\n'.encode()


def lines(run):
    """The run's line for each host."""
    return dict(re.findall(r"^\[(\w+)\] ((?:server|agent|no k3s).*)", run.output, re.MULTILINE))


def check_changes_nothing(site, *flags, **variables):
    living = [name for name in site.addresses if name not in site.destroyed]
    before = [site.listing(name) for name in living]
    run = site.play("--check", *flags, **variables)
    assert [site.listing(name) for name in living] == before
    return run


def test_three_destroyed_servers_come_back_on_new_hosts(hosts):
    site = hosts("s1", "s2", "s3", "s4", "s5", "s6", "a1", real_parts=True)
    site.groups["server"] = ["s1", "s2", "s3"]
    common = {"config": {"cluster-cidr": "10.50.0.0/16"}, "kubeconfig": "~/kubeconfig"}
    site.play(**common, token="planted-token")
    site.shell("s2", "k3s kubectl create configmap before")
    site.events()

    planned = check_changes_nothing(site, playbook=BACKUP, **common)
    assert not (site.folder / "k3s-backups").exists()
    made = site.play("-vvv", playbook=BACKUP, **common)
    assert (lines(made), made.changed) == (lines(planned), planned.changed)
    assert "The files in volumes are not in it." in made.text
    assert "planted" not in made.output
    assert site.events() == ["snapshot s1"]
    assert site.shell("s1", f"ls {SERVER}/db/snapshots") == ""
    (archive,) = site.archives()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (archive, archive.parent)] == [0o600, 0o700]
    with tarfile.open(archive) as opened:
        assert {"token", "etcd.snapshot", "servers/s3/etc/rancher/k3s/config.yaml"} <= set(opened.getnames())
        assert json.load(opened.extractfile("backup.json"))["version"] == OLD

    site.shell("s2", "k3s kubectl create configmap after")
    site.destroy("s1", "s2", "s3")
    site.groups["server"] = ["s4", "s5", "s6"]
    site.server.channels["stable"] = NEW
    site.host_variables["s5"] = {"host_config": {"node-name": "s2"}}
    restore = {"playbook": RESTORE, "k3s_restore_from": str(archive)}
    assert "cluster-cidr would go from 10.50.0.0/16" in site.refusal(CONFIRM, **restore)
    assert "To go ahead, add -e k3s_restore_confirm=true" in site.refusal(**restore, **common)
    planned = check_changes_nothing(site, **restore, **common)
    assert lines(planned) == {
        "s4": f"server {OLD}. Restore {archive}.",
        "s5": f"server {OLD}. Join s4.",
        "s6": f"server {OLD}. Join s4.",
        "a1": f"agent {OLD}. Restart.",
    }

    site.host_variables["s6"] = {"timeout": 3}
    with site.fault("s6", "crash"):
        assert "run the same command again" in site.play(CONFIRM, **restore, **common, fails=True).text
    site.host_variables["s6"] = {}
    assert "A restore is unfinished on s4, s5, s6" in site.play(**common, fails=True).text
    site.shell("s4", "k3s kubectl create configmap meanwhile")
    site.events()
    finished = site.play(CONFIRM, "-vvv", **restore, **common)
    assert "planted" not in finished.output
    # systemd may have started s6 by itself.
    assert set(site.events("reset", "found", "start")) - {"start s6"} == {"start a1"}
    assert site.configmaps("s6") == ["before", "meanwhile"]
    assert site.members("s6") == ["s2", "s4", "s6"]
    assert site.versions("s5") == dict.fromkeys(["a1", "s2", "s4", "s6"], OLD)
    assert site.addresses["s4"] in (site.folder / "kubeconfig").read_text()
    assert not site.play(**common).changed


def test_a_survivor_brings_back_a_lost_quorum_and_dead_servers_are_replaced(hosts):
    site = hosts("s1", "s2", "s3", "s4", "s5", "s6", "s7", real_parts=True)
    site.groups["server"] = ["s1", "s2", "s3"]
    site.play()
    site.shell("s1", "k3s kubectl create configmap kept")
    survivor = {"playbook": RESTORE, "k3s_restore_survivor": "s3"}
    assert "etcd has a quorum" in site.refusal(CONFIRM, **survivor)

    site.destroy("s1")
    site.groups["server"] = ["s4", "s2", "s3"]
    site.events()
    planned = check_changes_nothing(site)
    replaced = site.play()
    assert lines(replaced) == lines(planned)
    assert lines(replaced)["s4"] == f"server {OLD}. Install. First take the dead server s1 out of the cluster."
    assert site.events("start", "found") == ["start s4"]
    assert site.members("s4") == list(site.nodes("s4")) == ["s2", "s3", "s4"]
    assert site.addresses["s1"] not in site.parsed("s2")["server"] + site.parsed("s3")["server"]

    site.destroy("s2", "s4")
    site.groups["server"] = ["s3", "s5", "s6"]
    assert "etcd has lost its quorum" in site.play(fails=True).text
    site.groups["server"] = ["s2", "s3", "s4", "s5", "s6"]
    assert "add -e k3s_restore_gone=s2,s4." in site.refusal(CONFIRM, **survivor)
    gone = ["--extra-vars=k3s_restore_gone=s2,s4", CONFIRM]
    with site.fault("s3", "reset-gives-up"):
        assert "`k3s server --cluster-reset` failed" in site.play(*gone, **survivor, fails=True).text
    site.play(*gone, **survivor)
    assert site.configmaps("s6") == ["kept"]
    assert site.members("s5") == list(site.nodes("s5")) == ["s3", "s5", "s6"]
    assert site.shell("s3", f"ls -d {SERVER}/windlass-replaced-*/etcd/member/wal")

    # A member whose Node has gone without it, as when an operator took the finalizer off.
    site.destroy("s6")
    site.shell("s3", "k3s kubectl label node s6 node-role.kubernetes.io/etcd-; k3s kubectl delete node s6")
    site.groups["server"] = ["s3", "s5", "s7"]
    site.play()
    assert site.members("s7") == list(site.nodes("s7")) == ["s3", "s5", "s7"]


def test_a_rotated_token_and_a_snapshot_of_k3s_from_before_it_on_the_same_hosts(hosts):
    site = hosts("s1", "s2", "s3", "a1", real_parts=True)
    common = {"config": {"etcd-snapshot-compress": True, "log": "/var/log/k3s.log"}}
    site.host_variables["s1"] = {"host_config": {"bind-address": site.addresses["s1"]}}
    site.play(**common, token="planted-old")
    site.shell("s2", "k3s kubectl create configmap before")
    site.shell("s2", "k3s etcd-snapshot save --name=mine --data-dir=/var/lib/rancher/k3s")
    snapshot = "s2:" + site.shell("s2", f"ls {SERVER}/db/snapshots/mine-s2-*.zip")
    site.events()

    rotate = {"playbook": ROTATE, "k3s_rotate_what": "token", "token": "planted-new"}
    assert "the role has other changes for it" in site.refusal(**rotate)
    planned = check_changes_nothing(site, **rotate, **common)
    rotated = site.play("-vvv", "--diff", **rotate, **common)
    assert "planted" not in rotated.output
    assert (lines(rotated), lines(rotated)["a1"]) == (lines(planned), f"agent {OLD}. Restart: new token.")
    starts = [f"start {name}" for name in site.addresses]
    assert site.events("snapshot", "rotate-token", "start") == [
        "snapshot s1",
        "rotate-token s1",
        *starts,
        "snapshot s1",
    ]
    tokens = [tarfile.open(path).extractfile("token").read().decode().strip() for path in site.archives()]  # noqa: SIM115
    assert [token.rpartition(":")[2] for token in tokens] == ["planted-old", "planted-new"]
    assert "is the token that the cluster has" in site.refusal(**rotate, **common)

    site.shell("s2", "k3s kubectl create configmap after")
    restore = {"playbook": RESTORE, "k3s_restore_from": snapshot, **common}
    assert "needs a token that no host has" in site.refusal(CONFIRM, **restore)
    site.groups["server"] = ["s1", "s2"]
    assert re.search(r"etcd's member s3-\w+ at \S+ runs", site.refusal(CONFIRM, **restore))
    site.groups["server"].append("s3")
    with site.fault("s2", "reset-hangs"):
        assert "did not end in 3 s" in site.play(CONFIRM, **restore, token="planted-old", timeout=3, fails=True).text
    assert site.shell("s1", "systemctl is-enabled k3s || true") == "disabled"
    assert lines(site.play(CONFIRM, **restore, version=NEW))["s1"].startswith(f"server {OLD}. Join s2.")
    assert (site.configmaps("s1"), site.members("s2")) == (["before"], ["s1", "s2", "s3"])
    assert "add -e k3s_restore_again=true" in site.refusal(CONFIRM, **restore)

    old_data = "s3:" + site.shell("s3", f"ls -d {SERVER}/windlass-replaced-*")
    assert "gets the backup's token back" in site.play(CONFIRM, **{**restore, "k3s_restore_from": old_data}).text
    assert site.configmaps("s1") == ["after", "before"]
    assert not site.play(**common).changed


@pytest.mark.core
def test_a_failed_upgrade_of_sqlite_is_undone(hosts):
    site = hosts("s1", "a1")
    site.put("s1", "/etc/systemd/system/k3s.service.d/soon.conf", "[Service]\nRestartSec=1\n")
    site.play(version=OLD)
    site.shell("s1", "k3s kubectl create configmap before")
    site.server.releases[NEW] = releases.assets(NEW, BROKEN)
    assert f"To go back to {OLD}, run windlass.cluster.k3s_restore" in site.play(version=NEW, fails=True).text
    assert "is a downgrade" in site.play(version=OLD, fails=True).text

    (snapshot,) = set(re.findall(r"s1:/\S+state\.db", site.play(playbook=RESTORE, fails=True).text))
    del site.server.releases[OLD]
    restored = site.play(CONFIRM, playbook=RESTORE, k3s_restore_from=snapshot, version=NEW)
    assert lines(restored)["s1"].startswith(f"server {NEW} to {OLD}. Restore {snapshot}. Its old data goes to")
    assert f"Set k3s_install_version to {OLD}" in restored.text
    assert (site.versions(), site.configmaps("s1")) == ({"s1": OLD, "a1": OLD}, ["before"])
    assert not site.play(version=OLD).changed


def test_an_archive_of_sqlite_undoes_an_upgrade_and_moves_to_a_new_host(hosts):
    site = hosts("s1", "s2", "a1")
    site.groups["server"] = ["s1"]
    site.play(version=OLD)
    site.shell("s1", "k3s kubectl create configmap before")
    foreign = site.write("k3s-backups/k3s-00000000-20200101T000000Z.tar.gz", "of another cluster")
    for _number in range(3):
        run = site.play(playbook=BACKUP, k3s_backup_keep=2)
    assert "Did you mean k3s_backup_keep?" in site.refusal(playbook=BACKUP, k3s_backup_kep=30)
    assert "The limit leaves no server" in site.play("--limit=a1", playbook=BACKUP, fails=True).text
    assert "Then delete k3s-" in lines(run)["s1"]
    assert (len(site.archives()), foreign in map(str, site.archives())) == (3, True)
    archive = site.archives()[-1]

    site.play(version=NEW)
    site.shell("s1", "k3s kubectl create configmap after")
    cut = site.write("cut.tar.gz", archive.read_bytes()[:-4])
    assert "is damaged or cut short" in site.play(CONFIRM, playbook=RESTORE, k3s_restore_from=cut, fails=True).text
    site.play(CONFIRM, "--limit=s1", playbook=RESTORE, k3s_restore_from=str(archive))
    assert lines(site.play())["a1"] == f"agent {NEW} to {OLD}. Restart: new version."
    assert (site.versions(), site.configmaps("s1")) == ({"s1": OLD, "a1": OLD}, ["before"])
    current = "readlink /var/lib/rancher/k3s/data/current"
    assert site.shell("s1", current) == site.shell("a1", current)
    assert site.shell("s1", current).endswith(site.shell("s1", f"printf {OLD} | sha256sum | cut -c-64"))
    old_data = "s1:" + site.shell("s1", f"ls -d {SERVER}/windlass-replaced-*")
    site.play(CONFIRM, "--limit=s1", playbook=RESTORE, k3s_restore_from=old_data, version=NEW)
    assert site.configmaps("s1") == ["after", "before"]
    own_data = {"playbook": RESTORE, "k3s_restore_from": f"s1:{SERVER}/db", "version": NEW}
    assert "is the server's own datastore" in site.play(CONFIRM, "--limit=s1", **own_data, fails=True).text
    site.shell("s1", "k3s kubectl create configmap last; systemctl stop k3s")
    site.play(CONFIRM, "--limit=s1", **own_data)
    assert site.configmaps("s1") == ["after", "before", "last"]

    site.destroy("s1")
    site.groups["server"] = ["s2"]
    site.host_variables["s2"] = {"host_config": {"node-name": "s1"}}
    assert "No server holds the cluster that a1 belongs to" in site.refusal()
    site.play(CONFIRM, playbook=RESTORE, k3s_restore_from=str(archive))
    assert site.configmaps("s2") == ["before"]
    assert site.parsed("a1")["server"] == f"https://{site.addresses['s2']}:6443"


def test_certificates_are_renewed_before_they_expire_and_on_request(hosts):
    site = hosts("s1", "s2", "s3", "a1")
    common, starts = {"kubeconfig": "~/kubeconfig"}, [f"start {name}" for name in site.addresses]
    with site.fault("s1", "old-certificates"), site.fault("a1", "old-certificates"):
        site.play(**common)
    kubeconfigs = [(site.folder / "kubeconfig").read_text()]
    site.events()
    assert "Restart: certificates valid until" in lines(site.play(**common))["s1"]
    assert site.events("start") == ["start s1", "start a1"]
    kubeconfigs.append((site.folder / "kubeconfig").read_text())
    assert not site.play(**common).changed

    assert lines(site.play(playbook=ROTATE, **common))["s2"] == f"server {OLD}. Restart: new certificates."
    in_turn = [event for start in starts for event in (start.replace("start", "rotate-certificates"), start)]
    assert site.events("snapshot", "rotate-certificates", "start") == ["snapshot s1", *in_turn, "snapshot s1"]
    assert len({*kubeconfigs, (site.folder / "kubeconfig").read_text()}) == 3
    assert len(site.archives()) == 2

    rotate = {"playbook": ROTATE, "k3s_rotate_what": "token"}
    site.host_variables["s2"] = {"timeout": 3}
    with site.fault("s2", "crash"):
        site.play(**rotate, fails=True)
    site.host_variables["s2"] = {}
    assert len({site.parsed(name)["token"] for name in site.addresses}) == 1
    site.shell("s2", "systemctl reset-failed k3s; systemctl restart k3s")
    eventually(lambda: site.nodes()["s2"]["status"]["conditions"][0]["status"] == "True")
    site.events()
    site.play(**rotate)
    assert site.events("rotate-token", "start") == ["start s3", "start a1"]
