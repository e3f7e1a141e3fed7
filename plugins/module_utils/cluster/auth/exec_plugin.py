"""The `exec` adapter: credentials printed by a program, in client-go's ExecCredential format."""

from __future__ import annotations

import base64
import json
import subprocess
import threading
import time
from dataclasses import replace
from datetime import datetime
from typing import Any

from ... import programs
from ...errors import Failure, InvalidArguments, InvalidKubeconfig
from ...http.tls import read_credentials
from ...kube.objects import mappings
from ...options import validated
from ...text import clip, mask
from ..connection import Connection, bearer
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
    spec = {**auth, "apiVersion": auth["api_version"], "env": [{"name": k, "value": v} for k, v in auth["env"].items()]}
    return ExecPlugin(spec, {}, settings.request_timeout).log_in(Connection({}))


class ExecPlugin:
    """`spec` is a kubeconfig user's `exec`, and `cluster` is what the plugin is told if it asks."""

    def __init__(self, spec: Any, cluster: dict[str, Any], timeout: float) -> None:
        try:
            self._command = [str(word) for word in (spec["command"], *(spec.get("args") or []))]
            self._variables = {item["name"]: str(item["value"]) for item in spec.get("env") or []}
            request = {"apiVersion": spec["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": False}}
        except (KeyError, TypeError):
            raise InvalidKubeconfig(
                "A user's exec needs apiVersion and command, and name and value in each env."
            ) from None
        if spec.get("provideClusterInfo"):
            request["spec"]["cluster"] = _cluster_info(cluster)
        self._request = json.dumps(request)
        self._install_hint = str(spec.get("installHint") or "Install it on the host that runs this task.").strip()
        self._timeout = timeout
        self._lock = threading.Lock()
        self._token = ""
        self._expiry = float("inf")

    def log_in(self, connection: Connection) -> Connection:
        """The connection with the plugin's token, or its certificate and key."""
        status, user = self._renew(), dict(connection.user)
        for key, name in (("client-certificate-data", "clientCertificateData"), ("client-key-data", "clientKeyData")):
            if status.get(name) and not (connection.user.keys() & {"client-certificate", "client-certificate-data"}):
                user[key] = base64.b64encode(str(status[name]).encode())
        return replace(connection, user=user, auth_headers=self._headers)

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
        self._token = str(status.get("token") or "")
        if not (self._token or (status.get("clientCertificateData") and status.get("clientKeyData"))):
            raise self._failure("printed neither a token nor a certificate with its key.")
        return status

    def _run(self) -> bytes:
        try:
            done = programs.run(
                self._command, self._timeout, {**self._variables, "KUBERNETES_EXEC_INFO": self._request}
            )
        except OSError as error:
            raise self._failure(f"cannot start: {error.strerror}. {clip(self._install_hint, 1000)}") from None
        except subprocess.TimeoutExpired:
            raise self._failure(
                f"did not finish in {self._timeout:g} s. If it asks for a login, log in before the playbook runs."
            ) from None
        if done.returncode:
            words = mask(done.stderr.decode(errors="replace").strip(), also=self._variables.values())
            raise self._failure(f"exited with {done.returncode}: {clip(words, keep_end=True)}")
        return done.stdout

    def _failure(self, problem: str) -> Failure:
        return Failure("CredentialPluginFailed", f"The credential plugin {self._command[0]} {problem}")


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    keys = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "certificate-authority-data")
    info = {key: cluster[key] for key in keys if cluster.get(key)}
    if cluster.get("certificate-authority") and "certificate-authority-data" not in info:
        ca = read_credentials(cluster["certificate-authority"], "CA certificate")
        info["certificate-authority-data"] = base64.b64encode(ca).decode()
    for extension in mappings(cluster.get("extensions")):
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info


def _timestamp(text: str) -> float:
    """RFC 3339, without the fraction: Go prints more digits of it than Python reads."""
    return datetime.strptime(text[:19] + text[19:].lstrip(".0123456789"), "%Y-%m-%dT%H:%M:%S%z").timestamp()
