"""Values that the tasks of one run share, in memory that Ansible's workers inherit when it forks them.

Nothing reaches a disk or another program, and it all ends with the run. A shipped module has a cache of its own.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import mmap
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from .locks import acquire

_SIZE = 2**22
_ACCESS_SECONDS = 5

_memory = mmap.mmap(-1, _SIZE)
# This file stays empty. Each byte offset is a lock, which the kernel releases if its holder is killed.
_locks = tempfile.TemporaryFile()  # noqa: SIM115
_threads = threading.Lock()


def descriptor() -> int:
    """Return the file descriptor that a forked process must keep open to go on sharing the cache."""
    return _locks.fileno()


def key_of(*parts: Any) -> str:
    """Return a cache key: the SHA-256 digest of the parts as JSON."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def get(key: str) -> Any:
    """Return the cached value, or None if there is none or the cache stays locked for too long."""
    with _threads, _locked(0, _ACCESS_SECONDS) as is_held:
        return _entries().get(key) if is_held else None


def put(key: str, value: Any) -> None:
    """Store a value that can be written as JSON. If the cache is full, drop all other entries.

    Nothing is stored if the value alone is too large, or if the cache stays locked for too long.
    """
    with _threads, _locked(0, _ACCESS_SECONDS) as is_held:
        for entries in ({**_entries(), key: value}, {key: value}) if is_held else ():
            if len(line := json.dumps(entries).encode() + b"\n") <= _SIZE:
                # The content is valid only once its first byte is restored, so a killed writer leaves nothing half
                # written.
                _memory[:1] = b"\0"
                _memory[1 : len(line)] = line[1:]
                _memory[:1] = line[:1]
                return


def one_at_a_time(key: str, seconds: float) -> contextlib.AbstractContextManager[bool]:
    """Return a context manager that locks the key against other worker processes, but not against other threads.

    If the lock is not free within `seconds`, it yields False and the block runs without the lock.
    """
    return _locked(1 + int(key[:7], 16), seconds)


def _entries() -> dict[str, Any]:
    return dict(json.loads(_memory[: _memory.find(b"\n", 0)])) if _memory[0] else {}


@contextlib.contextmanager
def _locked(position: int, seconds: float) -> Iterator[bool]:
    """Lock one byte of the shared file, and yield whether that succeeded in time.

    This uses lockf, because forked processes would inherit a flock.
    """
    is_held = acquire(lambda: fcntl.lockf(_locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, position), seconds)
    try:
        yield is_held
    finally:
        fcntl.lockf(_locks, fcntl.LOCK_UN, 1, position)
