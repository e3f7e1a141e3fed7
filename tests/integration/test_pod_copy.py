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
    kubectl.sh(name, "echo mine > '/tmp/-a b/extra'; mkdir /tmp/other")
    checked, updated, inside, again = call(
        copy(**out, check_mode=True, diff=True), copy(**out), *[copy(**{**out, "remote_path": "/tmp/other"})] * 2
    )
    assert checked["files"] == updated["files"] == ["/tmp/-a b/a b/a b", "/tmp/-a b/é/é"]
    assert (inside["dest"], again["changed"]) == ("/tmp/other/site", False)
    seen = kubectl.sh(name, "cd '/tmp/-a b'; cat extra; stat -c %a 'a b/a b'; cat é/é")
    assert seen.split() == ["mine", "600", "ê"]


def test_someone_elses_folder_is_not_taken_for_an_earlier_copy(call, kubectl, solo):
    call.write("conf/hosts", "ours")
    kubectl.sh("solo", "mkdir -p /tmp/etc /tmp/taken/hosts; cd /tmp/etc; printf them > hosts; touch passwd")
    results = call(
        copy(pod="solo", local_path="conf", remote_path="/tmp/etc"),
        copy(pod="solo", local_path="conf/", remote_path="/tmp/taken", fails=True),
        copy(pod="solo", local_path="conf/hosts", remote_path="/tmp/etc/passwd/hosts", fails=True),
        copy(pod="solo", content="text", remote_path="/tmp/etc", fails=True),
        copy(pod="solo", local_path="none", remote_path="/tmp/none", fails=True),
        copy(pod="solo", state="from_pod", local_path="none", remote_path="/tmp/none", fails=True),
    )
    assert "the copy goes to /tmp/etc/conf" in results.warnings
    assert results.reasons[1:] == ["CopyFailed", "CopyFailed", "InvalidArguments", "NotFound", "NotFound"]
    assert results.changed[1:] == [False] * 5
    assert kubectl.sh("solo", "cat /tmp/etc/hosts /tmp/etc/conf/hosts") == "themours"


def replace_tool(kubectl, name, script):
    path = f"/tools/{name}"
    kubectl.sh("debian", f"rm {path}; printf '#!/bin/sh\\n%s' {shlex.quote(script)} > {path}; chmod +x {path}")


def test_a_cut_or_garbled_copy_leaves_the_old_file(call, kubectl, debian, proxy):
    kubectl.sh("debian", "echo old > /tmp/kept")
    # It stalls so that the cut comes half way, or else garbles what it has unpacked.
    replace_tool(kubectl, "tar", '[ -e /garble ] || sleep 4; /bin/tar "$@" && echo more >> $(echo "$6"/0/*)')
    call.write("large", bytes(80 * 2**20))
    proxy.inject("tar", "cut")
    kept = {"pod": "debian", "remote_path": "/tmp/kept", "fails": True}
    cut = call.one(copy(**kept, local_path="large", host=proxy.url))
    kubectl.sh("debian", "touch /garble")
    replace_tool(kubectl, "head", "printf $$$$ | /bin/head -c 4")
    replace_tool(kubectl, "cat", '[ "$1" = /tmp/kept ] && exec head || exec /bin/cat "$@"')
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


def test_a_user_who_is_not_root_and_a_growing_log(call, kubectl):
    writer = container("while :; do echo line; done | (while read x; do echo $x; usleep 2000; done) > /tmp/log")
    kubectl.start(pod(spec=pod_spec(writer, securityContext={"runAsUser": 1000})))
    Path(call.write("tool", "text")).chmod(0o777)
    kept, masked, refused, _fetched = call(
        copy(pod="solo", local_path="tool", remote_path="/tmp/kept"),
        copy(pod="solo", local_path="tool", remote_path="/tmp/masked", no_preserve=True),
        copy(pod="solo", local_path="tool", remote_path="/bin/tool", fails=True),
        copy(pod="solo", state="from_pod", remote_path="/tmp/log", local_path="log"),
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
