"""Send files to a container: as a tar archive whose last member is the script that verifies and places the others."""

from __future__ import annotations

import io
import os
import posixpath
import shlex
import tarfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ...errors import Failure
from ...text import printable
from ..command import Capture
from ..stream import CHUNK
from .container import ContainerFiles, as_script, batches, needing, safe
from .local import SCRATCH_PREFIX, LocalFiles, transfer_digest
from .plan import CopyPlan, Files

_PROGRAMS = ["tar", "md5sum", "cat", "mkdir", "mv", "rm", "chmod", "ln"]
_VERIFIED = "verified"
# What tar leaves unread is drained, because a command that ends with input pending may never report its exit code.
_RECEIVE = f"""
s=$1
( {needing(_PROGRAMS)}
  mkdir -m 700 "$s" || exit
  trap 'rm -rf "$s"' EXIT
  tar -x -o -f - -C "$s" && . "$s/finish" )
code=$?; cat >/dev/null; exit $code
"""


def upload(plan: CopyPlan, source: LocalFiles, container: ContainerFiles, on_change: Callable[[], None]) -> None:
    archive, output = _Archive(plan, source), Capture()
    try:
        container.run(["-c", _RECEIVE, "sh", archive.scratch], archive, output, Capture())
    except Failure as failure:
        may_have_finished = archive.is_sent and failure.reason in ("StreamLost", "Timeout")
        if may_have_finished or _VERIFIED.encode() in output.getvalue():
            on_change()
        raise
    on_change()


class _Archive(io.BytesIO):
    """Made as it is read. It can only be measured, and read again from its start."""

    def __init__(self, plan: CopyPlan, source: LocalFiles) -> None:
        self._plan = plan
        self._source = source
        self._name = f"{SCRATCH_PREFIX}{uuid.uuid4().hex[:12]}"
        self.scratch = safe(posixpath.join(plan.scratch, self._name))
        # One numbered folder for each destination folder, so that one command moves all its files.
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        for path in (*plan.files, *plan.links):
            self._by_folder[posixpath.dirname(path) or "."].append(path)
        self._staged = {
            path: f"{number}/{posixpath.basename(path)}"
            for number, paths in enumerate(self._by_folder.values())
            for path in paths
        }
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.is_sent, self._chunks, self._pending = False, self._generate(), b""
        if whence != os.SEEK_END:
            return 0
        sizes = {self._staged[path]: status.size for path, status in self._plan.files.items()}
        sizes["finish"] = len(self._script("0" * 32))
        return sum(len(_header(name, size)) + size + len(_padding(size)) for name, size in sizes.items()) + 1024

    def read(self, size: Any = -1) -> bytes:
        data = self._pending
        while len(data) < size and (chunk := next(self._chunks, None)) is not None:
            data += chunk
        self._pending = data[size:]
        return data[:size]

    def _generate(self) -> Iterator[bytes]:
        digest = transfer_digest()
        for path, status in self._plan.files.items():
            origin, left = self._plan.sources[path], status.size
            yield _header(self._staged[path], left)
            with self._source.open(origin) as file:
                while left:
                    if not (chunk := file.read(min(left, CHUNK))):
                        raise Failure("LocalFile", f"{printable(origin)} became shorter while it was read. Run again.")
                    digest.update(chunk)
                    left -= len(chunk)
                    yield chunk
            yield _padding(status.size)
        script = self._script(digest.hexdigest())
        yield _header("finish", len(script))
        self.is_sent = True
        yield from (script[start : start + CHUNK] for start in range(0, len(script), CHUNK))
        yield _padding(len(script)) + bytes(1024)

    def _script(self, checksum: str) -> bytes:
        plan, scratch = self._plan, self.scratch
        staged = {f"{scratch}/{self._staged[path]}": status for path, status in plan.files.items()}
        # A rename is atomic only within one mount, so the files first go to their destination's.
        beside = {folder: safe(posixpath.join(folder, f"{self._name}.new")) for folder in self._by_folder}
        lines = ["sum=$({ :", *(f"cat{words}" for words in batches(staged)), "} | md5sum)"]
        lines.append(f'[ "$sum" = "{checksum}  -" ] || {{ echo "what arrived is not what was sent" >&2; exit 1; }}')
        lines += _attributes(staged)
        numbered = [f"{scratch}/{number}" for number in range(len(beside))]
        lines += (f"mkdir -p{words}" for words in batches(numbered))
        lines += (
            shlex.join(["ln", "-s", "--", link.target, f"{scratch}/{self._staged[path]}"])
            for path, link in plan.links.items()
        )
        lines += ["clean() {", *(f"rm -rf{words}" for words in batches([scratch, *beside.values()])), "}"]
        lines += ["trap clean EXIT", f"echo {_VERIFIED}", *(f"mkdir -p{words}" for words in batches(plan.folders))]
        lines += (shlex.join(["mv", *pair]) for pair in zip(numbered, beside.values()))
        for folder, paths in self._by_folder.items():
            moved = batches(f"{beside[folder]}/{posixpath.basename(path)}" for path in paths)
            lines += [f"mv -f{words} {shlex.quote(safe(folder))}/" for words in moved]
        return as_script([*lines, *_attributes(plan.modes), *_attributes(plan.folders)])


def _attributes(files: Files) -> Iterator[str]:
    """Only root can give a file away. Changing its owner would clear a set-ID bit, so the mode comes second."""
    by_owner, by_mode = defaultdict(list), defaultdict(list)
    for path, status in files.items():
        by_owner[status.owner].append(path)
        by_mode[status.permissions].append(path)
    for owner, paths in by_owner.items():
        yield from (f"chown {owner}{words} 2>/dev/null || :" for words in batches(paths) if owner)
    for mode, paths in by_mode.items():
        yield from (f"chmod {mode:05o}{words}" for words in batches(paths))


def _header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, int(time.time())
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
