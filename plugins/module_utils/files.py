"""Hash and replace files on the host that runs the task."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

from .libraries import yaml

CHUNK = 2**20
# PyYAML leaves 12e34, 089, 0o17 and y unquoted, and k3s would read numbers and a boolean.
_NOT_TEXT_IN_GO = re.compile(r"([-+]?([\d_]*\.?[\d_]+\.?([eE][-+]?[\d_]+)?|0[oOxXbB][\da-fA-F_]+)|[yYnN])$")


def sha256(file: BinaryIO) -> str:
    """Return the hexadecimal SHA-256 digest of a file, from its current position to its end."""
    digest = hashlib.sha256()
    while chunk := file.read(CHUNK):
        digest.update(chunk)
    return digest.hexdigest()


def write_atomically(path: Path, content: bytes | BinaryIO, mode: int, owner: tuple[int, int] | None = None) -> None:
    """Write a temporary file beside the path, and rename it to the path.

    k3s ignores the temporary file's name in its folders. `owner` is a UID and a GID, and is set only if permitted.
    """
    descriptor, draft = tempfile.mkstemp(".draft", f".{path.name[:50]}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file)
            file.flush()
            with contextlib.suppress(PermissionError):
                os.fchown(descriptor, *(owner or (-1, -1)))
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def replace_file(path: Path, content: bytes, mode: int | None = None) -> None:
    """Rewrite a user's file atomically, following a symbolic link.

    The file keeps its owner and, unless `mode` is given, its mode. A new file gets mode 0600 by default.
    """
    old = path.stat() if path.exists() else None
    write_atomically(path.resolve(), content, mode or (old.st_mode if old else 0o600), old and (old.st_uid, old.st_gid))


def to_yaml(value: Any) -> str:
    """Return the value as YAML for a Go program, quoting the strings that Go would read as numbers or booleans."""

    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NOT_TEXT_IN_GO, None)
    return str(yaml.dump(value, Dumper=Dumper, width=2**30, allow_unicode=True))
