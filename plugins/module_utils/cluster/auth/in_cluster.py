"""The `in_cluster` adapter: the service account of the pod that the task runs in."""

from __future__ import annotations

import os
from pathlib import Path

from ...errors import Failure
from ..connection import Connection, read_file, with_token_file
from ..settings import Settings

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def is_available() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and os.path.exists(ACCOUNT / "token")


def connect(_settings: Settings) -> Connection:
    if not is_available():
        raise Failure(
            "InvalidCredentials",
            f"This is no pod with a service account: KUBERNETES_SERVICE_HOST or {ACCOUNT} is missing.",
        )
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return Connection(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        identity=with_token_file(ACCOUNT / "token"),
        ca=read_file(ACCOUNT / "ca.crt", "cluster's CA certificate"),
        namespace=read_file(ACCOUNT / "namespace", "pod's namespace from").decode().strip(),
    )
