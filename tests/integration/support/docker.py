"""A Docker engine of the tests' own. It has no network and runs no container, but builds from scratch."""

import contextlib
import json
import os
import subprocess

import pytest

from tests.integration.support.kubectl import eventually
from tests.lab.settings import DOCKER

# With its own /run, it does not find the host's containerd, and starts one.
_APART = ["unshare", "--net", "--mount", "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "-"]


@contextlib.contextmanager
def running(folder):
    """Yields the variables with which `docker` reaches it."""
    if os.geteuid() or not DOCKER.exists():
        pytest.skip("A Docker engine needs Linux and root.")
    settings = {"storage-driver": "vfs", "bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False}
    (folder / "daemon.json").write_text(json.dumps({**settings, "deprecated-key-path": f"{folder}/key.json"}))
    (folder / "config.json").write_text("{}")
    variables = {
        "DOCKER_HOST": f"unix://{folder}/sock",
        "DOCKER_CONFIG": str(folder),
        "PATH": f"{DOCKER}/usr/bin:{DOCKER}/usr/sbin:{os.environ['PATH']}",
    }
    places = [f"--config-file={folder}/daemon.json", f"--data-root={folder}/data", f"--host={variables['DOCKER_HOST']}"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*_APART, "dockerd", *places], env=variables, stdout=log, stderr=log)
    try:
        eventually(lambda: process.poll() is not None or "API listen on" in (folder / "log").read_text())
        assert process.poll() is None, (folder / "log").read_text()
        yield variables
    finally:
        process.terminate()
        process.wait()
