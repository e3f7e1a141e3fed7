"""A host's kernel settings, swap and firewall: read them for the plan, and carry out what it decides."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Callable, Iterator

from ..errors import Failure
from . import system
from .schema import FileWrite, Firewall, PreparationFacts, PreparationStep

# A Raspberry Pi boots with the first of these files that exists. From Ubuntu 25.10 on, it is in the folder `current`.
CMDLINE_PATHS = ("/boot/firmware/current/cmdline.txt", "/boot/firmware/cmdline.txt", "/boot/cmdline.txt")
# After an update of Ubuntu's kernel, this file replaces the first of those at the next boot.
NEXT_CMDLINE = "/boot/firmware/new/cmdline.txt"
K3S_MODULES = ("overlay", "br_netfilter", "vxlan", "xt_conntrack")
_REBOOT_MARKERS = ("/run/reboot-required", "/run/reboot-needed")
_COMMAND_SECONDS = 600


def gather(sysctls: list[str], modules: list[str]) -> PreparationFacts:
    """Return the facts about the OS, kernel, swap and firewall, with the state of the given sysctls and modules."""
    release = dict(re.findall(r"^(\w+)=\"?([^\"\n]*)", system.read_text("/etc/os-release"), re.MULTILINE))
    iptables = re.search(r"v([\d.]+)", system.try_run("iptables", "--version") or "")
    return {
        "os_release": release,
        "kernel": os.uname().release,
        "cgroup_version": 2 if os.path.exists("/sys/fs/cgroup/cgroup.controllers") else 1,
        "memory_cgroup": has_memory_cgroup(),
        "booted_with": system.read_text("/proc/cmdline").split(),
        "iptables": iptables[1] if iptables else None,
        "sysctls": {name: _sysctl(name) for name in sysctls},
        "modules": {name: _module(name) for name in (*modules, *(K3S_MODULES if system.which("modprobe") else ()))},
        "swaps": [system.unescaped(line.split()[0]) for line in system.read_text("/proc/swaps").splitlines()[1:]],
        "firewall": _firewalld() or _ufw(),
    }


def has_memory_cgroup() -> bool:
    """Return whether the memory cgroup controller is enabled, under cgroup v1 or v2."""
    if os.path.exists(unified := "/sys/fs/cgroup/cgroup.controllers"):
        return "memory" in system.read_text(unified).split()
    return bool(re.search(r"^memory\s.*\s1$", system.read_text("/proc/cgroups"), re.MULTILINE))


def asks_for_reboot() -> bool | None:
    """Return whether OS updates need a reboot, or None if only dnf could tell and it lacks `needs-restarting`."""
    if any(map(os.path.exists, _REBOOT_MARKERS)):
        return True
    if not system.which("dnf") or system.which("apt-get"):
        return False
    said = system.run("dnf", "--disablerepo=*", "needs-restarting", "-r", check=False)
    return True if "Reboot is required" in said else False if "should not be necessary" in said else None


def sysctl_path(name: str) -> str:
    """Return a sysctl's path under /proc/sys.

    If the name has a dot before any slash, a slash stands for a dot, as in net.ipv4.conf.eth0/5.rp_filter.
    """
    return f"/proc/sys/{name if re.match(r'[^.]*/', name) else name.translate(str.maketrans('./', '/.'))}"


def carry_out(steps: list[PreparationStep], warn: Callable[[str], None]) -> None:
    """Run the steps in order. If an optional step fails, warn and go on."""
    for step in steps:
        try:
            if "command" in step:
                system.run(*step["command"], timeout=_COMMAND_SECONDS)
            elif "sysctl" in step:
                _set_sysctl(step["sysctl"], step["value"])
            elif "write" in step:
                write(step["write"])
            else:
                system.remove(step["remove"])
        except Failure as failure:
            if not step.get("optional"):
                raise
            warn(f"Could not undo {step['what']}. {failure.msg}")


def write(file: FileWrite) -> None:
    """Decode a planned file and write it atomically."""
    system.write(file["path"], base64.b64decode(file["content"]), file["mode"])


def _sysctl(name: str) -> str | None:
    return " ".join(system.read_text(path).split()) if os.path.isfile(path := sysctl_path(name)) else None


def _set_sysctl(name: str, value: str) -> None:
    try:
        with open(sysctl_path(name), "r+") as file:
            file.write(f"{value}\n")
    except OSError as error:
        raise Failure("HostError", f"Cannot set the sysctl {name} to {value}: {error.strerror}.") from None


def _module(name: str) -> str:
    if os.path.isdir(f"/sys/module/{name.replace('-', '_')}"):
        return "loaded"
    found = system.try_run("modprobe", "--show-depends", name)
    return "missing" if found is None else "loaded" if found.startswith("builtin") else "available"


def _ufw() -> Firewall | None:
    if not re.search(r"^ENABLED=\W?yes", system.read_text("/etc/ufw/ufw.conf"), re.MULTILINE):
        return None
    if "Status: active" not in (system.try_run("ufw", "status") or ""):
        return None
    lines = system.run("ufw", "show", "added").splitlines()
    rules = [line.partition(" comment ")[0].split() for line in lines if line.startswith("ufw ")]
    return {"program": "ufw", "rules": rules, "zones": {}, "sources": {}}


def _firewalld() -> Firewall | None:
    if not system.which("firewall-cmd") or system.try_run("systemctl", "is-active", "firewalld") is None:
        return None
    firewall: Firewall = {"program": "firewalld", "rules": [], "zones": {}, "sources": {}}
    firewall["zones"][""] = system.run("firewall-cmd", "--get-default-zone").strip()
    for command in (["firewall-cmd", "--permanent"], ["firewall-cmd"]):
        for zone, kind, item in _zone_items(system.run(*command, "--list-all-zones")):
            if kind == "interface":
                firewall["zones"][item] = zone
            else:
                firewall["rules"].append([*command, f"--zone={zone}", f"--add-{kind}={item}"])
            if kind == "source":
                firewall["sources"].update(dict.fromkeys(_ranges_of(command, item), zone))
    return firewall


def _ranges_of(command: list[str], source: str) -> list[str]:
    kind, _colon, name = source.partition(":")
    return system.run(*command, f"--ipset={name}", "--get-entries").split() if kind == "ipset" else [source]


def _zone_items(listing: str) -> Iterator[tuple[str, str, str]]:
    zone = ""
    for line in filter(str.strip, listing.splitlines()):
        if not line[0].isspace():
            zone = line.split()[0]
        elif found := re.match(r"\s+(interface|source|port)s:(.*)", line):
            yield from ((zone, found[1], item) for item in found[2].split())
        elif line.lstrip().startswith("rule "):
            yield zone, "rich-rule", line.strip()
