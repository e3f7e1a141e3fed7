"""Send files to a container: as a tar archive whose last member is the script that verifies and places the others."""

from __future__ import annotations

import posixpath
import shlex
import tarfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from ...errors import Failure
from ..command import Capture
from ..scratch import scratch_name
from ..web_socket import CHUNK
from .container import ContainerFiles, as_script, program_check
from .files import Files
from .generated import END_OF_ARCHIVE, GeneratedInput, header_of, padding
from .local import LocalFiles, transfer_digest
from .plan import CopyPlan

_PROGRAMS = ["tar", "md5sum", "cat", "mkdir", "mv", "rm", "chmod", "ln"]
_VERIFIED = "verified"
_DAMAGED = '{ echo "what arrived is not what was sent" >&2; exit 1; }'
# A checksum takes a third as long as the transfer. So if the largest file has at least this size, its checksum is
# computed while it is being unpacked.
_FOLLOWED_FROM = 2**26
_RECEIVE = f"""
s=$1 largest=$2
{program_check(_PROGRAMS)}
mkdir -m 700 "$s" || exit
trap 'rm -rf "$s"' EXIT
unpacking() {{ [ -d "$s/unpacking" ] && kill -0 $$ && sleep 0.1; }} 2>/dev/null
follow() {{
  while [ ! -e "$s/$largest" ] && unpacking; do :; done
  {{ while cat && unpacking; do :; done; cat; }} <"$s/$largest" | md5sum
}} 2>/dev/null
mkdir "$s/unpacking" || exit
followed=$([ -z "$largest" ] || follow & tar -x -o -f - -C "$s"; code=$?; rm -r "$s/unpacking"; wait; exit $code) &&
. "$s/finish"
"""


def upload(plan: CopyPlan, source: LocalFiles, container: ContainerFiles, on_change: Callable[[], None]) -> None:
    """Write what the plan lists. `on_change` is called if anything has changed, or may have."""
    archive, output = _Archive(plan, source, container), Capture()
    stdin = GeneratedInput(archive.generate, archive.size)
    try:
        container.run(["-c", _RECEIVE, "sh", archive.scratch, archive.followed], stdin, output, Capture())
    except Failure as failure:
        may_have_finished = archive.is_sent and failure.reason in ("StreamLost", "Timeout")
        if may_have_finished or _VERIFIED.encode() in output.getvalue():
            on_change()
        raise
    on_change()


class _Archive:
    """The tar archive of one upload: the plan's files, and then the script `finish`, which puts them in place."""

    def __init__(self, plan: CopyPlan, source: LocalFiles, container: ContainerFiles) -> None:
        self._plan = plan
        self._source = source
        self._container = container
        self._name = scratch_name(container.container.name, container.container.pod.name)
        self._scratch = posixpath.join(plan.scratch, self._name)
        self.scratch = container.path(self._scratch)
        # One numbered folder for each destination folder, so that one command moves all its files.
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        for path in (*plan.files, *plan.links):
            self._by_folder[posixpath.dirname(path) or "."].append(path)
        self._staged = {
            path: f"{number}/{posixpath.basename(path)}"
            for number, paths in enumerate(self._by_folder.values())
            for path in paths
        }
        # The largest file's name is sent in a URL, and so must be printable.
        large = [path for path, status in plan.files.items() if status.size >= _FOLLOWED_FROM and path.isprintable()]
        self._largest = max(large, key=lambda path: plan.files[path].size, default=None)
        self.followed = self._staged[self._largest] if self._largest else ""
        self.is_sent = False

    def size(self) -> int:
        """Return the archive's length in bytes, without reading the files."""
        sizes = {self._staged[path]: status.size for path, status in self._plan.files.items()}
        sizes["finish"] = len(self._script("0" * 32, "0" * 32))
        members = (len(_header(name, size)) + size + len(padding(size)) for name, size in sizes.items())
        return sum(members) + len(END_OF_ARCHIVE)

    def generate(self) -> Iterator[bytes]:
        """Yield the archive in chunks. `is_sent` turns true when the script begins, since it may then run."""
        of_others, of_largest, self.is_sent = transfer_digest(), transfer_digest(), False
        for path, status in self._plan.files.items():
            digest = of_largest if path == self._largest else of_others
            yield _header(self._staged[path], status.size)
            for chunk in self._source.read(self._plan.sources[path], status):
                digest.update(chunk)
                yield chunk
            yield padding(status.size)
        script = self._script(of_others.hexdigest(), of_largest.hexdigest())
        yield _header("finish", len(script))
        self.is_sent = True
        yield from (script[start : start + CHUNK] for start in range(0, len(script), CHUNK))
        yield padding(len(script)) + END_OF_ARCHIVE

    def _script(self, checksum: str, checksum_of_largest: str) -> bytes:
        """Return the script that verifies the unpacked files and renames them into place."""
        plan, scratch, batches, word = self._plan, self._scratch, self._container.batches, self._container.word
        staged = {f"{scratch}/{self._staged[path]}": status for path, status in plan.files.items()}
        # A rename is atomic only within one mount, so the files first move to a scratch folder in their destination.
        beside = {folder: posixpath.join(folder, f"{self._name}.new") for folder in self._by_folder}
        others = [path for path in staged if path != f"{scratch}/{self.followed}"]
        lines = ["sum=$({ :", *(f"cat{words}" for words in batches(others)), "} | md5sum)"]
        lines.append(f'[ "$sum" = "{checksum}  -" ] || {_DAMAGED}')
        if self.followed:
            # The checksum taken during unpacking ends early if the image's `sleep` takes no fractions, so try again.
            again = f"$(md5sum < {word(posixpath.join(scratch, self.followed))})"
            tests = [f'[ "{found}" = "{checksum_of_largest}  -" ]' for found in ("$followed", again)]
            lines.append(" || ".join([*tests, _DAMAGED]))
        lines += self._attributes(staged)
        numbered = [f"{scratch}/{number}" for number in range(len(beside))]
        lines += (f"mkdir -p{words}" for words in batches(numbered))
        lines += (
            f"ln -s -- {shlex.quote(link.target)} {word(posixpath.join(scratch, self._staged[path]))}"
            for path, link in plan.links.items()
        )
        lines += ["clean() {", *(f"rm -rf{words}" for words in batches([scratch, *beside.values()])), "}"]
        lines += ["trap clean EXIT", f"echo {_VERIFIED}", *(f"mkdir -p{words}" for words in batches(plan.folders))]
        lines += (f"mv {word(old)} {word(new)}" for old, new in zip(numbered, beside.values()))
        for folder, paths in self._by_folder.items():
            moved = batches(f"{beside[folder]}/{posixpath.basename(path)}" for path in paths)
            lines += [f"mv -f{words} {word(folder)}/" for words in moved]
        return as_script([*lines, *self._attributes(plan.modes), *self._attributes(plan.folders)])

    def _attributes(self, files: Files) -> Iterator[str]:
        """Yield the commands that set the files' owners and modes.

        Only root can change an owner, so that may fail silently. It would clear a set-ID bit, so the mode is set
        second.
        """
        by_owner, by_mode = defaultdict(list), defaultdict(list)
        for path, status in files.items():
            by_owner[status.owner].append(path)
            by_mode[status.permissions].append(path)
        for owner, paths in by_owner.items():
            yield from (f"chown {owner}{words} 2>/dev/null || :" for words in self._container.batches(paths) if owner)
        for mode, paths in by_mode.items():
            yield from (f"chmod {mode:05o}{words}" for words in self._container.batches(paths))


def _header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, int(time.time())
    return header_of(member)
