"""A container's side of a copy, through its shell. Scripts travel as input, with every name quoted."""

from __future__ import annotations

import io
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from ...errors import ExternalError, Failure
from ...text import clip
from ..command import SHELL, Capture, Container
from .local import Splitter
from .plan import CopyPlan, Files, FileStatus, FileSystem, check_count

_MISSING = "This image lacks "
# Well below the limit on the size of a command's arguments.
_BATCH_LENGTH = 16_000
# A name and a link's target, each ended by NUL.
_NAME = r"""
name() {
  if [ -L "$1" ]; then printf '%s\0' "$1"; readlink "$1"; printf '\0'; elif [ -e "$1" ]; then printf '%s\0\0' "$1"; fi
}
"""
_WALK = r"""
walk() {
  [ -r "$1" ] && [ -x "$1" ] || { echo "cannot read $1" >&2; exit 1; }
  for f in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    name "$f"
    if [ -n "$deep" ] && [ -d "$f" ] && [ ! -L "$f" ]; then walk "$f"; fi
  done
}
"""
# A name can hold any character, but no path here has a double slash.
_STATUS_FORMAT = "%f %s %u:%g %n//"
_STATUS = re.compile(rb"([0-9a-f]+) (\d+) (\d+:\d+) (.*?)//\n", re.DOTALL)


class ContainerFiles(FileSystem):
    """A container's files, read and written through shell commands in it."""

    def __init__(self, container: Container, timeout: float) -> None:
        self._container = container
        self._timeout = timeout

    def __str__(self) -> str:
        return f"in {self._container}"

    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        if not paths:
            return {}
        script = [] if follow else [_NAME, *(f'for f in {words}; do name "$f"; done' for words in batches(paths))]
        # stat fails for those that do not exist. Any other complaint is looked at below.
        options = f"{'-L ' if follow else ''}-c '{_STATUS_FORMAT}'"
        script += [r"printf '\0'", *(f"stat {options} {words} || :" for words in batches(paths))]
        complaints = Capture()
        names, _nul, lines = self._output(script, ["stat", "readlink"], complaints).rpartition(b"\0")
        if denied := re.search(rb".*Permission denied", complaints.getvalue()):
            raise Failure("CopyFailed", f"Cannot look {self}: {clip(denied[0].decode(errors='replace'))}.")
        targets, given = _targets(names), {safe(path): path for path in paths}
        found = {os.fsdecode(line[4]): line for line in _STATUS.finditer(lines)}
        return {
            given[name]: FileStatus(int(line[1], 16), int(line[2]), line[3].decode(), targets.get(name, ""))
            for name, line in found.items()
            if name in given
        }

    def names(self, folder: str, deep: bool = False) -> list[str]:
        top = safe(folder)
        script = [_NAME, _WALK, f"deep={'yes' if deep else ''}", f"walk {shlex.quote(top)}"]
        return [name.removeprefix(f"{top}/") for name in _targets(self._output(script, ["readlink"]))]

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
        output = self._output([f"sha256sum {words} || :" for words in batches(paths)], ["sha256sum"])
        found, position = {}, 0
        for path in paths:
            name = os.fsencode(safe(path))
            # GNU's marks a line whose name it has escaped. Busybox's escapes nothing.
            escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n")
            for mark, shown in ((b"", name), (b"\\", escaped), (b"\\", escaped.replace(b"\r", b"\\r"))):
                start = position + len(mark)
                if output.startswith(mark, position) and output.startswith(b"  " + shown + b"\n", start + 64):
                    found[path], position = output[start : start + 64].decode(errors="replace"), start + 67 + len(shown)
                    break
        return found

    def fetch(self, plan: CopyPlan, scratch: str) -> Splitter:
        """The plan's files, verified, in a local folder."""
        sizes = {plan.sources[path]: status.size for path, status in plan.files.items()}
        if not sizes:
            return Splitter(scratch, [])
        whole = [f"cat {words}" for words in batches(sizes)]
        # Slower, but it also copies a log that is growing.
        as_listed = [f"head -c {size} {shlex.quote(safe(path))}" for path, size in sizes.items()]
        for reading, program in ((whole, "cat"), (as_listed, "head")):
            received, checksum = Splitter(scratch, list(sizes.values())), Capture()
            script = ["files() {", *reading, "}", "files 2>/dev/null | md5sum >&2 &", "files", "wait"]
            self._run_script(script, [program, "md5sum"], received, checksum)
            if not received.missing and received.digest.hexdigest().encode() in checksum.getvalue():
                return received
        raise Failure("CopyFailed", f"Nothing was copied: the source {self} changed while it was read. Run again.")

    def run(self, arguments: list[str], stdin: BinaryIO, stdout: BinaryIO, stderr: Capture) -> None:
        """The container's shell, with these arguments. Whether anything has changed is for the caller to say."""
        try:
            code = self._container.run([SHELL, *arguments], stdin, stdout, stderr, self._timeout)
        except Failure as failure:
            if isinstance(failure, ExternalError) and failure.reason == "ExecFailed" and SHELL in failure.explanation:
                raise self._lacking(SHELL) from None
            details = {key: value for key, value in failure.details.items() if key != "changed"}
            raise Failure(failure.reason, failure.msg, **details) from None
        lines = stderr.getvalue().decode(errors="backslashreplace").strip().splitlines()
        if code and lines and lines[-1].startswith(_MISSING):
            raise self._lacking(lines[-1].removeprefix(_MISSING))
        if code:
            complaint = clip("; ".join(lines[-3:]).rstrip("."), 600) or f"its shell exited with {code}"
            raise Failure("CopyFailed", f"Cannot copy {self}: {complaint}.")

    def _output(self, script: list[str], programs: list[str], stderr: Capture | None = None) -> bytes:
        output = Capture()
        self._run_script(script, programs, output, Capture() if stderr is None else stderr)
        return output.getvalue()

    def _run_script(self, script: list[str], programs: list[str], stdout: BinaryIO, stderr: Capture) -> None:
        self.run(["-s"], io.BytesIO(as_script([needing(programs), *script])), stdout, stderr)

    def _lacking(self, programs: str) -> Failure:
        advice = "Add busybox to the image, or copy through another container that mounts the same volume."
        return Failure("MissingProgram", f"A copy needs {programs}, which {self._container} does not have. {advice}")


def needing(programs: list[str]) -> str:
    """A line of script that stops it if any of the programs is missing."""
    check = f'for p in {" ".join(programs)}; do command -v $p >/dev/null || lacks="$lacks, $p"; done'
    return f'lacks=; {check}; [ -z "$lacks" ] || {{ echo "{_MISSING}${{lacks#, }}" >&2; exit 127; }}'


def as_script(lines: Iterable[str]) -> bytes:
    """In braces, so that none of it runs unless all of it has arrived."""
    return os.fsencode("\n".join(["{", "set -e", "export LC_ALL=C", *lines, "} </dev/null", ""]))


def safe(path: str) -> str:
    """The path in a form that no program takes for an option."""
    return path if path.startswith(("/", "./")) or path == "." else f"./{path}"


def batches(paths: Iterable[str]) -> Iterator[str]:
    """The paths as quoted words, as many at a time as one command can take."""
    words = ""
    for path in paths:
        if len(words) > _BATCH_LENGTH:
            yield words
            words = ""
        words += f" {shlex.quote(safe(path))}"
    if words:
        yield words


def _targets(output: bytes) -> dict[str, str]:
    fields = os.fsdecode(output).split("\0")
    return {name: target.removesuffix("\n") for name, target in zip(fields[::2], fields[1::2])}
