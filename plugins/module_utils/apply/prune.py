"""Delete the members of an ApplySet that its source does not have."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import Failure
from ..kube.objects import Ref, uid_of
from ..parallel import in_parallel
from ..text import join_some
from .apply_set import ApplySet, overtaken_error
from .context import ApplyContext
from .delete import Deleter
from .plan import Planned, SourceGaps


def prune(context: ApplyContext, apply_set: ApplySet, gaps: SourceGaps, hooks: Collection[Ref]) -> None:
    """Delete the members that are not in the source, except those that the guard keeps.

    `hooks` are the Helm hooks that were not applied. They count as part of the source.
    """
    if apply_set.is_new:
        apply_set.check_not_overtaken()
        return
    applied = [Planned(change.ref, change.after or {}) for change in context.report.changes]
    members = apply_set.members()
    if apply_set.has_new_source and not context.session.check_mode and _is_any_missing(context, applied, members):
        raise overtaken_error(apply_set.name)
    identities = {ref.identity for ref in hooks}
    staying = [*applied, *(member for member in members if member.ref.identity in identities)]
    # By UID too, because one object can be served in two API groups.
    desired = {key for planned in staying for key in (planned.ref.identity, uid_of(planned.obj))}
    gone = {uid_of(member.obj): member for member in members if not {member.ref.identity, uid_of(member.obj)} & desired}

    def check(to_delete: list[Planned]) -> None:
        pruned = join_some([str(planned.ref) for planned in to_delete])
        if to_delete and gaps.left_out:
            raise Failure(
                "IncompleteSource",
                f"Not pruning {pruned}, because src leaves out what looks like a manifest: {join_some(gaps.left_out)}. "
                "Name each in src or template, or move it out of the folder.",
            )
        if to_delete and gaps.empty:
            context.session.warn(f"Pruning {pruned}, while {join_some(gaps.empty)} has no objects.")

    Deleter(context).delete_and_wait(list(gone.values()), staying, check)


def _is_any_missing(context: ApplyContext, applied: list[Planned], members: list[Planned]) -> bool:
    """Return whether an earlier, overlapping run has pruned an object that this run applied.

    Jobs are ignored, because a finished Job may be deleted automatically.
    """
    listed = {member.ref.identity for member in members}
    unlisted = [planned.ref for planned in applied if planned.ref.identity not in listed and planned.ref.kind != "Job"]
    return not all(in_parallel(context.session.client.get, unlisted))
