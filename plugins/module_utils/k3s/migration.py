"""Check a server's move from SQLite to etcd. k3s tries the copy once, and after a failure serves an empty cluster."""

from __future__ import annotations

import contextlib
import os
import time

from ..errors import Failure
from ..http.retry import Deadline
from . import preparation, service, system
from .layout import CONFIG, InstallState, ensure_state
from .nodes import K3sServer
from .schema import HostPlan


def begin(plan: HostPlan, state: InstallState) -> None:
    """Record the cluster's ID in `state`, so that even a later run verifies the migration."""
    state.migration = state.migration or {"cluster_id": None}
    with contextlib.suppress(Failure):
        state.migration["cluster_id"] = state.migration["cluster_id"] or K3sServer(plan.layout).cluster_id()


def verify(plan: HostPlan, deadline: Deadline) -> None:
    """Raise MigrationFailed unless the started server has the same cluster in etcd as it had in SQLite.

    k3s renames state.db only after it has copied all of it. On success, the migration's record is cleared.
    """
    state = ensure_state(plan.layout)
    if os.path.exists(plan.layout.sqlite):
        raise Failure("MigrationFailed", "k3s did not copy its data from SQLite to etcd.")
    server, expected = K3sServer(plan.layout), state.migration["cluster_id"]
    if expected and system.retrying(server.cluster_id, deadline) != expected:
        raise Failure(
            "MigrationFailed",
            f"etcd holds another cluster than SQLite did. Restore {plan.layout.sqlite}.migrated with k3s_restore.",
        )
    state.migration = {}
    state.save()


def fall_back_to_sqlite(plan: HostPlan) -> str:
    """Go back to SQLite if k3s has not yet renamed state.db, and return the text to add to the failure's message."""
    layout, state = plan.layout, ensure_state(plan.layout)
    if not os.path.exists(layout.sqlite):
        return ""
    system.run("systemctl", "stop", layout.service, timeout=service.STOP_SECONDS)
    if not os.path.exists(layout.sqlite):
        service.restart(layout.service)
        return "\nThe copy to etcd has ended just now. Run again, to check it."
    aside = system.move_aside([layout.etcd], f"{layout.server_dir}/windlass-failed-etcd-{time.time():.0f}")
    state.migration = {}
    state.save()
    if not plan.sqlite_config:
        return f"\nk3s is stopped, and etcd's files are in {aside}. Take cluster-init out of {CONFIG}.d, and run again."
    preparation.write(plan.sqlite_config)
    service.restart(layout.service)
    return f"\nk3s is starting on SQLite again, and etcd's files are in {aside}. Mend the cause, and run again."
