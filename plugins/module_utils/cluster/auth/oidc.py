"""A kubeconfig user's `auth-provider` of type `oidc`: an ID token, renewed with the refresh token when rejected."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from ...errors import Failure, InvalidKubeconfig
from ...files import replace_file
from ...http.tls import read_credentials
from ...http.transport import requests_session
from ...kube.objects import dig
from ...locks import locked
from ...text import hide
from ..connection import bearer
from ..settings import Settings
from .kubeconfig_files import merge


class OidcProvider:
    """The OIDC tokens of one kubeconfig user.

    `path` is the kubeconfig that holds the user, if that is a plain file.
    """

    def __init__(
        self, name: str, user: dict[str, Any], path: Path | None, settings: Settings, warn: Callable[[str], None]
    ) -> None:
        if (provider := dig(user, "auth-provider", "name")) != "oidc":
            raise InvalidKubeconfig(
                f"The auth-provider {provider} was removed from Kubernetes. Use its vendor's exec plugin."
            )
        self._name = name
        self._config = _config_of(user)
        self._path = None if settings.persist_config is False else path
        self._settings = settings
        self._warn = warn
        self._lock = threading.Lock()

    def headers(self, rejected: bool) -> dict[str, str]:
        """Return the Authorization header. A missing or rejected ID token is first renewed, given a refresh token."""
        with self._lock:
            if (rejected or not self._config.get("id-token")) and self._config.get("refresh-token"):
                with self._file_lock():
                    self._renew()
            return bearer(self._config.get("id-token", ""))

    def _renew(self) -> None:
        stored = _config_of(merge(self._path).entry("user", self._name)) if self._path else self._config
        # An issuer that rotates refresh tokens accepts each only once, and another run may have just used ours.
        if stored.get("refresh-token") != self._config["refresh-token"]:
            self._config = stored
            if stored.get("id-token"):
                return
        renewed = _refreshed(self._config, self._settings.request_timeout)
        is_rotated = renewed["refresh-token"] != self._config["refresh-token"]
        self._config = {**self._config, **renewed}
        if not (is_rotated or self._settings.persist_config):
            return
        with contextlib.suppress(OSError):
            if self._path:
                _replace_tokens(self._path, {stored[key]: token for key, token in renewed.items() if stored.get(key)})
                return
        self._path = None
        if is_rotated:
            self._warn(
                f"The issuer replaced the OIDC refresh token of {self._name}, and the new one could not be saved, so "
                "the login may end. Use a kubeconfig that is a writable file, without persist_config: false."
            )

    @contextlib.contextmanager
    def _file_lock(self) -> Iterator[None]:
        """Lock the kubeconfig's folder, or go on without the lock if it cannot be had within the request timeout."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                if self._path:
                    stack.enter_context(locked(self._path.resolve().parent, self._settings.request_timeout))
            yield


def _config_of(user: dict[str, Any]) -> dict[str, str]:
    config = {key: str(value) for key, value in (dig(user, "auth-provider", "config") or {}).items() if value}
    hide(config.get(key, "") for key in ("refresh-token", "client-secret"))
    return config


def _refreshed(config: dict[str, str], timeout: float) -> dict[str, str]:
    issuer, client_id = config.get("idp-issuer-url", "").rstrip("/"), config.get("client-id", "")
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"], "client_id": client_id}
    # OAuth 2 has both form-encoded before they are joined.
    login = (quote_plus(client_id), quote_plus(config["client-secret"])) if "client-secret" in config else None
    try:
        ca = base64.b64decode(config.get("idp-certificate-authority-data", ""))
        if not ca and "idp-certificate-authority" in config:
            ca = read_credentials(config["idp-certificate-authority"], "identity provider's CA certificate")
        with requests_session(ca) as session:
            session.trust_env = False
            endpoint = session.get(f"{issuer}/.well-known/openid-configuration", timeout=timeout).json()[
                "token_endpoint"
            ]
            tokens = session.post(endpoint, form, auth=login, timeout=timeout, allow_redirects=False).json()
        return {"id-token": tokens["id_token"], "refresh-token": tokens.get("refresh_token") or config["refresh-token"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise Failure("Unauthorized", f"{issuer} did not renew the kubeconfig's OIDC token. Log in again.") from None


def _replace_tokens(path: Path, new_by_old: dict[str, str]) -> None:
    """Swap the tokens in the text, so that the rest of the user's file stays as they wrote it."""
    content = path.read_bytes()
    encoding = json.detect_encoding(content)
    text = content.decode(encoding)
    for old, new in new_by_old.items():
        text = re.sub(rf"(?<![\w.-]){re.escape(old)}(?![\w.-])", new.replace("\\", "\\\\"), text)
    replace_file(path, text.encode(encoding))
