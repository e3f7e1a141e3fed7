"""The files that a restore takes, whole and damaged."""

import contextlib
import hashlib
import io
import json
import sqlite3
import tarfile
import zipfile

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.files import CHUNK
from plugins.module_utils.k3s import archive, datastore
from plugins.module_utils.k3s.tokens import hash_of


def snapshot(*records, padding=0):
    """Each record is a token and its revision as a varint."""
    parts = [b"\n\x17/bootstrap/" + hash_of(token).encode() + b"\x10\x02\x18" + revision for token, revision in records]
    content = (bytes(16) + b"\xed\xda\x0c\xed").ljust(padding, b"\0") + b"".join(parts)
    return content + hashlib.sha256(content).digest()


WHOLE = snapshot(("new", b"\x02"))


def packed(content=WHOLE, token="new", prefix="", **changes):
    """An archive of format 1, as the manual describes it."""
    record = {"format": 1, "created": "2027-01-01T00:00:00Z", "version": "v1.33.1+k3s1", "datastore": "etcd"}
    record.update({"sha256": hashlib.sha256(WHOLE).hexdigest(), "server": "s1", "options": {}, **changes})
    files = {"backup.json": json.dumps(record).encode(), "token": f"{token}\r\n".encode(), "etcd.snapshot": content}
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as tar:
        for name, data in files.items():
            (entry := tarfile.TarInfo(prefix + name)).size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def zipped(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as opened:
        for number, content in enumerate(contents):
            opened.writestr(str(number), content)
    return file.getvalue()


def read(tmp_path, content, name="backup"):
    (tmp_path / name).write_bytes(content)
    return archive.read(str(tmp_path / name), name, str(tmp_path / "copy"))


@pytest.mark.parametrize(
    ("content", "name", "version"),
    [
        (packed(), "renamed", "v1.33.1+k3s1"),
        (packed(prefix="./"), "packed again", "v1.33.1+k3s1"),
        (WHOLE, "etcd-snapshot-s1-1", None),
        (zipped(WHOLE), "windlass-v1.32.5-rc1-k3s2-s1-1.zip", "v1.32.5-rc1+k3s2"),
        (snapshot(("old", b"\x7f"), ("new", b"\x80\x01"), ("old", b"\x03")), "rotated", None),
        (snapshot(("new", b"\x02"), padding=CHUNK - 9), "across two reads", None),
    ],
    ids=range(6),
)
def test_a_whole_backup_tells_its_token_and_version(tmp_path, content, name, version):
    found = read(tmp_path, content, name)
    assert (found["copy"]["token_hash"], found["version"]) == (hash_of("new"), version)


def test_a_snapshot_tells_the_newest_version_of_its_nodes(tmp_path):
    content = WHOLE[:-32] + b':\x0cv1.32.9+k3s1B:\x0dv1.32.10+k3s1B"plan":"v1.33.1+k3s1"'
    assert read(tmp_path, content + hashlib.sha256(content).digest())["copy"]["kubelet_version"] == "v1.32.10+k3s1"


DAMAGED = {
    "is no archive of k3s_backup, no etcd snapshot": b"",
    "does not end with its checksum": WHOLE[:-1],
    "holds no k3s cluster": snapshot(),
    "is damaged or cut short: Compressed": packed()[:-4],
    "is damaged or cut short: File is not a zip": zipped(WHOLE)[:-4],
    "holds 2 files": zipped(WHOLE, WHOLE),
    "does not fit its checksum": packed(snapshot(("new", b"\x03"))),
    "or its token": packed(token="another"),
    "has format 2": packed(format=2),
    "Unpack it": packed(prefix="db/"),
    "SQLite cannot read": b"SQLite format 3\0" + bytes(100),
}


@pytest.mark.parametrize("error", DAMAGED)
def test_a_damaged_backup_is_refused(tmp_path, error):
    with pytest.raises(Failure, match=error):
        read(tmp_path, DAMAGED[error])


def test_sqlite_is_copied_with_its_log_and_refused_without_it(tmp_path):
    live, copy = str(tmp_path / "a #?%.db"), str(tmp_path / "copy.db")
    with contextlib.closing(sqlite3.connect(live, isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode=WAL; CREATE TABLE kine (id INTEGER PRIMARY KEY, name, deleted)")
        rows = [("old", 0), ("new", 0), ("old", 1)]
        writer.executemany("INSERT INTO kine VALUES (NULL, ?, ?)", [(f"/bootstrap/{hash_of(t)}", d) for t, d in rows])
        with pytest.raises(Failure, match="lacks what is in"):
            datastore.verify(live, live)
        datastore.copy_sqlite(live, copy)
    assert datastore.verify(copy, copy)["token_hash"] == hash_of("new")
    assert sorted(path.name for path in tmp_path.glob("copy*")) == ["copy.db"]
