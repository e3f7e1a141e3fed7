"""Install the programs that the lab runs: Debian packages on the machine, conda-forge ones in the checkout."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rattler

from tests.lab.settings import (
    CACHE,
    CHECKOUT,
    DOCKER,
    HELM_VERSIONS,
    HOST_IMAGE,
    KUBERNETES_VERSION,
    POSTGRES,
    PROGRAMS,
    REGISTRY,
    server_programs,
)

CONDA_PACKAGES = [
    *(f"kubernetes-{part} =={KUBERNETES_VERSION}" for part in ("server", "node", "client")),
    "etcd",
    "cni-plugins",
]
NODE_PACKAGES = {"containerd": "containerd", "runc": "runc", "iptables": "iptables", "ip": "iproute2"}
TEST_PACKAGES = {"sshd": "openssh-server", "ssh": "openssh-client", "git": "git", "ps": "procps", "curl": "curl"}
IMAGE_PACKAGES = {"buildah": "buildah", "podman": "podman", "skopeo": "skopeo", "/usr/lib/podman/netavark": "netavark"}
HOST_PACKAGES = {"debootstrap": "debootstrap", "systemd-nspawn": "systemd-container", "ip": "iproute2"}
SYSTEM_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def as_root(purpose):
    """The prefix for a command that needs root, after telling the user what for."""
    if os.geteuid() == 0:
        return []
    print(f"Using sudo to {purpose}.", file=sys.stderr, flush=True)
    return ["sudo"]


def lacking(packages_by_program):
    return [package for program, package in packages_by_program.items() if not shutil.which(program, path=SYSTEM_PATH)]


def install_debian_packages(packages):
    if not packages:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"Install {', '.join(packages)} first: only Debian and Ubuntu get them automatically.")
    apt = [*as_root(f"install {', '.join(packages)}"), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", *packages], check=True, stdout=subprocess.DEVNULL)


def install_node_programs(version):
    if sys.platform != "linux" or not shutil.which("dpkg"):
        sys.exit("The lab runs on Debian and Ubuntu. Elsewhere, set LAB_KUBECONFIG to a throwaway cluster's file.")
    # Only the static busybox runs in an otherwise empty image, and the program's name does not tell them apart.
    static_busybox = subprocess.run(["dpkg", "-s", "busybox-static"], capture_output=True, check=False).returncode == 0
    install_debian_packages(lacking(NODE_PACKAGES) + ([] if static_busybox else ["busybox-static"]))
    install_conda_packages(CONDA_PACKAGES, PROGRAMS)
    if version != KUBERNETES_VERSION:
        install_conda_packages(
            [f"kubernetes-{part} =={version}" for part in ("server", "node")], server_programs(version)
        )


def install_helm():
    for major, version in HELM_VERSIONS.items():
        install_conda_packages([f"kubernetes-helm =={version}"], CACHE / f"helm-{major}")


def install_postgres():
    """Not Debian's, which would start it as a service."""
    install_conda_packages(["postgresql 17.*"], POSTGRES)


def install_conda_packages(packages, prefix):
    async def install():
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    installed = prefix / "installed.txt"
    if not installed.exists() or installed.read_text().splitlines() != packages:
        print(f"Fetching {', '.join(packages)} from conda-forge.", file=sys.stderr, flush=True)
        asyncio.run(install())
        installed.write_text("\n".join(packages))


def install_host_image():
    """A small Debian for the k3s role's hosts. It is kept as an archive, so that it can be deleted without root."""
    install_debian_packages(lacking(HOST_PACKAGES))
    install_conda_packages(CONDA_PACKAGES, PROGRAMS)
    if HOST_IMAGE.exists():
        return
    CACHE.mkdir(exist_ok=True)
    print("Making a Debian image for hosts with systemd.", file=sys.stderr, flush=True)
    script = CHECKOUT / "tests/lab/make-host-image"
    subprocess.run([*as_root("make that image"), script, HOST_IMAGE], check=True, stdout=subprocess.DEVNULL)


def install_image_programs():
    install_debian_packages(lacking(IMAGE_PACKAGES))
    unpack_debian_package("docker-registry", REGISTRY.parents[2])
    unpack_debian_package("docker.io", DOCKER)


def unpack_debian_package(name, prefix):
    """For a package that would start as a service if it were installed."""
    if prefix.exists():
        return
    subprocess.run([*as_root("update the package lists"), "apt-get", "-qq", "update"], check=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        subprocess.run(["apt-get", "-qq", "download", name], cwd=folder, check=True, capture_output=True)
        subprocess.run(["dpkg-deb", "--extract", *Path(folder).glob("*.deb"), f"{folder}/files"], check=True)
        Path(folder, "files").rename(prefix)
