"""What a node leaves on its host, and what outlives the service."""

import hashlib
import shutil
import subprocess
from pathlib import Path

POD_VOLUME = Path("/var/lib/kubelet/pods/1/volumes/token")
SETUP = f"""
mkdir -p {POD_VOLUME} /run/k3s/containerd /run/flannel
mount -t tmpfs tmpfs {POD_VOLUME}
# A host's network namespace outlives its reboot.
ip link add cni0 type bridge 2>/dev/null || exit 0
iptables -N KUBE-FIREWALL
iptables -A INPUT -j KUBE-FIREWALL
"""


def leave(data, version):
    unpacked = data / "data" / hashlib.sha256(version.encode()).hexdigest()
    shim = unpacked / "bin/containerd-shim-runc-v2"
    if not unpacked.exists():
        shim.parent.mkdir(parents=True)
        shutil.copy("/bin/sh", shim)
        (data / "data/current").unlink(missing_ok=True)
        (data / "data/current").symlink_to(unpacked)
    for name in ("agent/etc/containerd", "storage"):
        (data / name).mkdir(parents=True, exist_ok=True)
    if not POD_VOLUME.is_mount():
        subprocess.run(["sh", "-ec", SETUP], check=True)
        subprocess.Popen([shim, "-c", "sleep 100000; exit"], start_new_session=True, stdout=subprocess.DEVNULL)
