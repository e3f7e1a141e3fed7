"""Programs and files on the host."""

from __future__ import annotations

import contextlib
import io
import os
import re
import shutil
import subprocess
from typing import BinaryIO

from ..errors import Failure
from ..files import sha256
from ..text import clip

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def which(program: str) -> str | None:
    return shutil.which(program, path=SYSTEM_PATH)


def run(*command: str, timeout: float = 60, stdin: str = "", path: str = SYSTEM_PATH, check: bool = True) -> str:
    # Without the caller's KUBECONFIG, which would point `k3s kubectl` at another cluster.
    inherited = {name: value for name, value in os.environ.items() if name != "KUBECONFIG"}
    name = " ".join([os.path.basename(command[0]), *command[1:3]])
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=timeout,
            check=False,
            env={**inherited, "PATH": path, "LC_ALL": "C"},
        )
    except OSError as error:
        raise Failure("CommandFailed", f"Cannot run {command[0]}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise Failure("Timeout", f"`{name}` did not end in {timeout:.0f} s.") from None
    if done.returncode and check:
        output = " ".join((done.stderr or done.stdout).strip().splitlines()[-3:])
        raise Failure("CommandFailed", f"`{name}` failed: {clip(output, 600)}")
    return done.stdout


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
    """Write atomically. k3s watches some folders, and ignores a hidden name without a known suffix."""
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{name}.draft"
    remove(draft)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        remove(draft)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)
