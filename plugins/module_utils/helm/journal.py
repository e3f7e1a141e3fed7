"""Record through the proxy what Helm does to a release's objects, and block the deletions that it may not make."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable
from http import HTTPStatus

from ..cluster.session import Session
from ..kube.objects import CRD, Object, Ref, is_built_in, is_terminating
from ..write.report import Change, Report
from .objects import Objects, ReleaseObjects, is_kept, why_kept
from .proxy import ProxiedReply, ProxiedRequest, Send, object_path
from .storage import ReleaseStorage, Revision

# The built-in kinds that a rollback could recreate only without their data. For the second group, `_before` has a whole
# copy.
_KINDS_WITH_DATA, _KINDS_WITH_COPY = (
    (CRD, "Namespace", "PersistentVolume", "PersistentVolumeClaim"),
    ("ConfigMap", "Secret"),
)


class Journal:
    """The state of a release's objects before and after Helm's commands.

    `changed` says whether Helm has written anything, and `revision` is the last revision that it has recorded. An
    object's state afterwards is the reply to Helm's write, so that a controller's change is never taken for ours.
    With `is_undoable`, Helm's deletions of objects that may hold data are not sent, but put in `postponed`. Once
    `is_undoing` is set, Helm may delete only what it has created, the hooks that it runs, and its records.
    """

    def __init__(self, session: Session, storage: ReleaseStorage) -> None:
        self._session, self._storage = session, storage
        self._objects = ReleaseObjects(session, storage)
        self._by_path: dict[str, Ref] = {}
        # Keyed by identity, because two revisions may have one object in different API versions.
        self._refs: dict[Hashable, Ref] = {}
        self._before: dict[Hashable, Object] = {}
        self._after: dict[Hashable, Object | None] = {}
        # Sets of API paths.
        self._created: set[str] = set()
        self._hooks: set[str] = set()
        self._about_to_prune: set[str] = set()
        self._kept: set[str] = set()
        self.is_undoable = self.is_undoing = False
        self.postponed: list[Ref] = []
        self.changed = False
        self.revision: Revision | None = None

    def include(self, revision: Revision | None) -> Objects:
        """Read a revision's objects before Helm touches them, and return its manifests."""
        manifests = self._objects.of(revision)
        new = [ref for ref in manifests if ref.path not in self._by_path]
        self._by_path.update((ref.path, ref) for ref in new)
        self._refs.update((ref.identity, ref) for ref in new)
        untouched = self._objects.live(ref for ref in new if ref.identity not in self._after)
        self._before.update((ref.identity, obj) for ref, obj in untouched.items())
        return manifests

    def expect_hooks(self, hooks: list[Object]) -> None:
        """Set the hooks that the current command runs. Helm has to delete them in order to create them again."""
        self._hooks = {ref.path for ref in map(self._objects.ref_to, hooks) if ref}
        self._about_to_prune.clear()

    def change_of(self, ref: Ref) -> Change:
        """Return the object's state before Helm ran and after the last write, as a Change."""
        before = self._before.get(ref.identity)
        return Change(ref, "apply", before, self._after.get(ref.identity, before))

    def was_created(self, ref: Ref) -> bool:
        """Return whether Helm has created the object in this task, and it did not exist before."""
        return ref.path in self._created and ref.identity not in self._before

    def add(self, change: Change) -> None:
        """Record a write that this module made itself, not through Helm."""
        self._after[change.ref.identity] = change.after
        self.changed |= change.changed

    def leaving(self, staying: Objects) -> Objects:
        """Return the known objects that still exist and are not in `staying`."""
        identities = {ref.identity for ref in staying}
        found = {ref: self.change_of(ref).after for key, ref in self._refs.items() if key not in identities}
        return {ref: obj for ref, obj in found.items() if obj}

    def deleted_copies(self) -> Objects:
        """Return the ConfigMaps and Secrets that Helm has deleted, as they were before."""
        changes = (self.change_of(ref) for ref in self._refs.values() if ref.kind in _KINDS_WITH_COPY)
        return {change.ref: change.before for change in changes if change.before and not change.after}

    def to_keep(self, staying: Objects, also: Iterable[Ref] = ()) -> set[Ref]:
        """Return the objects outside `staying` that Helm may not delete, including those in `also`.

        While a failure is being undone, that is every object which this task did not create.
        """
        leaving = self.leaving(staying)
        existed = [ref for ref in leaving if self.is_undoing and not self.was_created(ref)]
        return self._objects.to_keep(leaving, staying, [*existed, *also])

    def relay(
        self, on_revision: Callable[[Revision, Objects], None], send: Send, request: ProxiedRequest
    ) -> ProxiedReply:
        """Forward a request of Helm's and record its effect, or answer a blocked deletion with a success.

        This is a middleware. `on_revision` is called when Helm has recorded a revision, and has yet to touch its
        objects.
        """
        if not request.writes:
            reply = send(request)
            # Helm reads an object before it prunes it, but not before a hook of the same name replaces it.
            is_read = request.path in self._hooks and request.path not in self._created and reply.is_success
            if is_read and not is_kept(reply.as_object()):
                self._about_to_prune.add(request.path)
            return reply
        if request.method == "DELETE" and self._blocks_deletion(request.path):
            return ProxiedReply.of_status(HTTPStatus.OK)
        reply = send(request)
        self.changed |= not HTTPStatus.BAD_REQUEST <= reply.status < HTTPStatus.INTERNAL_SERVER_ERROR
        is_record = request.path == self._storage.path and self._storage.prefix.encode() in request.body
        # If recording fails, Helm goes on. Only the report and the early diagnosis are less complete.
        with contextlib.suppress(Exception):
            if reply.is_success and is_record:
                self._begin(on_revision)
            elif reply.is_success:
                self._note(request, reply)
        return reply

    def add_to(self, report: Report, staying: Objects, is_complete: bool) -> None:
        """Add each object's change to the report.

        An object that Helm should have deleted but has not counts as kept only if the command `is_complete`.
        """
        leaving = self.leaving(staying)
        for change in map(self.change_of, self._refs.values()):
            if change.ref in leaving and change.before:
                if is_complete and not is_terminating(change.before):
                    report.kept[change.ref] = why_kept(change.before)
            elif change.after or (change.before and not is_terminating(change.before)):
                report.add(change)

    def _blocks_deletion(self, path: str) -> bool:
        is_for_hook = path in self._hooks and path not in self._about_to_prune
        self._about_to_prune.discard(path)
        if is_for_hook or path.startswith(self._storage.records):
            return False
        if path in self._kept or (self.is_undoing and path not in self._created):
            return True
        ref = self._by_path.get(path)
        if not (ref and self.is_undoable) or self.is_undoing or self.was_created(ref):
            return False
        # A hook may create what the chart has dropped, such as a certificate, but only if it finds none.
        may_wait = ref.kind in _KINDS_WITH_COPY and not (self.revision and self.revision.post_hooks)
        if may_wait or ref.kind in _KINDS_WITH_DATA or not is_built_in(ref.group):
            self.postponed.append(ref)
        return ref in self.postponed

    def _begin(self, on_revision: Callable[[Revision, Objects], None]) -> None:
        self.revision = revision = self._storage.newest()
        if not revision:
            return
        # Helm may just have created the chart's CRDs.
        self._session.discovery.forget()
        staying = self.include(revision)
        self._kept = {ref.path for ref in self.to_keep(staying)}
        on_revision(revision, staying)

    def _note(self, request: ProxiedRequest, reply: ProxiedReply) -> None:
        written = reply.as_object()
        path = object_path(request, written)
        if reply.status == HTTPStatus.CREATED:
            self._created.add(path)
        if ref := self._by_path.get(path):
            self._after[ref.identity] = None if request.method == "DELETE" else written or self._session.client.get(ref)
