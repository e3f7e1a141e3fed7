"""Run a function in a process of its own, which outlives the task."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable, Collection


def start_daemon(work: Callable[[], object], keep: Collection[int] = ()) -> None:
    """Run `work` in a daemon, by forking twice into a new session and process group.

    Only the file descriptors in `keep` stay open in the daemon. All others point to /dev/null.
    """
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            raise OSError("A background process could not be started")
        return
    code = 1
    try:
        os.setsid()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        # Ansible and SSH wait for their pipes to close. Python's file objects still hold the descriptor numbers, so
        # each is redirected instead of closed.
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {null, *keep}:
            with contextlib.suppress(OSError):
                os.dup2(null, descriptor, inheritable=descriptor <= 2)
        if not os.fork():
            work()
        code = 0
    finally:
        os._exit(code)
