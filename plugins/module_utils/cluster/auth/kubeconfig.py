"""Make a connection from one context of a kubeconfig."""

from __future__ import annotations

import base64
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...errors import Failure, InvalidKubeconfig
from ...http.tls import check_is_path
from ...http.transport import AuthHeaders
from ...kube.objects import dig
from ...machine import Machine, RemoteMachine
from ..connection import Connection, bearer, renewed_token, token_from_file
from ..settings import Settings
from .exec_plugin import ExecPlugin
from .kubeconfig_files import PEM_FILES, merge
from .oidc import OidcProvider

DEFAULT_PATH = "~/.kube/config"
# As in client-go.
_TOKEN_FILE_SECONDS = 60


def connect(given: Any, machine: Machine, settings: Settings, warn: Callable[[str], None]) -> Connection:
    """Return the connection of the chosen context. Its files are read, and its plugin is run, on `machine`."""
    config = merge(given, machine)
    name = settings.context or config.current_context
    if not name:
        raise InvalidKubeconfig(
            f"No current-context is set in {', '.join(config.origins)}. Set context; it has: {config.names('context')}."
        )
    context = config.entry("context", name)
    cluster = config.entry("cluster", context.get("cluster"))
    if not (cluster.get("server") or settings.host):
        raise InvalidKubeconfig(f"The cluster of context {name} has no server.")
    user_name = None if settings.has_credentials else context.get("user")
    user = {key: value for key, value in config.entry("user", user_name).items() if value} if user_name else {}

    connection = Connection(cluster, user, namespace=str(context.get("namespace") or "default"), name=str(name))
    if isinstance(machine, RemoteMachine):
        return _on_remote_machine(connection, machine, settings)
    if "tokenFile" in user:
        return replace(connection, auth_headers=token_from_file(user["tokenFile"]))
    if "exec" in user and "token" not in user:
        return ExecPlugin(user["exec"], cluster, settings.request_timeout, machine).log_in(connection)
    if "auth-provider" in user and "token" not in user:
        provider = OidcProvider(str(user_name), user, config.files["user", str(user_name)], settings, warn)
        return replace(connection, auth_headers=provider.headers)
    return connection


def _on_remote_machine(connection: Connection, machine: RemoteMachine, settings: Settings) -> Connection:
    """Return the connection with its files embedded, so that a remote kubeconfig cannot name a local file."""

    def read(path: Any, role: str) -> bytes:
        check_is_path(path, role)
        try:
            if content := machine.read(machine.path(str(path))):
                return content
            problem = f"there is no such file on {machine.name}" if content is None else "it is empty"
        except OSError as error:
            problem = str(error.strerror)
        raise Failure("InvalidCredentials", f"Cannot read the {role} {path}: {problem}.")

    def embedded(entry: dict[str, Any]) -> dict[str, Any]:
        entry = dict(entry)
        for key, role in PEM_FILES.items():
            is_overridden = key == "certificate-authority" and settings.ca_cert
            if (path := entry.pop(key, None)) and not (entry.get(f"{key}-data") or is_overridden):
                entry[f"{key}-data"] = base64.b64encode(read(path, role)).decode()
        return entry

    cluster, user = embedded(connection.cluster), embedded(connection.user)
    connection = replace(connection, cluster=cluster, user=user)
    if "tokenFile" in user:
        token = renewed_token(
            lambda: read(user["tokenFile"], "token file").decode("utf-8-sig", "replace"), _TOKEN_FILE_SECONDS
        )
        return replace(connection, auth_headers=token)
    if "exec" in user and "token" not in user:
        return ExecPlugin(user["exec"], cluster, settings.request_timeout, machine).log_in(connection)
    if "auth-provider" in user and "token" not in user:
        return replace(
            connection, auth_headers=_without_renewal(dig(user, "auth-provider", "config", "id-token"), machine)
        )
    return connection


def _without_renewal(id_token: Any, machine: RemoteMachine) -> AuthHeaders:
    """Return auth headers that send the ID token, and fail if it is missing or rejected.

    A renewal would go from this machine to an address that the remote machine chose, and might end the remote machine's
    login.
    """

    def headers(rejected: bool) -> dict[str, str]:
        if rejected or not id_token:
            raise Failure(
                "Unauthorized",
                f"The auth-provider in the kubeconfig of {machine.name} has no valid id-token, and none is renewed "
                "through windlass_ssh_tunnel. Renew it by running kubectl there, or use an exec plugin.",
            )
        return bearer(str(id_token))

    return headers
