"""Programs and files on the host."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from .. import programs
from ..errors import Failure, Outcome
from ..files import sha256, write_atomically
from ..http.retry import Deadline
from ..text import clip

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def which(program: str) -> str | None:
    """Return a program's path in the standard system folders, whatever PATH is, or None."""
    return shutil.which(program, path=SYSTEM_PATH)


def run(*command: str, timeout: float = 60, stdin: str = "", path: str = SYSTEM_PATH, check: bool = True) -> str:
    """Run one of the system's programs, and return its output. With `check`, an exit code other than 0 fails."""
    name = " ".join([os.path.basename(command[0]), *command[1:3]])
    try:
        # The caller's KUBECONFIG would point `k3s kubectl` at another cluster.
        done = programs.run(list(command), timeout, {"PATH": path, "LC_ALL": "C", "KUBECONFIG": None}, stdin.encode())
    except OSError as error:
        raise Failure("CommandFailed", f"Cannot run {command[0]}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise Failure("Timeout", f"`{name}` did not end in {timeout:.0f} s.") from None
    if done.returncode and check:
        output = " ".join((done.stderr or done.stdout).decode(errors="replace").strip().splitlines()[-3:])
        raise Failure("CommandFailed", f"`{name}` failed: {clip(output, 600)}")
    return done.stdout.decode(errors="replace")


def try_run(*command: str, path: str = SYSTEM_PATH) -> str | None:
    """Run a program and return its output, or None if it fails."""
    try:
        return run(*command, path=path)
    except Failure:
        return None


def retrying(attempt: Callable[[], Outcome], deadline: Deadline) -> Outcome:
    """Repeat an attempt until it raises no Failure, and at the deadline raise the last one."""
    while True:
        try:
            return attempt()
        except Failure:
            if not deadline.pause(at_least=0.5):
                raise


def read_text(path: str) -> str:
    """Return a file's text without surrounding whitespace, or an empty string if the file is missing."""
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""


def unescaped(path: str) -> str:
    """Decode the octal escapes in a path from one of the kernel's tables, which write a space as \\040."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def sha256_of(path: str) -> str | None:
    """Return a file's SHA-256 in hex, or None if there is no such file."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return sha256(file)


def write(path: str, content: bytes | BinaryIO, mode: int) -> None:
    """Write a file atomically, creating its folders, and remove any temporary copy that a killed run has left."""
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    for draft in file.parent.glob(f".{glob.escape(file.name[:50])}.*draft"):
        draft.unlink()
    write_atomically(file, content, mode)


def unused_path(path: str) -> str:
    """Return the path, with a number appended if it already exists."""
    names = itertools.chain([path], (f"{path}.{number}" for number in itertools.count(1)))
    return next(name for name in names if not os.path.lexists(name))


def move_aside(paths: list[str], folder: str) -> str:
    """Move the paths that exist into a new folder, and return that folder's path.

    A mount point or a link to a folder stays in place, and its content is moved.
    """
    folder = unused_path(folder)
    for path in filter(os.path.lexists, paths):
        is_elsewhere = os.path.isdir(path) and (os.path.ismount(path) or os.path.islink(path))
        target = os.path.join(folder, os.path.basename(path)) if is_elsewhere else folder
        for place in (folder, target):
            os.makedirs(place, mode=0o700, exist_ok=True)
        for source in [os.path.join(path, name) for name in os.listdir(path)] if is_elsewhere else [path]:
            shutil.move(source, target)
    return folder


def remove(path: str) -> None:
    """Delete a file, if it exists."""
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)
