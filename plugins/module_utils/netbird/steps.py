"""Take access away in steps that do not depend on each other's success."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from ..errors import Failure, Unavailable
from ..text import some

Step = Callable[[], AbstractContextManager[None]]
# Each of them has used up the whole request_timeout.
_MAX_OUTAGES = 3


@contextlib.contextmanager
def independent_steps() -> Iterator[Step]:
    """Yield a context manager for one step. A step's failure is held back until the end, and then all are named."""
    failures: list[Failure] = []

    @contextlib.contextmanager
    def step() -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            if sum(isinstance(earlier, Unavailable) for earlier in (*failures, failure)) >= _MAX_OUTAGES:
                raise
            failures.append(failure)

    try:
        yield step
    except Failure as failure:
        failures.append(failure)
    if failures:
        first = failures[0]
        first.msg = some(list(dict.fromkeys(failure.msg for failure in failures)), separator="\n")
        first.details["changed"] = any(failure.details.get("changed", False) for failure in failures)
        raise first
