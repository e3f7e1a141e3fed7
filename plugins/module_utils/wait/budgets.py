"""How long each class of problem may last before a wait gives up."""

from __future__ import annotations

import time
from collections.abc import Hashable

from ..health.problems import FATAL, Problem, is_crash_looping

# Watches of different kinds are not in step, so even a hopeless problem must show for a moment.
CONFIRM_SECONDS = 0.2


class Budgets:
    def __init__(self, fail_after: dict[str, float] | None) -> None:
        """With None, no problem ever uses up its budget."""
        self._fail_after = fail_after
        self._first_seen: dict[Hashable, float] = {}
        self._earlier_restarts: dict[Hashable, int] = {}

    def age(self, *key: Hashable) -> float:
        return time.monotonic() - self._first_seen.setdefault(key, time.monotonic())

    def is_spent(self, problem: Problem) -> bool:
        if self._fail_after is None or problem.budget is None:
            return False
        # Not keyed on the reason: the kubelet alternates between two for one problem.
        key = (problem.subject["metadata"]["uid"], problem.container and problem.container.name, problem.budget)
        if problem.budget == "restarts" and problem.container:
            container, allowed = problem.container, self._fail_after["restarts"]
            earlier = 0 if is_crash_looping(container) else self._earlier_restarts.setdefault(key, container.restarts)
            return container.restarts - earlier >= allowed and self.age(*key) >= CONFIRM_SECONDS
        return self.age(*key) >= max(
            CONFIRM_SECONDS, 0 if problem.budget == FATAL else self._fail_after[problem.budget]
        )
