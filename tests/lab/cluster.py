"""The cluster that the demo and the tests use: the one in LAB_KUBECONFIG, or a lab started for the occasion."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tests.lab import programs, sandbox
from tests.lab.settings import CACHE, KUBERNETES_VERSION


@contextlib.contextmanager
def started(version=KUBERNETES_VERSION):
    """Yields the path of an administrator's kubeconfig."""
    programs.install_node_programs(version)
    with (
        tempfile.TemporaryDirectory(prefix="lab-", dir=CACHE) as state,
        sandbox.running("run a Kubernetes cluster in its own namespaces", "node", state, version),
    ):
        yield Path(state, "kubeconfig")


def given_or_started(version=KUBERNETES_VERSION):
    given = os.environ.get("LAB_KUBECONFIG")
    if not given:
        return started(version)
    path = Path(given).expanduser().resolve()
    if not path.is_file():
        sys.exit(f"LAB_KUBECONFIG names {given}, which is not a file.")
    return contextlib.nullcontext(path)
