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
    """If the change wrote a CRD, wait until it is established, since only then can its resources be written."""
    deadline, crd = Deadline(client.request_timeout), change.after if change.ref.kind == CRD else None
    while crd and not is_terminating(crd):
        health = Ready().evaluate(crd)
        if health.state == "ready":
            return
        if health.state == "failed" or not deadline.pause():
            raise Failure(health.reason, f"{change.ref} is not established: {health.message}")
        crd = client.get(change.ref)


def retry_until_served(client: Client, ref: Ref, has_new_crd: bool, write: Callable[[], Change]) -> Change:
    """Call `write`, and retry while the server does not yet serve the object's CRD or its new schema.

    `has_new_crd` says that this task wrote the CRD. A missing custom kind is retried in any case, because another run
    may have just created its CRD.
    """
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
