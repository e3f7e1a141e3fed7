"""How far a Helm command has come, as its requests show it. This is a state machine without I/O, threads or clocks.

    UNWATCHED -> WRITING -> WRITTEN -> WAITING -> READY        any phase -> STOPPING -> ENDED

Helm writes each object, or reads it three times if it has no change for it. Its next look at the objects is then the
start of its own wait. A sequence that does not fit never reaches WAITING, and until then no write of Helm's is held.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable

from ..kube.objects import Object, dig
from ..manifests.ownership import HELM_HOOK
from .proxy import ProxiedReply, ProxiedRequest, object_path

_READS_OF_AN_UNCHANGED_OBJECT = 3
# A record's label, in JSON or in protobuf.
_FAILED = re.compile(rb"status\W{2,3}failed")
_LIST_PARAMETERS = {"labelSelector", "fieldSelector", "limit", "watch"}


class Stage(enum.Enum):
    """A state of `HelmProgress`. Each value describes the state."""

    UNWATCHED = "no objects are followed"
    WRITING = "Helm has yet to deal with some objects"
    WRITTEN = "Helm has dealt with all objects, and may be deleting old ones"
    WAITING = "Helm waits for the objects, and may not record a success before the waiter agrees"
    READY = "the waiter has found the objects ready"
    STOPPING = "Helm is being stopped, and may only record a failure"
    ENDED = "Helm has ended, and what it still had to send is dropped"


class HelmProgress:
    """The state machine for one Helm command.

    `records` is the path prefix of the release's records. `hooks` has the hook Jobs and Pods still to follow, by path.
    """

    def __init__(self, records: str) -> None:
        self._records = records
        self._paths: frozenset[str] = frozenset()
        # Counts the reads of each object that Helm has not dealt with. None means that only a write completes it.
        self._pending: dict[str, int | None] = {}
        self.stage = Stage.UNWATCHED
        # Counts Helm's returns to WRITING, each of which outdates what the waiter has seen.
        self.round = 0
        self.hooks: dict[str, Object] = {}

    def begin(self, paths: Iterable[str]) -> None:
        """Start following the objects at these paths. Helm has recorded their revision, and has yet to touch them."""
        if self.stage is Stage.UNWATCHED:
            self._paths = frozenset(paths)
            self._pending = dict.fromkeys(self._paths, 0)
            self.stage = Stage.WRITING if self._paths else Stage.UNWATCHED

    def requested(self, request: ProxiedRequest) -> None:
        """Advance the state for a request that Helm has made, before it is forwarded."""
        is_ours = request.path in self._paths
        if request.writes and is_ours and self.stage in (Stage.WRITING, Stage.WRITTEN, Stage.WAITING, Stage.READY):
            self._pending[request.path] = None
            self.round += self.stage is not Stage.WRITING
            self.stage = Stage.WRITING
        elif self.stage is Stage.WRITTEN:
            is_look = request.method == "GET" and (is_ours or _LIST_PARAMETERS & request.query.keys())
            self.stage = Stage.WAITING if is_look or self._records_progress(request) else Stage.WRITTEN

    def answered(self, request: ProxiedRequest, reply: ProxiedReply) -> None:
        """Advance the state for the reply to a request, and remember any hook Job or Pod that it wrote."""
        if not reply.is_success or request.method == "DELETE":
            return
        written = reply.as_object() if request.writes else {}
        path = object_path(request, written)
        if written.get("kind") in ("Job", "Pod") and dig(written, "metadata", "annotations", HELM_HOOK):
            self.hooks[path] = written
        if self.stage is not Stage.WRITING or path not in self._pending:
            return
        reads = self._pending[path]
        if request.writes or reads == _READS_OF_AN_UNCHANGED_OBJECT - 1:
            del self._pending[path]
        elif reads is not None:
            self._pending[path] = reads + 1
        self.stage = Stage.WRITING if self._pending else Stage.WRITTEN

    def holds(self, request: ProxiedRequest) -> bool:
        """Return whether the request has to wait.

        A hook is not deleted until it has been followed, because its log would be deleted with it.
        """
        if self.stage is Stage.ENDED:
            return False
        if request.method == "DELETE":
            return request.path in self.hooks
        return self.stage in (Stage.WAITING, Stage.STOPPING) and self._records_progress(request)

    def is_waiting_in(self, number: int) -> bool:
        """Return whether Helm is waiting, and has not gone back to writing since round `number`."""
        return self.stage is Stage.WAITING and self.round == number

    def objects_ready(self, number: int) -> None:
        """Move to READY because the waiter of round `number` has succeeded, unless that round is over."""
        self.stage = Stage.READY if self.is_waiting_in(number) else self.stage

    def hook_followed(self, path: str) -> None:
        """Record that the waiter is done with a hook, so that Helm may delete it."""
        self.hooks.pop(path, None)

    def give_up(self) -> None:
        """Stop following the hooks and objects, and let Helm continue by itself."""
        self.hooks.clear()
        self.stage = self.stage if self.stage in (Stage.STOPPING, Stage.ENDED) else Stage.UNWATCHED

    def stop(self) -> None:
        """Move to STOPPING, in which Helm may record only a failure."""
        self.stage = Stage.STOPPING

    def end(self) -> None:
        """Move to ENDED, in which no request is held any longer."""
        self.stage = Stage.ENDED

    def _records_progress(self, request: ProxiedRequest) -> bool:
        """Return whether the request writes a record without marking it failed, as before a hook or after a success."""
        return request.writes and request.path.startswith(self._records) and not _FAILED.search(request.body)
