"""Choose the adapter for a task's settings, and let the flat options override what it found."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..clouds.platform import Plain, Platform
from ..errors import InvalidArguments
from .auth import direct, exec_plugin, in_cluster, kubeconfig
from .client import Client
from .connection import Connection, read_file
from .settings import Settings, from_options
from .transport import Transport


# Imported late, because Ansible compiles what a task imports anew on each run.
def _eks(settings: Settings) -> Platform:
    from ..clouds.eks.adapter import Eks

    return Eks(settings)


def _gke(settings: Settings) -> Platform:
    from ..clouds.gke.adapter import Gke

    return Gke(settings)


AUTH_TYPES: dict[str, Callable[[Settings], Platform]] = {
    "eks": _eks,
    "exec": partial(Plain, exec_plugin.connect),
    "gke": _gke,
    "in_cluster": partial(Plain, in_cluster.connect),
}


def platform_of(options: dict[str, Any]) -> Platform:
    """It reads and sends nothing until it is used."""
    settings = from_options(options)
    if settings.auth is None:
        return Plain(_inferred(settings), settings)
    chosen = str(settings.auth.get("type"))
    if chosen not in AUTH_TYPES:
        raise InvalidArguments(f"auth.type is {chosen}; the known types are {', '.join(AUTH_TYPES)}.")
    return AUTH_TYPES[chosen](settings)


def connect(platform: Platform) -> Client:
    settings = platform.settings
    connection = _overridden(platform.connect(), settings)
    return Client(Transport(connection, settings.no_proxy, settings.proxy_headers), settings.request_timeout)


def _inferred(settings: Settings) -> Callable[[Settings], Connection]:
    if settings.host and settings.has_credentials:
        return direct.connect
    if settings.kubeconfig or settings.context or os.environ.get("KUBECONFIG"):
        return kubeconfig.connect
    if in_cluster.is_available():
        return in_cluster.connect
    if settings.host and not kubeconfig.DEFAULT_PATH.expanduser().exists():
        return direct.connect
    return kubeconfig.connect


def _overridden(connection: Connection, settings: Settings) -> Connection:
    changes: dict[str, Any] = {}
    if settings.host:
        changes["server"] = settings.host
    if settings.has_credentials:
        # The whole identity goes: a client certificate left beside a given token would outrank it at the server.
        changes["identity"] = direct.identity(settings)
    if settings.ca_cert:
        changes.update(ca=read_file(settings.ca_cert, "CA certificate"), verify=True)
    if settings.validate_certs is not None:
        changes["verify"] = settings.validate_certs
    if settings.proxy:
        changes["proxy"] = settings.proxy
    if settings.impersonate_user:
        changes.update(
            impersonate_user=settings.impersonate_user, impersonate_groups=tuple(settings.impersonate_groups)
        )
    return replace(connection, **changes)
