"""Programs and files on the host."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import BinaryIO

from .. import programs
from ..errors import Failure
from ..files import sha256, write_atomically
from ..text import clip

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def which(program: str) -> str | None:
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
    try:
        return run(*command, path=path)
    except Failure:
        return None


def read_text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""


def unescaped(path: str) -> str:
    """A path from one of the kernel's tables, which write a space as \\040."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def sha256_of(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return sha256(file)


def write(path: str, content: bytes | BinaryIO, mode: int) -> None:
    """Write a file atomically, with its folders, and remove any draft of it that a killed run has left."""
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    for draft in file.parent.glob(f".{glob.escape(file.name[:50])}.*draft"):
        draft.unlink()
    write_atomically(file, content, mode)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)
