"""What k3s and the kubelet read from the machine, and the causes there for which they exit."""

import re
import socket
import subprocess
from pathlib import Path

from .world import Fatal

_OF_KUBERNETES = re.compile(r"(.*\.)?(kubernetes|k8s)\.io/.*")
_FOR_KUBELETS = re.compile(r"(.*\.)?(kubelet|node)\.kubernetes\.io/.*|topology\.kubernetes\.io/(zone|region)")


def check(options, version):
    is_v1 = not Path("/sys/fs/cgroup/cgroup.controllers").exists()
    if is_v1 and int(version.split(".")[1]) >= 35 and "fail-cgroupv1=false" not in options.all("kubelet-arg"):
        raise Fatal("kubelet is configured to not run on a host using cgroup v1")
    for key in (label.partition("=")[0] for label in options.all("node-label")):
        if _OF_KUBERNETES.fullmatch(key) and not _FOR_KUBELETS.fullmatch(key):
            raise Fatal(f"unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: [{key}]")
    address(options)


def address(options):
    if given := options.all("node-ip"):
        return given[0]
    link = options.one("flannel-iface")
    if not link and not _ip("route", "show", "default"):
        raise Fatal("no default routes found in /proc/net/route or /proc/net/ipv6_route")
    found = [word.partition("/")[0] for word in _ip("-brief", "address", "show", link or "eth0")[2:]]
    if link and len(found) > 1:
        raise Fatal(f"multiple global unicast addresses defined for {link}, please set ip from one of {found}")
    return found[0]


def base_name(options):
    return options.one("node-name", socket.gethostname()).lower()


def status(options):
    """What the kubelet reports of the machine."""
    paths = {"bootID": "/proc/sys/kernel/random/boot_id", "machineID": "/etc/machine-id"}
    info = {name: Path(path).read_text().strip() for name, path in paths.items()}
    return {"nodeInfo": info, "addresses": [{"type": "InternalIP", "address": address(options)}]}


def _ip(*words):
    return subprocess.run(["ip", "-4", *words], capture_output=True, text=True, check=True).stdout.split()
