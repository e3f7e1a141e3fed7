"""Copies of a server's datastore, kept on that server: etcd's snapshots, and the same for SQLite."""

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

# Those that are kept have the version after it. 0.1.0 and 0.2.0 left that out.
PREFIX = "windlass"
FOR_ARCHIVE = f"{PREFIX}-archive"
LISTED = 12
_SQLITE_ENDING = "-state.db"


def take(request: SnapshotRequest) -> str:
    """Take a snapshot, verify it, and return its path. k3s exits with 0 also if it could not write one."""
    folder, name = request["folder"], request["name"]
    os.makedirs(folder, mode=0o700, exist_ok=True)
    before = _times(folder)
    try:
        if request["kind"] == "sqlite":
            path = f"{folder}/{name}-{request['node']}-{time.time():.0f}{_SQLITE_ENDING}"
            datastore.copy_sqlite(Layout(**request["layout"]).sqlite, path)
        else:
            _etcd_snapshot(request, ["save", f"--name={name}"], [])
        if not (written := _written(request, before)):
            raise Failure("SnapshotFailed", f"k3s wrote no snapshot into {folder}. Is that disk full?")
        with tempfile.TemporaryDirectory(dir=Layout(**request["layout"]).server_dir) as scratch:
            archive.read(written[0], written[0], f"{scratch}/copy")
    except Failure:
        # It would pass for a backup, and take the place of a good one.
        for path in _written(request, before):
            system.remove(path)
        raise
    return written[0]


def prune(request: SnapshotRequest, latest: str, warn: Callable[[str], None]) -> None:
    """Delete this server's older ones. k3s's own command goes by prefix, and would take a user's `windlass-manual`."""
    stem = FOR_ARCHIVE if request["name"] == FOR_ARCHIVE else rf"{PREFIX}(?:-v\d+\.\d+\.[\w.-]+?-k3s\d+)?"
    # Several servers may share the folder.
    node = os.path.basename(latest).removeprefix(f"{request['name']}-").removesuffix(_SQLITE_ENDING).rpartition("-")[0]
    found = _named(request, stem, re.escape(node))
    found.sort(key=lambda match: (match[0] == os.path.basename(latest), int(match["time"])), reverse=True)
    kept = found[: request["keep"]]
    # It is the way back from the last upgrade, however often the new version is restarted.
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


def newest(layout: Layout, others: list[str]) -> dict[str, float]:
    """When the latest snapshots were taken, by anyone, and when restores moved data aside. By their paths."""
    folders = [layout.etcd_snapshots, layout.sqlite_snapshots, *others]
    times = {f"{folder}/{name}": time for folder in folders for name, time in _times(folder).items()}
    for folder in filter(archive.holds_datastore, glob.glob(f"{glob.escape(layout.replaced)}-*")):
        times[folder] = os.stat(folder).st_mtime_ns
    return {path: times[path] / 1e9 for path in sorted(times, key=times.__getitem__, reverse=True)[:LISTED]}


def _etcd_snapshot(request: SnapshotRequest, command: list[str], names: list[str]) -> None:
    layout = Layout(**request["layout"])
    options = [f"--data-dir={layout.data_dir}", *([f"--etcd-server={request['url']}"] if request["url"] else [])]
    options += ["--etcd-s3=false"] if request["name"] == FOR_ARCHIVE else []
    arguments = [layout.binary, "etcd-snapshot", *command, *options, *names]
    if not request["old_token"]:
        system.run(*arguments, timeout=request["timeout"])
        return
    # Through a file, as the option has no variable.
    with tempfile.NamedTemporaryFile("w", dir=layout.server_dir, suffix=".yaml") as file:
        json.dump({"etcd-token": request["old_token"], "etcd-snapshot-dir": request["folder"]}, file)
        file.flush()
        system.run("env", f"K3S_CONFIG_FILE={file.name}", *arguments, timeout=request["timeout"])


def _named(request: SnapshotRequest, stem: str, node: str = ".+") -> list[re.Match[str]]:
    pattern = rf"(?P<stem>{stem})-{node}-(?P<time>\d+)(?:\.zip|{_SQLITE_ENDING})?"
    return [match for name in _times(request["folder"]) if (match := re.fullmatch(pattern, name))]


def _written(request: SnapshotRequest, before: dict[str, int]) -> list[str]:
    now, names = _times(request["folder"]), [match[0] for match in _named(request, re.escape(request["name"]))]
    return [f"{request['folder']}/{name}" for name in names if now.get(name) != before.get(name)]


def _times(folder: str) -> dict[str, int]:
    times = {}
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        with contextlib.suppress(FileNotFoundError):
            if entry.is_file():
                times[entry.name] = entry.stat().st_mtime_ns
    return times
