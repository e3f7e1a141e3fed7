"""Create scratch folders, which hold files until they are complete, and remove those that a killed run has left."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..locks import locked

PREFIX = ".windlass-"
# In a container, the name also has the names of the container and pod that made the folder.
SCRATCH_NAME = re.compile(
    rf"{re.escape(PREFIX)}[0-9a-f]{{12}}(_(?P<container>[a-z0-9-]+)_(?P<pod>[a-z0-9.-]+?))?(\.new|\.lock)?"
)
_LONGEST_NAME = 250
_SECONDS_TO_LOCK = 30


def scratch_name(*makers: str) -> str:
    """Return a random name for a scratch folder. `makers` are the names of the container and pod that make it."""
    return "_".join([f"{PREFIX}{uuid.uuid4().hex[:12]}", *makers])[:_LONGEST_NAME]


@contextlib.contextmanager
def scratch_folder(parent: str) -> Iterator[str]:
    """Yield a new private folder in `parent`, and remove it afterwards.

    A lock on a file beside the folder tells other runs that it is in use.
    """
    folder = os.path.join(parent, scratch_name())
    with locked(Path(f"{folder}.lock"), _SECONDS_TO_LOCK, temporary=True):
        os.mkdir(folder, 0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(parents: Iterable[str], dry_run: bool = False) -> bool:
    """Remove the scratch folders whose run has ended. Return whether there were any that this user may remove."""
    found = False
    for lock in (path for parent in parents for path in _locks_in(parent)):
        # A folder that is in use raises TimeoutError, which is an OSError too.
        with contextlib.suppress(OSError), locked(lock, 0, temporary=not dry_run, shared=dry_run):
            if not dry_run:
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            found = True
    return found


def _locks_in(folder: str) -> list[Path]:
    return [path for path in Path(folder).glob(f"{PREFIX}*.lock") if SCRATCH_NAME.fullmatch(path.name)]
