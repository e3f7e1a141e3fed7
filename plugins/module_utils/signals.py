"""Let a task clean up after Ctrl-C or SIGTERM, which otherwise end Ansible's worker or a shipped module at once."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Iterator

# One Ctrl-C arrives as several signals: from the terminal, from Ansible, and from its shutdown of the workers.
_DUPLICATE_SIGNAL_SECONDS = 2


class Interrupted(BaseException):
    """A signal has asked the task to end."""


@contextlib.contextmanager
def unwinding_on_signals(is_shipped: bool) -> Iterator[None]:
    """Raise Interrupted in the block on SIGINT, SIGTERM or SIGHUP, so that clean-up code runs.

    After the block, pass the signal on to its previous handler or, in a shipped module, exit.
    """
    received: list[tuple[int, float]] = []

    def handle(number: int, _frame: object) -> None:
        if not received or time.monotonic() - received[-1][1] > _DUPLICATE_SIGNAL_SECONDS:
            received.append((number, time.monotonic()))
            raise Interrupted

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if may_handle else ()
    previous = {
        number: signal.signal(number, handle)
        for number in numbers
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        if is_shipped:
            _hang_up_when_unread()
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received and is_shipped:
            # The signal itself would skip the clean-up of Ansible's wrapper.
            sys.exit(128 + received[0][0])
        if received:
            signal.raise_signal(received[0][0])


def _hang_up_when_unread() -> None:
    """Send this process SIGHUP once nobody reads its output.

    Over SSH without a terminal, closing the output is the only effect of Ctrl-C.
    """

    def watch() -> None:
        output = select.poll()
        # Errors and hang-ups are reported without being asked for.
        output.register(sys.stdout, 0)
        if any(events & (select.POLLERR | select.POLLHUP) for _descriptor, events in output.poll()):
            os.kill(os.getpid(), signal.SIGHUP)

    threading.Thread(target=watch, daemon=True).start()
