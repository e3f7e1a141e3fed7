"""A server's steps in a restore. The state file records how far they got, so that the next run finishes them."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .. import locks, programs
from ..errors import Failure
from ..http.retry import Deadline
from . import archive, preparation, service, system, uninstall, units
from .layout import InstallState, Layout, ensure_state
from .nodes import K3sServer, this_machine
from .schema import HostPlan, RestorePlan
from .supervisor import K3sSupervisor

_LOCK = Path("/run/windlass-k3s-restore.lock")
_RESET_DONE = "cluster membership has been reset"


def stage(plan: HostPlan, restore: RestorePlan) -> None:
    """Verify the backup again, and put its datastore into the staging folder. Only the host with the backup does so."""
    if not restore["path"]:
        return
    copy = _staged(plan.layout)
    system.remove(copy)
    if archive.read(restore["path"], restore["path"], copy)["copy"]["sha256"] != restore["source"]:
        raise Failure("ChecksumMismatch", f"{restore['path']} has changed since it was checked. Nothing was stopped.")
    if not os.path.exists(copy):
        with open(restore["path"], "rb") as file:
            system.write(copy, file, 0o600)


def stop(plan: HostPlan, restore: RestorePlan) -> None:
    """Stop and disable k3s, and on a server record that the restore has begun.

    k3s must stay stopped across a reboot, because two servers with the old data would go on as a cluster of their own.
    Before a downgrade, the containers are killed too.
    """
    layout = plan.layout
    with restore_lock(plan):
        state = ensure_state(layout)
        if layout.role == "server" and state.restore.get("id") != restore["id"]:
            kept = {"moved": True} if state.restore.get("moved") else {}
            state.restore = {**{key: restore[key] for key in ("id", "source", "server")}, "stage": "stopped", **kept}
            state.save()
        if units.paths_of(layout.service):
            service.stop(layout.service)
        if restore["goes_back"]:
            uninstall.kill_all(layout, plan.virtual_ips)


@contextlib.contextmanager
def restore_lock(plan: HostPlan) -> Iterator[None]:
    """Hold the host's restore lock, or raise Timeout.

    A step keeps running when its connection is lost, and the next run must not interfere with it.
    """
    try:
        with locks.locked(_LOCK, plan.timeout, temporary=True):
            yield
    except TimeoutError:
        raise Failure("Timeout", "An earlier restore is still at work on this host. Run again later.") from None


def replace_data(plan: HostPlan, restore: RestorePlan, state: InstallState) -> None:
    """Move the old data aside, and on the first server put the backup in its place."""
    layout = plan.layout
    if state.restore.get("stage") != "stopped":
        return
    # What a failed attempt has left must not be mistaken for the old data.
    start = f"{layout.server_dir}/windlass-failed" if state.restore.get("moved") else layout.replaced
    folder = f"{start}-{restore['id']}"
    if restore["action"] == "reset":
        shutil.copytree(layout.etcd, f"{system.unused_path(folder)}/etcd", symlinks=True)
        system.remove(f"{layout.server_dir}/db/reset-flag")
    else:
        # k3s writes its keys from the datastore if they are missing, and does not start if they differ from it.
        keys = [f"{layout.server_dir}/{name}" for name in ("tls", "cred", "token", "agent-token")]
        system.move_aside([layout.etcd, *(layout.sqlite + end for end in ("", "-wal", "-shm")), *keys], folder)
    state.restore["moved"] = True
    state.save()
    if restore["action"] == "reset":
        _reset(plan, [])
    elif restore["action"] == "etcd":
        _reset(plan, [f"--cluster-reset-restore-path={_staged(layout)}", "--etcd-s3=false"])
    elif restore["action"] == "sqlite":
        os.makedirs(os.path.dirname(layout.sqlite), mode=0o700, exist_ok=True)
        shutil.move(_staged(layout), layout.sqlite)
    state.restore["stage"], state.migration = "replaced", {}
    del state.restore["moved"]
    state.save()


def update_nodes(plan: HostPlan, restore: RestorePlan) -> None:
    """Delete the node passwords of the run's hosts, and the Nodes of servers that are gone.

    Without its old password, a host can register even if it was rebuilt.
    """
    server, deadline = K3sServer(plan.layout), Deadline(plan.timeout)
    passwords = [f"{name}.node-password.k3s" for name in restore["nodes"]]
    command = ["delete", "secret", "--namespace=kube-system", "--ignore-not-found", *passwords]
    system.retrying(lambda: server.kubectl(*command, timeout=deadline.remaining), deadline)
    for name, node in system.retrying(server.nodes, deadline).items():
        # Under with-node-id, a new server's name is not in the plan.
        if (
            node["is_server"]
            and name not in restore["nodes"]
            and node["machine"]["boot_id"] != this_machine()["boot_id"]
        ):
            members = system.retrying(K3sSupervisor(plan.layout).members, deadline) if node["member"] else []
            if node["member"] not in [member["name"] for member in members]:
                server.delete(name, deadline)


def finish(plan: HostPlan, restore: RestorePlan) -> None:
    """Write the final config.yaml if the plan has one, record the restore as done, and delete the staging folder."""
    if restore["final_config"]:
        preparation.write(restore["final_config"])
    state = ensure_state(plan.layout)
    state.restore["stage"] = "done"
    state.save()
    shutil.rmtree(plan.layout.staging, ignore_errors=True)


def _reset(plan: HostPlan, options: list[str]) -> None:
    """Run `k3s server --cluster-reset`, and raise RestoreFailed unless its output reports success.

    k3s has no deadline for this, and exits with 0 even when it gives up. The empty options override those in the
    configuration files.
    """
    command = [plan.layout.binary, "server", "--cluster-reset", "--server=", "--log=", *options]
    try:
        done = programs.run(command, plan.timeout, {"PATH": system.SYSTEM_PATH})
        output, problem = done.stdout + done.stderr, "failed"
    except subprocess.TimeoutExpired as timeout:
        output, problem = timeout.stderr or b"", f"did not end in {plan.timeout} s"
    if _RESET_DONE not in (text := output.decode(errors="replace")):
        raise Failure(
            "RestoreFailed",
            f"`k3s server --cluster-reset` {problem}. The servers stay stopped, and their old data is kept. "
            f"Mend the cause, and run the same command again.\nThe end of its output:{service.tail(text)}",
        )


def _staged(layout: Layout) -> str:
    return f"{layout.staging}/datastore"
