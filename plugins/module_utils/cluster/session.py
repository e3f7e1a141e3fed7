"""Choose a task's connection from its settings, and build the client for it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Failure
from ..http.tls import read_credentials
from ..libraries import kubernetes
from ..machine import Machine, RemoteMachine
from ..plan import PlanTarget
from .auth import exec_plugin, kubeconfig, kubeconfig_files
from .client import Client
from .connection import Connection, token_from_file
from .discovery import Discovery
from .settings import Settings
from .transport import ClusterTransport

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Session:
    """The client, with the few things that the code below the modules needs from the task."""

    client: Client
    discovery: Discovery
    check_mode: bool
    warn: Callable[[str], None]
    progress: Callable[[str], None]
    plan: PlanTarget


def client_for(
    settings: Settings,
    warn: Callable[[str], None],
    from_cloud: Connection | None = None,
    tunnel: RemoteMachine | None = None,
) -> Client:
    """Return a client for the cluster that the settings name, or for `from_cloud` if that is given."""
    connection = replace(_overridden(from_cloud or _connection(settings, warn, tunnel), settings), tunnel=tunnel)
    transport = ClusterTransport(connection, settings.no_proxy, settings.proxy_headers)
    return Client(transport, settings.request_timeout, connection.namespace, warn)


def _connection(settings: Settings, warn: Callable[[str], None], tunnel: RemoteMachine | None) -> Connection:
    if settings.auth is not None:
        return exec_plugin.connect(settings) if settings.auth["type"] == "exec" else _in_cluster()
    if settings.host and settings.has_credentials:
        return Connection({})
    machine = tunnel or Machine()
    given = settings.kubeconfig or machine.kubeconfig_variable()
    if not (given or settings.context):
        if not tunnel and os.environ.get("KUBERNETES_SERVICE_HOST") and os.path.exists(SERVICE_ACCOUNT / "token"):
            return _in_cluster()
        if settings.host and kubeconfig_files.read(kubeconfig.DEFAULT_PATH, machine) is None:
            return Connection({})
    return kubeconfig.connect(given or kubeconfig.DEFAULT_PATH, machine, settings, warn)


def _in_cluster() -> Connection:
    token, configuration = SERVICE_ACCOUNT / "token", kubernetes.client.Configuration()
    loader = kubernetes.config.incluster_config.InClusterConfigLoader(
        str(token), str(SERVICE_ACCOUNT / "ca.crt"), environ={"KUBERNETES_SERVICE_PORT": "443", **os.environ}
    )
    try:
        loader.load_and_set(configuration)
    except (kubernetes.config.ConfigException, OSError) as error:
        raise Failure(
            "InvalidCredentials", f"This is no pod with a service account in {SERVICE_ACCOUNT}: {error}"
        ) from None
    return Connection(
        {"server": configuration.host, "certificate-authority": configuration.ssl_ca_cert},
        auth_headers=token_from_file(token),
        namespace=read_credentials(SERVICE_ACCOUNT / "namespace", "pod's namespace from").decode().strip(),
    )


def _overridden(connection: Connection, settings: Settings) -> Connection:
    """Return the connection with options such as `host`, `ca_cert` and `api_key` applied over it."""
    cluster, user = dict(connection.cluster), dict(connection.user)
    if settings.host:
        cluster["server"] = settings.host
        connection = replace(connection, name="")
    if settings.ca_cert:
        cluster.update({"certificate-authority": settings.ca_cert, "certificate-authority-data": None})
    if settings.ca_cert or settings.validate_certs is not None:
        cluster["insecure-skip-tls-verify"] = settings.validate_certs is False
    if settings.proxy:
        cluster["proxy-url"] = settings.proxy
    if settings.has_credentials:
        # Replace the whole user, because the server would prefer a leftover client certificate to the given token.
        connection = replace(connection, auth_headers=None)
        user = {
            "token": settings.api_key,
            "username": settings.username,
            "password": settings.password,
            "client-certificate": settings.client_cert,
            "client-key": settings.client_key,
        }
    if settings.impersonate_user:
        user.update(
            {
                "as": settings.impersonate_user,
                "as-groups": settings.impersonate_groups,
                "as-uid": None,
                "as-user-extra": None,
            }
        )
    return replace(connection, cluster=cluster, user=user)
