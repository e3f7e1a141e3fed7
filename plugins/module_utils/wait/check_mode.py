"""A task whose whole job is to wait. In check mode it looks once, because the tasks before it changed nothing."""

from __future__ import annotations

from dataclasses import replace

from ..errors import Failure
from ..session import Session
from .targets import Target
from .waiter import Waiter, WaitOptions


def waiter_for(session: Session, wait_options: WaitOptions) -> Waiter:
    return Waiter(session, replace(wait_options, timeout=0, stable_for=0) if session.check_mode else wait_options)


def wait_or_look(session: Session, waiter: Waiter, targets: list[Target]) -> str | None:
    """In check mode, returns what a real run would still have to wait for."""
    try:
        waiter.wait(targets)
    except Failure as failure:
        unmet = [state for state in waiter.states if state.health.state != "ready"]
        if not (session.check_mode and unmet and waiter.answered and "diagnosis" in failure.details):
            raise
        return f"Check mode does not wait. {unmet[0].title}: {unmet[0].health.message.rstrip('.')}."
    return None
