"""The errors that end a task with a message instead of a traceback."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

# Imported here for its side effect, because nearly every other file imports this file first.
from . import importing  # noqa: F401

Outcome = TypeVar("Outcome")


class Failure(Exception):
    """An expected error that fails the task.

    `reason` is a stable identifier for `rescue:` blocks. `details` become keys of the task's result.
    """

    def __init__(self, reason: str, msg: str, **details: Any) -> None:
        super().__init__(msg)
        self.reason = reason
        self.msg = msg
        self.details = details


class InvalidArguments(Failure):
    """The task's options are wrong, alone or in combination."""

    def __init__(self, msg: str) -> None:
        super().__init__("InvalidArguments", msg)


class InvalidManifest(Failure):
    """A manifest cannot be used. The message starts with `origin`, which says where the manifest came from."""

    def __init__(self, origin: str, problem: str) -> None:
        super().__init__("InvalidManifest", f"{origin}: {problem}")


class InvalidKubeconfig(Failure):
    """A kubeconfig cannot be read or used."""

    def __init__(self, msg: str) -> None:
        super().__init__("InvalidKubeconfig", msg)


class UnknownKind(Failure):
    """Discovery worked, and the cluster has no such kind."""

    def __init__(self, msg: str) -> None:
        super().__init__("UnknownKind", msg)


class NotInstalled(UnknownKind):
    """The cluster has no similar kind either, so the kind is not misspelt, and no object of it exists."""


class ExternalError(Failure):
    """An error that a server or a program reported.

    `explanation` is the original text, unmasked: match patterns against it, but never show it.
    """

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
    """A container lacks a program, so nothing was run. A module that has the option `debug_image` suggests it."""


class Unavailable(Failure):
    """A transient error that outlasted the deadline."""


class ReplyLost(Unavailable):
    """The reply to a write was lost, so the write may or may not have happened."""


def unless_not_found(work: Callable[[], Outcome]) -> Outcome | None:
    """Return the result of `work`, or None if it fails with the reason NotFound."""
    try:
        return work()
    except Failure as failure:
        if failure.reason != "NotFound":
            raise
        return None
