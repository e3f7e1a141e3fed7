"""The local side of a copy: reading files, and putting verified ones in place."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

from ...errors import Failure
from ...files import sha256
from ...text import printable
from .plan import CopyPlan, Files, FileStatus, FileSystem, check_count

SCRATCH_PREFIX = ".windlass-"


def transfer_digest() -> Any:
    """Only against damage on the way. Busybox's SHA-256, with which files are compared, takes four times as long."""
    return hashlib.md5(usedforsecurity=False)


class LocalFiles(FileSystem):
    def __str__(self) -> str:
        return "on the host that runs this task"

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        found = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                status = os.stat(path, follow_symlinks=follow)
                target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
                found[path] = FileStatus(status.st_mode, status.st_size, f"{status.st_uid}:{status.st_gid}", target)
        return found

    def names(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder))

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


class Text(LocalFiles):
    """One file without a name, whose content is never on this host's disk."""

    def __init__(self, text: str) -> None:
        self._content = text.encode()

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(self._content)

    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        return dict.fromkeys(paths, FileStatus(stat.S_IFREG | 0o600, len(self._content)))


class Splitter(io.BytesIO):
    """Takes the content of several files, one after the other, and writes each to a file named by its number."""

    def __init__(self, folder: str, sizes: list[int]) -> None:
        self.digest = transfer_digest()
        self.missing = sum(sizes)
        self._folder = folder
        self._sizes = sizes
        self._number = self._written = 0
        for number in range(len(sizes)):
            with open(self.path(number), "wb"):
                pass

    def path(self, number: int) -> str:
        return os.path.join(self._folder, str(number))

    def write(self, data: Any) -> int:
        self.digest.update(data)
        self.missing -= len(data)
        rest = memoryview(data)
        while rest and self._number < len(self._sizes):
            room = self._sizes[self._number] - self._written
            with open(self.path(self._number), "ab") as file:
                self._written += file.write(rest[:room])
            rest = rest[room:]
            if self._written == self._sizes[self._number]:
                self._number, self._written = self._number + 1, 0
        return len(data)


def write_locally(plan: CopyPlan, fetch: Callable[[str], Splitter], on_change: Callable[[], None]) -> None:
    """Only names that the plan has checked are written. The stream itself holds none."""
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=plan.scratch) as scratch:
        received = fetch(scratch)
        on_change()
        for path in plan.folders:
            os.makedirs(path, 0o700, exist_ok=True)
        for number, (path, status) in enumerate(plan.files.items()):
            os.chmod(received.path(number), status.permissions)
            os.replace(received.path(number), path)
        for path, status in plan.links.items():
            os.symlink(status.target, os.path.join(scratch, "link"))
            os.replace(os.path.join(scratch, "link"), path)
    for path, status in sorted({**plan.folders, **plan.modes}.items(), reverse=True):
        os.chmod(path, status.permissions)


@contextlib.contextmanager
def local_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = printable(str(error.filename2 or error.filename or "the local file"))
        raise Failure("LocalFile", f"Cannot use {path}: {error.strerror}.") from None
