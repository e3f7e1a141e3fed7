"""A volume's scripts, run by this machine's own shell and GNU tools. The lab's tests run them with busybox."""

import os
import shutil
import subprocess
import sys

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.volumes.archive import read_listing
from plugins.module_utils.volumes.listing import OLD, TOP, differences
from plugins.module_utils.volumes.mounted import MountedVolume

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs GNU's tools.")


class LocalShell:
    debug = None

    def run(self, argv, stdin, stdout, stderr, _timeout):
        given = b"".join(iter(lambda: stdin.read(65536), b""))
        done = subprocess.run(argv, input=given, capture_output=True, check=False)
        stdout.write(done.stdout)
        stderr.write(done.stderr)
        return done.returncode


def volume_of(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    return MountedVolume(LocalShell(), str(folder), "the claim", 60)


@pytest.fixture
def restoring(tmp_path):
    """A volume with old data and the unpacked archive of another, and the listings of both."""
    source = volume_of(tmp_path / "source", {"new\nline": "1", "back\\slash": "2", "-rf/.hidden": "3", "both": "new"})
    (tmp_path / "source/link").symlink_to("/nowhere\n")
    os.link(tmp_path / "source/both", tmp_path / "source/hard")
    path, new = str(tmp_path / "data.tgz"), source.listing()
    assert source.pack(new, path, is_compressed=True, origin="here") == ""
    assert differences(new, read_listing(path)) == []
    volume = volume_of(tmp_path / "volume", {"old/file": "old", "both": "old", "lost+found/1": "kept"})
    old = volume.listing()
    volume.unpack(path, read_listing(path))
    return volume, old, new


def failing_moves(tmp_path, monkeypatch, pattern):
    """mv then moves one file and fails, when it is called in a folder that matches."""
    shim, real = tmp_path / "mv", shutil.which("mv")
    shim.write_text(
        f'#!/bin/sh\nfor to; do :; done\ncase $PWD in {pattern}) {real} "$1" "$to"; exit 1;; esac\n{real} "$@"'
    )
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_the_data_is_exchanged(restoring, tmp_path):
    volume, _old, new = restoring
    with pytest.raises(Failure, match="other data meanwhile"):
        volume.exchange(new[TOP], may_replace=False)
    volume.exchange(new[TOP], may_replace=True)
    assert (volume.remove_leftovers(), volume.remove_leftovers()) == (True, False)
    assert differences(volume.listing(), new) == []
    assert set(os.listdir(tmp_path / "volume")) == {*os.listdir(tmp_path / "source"), "lost+found"}
    assert (tmp_path / "volume/hard").samefile(tmp_path / "volume/both")


def test_the_old_data_comes_back_when_a_rename_fails(restoring, tmp_path, monkeypatch):
    volume, old, new = restoring
    failing_moves(tmp_path, monkeypatch, "*.new")
    with pytest.raises(Failure):
        volume.exchange(new[TOP], may_replace=True)
    volume.check_no_interrupted_restore()
    assert differences(volume.listing(), old) == []


def test_an_exchange_that_can_go_neither_way_keeps_everything(restoring, tmp_path, monkeypatch):
    volume, _old, new = restoring
    failing_moves(tmp_path, monkeypatch, "*.new|*.old")
    with pytest.raises(Failure, match=OLD) as raised:
        volume.exchange(new[TOP], may_replace=True)
    assert (raised.value.reason, volume.remove_leftovers()) == ("Conflict", False)
    assert [path.read_text() for path in (tmp_path / "volume").rglob("old/file")] == ["old"]
