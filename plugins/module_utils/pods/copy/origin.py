"""Remember where a fetched file or folder came from, so that the same two paths bring it back.

The paths alone cannot tell a restore from a first copy. The note is an extended attribute, so it is no part of the
copy's content. Where the system has none, as in Python on macOS, the way back follows the usual rules.
"""

from __future__ import annotations

import contextlib
import os
import stat

from .files import without_spare_slashes
from .plan import names_a_folder

ATTRIBUTE = "user.windlass.remote_path"


def note_origin(fetched: str, remote_path: str) -> None:
    """Store the remote path in an extended attribute of the fetched file or folder, where the system allows it.

    Setting an attribute needs write permission, so a read-only file is made writable for a moment.
    """
    if _origin(fetched) == remote_path:
        return
    with contextlib.suppress(OSError, AttributeError), contextlib.ExitStack() as stack:
        if not (mode := os.stat(fetched).st_mode) & stat.S_IWUSR:
            os.chmod(fetched, mode | stat.S_IWUSR)
            stack.callback(os.chmod, fetched, mode)
        os.setxattr(fetched, ATTRIBUTE, os.fsencode(remote_path))


def restoring_paths(local_path: str, remote_path: str) -> tuple[str, str] | None:
    """Return the source and destination that undo an earlier fetch with these paths, if there was one."""
    target = without_spare_slashes(remote_path)
    candidates = [(local_path, remote_path), (os.path.join(local_path, os.path.basename(target)), target)]
    for fetched, origin in reversed(candidates) if names_a_folder(local_path) else candidates:
        if _origin(fetched) == origin:
            return os.path.join(fetched, "") if os.path.isdir(fetched) else fetched, target
    return None


def _origin(fetched: str) -> str | None:
    try:
        return os.fsdecode(os.getxattr(fetched, ATTRIBUTE))
    except (OSError, AttributeError):
        return None
