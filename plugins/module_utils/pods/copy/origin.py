"""Remember where a fetched file or folder came from, so that the same two paths bring it back.

The paths alone cannot tell a restore from a first copy. The note is an extended attribute, so it is no part of the
copy's content. Where the system has none, as macOS's Python does not, the way back follows the usual rules.
"""

from __future__ import annotations

import contextlib
import os

from .files import without_spare_slashes
from .plan import names_a_folder

ATTRIBUTE = "user.windlass.remote_path"


def note_origin(fetched: str, remote_path: str) -> None:
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(fetched, ATTRIBUTE, os.fsencode(remote_path))


def paths_to_pod(local_path: str, remote_path: str) -> tuple[str, str]:
    """Return the source and destination of a copy to a pod. If a fetch with these paths came first, they undo it."""
    inside = os.path.join(local_path, os.path.basename(remote_path))
    for fetched in (inside, local_path) if names_a_folder(local_path) else (local_path, inside):
        with contextlib.suppress(OSError, AttributeError):
            if os.getxattr(fetched, ATTRIBUTE) == os.fsencode(remote_path):
                return os.path.join(fetched, "") if os.path.isdir(fetched) else fetched, without_spare_slashes(
                    remote_path
                )
    return local_path, remote_path
