"""The result of every way to connect: where the cluster is, how to trust it, and the credentials."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Failure
from ..http.tls import read_credentials
from ..http.transport import AuthHeaders
from ..machine import RemoteMachine
from ..text import hide


@dataclass(frozen=True, repr=False)
class Connection:
    """The address, TLS settings and credentials for one cluster.

    `cluster` and `user` are as in a kubeconfig. `auth_headers` is for a token that has to be renewed. `name` is what
    people call the cluster: its context, or its name in a cloud. With a `tunnel`, the server's address is as seen from
    the tunnel's machine.
    """

    cluster: dict[str, Any]
    user: dict[str, Any] = field(default_factory=dict)
    auth_headers: AuthHeaders | None = None
    namespace: str = "default"
    name: str = ""
    tunnel: RemoteMachine | None = None


def bearer(token: str) -> dict[str, str]:
    """Return the Authorization header for a token, and mask the token in later messages."""
    token = token.strip()
    hide([token])
    # Checked here because the HTTP library's own complaint would quote the token.
    if not (token.isascii() and token.isprintable()):
        raise Failure("InvalidCredentials", "The bearer token has a line break or another stray character in it.")
    return {"Authorization": f"Bearer {token}"}


def token_from_file(path: str | Path) -> AuthHeaders:
    """Return auth headers that read the token file for each request, because the kubelet rotates such files."""
    return lambda _rejected: bearer(read_credentials(path, "token file").decode("utf-8-sig", "replace"))


def renewed_token(make: Callable[[], str], seconds: float) -> AuthHeaders:
    """Return auth headers that call `make` for a new token after `seconds`, or when the server rejects the token."""
    lock, token, made_at = threading.Lock(), "", 0.0

    def headers(rejected: bool) -> dict[str, str]:
        nonlocal token, made_at
        with lock:
            if rejected or not 0 <= time.time() - made_at < seconds:
                token, made_at = make(), time.time()
            return bearer(token)

    return headers
