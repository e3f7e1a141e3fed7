"""The changes that a task makes outside the cluster, or in check mode would make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..errors import Failure, InvalidArguments, ReplyLost
from ..http.retry import Deadline

Outcome = TypeVar("Outcome")

SHARED = "windlass-shared"


@dataclass
class ChangeLog:
    """`tags` are the user's, for what is created."""

    check_mode: bool
    timeout: float
    warn: Callable[[str], None]
    tags: dict[str, str] = field(default_factory=dict)
    has_tried: bool = False
    entries: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if reserved := [key for key in self.tags if key.lower().startswith("windlass")]:
            raise InvalidArguments(f"tags: {reserved[0]} is not allowed, because windlass* tags mark what we own.")

    def change(self, action: str, write: Callable[[str], Outcome]) -> Outcome | None:
        """`action` completes "Cannot ...", and is passed to `write`."""
        self.has_tried = True
        try:
            outcome = None if self.check_mode else write(action)
        except ReplyLost:
            self.entries[action] = None
            raise
        self.entries[action] = None
        return outcome

    def retry_on_conflict(self, step: Callable[[], Outcome]) -> Outcome:
        """A step reads and then writes what is missing, so a lost reply or a race is met by doing it again."""
        deadline = Deadline(self.timeout)
        while True:
            try:
                return step()
            except Failure as failure:
                if not (isinstance(failure, ReplyLost) or failure.reason == "Conflict") or not deadline.pause():
                    raise

    def lacking_tags(self, present: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in self.tags.items() if present.get(key) != value}

    def lacking_on_repository(self, present: dict[str, str], mark: str, owner: str) -> dict[str, str]:
        """Ours gets the user's tags. Another cluster's is marked, so that it is not deleted with our images in it."""
        if present.get(mark) == owner:
            return self.lacking_tags(present)
        return {SHARED: "true"} if mark in present and SHARED not in present else {}

    def may_delete_repository(self, title: str, present: dict[str, str], mark: str, owner: str) -> bool:
        if present.get(mark) != owner:
            self.warn(f"We did not make {title} for this cluster, so it is kept.")
        elif SHARED in present:
            self.warn(f"Another cluster also uses {title}, so it is kept. Remove its mark {SHARED} to let it go.")
        return present.get(mark) == owner and SHARED not in present

    def result(self, diff_mode: bool) -> dict[str, Any]:
        diff = [{"prepared": "\n".join(self.entries)}] if diff_mode and self.entries else []
        return {"changed": bool(self.entries), "actions": list(self.entries), **({"diff": diff} if diff else {})}
