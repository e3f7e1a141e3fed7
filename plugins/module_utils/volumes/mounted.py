"""List and pack a volume through a container that mounts it, and exchange its data for an archive's."""

from __future__ import annotations

import io
import os
import re
import shlex
import stat
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..errors import Failure
from ..kube.objects import Ref
from ..pods.command import Capture, Container
from ..pods.copy.container import ContainerFiles, as_script, link_targets, program_check
from ..pods.copy.generated import GeneratedInput
from ..text import clip, join_some
from .archive import folder_times_stream, unpack_stream, write_archive
from .listing import DISCARDED, LEFT_OUT, NEW, OLD, TOP, Entry, Listing, below_top, check_count, differences

_PRUNED = rf"\( {' -o '.join(f'-path ./{name}' for name in LEFT_OUT)} \) -prune -o"
# A double slash ends each record, because a name can hold any character but no path here has two slashes in a row.
_STATUS_FORMAT = "%f %u %g %s %Y %n//"
_STATUS = re.compile(rb"([0-9a-f]+) (\d+) (\d+) (\d+) (-?\d+) (.*?)//\n", re.DOTALL)
_TARGETS = r"""for f; do printf '%s\0' "$f"; readlink "$f"; printf '\0'; done"""
_CHECKSUMS = r"""printf '%s//' "$@"; printf '\0'; md5sum "$@" || exit; printf '\0'"""
# A shell function that moves the top-level entries of one folder to another.
# Only root can move a read-only folder, so such a folder is made writable for the move.
_MOVE = rf"""
move() (
  cd "$1" &&
  find . -mindepth 1 -maxdepth 1 {_PRUNED} -type d ! -perm -200 -exec sh -c 'to=$1; shift; for f; do
    chmod u+w "$f" && mv "$f" "$to" && chmod u-w "$to$f" || {{ chmod u-w "$f"; exit 1; }}; done' sh "$2" {{}} + &&
  find . -mindepth 1 -maxdepth 1 {_PRUNED} -exec sh -c 'to=$1; shift; mv "$@" "$to"' sh "$2" {{}} +
)
"""
# Swaps the old data for the new. It continues if the exec stream is cut, and puts the old data back if a rename fails.
_EXCHANGE = f"""
trap '' HUP PIPE
mkdir -m 700 {OLD}
move . {OLD}/ || {{ move {OLD} ../ && rmdir {OLD}; exit 1; }}
move {NEW} ../ || {{ move . {NEW}/ && move {OLD} ../ && rmdir {OLD}; exit 1; }}
mv {OLD} {DISCARDED}
"""


class MountedVolume(ContainerFiles):
    """The files of a claim's volume, reached through a container that mounts it at `folder`."""

    def __init__(self, container: Container, folder: str, claim: Ref, timeout: float) -> None:
        super().__init__(container, timeout)
        self._enter, self._claim = f"cd {shlex.quote(folder)}", claim

    def __str__(self) -> str:
        return f"the volume of {self._claim}"

    def check_no_interrupted_restore(self) -> None:
        """Fail with Conflict if an earlier restore was cut off while it exchanged the data."""
        if self.output([self._enter, f"[ ! -e {OLD} ] || echo found"], []):
            raise Failure(
                "Conflict",
                f"A restore of {self} was cut off while it exchanged the data. Old data is in its folder {OLD}, new "
                f"data in {NEW}, and the rest of one of them at its top. Put one together there, and remove {OLD}.",
            )

    def listing(self, folder: str = TOP) -> Listing:
        """Return the entries of `folder`, with checksums. Sockets are left out, because tar cannot hold them."""
        lines = self._run_find(folder, f"! -type s -exec stat -c '{_STATUS_FORMAT}'", ["stat"])
        contents = link_targets(self._run_find(folder, f"-type l -exec {_shell(_TARGETS)}", ["readlink"]))
        batches = self._run_find(folder, f"-type f -exec {_shell(_CHECKSUMS)}", ["md5sum"]).split(b"\0")
        for names, output in zip(batches[::2], batches[1::2]):
            contents.update(self.parse_checksums(output, os.fsdecode(names).split("//")[:-1], 32))
        listing = {}
        for line in _STATUS.finditer(lines):
            name, (uid, gid, size, mtime) = os.fsdecode(line[6]), map(int, line.group(2, 3, 4, 5))
            listing[name] = Entry.of(int(line[1], 16), uid, gid, size, mtime, contents.get(name))
        return listing

    def pack(self, listing: Listing, path: str, is_compressed: bool, origin: str) -> str:
        """Write the volume to a new archive at `path`, and return the last lines of tar's stderr.

        tar's exit code is ignored. Only a comparison with the listing shows whether the archive is complete.
        """
        script, complaints = f"{program_check(['tar'])}; {self._enter} || exit; tar -c -f - . || :", Capture()
        reading, writing = os.pipe()

        def write() -> None:
            with open(reading, "rb") as stream:
                write_archive(stream, listing, path, is_compressed, origin)

        with ThreadPoolExecutor(1) as threads:
            writer = threads.submit(write)
            try:
                with open(writing, "wb") as pipe:
                    self.run(["-c", script], io.BytesIO(), pipe, complaints)
            except (Failure, OSError):
                # A full disk ends the writer first, and that breaks the pipe.
                if isinstance(error := writer.exception(), OSError):
                    raise error from None
                raise
        words = clip("; ".join(complaints.getvalue().decode(errors="replace").splitlines()[-3:]))
        try:
            writer.result()
        except tarfile.TarError as error:
            msg = (
                f"Nothing was saved: the tar of {self} broke off ({words or error}). If an app writes to it, use stop."
            )
            raise Failure("CopyFailed", msg) from None
        return words

    def unpack(self, path: str, listing: Listing) -> None:
        """Unpack the archive into the folder NEW, beside the old data, and verify it against `listing`."""
        self.output([self._enter, f"mkdir -m 700 {NEW}"], ["tar", "mkdir", "mv", "rm", "rmdir", "chown", "chmod"])
        self._untar(lambda: unpack_stream(path, listing))
        self._untar(lambda: folder_times_stream(listing))
        self.output([self._enter, f"cd {NEW}", *self._attribute_commands(below_top(listing))], [])
        unpacked = below_top(self.listing(NEW))
        if found := differences(unpacked, below_top(listing)):
            is_about_owners = any(entry.owner != listing.get(name, entry).owner for name, entry in unpacked.items())
            advice = " Only root can give files away, where the namespace and the volume let it." * is_about_owners
            raise Failure(
                "CopyFailed", f"The old data stays, because once unpacked, {join_some(found, 3, '; ')}.{advice}"
            )

    def exchange(self, top: Entry | None, may_replace: bool) -> None:
        """Put the unpacked data in place of the old. The volume's root folder gets the owner and mode of `top`.

        Unless `may_replace`, fail if the volume has anything but folders.
        """
        complaint = "echo 'the volume has got other data meanwhile' >&2; exit 1"
        guard = [] if may_replace else [f'[ -z "$(find . {_PRUNED} ! -type d -print)" ] || {{ {complaint}; }}']
        own = [f"chown {top.owner} . && chmod {stat.S_IMODE(top.mode):05o} . || :"] if top else []
        try:
            self.output([self._enter, _MOVE, *guard, _EXCHANGE, *own], [])
        except Failure as failure:
            if failure.reason == "CopyFailed":
                self.check_no_interrupted_restore()
            raise

    def remove_leftovers(self) -> bool:
        """Remove a restore's temporary folders, and return whether there were any.

        They are kept if an exchange was cut off.
        """
        remove = 'rm -rf "$f" || { chmod -R u+rwx "$f"; rm -rf "$f"; }'
        loop = f'for f in {NEW} {DISCARDED}; do if [ -e "$f" ]; then echo found; {remove}; fi; done'
        return bool(self.output([self._enter, f"[ ! -e {OLD} ] || exit 0", loop], []))

    def _attribute_commands(self, listing: Listing) -> Iterator[str]:
        """Return the commands that set the owners and modes which BusyBox's tar does not.

        It sets no symlink's owner. Unless it runs as root, it also sets no set-ID bit and no existing folder's mode.
        """
        by_command = defaultdict(list)
        for name, entry in listing.items():
            if stat.S_ISLNK(entry.mode):
                by_command[f"chown -h {entry.owner}"].append(name)
            elif stat.S_ISDIR(entry.mode) or stat.S_IMODE(entry.mode) > 0o777:
                by_command[f"chmod {stat.S_IMODE(entry.mode):05o}"].append(name)
        return (f"{command}{words} || :" for command, names in by_command.items() for words in self.batches(names))

    def _untar(self, generate: Callable[[], Iterator[bytes]]) -> None:
        script = f"{self._enter} && umask 0 && tar -x -p -f - -C {NEW}"
        self.run(["-c", script], GeneratedInput(generate), Capture(), Capture())

    def _run_find(self, folder: str, action: str, programs: list[str]) -> bytes:
        script = [program_check(["find", *programs]), self._enter, f"cd {folder}", f"find . {_PRUNED} {action} {{}} +"]
        output = _ListingBuffer(self)
        self.run(["-s"], io.BytesIO(as_script(script)), output, Capture())
        return output.getvalue()


class _ListingBuffer(io.BytesIO):
    """A buffer for the output of `find` that fails once it holds more than MAX_ENTRIES files."""

    def __init__(self, volume: MountedVolume) -> None:
        super().__init__()
        self._volume, self._count = volume, 0

    def write(self, data: Any) -> int:
        """Append `data`, and fail with TooLarge if the buffer then has too many files."""
        self._count += data.count(b"//\n")
        check_count(self._count, self._volume)
        return super().write(data)


def _shell(script: str) -> str:
    return f"sh -c {shlex.quote(script)} sh"
