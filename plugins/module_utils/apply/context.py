"""What applying, pruning, deleting and rolling back share within one task."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..cluster.session import Session
from ..errors import Failure, InvalidArguments, InvalidManifest
from ..kube.objects import Object, Ref
from ..parallel import in_parallel
from ..wait.goals import Goal
from ..write.report import Change, Report, error_of
from ..write.writer import Writer
from .apply_set import ApplySet
from .options import ApplyOptions
from .plan import Planned, is_namespace_of

if TYPE_CHECKING:
    from .guard import DeletionGuard


class ApplyContext:
    """One task's session, options, report and ApplySet, and the error handling and waiting that its options ask for."""

    def __init__(self, session: Session, options: ApplyOptions, report: Report) -> None:
        self.session = session
        self.options = options
        self.report = report
        self.writer = Writer(session.client, session.check_mode)
        self.apply_set = None if options.set_name is None else ApplySet(session, options.namespace, options.set_name)
        self.restarted: list[Ref] = []
        if options.restart_consumers:
            report.restarted = self.restarted

    @functools.cached_property
    def guard(self) -> DeletionGuard:
        """The task's deletion guard, which is imported and built on first use."""
        from .guard import DeletionGuard

        return DeletionGuard(self.session, self.options, self.apply_set)

    def is_member(self, obj: Object) -> bool:
        """Return whether a live object belongs to this task's ApplySet."""
        return self.apply_set is not None and self.apply_set.has(obj)

    @contextlib.contextmanager
    def using_apply_set(self) -> Iterator[bool]:
        """Read the ApplySet parent, and yield whether it exists. At the end, complete it and report if it changed."""
        try:
            yield bool(self.apply_set and self.apply_set.read())
        finally:
            if self.apply_set:
                with contextlib.suppress(Failure):
                    self.apply_set.end()
                self.report.changed_set = self.apply_set.name if self.apply_set.changed else None

    def split_off_parent_namespace(self, plan: list[Planned]) -> tuple[list[Planned], list[Planned]]:
        """Separate the ApplySet parent's Namespace, which is written first and deleted last, from the other objects."""
        home = [planned for planned in plan if self.apply_set and is_namespace_of(planned.ref, self.apply_set.ref)]
        return home, [planned for planned in plan if planned not in home]

    def for_each(self, plan: list[Planned], step: Callable[[Planned], None]) -> None:
        """Run the step for each object: in parallel if the options are `staged`, and otherwise in order."""

        def run(planned: Planned) -> None:
            with self.handling_errors(planned.position, planned.location):
                step(planned)

        if self.options.staged:
            in_parallel(run, plan)
        else:
            for planned in plan:
                run(planned)

    @contextlib.contextmanager
    def handling_errors(self, position: int | None, location: str | None) -> Iterator[None]:
        """Put the manifest's file and line before a failure. With continue_on_error, make it that object's result."""
        try:
            yield
        except Failure as failure:
            if location and not isinstance(failure, InvalidManifest):
                failure.msg = f"{location}: {failure.msg}"
            if not (self.options.continue_on_error and position) or isinstance(failure, InvalidArguments):
                raise
            self.session.warn(failure.msg)
            self.report.add_error(position, failure)

    def wait(self, changes: list[Change], goal: Goal, restarted: Sequence[Change] = ()) -> None:
        """If the options say so, wait until the objects reach the goal and the restarted workloads are ready."""
        if not self.options.wait:
            return
        from ..write.waiting import wait_for_changes

        try:
            wait_for_changes(self.session, self.report, goal, self.options.wait_options, changes, restarted)
        except Failure as failure:
            if not self.options.continue_on_error:
                raise
            self.session.warn(failure.msg)
            self.report.wait_error = {**failure.details, **error_of(failure)}
