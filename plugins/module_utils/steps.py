"""Take access away in steps that do not depend on each other's success."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from .errors import Failure, Unavailable
from .text import some

Step = Callable[[], AbstractContextManager[None]]
# Each of them has used up the whole request_timeout.
_MAX_OUTAGES = 3


@contextlib.contextmanager
def independent_steps() -> Iterator[Step]:
    """Yield a context manager for one step. A step's failure is held back until the end, and then all are named.

    Put a loop of steps in a step of its own. That one ends early if the server keeps failing, and the next goes on.
    """
    failures: list[Failure] = []
    # For each step that is under way, how many of the steps within it have met an outage.
    outages: list[int] = []

    @contextlib.contextmanager
    def step() -> Iterator[None]:
        outages.append(0)
        try:
            try:
                yield
            finally:
                outages.pop()
        except Failure as failure:
            failures.append(failure)
            if outages and isinstance(failure, Unavailable):
                outages[-1] += 1
                if outages[-1] >= _MAX_OUTAGES:
                    raise Unavailable(
                        failure.reason, "More writes of this kind were not tried. Run it again."
                    ) from None

    try:
        yield step
    except Failure as failure:
        failures.append(failure)
    if failures:
        first = failures[0]
        first.msg = some(list(dict.fromkeys(failure.msg for failure in failures)), separator="\n")
        first.details["changed"] = any(failure.details.get("changed", False) for failure in failures)
        raise first
