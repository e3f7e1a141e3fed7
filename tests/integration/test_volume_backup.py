import gzip
import math
import os
import re
import shlex
import signal
import subprocess
import tarfile

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, pod, pod_spec, workload
from tests.integration.support.playbook import descendants, task
from tests.integration.test_pod_copy import ODD_NAMES

pytestmark = pytest.mark.pods
FILL = f"""
cd /data
mkdir -p deep/er empty read-only lost+found
for name in {shlex.join(ODD_NAMES)} "$(printf 'caf\\351')"; do printf %s "$name" > "./$name"; done
head -c 300000 /dev/urandom > deep/er/blob; : > deep/none; echo x > read-only/file; mkfifo pipe
ln deep/er/blob hard; ln -s /etc/passwd absolute; ln -s ../gone deep/dangling; ln -s deep read-only/link
chown 1000650000:5 deep deep/er/blob .; chown -h 70:71 absolute; chmod 4750 hard; chmod 2770 deep; chmod 555 read-only
chmod 750 .; touch -d '2020-01-02 03:04:05' hard deep/er
"""
DESCRIBE = """
cd /data; find . ! -type d -exec stat -c '%N %A %u:%g %s %h' {} + | sort
find . -type d -exec stat -c '%n %A %u:%g' {} + | sort
find . -type f -exec md5sum {} + | sort; stat -c %Y hard deep/er 2>/dev/null || :
"""
MOUNTS = [{"name": "data", "mountPath": "/data"}]


def using(volumes, script="sleep 100000", **fields):
    return pod_spec(container(script, volumeMounts=MOUNTS), volumes=volumes, **fields)


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "backups/data.tar.gz"


@pytest.fixture
def backup(archive):
    return lambda **options: task(
        "volume_backup", **{"claim": "data", "path": str(archive), "stable_for": 0, **options}
    )


@pytest.fixture
def web(kubectl, claim):
    """A Deployment whose volume has the file `orders`."""
    kubectl.roll_out(workload(spec=using(claim())))
    kubectl.sh("deploy/web", "echo old > /data/orders")


def state_of(kubectl):
    """What a finished task must leave: the replicas, no label and no helper pod."""
    deployment = kubectl.get("deploy", "web")
    helpers = [name for name in kubectl.names("pods") if name.startswith("windlass")]
    return deployment["spec"]["replicas"], deployment["metadata"].get("labels", {}), helpers


def in_web(kubectl, script):
    kubectl("rollout", "status", "deploy/web", "--timeout=120s")
    (name,) = eventually(lambda: len(names := set(kubectl.names("pods")) - {"solo"}) == 1 and names)
    return kubectl.sh(name, script)


@pytest.mark.main
def test_a_volume_is_saved_and_comes_back_in_a_new_one(play_locally, kubectl, claim, backup, archive):
    kubectl.start(pod("old", using(claim())), pod("new", using(claim("new"))))
    kubectl.sh("old", FILL)
    restore = {"claim": "new", "state": "restored"}
    results = play_locally(
        backup(check_mode=True),
        backup(),
        backup(),
        backup(check_mode=True),
        backup(**restore, check_mode=True),
        backup(**restore),
        backup(**restore),
        backup(**restore, check_mode=True),
    )
    assert (results.changed, results.warnings.count("WARNING")) == ([True, True, False, False] * 2, 0)
    kubectl.sh("old", "rmdir /data/lost+found")
    assert kubectl.sh("new", f"({DESCRIBE}) | od -c") == kubectl.sh("old", f"({DESCRIBE}) | od -c")
    assert (archive.stat().st_mode & 0o777, list(archive.parent.iterdir())) == (0o600, [archive])
    listed = subprocess.run(["tar", "--numeric-owner", "-tvf", archive], capture_output=True, text=True, check=True)
    assert "-rwsr-x--- 1000650000/5 300000 2020-01-02" in " ".join(listed.stdout.split())
    assert kubectl.names("pods") == ["new", "old"]


def test_other_data_is_replaced_only_when_asked_and_stopped(call, kubectl, web, backup):
    stopping, name = {"stop": ["deploy/web"]}, f"Deployment {kubectl.namespace}/web"
    saved = call.one(backup(**stopping))
    assert (saved["stopped"], saved["started"], saved["files"], saved["bytes"]) == ([name], [name], 1, 4)
    in_web(kubectl, "echo new > /data/orders; mkdir /data/.more")
    before = kubectl.names("pods")
    refusals = call(
        backup(state="restored", **stopping, fails=True),
        backup(state="restored", **stopping, check_mode=True, fails=True),
        backup(state="restored", replace=True, fails=True),
    )
    assert (refusals.reasons, any(refusals.changed)) == (["NotEmpty", "NotEmpty", "InUse"], False)
    assert ".more is only in the volume; orders has other content" in refusals[0]["msg"]
    restore = backup(state="restored", replace=True, **stopping)
    assert (call.one({**restore, "check_mode": True})["stopped"], kubectl.names("pods")) == ([name], before)
    assert [(result["changed"], result["stopped"]) for result in call(restore, restore)] == [
        (True, [name]),
        (False, []),
    ]
    assert (in_web(kubectl, "ls -A /data; cat /data/*"), state_of(kubectl)) == ("orders\nold\n", (1, {}, []))


def test_a_good_archive_outlasts_a_busy_or_an_empty_volume(call, kubectl, web, backup, archive, proxy):
    call(backup())
    good = archive.read_bytes()
    in_web(kubectl, "echo newer > /data/orders")
    proxy.inject("/exec.*tar.-c", lambda: kubectl.sh("deploy/web", "echo later > /data/orders"))
    busy = call.one(backup(host=proxy.url, fails=True))
    assert (busy["reason"], "orders has other content" in busy["msg"]) == ("CopyFailed", True)
    in_web(kubectl, "rm /data/orders")
    assert call.one(backup(fails=True))["reason"] == "NotEmpty"
    assert (archive.read_bytes(), list(archive.parent.iterdir()), busy["changed"]) == (good, [archive], False)
    archive.write_bytes(good[:-8])
    assert call.one(backup(fails=True))["reason"] == "NotEmpty"
    assert call.one(backup(replace=True))["files"] == 0


def test_only_a_claims_own_archive_is_overwritten(call, kubectl, claim, web, backup, archive):
    kubectl.start(pod(spec=using(claim("new"))))
    kubectl.sh("solo", "echo fresh > /data/orders")
    call(backup())
    in_web(kubectl, "echo newer > /data/orders")
    assert call.one(backup())["kept"] is None
    last = archive.read_bytes()
    predicted, saved = call(backup(claim="new", check_mode=True), backup(claim="new"))
    (kept,) = set(archive.parent.iterdir()) - {archive}
    assert (predicted["kept"], saved["kept"], kept.read_bytes()) == (str(kept), str(kept), last)
    assert re.fullmatch(r"data\.\d{8}T\d{6}Z-1\.tar\.gz", kept.name)
    unpacked = subprocess.run(["busybox", "tar", "-xzOf", kept], capture_output=True, check=True)
    assert (unpacked.stdout, unpacked.stderr) == (b"newer\n", b"")


def test_mounts_of_a_part_and_mounts_over_a_part(call, kubectl, claim, backup):
    volumes = [*claim(), {"name": "cache", "emptyDir": {}}]
    covered = container(volumeMounts=[*MOUNTS, {"name": "cache", "mountPath": "/data/cache"}])
    part = container(volumeMounts=[{**MOUNTS[0], "subPath": "site", "readOnly": True}])
    kubectl.start(pod("covered", pod_spec(covered, volumes=volumes)), pod("part", pod_spec(part, volumes=volumes)))
    kubectl.sh("covered", "touch /data/site/index /data/cache/other")
    assert "assumes a change" in call(backup(), backup(state="restored", check_mode=True)).warnings
    kubectl.sh("covered", "touch /data/site/more")
    kubectl("delete", "pod", "covered")
    refused = call.one(backup(state="restored", replace=True, fails=True))
    assert (refused["reason"], kubectl.sh("part", "ls /data")) == ("InUse", "index\nmore\n")


def test_a_failed_restore_leaves_the_old_data_and_starts_the_app(call, kubectl, web, backup, archive, tmp_path):
    whole = tmp_path / "whole.tar"
    with tarfile.open(whole, "w") as tar:
        for name in ("fine", "x" * 300):
            tar.addfile(tarfile.TarInfo(name))
    archive.parent.mkdir()
    archive.write_bytes(gzip.compress(whole.read_bytes())[:-4])
    restore = {"state": "restored", "replace": True, "stop": ["deploy/web"], "fails": True}
    results = call(backup(**restore), backup(**restore, path=str(whole)), backup(**restore, path=str(whole), image="?"))
    assert results.reasons == ["InvalidArchive", "CopyFailed", "InvalidImageName"]
    assert [len(result["stopped"]) for result in results] == [0, 1, 0]
    assert (in_web(kubectl, "ls -A /data; cat /data/*"), state_of(kubectl)) == ("orders\nold\n", (1, {}, []))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_the_app_is_started_again_after_an_interrupted_run(play_in_worker, call, kubectl, web, backup, proxy, ending):
    kubectl("scale", "deploy/web", "--replicas=2")
    proxy.inject("/exec", "silence")
    run = play_in_worker.start(backup(stop=["deploy/web"], host=proxy.url))
    eventually(lambda: proxy.seen("/exec"))
    assert state_of(kubectl)[0] == 0
    if ending == signal.SIGKILL:
        run.kill()
        assert len(call.one(backup(check_mode=True))["started"]) == 1
        # Even a run that no longer names it, and that fails.
        result = call.one(backup(state="restored", fails=True))
        assert (result["reason"], result["changed"], len(result["started"])) == ("NotFound", True, 1)
    else:
        for worker in descendants(run.process.pid):
            os.kill(worker, ending)
        run.process.wait(60)
    assert state_of(kubectl) == (2, {}, [])


def test_runs_on_one_claim_take_turns(play_in_worker, kubectl, web, backup):
    assert sorted(play_in_worker(backup(), hosts=3).changed) == [False, False, True]
    assert state_of(kubectl) == (1, {}, [])


def test_the_volume_is_read_on_its_own_node_even_if_only_one_pod_may_mount_it(call, kubectl, claim, backup):
    if tuple(map(int, kubectl.get("node", "spare")["status"]["nodeInfo"]["kubeletVersion"][1:].split(".")[:2])) < (
        1,
        27,
    ):
        pytest.skip("ReadWriteOncePod is newer than this cluster")
    placed = {"nodeSelector": {"kubernetes.io/hostname": "spare"}, "tolerations": [{"operator": "Exists"}]}
    kubectl.roll_out(workload("db", using(claim(mode="ReadWriteOncePod"), **placed), "StatefulSet"))
    kubectl.sh("db-0", "echo old > /data/orders")
    refused, saved = call(backup(fails=True), backup(stop=["sts/db"]))
    assert (refused["reason"], saved["node"], saved["files"]) == ("InUse", "spare", 1)
    assert kubectl.get("sts", "db")["status"]["readyReplicas"] == 1


def test_a_restricted_namespace_with_a_quota(call, kubectl, claim, backup):
    volumes = claim()
    viewer = pod_spec(container(volumeMounts=[{**MOUNTS[0], "readOnly": True}]), volumes=volumes)
    app = {"securityContext": {"runAsUser": 70, "runAsGroup": 70}}
    # The helper takes its user from the container that comes first. The test's own commands run as root.
    root = container(name="root", volumeMounts=MOUNTS, securityContext={"runAsUser": 0})
    writer = pod_spec(container(volumeMounts=MOUNTS), root, volumes=volumes, **app)
    default = {"kubectl.kubernetes.io/default-container": "root"}
    kubectl.start(pod(spec=writer, annotations=default), pod("viewer", {**viewer, **app}))
    kubectl.sh("solo", "cd /data; mkdir -m 700 lost+found own fixed; echo old > own/orders; ln -s /own fixed/link")
    kubectl.sh("solo", "cd /data; chown -Rh 70:70 own fixed; chmod 2775 own own/orders; chmod 555 fixed; chmod 777 .")
    kubectl.sh("solo", "cd /data; touch shared; chown 70:70 shared; chmod 666 shared")
    describe = "cd /data; ls -lRn own fixed shared | cut -c1-30; cat own/orders; ls -ldn own fixed | cut -c1-30; ls -A"
    before = kubectl.sh("viewer", describe)
    kubectl.roll_out(workload(spec=using(volumes, **app), replicas=0))
    kubectl("label", "namespace", kubectl.namespace, "pod-security.kubernetes.io/enforce=restricted")
    kubectl("create", "quota", "limits", "--hard=limits.memory=1Gi")
    eventually(lambda: kubectl.get("quota", "limits")["status"].get("used"))
    stopping = {"stop": ["deploy/web"]}
    results = call(backup(**stopping), backup(**stopping, state="restored"))
    assert (results.changed, results[0]["files"], results[0]["stopped"]) == ([True, False], 3, [])
    kubectl.sh("solo", "echo new > /data/own/orders")
    kubectl("delete", "pod", "solo")
    assert call.one(backup(**stopping, state="restored", replace=True))["changed"]
    assert kubectl.sh("viewer", describe) == before
    claim("new")
    unwritable = call.one(backup(**stopping, claim="new", state="restored", fails=True))
    assert "Permission denied" in unwritable["msg"]


def test_what_cannot_work_stops_nothing(call, kubectl, claim, web, backup, proxy):
    claim("pending", bound=False)
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    kubectl.create(workload("db", kind="StatefulSet", **retention), workload("agent", kind="DaemonSet"))
    proxy.inject("POST .*/pods", 403, math.inf)
    wrong = [
        {"claim": "none"},
        {"claim": "pending"},
        {"stop": ["deploy/web", "deploy/none"]},
        {"host": proxy.url},
        {"stop": ["deploy/web", "sts/db"]},
        {"stop": ["deploy/web", "ds/agent"]},
        {"stop": ["web"]},
        {"path": "data.zip"},
    ]
    results = call(*(backup(**{"stop": ["deploy/web"], **given}, fails=True) for given in wrong))
    assert results.reasons == [*["NotFound"] * 3, "Forbidden", *["InvalidArguments"] * 4]
    assert (any(results.changed), kubectl.get("deploy", "web")["metadata"]["generation"]) == (False, 1)
