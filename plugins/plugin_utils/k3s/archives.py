"""Manage the archives on the controller: create one from a server's snapshot, list them, and find the outdated ones."""

from __future__ import annotations

import base64
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils import locks
from ...module_utils.errors import Failure
from ...module_utils.k3s import archive
from ...module_utils.k3s.schema import ArchiveRecord, ReadRequest
from ...module_utils.k3s.tokens import hash_of
from .backup import ArchivePlan, decoded_files

# Runs a step of `_k3s_host` on the server, or raises a Failure.
OnServer = Callable[[str, Mapping[str, object]], Mapping[str, Any]]
CAUTION = "It gives full access to the cluster. The files in volumes are not in it."
_TIME = "%Y%m%dT%H%M%SZ"
OLD_TOKEN = "-old-token"


def make(plan: ArchivePlan, on_server: OnServer) -> Path:
    """Fetch a snapshot from a server, pack it into an archive, and return the archive's path.

    The file gets its final name only after it has been read back and verified.
    """
    folder = Path(plan["folder"])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    scratch = folder / f".{plan['stem']}.draft"
    try:
        with locks.locked(folder / f".{plan['stem']}.lock", plan["snapshot"]["timeout"], temporary=True):
            # A killed run may have left the folder behind.
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(mode=0o700)
            try:
                _fetch(plan, on_server, scratch / "fetched")
                draft = _pack(plan, scratch)
                while (
                    path := folder / f"{plan['stem']}-{time.strftime(_TIME, time.gmtime())}{plan['mark']}.tar.gz"
                ).exists():
                    time.sleep(0.2)
                return draft.rename(path)
            finally:
                shutil.rmtree(scratch)
    except TimeoutError:
        raise Failure("Timeout", f"Another backup of this cluster is still writing into {folder}.") from None


def outdated(plan: ArchivePlan, new: Path | None) -> list[Path]:
    """Return this cluster's archives beyond the number to keep.

    The new archive counts as the first one kept, even if `new` is None because it is not written yet.
    """
    others = [path for path in list_archives(plan["folder"], plan["stem"]) if path != new]
    return others[plan["keep"] - 1 :] if plan["keep"] else []


def list_archives(folder: str, stem: str | None = None) -> list[Path]:
    """Return the archives in a folder, newest first.

    With a `stem`, return only that cluster's archives that may be pruned.
    """
    start, mark = (re.escape(stem), "") if stem else (".+", f"(?:{OLD_TOKEN})?")
    pattern = rf"{start}-(\d{{8}}T\d{{6}}Z){mark}\.tar\.gz"
    names = os.listdir(folder) if os.path.isdir(folder) else []
    times = {Path(folder, name): found[1] for name in names if (found := re.fullmatch(pattern, name))}
    return sorted(times, key=times.__getitem__, reverse=True)


def _fetch(plan: ArchivePlan, on_server: OnServer, target: Path) -> None:
    path = on_server("take_snapshot", plan["snapshot"])["path"]
    try:
        with target.open("wb") as file:
            part: Mapping[str, Any] = {"is_last": False}
            while not part["is_last"]:
                part = on_server("read", ReadRequest(path=path, offset=file.tell()))
                file.write(zlib.decompress(base64.b64decode(part["content"])))
    finally:
        on_server("prune_snapshots", {**plan["snapshot"], "path": path})


def _pack(plan: ArchivePlan, scratch: Path) -> Path:
    fetched, copy, draft = (scratch / name for name in ("fetched", "copy", "archive"))
    server = plan["snapshot"]["host"]
    found = archive.read(str(fetched), f"The snapshot of {server}", str(copy))["copy"]
    token = next((token for token in plan["tokens"] if hash_of(token) == found["token_hash"]), None)
    if not token:
        raise Failure("InvalidBackup", f"No server has the token that the snapshot of {server} needs.")
    record = ArchiveRecord(
        created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        version=plan["version"],
        datastore=found["kind"],
        sha256=found["sha256"],
        server=server,
        options=plan["options"],
    )
    if copy.exists():
        copy.replace(fetched)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        archive.write(file, record, token, str(fetched), decoded_files(plan))
        file.flush()
        os.fsync(file.fileno())
    fetched.unlink()
    archive.read(str(draft), "The new archive", str(copy))
    return draft
