"""Run the Helm commands that change a release: install or upgrade, undo that after a failure, and uninstall."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from ..cluster.session import Session
from ..errors import ApiError, Failure
from ..kube.messages import APPLY_CONFLICT_IN_HELM
from ..kube.objects import Object, Ref, dig, uid_of
from ..manifests.compare import object_content
from ..manifests.fields import with_empty_maps
from ..manifests.ownership import ROLLBACK_MANAGER, entries_of
from ..manifests.three_way import merge_patch
from ..signals import Interrupted
from ..text import clip, join_some
from ..wait.goals import Gone
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.writer import Attempt, Writer
from . import uninstall
from .commands import ReleaseCommands
from .journal import Journal
from .objects import Objects, ReleaseObjects, wait_targets
from .proxy import Middleware
from .runner import Helm
from .storage import ReleaseStorage, Revision
from .strategies import CONFLICT_ADVICE, HelmPatch
from .supervisor import Supervisor

_DELETE_POLICY = "helm.sh/hook-delete-policy"
_HOOK_EVENTS = {"install": "install", "upgrade": "upgrade", "roll back": "rollback", "uninstall": "delete"}


class Operations:
    """The Helm commands that change one release, with the writes that this module makes around them.

    `journal` records what the commands did, and `output` has the result keys for the task's own command. `is_settled`
    turns true when a command has succeeded, or its failure has been undone.
    """

    def __init__(
        self, session: Session, helm: Helm, storage: ReleaseStorage, commands: ReleaseCommands, params: dict[str, Any]
    ) -> None:
        self._session, self._helm, self._storage = session, helm, storage
        self._commands, self._params = commands, params
        self._objects = ReleaseObjects(session, storage)
        self._writer = Writer(session.client, dry_run=False)
        self.wait_options = WaitOptions.from_options({**params, "wait_timeout": commands.timeout})
        self.journal = Journal(session, storage)
        self.output: dict[str, Any] = {}
        self.is_settled = False

    def recover(self, stopped: Revision, proposed: Revision) -> None:
        """Mark a revision that was stopped as failed, and prepare its objects if the install is to begin again."""
        self._storage.mark_failed(stopped.number)
        self.journal.changed |= stopped.is_pending
        self._delete_left_hooks(stopped)
        if not stopped.is_interrupted_install or proposed.is_server_side:
            return
        # An install knows of no earlier manifest, so its patches would leave what the chart has changed since.
        old, new = self.journal.include(stopped), self._objects.of(proposed)
        strategy = HelmPatch(previous={ref.identity: obj for ref, obj in old.items()})

        def patch(attempt: Attempt) -> Object | None:
            is_own = attempt.live and self._objects.is_own(attempt.live)
            return strategy.update(attempt, new[attempt.ref], []) if is_own else attempt.live

        for ref in (ref for ref in new if old.get(ref) not in (None, new[ref])):
            self.journal.add(self._writer.retry_on_conflict(ref, patch))

    def deploy(
        self, arguments: list[str], stdin: bytes, is_install: bool, good: Revision | None, *middlewares: Middleware
    ) -> None:
        """Install or upgrade, and clean up after a failure. `good` is the revision that `atomic` rolls back to."""
        action = "install" if is_install else "upgrade"
        self.journal.is_undoable = bool(good)
        try:
            self.output = self._run(action, arguments, self._commands.waits, middlewares, stdin)
        except Failure as failure:
            if self.journal.revision:
                try:
                    failure.msg += f"\n{self._after_failure(is_install, good, middlewares, wait=True)}"
                except Failure as second:
                    failure.msg += f"\nUndoing it failed too. {' '.join(second.msg.splitlines()[:2])}"
            raise
        except Interrupted:
            # Undo after a signal too, as Helm's --atomic does. Nobody is left to read the outcome, so do not wait.
            with contextlib.suppress(Failure):
                if self.journal.revision:
                    self._after_failure(is_install, good, middlewares, wait=False)
            raise
        for ref in self.journal.postponed:
            self._delete_postponed(ref)
        self.is_settled = True

    def uninstall(self, stored: Revision, wait: bool, keep_history: bool) -> dict[str, Any]:
        """Uninstall the release, except for the objects that must stay. Return the result keys for the command."""
        if stored.status != "uninstalled":
            revision, kept = self.plan_uninstall(stored)
            revision = uninstall.with_keep_policy(self._objects, revision, kept)
            if any((revision.body.get(key) or "") != (stored.body.get(key) or "") for key in ("manifest", "hooks")):
                self._storage.replace_manifests(revision)
                self.journal.changed = True
        arguments = self._commands.uninstall(wait, keep_history)
        output = self._run("uninstall", arguments, wait, about=stored)
        self.is_settled = True
        return output

    def plan_uninstall(self, stored: Revision) -> tuple[Revision, set[Ref]]:
        """Return the revision rewritten so that Helm can uninstall it, and the objects that must stay."""
        revision = uninstall.in_served_versions(self._session, self._objects, stored)
        marked = [ref for ref, obj in self.journal.include(revision).items() if uninstall.has_policy(obj)]
        return revision, self.journal.to_keep({}, also=marked)

    def delete_left_over(self, refs: Iterable[Ref], staying: Objects) -> None:
        """Delete each of `refs` that belongs to the release, unless it is in `staying` or must be kept."""
        leaving, kept = self.journal.leaving(staying), self.journal.to_keep(staying)
        for ref in refs:
            if ref in leaving and ref not in kept:
                self.journal.add(self._writer.delete(ref, {}, only_if=self._objects.is_own))

    def _delete_postponed(self, ref: Ref) -> None:
        """Delete an object whose deletion the journal postponed, unless it has been replaced or must be kept.

        As with Helm's own deletions, a refusal does not fail an upgrade that has succeeded.
        """
        uid = uid_of(self.journal.change_of(ref).before)

        def is_as_it_was(live: Object) -> bool:
            return uid_of(live) == uid and not self._objects.to_keep({ref: live}, ())

        try:
            self.journal.add(self._writer.delete(ref, {}, only_if=is_as_it_was))
        except ApiError as error:
            self._session.warn(f"{ref} has left the release, but stays. {error.msg}")

    def _delete_left_hooks(self, stopped: Revision) -> None:
        """Delete the hook-succeeded hooks that the stopped Helm left behind. Helm 3 could not create them again."""

        def is_left(live: Object) -> bool:
            policy = dig(live, "metadata", "annotations", _DELETE_POLICY) or ""
            is_of_revision = live["metadata"]["creationTimestamp"] >= stopped.period[0]
            return is_of_revision and "hook-succeeded" in policy and "before-hook-creation" not in policy

        changes = [self._writer.delete(ref, {}, only_if=is_left) for ref in self._objects.hooks_of(stopped)]
        if gone := [change.ref for change in changes if change.changed]:
            self.journal.changed = True
            targets = [Target(ref.resource, ref.namespace, ref.name, goal=Gone()) for ref in gone]
            Waiter(self._session, self.wait_options).wait(targets)

    def _after_failure(
        self, is_install: bool, good: Revision | None, middlewares: Iterable[Middleware], wait: bool
    ) -> str:
        """Clean up and undo, as the options say, and return a sentence on the outcome.

        This is not left to Helm, whose interrupted upgrade would keep running during its own rollback.
        """
        params, journal = self._params, self.journal
        failed = self._storage.newest()
        objects = self._objects.of(failed)
        if params["cleanup_on_fail"] and not is_install:
            self.delete_left_over(filter(journal.was_created, objects), {})
        if not (params["atomic"] and failed):
            return "The release is left as failed."
        if not (good or is_install):
            return "The release is left as failed, since no revision of it has succeeded."
        self._session.progress(f"undoing the failed {self._storage}")
        journal.is_undoing = True
        spared = [ref for ref in journal.leaving(self._objects.of(good)) if not journal.was_created(ref)]
        try:
            if good:
                self._roll_back(failed, good, wait, middlewares)
            else:
                # Helm would wait in vain for an object that is spared, but could not be marked in the manifest.
                self.uninstall(failed, wait and failed.is_readable, keep_history=failed.number > 1)
        finally:
            for ref in spared:
                self._restore(ref)
        self.is_settled = True
        outcome = f"Rolled back to revision {good.number}." if good else "The release was uninstalled."
        return f"{outcome} What existed before stays: {join_some(sorted(map(str, spared)))}." if spared else outcome

    def _roll_back(self, failed: Revision, good: Revision, wait: bool, middlewares: Iterable[Middleware]) -> None:
        for ref, obj in self.journal.deleted_copies().items():
            self._create_again(ref, obj)
        # Helm 3's rollback fails on an object that exists, unless the failed revision's manifest has it.
        leaving = self.journal.leaving(self._objects.of(failed))
        undeleted = [obj for obj in good.objects if self._objects.ref_to(obj) in leaving]
        if undeleted and not failed.is_server_side:
            manifest = failed.body.get("manifest", "") + "".join(f"\n---\n{json.dumps(obj)}\n" for obj in undeleted)
            self._storage.replace_manifests(Revision({**failed.body, "manifest": manifest}))
        self._run("roll back", self._commands.rollback(good.number, wait), wait, middlewares)

    def _restore(self, ref: Ref) -> None:
        """Revert what Helm changed in an object that it adopted, and then restore the managedFields."""
        change = self.journal.change_of(ref)
        if change.before and change.after and change.changed:
            patch = merge_patch(
                object_content(change.after), with_empty_maps(object_content(change.before), change.after)
            )
            self.journal.add(self._writer.merge(ref, "restore", patch, fieldManager=ROLLBACK_MANAGER))
            self._restore_owners(ref, change.before)

    def _create_again(self, ref: Ref, before: Object) -> None:
        """Create a deleted object as it was, with what others had put in it, unless someone has made a new one."""
        change = self._writer.retry_on_conflict(
            ref, lambda attempt: attempt.live or attempt.create(object_content(before), fieldManager=ROLLBACK_MANAGER)
        )
        self.journal.add(change)
        if not change.before:
            self._restore_owners(ref, before)

    def _restore_owners(self, ref: Ref, before: Object) -> None:
        owners = {"metadata": {"managedFields": entries_of(before) or [{}]}}
        self._writer.merge(ref, "restore", owners, fieldManager=ROLLBACK_MANAGER)

    def _run(
        self,
        action: str,
        arguments: list[str],
        wait: bool,
        middlewares: Iterable[Middleware] = (),
        stdin: bytes = b"",
        about: Revision | None = None,
    ) -> dict[str, Any]:
        """Run one command under a Supervisor, and return the result keys for it.

        If the revision that the command records (or else `about`) is still pending afterwards, it is marked as failed.
        """
        helm, journal, earlier, cause = self._helm, self.journal, self.journal.revision, None
        supervisor = Supervisor(self._session, self.wait_options, self._storage.records)

        def expect_hooks(revision: Revision | None) -> None:
            runs_hooks = not self._params["disable_hook"]
            journal.expect_hooks(revision.hooks_run_by(_HOOK_EVENTS[action]) if revision and runs_hooks else [])

        def on_revision(revision: Revision, objects: Objects) -> None:
            expect_hooks(revision)
            helm.mask.add_objects([*revision.objects, *revision.hooks])
            if wait:
                supervisor.expect(list(objects), wait_targets(objects, helm.version[0], self._params["wait_for_jobs"]))

        expect_hooks(about)
        try:
            output, failure = supervisor.run(helm, arguments, stdin, partial(journal.relay, on_revision), *middlewares)
            if failure:
                failure.details.update(helm.result(output))
            elif output.rc:
                advice = CONFLICT_ADVICE if APPLY_CONFLICT_IN_HELM.search(output.stderr) else ""
                failure = helm.failure(f"{action} {self._storage}", output, advice=advice)
            if failure:
                cause = clip(helm.mask(failure.msg).partition("\n")[0])
                raise failure
            return helm.result(output)
        finally:
            if revision := about if journal.revision is earlier else journal.revision:
                with contextlib.suppress(Failure):
                    self._storage.mark_failed(revision.number, cause)
