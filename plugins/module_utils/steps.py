"""Run steps that are all tried even if some fail, such as the writes that revoke access."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from .errors import Failure, Unavailable
from .text import join_some

Step = Callable[[], AbstractContextManager[None]]
# An outer step ends after this many outages, since each outage has used up the whole request_timeout.
_MAX_OUTAGES = 3


@contextlib.contextmanager
def independent_steps() -> Iterator[Step]:
    """Yield a function that makes a context manager for one step, and defer the steps' failures to the end.

    At the end, the first failure is raised with the messages of all of them.
    Wrap a loop of steps in an outer step. The outer step ends early if the server keeps failing, and the step after it
    still runs.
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
        first.msg = join_some(list(dict.fromkeys(failure.msg for failure in failures)), separator="\n")
        first.details["changed"] = any(failure.details.get("changed", False) for failure in failures)
        raise first
