"""Remove what k3s owns, as k3s-killall.sh and k3s-uninstall.sh do."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import signal
import socket
from collections.abc import Callable

from . import backups, network, preparation, selinux, service, system, units
from .layout import (
    CONFIG,
    CONFIG_DIR,
    KUBECONFIG,
    NODE_DIR,
    REMOTE_KUBECONFIG,
    STATE_FILE,
    SYMLINKS,
    Layout,
    ensure_state,
)
from .schema import HostPlan

_FOLDERS = ("/run/k3s", "/run/flannel", "/var/lib/kubelet", "/var/lib/cni/flannel", NODE_DIR)
_MOUNT_PREFIXES = ("/run/k3s/", "/var/lib/kubelet/pods/", "/var/lib/kubelet/plugins/")
_INTERFACES = ("cni0", "flannel.1", "flannel-v6.1", "flannel-wg", "flannel-wg-v6", "kube-ipvs0")
# These are deleted before Cilium's pods are killed, or the host can lose its network.
# Deleting cilium_host also deletes cilium_net.
_CILIUM_INTERFACES = ("cilium_host", "cilium_vxlan", "cilium_geneve", "cilium_wg0", "lxc_health")
_CILIUM_CNI_CONFIG = "/etc/cni/net.d/05-cilium.conflist"
# The name of k3s's CNI network. Podman and others use CNI too, with chains and files of the same shape.
CNI_NETWORK = "cbr0"


def remove(plan: HostPlan, warn: Callable[[str], None]) -> list[str]:
    """Uninstall k3s, and return the mount points that were kept.

    The state file is deleted last, so that a rerun can finish.
    """
    state = ensure_state(plan.layout)
    layout = state.layout
    if units.paths_of(layout.service):
        service.stop(layout.service)
    kill_all(layout, plan.virtual_ips)

    leases = glob.glob(f"/var/lib/cni/*/{CNI_NETWORK}") + glob.glob(f"/var/lib/cni/*/{CNI_NETWORK}-*")
    mounts, kept_mounts = set(mount_points()), []
    for folder in (*layout.contents, *_FOLDERS, *leases):
        parent, name = os.path.split(folder)
        kept_mounts += _delete(os.path.join(os.path.realpath(parent), name), mounts)
    links = [f"{layout.bin_dir}/{name}" for name in SYMLINKS]
    scripts = [f"{layout.bin_dir}/{name}.sh" for name in ("k3s-killall", f"{layout.service}-uninstall")]
    for path in (
        *(link for link in links if os.path.islink(link) and os.readlink(link) in ("k3s", layout.binary)),
        *scripts,
        _CILIUM_CNI_CONFIG,
        *(CONFIG, KUBECONFIG, REMOTE_KUBECONFIG, layout.environment, layout.unit, layout.binary),
    ):
        system.remove(path)
    for path in state.files:
        backups.remove_or_restore(path, layout)
    preparation.carry_out(plan.preparation_steps, warn)
    if state.selinux_package:
        selinux.remove_policy()
    system.run("systemctl", "daemon-reload")
    system.try_run("systemctl", "reset-failed", layout.service)

    system.remove(STATE_FILE)
    for folder in (f"{layout.unit}.d", layout.data_dir, "/var/lib/rancher", CONFIG_DIR, "/etc/rancher"):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    return kept_mounts


def _delete(path: str, mounts: set[str]) -> list[str]:
    """Delete a tree and return the mount points in it. Links and mounts are not entered: they may be volumes."""
    if path in mounts:
        return [path]
    if os.path.islink(path) or not os.path.isdir(path):
        system.remove(path)
        return []
    kept_mounts = [point for name in os.listdir(path) for point in _delete(os.path.join(path, name), mounts)]
    if not kept_mounts:
        os.rmdir(path)
    return kept_mounts


def kill_all(layout: Layout, virtual_ips: list[str]) -> None:
    """Remove what outlives a stopped k3s: containers, mounts, interfaces, virtual IPs and firewall rules."""
    # k3s brings its own ip and iptables, for hosts that have none.
    path = f"{system.SYSTEM_PATH}:{layout.data_dir}/data/current/bin:{layout.data_dir}/data/current/bin/aux"
    _delete_links(_CILIUM_INTERFACES, path)
    processes = _containers(layout)
    theirs = {_inode(f"/proc/{pid}/ns/net") for pid in processes} - {None}
    announced = [address for pid in processes for address in _announced_by(pid)]
    for pid in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    namespaces = [path for path in glob.glob("/run/netns/cni-*") if _inode(path) in theirs]
    mounts = [point for point in mount_points() if point.startswith(_MOUNT_PREFIXES)]
    for point in sorted(mounts, reverse=True) + namespaces:
        system.try_run("umount", "--lazy", point)
    for namespace in namespaces:
        system.remove(namespace)

    _delete_links(_INTERFACES, path)
    network.drop_virtual_ips(virtual_ips, announced, path)
    for program in ("iptables", "ip6tables"):
        rules = system.try_run(f"{program}-save", path=path) or ""
        if (kept := without_k3s_rules(rules)) != rules:
            system.run(f"{program}-restore", stdin=kept, path=path)


def _delete_links(names: tuple[str, ...], path: str) -> None:
    for link in [link for _index, link in socket.if_nameindex() if link in names]:
        system.run("ip", "link", "delete", link, path=path)


def without_k3s_rules(rules: str) -> str:
    """Return the output of iptables-save without the rules and chains of Kubernetes, flannel, Cilium and k3s's CNI."""
    lines = rules.splitlines(keepends=True)
    chains = {
        chain for line in lines if CNI_NETWORK in line for chain in re.findall(r"-j (CNI-(?:DN-)?[0-9a-f]+)\b", line)
    }
    ours = re.compile("|".join([r"(?:^:|-[AjG] |-g )(?:KUBE-|FLANNEL-|(?:OLD_)?CILIUM_)", "flanneld", *chains]))
    return "".join(line for line in lines if not ours.search(line))


def mount_points() -> list[str]:
    """Return the path of every mount point on the host."""
    return [system.unescaped(line.split()[4]) for line in system.read_text("/proc/self/mountinfo").splitlines()]


def _containers(layout: Layout) -> set[int]:
    """Return the PIDs of the containerd shims that run from the data directory, and of their descendants."""
    folders = "|".join(map(re.escape, {layout.data_dir, os.path.realpath(layout.data_dir)}))
    shim = re.compile(rf"(?:{folders})/data/[^/]+/bin/containerd-shim")
    parents, found = {}, set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, IndexError):
            parents[pid] = int(system.read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()[1])
            if shim.match(system.read_text(f"/proc/{pid}/cmdline")):
                found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def _announced_by(pid: int) -> list[str]:
    """Return the virtual IPs that a process announces if it is kube-vip, and otherwise none."""
    with contextlib.suppress(OSError):
        if system.read_text(f"/proc/{pid}/comm") == "kube-vip":
            settings = re.findall(r"(?:^|\0)(?:vip_)?address=([^\0]+)", system.read_text(f"/proc/{pid}/environ"))
            return [address for setting in settings for address in setting.split(",")]
    return []


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
