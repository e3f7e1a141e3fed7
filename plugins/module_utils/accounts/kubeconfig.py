"""The kubeconfig that holds one service account's token, and nothing of the task's own credentials."""

from __future__ import annotations

import base64
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from ..cluster.auth.kubeconfig_edit import Kubeconfig
from ..cluster.auth.kubeconfig_files import SECTIONS
from ..cluster.connection import Connection
from ..cluster.session import Session, client_for
from ..cluster.settings import Settings
from ..errors import ApiError, Failure
from ..http.client import Request
from ..http.transport import parse_address
from ..kube.objects import CONFIG_MAP, Ref, dig, mappings
from .tokens import Token

# The name of the context's extension that marks a file as ours. kubectl keeps it when it edits the file.
_MARK = "windlass.cluster/service-account-token"
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|::1?")


def cluster_entry(session: Session, account: Ref, server: str | None) -> dict[str, Any]:
    """Return the kubeconfig's cluster entry, with the server's address and CA.

    They are those that the task uses, unless `server` gives the address. If the task's address or CA cannot be trusted,
    it is replaced by the one that the cluster publishes.
    """
    transport = session.client.transport
    own, is_plain = transport.connection.cluster, transport.url.scheme == "http"
    if server is not None:
        url = parse_address(server, "https", "server", ("https",))
    else:
        # Plain HTTP leads to a proxy, such as kubectl's, that sends credentials of its own.
        # Through an SSH tunnel, a loopback address means another machine than the one that gets the file.
        is_unusable = is_plain or (transport.connection.tunnel and _LOOPBACK.fullmatch(str(transport.url.hostname)))
        url = urlsplit(f"https://{_advertised_address(session)}") if is_unusable else transport.url
    entry = {"server": url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/")}
    if url == transport.url and own.get("tls-server-name"):
        entry["tls-server-name"] = own["tls-server-name"]
    ca = transport.ca
    if is_plain or own.get("insecure-skip-tls-verify") is True:
        published = session.client.get_existing(Ref(CONFIG_MAP, account.namespace, "kube-root-ca.crt"))
        ca = published["data"]["ca.crt"].encode()
    return {**entry, "certificate-authority-data": base64.b64encode(_certificates(ca)).decode()} if ca else entry


def is_accepted(session: Session, settings: Settings, token: Token) -> bool:
    """Return whether the server accepts the token alone, without the task's certificate, token or impersonation."""
    alone = Settings(api_key=token.text, request_timeout=settings.request_timeout)
    route = replace(alone, no_proxy=settings.no_proxy, proxy_headers=settings.proxy_headers)
    own = session.client.transport.connection
    client = client_for(route, session.warn, Connection(own.cluster), own.tunnel)
    try:
        client.send(Request("GET", "/api", "try the token"))
    except ApiError as error:
        if error.reason not in ("Unauthorized", "Forbidden"):
            raise
        return error.reason == "Forbidden"
    finally:
        client.close()
    return True


def stored_token(config: Kubeconfig, path: str) -> Token:
    """Return the file's token. Fail unless the file is empty or has only what `with_token` wrote."""
    sections = [config.get(section) or [] for section in SECTIONS]
    if not any(sections) and set(config) <= {"apiVersion", "kind", "preferences", "current-context", *SECTIONS}:
        return Token.parsed("")
    is_single = all(len(entries) == 1 for entries in sections)
    if not (is_single and _is_marked(config["contexts"][0]) and set(config["users"][0].get("user") or ()) <= {"token"}):
        raise Failure(
            "NotOwned",
            f"{path} has entries that this module did not write, and they would be lost. "
            "Give kubeconfig_dest a file of its own, or delete this one.",
        )
    return Token.parsed(str(dig(config["users"][0], "user", "token") or ""))


def with_token(account: Ref, cluster: dict[str, Any], token: str) -> Kubeconfig:
    """Return a kubeconfig with one cluster, one user with the token, and one context.

    Their names include the server's address, so that the files for several clusters can be merged.
    """
    host = urlsplit(cluster["server"]).netloc
    name = f"{account.namespace}/{account.name}@{host}"
    extensions = [{"name": _MARK, "extension": {"format": "1"}}]
    context = {"cluster": host, "user": name, "namespace": account.namespace, "extensions": extensions}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": host, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name,
    }


def _is_marked(context: dict[str, Any]) -> bool:
    return any(extension.get("name") == _MARK for extension in mappings(dig(context, "context", "extensions")))


def _certificates(pem: bytes) -> bytes:
    """Return only the certificates in the PEM data, because one file may hold the CA together with the caller's key."""
    begin, end = b"-----BEGIN CERTIFICATE-----", b"-----END CERTIFICATE-----"
    return b"".join(begin + block.partition(end)[0] + end + b"\n" for block in pem.split(begin)[1:])


def _advertised_address(session: Session) -> str:
    request = Request("GET", "/api", "read the API server's own address")
    versions = session.client.parse(request, lambda reply: bool(dig(reply, "serverAddressByClientCIDRs")))
    return str(versions["serverAddressByClientCIDRs"][0]["serverAddress"])
