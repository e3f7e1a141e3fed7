"""A kubeconfig user's `auth-provider` of type `oidc`: an ID token, renewed with the refresh token when rejected."""

from __future__ import annotations

import base64
import json
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ...errors import Failure
from ...http.tls import context_for
from ...libraries import urllib3
from ..connection import Identity, basic, bearer, read_file
from .kubeconfig_files import InvalidKubeconfig


def identity(provider: dict[str, Any], timeout: float, persist_to: Path | None) -> Identity:
    if provider.get("name") != "oidc":
        raise InvalidKubeconfig(
            f"The auth-provider {provider.get('name')} was removed from Kubernetes. Use its vendor's exec plugin."
        )
    config = dict(provider.get("config") or {})
    lock = threading.Lock()

    def headers(rejected: bool) -> dict[str, str]:
        with lock:
            if (rejected or not config.get("id-token")) and config.get("refresh-token"):
                renewed = _renewed(config, timeout)
                if persist_to:
                    _persist(persist_to, {config.get(key, ""): token for key, token in renewed.items()})
                config.update(renewed)
            return bearer(config.get("id-token", ""))

    return Identity(headers)


def _renewed(config: dict[str, str], timeout: float) -> dict[str, str]:
    issuer = config.get("idp-issuer-url", "").rstrip("/")
    authority = base64.b64decode(config.get("idp-certificate-authority-data", ""))
    if not authority and config.get("idp-certificate-authority"):
        authority = read_file(config["idp-certificate-authority"], "identity provider's CA certificate")
    form = {
        "grant_type": "refresh_token",
        "refresh_token": config["refresh-token"],
        "client_id": config.get("client-id"),
    }
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if config.get("client-secret"):
        headers["Authorization"] = basic(f"{config.get('client-id')}:{config['client-secret']}")
    try:
        with urllib3.PoolManager(ssl_context=context_for(authority), timeout=timeout, retries=False) as pool:
            endpoint = json.loads(pool.request("GET", f"{issuer}/.well-known/openid-configuration").data)[
                "token_endpoint"
            ]
            tokens = json.loads(pool.request("POST", endpoint, body=urlencode(form), headers=headers).data)
        return {"id-token": tokens["id_token"], "refresh-token": tokens.get("refresh_token", config["refresh-token"])}
    except (urllib3.exceptions.HTTPError, ValueError, KeyError):
        raise Failure("Unauthorized", f"{issuer} did not renew the kubeconfig's OIDC token. Log in again.") from None


def _persist(path: Path, new_by_old: dict[str, str]) -> None:
    """Swap the tokens in the text, so that the rest of the user's file stays as they wrote it."""
    content = path.read_bytes()
    for old, new in new_by_old.items():
        if old:
            content = content.replace(old.encode(), new.encode())
    path.write_bytes(content)
