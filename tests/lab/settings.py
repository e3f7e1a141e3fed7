"""What the lab is made of, and where it keeps it in the checkout."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = CHECKOUT / ".cache"
PROGRAMS = CACHE / "programs"
HOST_IMAGE = CACHE / "host-image.tar"
REGISTRY = CACHE / "registry/usr/bin/docker-registry"
HELM_VERSIONS = {3: "3.19.0", 4: "4.2.0"}
KUBERNETES_VERSION = "1.34.3"
