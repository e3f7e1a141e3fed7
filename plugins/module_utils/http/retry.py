"""Deadlines, and the retry policy for every API."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from ..errors import Failure, ReplyLost, Unavailable

Outcome = TypeVar("Outcome")

RETRYABLE_STATUSES = frozenset({408, 429, 500, 502, 503, 504, *range(520, 525)})  # 520 to 524 are from gateways.
FIRST_PAUSE = 0.05
LONGEST_PAUSE = 1.0


class Deadline:
    """A time limit that starts when it is created, with exponential backoff for retries within it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._start = time.monotonic()
        self._next_pause = FIRST_PAUSE
        self._extended = False

    @property
    def elapsed(self) -> float:
        """The seconds since the start."""
        return time.monotonic() - self._start

    @property
    def remaining(self) -> float:
        """The seconds that are left, or 0 once the deadline has passed."""
        return max(0.0, self.seconds - self.elapsed)

    def extend_once(self) -> None:
        """Restart the clock. Only the first call has an effect."""
        if not self._extended:
            self._start, self._extended = time.monotonic(), True

    def pause(self, at_least: float = 0) -> bool:
        """Sleep before another attempt, longer each time. Return False at once if no time would be left for it."""
        seconds = max(at_least, self._next_pause * random.uniform(0.5, 1))
        self._next_pause = min(self._next_pause * 2, LONGEST_PAUSE)
        if seconds + FIRST_PAUSE >= self.remaining:
            return False
        time.sleep(seconds)
        return True


class TransientError(Exception):
    """An error after which an attempt is worth repeating. `failure` is what the task reports if none succeeds."""

    def __init__(self, failure: Failure, may_have_happened: bool = False, retry_after: float = 0) -> None:
        super().__init__(failure.msg)
        self.failure = failure
        self.may_have_happened = may_have_happened
        self.retry_after = retry_after


def retry(attempt: Callable[[], Outcome], deadline: Deadline, writes: bool = False) -> Outcome:
    """Call `attempt` again after each TransientError, and raise Unavailable when the deadline leaves no time.

    A write that may have happened raises ReplyLost instead of being repeated.
    """
    while True:
        try:
            return attempt()
        except TransientError as error:
            failure = error.failure
            if writes and error.may_have_happened:
                raise ReplyLost(failure.reason, failure.msg, **failure.details) from None
            if not deadline.pause(min(error.retry_after, deadline.remaining / 2)):
                msg = f"{failure.msg} Tried for {deadline.seconds:g} s (request_timeout)."
                raise Unavailable(failure.reason, msg, **failure.details) from None


def retry_after(header: str | None) -> float:
    """Return the seconds in a Retry-After header, or 0 if it is missing or is not a whole number."""
    return float(header) if header and header.isdigit() else 0
