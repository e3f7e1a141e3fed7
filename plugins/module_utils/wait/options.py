"""How long a task waits, and when it gives up early."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..errors import InvalidArguments

# How long a new container without a probe must run, and by how much a restarted one must outlast its previous run.
SHORTEST_RUN = 5


@dataclass(frozen=True)
class WaitOptions:
    """The limits of one wait, with times in seconds.

    `fail_after` is None without fail_fast. After `missing_for` seconds, a missing object is a failure.
    """

    timeout: float
    fail_after: dict[str, float] | None
    stable_for: float = 0
    missing_for: float | None = None
    # Whether a new container without a probe must first run for some seconds.
    checks_new_containers: bool = True
    # For messages: the name of the module's time-out option, and whether the module has the option fail_after.
    timeout_option: str = "wait_timeout"
    offers_fail_after: bool = True

    @classmethod
    def from_options(cls, params: dict[str, Any], missing_for: float | None = None) -> WaitOptions:
        """Return the limits from a task's wait options. Raise InvalidArguments if they are negative or conflict."""
        timeout, stable_for = params["wait_timeout"], params.get("stable_for") or 0
        if min(timeout, stable_for, *params["fail_after"].values()) < 0:
            raise InvalidArguments("wait_timeout, stable_for and fail_after cannot be negative.")
        if stable_for and stable_for >= timeout:
            raise InvalidArguments("stable_for must be shorter than wait_timeout.")
        # A longer stable_for covers the check of new containers.
        checks_new = params.get("stable_for") is None or 0 < stable_for <= SHORTEST_RUN
        return cls(timeout, params["fail_after"] if params["fail_fast"] else None, stable_for, missing_for, checks_new)
