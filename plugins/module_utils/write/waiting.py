"""Wait for objects that a task has just written or deleted."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..cluster.session import Session
from ..health.revisions import has_pods
from ..kube.objects import Object
from ..wait.goals import Goal, Gone, Ready
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from .report import Change, Report


def wait_for_changes(
    session: Session,
    report: Report,
    goal: Goal,
    wait_options: WaitOptions,
    changes: list[Change],
    restarted: Sequence[Change] = (),
    on_round: Callable[[], None] = lambda: None,
) -> None:
    """Wait until the changed objects reach the goal, and add the duration and their latest state to the report.

    The `restarted` workloads must become ready, whatever the goal. In check mode there is nothing to wait for.
    """
    report.duration = report.duration or 0
    if session.check_mode:
        return
    targets = {}
    for change, wanted in [*((change, Ready()) for change in restarted), *((change, goal) for change in changes)]:
        obj = change.before if isinstance(wanted, Gone) else change.after
        if obj and _needs_watching(session, change, obj, wanted):
            targets[change.ref.identity] = change.ref, obj["metadata"]["uid"], wanted
    if not targets:
        return
    waiter = Waiter(session, wait_options)
    try:
        waiter.wait(
            [
                Target(ref.resource, ref.namespace, ref.name, goal=wanted, uid=uid)
                for ref, uid, wanted in targets.values()
            ],
            on_round,
        )
    finally:
        report.duration += waiter.duration
        refs = {uid: ref for ref, uid, _goal in targets.values()}
        report.latest.update(
            {refs[obj["metadata"]["uid"]]: obj for obj in waiter.objects if obj["metadata"]["uid"] in refs}
        )


def _needs_watching(session: Session, change: Change, obj: Object, goal: Goal) -> bool:
    health = goal.evaluate(obj)
    if isinstance(goal, Ready) and health.state == "unknown" and not change.ref.resource.has_status:
        session.warn(f"{change.ref.kind} has no status to wait for, so only its existence was checked.")
        return False
    # A write's reply holds the status from before it, and only some controllers mark that as stale.
    return health.state != "ready" or has_pods(obj) or (change.changed and "status" in obj)
