"""The container's side of a copy, which works through its shell. Scripts are sent on stdin, with every name quoted."""

from __future__ import annotations

import io
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from ...errors import Failure, NoSuchProgram
from ...health.containers import containers_of
from ...kube.objects import POD, Ref
from ...text import clip
from ..command import SHELL, Capture, Container
from ..scratch import PREFIX, SCRATCH_NAME
from .files import LOST_AND_FOUND, Files, FileStatus, FileSystem, check_count

_MISSING = "This image lacks "
# Well below the limit on the size of a command's arguments.
_BATCH_LENGTH = 16_000
# Prints a name and its link target, each ended by NUL.
_NAME = r"""
name() {
  if [ -L "$1" ]; then printf '%s\0' "$1"; readlink "$1"; printf '\0'; elif [ -e "$1" ]; then printf '%s\0\0' "$1"; fi
}
"""
_WALK = r"""
walk() {
  [ -r "$1" ] && [ -x "$1" ] || { echo "cannot read $1" >&2; exit 1; }
  for f in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    case $f in */"$closed"|*/.windlass-????????????_*) [ -r "$f" ] && [ -x "$f" ] || continue;; esac
    name "$f"
    if [ -n "$deep" ] && [ -d "$f" ] && [ ! -L "$f" ]; then walk "$f"; fi
  done
}
"""
# Prints the scratch folders that no process uses. The shell that fills a folder has its name as an argument.
_UNUSED = rf"""
unused() {{
  for s in "$1"/{PREFIX}*; do
    [ -d "$s" ] && [ -O "$s" ] || continue
    run=${{s##*/}}
    case $(cat /proc/[0-9]*/cmdline 2>/dev/null) in *"${{run%.new}}"*) continue;; esac
    if [ -d "$s" ]; then printf '%s\0' "$s"; fi
  done
}}
"""
# A name can hold any character, but no path here has a double slash.
_STATUS_FORMAT = "%f %s %u:%g %n//"
_STATUS = re.compile(rb"([0-9a-f]+) (\d+) (\d+:\d+) (.*?)//\n", re.DOTALL)


class ContainerFiles(FileSystem):
    """A container's files, read and written through shell commands in it."""

    def __init__(self, container: Container, timeout: float) -> None:
        self.container = container
        self._timeout = timeout
        self._seen: dict[str, FileStatus | None] = {}

    def __str__(self) -> str:
        return f"in {self.container}"

    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        """Return the status of the paths that exist. Each look-up costs a request, so the answers are cached."""
        self._seen.update(dict.fromkeys(new := [path for path in paths if path not in self._seen]))
        self._seen.update(self.current_status(new))
        found = {path: status for path in paths if (status := self._seen[path])}
        links = [path for path, status in found.items() if follow and status.is_link]
        for path in links:
            del found[path]
        return {**found, **self.current_status(links, follow=True)}

    def current_status(self, paths: Sequence[str], follow: bool = False) -> Files:
        """Return the status of the paths that exist, without the cache of `status`."""
        if not paths:
            return {}
        script = [] if follow else [_NAME, *(f'for f in {words}; do name "$f"; done' for words in self.batches(paths))]
        # stat fails for paths that do not exist. Its stderr is checked below for denied access.
        options = f"{'-L ' if follow else ''}-c '{_STATUS_FORMAT}'"
        script += [r"printf '\0'", *(f"stat {options} {words} || :" for words in self.batches(paths))]
        complaints = Capture()
        names, _nul, lines = self.output(script, ["stat", "readlink"], complaints).rpartition(b"\0")
        if denied := re.search(rb".*Permission denied", complaints.getvalue()):
            raise Failure("CopyFailed", f"Cannot look {self}: {clip(denied[0].decode(errors='replace'))}.")
        targets, given = link_targets(names), {self.path(path): path for path in paths}
        found = {os.fsdecode(line[4]): line for line in _STATUS.finditer(lines)}
        return {
            given[name]: FileStatus(int(line[1], 16), int(line[2]), line[3].decode(), targets.get(name, ""))
            for name, line in found.items()
            if name in given
        }

    def names(self, folder: str, deep: bool = False) -> list[str]:
        top = self.path(folder)
        script = [_NAME, _WALK, f"closed={LOST_AND_FOUND} deep={'yes' if deep else ''}", f"walk {shlex.quote(top)}"]
        names = [name.removeprefix(f"{top}/") for name in link_targets(self.output(script, ["readlink"]))]
        return [name for name in names if not any(map(SCRATCH_NAME.fullmatch, name.split("/")))]

    def real_paths(self, paths: Sequence[str]) -> dict[str, str]:
        start = self.container.debug.working_folder if self.container.debug else ""
        real = super().real_paths([posixpath.join(start, path) for path in paths])
        return {path: real[posixpath.join(start, path)] for path in paths}

    def walk(self, folder: str) -> Files:
        names = self.names(folder, deep=True)
        check_count(len(names), folder)
        statuses = self.status([posixpath.join(folder, name) for name in names])
        found: Files = {}
        for name in names:
            parent, _slash, last = name.rpartition("/")
            # What the container prints is not trusted: each name must be directly in a folder that came before it.
            if (
                last in ("", ".", "..")
                or name.startswith("/")
                or (parent and not (parent in found and found[parent].is_folder))
            ):
                raise Failure("CopyFailed", f"Nothing was copied: the listing of {folder} {self} has {name!r} in it.")
            if status := statuses.get(posixpath.join(folder, name)):
                found[name] = status
        return found

    def checksums(self, paths: Sequence[str]) -> dict[str, str]:
        if not paths:
            return {}
        output = self.output([f"sha256sum {words} || :" for words in self.batches(paths)], ["sha256sum"])
        return self.parse_checksums(output, paths, 64)

    def parse_checksums(self, output: bytes, paths: Sequence[str], digits: int) -> dict[str, str]:
        """Return the checksums by path from the output of md5sum or sha256sum, which may lack some of the paths."""
        found, position = {}, 0
        for path in paths:
            name = os.fsencode(self.path(path))
            # GNU's tools put a backslash before a line whose name they have escaped. Busybox's escape nothing.
            escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n")
            for mark, shown in ((b"", name), (b"\\", escaped), (b"\\", escaped.replace(b"\r", b"\\r"))):
                start, ending = position + len(mark), b"  " + shown + b"\n"
                if output.startswith(mark, position) and output.startswith(ending, start + digits):
                    found[path] = output[start : start + digits].decode(errors="replace")
                    position = start + digits + len(ending)
                    break
        return found

    def remove_abandoned(self, folders: Sequence[str], dry_run: bool) -> bool:
        """Remove the unused scratch folders in these folders, and return whether there were any.

        Another container may share the volume. Its processes cannot be seen, so its folders stay while it runs.
        """
        script = [_UNUSED, *(f'for f in{words}; do unused "$f"; done' for words in self.batches(folders))]
        listed = os.fsdecode(self.output(script, ["cat"])).split("\0")
        names = {path: SCRATCH_NAME.fullmatch(posixpath.basename(path)) for path in listed}
        paths = [path for path, name in names.items() if name and not self._is_a_peer(name["container"], name["pod"])]
        if paths and not dry_run:
            self.output([f"rm -rf{words}" for words in self.batches(paths)], ["rm"])
        return bool(paths)

    def path(self, path: str) -> str:
        """Return the path as the shell sees it, in a form that no program takes for an option."""
        if self.container.debug and not path.startswith("/proc/"):
            return self.container.debug.root + path
        return path if path.startswith(("/", "./")) or path == "." else f"./{path}"

    def word(self, path: str) -> str:
        """Return the result of `path`, quoted as one shell word."""
        return shlex.quote(self.path(path))

    def batches(self, paths: Iterable[str], after_each: str = "") -> Iterator[str]:
        """Yield the paths as strings of quoted words, each short enough for one command.

        Each string starts with a space, and `after_each` follows every path.
        """
        words = ""
        for path in paths:
            if len(words) > _BATCH_LENGTH:
                yield words
                words = ""
            words += f" {self.word(path)}{after_each}"
        if words:
            yield words

    def run(self, arguments: list[str], stdin: BinaryIO, stdout: BinaryIO, stderr: Capture) -> None:
        """Run the container's shell with these arguments, and fail if its exit code is not 0.

        A failure carries no `changed`. The caller decides whether anything has changed.
        """
        try:
            code = self.container.run([SHELL, *arguments], stdin, stdout, stderr, self._timeout)
        except NoSuchProgram:
            raise self._missing_program_error(SHELL) from None
        except Failure as failure:
            failure.details.pop("changed", None)
            raise
        lines = stderr.getvalue().decode(errors="backslashreplace").strip().splitlines()
        if code and lines and lines[-1].startswith(_MISSING):
            raise self._missing_program_error(lines[-1].removeprefix(_MISSING))
        if code:
            complaint = clip("; ".join(lines[-3:]).rstrip("."), 600) or f"its shell exited with {code}"
            root = self.container.debug.root if self.container.debug else ""
            raise Failure("CopyFailed", f"Cannot copy {self}: {complaint.replace(f'{root}/', '/')}.")

    def output(self, script: list[str], programs: list[str], stderr: Capture | None = None) -> bytes:
        """Run a script that needs these programs, and return its output."""
        output = Capture()
        self.run(["-s"], io.BytesIO(as_script([program_check(programs), *script])), output, stderr or Capture())
        return output.getvalue()

    def _is_a_peer(self, name: str | None, pod_name: str | None) -> bool:
        """Return whether the names are those of another container that may still be running."""
        own = self.container
        if not pod_name or (name, pod_name) == (own.name, own.pod.name):
            return False
        try:
            pod = own.session.client.get(Ref(POD, own.pod.namespace, pod_name))
        except Failure:
            return True
        return any(found.name == name and found.running for found in containers_of(pod or {}))

    def _missing_program_error(self, programs: str) -> Failure:
        owner = "the debug image" if self.container.debug else self.container
        return NoSuchProgram("MissingProgram", f"A copy needs {programs}, which {owner} does not have.")


def program_check(programs: list[str]) -> str:
    """Return a line of shell script that exits with a message if any of the programs is missing."""
    check = f'for p in {" ".join(programs)}; do command -v $p >/dev/null || lacks="$lacks, $p"; done'
    return f'lacks=; {check}; [ -z "$lacks" ] || {{ echo "{_MISSING}${{lacks#, }}" >&2; exit 127; }}'


def as_script(lines: Iterable[str]) -> bytes:
    """Join the lines into a shell script, in braces so that none of it runs unless all of it has arrived."""
    return os.fsencode("\n".join(["{", "set -e", "export LC_ALL=C", *lines, "} </dev/null", ""]))


def link_targets(output: bytes) -> dict[str, str]:
    """Parse pairs of a name and its link target, each ended by NUL, into a dict. The target is "" for other files."""
    fields = os.fsdecode(output).split("\0")
    return {name: target.removesuffix("\n") for name, target in zip(fields[::2], fields[1::2])}
