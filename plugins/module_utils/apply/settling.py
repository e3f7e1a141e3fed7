"""The `wait:` option of a task that has just written or deleted objects."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..kube.objects import Object, Ref
from ..session import Session
from ..wait.goals import Goal, Gone, Ready
from ..wait.related import has_pods
from ..wait.targets import Target
from ..wait.waiter import Waiter, WaitOptions
from .change import Change


@dataclass
class Seen:
    """What a wait leaves behind, also when it fails."""

    duration: int | None = None
    objects: dict[Ref, Object] = field(default_factory=dict)


def wait_for_changes(
    session: Session, seen: Seen, goal: Goal, wait_options: WaitOptions, changes: list[Change]
) -> None:
    """In check mode nothing was written, so there is nothing to wait for."""
    seen.duration = 0
    if session.check_mode:
        return
    targets = {}
    for change in changes:
        obj = change.before if isinstance(goal, Gone) else change.after
        if obj and _needs_watching(session, change, obj, goal):
            targets[change.ref.identity] = change.ref, obj["metadata"]["uid"]
    if not targets:
        return
    waiter = Waiter(session, wait_options)
    try:
        waiter.wait(
            [Target(ref.resource, ref.namespace, ref.name, goal=goal, uid=uid) for ref, uid in targets.values()]
        )
    finally:
        seen.duration = waiter.duration
        refs = {uid: ref for ref, uid in targets.values()}
        seen.objects.update(
            {refs[obj["metadata"]["uid"]]: obj for obj in waiter.objects if obj["metadata"]["uid"] in refs}
        )


def _needs_watching(session: Session, change: Change, obj: Object, goal: Goal) -> bool:
    health = goal.evaluate(obj)
    if isinstance(goal, Ready) and health.state == "unknown" and not change.ref.resource.has_status:
        session.warn(f"{change.ref.kind} has no status to wait for, so only its existence was checked.")
        return False
    # A write's reply holds the status from before it, and only some controllers mark that as stale.
    return health.state != "ready" or has_pods(obj) or (change.changed and "status" in obj)
