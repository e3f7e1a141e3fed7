"""Delete the members of an ApplySet that are no longer in its source."""

from __future__ import annotations

from collections.abc import Sequence

from ..kube.objects import uid_of
from ..parallel import in_parallel
from ..text import some
from .apply_set import ApplySet, overtaken
from .context import ApplyContext
from .delete import Deleter
from .plan import Planned


def prune(context: ApplyContext, apply_set: ApplySet, empty_sources: Sequence[str]) -> None:
    """Delete the members that this task did not apply, except those that the guard keeps."""
    if apply_set.is_new:
        apply_set.check_not_overtaken()
        return
    applied = [Planned(change.ref, change.after or {}) for change in context.report.changes]
    members = apply_set.members()
    if apply_set.has_new_source and not context.session.check_mode and _is_any_missing(context, applied, members):
        raise overtaken(apply_set.name)
    # By UID too, because one object can be served in two API groups.
    desired = {key for planned in applied for key in (planned.ref.identity, uid_of(planned.obj))}
    gone = {uid_of(member.obj): member for member in members if not {member.ref.identity, uid_of(member.obj)} & desired}
    to_delete, context.report.kept = context.guard.split(list(gone.values()), [*applied, Planned(apply_set.ref, {})])
    if to_delete and empty_sources:
        pruned = some([str(planned.ref) for planned in to_delete])
        context.session.warn(
            f"Pruning {pruned}, while {some(empty_sources)} has no objects. Check that it is meant to be empty."
        )
    Deleter(context).delete_and_wait(to_delete, [planned.ref for planned in applied])


def _is_any_missing(context: ApplyContext, applied: list[Planned], members: list[Planned]) -> bool:
    """Whether an earlier, overlapping run has pruned what this one applied. A finished Job may go by itself."""
    listed = {member.ref.identity for member in members}
    unlisted = [planned.ref for planned in applied if planned.ref.identity not in listed and planned.ref.kind != "Job"]
    return not all(in_parallel(context.session.client.get, unlisted))
