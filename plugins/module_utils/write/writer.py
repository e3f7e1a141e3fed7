"""Write and delete single objects, knowing exactly what changed even across conflicts and lost replies."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any

from ..cluster.client import Client
from ..errors import ApiError, Failure, ReplyLost
from ..http.client import JSON, Request
from ..http.retry import Deadline
from ..kube.messages import APPLY_CONFLICT, DEFAULT_ACCOUNT_MISSING
from ..kube.objects import Object, Ref, dig, is_terminating
from ..manifests.compare import json_equal, object_content
from .report import Change

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic-merge": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
    "json": "application/json-patch+json",
}
FOREGROUND = {"propagationPolicy": "Foreground"}
# A write names the resourceVersion that was read, so that another writer's change is never reported as ours. An object
# that changes faster than a round trip would starve the write, so after this many conflicts the write goes without that
# precondition.
_CONFLICTS_BEFORE_UNCONDITIONAL = 12


@dataclass(frozen=True)
class Attempt:
    """One try at changing an object that was read as `live`.

    If `version` is set, a patch or a replacement conflicts unless the object still has that resourceVersion.
    """

    client: Client
    ref: Ref
    deadline: Deadline
    dry_run: bool
    live: Object | None = None
    version: str | None = None
    on_change: Callable[[], None] = lambda: None

    def as_dry_run(self) -> Attempt:
        """Return a copy of this attempt whose writes are dry runs."""
        return replace(self, dry_run=True)

    def after(self, written: Object) -> Attempt:
        """Return the attempt for a second write that builds on `written`. Call `on_change` if its content changed."""
        if not json_equal(object_content(self.live), object_content(written)):
            self.on_change()
        return replace(self, live=written, version=written["metadata"]["resourceVersion"])

    def existing(self) -> Object:
        """Return the live object. If there was none, read it again, and fail if it is still missing."""
        return self.live or self.client.get_existing(self.ref)

    def create(self, body: Object, **query: Any) -> Object:
        """POST the object to its collection, and return the server's reply."""
        return self.send("POST", "create", body, **query)

    def patch(self, body: Object, patch_type: str = "merge", verb: str = "update", **query: Any) -> Object:
        """Send a patch at this attempt's version, and return the server's reply. `patch_type` is in PATCH_TYPES."""
        return self.send("PATCH", verb, self.at_version(body), PATCH_TYPES[patch_type], **query)

    def at_version(self, body: Object) -> Object:
        """Return the body with this attempt's resourceVersion as a precondition, if the attempt has one."""
        return (
            {**body, "metadata": {**body.get("metadata", {}), "resourceVersion": self.version}}
            if self.version
            else body
        )

    def send(
        self, method: str, verb: str, body: Any, content_type: str = JSON, subresource: str = "", **query: Any
    ) -> Object:
        """Send one write within the deadline, and return the server's reply. `verb` names the action in an error."""
        ref = self.ref
        path = ref.resource.path(ref.namespace) if method == "POST" else ref.path + subresource
        query["dryRun"] = "All" if self.dry_run else None
        return self.client.json(Request(method, path, f"{verb} {ref}", query, body, content_type), self.deadline)


class Writer:
    """Writes and deletes single objects, and retries after a conflict or a lost reply.

    `interrupted` has the changes that failed writes made or, where the object could not be read again, may have made.
    """

    def __init__(self, client: Client, dry_run: bool) -> None:
        self.client = client
        self.dry_run = dry_run
        self.interrupted: list[Change] = []

    def retry_on_conflict(
        self, ref: Ref, write: Callable[[Attempt], Object | None], method: str = "update", preview: Change | None = None
    ) -> Change:
        """Read the object, call `write`, and return the change. After a conflict or a lost reply, do both again.

        `write` returns the object as it is afterwards, or None if there is none. A `preview` saves the first read.
        """
        before = live = preview.before if preview else self.client.get(ref)
        deadline, conflicts = Deadline(self.client.request_timeout), 0
        written = threading.Event()
        while True:
            version = dig(live, "metadata", "resourceVersion") if conflicts < _CONFLICTS_BEFORE_UNCONDITIONAL else None
            try:
                try:
                    after = write(Attempt(self.client, ref, deadline, self.dry_run, live, version, written.set))
                    return Change(ref, method, before, after)
                except ReplyLost:
                    written.set()
                    if not deadline.pause():
                        raise
                except ApiError as error:
                    if not (self._is_race(error, live) and deadline.pause()):
                        raise
                    conflicts += 1
                live = self.client.get(ref)
            except Failure as failure:
                if written.is_set():
                    self._record_interrupted(failure, Change(ref, method, before, preview.after if preview else None))
                raise
            if not written.is_set():
                before = live

    def merge(self, ref: Ref, verb: str, patch: Object, **query: Any) -> Change:
        """Send a merge patch without a resourceVersion precondition, and return the change."""
        return self.retry_on_conflict(
            ref, lambda attempt: replace(attempt, version=None).patch(patch, verb=verb, **query)
        )

    def delete(self, ref: Ref, options: Object, only_if: Callable[[Object], bool] = lambda _live: True) -> Change:
        """Delete the current object if `only_if` accepts it, and never a later object of the same name."""
        uids: list[str] = []

        def delete(attempt: Attempt) -> Object | None:
            live = attempt.live
            if live is None or not only_if(live):
                return live
            metadata = live["metadata"]
            uids.append(metadata["uid"])
            grace = options.get("gracePeriodSeconds")
            hastened = grace is not None and grace < metadata.get("deletionGracePeriodSeconds", 0)
            if metadata["uid"] != uids[0] or (is_terminating(live) and not hastened):
                return live
            for key, value in options.get("preconditions", {}).items():
                if metadata.get(key) != value:
                    raise Failure("Conflict", f"{ref} was not deleted: its {key} is {metadata.get(key)}, not {value}.")
            preconditions = {"uid": metadata["uid"], **options.get("preconditions", {})}
            body = {"propagationPolicy": "Background", **options, "preconditions": preconditions}
            if self.dry_run:
                body["dryRun"] = ["All"]  # With a body, the server ignores the query's.
            attempt.send("DELETE", "delete", body)
            return None

        return self.retry_on_conflict(ref, delete, "delete")

    def _is_race(self, error: ApiError, live: Object | None) -> bool:
        if error.status == HTTPStatus.CONFLICT:
            return not APPLY_CONFLICT.search(error.explanation)
        if error.status == HTTPStatus.NOT_FOUND:
            return live is not None and error.reason == "NotFound"
        return not self.dry_run and bool(DEFAULT_ACCOUNT_MISSING.search(error.explanation))

    def _record_interrupted(self, failure: Failure, expected: Change) -> None:
        """Find out what a write that then failed has changed."""
        try:
            change = replace(expected, after=self.client.get(expected.ref))
            failure.details["changed"] = change.changed
        except Failure:
            change, failure.details["changed"] = expected, True
            failure.msg = f"The reply to a write of {expected.ref} was lost, so it may have changed. {failure.msg}"
            if change.after is None:
                return
        if change.changed:
            self.interrupted.append(change)
