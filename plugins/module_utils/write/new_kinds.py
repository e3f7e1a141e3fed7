"""Wait until the kind that a new or changed CRD defines can be written."""

from __future__ import annotations

from collections.abc import Callable
from http import HTTPStatus

from ..cluster.client import Client
from ..errors import ApiError, Failure
from ..http.retry import Deadline
from ..kube.messages import MISSING_PREREQUISITE
from ..kube.objects import CRD, Ref, is_built_in, is_terminating
from ..wait.goals import Ready
from .report import Change

SCHEMA_LAG_SECONDS = 1


def wait_until_established(client: Client, change: Change) -> None:
    """A CRD's resources can be written only once it is established."""
    deadline, crd = Deadline(client.request_timeout), change.after if change.ref.kind == CRD else None
    while crd and not is_terminating(crd):
        health = Ready().evaluate(crd)
        if health.state == "ready":
            return
        if health.state == "failed" or not deadline.pause():
            raise Failure(health.reason, f"{change.ref} is not established: {health.message}")
        crd = client.get(change.ref)


def once_served(client: Client, ref: Ref, has_new_crd: bool, write: Callable[[], Change]) -> Change:
    """Repeat a write until its CRD is served, which takes a moment also when another run has just made it."""
    deadline = Deadline(client.request_timeout)
    while True:
        try:
            return write()
        except ApiError as error:
            is_custom = has_new_crd or not is_built_in(ref.group)
            lacks_kind = (
                is_custom
                and error.status == HTTPStatus.NOT_FOUND
                and not MISSING_PREREQUISITE.search(error.explanation)
            )
            has_old_schema = (
                has_new_crd and error.reason in ("BadRequest", "Invalid") and deadline.elapsed < SCHEMA_LAG_SECONDS
            )
            if not ((lacks_kind or has_old_schema) and deadline.pause()):
                raise
