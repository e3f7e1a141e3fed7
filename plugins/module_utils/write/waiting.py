"""Wait for objects that a task has just written or deleted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from http import HTTPStatus

from ..cluster.client import Client
from ..cluster.session import Session
from ..errors import ApiError, Failure
from ..health.check import health_of
from ..health.revisions import has_pods
from ..http.retry import Deadline
from ..kube.messages import MISSING_PREREQUISITE
from ..kube.objects import CRD, Object, Ref, is_built_in, is_terminating
from ..wait.goals import Goal, Gone, Ready
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from .report import Change, Report

SCHEMA_LAG_SECONDS = 1


def wait_for_changes(
    session: Session,
    report: Report,
    goal: Goal,
    wait_options: WaitOptions,
    changes: list[Change],
    restarted: Sequence[Change] = (),
    on_round: Callable[[], None] = lambda: None,
) -> None:
    """The `restarted` workloads must be ready, whatever the goal. In check mode there is nothing to wait for."""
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


def wait_until_established(client: Client, change: Change) -> None:
    """A CRD's resources can be written only once it is established."""
    deadline, crd = Deadline(client.request_timeout), change.after if change.ref.kind == CRD else None
    while crd and not is_terminating(crd):
        health = health_of(crd)
        if health.state == "ready":
            return
        if health.state == "failed" or not deadline.pause():
            raise Failure(health.reason, f"{change.ref} is not established: {health.message}")
        crd = client.get(change.ref)


def once_served(client: Client, ref: Ref, has_new_crd: bool, write: Callable[[], Change]) -> Change:
    """Repeat a write until its CRD is served, which takes a moment also when another run has just made it."""
    deadline = Deadline(client.request_timeout)
    while True:
        try:
            return write()
        except ApiError as error:
            is_custom = has_new_crd or not is_built_in(ref.group)
            lacks_kind = (
                is_custom
                and error.status == HTTPStatus.NOT_FOUND
                and not MISSING_PREREQUISITE.search(error.explanation)
            )
            has_old_schema = (
                has_new_crd and error.reason in ("BadRequest", "Invalid") and deadline.elapsed < SCHEMA_LAG_SECONDS
            )
            if not ((lacks_kind or has_old_schema) and deadline.pause()):
                raise
