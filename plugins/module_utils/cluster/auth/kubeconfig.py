"""The `kubeconfig` adapter: one context's cluster and user."""

from __future__ import annotations

import base64
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..connection import Connection, Identity, read_file, with_password, with_token, with_token_file
from ..settings import Settings
from . import oidc
from .exec_plugin import Plugin
from .kubeconfig_files import InvalidKubeconfig, merge

DEFAULT_PATH = Path("~/.kube/config")


def connect(settings: Settings) -> Connection:
    config = merge(settings.kubeconfig or os.environ.get("KUBECONFIG") or DEFAULT_PATH)
    name = settings.context or config.current_context
    if not name:
        raise InvalidKubeconfig(
            f"No current-context is set in {', '.join(config.origins)}. Set context; it has: {config.names('context')}."
        )
    context = config.entry("context", name)
    cluster = config.entry("cluster", context.get("cluster"))
    if not (cluster.get("server") or settings.host):
        raise InvalidKubeconfig(f"The cluster of context {name} has no server.")

    user, identity = {}, Identity()
    if context.get("user") and not settings.has_credentials:
        user = config.entry("user", context["user"])
        identity = _identity(user, cluster, settings, config.files["user", str(context["user"])])
    return Connection(
        server=str(cluster.get("server")),
        identity=identity,
        ca=_embedded_or_file(cluster, "certificate-authority"),
        verify=cluster.get("insecure-skip-tls-verify") is not True,
        server_name=cluster.get("tls-server-name"),
        proxy=cluster.get("proxy-url"),
        namespace=str(context.get("namespace") or "default"),
        impersonate_user=user.get("as"),
        impersonate_groups=tuple(user.get("as-groups") or ()),
    )


def _identity(user: dict[str, Any], cluster: dict[str, Any], settings: Settings, file: Path | None) -> Identity:
    identity = Identity()
    if user.get("tokenFile"):
        identity = with_token_file(user["tokenFile"])
    elif user.get("token"):
        identity = with_token(str(user["token"]))
    elif user.get("exec"):
        identity = _plugin(user["exec"], cluster, settings.request_timeout).identity()
    elif user.get("auth-provider"):
        identity = oidc.identity(
            user["auth-provider"], settings.request_timeout, file if settings.persist_config else None
        )
    elif user.get("username"):
        identity = with_password(user["username"], user.get("password", ""))
    if certificate := _embedded_or_file(user, "client-certificate"):
        return replace(identity, certificate=certificate, key=_embedded_or_file(user, "client-key"))
    return identity


def _plugin(spec: Any, cluster: dict[str, Any], timeout: float) -> Plugin:
    try:
        command = [str(word) for word in (spec["command"], *(spec.get("args") or []))]
        variables = {item["name"]: item["value"] for item in spec.get("env") or []}
        api_version = spec["apiVersion"]
    except (KeyError, TypeError):
        raise InvalidKubeconfig("A user's exec needs apiVersion and command, and name and value in each env.") from None
    return Plugin(
        command, variables, api_version, timeout, _described(cluster) if spec.get("provideClusterInfo") else None
    )


def _described(cluster: dict[str, Any]) -> dict[str, Any]:
    keys = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    described = {key: cluster[key] for key in keys if key in cluster}
    if authority := _embedded_or_file(cluster, "certificate-authority"):
        described["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions") or []:
        if extension.get("name") == "client.authentication.k8s.io/exec":
            described["config"] = extension.get("extension")
    return described


def _embedded_or_file(entry: dict[str, Any], key: str) -> bytes | None:
    if data := entry.get(f"{key}-data"):
        try:
            return base64.b64decode(data)
        except (ValueError, TypeError):
            raise InvalidKubeconfig(f"{key}-data in the kubeconfig is not valid base64.") from None
    return read_file(entry[key], key) if entry.get(key) else None
