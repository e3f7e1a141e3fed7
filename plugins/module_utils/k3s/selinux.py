"""The SELinux policy and labels."""

from __future__ import annotations

import os
import re

from . import system
from .layout import SELINUX_REPOSITORY, Layout
from .schema import SELinuxFacts

PACKAGE = "k3s-selinux"
POLICY = "/usr/share/selinux/packages/k3s.pp"
PACKAGE_SECONDS = 900
_REPOSITORY = """\
[rancher-k3s-common-stable]
name=k3s SELinux policy
baseurl=https://rpm.rancher.io/k3s/stable/common/centos/{release}/noarch
gpgcheck=1
gpgkey=https://rpm.rancher.io/public.key
"""


def status() -> SELinuxFacts:
    """Return whether SELinux is enabled, whether k3s's policy is installed, and whether the role can install it."""
    return {
        "on": system.try_run("selinuxenabled") is not None,
        "has_policy": os.path.exists(POLICY),
        # On an image-based system a package takes effect only after a reboot.
        "can_install": bool(system.which("dnf")) and not os.path.exists("/run/ostree-booted"),
    }


def install_policy(packages: list[str]) -> None:
    """Install k3s-selinux from the given files, or else from Rancher's repository."""
    if packages:
        system.run("dnf", "install", "-y", "--disablerepo=*", *packages, timeout=PACKAGE_SECONDS)
        return
    if not os.path.exists(SELINUX_REPOSITORY):
        release = policy_el_version(system.read_text("/etc/os-release"))
        system.write(SELINUX_REPOSITORY, _REPOSITORY.format(release=release).encode(), 0o644)
    system.run("dnf", "install", "-y", PACKAGE, timeout=PACKAGE_SECONDS)


def policy_el_version(os_release: str) -> int:
    """Return the Enterprise Linux version, 8 or 9, whose policy package fits the text of /etc/os-release.

    As in k3s's install script, Fedora from 37 and Amazon Linux 2023 get the policy for Enterprise Linux 8.
    """
    major = re.search(r"^VERSION_ID=\"?(\d+)", os_release, re.MULTILINE)
    return 8 if major and (int(major[1]) == 8 or int(major[1]) > 36) else 9


def remove_policy() -> None:
    """Uninstall k3s-selinux, and delete Rancher's repository file."""
    system.run("dnf", "remove", "-y", "--noautoremove", "--disablerepo=*", PACKAGE, timeout=PACKAGE_SECONDS)
    system.remove(SELINUX_REPOSITORY)


def label(layout: Layout) -> None:
    """Set the SELinux contexts of the k3s binary and its unit file."""
    for path, kind in ((layout.binary, "container_runtime_exec_t"), (layout.unit, "container_unit_file_t")):
        system.run("chcon", f"system_u:object_r:{kind}:s0", path)
