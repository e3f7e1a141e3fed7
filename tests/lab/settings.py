"""What the lab is made of, and where it keeps it in the checkout."""

import zlib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = CHECKOUT / ".cache"
PROGRAMS = CACHE / "programs"
# Named after its recipe, so that a changed recipe makes a new image.
HOST_IMAGE = CACHE / f"host-image-{zlib.crc32((CHECKOUT / 'tests/lab/make-host-image').read_bytes()):08x}.tar"
REGISTRY = CACHE / "registry/usr/bin/docker-registry"
HELM_VERSIONS = {3: "3.19.0", 4: "4.2.0"}
KUBERNETES_VERSION = "1.34.3"


def server_programs(version):
    """Where the API server and the kubelet of a version are. kubeadm and kubectl are always the newest."""
    return PROGRAMS if version == KUBERNETES_VERSION else CACHE / f"kubernetes-{version}"
