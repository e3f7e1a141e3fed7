import os
import random
import shlex
import sys
from pathlib import Path

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, pod, pod_spec
from tests.integration.support.playbook import action

pytestmark = pytest.mark.pods
copy = action("pod_copy")
ODD_NAMES = ["-rf", "a b", "it's", "$(touch x)", "`x`;", "new\nline", "back\\slash", "*", "é", ".hidden", "x" * 200]


def tree(folder):
    """What a copy must keep of each path."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else (path.stat().st_mode, path.is_file() and path.read_bytes())
        )
        for path in folder.rglob("*")
    }


@pytest.mark.main
def test_a_file_and_text_go_both_ways_once(play_locally, kubectl, solo):
    source = Path(play_locally.write("files/tool", random.Random(1).randbytes(200_000)))
    source.chmod(0o750)
    out, fetched = {"pod": "solo", "local_path": "tool"}, play_locally.folder / "new/folder"
    back = {"pod": "solo", "state": "from_pod", "remote_path": "/tmp/bin/tool", "local_path": f"{fetched}/"}
    results = play_locally(
        copy(**out, remote_path="/tmp/predicted", check_mode=True),
        copy(**out, remote_path="/tmp/bin/tool"),
        action("k8s_cp")(**out, remote_path="/tmp/bin"),
        copy(**back),
        copy(**back),
        copy(pod="solo", content="", remote_path="/tmp/empty"),
        copy(pod="solo", content="new\n", remote_path="/tmp/bin/tool"),
        copy(pod="solo", content="new\n", remote_path="/tmp/bin/tool"),
    )
    assert results.changed == [True, True, False, True, False, True, True, False]
    assert (results[1]["files"], results[2]["dest"]) == (["/tmp/bin", "/tmp/bin/tool"], "/tmp/bin/tool")
    assert tree(fetched) == tree(source.parent)
    seen = kubectl.sh("solo", "cd /tmp; ls -A . bin; cat bin/tool; stat -c %a bin/tool empty")
    assert seen.split() == [".:", "bin", "empty", "bin:", "tool", "new", "750", "600"]


@pytest.mark.parametrize("name", ["solo", "debian"])
def test_a_folder_keeps_odd_names_modes_and_links(request, call, kubectl, name):
    request.getfixturevalue(name)
    site = call.folder / "site"
    for odd in [*ODD_NAMES, os.fsdecode(b"latin-\xe9")]:
        call.write(f"site/{odd}/{odd}", os.fsencode(odd))
    (site / "empty").mkdir(0o700)
    (site / "link").symlink_to("a b/a b")
    (site / "*/*").chmod(0o711)
    out = {"pod": name, "local_path": "site", "remote_path": "/tmp/-a b"}
    back = {"pod": name, "state": "from_pod", "remote_path": "/tmp/-a b", "local_path": "back"}
    assert call(*(copy(**way) for way in (out, out, back, back))).changed == [True, False, True, False]
    assert tree(call.folder / "back") == tree(site)

    (site / "é/é").write_text("ê")
    (site / "a b/a b").chmod(0o600)
    kubectl.sh(name, "echo mine > '/tmp/-a b/extra'")
    out["local_path"] = "site/"
    checked, updated, inside, again = call(
        copy(**out, check_mode=True, diff=True),
        copy(**out),
        *[copy(pod=name, local_path="site", remote_path="/tmp/other/")] * 2,
    )
    assert checked["files"] == updated["files"] == ["/tmp/-a b/a b/a b", "/tmp/-a b/é/é"]
    assert (inside["dest"], again["changed"]) == ("/tmp/other/site", False)
    seen = kubectl.sh(name, "cd '/tmp/-a b'; cat extra; stat -c %a 'a b/a b'; cat é/é")
    assert seen.split() == ["mine", "600", "ê"]


def test_someone_elses_folder_is_not_taken_for_an_earlier_copy(call, kubectl, solo):
    call.write("conf/hosts", "ours")
    kubectl.sh("solo", "mkdir -p /tmp/etc /tmp/taken/hosts; cd /tmp/etc; printf them > hosts; touch passwd")
    results = call(
        copy(pod="solo", local_path="conf", remote_path="/tmp/etc", fails=True),
        copy(pod="solo", local_path="conf/", remote_path="/tmp/taken", fails=True),
        copy(pod="solo", local_path="conf/hosts", remote_path="/tmp/etc/passwd/hosts", fails=True),
        copy(pod="solo", content="text", remote_path="/tmp/etc", fails=True),
        copy(pod="solo", local_path="none", remote_path="/tmp/none", fails=True),
        copy(pod="solo", state="from_pod", local_path="none", remote_path="/tmp/none", fails=True),
        copy(pod="solo", content="text", remote_path="/tmp/new/", fails=True),
        copy(pod="solo", local_path="conf/hosts/", remote_path="/tmp/new", fails=True),
    )
    assert results.reasons == [
        "AmbiguousDestination",
        *["CopyFailed"] * 2,
        "InvalidArguments",
        *["NotFound"] * 2,
        *["InvalidArguments"] * 2,
    ]
    assert results.changed == [False] * 8
    assert "could overwrite /tmp/etc/hosts" in results[0]["msg"]
    assert f"local_path: {call.folder}/conf/ to copy the folder's content into /tmp/etc\n" in results[0]["msg"]
    assert results[0]["msg"].endswith("remote_path: /tmp/etc/ to copy the folder to /tmp/etc/conf")
    assert kubectl.sh("solo", "cd /tmp/etc; ls; cat hosts") == "hosts\npasswd\nthem"


def test_a_volume_is_restored_by_the_paths_that_saved_it(call, kubectl):
    volume = [{"name": "data", "mountPath": "/data"}]
    setup = container("mkdir -m 700 /data/lost+found", "setup", volumeMounts=volume)
    app = container(volumeMounts=volume, securityContext={"runAsUser": 1000})
    kubectl.start(pod(spec=pod_spec(app, initContainers=[setup], volumes=[{"name": "data", "emptyDir": {}}])))
    kubectl.sh("solo", "cd /data; mkdir logs; echo rows > db; echo line > logs/1")
    paths = {"pod": "solo", "remote_path": "/data", "local_path": "backup"}
    assert call(*[copy(**paths, state="from_pod")] * 2, copy(**paths)).changed == [True, False, False]
    kubectl.sh("solo", "cd /data; rm -r db logs")
    assert call(*[copy(**paths)] * 2).changed == [True, False]
    assert kubectl.sh("solo", "cd /data; ls; cat db logs/1").split() == ["db", "logs", "lost+found", "rows", "line"]


def test_the_same_paths_restore_a_damaged_file_whatever_their_slashes(call, kubectl, solo):
    kubectl.sh("solo", "mkdir -m 777 /tmp/data; echo rows > /tmp/data/db")
    call.write("shared/other.sql", "not from the pod")
    (call.folder / "private/data").mkdir(0o700, parents=True)
    pairs = [("", "a"), ("", "b/"), ("/", "c"), ("/", "d/"), ("", "shared"), ("", "private/"), ("/db", "e/")]
    for ending, local in pairs:
        paths = {"pod": "solo", "remote_path": f"/tmp/data{ending}", "local_path": local}
        fetched = call(copy(**paths, state="from_pod"))
        assert ("The copy is shared/data" in fetched.warnings) == (local == "shared")
        kubectl.sh("solo", "echo damaged > /tmp/data/db; touch /tmp/data/pid")
        assert call(*[copy(**paths)] * 2).changed == [True, False]
        assert kubectl.sh("solo", "cd /tmp/data; rm pid; ls; cat db") == "db\nrows\n"
    assert (call.folder / "private/data").stat().st_mode & 0o777 == 0o700


def test_a_restore_keeps_owners_and_a_volumes_group(call, kubectl, solo):
    kubectl.sh("solo", "mkdir -p /tmp/v/old /tmp/v/lost; cd /tmp/v; touch old/a lost/b; chown -R 999:2000 .")
    kubectl.sh("solo", "cd /tmp/v; chmod 2750 . old lost; chmod 400 old/a")
    listing = "cd /tmp/v; stat -c '%n %a %u:%g' * */*"
    before, paths = kubectl.sh("solo", listing), {"pod": "solo", "remote_path": "/tmp/v", "local_path": "backups/"}
    assert call(copy(**paths, state="from_pod"), copy(**paths)).changed == [True, False]
    os.removexattr(call.folder / "backups/v", "user.windlass.remote_path")
    assert "which makes a /tmp/v/v" in call(copy(**paths, check_mode=True)).warnings
    assert not call.one(copy(**paths, state="from_pod"))["changed"]
    kubectl.sh("solo", "cd /tmp/v; rm -r lost; echo damaged > old/a")
    call(copy(**{**paths, "remote_path": "/tmp/v/"}))
    assert kubectl.sh("solo", listing) == before


def test_a_destination_that_is_a_link_is_written_through(call, kubectl, solo):
    real = Path(call.write("store/2", "old"))
    (call.folder / "latest").symlink_to("store/2")
    call.write("conf/app.ini", "from the folder")
    kubectl.sh("solo", "cd /tmp; mkdir conf real; touch real/a real/b; ln -s real/a a; ln -s /tmp/real/b conf/app.ini")
    tasks = [
        copy(pod="solo", content="new", remote_path="/tmp/a"),
        copy(pod="solo", local_path="conf", remote_path="/tmp/"),
        copy(pod="solo", state="from_pod", remote_path="/tmp/a", local_path="latest"),
    ]
    assert call(*tasks, *tasks).changed == [True] * 3 + [False] * 3
    seen = kubectl.sh("solo", "cd /tmp; readlink a; readlink conf/app.ini; cat real/a real/b")
    assert (seen, real.read_text()) == ("real/a\n/tmp/real/b\nnewfrom the folder", "new")
    assert (call.folder / "latest").is_symlink()


def test_files_that_change_after_they_were_listed_arrive_whole(call, kubectl, solo, proxy):
    kubectl.sh("solo", "mkdir /tmp/d; cd /tmp/d; echo '[1]' > a; echo '[1,2,3]' > b; echo last > c")
    # One grows by as much as the other shrinks, so their sizes still add up.
    rename = "cd /tmp/d; echo '[1,2,3]' > ../new; mv ../new a; echo '[9]' > ../new; mv ../new b"
    proxy.inject("command=-s&command=[0-9a-f]{32}", lambda: kubectl.sh("solo", rename))
    back = {"pod": "solo", "state": "from_pod", "host": proxy.url}
    results = call(
        copy(**back, remote_path="/tmp/d", local_path="d"),
        *[copy(**back, remote_path="/proc/version", local_path="version")] * 2,
    )
    assert [(call.folder / "d" / name).read_text() for name in "abc"] == ["[1,2,3]\n", "[9]\n", "last\n"]
    assert (call.folder / "version").read_text() == kubectl.sh("solo", "cat /proc/version")
    assert results.changed == [True, True, False]

    source = Path(call.write("state", "[1]"))
    proxy.inject("tar", lambda: Path(call.write("next", "[1,2]")).replace(source))
    refused = call.one(copy(pod="solo", local_path="state", remote_path="/tmp/state", host=proxy.url, fails=True))
    assert ("changed while it was read" in refused["msg"], refused["changed"]) == (True, False)


def test_a_dump_that_is_being_written_does_not_replace_the_last_one(call, kubectl, debian):
    kubectl.sh("debian", "echo rows > /tmp/dump")
    # More arrives after the file was sent, and before its checksum is taken.
    replace_tool(kubectl, "cat", '/bin/cat "$@"; if [ "$1" = /tmp/dump ]; then echo more >> $1; touch /sent; fi')
    replace_tool(kubectl, "md5sum", 'until [ -e /sent ]; do sleep 0.1; done; exec /bin/md5sum "$@"')
    last = Path(call.write("dump", "yesterday's"))
    result = call.one(copy(pod="debian", state="from_pod", remote_path="/tmp/dump", local_path="dump", fails=True))
    assert ("still being written" in result["msg"], result["changed"], last.read_text()) == (True, False, "yesterday's")


def test_a_file_that_is_rewritten_in_place_is_not_taken_for_a_growing_log(call, kubectl, debian):
    kubectl.sh("debian", "echo 1234 > /tmp/state")
    # Each reading finds only the beginning, and the file is whole again afterwards.
    half = 'case $1 in /tmp/state) printf 12 > $1; /bin/cat "$@"; echo 34 >> $1;; *) exec /bin/cat "$@";; esac'
    replace_tool(kubectl, "cat", half)
    replace_tool(kubectl, "md5sum", 'test $# = 0 || sleep 0.5; exec /bin/md5sum "$@"')
    result = call.one(copy(pod="debian", state="from_pod", remote_path="/tmp/state", local_path="state", fails=True))
    assert ("changed each time" in result["msg"], (call.folder / "state").exists()) == (True, False)


def test_the_next_copy_removes_what_a_killed_one_left_in_the_pod(call, kubectl, solo, debian):
    run = ".windlass-0123456789ab"
    left = [run, f"{run}_app_gone", f"{run}_app_solo", f"{run}_app_solo.new"]
    kept = [".windlass-ba9876543210_app_solo", f"{run}_app_debian", ".windlass-settings"]
    kubectl.sh("solo", f"mkdir /tmp/d; cd /tmp/d; mkdir {' '.join(left + kept)}; touch {run}/half")
    kubectl.sh("solo", f"sh -c 'sleep 1000; :' /tmp/d/{kept[0]} >/dev/null 2>&1 &")
    fetched = call.one(copy(pod="solo", state="from_pod", remote_path="/tmp/d", local_path="d"))
    assert fetched["files"] == ["d", "d/.windlass-settings"]
    out = {"pod": "solo", "local_path": "d", "remote_path": "/tmp/d"}
    assert call(copy(**out, check_mode=True), copy(**out), copy(**out)).changed == [True, True, False]
    assert sorted(kubectl.sh("solo", "ls -A /tmp/d").split()) == sorted(kept)


def replace_tool(kubectl, name, script):
    path = f"/tools/{name}"
    kubectl.sh("debian", f"rm {path}; printf '#!/bin/sh\\n%s' {shlex.quote(script)} > {path}; chmod +x {path}")


def test_a_file_that_is_checked_as_it_arrives_is_verified_too(call, kubectl, debian):
    content = random.Random(1).randbytes(2**20) * 64
    call.write("folder/large", content)
    call.write("folder/small", "beside it")
    whole = copy(pod="debian", local_path="folder/", remote_path="/tmp/folder")
    replace_tool(kubectl, "md5sum", 'echo >> /sums; exec /bin/md5sum "$@"')
    assert call(whole, whole).changed == [True, False]
    assert kubectl.sh("debian", "wc -l < /sums; rm -r /tmp/folder /tools/sleep") == "2\n"
    assert call(whole, whole).changed == [True, False]
    kubectl.sh("debian", "rm -r /tmp/folder; ln -s /bin/sleep /tools")
    replace_tool(kubectl, "tar", '/bin/tar "$@" && echo more >> "$6"/0/large')
    assert "what arrived is not what was sent" in call.one({**whole, "ignore_errors": True})["msg"]
    assert kubectl.sh("debian", "ls -A /tmp") == ""


def test_a_cut_or_garbled_copy_leaves_the_old_file(call, kubectl, debian, proxy):
    kubectl.sh("debian", "echo old > /tmp/kept")
    # It stalls so that the cut comes half way, or else garbles what it has unpacked.
    replace_tool(kubectl, "tar", '[ -e /garble ] || sleep 4; /bin/tar "$@" && echo more >> $(echo "$6"/0/*)')
    call.write("large", bytes(80 * 2**20))
    proxy.inject("tar", "cut")
    kept = {"pod": "debian", "remote_path": "/tmp/kept", "fails": True}
    cut = call.one(copy(**kept, local_path="large", host=proxy.url))
    kubectl.sh("debian", "touch /garble")
    replace_tool(kubectl, "cat", '[ "$1" = /tmp/kept ] && printf bad && shift; exec /bin/cat "$@"')
    local = Path(call.write("fetched/kept", "my own"))
    garbled = call(copy(**kept, content="new"), copy(**kept, state="from_pod", local_path=str(local)))
    assert (cut["reason"], cut["changed"]) == ("StreamLost", False)
    assert (garbled.reasons, garbled.changed) == (["CopyFailed"] * 2, [False] * 2)
    assert "what arrived is not what was sent" in garbled[0]["msg"]
    assert eventually(lambda: kubectl.sh("debian", "ls -A /tmp; /bin/cat /tmp/kept") == "kept\nold\n")
    assert [file.read_text() for file in local.parent.iterdir()] == ["my own"]


def test_a_pod_cannot_write_outside_the_destination(call, kubectl, debian):
    outside, fetched = call.folder / "outside", call.folder / "fetched"
    outside.mkdir()
    fetched.mkdir()
    (fetched / "planted").symlink_to(outside)
    kubectl.sh(
        "debian",
        f"cd /tmp; mkdir -p a b/planted; ln -s {outside} a/absolute; ln -s ../outside a/up; ln -s . a/here;"
        "ln -s here/.. a/chained; mkfifo a/pipe; touch a/setuid b/planted/file; chmod 4755 a/setuid",
    )
    back = {"pod": "debian", "state": "from_pod", "local_path": "fetched"}
    results = call(copy(**back, remote_path="/tmp/a/"), copy(**back, remote_path="/tmp/b/", fails=True))
    assert "absolute, chained, pipe, up" in results.warnings
    assert "planted on the host that runs this task is a link" in results[1]["msg"]
    assert tree(fetched) == {"planted": str(outside), "here": ".", "setuid": (0o100755, b"")}
    # A link's target is printed in the midst of the listing, so this one adds names to it.
    replace_tool(kubectl, "readlink", r"printf 'x\000/tmp/a/../outside/file\000'")
    assert "'../outside/file'" in call.one(copy(**back, remote_path="/tmp/a/", fails=True))["msg"]
    assert tree(outside) == {}


def test_an_image_without_the_tools_is_told_which(call, kubectl, debian, solo):
    kubectl.sh("debian", "rm /tools/tar /tools/mv")
    kubectl.sh("solo", "rm /bin/sh")
    results = call(*(copy(pod=name, content="text", remote_path="/tmp/f", fails=True) for name in ("debian", "solo")))
    assert results.reasons == ["MissingProgram"] * 2
    assert ("needs tar, mv, which" in results[0]["msg"], "needs /bin/sh, which" in results[1]["msg"]) == (True, True)
    assert all("set debug_image" in result["msg"] for result in results)


def test_a_user_who_is_not_root_and_a_growing_log(call, kubectl):
    writer = container("while :; do echo line; done | (while read x; do echo $x; usleep 2000; done) > /tmp/log")
    kubectl.start(pod(spec=pod_spec(writer, securityContext={"runAsUser": 1000})))
    Path(call.write("tool", "text")).chmod(0o777)
    kept, masked, refused, _fetched = call(
        copy(pod="solo", local_path="tool", remote_path="/tmp/kept"),
        copy(pod="solo", local_path="tool", remote_path="/tmp/masked", no_preserve=True),
        copy(pod="solo", local_path="tool", remote_path="/bin/tool", fails=True),
        copy(pod="solo", state="from_pod", remote_path="/tmp/log", local_path="log", allow_growing=True),
    )
    assert kubectl.sh("solo", f"stat -c %a:%u {kept['dest']} {masked['dest']}").split() == ["777:1000", "755:1000"]
    assert ("Permission denied" in refused["msg"], refused["changed"]) == (True, False)
    assert set((call.folder / "log").read_text().split()) == {"line"}


def test_a_large_file_is_streamed(play_in_worker, solo):
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    report += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    with open(play_in_worker.folder / "large", "wb") as file:
        file.truncate(150 * 2**20)
    results = play_in_worker(
        copy(pod="solo", local_path="large", remote_path="/tmp/large"),
        copy(pod="solo", state="from_pod", remote_path="/tmp/large", local_path="back"),
        wrapper=[sys.executable, "-c", report],
    )
    assert (play_in_worker.folder / "back").stat().st_size == 150 * 2**20
    assert int(results.stdout.split()[-1]) < 150
