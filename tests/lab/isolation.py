"""Inside the new namespaces: private mounts and a network with no way out but the link to the host."""

import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.lab import cgroups

LINK_SECONDS = 60
# The kubelet writes these, and they are not namespaced.
MACHINE_WIDE_SETTINGS = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
]


def run(*command):
    subprocess.run(command, check=True)


def mount(filesystem, target, options="rw"):
    Path(target).mkdir(parents=True, exist_ok=True)
    run("mount", "--no-mtab", "-t", filesystem, "-o", options, filesystem, target)


def isolate_mounts(scratch):
    hierarchies, is_v2 = cgroups.hierarchies(), cgroups.is_v2()
    mount("proc", "/proc")
    mount("sysfs", "/sys")
    _mount_cgroups(hierarchies, is_v2)
    for folder in ("/run", "/var/log"):
        mount("tmpfs", folder)

    # An overlay rather than a tmpfs, because a CI server's checkout may be under /var/lib.
    upper, work = scratch / "var-lib", scratch / "var-lib-work"
    upper.mkdir(parents=True)
    work.mkdir()
    mount("overlay", "/var/lib", f"lowerdir=/var/lib,upperdir={upper},workdir={work}")

    for setting in MACHINE_WIDE_SETTINGS:
        real, copy = Path("/proc/sys", setting), scratch / setting.replace("/", ".")
        if real.exists():
            copy.write_text(real.read_text())
            run("mount", "--bind", copy, real)
    run("mount", "--make-rshared", "/")


def second_node_mounts():
    """The prefix of a command that is to have its own copy of the folders whose paths a node's programs fix."""
    folders = "/run/containerd /var/log /var/lib/kubelet /var/lib/cni"
    script = f"for f in {folders}; do mkdir -p $f; mount -t tmpfs tmpfs $f; done; mount --make-rshared /; echo"
    command = ["unshare", "--mount", "sh", "-ec", f"{script}; exec sleep infinity"]
    holder = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    holder.stdout.readline()
    return ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]


def _mount_cgroups(hierarchies, is_v2):
    if is_v2:
        mount(hierarchies[0].filesystem, cgroups.ROOT)
        _delegate_controllers()
        return
    mount("tmpfs", cgroups.ROOT)
    for hierarchy in hierarchies:
        mount(hierarchy.filesystem, hierarchy.mount_point, hierarchy.options)
        if "," in hierarchy.mount_point.name:
            for controller in hierarchy.mount_point.name.split(","):
                (cgroups.ROOT / controller).symlink_to(hierarchy.mount_point)


def _delegate_controllers():
    """With cgroup v2, only a group without processes of its own can hand controllers to its children."""
    leaf = cgroups.ROOT / "init"
    leaf.mkdir()
    (leaf / "cgroup.procs").write_text("0")
    controllers = (cgroups.ROOT / "cgroup.controllers").read_text().split()
    (cgroups.ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))


def await_link(link):
    deadline = time.monotonic() + LINK_SECONDS
    while link not in dict(socket.if_nameindex()).values():
        if time.monotonic() > deadline:
            sys.exit(f"The link {link} did not arrive in the sandbox.")
        time.sleep(0.01)


def configure_network(link, address):
    await_link(link)
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{address}/24", "dev", link)
    run("ip", "link", "set", link, "up")
