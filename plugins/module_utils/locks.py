"""File locks between the processes of this machine. The kernel releases a lock whose holder is killed."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

_POLL_SECONDS = 0.002


def acquire(try_lock: Callable[[], None], seconds: float) -> bool:
    """Repeat a non-blocking flock or lockf until it succeeds. Return False if time runs out first."""
    end = time.monotonic() + seconds
    while True:
        with contextlib.suppress(BlockingIOError, PermissionError):
            try_lock()
            return True
        if time.monotonic() >= end:
            return False
        time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def locked(path: Path, seconds: float, shared: bool = False, temporary: bool = False) -> Iterator[None]:
    """Lock a folder, or a `temporary` lock file that exists only while it is held.

    Raise TimeoutError if the lock is not free within `seconds`.
    """
    end, operation = time.monotonic() + seconds, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB
    while True:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW if temporary else os.O_RDONLY, 0o600)
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, descriptor)
            if not acquire(partial(fcntl.flock, descriptor, operation), end - time.monotonic()):
                raise TimeoutError
            if temporary:
                # The previous holder has removed the file that we waited for.
                if not os.fstat(descriptor).st_nlink:
                    continue
                stack.callback(path.unlink, missing_ok=True)
            yield
            return
