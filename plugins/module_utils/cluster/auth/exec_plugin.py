"""Get credentials from a credential plugin: a program that prints them in client-go's ExecCredential format."""

from __future__ import annotations

import base64
import json
import subprocess
import time
from dataclasses import replace
from typing import Any, TypedDict

from ...errors import Failure, InvalidArguments, InvalidKubeconfig
from ...http.tls import read_credentials
from ...kube.objects import mappings
from ...machine import Machine
from ...options import validated
from ...text import clip, mask, parse_timestamp
from ..connection import Connection, bearer
from ..settings import Settings
from .logins import SharedLogin, login_key, seconds_to_keep

_AUTH_OPTIONS: dict[str, Any] = {
    "type": {"type": "str"},
    "command": {"type": "path", "required": True},
    "args": {"type": "list", "elements": "str", "default": []},
    "env": {"type": "dict", "default": {}},
    "api_version": {"type": "str", "default": "client.authentication.k8s.io/v1"},
}


class ExecCredential(TypedDict):
    """What a plugin printed: a token, a client certificate with its key, or both. A missing part is empty."""

    token: str
    pair: list[str]  # a certificate and its key


def connect(settings: Settings) -> Connection:
    """Run the plugin that an `auth` option of type exec names, and return a connection with its credentials."""
    auth = validated("auth", _AUTH_OPTIONS, settings.auth)
    if not settings.host:
        raise InvalidArguments("auth of type exec needs host, the address of the API server.")
    spec = {**auth, "apiVersion": auth["api_version"], "env": [{"name": k, "value": v} for k, v in auth["env"].items()]}
    return ExecPlugin(spec, {}, settings.request_timeout, Machine()).log_in(Connection({}))


class ExecPlugin:
    """A credential plugin, whose result the run's workers share.

    `spec` is a kubeconfig user's `exec`. `cluster` is passed to the plugin if `spec` sets provideClusterInfo.
    """

    def __init__(self, spec: Any, cluster: dict[str, Any], timeout: float, machine: Machine) -> None:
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
        self._install_hint = str(spec.get("installHint") or f"Install it on {machine.name}.").strip()
        self._timeout, self._machine = timeout, machine
        key = login_key([self._command, self._request], machine, self._command[0], self._variables)
        self._login = SharedLogin(key, self._new_credential, timeout)
        self._has_token = False

    def log_in(self, connection: Connection) -> Connection:
        """Return the connection with the plugin's token, or with its certificate and key."""
        credential, user = self._login.current(), dict(connection.user)
        self._has_token = bool(credential["token"])
        if credential["pair"] and not (user.keys() & {"client-certificate", "client-certificate-data"}):
            encoded = (base64.b64encode(text.encode()) for text in credential["pair"])
            user.update(zip(("client-certificate-data", "client-key-data"), encoded))
        return replace(connection, user=user, auth_headers=self._headers)

    def _headers(self, rejected: bool) -> dict[str, str]:
        # A new certificate is of no use to this task's connections, but the next task must not get the rejected one.
        if not (self._has_token or rejected):
            return {}
        token = self._login.current(rejected)["token"]
        self._has_token = bool(token)
        return bearer(token) if token else {}

    def _new_credential(self, _rejected: bool) -> tuple[ExecCredential, float]:
        """Run the plugin, and return its token or certificate with the seconds for which to keep it."""
        output = self._run()
        try:
            status: dict[str, Any] = json.loads(output)["status"]
            expires = status.get("expirationTimestamp")
            lifetime = parse_timestamp(expires).timestamp() - time.time() if expires else None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._failure("did not print an ExecCredential in JSON.") from None
        token, pair = str(status.get("token") or ""), [status.get("clientCertificateData"), status.get("clientKeyData")]
        if not (token or all(pair)):
            raise self._failure("printed neither a token nor a certificate with its key.")
        credential = ExecCredential(token=token, pair=list(map(str, pair)) if all(pair) else [])
        if token:
            return credential, seconds_to_keep(lifetime)
        # A task cannot change its certificate, so it gets one with at least half its life left.
        return credential, 1 if lifetime is None else seconds_to_keep(lifetime, margin=lifetime)

    def _run(self) -> bytes:
        try:
            done = self._machine.run(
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
