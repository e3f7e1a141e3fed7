"""Write a volume's tar archive, validate a whole archive, and convert one to a stream that a pod's tar can unpack."""

from __future__ import annotations

import contextlib
import lzma
import os
import posixpath
import stat
import tarfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from ..errors import Failure
from ..files import CHUNK
from ..pods.copy.generated import END_OF_ARCHIVE, header_of, padding
from ..pods.copy.local import transfer_digest
from ..pods.web_socket import CHUNK as STREAM_CHUNK
from ..text import printable
from .listing import TOP, Entry, Listing, check_count, is_left_out

COMPRESSED_SUFFIXES = (".tar.gz", ".tgz")
_TYPES = {
    tarfile.DIRTYPE: stat.S_IFDIR,
    tarfile.SYMTYPE: stat.S_IFLNK,
    tarfile.FIFOTYPE: stat.S_IFIFO,
    tarfile.CHRTYPE: stat.S_IFCHR,
    tarfile.BLKTYPE: stat.S_IFBLK,
    tarfile.REGTYPE: stat.S_IFREG,
}
_TAR_TYPES = {file_type: tar_type for tar_type, file_type in _TYPES.items()}
_UNLISTED_FOLDER = Entry(stat.S_IFDIR | 0o755, 0, 0, 0, 0)


class InvalidArchive(Failure):
    """The failure for a file that is damaged, is not a tar archive, or is unsafe to unpack."""

    def __init__(self, path: str, problem: object) -> None:
        super().__init__("InvalidArchive", f"{printable(path)} is not a whole and safe tar archive: {problem}.")


class _StrictMember(tarfile.TarInfo):
    """A TarInfo that raises on a missing or damaged header, which tarfile would take for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        """Read the next header, and raise ReadError unless it is valid or the real end-of-archive marker."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            raise tarfile.ReadError("it is cut short or damaged") from None


def write_archive(stream: BinaryIO, owners: Listing, path: str, is_compressed: bool, origin: str) -> None:
    """Write the tar `stream` to a new private file, with `origin` as its PAX comment.

    The owners come from the listing `owners`, because BusyBox truncates large IDs.
    """
    # The workloads are down meanwhile, so speed counts for more than size.
    options: dict[str, Any] = {"mode": "w:gz", "compresslevel": 1} if is_compressed else {"mode": "w"}
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        with (
            tarfile.open(fileobj=stream, mode="r|", bufsize=STREAM_CHUNK) as source,
            tarfile.open(fileobj=file, format=tarfile.PAX_FORMAT, pax_headers={"comment": origin}, **options) as target,
        ):
            # Every tar skips the global PAX comment. Members use GNU's format, because BusyBox would not read a large
            # size from a member's PAX header.
            target.format = tarfile.GNU_FORMAT
            for name, member in _members(source):
                entry = owners.get(name)
                member.uid, member.gid = (entry.uid, entry.gid) if entry else (member.uid, member.gid)
                member.name, member.uname, member.gname, member.mode = name, "", "", stat.S_IMODE(member.mode)
                target.addfile(member, source.extractfile(member) if member.isreg() else None)
                _forget_members(target)
        file.flush()
        os.fsync(file.fileno())
    while stream.read(CHUNK):
        pass


def read_listing(path: str) -> Listing:
    """Read the whole archive, and return its listing.

    Raise InvalidArchive if it is damaged, or if unpacking it could write outside its folder.
    """
    listing: Listing = {}
    with _opened(path) as archive:
        for name, member in _members(archive):
            entry = _entry_of_member(archive, member, listing)
            if name in listing and not (stat.S_ISDIR(listing[name].mode) and member.isdir()):
                raise tarfile.ReadError(f"it has {printable(name)} more than once")
            if name == TOP and not member.isdir():
                raise tarfile.ReadError("it has a file without a name")
            parent = posixpath.dirname(name)
            while parent not in ("", TOP) and parent not in listing:
                listing[parent], parent = _UNLISTED_FOLDER, posixpath.dirname(parent)
            if parent in listing and not stat.S_ISDIR(listing[parent].mode):
                raise tarfile.ReadError(f"{printable(name)} is below a link or a file")
            listing[name] = entry
            check_count(len(listing), path)
        # Read to the end, because gzip verifies its checksum only there.
        while archive.fileobj and (rest := archive.fileobj.read(CHUNK)):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("there is data after its end")
        if not listing:
            raise tarfile.ReadError("it holds nothing, not even an empty folder")
    return listing


def unpack_stream(path: str, listing: Listing) -> Iterator[bytes]:
    """Yield an uncompressed tar stream of the archive at `path`, with the attributes in its validated `listing`.

    All folders are made writable, so that they can be filled.
    """
    yield from _folders(listing)
    with _opened(path) as archive:
        for name, found in _members(archive):
            if name not in listing:
                raise tarfile.ReadError("it has changed since it was checked")
            member = _member_of_entry(name, listing[name])
            member.devmajor, member.devminor = found.devmajor, found.devminor
            if found.islnk() and member.isreg():
                member.type, member.linkname, member.size = tarfile.LNKTYPE, _normalized(found.linkname), 0
            if not member.isdir():
                yield header_of(member)
            if member.isreg():
                yield from _read_chunks(archive, found, STREAM_CHUNK)
                yield padding(member.size)
    yield END_OF_ARCHIVE


def folder_times_stream(listing: Listing) -> Iterator[bytes]:
    """Yield a tar stream of only the folders. Unpacking it restores the times that filling them has changed."""
    yield from _folders(listing)
    yield END_OF_ARCHIVE


def origin_of(path: str) -> str | None:
    """Return the `origin` with which `write_archive` wrote the file, or None for any other file."""
    with contextlib.suppress(InvalidArchive), _opened(path) as archive:
        return archive.pax_headers.get("comment")
    return None


def _folders(listing: Listing) -> Iterator[bytes]:
    for name, entry in sorted(listing.items()):
        if stat.S_ISDIR(entry.mode) and name != TOP:
            yield header_of(_member_of_entry(name, entry._replace(mode=entry.mode | stat.S_IRWXU)))


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tarfile.TarFile]:
    with open(path, "rb") as file:
        try:
            with tarfile.open(fileobj=file, tarinfo=_StrictMember) as archive:
                yield archive
        except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            # tarfile lists every compression that it has tried.
            is_unreadable = str(error).startswith("file could not be opened")
            raise InvalidArchive(path, "it does not begin as one" if is_unreadable else error) from None


def _members(archive: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
    while member := archive.next():
        _forget_members(archive)
        if not is_left_out(name := _normalized(member.name)):
            yield name, member


def _forget_members(archive: Any) -> None:
    """Clear tarfile's list of members, which would otherwise keep every member in memory."""
    archive.members.clear()


def _normalized(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise tarfile.ReadError(f"{printable(name)} leads out of the volume")
    return "/".join([TOP, *parts])


def _entry_of_member(archive: tarfile.TarFile, member: tarfile.TarInfo, earlier: Listing) -> Entry:
    if member.islnk():
        linked = earlier.get(_normalized(member.linkname))
        if not linked or stat.S_ISDIR(linked.mode):
            raise tarfile.ReadError(f"{printable(member.name)} is a hard link to no file before it")
        return linked
    file_type = stat.S_IFREG if member.isreg() else _TYPES.get(member.type)
    if file_type is None:
        raise tarfile.ReadError(f"{printable(member.name)} is of an unknown type")
    content = member.linkname if member.issym() else None
    if member.isreg():
        digest = transfer_digest()
        for chunk in _read_chunks(archive, member, CHUNK):
            digest.update(chunk)
        content = digest.hexdigest()
    mode = file_type | stat.S_IMODE(member.mode)
    return Entry.of(mode, member.uid, member.gid, member.size, int(member.mtime), content)


def _read_chunks(archive: tarfile.TarFile, member: tarfile.TarInfo, size: int) -> Iterator[bytes]:
    file = archive.extractfile(member)
    while file and (chunk := file.read(min(size, member.size))):
        yield chunk


def _member_of_entry(name: str, entry: Entry) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode = _TAR_TYPES[stat.S_IFMT(entry.mode)], stat.S_IMODE(entry.mode)
    member.uid, member.gid, member.size, member.mtime = entry.uid, entry.gid, entry.size, entry.mtime
    member.linkname = (entry.content or "") if member.issym() else ""
    return member
