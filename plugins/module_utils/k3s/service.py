"""Control k3s's systemd service, and read its state and its log."""

from __future__ import annotations

import re
import time

from ..errors import Failure
from ..http.retry import Deadline
from ..text import HIDDEN, clip, mask
from . import system

EXITS_BEFORE_GIVING_UP = 4
LOG_LINES = 15
STOP_SECONDS = 180
_PROPERTIES = "ActiveState,SubState,UnitFileState,NRestarts,Job,ExecMainStartTimestampMonotonic"


def state_of(service: str) -> dict[str, str]:
    """Return the service's properties from `systemctl show`, by name."""
    shown = system.run("systemctl", "show", f"--property={_PROPERTIES}", f"{service}.service")
    return dict(line.partition("=")[::2] for line in shown.splitlines())


def is_active(state: dict[str, str]) -> bool:
    """Return whether a result of `state_of` shows an active service with no pending systemd job."""
    return state["ActiveState"] == "active" and not state.get("Job")


def started_at(state: dict[str, str]) -> float:
    """Return when the service's process started, in seconds since 1970."""
    return time.time() - time.monotonic() + int(state.get("ExecMainStartTimestampMonotonic") or 0) / 1e6


def restart(service: str) -> None:
    """Restart the service without waiting for it.

    A node that cannot join never reports that it has started, and servers need each other in order to start.
    """
    system.try_run("systemctl", "reset-failed", service)
    system.run("systemctl", "restart", "--no-block", service)


def stop(service: str) -> None:
    """Stop the service, and disable it so that it stays stopped after a reboot."""
    system.run("systemctl", "disable", "--now", service, timeout=STOP_SECONDS)


def wait_until_active(service: str, deadline: Deadline, may_exit: bool) -> None:
    """Wait until the service is active, and fail if it stops, keeps exiting or misses the deadline.

    `may_exit` allows repeated exits: a joining server exits each time that it cannot reach its cluster, and systemd
    starts it again.
    """
    while not is_active(state := state_of(service)):
        if not state.get("Job") and state["ActiveState"] in ("inactive", "failed"):
            raise Failure("NotStarted", f"The service {service} has stopped.")
        exits = int(state.get("NRestarts") or 0) + 1 if state["SubState"] == "auto-restart" else 0
        if exits >= EXITS_BEFORE_GIVING_UP and not may_exit:
            raise Failure("NotStarted", f"The service {service} keeps exiting.")
        if not deadline.pause():
            raise Failure("Timeout", f"The service {service} did not start in {deadline.seconds:g} s.")


def with_log(failure: Failure, service: str, joins: str | None) -> Failure:
    """Return the failure with the end of the service's journal, and any URL that it tried to join, in its message."""
    command = ["journalctl", "--no-pager", "--quiet", "--output=cat", f"--lines={LOG_LINES}", f"--unit={service}"]
    address = f" It tried to join {joins}." if joins else ""
    log = tail(system.try_run(*command) or "")
    return Failure(failure.reason, f"{failure.msg}{address}\nThe end of `journalctl --unit={service}`:{log}")


def tail(log: str) -> str:
    """Return the last lines of a k3s log, indented and without tokens."""
    lines = [re.sub(r"(K10[0-9a-f]{64}::)\S+", rf"\1{HIDDEN}", mask(line)) for line in log.splitlines()[-LOG_LINES:]]
    return "".join(f"\n  {clip(line)}" for line in lines)
