"""The local side of a copy."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import stat
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from ...errors import Failure
from ...files import sha256
from ...text import printable
from ..scratch import SCRATCH_NAME, remove_abandoned
from ..web_socket import CHUNK
from .files import LOST_AND_FOUND, Files, FileStatus, FileSystem, check_count


def transfer_digest() -> Any:
    """Return a new MD5 hash, which only has to detect damage in transit.

    Busybox's SHA-256, with which files are compared, takes four times as long.
    """
    return hashlib.md5(usedforsecurity=False)


class LocalFiles(FileSystem):
    """The files of the host that runs the task."""

    def __str__(self) -> str:
        return "on the host that runs this task"

    def open(self, path: str) -> BinaryIO:
        """Open a file for reading bytes."""
        return open(path, "rb")

    def read(self, path: str, listed: FileStatus) -> Iterator[bytes]:
        """Yield the file's content in chunks. Fail if its size is not the `listed` one, or it changes meanwhile."""
        with self.open(path) as file:
            before, left = os.fstat(file.fileno()), listed.size
            while chunk := file.read(min(left, CHUNK)):
                left -= len(chunk)
                yield chunk
            after = os.fstat(file.fileno())
        if left or (after.st_size, after.st_mtime_ns) != (listed.size, before.st_mtime_ns):
            raise Failure("LocalFile", f"Nothing was copied: {printable(path)} changed while it was read. Run again.")

    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        found = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                status = os.stat(path, follow_symlinks=follow)
                target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
                found[path] = FileStatus(status.st_mode, status.st_size, f"{status.st_uid}:{status.st_gid}", target)
        return found

    def names(self, folder: str) -> list[str]:
        closed = [] if os.access(os.path.join(folder, LOST_AND_FOUND), os.R_OK | os.X_OK) else [LOST_AND_FOUND]
        return sorted(name for name in os.listdir(folder) if name not in closed and not SCRATCH_NAME.fullmatch(name))

    def walk(self, folder: str) -> Files:
        found: Files = {}
        waiting = [""]
        while waiting:
            parent = waiting.pop()
            names = [os.path.join(parent, name) for name in self.names(os.path.join(folder, parent))]
            paths = {os.path.join(folder, name): name for name in names}
            children = {paths[path]: status for path, status in self.status(list(paths)).items()}
            found.update(children)
            waiting += [name for name, status in children.items() if status.is_folder]
            check_count(len(found), folder)
        return found

    def checksums(self, paths: Sequence[str]) -> dict[str, str]:
        found = {}
        for path in paths:
            with contextlib.suppress(PermissionError, FileNotFoundError), self.open(path) as file:
                found[path] = sha256(file)
        return found

    def remove_abandoned(self, folders: Sequence[str], dry_run: bool) -> bool:
        return remove_abandoned(folders, dry_run)


class Text(LocalFiles):
    """A source that has the given text as its one file, under any path, without writing it to this host's disk."""

    def __init__(self, text: str) -> None:
        self._content = text.encode()

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(self._content)

    def read(self, path: str, listed: FileStatus) -> Iterator[bytes]:
        return (self._content[start : start + CHUNK] for start in range(0, len(self._content), CHUNK))

    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        return dict.fromkeys(paths, FileStatus(stat.S_IFREG | 0o600, len(self._content)))


@contextlib.contextmanager
def local_errors() -> Iterator[None]:
    """Raise an OSError of the block as a LocalFile failure that names the path."""
    try:
        yield
    except OSError as error:
        path = printable(str(error.filename2 or error.filename or "the local file"))
        raise Failure("LocalFile", f"Cannot use {path}: {error.strerror}.") from None
