"""The first process of a sandbox with hosts that run systemd and sshd, on one network with no way out.

It prints "ready" and their addresses, then runs until standard input closes. Each host sees `shared` as /lab,
and the lab's etcd, API server and kubectl in /programs.
"""

import select
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.lab import cgroups, isolation
from tests.lab.isolation import mount, run
from tests.lab.settings import HOST_IMAGE, PROGRAMS

SCRATCH = Path("/run/lab")
START_SECONDS = 120
REBOOTED = 133  # systemd-nspawn's exit code


def connect(name, address, gateway):
    run("ip", "netns", "add", name)
    run("ip", "link", "add", "name", name, "type", "veth", "peer", "name", "eth0", "netns", name)
    run("ip", "link", "set", "dev", name, "master", "switch", "up")
    for words in (["address", "add", f"{address}/24", "dev", "eth0"], ["link", "set", "eth0", "up"]):
        run("ip", "-n", name, *words)
    # k3s wants a default route. This one ends in the sandbox, which has none.
    run("ip", "-n", name, "route", "add", "default", "via", gateway)


def make_root(name):
    upper, work, root = (SCRATCH / name / part for part in ("upper", "work", "root"))
    for folder in (upper, work):
        folder.mkdir(parents=True)
    mount("overlay", root, f"lowerdir={SCRATCH}/image,upperdir={upper},workdir={work}")
    (root / "etc/hostname").write_text(f"{name}\n")
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost {name}\n")


def boot(name, shared):
    root = SCRATCH / name / "root"
    groups = [hierarchy.mount_point / f"{name}-{time.monotonic_ns()}" for hierarchy in cgroups.hierarchies()]
    for group in groups:
        cgroups.create(group)

    def join():
        for group in groups:
            (group / "cgroup.procs").write_text("0")

    options = ["--boot", "--register=no", "--keep-unit", "--console=pipe", "--resolv-conf=off", "--link-journal=no"]
    places = [f"--directory={root}", f"--machine={name}", "--capability=CAP_NET_ADMIN", f"--bind={shared}:/lab"]
    # Only the sysctls of its own network namespace are writable.
    command = [
        "env",
        "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network",
        "systemd-nspawn",
        *options,
        *places,
        f"--bind-ro={PROGRAMS}/bin:/programs",
        f"--network-namespace-path=/run/netns/{name}",
    ]
    with (SCRATCH / name / "log").open("w") as log:
        return subprocess.Popen(command, preexec_fn=join, stdin=subprocess.DEVNULL, stdout=log, stderr=log)  # noqa: PLW1509


def await_ssh(name, address, process):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((address, 22)) == 0:
                return
        time.sleep(0.1)
    sys.exit(f"The host {name} did not start:\n{(SCRATCH / name / 'log').read_text()[-2000:]}")


def main(link, own_address, shared, *names):
    isolation.isolate_mounts(SCRATCH)
    mount("tmpfs", SCRATCH / "image", "mode=755")
    run("tar", "-C", SCRATCH / "image", "-xf", HOST_IMAGE)
    isolation.await_link(link)
    run("ip", "link", "add", "switch", "type", "bridge")
    run("ip", "link", "set", link, "master", "switch", "up")
    isolation.configure_network("switch", own_address)

    addresses = [f"{own_address.rpartition('.')[0]}.{10 + number}" for number in range(len(names))]
    for name, address in zip(names, addresses):
        connect(name, address, own_address)
        make_root(name)
    processes = [boot(name, shared) for name in names]
    for name, address, process in zip(names, addresses, processes):
        await_ssh(name, address, process)
    print("ready", *addresses, flush=True)
    while not select.select([sys.stdin], [], [], 0.3)[0]:
        processes = [boot(name, shared) if old.poll() == REBOOTED else old for name, old in zip(names, processes)]


if __name__ == "__main__":
    main(*sys.argv[1:])
