"""Take turns with the other tasks on this machine that write to the same NetBird server.

NetBird has no conditional writes, so two forks that read and then write would undo or duplicate each other's work.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..errors import Failure
from ..http.retry import Deadline

PATIENCE = 600


@contextlib.contextmanager
def turn_at(server: str) -> Iterator[None]:
    name = hashlib.sha256(server.encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir(), f"windlass-netbird-{os.getuid()}-{name}.lock")
    deadline = Deadline(PATIENCE)
    while (descriptor := _locked(path)) is None:
        if not deadline.pause():
            raise Failure("Timeout", f"Another task has been writing to {server} for {PATIENCE} s. It holds {path}.")
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def _locked(path: Path) -> int | None:
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The previous holder may have removed the file between the two calls above.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None
