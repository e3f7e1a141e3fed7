"""Describe the files in a volume or an archive, and compare two such listings."""

from __future__ import annotations

import stat
from typing import NamedTuple

from ..errors import Failure
from ..pods.copy.files import LOST_AND_FOUND
from ..text import printable

MAX_ENTRIES = 1_000_000
TOP = "."
# A restore's folders at the top of the volume: the new data, the old data during the exchange, and the old data after
# the exchange.
NEW, OLD, DISCARDED = ".windlass-restore.new", ".windlass-restore.old", ".windlass-restore.discarded"
LEFT_OUT = (LOST_AND_FOUND, NEW, OLD, DISCARDED)


class Entry(NamedTuple):
    """The attributes of one path. `mode` includes the type. `content` is a link's target or a file's checksum."""

    mode: int
    uid: int
    gid: int
    size: int
    mtime: int
    content: str | None = None

    @property
    def owner(self) -> str:
        """The owner as `uid:gid`, the form that chown takes."""
        return f"{self.uid}:{self.gid}"

    @classmethod
    def of(cls, mode: int, uid: int, gid: int, size: int, mtime: int, content: str | None = None) -> Entry:
        """Return an entry without what the file system decides: a link's permissions, and any size but a file's."""
        mode = mode | 0o777 if stat.S_ISLNK(mode) else mode
        return cls(mode, uid, gid, size if stat.S_ISREG(mode) else 0, mtime, content)


# The keys are paths as find prints them: "." and "./name".
Listing = dict[str, Entry]


def is_left_out(path: str) -> bool:
    """Return whether a path is in lost+found or in a restore's temporary folders, which are never saved."""
    return path[2:].partition("/")[0] in LEFT_OUT


def below_top(listing: Listing) -> Listing:
    """Return the listing without the entry of the root folder."""
    return {path: entry for path, entry in listing.items() if path != TOP}


def has_data(listing: Listing) -> bool:
    """Return whether the listing has anything but folders. The kubelet creates an empty folder for each subPath."""
    return not all(stat.S_ISDIR(entry.mode) for entry in listing.values())


def check_count(count: int, holder: object) -> None:
    """Fail with TooLarge if `count` exceeds MAX_ENTRIES. `holder` names the volume or archive in the message."""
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
