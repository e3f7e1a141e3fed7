"""Write and verify backups: an archive of k3s_backup, or a bare datastore.

docs/k3s-recovery.md describes the archive's format.
"""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import tarfile
import time
import zipfile
import zlib
from typing import IO, BinaryIO, cast

from ..errors import Failure
from ..files import CHUNK
from . import datastore, system
from .releases import Version
from .schema import ArchiveRecord, Backup
from .tokens import hash_of

FORMAT = 1
RECORD, TOKEN = "backup.json", "token"
DATASTORES = {"etcd": "etcd.snapshot", "sqlite": "state.db"}
_ETCD_FILE = "etcd/member/snap/db"
# The role puts the version into the names of the snapshots that it takes.
_VERSION_IN_NAME = re.compile(r"windlass-(v\d+\.\d+\.\d+(?:-rc\.?\d+)?-k3s\d+)-")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def write(file: BinaryIO, record: ArchiveRecord, token: str, copy: str, files: dict[str, bytes]) -> None:
    """Write a gzipped tar archive with the record, the token, the datastore file at the path `copy`, and `files`.

    `files` maps a name in the archive to its content.
    """
    small = {RECORD: json.dumps({"format": FORMAT, **record}, indent=2).encode(), TOKEN: f"{token}\n".encode(), **files}
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as archive, open(copy, "rb") as large:
        contents: dict[str, IO[bytes]] = {name: io.BytesIO(content) for name, content in small.items()}
        for name, content in {**contents, DATASTORES[record["datastore"]]: large}.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = content.seek(0, os.SEEK_END), 0o600, int(time.time())
            content.seek(0)
            archive.addfile(entry, content)


def read(path: str, origin: str, copy: str) -> Backup:
    """Verify the archive, snapshot, SQLite file or datastore folder at `path`, and describe it.

    Messages call it `origin`. If the datastore is packed or in a folder, it is written to the path `copy`.
    """
    if holds_datastore(path):
        return _read_folder(path, origin, copy)
    if not os.path.isfile(path):
        raise Failure("MissingFile", f"{origin} {'holds no datastore' if os.path.isdir(path) else 'is missing'}.")
    with open(path, "rb") as file:
        start = file.read(2)
    try:
        if start == b"\x1f\x8b":
            return _read_archive(path, origin, copy)
        if start == b"PK":
            _unzip(path, origin, copy)
    except _DAMAGE as error:
        raise Failure("InvalidBackup", f"{origin} is damaged or cut short: {error}.") from None
    named = _VERSION_IN_NAME.match(os.path.basename(origin))
    found = datastore.verify(copy if start == b"PK" else path, origin)
    return {"copy": found, "version": Version.parse(named[1]).tag if named else None, "token": None, "record": None}


def holds_datastore(folder: str) -> bool:
    """Return whether a folder holds a datastore, laid out like server/db or the data that a restore moved aside."""
    return any(os.path.isfile(f"{folder}/{name}") for name in (_ETCD_FILE, DATASTORES["sqlite"]))


def _read_folder(folder: str, origin: str, copy: str) -> Backup:
    if os.path.isfile(f"{folder}/{_ETCD_FILE}"):
        datastore.snapshot_of_stopped_etcd(f"{folder}/{_ETCD_FILE}", copy)
    else:
        datastore.copy_stopped_sqlite(f"{folder}/{DATASTORES['sqlite']}", copy)
    found, token = datastore.verify(copy, origin), system.read_text(f"{folder}/{TOKEN}")
    return {
        "copy": found,
        "version": None,
        "token": token if hash_of(token) == found["token_hash"] else None,
        "record": None,
    }


def _read_archive(path: str, origin: str, copy: str) -> Backup:
    texts, has_datastore = {}, False
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            name, content = os.path.normpath(entry.name), archive.extractfile(entry) if entry.isfile() else None
            if content and name in (RECORD, TOKEN):
                texts[name] = content.read(CHUNK).decode(errors="replace").strip()
            elif content and name in DATASTORES.values():
                system.write(copy, cast(BinaryIO, content), 0o600)
                has_datastore = True
        # gzip compares its checksum only at the end.
        while stream.read(CHUNK):
            pass
    if not has_datastore or len(texts) < 2:
        raise Failure(
            "InvalidBackup", f"{origin} is no archive of k3s_backup. Unpack it, and name the datastore's file."
        )
    record, found = _record(texts[RECORD], origin), datastore.verify(copy, origin)
    if (found["sha256"], found["token_hash"]) != (record["sha256"], hash_of(texts[TOKEN])):
        raise Failure("InvalidBackup", f"{origin} is damaged: its datastore does not fit its checksum or its token.")
    return {"copy": found, "version": record["version"], "token": texts[TOKEN], "record": record}


def _record(text: str, origin: str) -> ArchiveRecord:
    try:
        stored = json.loads(text)
        if (found := stored["format"]) != FORMAT:
            raise Failure("UnknownFormat", f"{origin} has format {found}, from a newer windlass.cluster. Use that one.")
        return cast(ArchiveRecord, {key: stored[key] for key in ArchiveRecord.__annotations__})
    except (ValueError, KeyError, TypeError):
        raise Failure("InvalidBackup", f"{origin} is damaged: its {RECORD} cannot be read.") from None


def _unzip(path: str, origin: str, copy: str) -> None:
    """Unpack a zipped snapshot to `copy`. Some k3s versions cannot restore their own compressed snapshots."""
    with zipfile.ZipFile(path) as archive:
        if len(names := archive.namelist()) != 1:
            raise Failure("InvalidBackup", f"{origin} holds {len(names)} files, and a compressed snapshot holds one.")
        with archive.open(names[0]) as content:
            system.write(copy, cast(BinaryIO, content), 0o600)
