"""The environment in which Ansible finds this checkout's collection and no cluster but the given one."""

import contextlib
import os
import sys
from pathlib import Path

from tests.lab.settings import CACHE, CHECKOUT

COLLECTIONS = CACHE / "collections"
TOOLS = Path(sys.executable).parent
# The version matrix and the benchmark set these.
CONTROLLER_PYTHON = os.environ.get("LAB_CONTROLLER_PYTHON", sys.executable)
HOST_PYTHON = os.environ.get("LAB_HOST_PYTHON", CONTROLLER_PYTHON)
ANSIBLE_CONFIG = os.environ.get("LAB_ANSIBLE_CONFIG", str(CHECKOUT / "tests/lab/ansible.cfg"))
AMBIENT_PREFIXES = ("K8S_AUTH_", "KUBECONFIG", "KUBERNETES_", "ANSIBLE_", "NETBIRD_", "AWS_", "GOOGLE_", "CLOUDSDK_")


def link_collection():
    folder = COLLECTIONS / "ansible_collections/windlass/cluster"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("galaxy.yml", "meta", "playbooks", "plugins", "roles"):
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(os.path.relpath(CHECKOUT / name, folder))


def for_ansible(kubeconfig):
    link_collection()
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(AMBIENT_PREFIXES)
        and name != "PYTHONDONTWRITEBYTECODE"
        and not name.lower().endswith("_proxy")
    }
    return {
        **inherited,
        "PATH": f"{Path(CONTROLLER_PYTHON).parent}{os.pathsep}{os.environ['PATH']}",
        "KUBECONFIG": str(kubeconfig),
        "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
        "ANSIBLE_CONFIG": ANSIBLE_CONFIG,
        # ansible-core 2.19 itself imports something that newer releases of cryptography warn about.
        "PYTHONWARNINGS": "ignore:DSA is deprecated",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        # Every run would otherwise compile the collection again, or leave its bytecode in the source.
        "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
        "ANSIBLE_HOME": str(CACHE / "ansible"),
    }
