"""A task's connection options, completed from the K8S_AUTH_* variables."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

from ..errors import InvalidArguments
from ..options import CONNECTION

_CREDENTIALS = ("api_key", "username", "password", "client_cert", "client_key")
_KUBECONFIG = ("kubeconfig", "context")
# The options whose variables belong with K8S_AUTH_HOST. Those variables are ignored if the task names another cluster.
_HOST_OPTIONS = ("host", "ca_cert", "validate_certs", *_CREDENTIALS)


@dataclass(frozen=True, repr=False)
class Settings:
    """The connection options of one task. It has no repr, because it holds credentials."""

    kubeconfig: Any = None
    context: str | None = None
    host: str | None = None
    api_key: str | None = None
    username: str | None = None
    password: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    ca_cert: str | None = None
    validate_certs: bool | None = None
    proxy: str | None = None
    no_proxy: str | None = None
    proxy_headers: dict[str, str] = field(default_factory=dict)
    persist_config: bool | None = None
    impersonate_user: str | None = None
    impersonate_groups: list[str] = field(default_factory=list)
    auth: dict[str, Any] | None = None
    request_timeout: float = 30

    @property
    def has_credentials(self) -> bool:
        """Whether a token, a username or a client certificate is set."""
        return bool(self.api_key or self.username or self.client_cert)

    @property
    def locates_the_server(self) -> bool:
        """Whether the server's address and how to trust it are both set, so that a cloud need not be asked."""
        return bool(self.host and (self.ca_cert or self.validate_certs is False))

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Settings:
        """Return the settings from a task's options, with K8S_AUTH_* variables for the options that are not given.

        Raises InvalidArguments for options that are empty, incomplete or in conflict.
        """
        given = {option.name: options[option.name] for option in fields(cls) if options.get(option.name) is not None}
        for name in (*_KUBECONFIG, "host"):
            if name in given and not given[name]:
                raise InvalidArguments(
                    f"{name} is empty. Give it a value, or leave it out (`omit`) to use the default."
                )
        environment, ignored = _from_environment(), []
        if "auth" in given:
            ignored += [*_KUBECONFIG, *_CREDENTIALS]
            if clashing := [name for name in ignored if given.get(name)]:
                raise InvalidArguments(f"auth cannot be combined with {', '.join(clashing)}.")
        if "host" in environment and _names_another_cluster(given, environment["host"]):
            ignored += _HOST_OPTIONS
        environment["proxy_headers"].update(
            {name: value for name, value in given.pop("proxy_headers", {}).items() if value}
        )

        settings = cls(**{**{name: value for name, value in environment.items() if name not in ignored}, **given})
        for first, second in (("username", "password"), ("client_cert", "client_key")):
            if bool(getattr(settings, first)) != bool(getattr(settings, second)):
                raise InvalidArguments(f"{first} and {second} go together, and only one is set.")
        if settings.impersonate_groups and not settings.impersonate_user:
            raise InvalidArguments("impersonate_groups needs impersonate_user.")
        if settings.request_timeout <= 0:
            raise InvalidArguments("request_timeout must be more than 0.")
        return settings


def has_own_identity(options: dict[str, Any]) -> bool:
    """Return whether the options give credentials without a kubeconfig: `auth`, or `host` with a credential."""
    host_and_credentials = options.get("host") and any(options.get(name) for name in (*_CREDENTIALS, "cert_file"))
    return bool(options.get("auth") or host_and_credentials)


def _names_another_cluster(given: dict[str, Any], ambient_host: str) -> bool:
    if given.get("host", "").rstrip("/") == ambient_host.rstrip("/"):
        return False
    # A credential plugin gives credentials, but no server. Every other type of `auth` gives both.
    is_adapter = "auth" in given and given["auth"].get("type") != "exec"
    return is_adapter or any(name in given for name in _KUBECONFIG) or ("host" in given and has_own_identity(given))


def _variable(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(f"K8S_AUTH_{name.upper()}") for name in names)), None)


def _from_environment() -> dict[str, Any]:
    headers = {name: _variable(f"proxy_headers_{name}") for name in CONNECTION["proxy_headers"]["options"]}
    values: dict[str, Any] = {"proxy_headers": {name: value for name, value in headers.items() if value}}
    for name, spec in CONNECTION.items():
        text = _variable(name, *spec.get("aliases", []))
        if text is None:
            continue
        if spec["type"] == "bool":
            values[name] = text.lower() not in ("0", "false", "no")
        elif spec["type"] == "list":
            values[name] = [item.strip() for item in text.split(",") if item.strip()]
        elif spec["type"] in ("str", "path", "raw"):
            values[name] = text
    return values
