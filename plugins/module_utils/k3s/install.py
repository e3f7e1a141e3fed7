"""Install k3s by a host's plan: stage the downloads, which disturbs nothing, then write the files and restart."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from ..errors import Failure
from . import backups, migration, preparation, releases, restore, selinux, service, system
from .layout import SYMLINKS, InstallState, Layout, ensure_state
from .releases import Version, checksum_in, version_of
from .schema import BinarySource, HostPlan


def prepare(plan: HostPlan) -> None:
    """Create the state file and, if the plan needs it, the staging folder."""
    ensure_state(plan.layout, plan.adopted)
    if plan.uploads or plan.binary or plan.restore:
        os.makedirs(plan.layout.staging, mode=0o700, exist_ok=True)


def prepare_host(plan: HostPlan, warn: Callable[[str], None]) -> None:
    """Run the plan's preparation steps, and record them in the state file.

    What the steps add is recorded before they run, and what they remove is dropped from the record afterwards.
    """
    state = ensure_state(plan.layout)
    rules = [*state.preparation.get("firewall", []), *plan.preparation.get("firewall", [])]
    state.preparation = {**state.preparation, **plan.preparation, "firewall": rules}
    state.save()
    preparation.carry_out(plan.preparation_steps, warn)
    state.preparation = plan.preparation
    state.save()


def published_checksum(plan: HostPlan, binary: BinarySource) -> str:
    """Download the checksum list of the planned k3s version, and return the binary's SHA-256."""
    url = binary["checksums_url"]
    releases.use_proxy(plan.proxy, plan.no_proxy, url)
    return checksum_in(releases.fetch_text(url), binary["name"], url)


def stage(plan: HostPlan) -> None:
    """Put the binary and any backup into the staging folder, and verify them and the uploaded files."""
    layout, binary = plan.layout, plan.binary
    checksums = {upload["name"]: upload["sha256"] for upload in plan.uploads if upload["sha256"]}
    if binary and binary["url"]:
        checksums[binary["name"]] = published_checksum(plan, binary)
        if system.sha256_of(f"{layout.staging}/{binary['name']}") != checksums[binary["name"]]:
            releases.download(binary["url"], f"{layout.staging}/{binary['name']}")
    if binary and binary["is_previous"]:
        _copy_file(layout.previous_binary, f"{layout.staging}/{binary['name']}", 0o755)
    for name, checksum in checksums.items():
        if system.sha256_of(f"{layout.staging}/{name}") != checksum:
            system.remove(f"{layout.staging}/{name}")
            raise Failure("ChecksumMismatch", f"{name} does not match its checksum, so nothing was replaced.")
    if binary:
        os.chmod(staged := f"{layout.staging}/{binary['name']}", 0o755)
        if (found := version_of(staged)) != plan.version:
            what = f"is {found}" if found else "does not run on this host"
            raise Failure("WrongBinary", f"The binary {binary['name']} for {plan.version} {what}.")
    if plan.restore:
        restore.stage(plan, plan.restore)


def record_rotation(plan: HostPlan) -> None:
    """Record the old and the new token in this server's state file, before the datastore needs the new one."""
    state = ensure_state(plan.layout)
    state.rotation = {**plan.rotation, "time": time.time()}
    state.save()


def write_ahead(plan: HostPlan) -> None:
    """Write the files well before the restart, so that a host that reboots in between has the new token."""
    state = ensure_state(plan.layout)
    state.restart_pending = state.token_pending = True
    state.save()
    _write_files(plan, plan.layout)


def install(plan: HostPlan) -> None:
    """Carry out the plan: write the files, replace the binary and any restored data, and enable the service.

    If the plan says so, restart the service, without waiting for it to start.
    """
    layout = plan.layout
    state = ensure_state(layout)
    if plan.reboot and not preparation.has_memory_cgroup():
        raise Failure(
            "HostError", "It has no memory cgroup after the reboot. See /proc/cmdline for what it booted with."
        )
    for path in plan.backups:
        backups.back_up(path)
    # Recorded first, so that the next run finishes what this one leaves half done.
    state.restart_pending = state.restart_pending or plan.restart
    state.started_version = state.started_version or plan.installed_version
    state.files = sorted({*state.files, *plan.managed_files})
    state.selinux_package = state.selinux_package or plan.selinux_policy
    state.registered, state.node_labels = plan.registered, plan.node_labels
    if plan.migrates:
        migration.begin(plan, state)
    state.save()

    if plan.selinux_policy:
        releases.use_proxy(plan.proxy, plan.no_proxy, "")
        names = [upload["name"] for upload in plan.uploads]
        selinux.install_policy([f"{layout.staging}/{name}" for name in names if name.endswith(".rpm")])
    _write_files(plan, layout)
    if plan.binary:
        _replace_binary(plan, plan.binary, state)
    if plan.selinux:
        selinux.label(layout)
    system.run("systemctl", "daemon-reload")
    if plan.restore:
        restore.replace_data(plan, plan.restore, state)
    if plan.rotate_certificates:
        _delete_certificates(layout)
    system.run("systemctl", "enable", "--no-reload", layout.service)
    if plan.restart:
        service.restart(layout.service)
        state.started_version, state.restart_pending = plan.version, False
        state.rotation, state.token_pending = {}, False
    state.files = sorted(plan.managed_files)
    state.save()
    shutil.rmtree(layout.staging, ignore_errors=True)


def _replace_binary(plan: HostPlan, binary: BinarySource, state: InstallState) -> None:
    layout = plan.layout
    # A binary that does not start must not replace the kept copy of the last one that did.
    if plan.installed_version and (_is_running(layout) or not os.path.exists(layout.previous_binary)):
        _copy_file(layout.binary, layout.previous_binary, 0o755)
    if plan.installed_version and Version.parse(plan.version) < Version.parse(plan.installed_version):
        _forget_other_versions(layout)
    _copy_file(f"{layout.staging}/{binary['name']}", layout.binary, 0o755)
    for name in () if state.adopted else SYMLINKS:
        if not (os.path.lexists(f"{layout.bin_dir}/{name}") or system.which(name)):
            os.symlink("k3s", f"{layout.bin_dir}/{name}")


def _forget_other_versions(layout: Layout) -> None:
    """Delete the unpacked k3s versions other than the current one, before a downgrade.

    k3s points data/current at a version only when it unpacks that version, which it does again if the folder is gone.
    """
    unpacked = Path(layout.data_dir, "data")
    for folder in unpacked.glob("[0-9a-f]" * 64):
        if folder.resolve() != (unpacked / "current").resolve():
            shutil.rmtree(folder)


def _is_running(layout: Layout) -> bool:
    """Return whether the service runs the binary that is currently installed."""
    unit_state = service.state_of(layout.service)
    return service.is_active(unit_state) and service.started_at(unit_state) > os.path.getmtime(layout.binary)


def _delete_certificates(layout: Layout) -> None:
    """Stop k3s and have it remove its certificates. k3s keeps a copy of them, and makes new ones when it starts."""
    system.run("systemctl", "stop", layout.service, timeout=service.STOP_SECONDS)
    try:
        system.run(layout.binary, "certificate", "rotate", f"--data-dir={layout.data_dir}")
        for path in (f"{layout.server_dir}/tls/client-admin.crt", f"{layout.data_dir}/agent/client-kubelet.crt"):
            if os.path.exists(path):
                raise Failure("CommandFailed", f"`k3s certificate rotate` has left {path} as it was.")
    except Failure:
        service.restart(layout.service)
        raise


def _write_files(plan: HostPlan, layout: Layout) -> None:
    for folder in [*([layout.server_dir] if layout.role == "server" else []), *plan.folders]:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    if layout.audit_policy in plan.managed_files:
        os.makedirs(os.path.dirname(layout.audit_log), mode=0o700, exist_ok=True)
    for file in plan.writes:
        preparation.write(file)
    for upload in plan.uploads:
        if upload["install_as"]:
            _copy_file(f"{layout.staging}/{upload['name']}", upload["install_as"], 0o644)
    for path in plan.removals:
        backups.remove_or_restore(path, layout)


def _copy_file(staged: str, path: str, mode: int) -> None:
    with open(staged, "rb") as file:
        system.write(path, file, mode)
