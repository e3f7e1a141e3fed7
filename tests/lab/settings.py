"""What the lab is made of, and where it keeps it in the checkout."""

import zlib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = CHECKOUT / ".cache"
PROGRAMS = CACHE / "programs"
POSTGRES = CACHE / "postgres"
# Named after its recipe, so that a changed recipe makes a new image.
HOST_IMAGE = CACHE / f"host-image-{zlib.crc32((CHECKOUT / 'tests/lab/make-host-image').read_bytes()):08x}.tar"
DOCKER = CACHE / "docker"
REGISTRY = CACHE / "registry/usr/bin/docker-registry"
# The newest ansible-core runs on it.
PYTHON_VERSION = "3.14"
HELM_VERSIONS = {3: "3.19.0", 4: "4.2.0"}
KUBERNETES_VERSION = "1.34.3"
AREAS = {
    "client": "logins, faults on the way to the cluster, and what the tasks of a run share",
    "objects": "manifests, reading and writing single objects, and nodes",
    "apps": "k8s_apply, workload and job_run",
    "health": "waits, rollouts and diagnoses",
    "pods": "commands in pods, and copies to and from them",
    "helm": "the Helm modules",
    "images": "container_image",
    "clouds": "EKS and GKE",
    "netbird": "the NetBird modules and the role netbird_expose",
    "k3s": "the role k3s_install and its playbooks",
    "collection": "what all plugins share, the manual, AWX and the installed collection",
}


def server_programs(version):
    """Where the API server and the kubelet of a version are. kubeadm and kubectl are always the newest."""
    return PROGRAMS if version == KUBERNETES_VERSION else CACHE / f"kubernetes-{version}"
