"""Read Helm's files, and put what it wrote to a private folder in its place where that differs."""

from __future__ import annotations

import filecmp
from collections.abc import Sequence
from pathlib import Path

from ..errors import Failure
from ..files import write_atomically
from ..kube.objects import dig
from ..libraries import yaml


def files_in(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def field_in(path: Path, *keys: str) -> str | None:
    """A field of one of Helm's YAML files, as text. None if there is no such file or field."""
    try:
        found: str | None = dig(yaml.load(path.read_bytes(), yaml.BaseLoader), *keys)
    except (OSError, yaml.YAMLError):
        return None
    return found


def copy_changed(source: Path, destination: Path, check_mode: bool, stale: Sequence[Path] = ()) -> bool:
    """Copy the files that differ, each atomically, remove the stale ones, and return whether there were any."""
    try:
        differing = [
            name
            for name in sorted(files_in(source))
            if not ((destination / name).is_file() and filecmp.cmp(source / name, destination / name, shallow=False))
        ]
        for name in [] if check_mode else differing:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            with (source / name).open("rb") as file:
                write_atomically(destination / name, file, (source / name).stat().st_mode)
        for path in [] if check_mode else stale:
            path.unlink()
    except OSError as error:
        raise Failure("LocalFile", f"Cannot write to {destination}: {error.strerror}.") from None
    return bool(differing or stale)
