"""Fetch files from a container, verify that each is complete, and put them in place."""

from __future__ import annotations

import io
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...errors import Failure
from ...text import join_some, printable
from ..command import Capture
from ..scratch import scratch_folder
from .container import ContainerFiles, as_script, program_check
from .local import transfer_digest
from .plan import CopyPlan

_TRIES = 3
# How many times the size of a growing file is read. A file that is rewritten in place shrinks between two reads.
_SIZE_SAMPLES = 8
# The shell's own arguments are a file of known content that no other file holds, and that needs no writable folder.
# With this file between the others, one cat sends thousands of files, and no size has to be trusted.
_SEPARATOR_FILE = "/proc/$$/cmdline"
_LONGEST_SEPARATOR = 4096
_FRAMES_PER_WRITE = 16


@dataclass
class _Received:
    """One file in the scratch folder."""

    path: str
    size: int = 0
    digest: Any = field(default_factory=transfer_digest)


def download(plan: CopyPlan, source: ContainerFiles, on_change: Callable[[], None], allow_growing: bool) -> None:
    """Fetch and write what the plan lists. `on_change` is called before the first write to the destination.

    Only names that the plan has checked are written, since the stream itself holds no names.
    """
    with scratch_folder(plan.scratch) as scratch:
        sizes = {plan.sources[path]: status.size for path, status in plan.files.items()}
        received = _fetch(source, sizes, scratch, allow_growing)
        on_change()
        for path in plan.folders:
            os.makedirs(path, 0o700, exist_ok=True)
        for path, status in plan.files.items():
            os.chmod(received[plan.sources[path]], status.permissions)
            os.replace(received[plan.sources[path]], path)
        for path, status in plan.links.items():
            os.symlink(status.target, os.path.join(scratch, "link"))
            os.replace(os.path.join(scratch, "link"), path)
    for path, status in sorted({**plan.folders, **plan.modes}.items(), reverse=True):
        os.chmod(path, status.permissions)


def _fetch(source: ContainerFiles, listed_sizes: dict[str, int], scratch: str, allow_growing: bool) -> dict[str, str]:
    """Fetch the files into `scratch`, and return the local path of each.

    A file is complete if a second read in the container, also to the file's end, gives the same checksum.
    """
    local = {path: os.path.join(scratch, str(number)) for number, path in enumerate(listed_sizes)}
    pending = list(local)
    for _try in range(_TRIES):
        if not pending:
            break
        received = {path: _Received(local[path]) for path in pending}
        checksums = _receive(source, received)
        changed = {path: file for path, file in received.items() if file.digest.hexdigest() != checksums.get(path)}
        grown = _only_grown(source, changed, listed_sizes)
        if grown and not allow_growing:
            raise Failure(
                "CopyFailed",
                f"Nothing was copied: {join_some(sorted(map(printable, grown)), 3)} {source} is still being written. "
                "Wait for its end or, for a log, set allow_growing to take it as far as it goes.",
            )
        pending = [path for path in changed if path not in grown]
    if pending:
        names = join_some(list(map(printable, pending)), 3)
        advice = "Stop what writes to it, or copy a snapshot of it."
        raise Failure("CopyFailed", f"Nothing was copied: {names} {source} changed each time it was read. {advice}")
    return local


def _receive(source: ContainerFiles, files: dict[str, _Received]) -> dict[str, str]:
    """Receive the files, and return the checksums that the container has computed meanwhile."""
    paths, token = list(files), uuid.uuid4().hex
    script = [
        program_check(["cat", "md5sum"]),
        *("sums() {", *(f"md5sum{words} 2>/dev/null || :" for words in source.batches(paths)), "}"),
        *(
            "files() {",
            *(f"cat{words} 2>/dev/null || :" for words in source.batches(paths, f" {_SEPARATOR_FILE}")),
            "}",
        ),
        f"cat {_SEPARATOR_FILE}",
        "{ all=$(sums & files >&3; wait; echo .); } 3>&1",
        'printf %s "$all"',
    ]
    splitter = _Splitter(list(files.values()), f"{token}\0".encode())
    source.run(["-s", token], io.BytesIO(as_script(script)), splitter, Capture())
    return source.parse_checksums(splitter.rest(), paths, 32)


def _only_grown(source: ContainerFiles, changed: dict[str, _Received], listed_sizes: dict[str, int]) -> set[str]:
    """Return the files that are only being appended to, as a log is. Fail with the cause if one cannot be read.

    What was received must still be their beginning, and they must never be seen to shrink.
    """
    if not changed:
        return set()
    script = [f"{{ head -c {file.size} | md5sum; }} < {source.word(path)}" for path, file in changed.items()]
    checksums = source.output(script, ["head", "md5sum"]).decode(errors="replace").splitlines()
    sizes = {
        path: file.size
        for (path, file), line in zip(changed.items(), checksums)
        if line.startswith(file.digest.hexdigest()) and file.size >= listed_sizes[path]
    }
    for _sample in range(_SIZE_SAMPLES):
        found = source.current_status(list(sizes), follow=True)
        sizes = {path: status.size for path, status in found.items() if status.size >= sizes[path]}
    return {path for path, size in sizes.items() if size > changed[path].size}


class _Splitter(io.BytesIO):
    """A sink that splits the container's output into the files.

    The output is a separator that ends in `token`, and then each file followed by that separator.
    """

    def __init__(self, files: list[_Received], token: bytes) -> None:
        self._files = files[::-1]
        self._token = token
        self._separator = self._held = b""
        self._rest = Capture()
        self._batch: list[bytes] = []
        for file in files:
            with open(file.path, "wb"):
                pass

    def write(self, data: Any) -> int:
        """Take one frame of output. Frames are split and written in batches."""
        self._batch.append(data)
        if len(self._batch) == _FRAMES_PER_WRITE:
            self._split()
        return len(data)

    def rest(self) -> bytes:
        """Write what is left of the files, and return what came after the last one."""
        self._split()
        return self._rest.getvalue() + self._held

    def _split(self) -> None:
        held, self._batch = b"".join([self._held, *self._batch]), []
        if not self._separator:
            start, token, rest = held.partition(self._token)
            if not token:
                self._held = held[-_LONGEST_SEPARATOR:]
                return
            self._separator, held = start + token, rest
        *ended, unended = held.split(self._separator)
        for part in ended:
            self._append(part)
            del self._files[-1:]
        # The next separator may have begun.
        self._append(unended[: -len(self._separator)])
        self._held = unended[-len(self._separator) :]

    def _append(self, data: bytes) -> None:
        if not self._files:
            self._rest.write(data)
        elif data:
            received = self._files[-1]
            received.size += len(data)
            received.digest.update(data)
            with open(received.path, "ab") as file:
                file.write(data)
