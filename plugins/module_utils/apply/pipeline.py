"""Make the cluster match a set of manifests: try everything, write in stages, wait, and only then prune."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from ..cluster.discovery import defined_by
from ..errors import Failure, InvalidManifest, UnknownKind, WrongVersion
from ..kube.objects import CRD, APIResource, Object, Ref, dig
from ..manifests import config_hash
from ..manifests.load import Manifest
from ..manifests.redact import secret_values
from ..parallel import in_parallel
from ..session import Session
from ..wait.goals import Goal, Gone, Ready
from ..wait.waiter import WaitOptions
from .apply_set import ApplySet, ApplySetScope, as_member
from .change import Change
from .journal import Journal
from .order import in_stages
from .plan import Planned, Planner, located
from .present import await_established
from .prune import Found, Remover, is_namespace_of
from .recreate import Recreator
from .rollback import Rollback
from .server_side import Applier
from .settling import Seen, wait_for_changes
from .writer import Writer

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Policy:
    """`wait_options` is None for a release that does not wait. With `pods_first`, a workload outlasts its pods."""

    namespace: str | None
    set_name: str | None
    prune: bool
    prune_data: bool
    force_conflicts: bool
    recreate_immutable: bool
    restart_on_config_change: bool
    rollback_on_failure: bool
    wait_options: WaitOptions | None
    pods_first: bool


class Release:
    def __init__(self, session: Session, policy: Policy) -> None:
        self.journal = Journal()
        self._session = session
        self._policy = policy
        self._writer = Writer(session.client, session.check_mode)
        self._set = None if policy.set_name is None else ApplySet(self._writer, policy.namespace, policy.set_name)
        self._applier = Applier(session.client, policy.force_conflicts, policy.recreate_immutable, session.warn)
        set_id = self._set.id if self._set else None
        self._remover = Remover(self._writer, policy.prune_data, set_id, session.warn, policy.pods_first)
        self._new_kinds: list[APIResource] = []

    def has(self, obj: Object) -> bool:
        return self._set is not None and self._set.has(obj)

    def apply(self, manifests: list[Manifest], before_writing: Callable[[], None] = lambda: None) -> None:
        """`before_writing` is called once the server has accepted the dry runs, in check mode too."""
        if not manifests:
            if self._policy.prune:
                raise Failure(
                    "EmptySource",
                    "The source has no objects, so nothing is pruned. To remove the set, use state: absent.",
                )
            self._session.warn("The source has no objects.")
            return
        recorded = self._set.read() if self._set else ApplySetScope()
        plan = self._plan(manifests)
        previews = self._preview(plan)
        before_writing()
        if self._session.check_mode:
            self.journal.applied += previews.values()
        else:
            try:
                self._write(plan, previews)
                self._wait(self.journal.applied, Ready())
            except Failure as failure:
                if self._policy.rollback_on_failure and any(change.changed for change in self.journal.applied):
                    self._roll_back(failure)
                raise
        if self._set:
            self._tidy(self._set, recorded, [planned.ref for planned in plan])

    def remove(self, manifests: list[Manifest]) -> None:
        """The set's members, or without a set the objects of the manifests."""
        if not self._set:
            self._delete(self._existing(manifests), [])
        else:
            record, recorded = self._set.record, self._set.read()
            if recorded == ApplySetScope():
                self._session.warn(f"Nothing to delete: there is no set {self._set.name} in {record.namespace}.")
            self._delete(self._set.members(recorded, self._session.discovery), [])
            if self.journal.kept:
                self.journal.record.append(self._set.write(ApplySetScope.of(self.journal.kept), shrink_from=recorded))
            else:
                self.journal.record.append(self._writer.delete(record, {}))
        self._wait(self.journal.pruned, Gone())

    def _plan(self, manifests: list[Manifest]) -> list[Planned]:
        planner = Planner(self._session.client, self._session.discovery, manifests)
        plan: dict[tuple[object, ...], Planned] = {}
        for manifest in manifests:
            if manifest.obj["metadata"].get("name") is None:
                raise InvalidManifest(manifest.origin, f"the {manifest.obj['kind']} has no name, which an apply needs.")
            planned = planner.plan(manifest, assume_custom_kinds=self._session.check_mode)
            if (first := plan.setdefault(planned.ref.identity, planned)) is not planned:
                raise InvalidManifest(planned.origin, f"{planned.ref} is also in {first.origin}. Keep one of them.")
            if self._set and planned.ref.identity == self._set.record.identity:
                raise InvalidManifest(planned.origin, f"{planned.ref} is the set's own record.")
            self._session.secrets.update(secret_values(planned.obj))
        objects = [as_member(planned.obj, self._set.id) if self._set else planned.obj for planned in plan.values()]
        if self._policy.restart_on_config_change:
            objects = config_hash.stamped(objects)
        return [replace(planned, obj=obj) for planned, obj in zip(plan.values(), objects)]

    def _preview(self, plan: list[Planned]) -> dict[Ref, Change]:
        previews: dict[Ref, Change] = {}
        coming = {(planned.ref.kind, planned.ref.namespace, planned.ref.name) for planned in plan}

        def preview(planned: Planned) -> Change:
            places = (planned.ref.namespace, None)

            def is_coming(kind: str, name: str) -> bool:
                if (kind, name) == ("ServiceAccount", "default") or any((kind, at, name) in coming for at in places):
                    return True
                # In check mode an earlier task may only have pretended to create it.
                if self._session.check_mode:
                    self._session.warn(
                        f"There is no {kind} {name}. A real run fails unless an earlier task creates it."
                    )
                return self._session.check_mode

            return self._applier.preview(planned, self._new_kinds, is_coming)

        # Definitions first: the server cannot try an object against a schema that is about to change.
        for desired in (True, False):
            batch = [planned for planned in plan if (planned.ref.kind == CRD) == desired]
            for planned, change in zip(batch, _for_each(batch, preview)):
                previews[planned.ref] = change
                if desired and dig(change.before, "spec") != dig(change.after, "spec"):
                    self._new_kinds += defined_by(planned.obj)
                if not planned.served:
                    self._session.warn(
                        f"The cluster has no kind {planned.ref.kind} yet, so {planned.ref} was not checked."
                    )
        return previews

    def _write(self, plan: list[Planned], previews: dict[Ref, Change]) -> None:
        def write(planned: Planned) -> None:
            change = self._applier.write(planned, previews[planned.ref], self._new_kinds)
            self.journal.applied.append(change)
            await_established(self._writer, change)

        if self._set:
            # The record comes before every member but the namespace that it lives in.
            home = [planned for planned in plan if is_namespace_of(planned.ref, self._set.record)]
            _for_each(home, write)
            self.journal.record.append(self._set.write(ApplySetScope.of(previews)))
            plan = [planned for planned in plan if planned not in home]
        for stage in in_stages(plan, lambda planned: planned.ref.resource):
            _for_each(stage, write)

    def _tidy(self, members: ApplySet, recorded: ApplySetScope, refs: list[Ref]) -> None:
        if self._policy.prune:
            desired = {ref.identity for ref in refs}
            found = members.members(recorded, self._session.discovery)
            self._delete([member for member in found if member[0].identity not in desired], [*refs, members.record])
        # A first record is not tried, as its namespace may not exist yet. Its members show the change.
        if recorded != ApplySetScope() and (self._policy.prune or self._session.check_mode):
            extent = ApplySetScope.of([*refs, *self.journal.kept])
            self.journal.record.append(members.write(extent, shrink_from=recorded if self._policy.prune else None))
        self._wait(self.journal.pruned, Gone())

    def _delete(self, candidates: list[Found], staying: list[Ref]) -> None:
        to_delete, self.journal.kept = self._remover.split(candidates, staying)
        still_ours = self._set.has if self._set else lambda _live: True
        self._remover.delete(to_delete, self.journal.pruned, still_ours, last=self._set.record if self._set else None)

    def _existing(self, manifests: list[Manifest]) -> list[Found]:
        planner, refs = Planner(self._session.client, self._session.discovery, manifests), []
        for manifest in manifests:
            try:
                refs.append(planner.plan(manifest).ref)
            except WrongVersion:
                raise
            except UnknownKind as unknown:
                self._session.warn(f"Nothing to delete. {unknown.msg}")
        return [(ref, obj) for ref, obj in zip(refs, in_parallel(self._session.client.get, refs)) if obj]

    def _wait(self, changes: list[Change], goal: Goal) -> None:
        if self._policy.wait_options:
            wait_for_changes(self._session, Seen(), goal, self._policy.wait_options, changes)

    def _roll_back(self, failure: Failure) -> None:
        self._session.progress(f"rolling back after {failure.reason}")
        rollback = Rollback(self._writer, Recreator(self._writer, self._session.warn), self._remover)
        rollback.undo(self.journal.applied)
        try:
            self._wait(rollback.restored, Ready())
            self._wait(rollback.removed, Gone())
        except Failure as second:
            rollback.problems.append(f"It has not recovered: {' '.join(second.msg.splitlines()[:2])}")
        made_the_record = any(change.before is None for change in self.journal.record)
        if self._set and made_the_record and not rollback.problems:
            with contextlib.suppress(Failure):
                self._writer.delete(self._set.record, {})
        failure.msg = f"{failure.msg}\n{rollback.summary()}"
        failure.details["rolled_back"] = {
            "restored": sorted(str(change.ref) for change in rollback.restored),
            "removed": sorted(str(change.ref) for change in rollback.removed),
            "problems": rollback.problems,
        }


def _for_each(plan: list[Planned], step: Callable[[Planned], Outcome]) -> list[Outcome]:
    def naming_its_origin(planned: Planned) -> Outcome:
        try:
            return step(planned)
        except Failure as failure:
            raise located(failure, planned.origin) from None

    return in_parallel(naming_its_origin, plan)
