"""Hash and replace files on the host that runs the task."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

from .libraries import yaml

CHUNK = 2**20
# PyYAML leaves 12e34, 089, 0o17 and y unquoted, and k3s would read numbers and a boolean.
_NOT_TEXT_IN_GO = re.compile(r"([-+]?([\d_]*\.?[\d_]+\.?([eE][-+]?[\d_]+)?|0[oOxXbB][\da-fA-F_]+)|[yYnN])$")


def sha256(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(CHUNK):
        digest.update(chunk)
    return digest.hexdigest()


def replace_file(path: Path, content: bytes, mode: int | None = None) -> None:
    """Write by a rename, and through a link. A file keeps its owner and mode, and a new one is private."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft, old = Path(folder, path.name), path.stat() if path.exists() else None
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode or (old.st_mode if old else 0o600))
        with contextlib.suppress(PermissionError):
            if old:
                os.chown(draft, old.st_uid, old.st_gid)
        os.replace(draft, path)


def to_yaml(value: Any) -> str:
    """For a file that a Go program reads."""

    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NOT_TEXT_IN_GO, None)
    return str(yaml.dump(value, Dumper=Dumper, width=2**30, allow_unicode=True))
