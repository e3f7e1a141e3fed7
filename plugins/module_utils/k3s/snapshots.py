"""Take, prune and list the etcd and SQLite snapshots that a server keeps on its own disk."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import tempfile
import time
from collections.abc import Callable

from ..errors import Failure
from . import archive, datastore, system
from .layout import Layout
from .schema import SnapshotRequest

# In the name of a kept snapshot, the k3s version follows this prefix. Releases 0.1.0 and 0.2.0 left it out.
PREFIX = "windlass"
FOR_ARCHIVE = f"{PREFIX}-archive"
MAX_LISTED = 12
_SQLITE_ENDING = "-state.db"


def take(request: SnapshotRequest) -> str:
    """Take a snapshot, verify it, and return its path. k3s exits with 0 even if it could not write one."""
    folder, name = request["folder"], request["name"]
    os.makedirs(folder, mode=0o700, exist_ok=True)
    before = _modification_times(folder)
    try:
        if request["kind"] == "sqlite":
            path = f"{folder}/{name}-{request['node']}-{time.time():.0f}{_SQLITE_ENDING}"
            datastore.copy_sqlite(Layout(**request["layout"]).sqlite, path)
        else:
            _etcd_snapshot(request, ["save", f"--name={name}"], [])
        if not (written := _new_snapshots(request, before)):
            raise Failure("SnapshotFailed", f"k3s wrote no snapshot into {folder}. Is that disk full?")
        with tempfile.TemporaryDirectory(dir=Layout(**request["layout"]).server_dir) as scratch:
            archive.read(written[0], written[0], f"{scratch}/copy")
    except Failure:
        # A bad snapshot would be mistaken for a backup, and push out a good one.
        for path in _new_snapshots(request, before):
            system.remove(path)
        raise
    return written[0]


def prune(request: SnapshotRequest, latest: str, warn: Callable[[str], None]) -> None:
    """Delete this server's older snapshots that the role took, beyond the number to keep.

    k3s's own prune command matches by prefix, and would also delete a user's `windlass-manual`.
    """
    stem = FOR_ARCHIVE if request["name"] == FOR_ARCHIVE else rf"{PREFIX}(?:-v\d+\.\d+\.[\w.-]+?-k3s\d+)?"
    # Several servers may share the folder.
    node = os.path.basename(latest).removeprefix(f"{request['name']}-").removesuffix(_SQLITE_ENDING).rpartition("-")[0]
    found = _matching_names(request, stem, re.escape(node))
    found.sort(key=lambda match: (match[0] == os.path.basename(latest), int(match["time"])), reverse=True)
    kept = found[: request["keep"]]
    # Keep the newest snapshot of another version: it can undo the last upgrade, however many restarts follow.
    kept += [match for match in found if match["stem"] not in (request["name"], PREFIX)][:1]
    if not (names := [match[0] for match in found if match not in kept]):
        return
    try:
        if request["kind"] == "etcd":
            _etcd_snapshot(request, ["delete"], names)
    except Failure as failure:
        warn(f"k3s may go on listing the snapshots that were deleted. {failure.msg}")
    for name in names:
        system.remove(f"{request['folder']}/{name}")


def recent_backups(layout: Layout, others: list[str]) -> dict[str, float]:
    """Return the times, by path, of the latest snapshots and of the data that restores moved aside.

    Snapshots count whoever took them. `others` are more folders to look in.
    """
    folders = [layout.etcd_snapshots, layout.sqlite_snapshots, *others]
    times = {f"{folder}/{name}": time for folder in folders for name, time in _modification_times(folder).items()}
    for folder in filter(archive.holds_datastore, glob.glob(f"{glob.escape(layout.replaced)}-*")):
        times[folder] = os.stat(folder).st_mtime_ns
    return {path: times[path] / 1e9 for path in sorted(times, key=times.__getitem__, reverse=True)[:MAX_LISTED]}


def _etcd_snapshot(request: SnapshotRequest, command: list[str], names: list[str]) -> None:
    layout = Layout(**request["layout"])
    options = [f"--data-dir={layout.data_dir}", *([f"--etcd-server={request['url']}"] if request["url"] else [])]
    options += ["--etcd-s3=false"] if request["name"] == FOR_ARCHIVE else []
    arguments = [layout.binary, "etcd-snapshot", *command, *options, *names]
    if not request["old_token"]:
        system.run(*arguments, timeout=request["timeout"])
        return
    # The token is passed in a file, because its option has no environment variable.
    with tempfile.NamedTemporaryFile("w", dir=layout.server_dir, suffix=".yaml") as file:
        json.dump({"etcd-token": request["old_token"], "etcd-snapshot-dir": request["folder"]}, file)
        file.flush()
        system.run("env", f"K3S_CONFIG_FILE={file.name}", *arguments, timeout=request["timeout"])


def _matching_names(request: SnapshotRequest, stem: str, node: str = ".+") -> list[re.Match[str]]:
    pattern = rf"(?P<stem>{stem})-{node}-(?P<time>\d+)(?:\.zip|{_SQLITE_ENDING})?"
    return [match for name in _modification_times(request["folder"]) if (match := re.fullmatch(pattern, name))]


def _new_snapshots(request: SnapshotRequest, before: dict[str, int]) -> list[str]:
    now, names = (
        _modification_times(request["folder"]),
        [match[0] for match in _matching_names(request, re.escape(request["name"]))],
    )
    return [f"{request['folder']}/{name}" for name in names if now.get(name) != before.get(name)]


def _modification_times(folder: str) -> dict[str, int]:
    times = {}
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        with contextlib.suppress(FileNotFoundError):
            if entry.is_file():
                times[entry.name] = entry.stat().st_mtime_ns
    return times
