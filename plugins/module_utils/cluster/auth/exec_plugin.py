"""The `exec` adapter: credentials printed by a program, in client-go's ExecCredential format."""

from __future__ import annotations

import base64
import glob
import json
import os
import shutil
import subprocess
import threading
import time
from dataclasses import replace
from typing import Any, TypedDict

from ... import programs, run_cache
from ...errors import Failure, InvalidArguments, InvalidKubeconfig
from ...http.tls import read_credentials
from ...kube.objects import mappings
from ...options import validated
from ...text import clip, mask, parse_timestamp
from ..connection import Connection, bearer
from ..settings import Settings

RENEW_SECONDS_EARLY = 10
# Where the common plugins keep who is logged in: a variable, its default, and a pattern below that.
_LOGIN_FILES = (
    ("AWS_CONFIG_FILE", "~/.aws/config", ""),
    ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", "~/.config/gcloud/application_default_credentials.json", ""),
    ("CLOUDSDK_CONFIG", "~/.config/gcloud", "/active_config"),
    ("CLOUDSDK_CONFIG", "~/.config/gcloud", "/configurations/*"),
    ("AZURE_CONFIG_DIR", "~/.azure", "/azureProfile.json"),
)
_AUTH_OPTIONS: dict[str, Any] = {
    "type": {"type": "str"},
    "command": {"type": "path", "required": True},
    "args": {"type": "list", "elements": "str", "default": []},
    "env": {"type": "dict", "default": {}},
    "api_version": {"type": "str", "default": "client.authentication.k8s.io/v1"},
}


class Credential(TypedDict):
    token: str
    pair: list[str]  # a certificate and its key
    made_at: float
    renew_at: float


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
        self._key = run_cache.key_of(
            self._command, self._variables, self._request, dict(os.environ), os.getcwd(), self._login_files()
        )
        self._lock = threading.Lock()
        self._credential: Credential | None = None
        self._last_used = threading.local()

    def log_in(self, connection: Connection) -> Connection:
        """The connection with the plugin's token, or its certificate and key."""
        credential, user = self._current(rejected=False), dict(connection.user)
        if credential["pair"] and not (user.keys() & {"client-certificate", "client-certificate-data"}):
            encoded = (base64.b64encode(text.encode()) for text in credential["pair"])
            user.update(zip(("client-certificate-data", "client-key-data"), encoded))
        return replace(connection, user=user, auth_headers=self._headers)

    def _headers(self, rejected: bool) -> dict[str, str]:
        # A new certificate is of no use to this task's connections, but the next task must not get the rejected one.
        if self._credential and not (self._credential["token"] or rejected):
            return {}
        token = self._current(rejected)["token"]
        return bearer(token) if token else {}

    def _current(self, rejected: bool) -> Credential:
        """Of the workers and threads that were rejected with one credential, only the first runs the plugin."""
        refused = getattr(self._last_used, "made_at", None) if rejected else None

        def if_good(found: Credential | None) -> Credential | None:
            return found if found and found["made_at"] != refused and time.time() < found["renew_at"] else None

        with self._lock:
            if not (credential := if_good(self._credential)):
                with run_cache.one_at_a_time(self._key, self._timeout):
                    if not (credential := if_good(run_cache.get(self._key))):
                        run_cache.put(self._key, credential := self._new_credential())
            self._credential, self._last_used.made_at = credential, credential["made_at"]
            return credential

    def _new_credential(self) -> Credential:
        """Run the plugin, and return its token or certificate with the time at which to renew it."""
        output = self._run()
        try:
            status: dict[str, Any] = json.loads(output)["status"]
            expires = status.get("expirationTimestamp")
            expiry = parse_timestamp(expires).timestamp() if expires else None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._failure("did not print an ExecCredential in JSON.") from None
        token, pair = str(status.get("token") or ""), [status.get("clientCertificateData"), status.get("clientKeyData")]
        if not (token or all(pair)):
            raise self._failure("printed neither a token nor a certificate with its key.")
        now = time.time()
        kept = _seconds_to_keep(expiry and expiry - now, is_certificate=not token)
        return {
            "token": token,
            "pair": list(map(str, pair)) if all(pair) else [],
            "made_at": now,
            "renew_at": now + kept,
        }

    def _login_files(self) -> list[tuple[str, int]]:
        """When each was changed. An earlier task may have logged in as someone else, or replaced the plugin."""
        variables = {**os.environ, **self._variables}
        patterns = [
            glob.escape(variables.get(name) or os.path.expanduser(default)) + rest
            for name, default, rest in _LOGIN_FILES
        ]
        paths = [shutil.which(self._command[0]) or "", *(path for item in patterns for path in sorted(glob.glob(item)))]
        return [(path, os.stat(path).st_mtime_ns) for path in paths if os.path.exists(path)]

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


def _seconds_to_keep(lifetime: float | None, is_certificate: bool) -> float:
    """A task cannot change its certificate, so it gets one with at least half its life left."""
    if lifetime is None:
        return 1 if is_certificate else float("inf")
    if lifetime <= 0:
        # The clocks disagree, and the server decides.
        return RENEW_SECONDS_EARLY
    return lifetime / 2 if is_certificate else max(lifetime / 2, lifetime - RENEW_SECONDS_EARLY)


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
