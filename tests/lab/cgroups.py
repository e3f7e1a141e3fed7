"""The machine's cgroup hierarchies: several with v1, one with v2."""

import contextlib
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/sys/fs/cgroup")
CONTROLLERS = ("cpu", "memory", "pids")


class Hierarchy(NamedTuple):
    mount_point: Path
    filesystem: str
    options: str


def hierarchies():
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    # By mount point, because a sandbox's own mounts hide the machine's.
    visible = {
        point: Hierarchy(Path(point), filesystem, options)
        for _source, point, filesystem, options, *_rest in mounts
        if filesystem in ("cgroup", "cgroup2") and Path(point).is_relative_to(ROOT)
    }
    return list(visible.values())


def create(folder):
    folder.mkdir()
    for name in ("cpuset.cpus", "cpuset.mems"):
        if (folder / "tasks").exists() and (folder / name).exists():
            (folder / name).write_text((folder.parent / name).read_text())


def is_v2():
    return [hierarchy.mount_point for hierarchy in hierarchies()] == [ROOT]


@contextlib.contextmanager
def controllers_enabled(root=ROOT):
    """With v2, a group has only the controllers that its parent enables, and no pod starts without these."""
    available, control = (root / "cgroup.controllers").read_text().split(), root / "cgroup.subtree_control"
    if lacking := [name for name in CONTROLLERS if name not in available]:
        sys.exit(
            f"The lab needs the cgroup controllers {', '.join(lacking)}, which {root} does not offer. "
            "Check cgroup_disable on the kernel's command line, or what is delegated to this container."
        )
    added = [name for name in CONTROLLERS if name not in control.read_text().split()]
    try:
        control.write_text(" ".join(f"+{name}" for name in added))
    except OSError as error:
        sys.exit(f"The lab needs {', '.join(added)} in {control}, and cannot add that: {error.strerror}.")
    try:
        yield
    finally:
        # The kernel refuses while another lab, or anything else, hands them further down.
        with contextlib.suppress(OSError):
            control.write_text(" ".join(f"-{name}" for name in added))
