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
from ..manifests.compare import content, same
from .report import Change

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic-merge": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
    "json": "application/json-patch+json",
}
FOREGROUND = {"propagationPolicy": "Foreground"}
# A write names the version that was read, so that another's change is never reported as ours. An object that
# changes faster than a round trip would starve it, so after this many conflicts it goes without.
_CONFLICTS_BEFORE_UNCONDITIONAL = 12


@dataclass(frozen=True)
class Attempt:
    """One try at changing an object that was read as `live`. Its writes conflict unless that is still at `version`."""

    client: Client
    ref: Ref
    deadline: Deadline
    dry_run: bool
    live: Object | None = None
    version: str | None = None
    on_change: Callable[[], None] = lambda: None

    def as_dry_run(self) -> Attempt:
        return replace(self, dry_run=True)

    def after(self, written: Object) -> Attempt:
        """The attempt that goes on from a first write."""
        if not same(content(self.live), content(written)):
            self.on_change()
        return replace(self, live=written, version=written["metadata"]["resourceVersion"])

    def existing(self) -> Object:
        return self.live or self.client.get_existing(self.ref)

    def create(self, body: Object, **query: Any) -> Object:
        return self.send("POST", "create", body, **query)

    def patch(self, body: Object, patch_type: str = "merge", verb: str = "update", **query: Any) -> Object:
        return self.send("PATCH", verb, self.at_version(body), PATCH_TYPES[patch_type], **query)

    def at_version(self, body: Object) -> Object:
        return (
            {**body, "metadata": {**body.get("metadata", {}), "resourceVersion": self.version}}
            if self.version
            else body
        )

    def send(
        self, method: str, verb: str, body: Any, content_type: str = JSON, subresource: str = "", **query: Any
    ) -> Object:
        ref = self.ref
        path = ref.resource.path(ref.namespace) if method == "POST" else ref.path + subresource
        query["dryRun"] = "All" if self.dry_run else None
        return self.client.json(Request(method, path, f"{verb} {ref}", query, body, content_type), self.deadline)


class Writer:
    """`interrupted` holds what failed writes did change or, where the object could not be read again, may have."""

    def __init__(self, client: Client, dry_run: bool) -> None:
        self.client = client
        self.dry_run = dry_run
        self.interrupted: list[Change] = []

    def retry_on_conflict(
        self, ref: Ref, write: Callable[[Attempt], Object | None], method: str = "update", preview: Change | None = None
    ) -> Change:
        """Read and write, and after a conflict or a lost reply do both again. A `preview` saves the first read."""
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
                    self._look_again(failure, Change(ref, method, before, preview.after if preview else None))
                raise
            if not written.is_set():
                before = live

    def merge(self, ref: Ref, verb: str, patch: Object, **query: Any) -> Change:
        """A merge patch, whatever the object is by now."""
        return self.retry_on_conflict(
            ref, lambda attempt: replace(attempt, version=None).patch(patch, verb=verb, **query)
        )

    def delete(self, ref: Ref, options: Object, only_if: Callable[[Object], bool] = lambda _live: True) -> Change:
        """Delete the object that is there now, and never a later one of its name."""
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

    def _look_again(self, failure: Failure, expected: Change) -> None:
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
