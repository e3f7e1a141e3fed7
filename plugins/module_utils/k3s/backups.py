"""Back up and restore the files that the role replaces but did not write."""

from __future__ import annotations

import filecmp
import os
import shutil

from . import system
from .layout import BACKUP_DIR, CONFIG_DIR, Layout


def back_up(path: str) -> None:
    """Copy a file, if it exists, into the backup folder. An earlier, different copy stays under a numbered name."""
    copy = BACKUP_DIR + path
    if not os.path.isfile(path):
        return
    if os.path.isfile(copy) and not filecmp.cmp(path, copy, shallow=False):
        os.rename(copy, system.unused_path(copy))
    os.makedirs(BACKUP_DIR, mode=0o700, exist_ok=True)
    _copy(path, copy)


def remove_or_restore(path: str, layout: Layout) -> None:
    """Remove a file that the role manages, or restore its backup if the file belongs to the host and not to k3s."""
    is_of_k3s = path.startswith((f"{CONFIG_DIR}/", f"{layout.data_dir}/")) or path in (layout.unit, layout.environment)
    if os.path.isfile(BACKUP_DIR + path) and not is_of_k3s:
        _copy(BACKUP_DIR + path, path)
    else:
        system.remove(path)


def _copy(source: str, path: str) -> None:
    status = os.stat(source)
    with open(source, "rb") as file:
        system.write(path, file, status.st_mode & 0o7777)
    shutil.chown(path, status.st_uid, status.st_gid)
