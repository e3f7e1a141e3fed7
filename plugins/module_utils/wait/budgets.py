"""How long each class of problem may last before a wait gives up."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable

from ..health.containers import containers_of
from ..health.problems import FATAL, Problem, is_crash_looping
from ..kube.objects import Object

# Watches of different kinds are not in step, so a problem must show for a moment, and so must its end.
CONFIRM_SECONDS = 0.2
RECOVERY_SECONDS = 1


class Budgets:
    """Tracks how long each problem of a wait has lasted, against the limits in `fail_after`."""

    def __init__(self, fail_after: dict[str, float] | None, clock: Callable[[], float] = time.monotonic) -> None:
        """Start with no problems seen. If `fail_after` is None, no problem ever uses up its budget."""
        self._fail_after = fail_after
        self._clock = clock
        self._first_seen: dict[Hashable, float] = {}
        self._began: dict[Hashable, float] = {}
        self._last_seen: dict[Hashable, float] = {}
        self._round_began = clock()
        self._restarts_at_first: dict[Hashable, int] = {}
        self._restarts_when_ready: dict[Hashable, int] = {}

    def age(self, *key: Hashable) -> float:
        """Return the seconds since this method was first called with the key."""
        return self._clock() - self._first_seen.setdefault(key, self._clock())

    def next_round(self) -> None:
        """Forget the problems that have ended, so that a problem that returns has its whole budget again."""
        for key in [key for key, seen in self._last_seen.items() if self._round_began - seen > RECOVERY_SECONDS]:
            del self._began[key], self._last_seen[key]
        self._round_began = self._clock()

    def note_ready(self, pods: list[Object]) -> None:
        """Record that these pods are ready, so that their restarts so far do not count against the budget."""
        for pod in pods:
            for container in containers_of(pod):
                self._restarts_when_ready[pod["metadata"]["uid"], container.name, "restarts"] = container.restarts

    def is_spent(self, problem: Problem) -> bool:
        """Record that the problem is present, and return whether it has used up its seconds or its restarts."""
        if self._fail_after is None or problem.budget is None:
            return False
        # The key leaves out the reason, because the kubelet alternates between two reasons for one problem.
        container = problem.container
        key = (problem.subject["metadata"]["uid"], container and container.name, problem.budget)
        now = self._last_seen[key] = self._clock()
        age = now - self._began.setdefault(key, now)
        if problem.budget == "restarts" and container:
            earlier = 0 if is_crash_looping(container) else self._restarts_at_first.setdefault(key, container.restarts)
            restarts = container.restarts - self._restarts_when_ready.get(key, earlier)
            return restarts >= self._fail_after["restarts"] and age >= CONFIRM_SECONDS
        return age >= max(CONFIRM_SECONDS, 0 if problem.budget == FATAL else self._fail_after[problem.budget])
