"""The errors that end a task with a message instead of a traceback."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

# Nearly every other file imports this one first.
from . import importing  # noqa: F401

Outcome = TypeVar("Outcome")


class Failure(Exception):
    """`reason` is the stable word for `rescue:` blocks; `details` become keys of the task's result."""

    def __init__(self, reason: str, msg: str, **details: Any) -> None:
        super().__init__(msg)
        self.reason = reason
        self.msg = msg
        self.details = details


class InvalidArguments(Failure):
    def __init__(self, msg: str) -> None:
        super().__init__("InvalidArguments", msg)


class InvalidManifest(Failure):
    def __init__(self, origin: str, problem: str) -> None:
        super().__init__("InvalidManifest", f"{origin}: {problem}")


class InvalidKubeconfig(Failure):
    def __init__(self, msg: str) -> None:
        super().__init__("InvalidKubeconfig", msg)


class UnknownKind(Failure):
    """Discovery worked, and the cluster has no such kind."""

    def __init__(self, msg: str) -> None:
        super().__init__("UnknownKind", msg)


class NotInstalled(UnknownKind):
    """The cluster has nothing like the kind either, so it is not misspelt, and no object of it exists."""


class ExternalError(Failure):
    """A server or a program reported an error. `explanation` is its own text, unmasked: match it, but never show it."""

    def __init__(self, reason: str, msg: str, explanation: str, **details: Any) -> None:
        super().__init__(reason, msg, **details)
        self.explanation = explanation


class ApiError(ExternalError):
    """An HTTP API answered with an error status."""

    def __init__(self, reason: str, msg: str, status: int, explanation: str, body: Any = None) -> None:
        super().__init__(reason, msg, explanation, status=status)
        self.status = status
        self.body = body


class NoSuchProgram(Failure):
    """A container lacks a program, so nothing was run. A module that has `debug_image` advises it."""


class Unavailable(Failure):
    """A transient error that outlasted the deadline."""


class ReplyLost(Unavailable):
    """A write may or may not have happened."""


def unless_not_found(work: Callable[[], Outcome]) -> Outcome | None:
    try:
        return work()
    except Failure as failure:
        if failure.reason != "NotFound":
            raise
        return None
