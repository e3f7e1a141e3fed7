"""Plan the steps that prepare a host for k3s, and those that undo them.

A change that only `absent` undoes stays in the state file's record when its variable is unset, because a running
cluster may depend on it by then.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...module_utils.errors import Failure
from ...module_utils.k3s.preparation import CMDLINE_PATHS, K3S_MODULES, NEXT_CMDLINE
from ...module_utils.k3s.schema import HostPlan, PreparationStep
from ...module_utils.text import join_some
from . import config, firewall
from .files import File
from .hosts import HEADER, Host
from .settings import MODULES_FILE, SYSCTL_FILE
from .topology import Cluster

_CGROUP_WORDS = ("cgroup_memory=1", "cgroup_enable=memory")
_SWAP_DROP_IN = "[Unit]\nAfter=swap.target dphys-swapfile.service\n\n[Service]\nExecStartPre=swapoff --all\n"


def prepare(plan: HostPlan, host: Host, cluster: Cluster) -> None:
    """Fill in the plan's preparation steps, their record for the state file, and whether the host is rebooted."""
    record = dict(_record_of(host))
    steps = [
        *_modules(host),
        *_sysctls(host, record),
        *_swap(host, record),
        *_memory_cgroup(host, record),
        *firewall.steps(host, cluster, record),
    ]
    plan.preparation_steps, plan.preparation = steps, {key: value for key, value in record.items() if value}
    if steps:
        plan.prepare = True
        plan.summary += f" Prepare: {join_some(list(dict.fromkeys(step['what'] for step in steps)), 8)}."
    if reason := _why_reboot(host):
        if host.settings["is_controller"]:
            raise Failure("Refused", "it runs Ansible itself, so the role cannot reboot it.")
        plan.reboot = True
        plan.summary += f" Reboot: {reason}."


def undo(plan: HostPlan, host: Host) -> None:
    """Fill in the steps that undo the recorded preparation when k3s is removed. A step that fails only warns."""
    record = _record_of(host)
    steps: list[PreparationStep] = [
        *(PreparationStep(what=path, remove=path) for path in (MODULES_FILE, SYSCTL_FILE, _swap_drop_in(host))),
        *(PreparationStep(what=name, sysctl=name, value=old) for name, old in record.get("sysctls", {}).items()),
        *_swap_on(host, record),
        *map(firewall.removal, record.get("firewall", [])),
    ]
    added = record.get("cmdline", [])
    for path in _cmdline_paths(host) if added else ():
        steps.append(_cmdline(host, path, [word for word in (host.text(path) or "").split() if word not in added]))
    for step in steps:
        step["optional"] = True
    plan.preparation_steps = steps


def warnings(host: Host, cluster: Cluster) -> Iterator[str]:
    """Yield warnings about an active firewall, a faulty iptables, missing kernel modules and a missing dnf plugin."""
    system, settings = host.facts["system"], host.settings
    if system["firewall"] and settings["firewall"] == "warn":
        yield (
            f"{system['firewall']['program']} is active, and may block the nodes and the pods. "
            "Set k3s_install_firewall to open, or to ignore if you have opened it yourself."
        )
    if system["iptables"] in [f"1.8.{n}" for n in range(5)] and not config.is_on(host.desired, "prefer-bundled-bin"):
        yield f"iptables {system['iptables']} piles up duplicate rules. Set the k3s option prefer-bundled-bin: true."
    needed = [name for name in K3S_MODULES if name != "vxlan" or cluster.option("flannel-backend") == "vxlan"]
    if missing := [name for name in needed if system["modules"].get(name) == "missing"]:
        yield f"k3s needs the kernel module {join_some(missing)}. {_where_modules_are(host)}"
    if host.facts["asks_for_reboot"] is None:
        yield "only `dnf needs-restarting` can tell whether it needs a reboot. Install dnf-plugins-core."


def _record_of(host: Host) -> dict[str, Any]:
    return host.install_state.preparation if host.install_state else {}


def _file(host: Host, what: str, path: str, text: str) -> Iterator[PreparationStep]:
    if text and host.text(path) != HEADER + text:
        yield {"what": what, "write": File(HEADER + text, 0o644).at(path)}
    elif not text and host.text(path) is not None:
        yield {"what": what, "remove": path}


def _modules(host: Host) -> Iterator[PreparationStep]:
    names, states = host.settings["kernel_modules"], host.facts["system"]["modules"]
    if missing := [name for name in names if states[name] == "missing"]:
        raise Failure("Refused", f"it has no kernel module {join_some(missing)}. {_where_modules_are(host)}")
    for name in names:
        if states[name] == "available":
            yield {"what": "kernel modules", "command": ["modprobe", name]}
    yield from _file(host, "kernel modules", MODULES_FILE, "".join(f"{name}\n" for name in names))


def _where_modules_are(host: Host) -> str:
    release, kernel = host.facts["system"]["os_release"], host.facts["system"]["kernel"]
    if {"rhel", "fedora"} & {release.get("ID"), *release.get("ID_LIKE", "").split()}:
        return f"Install kernel-modules-extra-{kernel}."
    if release.get("ID") == "ubuntu":
        return f"Install linux-modules-extra-{'raspi' if kernel.endswith('-raspi') else kernel}."
    return f"Install the modules of the kernel {kernel}."


def _sysctls(host: Host, record: dict[str, Any]) -> Iterator[PreparationStep]:
    wanted, system = host.settings["sysctls"], host.facts["system"]
    loads_modules = any(system["modules"][name] == "available" for name in host.settings["kernel_modules"])
    for name, value in wanted.items():
        if (live := system["sysctls"][name]) is None and not loads_modules:
            raise Failure("Refused", f"it has no sysctl {name}. If a module brings it, list that in kernel_modules.")
        if live != value:
            record["sysctls"] = {**({name: live} if live is not None else {}), **record.get("sysctls", {})}
            yield {"what": "sysctls", "sysctl": name, "value": value}
    yield from _file(host, "sysctls", SYSCTL_FILE, "".join(f"{name} = {value}\n" for name, value in wanted.items()))


def _swap_drop_in(host: Host) -> str:
    return f"{host.layout.unit}.d/windlass-swap.conf"


def _swap(host: Host, record: dict[str, Any]) -> Iterator[PreparationStep]:
    """Yield the steps that turn swap off, or back on.

    A systemd drop-in keeps it off, because swap comes from fstab, zram or dphys-swapfile, whose files are the user's.
    """
    is_off, active = host.settings["disable_swap"], host.facts["system"]["swaps"]
    if is_off and active:
        record["swaps"] = sorted({*record.get("swaps", []), *active})
        yield {"what": "swap", "command": ["swapoff", "--all"]}
    for step in _file(host, "swap", _swap_drop_in(host), _SWAP_DROP_IN if is_off else ""):
        yield step
        yield {"what": "swap", "command": ["systemctl", "daemon-reload"]}
    if not is_off:
        yield from _swap_on(host, record)
        record.pop("swaps", None)


def _swap_on(host: Host, record: dict[str, Any]) -> Iterator[PreparationStep]:
    for path in record.get("swaps", []):
        if path not in host.facts["system"]["swaps"]:
            yield {"what": "swap", "command": ["swapon", path], "optional": True}


def _cmdline_paths(host: Host) -> list[str]:
    """Return the cmdline.txt that the host boots with, and any that is about to replace it."""
    found = [path for path in CMDLINE_PATHS if path in host.facts["files"]][:1]
    return [*found, NEXT_CMDLINE] if found and NEXT_CMDLINE in host.facts["files"] else found


def _cmdline(host: Host, path: str, words: list[str]) -> PreparationStep:
    return {"what": "memory cgroup", "write": File(" ".join(words) + "\n", host.facts["files"][path]["mode"]).at(path)}


def _memory_cgroup(host: Host, record: dict[str, Any]) -> Iterator[PreparationStep]:
    system, paths = host.facts["system"], _cmdline_paths(host)
    if system["memory_cgroup"]:
        return
    if not paths or set(_CGROUP_WORDS) <= set(system["booted_with"]):
        raise Failure("Refused", "it has no memory cgroup. Boot it with a kernel that has one.")
    if not host.settings["enable_memory_cgroup"]:
        raise Failure(
            "Refused",
            f"it has no memory cgroup. k3s_install_enable_memory_cgroup: true edits {paths[0]} and reboots it.",
        )
    for path in paths:
        # The firmware reads only the first line.
        line, _newline, rest = (host.text(path) or "").strip().partition("\n")
        if rest:
            raise Failure("Refused", f"{path} must have only one line.")
        if added := [word for word in _CGROUP_WORDS if word not in line.split()]:
            record["cmdline"] = sorted({*record.get("cmdline", []), *added})
            yield _cmdline(host, path, [*line.split(), *added])


def _why_reboot(host: Host) -> str | None:
    if not host.facts["system"]["memory_cgroup"]:
        return "for the memory cgroup"
    if host.facts["asks_for_reboot"]:
        return "it asks for one"
    return "k3s_install_reboot is always" if host.settings["reboot"] == "always" else None
