"""Run a part of the lab in namespaces and cgroups of its own, and remove them when it ends. Needs root.

The part lives as long as this process's standard input stays open, so it cannot outlive whoever started it.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.lab import cgroups
from tests.lab.programs import as_root
from tests.lab.settings import CHECKOUT, PROGRAMS

NAMESPACES = ["--net", "--mount", "--pid", "--uts", "--ipc"]


@contextlib.contextmanager
def running(purpose, part, *arguments):
    """The side of whoever starts it. Yields the words that the part prints after "ready"."""
    command = [*as_root(purpose), sys.executable, "-B", "-m", "tests.lab.sandbox", part, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    try:
        words = process.stdout.readline().split()
        if words[:1] != ["ready"]:
            sys.exit("The lab did not start; the lines above say why.")
        yield words[1:]
    finally:
        process.communicate()


def ip(*arguments, check=True):
    return subprocess.run(["ip", *arguments], check=check, stderr=None if check else subprocess.DEVNULL).returncode


@contextlib.contextmanager
def host_link():
    """A veth pair on a free /24 of the range reserved for test networks. Yields its far end and number."""
    for number in range(256):
        link = f"windlass{number}"
        if ip("link", "add", link, "type", "veth", "peer", "name", f"{link}n", check=False) == 0:
            break
    else:
        sys.exit("Cannot create a veth pair; the lab needs a kernel and privileges that allow one.")
    index = socket.if_nametoindex(link)
    try:
        ip("address", "add", f"198.18.{number}.1/24", "dev", link)
        ip("link", "set", link, "up")
        yield f"{link}n", number
    finally:
        # By index: the kernel removes the pair with the sandbox, and the next sandbox may have its name by now.
        ip("link", "delete", f"if{index}", check=False)


@contextlib.contextmanager
def own_cgroups():
    folders = [hierarchy.mount_point / f"windlass-lab-{os.getpid()}" for hierarchy in cgroups.hierarchies()]
    try:
        for folder in folders:
            cgroups.create(folder)
        yield folders
    finally:
        for folder in folders:
            for path, _children, _files in os.walk(folder, topdown=False):
                remove_when_empty(path)


def remove_when_empty(cgroup):
    for _attempt in range(100):
        with contextlib.suppress(OSError):
            os.rmdir(cgroup)
            return
        time.sleep(0.05)
    os.rmdir(cgroup)


def main(part, *arguments):
    os.environ["PATH"] = f"{PROGRAMS / 'bin'}:{os.environ['PATH']}:/usr/sbin:/sbin"
    # Ctrl-C reaches the whole process group. Only the closing of standard input may end the lab, or it leaves things.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    controllers = cgroups.controllers_enabled() if cgroups.is_v2() else contextlib.nullcontext()
    with controllers, host_link() as (far_end, number), own_cgroups() as groups:
        node = [sys.executable, "-B", "-m", f"tests.lab.{part}", far_end, f"198.18.{number}.2", *arguments]
        # The node joins its cgroups after the fork: with v2, `unshare` itself must not be in the node's root group.
        join = 'for group in $CGROUPS; do echo 0 > "$group/cgroup.procs"; done; exec unshare --cgroup "$@"'
        command = ["unshare", *NAMESPACES, "--fork", "--kill-child", "sh", "-ec", join, "sh", *node]
        environment = {**os.environ, "CGROUPS": " ".join(map(str, groups))}
        with subprocess.Popen(command, env=environment, start_new_session=True) as process:
            while Path(f"/proc/{process.pid}/ns/net").samefile("/proc/self/ns/net"):
                time.sleep(0.01)
            ip("link", "set", far_end, "netns", str(process.pid))
        return process.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
