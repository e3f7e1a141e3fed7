"""The changes that a task makes outside the cluster, or in check mode would make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..errors import ApiError, Failure, InvalidArguments, ReplyLost
from ..http.retry import Deadline
from ..plan import Action, PlanTarget

Outcome = TypeVar("Outcome")

SHARED_TAG = "windlass-shared"


@dataclass
class ChangeLog:
    """The log through which a task writes to a cloud. It records each write, and in check mode skips it.

    `tags` are the user's tags for what is created. `before_changing_permissions` is called before each real write that
    changes the pods' permissions, with whether the write grants any.
    """

    check_mode: bool
    timeout: float
    warn: Callable[[str], None]
    tags: dict[str, str] = field(default_factory=dict)
    has_attempted_write: bool = False
    entries: dict[str, Action] = field(default_factory=dict)
    before_changing_permissions: Callable[[bool], None] = field(default=lambda _grants: None)

    def __post_init__(self) -> None:
        if reserved := [key for key in self.tags if key.lower().startswith("windlass")]:
            raise InvalidArguments(f"tags: {reserved[0]} is not allowed, because windlass* tags mark what we own.")

    def change(self, action: str, write: Callable[[str], Outcome], effect: Action = "update") -> Outcome | None:
        """Call `write(action)`, record the change and return the outcome. In check mode, only record it.

        In a message, `action` completes "Cannot ...". A write whose reply was lost is recorded too.
        """
        self.has_attempted_write = True
        try:
            outcome = None if self.check_mode else write(action)
        except ReplyLost:
            self.entries[action] = effect
            raise
        self.entries[action] = effect
        return outcome

    def change_permissions(
        self, action: str, write: Callable[[str], Outcome], effect: Action, grants: bool
    ) -> Outcome | None:
        """Make a `change` to the pods' permissions, after calling `before_changing_permissions` with `grants`."""
        if not self.check_mode:
            self.before_changing_permissions(grants)
        return self.change(action, write, effect)

    def retry_on_conflict(
        self, step: Callable[[], Outcome], may_be_lag: Callable[[ApiError], bool] = lambda _error: False
    ) -> Outcome:
        """Run `step`, and repeat it after a lost reply or a conflict until `timeout` seconds have passed.

        The step must read first, and write only what is missing. It is also repeated after an error for which
        `may_be_lag` is true: one from a server that does not know of a new object yet.
        """
        deadline = Deadline(self.timeout)
        while True:
            try:
                return step()
            except Failure as failure:
                is_lag = isinstance(failure, ApiError) and may_be_lag(failure)
                if not (is_lag or isinstance(failure, ReplyLost) or failure.reason == "Conflict"):
                    raise
                if not deadline.pause():
                    failure.msg += f" Tried for {self.timeout:g} s (request_timeout)."
                    raise

    def missing_tags(self, present: dict[str, str]) -> dict[str, str]:
        """Return the user's tags that `present` lacks or has with another value."""
        return {key: value for key, value in self.tags.items() if present.get(key) != value}

    def missing_repository_tags(self, present: dict[str, str], owner_key: str, owner: str) -> dict[str, str]:
        """Return the tags to add to an existing repository.

        Our own repository gets the user's tags. Another cluster's gets SHARED_TAG, which keeps that cluster from
        deleting it.
        """
        if present.get(owner_key) == owner:
            return self.missing_tags(present)
        return {SHARED_TAG: "true"} if owner_key in present and SHARED_TAG not in present else {}

    def may_delete_repository(self, title: str, present: dict[str, str], owner_key: str, owner: str) -> bool:
        """Return whether the repository's tags say that it is ours and not shared. If not, warn that it is kept."""
        if present.get(owner_key) != owner:
            self.warn(f"We did not make {title} for this cluster, so it is kept.")
        elif SHARED_TAG in present:
            self.warn(f"Another cluster also uses {title}, so it is kept. Remove its mark {SHARED_TAG} to let it go.")
        return present.get(owner_key) == owner and SHARED_TAG not in present

    def add_to(self, target: PlanTarget) -> None:
        """Add each recorded change to the plan."""
        for action, effect in self.entries.items():
            target.add(effect, action)

    def result(self, diff_mode: bool) -> dict[str, Any]:
        """Return `changed`, `actions` and, in diff mode, `diff` for the task's result."""
        diff = [{"prepared": "\n".join(self.entries)}] if diff_mode and self.entries else []
        return {"changed": bool(self.entries), "actions": list(self.entries), **({"diff": diff} if diff else {})}
