"""The `exec` adapter: credentials printed by a program, in client-go's ExecCredential format."""

from __future__ import annotations

import json
import subprocess
import threading
import time
from datetime import datetime
from typing import Any

from ... import programs
from ...errors import Failure, InvalidArguments
from ...options import validated
from ...text import clip, mask
from ..connection import Connection, Identity, bearer
from ..settings import Settings

RENEW_SECONDS_EARLY = 10
_AUTH_OPTIONS: dict[str, Any] = {
    "type": {"type": "str"},
    "command": {"type": "path", "required": True},
    "args": {"type": "list", "elements": "str", "default": []},
    "env": {"type": "dict", "default": {}},
    "api_version": {"type": "str", "default": "client.authentication.k8s.io/v1"},
}


def connect(settings: Settings) -> Connection:
    auth = validated("auth", _AUTH_OPTIONS, settings.auth)
    if not settings.host:
        raise InvalidArguments("auth of type exec needs host, the address of the API server.")
    plugin = Plugin([auth["command"], *auth["args"]], auth["env"], auth["api_version"], settings.request_timeout)
    return Connection(settings.host, plugin.identity())


class Plugin:
    def __init__(
        self,
        command: list[str],
        variables: dict[str, Any],
        api_version: str,
        timeout: float,
        cluster: dict[str, Any] | None = None,
    ) -> None:
        spec = {"interactive": False, **({"cluster": cluster} if cluster else {})}
        request = {"apiVersion": api_version, "kind": "ExecCredential", "spec": spec}
        self._command = command
        self._variables = {name: str(value) for name, value in variables.items()}
        self._request = json.dumps(request)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._token = ""
        self._expiry = float("inf")

    def identity(self) -> Identity:
        status = self._renew()
        certificate, key = (
            status.get(name, "").encode() or None for name in ("clientCertificateData", "clientKeyData")
        )
        return Identity(self._headers, certificate, key)

    def _headers(self, rejected: bool) -> dict[str, str]:
        with self._lock:
            if self._token and (rejected or time.time() > self._expiry - RENEW_SECONDS_EARLY):
                self._renew()
            return bearer(self._token) if self._token else {}

    def _renew(self) -> dict[str, Any]:
        output = self._run()
        try:
            status: dict[str, Any] = json.loads(output)["status"]
            expiry = status.get("expirationTimestamp")
            self._expiry = _timestamp(expiry) if expiry else float("inf")
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._failure("did not print an ExecCredential in JSON.") from None
        self._token = status.get("token") or ""
        if not (self._token or (status.get("clientCertificateData") and status.get("clientKeyData"))):
            raise self._failure("printed neither a token nor a certificate with its key.")
        return status

    def _run(self) -> bytes:
        try:
            done = programs.run(
                self._command, self._timeout, {**self._variables, "KUBERNETES_EXEC_INFO": self._request}
            )
        except OSError as error:
            raise self._failure(
                f"cannot start: {error.strerror}. Install it on the host that runs this task."
            ) from None
        except subprocess.TimeoutExpired:
            raise self._failure(
                f"did not finish in {self._timeout:g} s. If it asks for a login, log in before the playbook runs."
            ) from None
        if done.returncode:
            words = mask(done.stderr.decode(errors="replace").strip(), self._variables.values())
            raise self._failure(f"exited with {done.returncode}: {clip(words)}")
        return done.stdout

    def _failure(self, problem: str) -> Failure:
        return Failure("CredentialPluginFailed", f"The credential plugin {self._command[0]} {problem}")


def _timestamp(text: str) -> float:
    """RFC 3339, without the fraction: Go prints more digits of it than Python reads."""
    return datetime.strptime(text[:19] + text[19:].lstrip(".0123456789"), "%Y-%m-%dT%H:%M:%S%z").timestamp()
