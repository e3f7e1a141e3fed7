"""What a volume or an archive holds, and how two of them differ."""

from __future__ import annotations

import stat
from typing import NamedTuple

from ..errors import Failure
from ..pods.copy.files import LOST_AND_FOUND
from ..text import printable

MAX_ENTRIES = 1_000_000
TOP = "."
# The folders of a restore, at the volume's top: the new data, the old during the exchange, and the old after it.
NEW, OLD, DISCARDED = ".windlass-restore.new", ".windlass-restore.old", ".windlass-restore.discarded"
LEFT_OUT = (LOST_AND_FOUND, NEW, OLD, DISCARDED)


class Entry(NamedTuple):
    """`mode` includes the type. `content` is a link's target, or a file's checksum."""

    mode: int
    uid: int
    gid: int
    size: int
    mtime: int
    content: str | None = None

    @property
    def owner(self) -> str:
        return f"{self.uid}:{self.gid}"

    @classmethod
    def of(cls, mode: int, uid: int, gid: int, size: int, mtime: int, content: str | None = None) -> Entry:
        """Leave out what only the file system decides: a link's permissions, and the size of all but a file."""
        mode = mode | 0o777 if stat.S_ISLNK(mode) else mode
        return cls(mode, uid, gid, size if stat.S_ISREG(mode) else 0, mtime, content)


# By path, as find prints it: "." and "./name".
Listing = dict[str, Entry]


def is_left_out(path: str) -> bool:
    return path[2:].partition("/")[0] in LEFT_OUT


def below_top(listing: Listing) -> Listing:
    return {path: entry for path, entry in listing.items() if path != TOP}


def has_data(listing: Listing) -> bool:
    """Empty folders are none. The kubelet makes them for each subPath."""
    return not all(stat.S_ISDIR(entry.mode) for entry in listing.values())


def check_count(count: int, holder: object) -> None:
    if count > MAX_ENTRIES:
        raise Failure("TooLarge", f"There are more than {MAX_ENTRIES:,} files in {holder}.")


def differences(volume: Listing, archive: Listing) -> list[str]:
    """Return a phrase for each path that differs. Times do not count."""
    found = ((path, _difference(volume.get(path), archive.get(path))) for path in volume.keys() | archive.keys())
    return sorted(f"{printable(path[2:] or TOP)} {phrase}" for path, phrase in found if phrase)


def _difference(ours: Entry | None, theirs: Entry | None) -> str | None:
    if not (ours and theirs):
        return f"is only in the {'volume' if ours else 'archive'}"
    if stat.S_IFMT(ours.mode) != stat.S_IFMT(theirs.mode):
        return "has another type"
    if (ours.size, ours.content) != (theirs.size, theirs.content):
        return "has other content"
    if ours.owner != theirs.owner:
        return f"belongs to {ours.owner} and not {theirs.owner}"
    if ours.mode != theirs.mode:
        return f"has mode {stat.S_IMODE(ours.mode):04o} and not {stat.S_IMODE(theirs.mode):04o}"
    return None
