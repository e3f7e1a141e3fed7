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
    UNWATCHED = "no objects are followed"
    WRITING = "Helm has yet to deal with some objects"
    WRITTEN = "Helm has dealt with all objects, and may be deleting old ones"
    WAITING = "Helm waits for the objects, and may not record a success before the waiter agrees"
    READY = "the waiter has found the objects ready"
    STOPPING = "Helm is being stopped, and may only record a failure"
    ENDED = "Helm has ended, and what it still had to send is dropped"


class HelmProgress:
    """`records` is how the paths of the release's records begin. `hooks` has the Jobs and Pods still to follow."""

    def __init__(self, records: str) -> None:
        self._records = records
        self._paths: frozenset[str] = frozenset()
        # The reads of each object that Helm has not dealt with. None means that only a write will do.
        self._pending: dict[str, int | None] = {}
        self.stage = Stage.UNWATCHED
        # Counts Helm's returns to WRITING, each of which outdates what the waiter has seen.
        self.round = 0
        self.hooks: dict[str, Object] = {}

    def begin(self, paths: Iterable[str]) -> None:
        """Helm has recorded a revision with these objects, and has yet to touch them."""
        if self.stage is Stage.UNWATCHED:
            self._paths = frozenset(paths)
            self._pending = dict.fromkeys(self._paths, 0)
            self.stage = Stage.WRITING if self._paths else Stage.UNWATCHED

    def requested(self, request: ProxiedRequest) -> None:
        is_ours = request.path in self._paths
        if request.writes and is_ours and self.stage in (Stage.WRITING, Stage.WRITTEN, Stage.WAITING, Stage.READY):
            self._pending[request.path] = None
            self.round += self.stage is not Stage.WRITING
            self.stage = Stage.WRITING
        elif self.stage is Stage.WRITTEN:
            is_look = request.method == "GET" and (is_ours or _LIST_PARAMETERS & request.query.keys())
            self.stage = Stage.WAITING if is_look or self._moves_on(request) else Stage.WRITTEN

    def answered(self, request: ProxiedRequest, reply: ProxiedReply) -> None:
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
        """Whether the request has to wait. A hook stays until it has been followed, or its log would go with it."""
        if self.stage is Stage.ENDED:
            return False
        if request.method == "DELETE":
            return request.path in self.hooks
        return self.stage in (Stage.WAITING, Stage.STOPPING) and self._moves_on(request)

    def is_waiting_in(self, number: int) -> bool:
        return self.stage is Stage.WAITING and self.round == number

    def objects_ready(self, number: int) -> None:
        """The waiter that began in this round has ended well."""
        self.stage = Stage.READY if self.is_waiting_in(number) else self.stage

    def hook_followed(self, path: str) -> None:
        self.hooks.pop(path, None)

    def give_up(self) -> None:
        """Let Helm run on by itself."""
        self.hooks.clear()
        self.stage = self.stage if self.stage in (Stage.STOPPING, Stage.ENDED) else Stage.UNWATCHED

    def stop(self) -> None:
        self.stage = Stage.STOPPING

    def end(self) -> None:
        self.stage = Stage.ENDED

    def _moves_on(self, request: ProxiedRequest) -> bool:
        """Whether Helm updates a record, as it does before a hook and after a success, but not for a failure."""
        return request.writes and request.path.startswith(self._records) and not _FAILED.search(request.body)
