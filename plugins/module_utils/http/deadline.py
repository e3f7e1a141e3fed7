"""Deadlines and the pace of retries."""

from __future__ import annotations

import random
import time

RETRYABLE_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
FIRST_PAUSE = 0.05
LONGEST_PAUSE = 1.0


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._start = time.monotonic()
        self._next_pause = FIRST_PAUSE

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def remaining(self) -> float:
        return max(0.0, self.seconds - self.elapsed)

    def pause(self, at_least: float = 0) -> bool:
        """Sleep before another attempt, longer each time. False, at once, if no time would be left for it."""
        seconds = max(at_least, self._next_pause * random.uniform(0.5, 1))
        self._next_pause = min(self._next_pause * 2, LONGEST_PAUSE)
        if seconds + FIRST_PAUSE >= self.remaining:
            return False
        time.sleep(seconds)
        return True


def retry_after(header: str | None) -> float:
    return float(header) if header and header.isdigit() else 0
