"""Detect, copy and verify a server's etcd or SQLite files, and find out which token they need."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import Failure
from ..files import CHUNK
from . import system
from .layout import Layout
from .releases import Version
from .schema import Datastore, DatastoreCopy

_SQLITE_MAGIC, _BOLT_MAGIC = b"SQLite format 3\0", b"\xed\xda\x0c\xed"
_CHECKSUM_SIZE = 32
# An etcd record in protobuf: its key, the revision that created it, and its own revision.
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_BOOTSTRAP_RECORD = re.compile(rb"\n\x17/bootstrap/([0-9a-f]{12})\x10" + _VARINT + rb"\x18(" + _VARINT + rb")")
# A Node's status.nodeInfo.kubeletVersion in protobuf: the field's number, its length and its text.
_KUBELET_VERSION = re.compile(rb"\x3a([\x0b-\x1f])(v1\.\d+\.\d+(?:-rc\d+)?\+k3s\d+)")
_BOOTSTRAP_ROW = (
    "SELECT name FROM kine WHERE name > '/bootstrap/' AND name < '/bootstrap0' AND deleted = 0 ORDER BY id DESC LIMIT 1"
)


def kind_of(layout: Layout) -> Datastore | None:
    """Return the kind of datastore on the server's disk, or None. If it has both, etcd wins."""
    if os.path.exists(f"{layout.etcd}/member"):
        return "etcd"
    return "sqlite" if os.path.exists(layout.sqlite) else None


def verify(path: str, origin: str) -> DatastoreCopy:
    """Verify an etcd snapshot or a SQLite copy and describe it, or raise InvalidBackup. Messages call it `origin`."""
    with open(path, "rb") as file:
        start = file.read(len(_SQLITE_MAGIC) + len(_BOLT_MAGIC))
    kind: Datastore = "sqlite" if start.startswith(_SQLITE_MAGIC) else "etcd"
    if kind == "sqlite":
        token_hash = _verify_sqlite(path, origin)
    elif start.endswith(_BOLT_MAGIC):
        token_hash = _verify_snapshot(path, origin)
    else:
        raise Failure("InvalidBackup", f"{origin} is no archive of k3s_backup, no etcd snapshot and no SQLite file.")
    if not token_hash:
        raise Failure("InvalidBackup", f"{origin} holds no k3s cluster.")
    digest = str(system.sha256_of(path))
    return {"kind": kind, "sha256": digest, "token_hash": token_hash, "kubelet_version": _kubelet_version_in(path)}


def live_token_hash(layout: Layout) -> str | None:
    """Return the hash of the token that the server's own datastore needs, or None if it cannot be read."""
    with contextlib.suppress(OSError, Failure):
        if kind_of(layout) == "etcd":
            return _token_hash_in(f"{layout.etcd}/member/snap/db")
        # Only a running server has the write-ahead log. Without that, opening the database would create one.
        if os.path.exists(f"{layout.sqlite}-shm"):
            with _sqlite(layout.sqlite, layout.sqlite, "mode=ro") as database:
                return _token_hash_of(database)
    return None


def copy_sqlite(source: str, path: str) -> None:
    """Copy a SQLite database that may be in use. A plain file copy would lack what is still in the write-ahead log."""
    system.write(path, b"", 0o600)
    with _sqlite(source, source, "mode=ro") as database, _sqlite(path, source, "mode=rw") as copy:
        database.backup(copy)
        copy.execute("PRAGMA journal_mode=DELETE")


def copy_stopped_sqlite(source: str, path: str) -> None:
    """Copy a stopped SQLite database without opening the source, which would change its write-ahead log."""
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as scratch:
        for ending in (ending for ending in ("", "-wal") if os.path.exists(source + ending)):
            shutil.copyfile(source + ending, f"{scratch}/db{ending}")
        copy_sqlite(f"{scratch}/db", path)


def snapshot_of_stopped_etcd(source: str, path: str) -> None:
    """Write a snapshot of a stopped etcd to `path`. A snapshot is etcd's database file followed by its checksum."""
    with open(source, "rb") as file:
        system.write(path, file, 0o600)
    checksum = bytes.fromhex(str(system.sha256_of(path)))
    with open(path, "ab") as file:
        file.write(checksum)


def _verify_snapshot(path: str, origin: str) -> str | None:
    digest, remaining = hashlib.sha256(), os.path.getsize(path) - _CHECKSUM_SIZE
    with open(path, "rb") as file:
        while remaining > 0 and (chunk := file.read(min(CHUNK, remaining))):
            digest.update(chunk)
            remaining -= len(chunk)
        if file.read() != digest.digest():
            raise Failure("InvalidBackup", f"{origin} is damaged or cut short: it does not end with its checksum.")
    return _token_hash_in(path)


def _token_hash_in(path: str) -> str | None:
    """Return the token hash of the newest bootstrap record in an etcd file.

    After a rotation, the file also holds the old token's record, with a lower revision.
    """
    records = [
        (sum((digit & 0x7F) << 7 * place for place, digit in enumerate(digits)), token_hash.decode())
        for token_hash, digits in _search(path, _BOOTSTRAP_RECORD)
    ]
    return max(records)[1] if records else None


def _kubelet_version_in(path: str) -> str | None:
    """Return the newest kubelet version that a Node in the datastore has reported.

    No agent is newer than its servers, so this is the servers' version if they have Nodes.
    """
    tags = [tag.decode() for length, tag in _search(path, _KUBELET_VERSION) if length[0] == len(tag)]
    return max(map(Version.parse, tags)).tag if tags else None


def _search(path: str, pattern: re.Pattern[bytes]) -> set[tuple[bytes, bytes]]:
    found, tail = set(), b""
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK):
            found.update(pattern.findall(tail + chunk))
            tail = chunk[-64:]
    return found


def _verify_sqlite(path: str, origin: str) -> str | None:
    if os.path.isfile(log := f"{path}-wal") and os.path.getsize(log):
        raise Failure(
            "InvalidBackup", f"{origin} lacks what is in {log}. Make one file of them with sqlite3's .backup command."
        )
    with _sqlite(path, origin, "immutable=1") as database:
        if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise Failure("InvalidBackup", f"{origin} is damaged: {verdict}")
        return _token_hash_of(database)


def _token_hash_of(database: Any) -> str | None:
    row = database.execute(_BOOTSTRAP_ROW).fetchone()
    return str(row[0]).rpartition("/")[2] if row else None


@contextlib.contextmanager
def _sqlite(path: str, origin: str, mode: str) -> Iterator[Any]:
    try:
        import sqlite3
    except ImportError:
        raise Failure("MissingLibrary", "This Python lacks its module sqlite3. Install the whole of python3.") from None
    try:
        with contextlib.closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise Failure("InvalidBackup", f"SQLite cannot read or copy {origin}: {error}.") from None
