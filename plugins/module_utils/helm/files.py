"""Read Helm's files, and copy those that it wrote to a private folder to their destination if they differ."""

from __future__ import annotations

import filecmp
from collections.abc import Sequence
from pathlib import Path

from ..errors import Failure
from ..files import write_atomically
from ..kube.objects import dig
from ..libraries import yaml


def files_in(folder: Path) -> set[Path]:
    """Return the relative path of each file in the folder, at any depth."""
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def field_in(path: Path, *keys: str) -> str | None:
    """Return a field of one of Helm's YAML files as text, or None if the file is unreadable or lacks the field."""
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
