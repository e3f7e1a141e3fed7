"""What a copy needs to know of the files on either side."""

from __future__ import annotations

import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import Failure
from ...text import printable

MAX_FILES = 200_000
# Most file systems have this folder at their root, and only the user root may read it.
LOST_AND_FOUND = "lost+found"
_MAX_LINKS_IN_A_PATH = 40


@dataclass(frozen=True)
class FileStatus:
    """The metadata of one file. `mode` includes the type, `owner` is "uid:gid", and `target` is a link's target."""

    mode: int
    size: int = 0
    owner: str = ""
    target: str = ""

    @property
    def is_folder(self) -> bool:
        """Whether this is a folder."""
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        """Whether this is a regular file."""
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        """Whether this is a symbolic link."""
        return stat.S_ISLNK(self.mode)

    @property
    def permissions(self) -> int:
        """The mode without the file's type. It includes the set-ID and sticky bits."""
        return stat.S_IMODE(self.mode)


Files = dict[str, FileStatus]


class FileSystem(ABC):
    """One side of a copy: the local files, or a container's.

    No method follows a link at the end of a path unless it says so. Listings leave out the scratch folders of copies,
    and a lost+found that cannot be read.
    """

    @abstractmethod
    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        """Return the status of the paths that exist. With `follow`, a link gives the status of its target."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Return the names that are directly in the folder."""

    @abstractmethod
    def walk(self, folder: str) -> Files:
        """Return the status of everything below the folder, by relative path, each folder before its content."""

    @abstractmethod
    def checksums(self, paths: Sequence[str]) -> dict[str, str]:
        """Return the SHA-256 of each file that can be read, by path."""

    @abstractmethod
    def remove_abandoned(self, folders: Sequence[str], dry_run: bool) -> bool:
        """Remove what interrupted copies have left in these folders, and return whether there was anything."""

    def real_path(self, path: str) -> str:
        """Return where one path leads, as `real_paths` does."""
        return self.real_paths([path])[path]

    def real_paths(self, paths: Sequence[str]) -> dict[str, str]:
        """Return where each path leads, with every link in it followed. The last part need not exist.

        The kernel cannot do this for a debug container, where it would start an absolute link at the wrong root. Links
        under /proc are left to the kernel, since their text is not where they lead.
        """
        real, pending = {}, {path: without_spare_slashes(path) for path in paths}
        for _hop in range(_MAX_LINKS_IN_A_PATH):
            prefixes = {path: with_parents(path)[::-1] for path in pending.values() if not path.startswith("/proc/")}
            found = self.status(sorted({prefix for each in prefixes.values() for prefix in each}))
            for given, path in list(pending.items()):
                links = (prefix for prefix in prefixes.get(path, ()) if prefix in found and found[prefix].is_link)
                if link := next(links, None):
                    start = posixpath.join(posixpath.dirname(link), found[link].target)
                    pending[given] = without_spare_slashes(start + path[len(link) :])
                else:
                    real[given] = posixpath.normpath(pending.pop(given))
            if not pending:
                return real
        raise Failure("CopyFailed", f"{printable(next(iter(pending)))} {self} leads through a loop of links.")


def check_count(count: int, folder: str) -> None:
    """Fail with TooLarge if `count`, the number of files in the folder, is over MAX_FILES."""
    if count > MAX_FILES:
        raise Failure("TooLarge", f"{folder} holds more than {MAX_FILES:,} files. Copy an archive of it instead.")


def with_parents(path: str) -> list[str]:
    """Return the path followed by each of its parents, up to "/" or "."."""
    parent = posixpath.dirname(path) or "."
    return [path] if parent == path else [path, *with_parents(parent)]


def without_spare_slashes(path: str) -> str:
    """Return the path without repeated or trailing slashes. The root stays "/"."""
    return re.sub("/+", "/", path).rstrip("/") or "/"
