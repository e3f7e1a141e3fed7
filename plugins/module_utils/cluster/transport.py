"""HTTP to an API server, over the `kubernetes` package's configuration and connection pool."""

from __future__ import annotations

import base64
import ssl
from typing import Any
from urllib.parse import SplitResult, quote, unquote

from ..errors import InvalidArguments, InvalidKubeconfig
from ..http.no_proxy import bypasses_proxy
from ..http.tls import load_client_certificate, read_credentials, tls_context
from ..http.transport import AuthHeaders, Transport, as_header, basic_auth, parse_address, parse_proxy
from ..libraries import kubernetes, require, urllib3
from ..run_cache import key_of
from ..text import hide
from .auth.kubeconfig_files import PEM_FILES
from .connection import Connection, bearer

KEPT_CONNECTIONS = 32


class ClusterTransport(Transport):
    """The transport to one API server, with its TLS settings, credentials, proxy and impersonation headers."""

    def __init__(self, connection: Connection, no_proxy: str | None, proxy_headers: dict[str, str]) -> None:
        url = parse_address(str(connection.cluster.get("server")), "https", "The API server's address")
        proxy_url, is_direct = connection.cluster.get("proxy-url"), bypasses_proxy(url, (no_proxy or "").split(","))
        proxy = parse_proxy(str(proxy_url)) if proxy_url and not is_direct else None
        given = {**connection.cluster, **connection.user}
        ca, certificate, key = (_pem(given, *entry) for entry in PEM_FILES.items())
        configuration = _configuration(given, url.geturl())
        super().__init__(configuration.host, connection.auth_headers or _static_headers(configuration), proxy)
        self.connection = connection
        self.ca = ca
        # Through different tunnels, the same address can mean different servers.
        self.server_key = key_of(self.server, connection.tunnel and connection.tunnel.network_key)
        self._impersonation = _impersonation_headers(connection.user)
        self._pool = _pool_manager(configuration, proxy, proxy_headers)
        self._pool.connection_pool_kw.update(ca_certs=None, cert_file=None, key_file=None)
        if url.scheme == "https":
            context = tls_context(ca, configuration.verify_ssl)
            if certificate is not None:
                load_client_certificate(context, certificate, key or certificate)
            server_name = connection.cluster.get("tls-server-name")
            self._pool.connection_pool_kw.update(ssl_context=context, server_hostname=server_name)
        if connection.tunnel:
            if proxy and proxy.scheme.startswith("socks"):
                raise InvalidArguments("windlass_ssh_tunnel does not go with a SOCKS proxy, only with an HTTP one.")
            connection.tunnel.route(self._pool)

    def close(self) -> None:
        self._pool.clear()

    def _open(self, method: str, url: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Any:
        fields = urllib3.response.HTTPHeaderDict(headers)  # type: ignore[attr-defined]  # urllib3 1 has it only there
        fields.extend(self._impersonation)
        return self._pool.request_encode_url(
            method,
            url,
            body=body,
            headers=fields,
            timeout=timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )


def _configuration(given: dict[str, Any], server: str) -> Any:
    """Return the `kubernetes` package's Configuration for the server, with the token or password in `given`.

    The package gets no key, which it would write to a file, and no plugin, which it would run without a deadline.
    """
    entry: dict[str, Any] = {
        "server": server,
        "insecure-skip-tls-verify": given.get("insecure-skip-tls-verify") is True,
    }
    if given.get("token"):
        entry["token"] = bearer(str(given["token"]))["Authorization"].removeprefix("Bearer ")
    elif given.get("username"):
        entry.update({key: as_header(str(given.get(key) or "")) for key in ("username", "password")})
        hide([entry["password"]])
    config = {
        "contexts": [{"name": "task", "context": {"cluster": "task", "user": "task"}}],
        **{f"{noun}s": [{"name": "task", noun: entry}] for noun in ("cluster", "user")},
    }
    configuration = kubernetes.client.Configuration()
    kubernetes.config.kube_config.KubeConfigLoader(config, "task").load_and_set(configuration)
    return configuration


def _pem(given: dict[str, Any], key: str, role: str) -> bytes | None:
    """Return a certificate or key that a kubeconfig embeds, or names as a file."""
    try:
        if given.get(f"{key}-data"):
            return base64.b64decode(given[f"{key}-data"])
    except (ValueError, TypeError):
        raise InvalidKubeconfig("A certificate or key that the kubeconfig embeds is not valid base64.") from None
    return read_credentials(given[key], role) if given.get(key) else None


def _static_headers(configuration: Any) -> AuthHeaders:
    # `api_key` has at most one entry, whose key differs between versions of the library.
    value = next(iter(configuration.api_key.values()), "")
    hide([value.partition(" ")[2]])
    return lambda _rejected: {"Authorization": value} if value else {}


def _pool_manager(configuration: Any, proxy: SplitResult | None, proxy_headers: dict[str, str]) -> Any:
    if proxy and proxy.scheme.startswith("socks"):
        # The library makes a SOCKS pool only from version 37. As for kubectl, a SOCKS5 proxy resolves the name.
        require(["socks"])
        from urllib3.contrib.socks import SOCKSProxyManager

        return SOCKSProxyManager(
            proxy._replace(scheme="socks5h" if proxy.scheme == "socks5" else proxy.scheme).geturl(),
            username=proxy.username and unquote(proxy.username),
            password=proxy.password and unquote(proxy.password),
            maxsize=KEPT_CONNECTIONS,
            cert_reqs=ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE,
        )
    # Set even without a proxy, because newer versions of the library would take a proxy from the environment.
    configuration.proxy, configuration.no_proxy = proxy and proxy.geturl(), ""
    configuration.proxy_headers = _proxy_headers(proxy, proxy_headers)
    configuration.connection_pool_maxsize = KEPT_CONNECTIONS
    return kubernetes.client.rest.RESTClientObject(configuration).pool_manager


def _proxy_headers(proxy: SplitResult | None, given: dict[str, str]) -> dict[str, str]:
    headers = {}
    if proxy and proxy.username:
        headers["Proxy-Authorization"] = basic_auth(unquote(proxy.username), unquote(proxy.password or ""))
    for option, header in (("proxy_basic_auth", "Proxy-Authorization"), ("basic_auth", "Authorization")):
        if option in given:
            headers[header] = basic_auth(*given[option].partition(":")[::2])
    if "user_agent" in given:
        headers["User-Agent"] = given["user_agent"]
    return headers


def _impersonation_headers(user: dict[str, Any]) -> list[tuple[str, str]]:
    extras = user.get("as-user-extra") or {}
    values = {
        "Impersonate-User": user.get("as"),
        "Impersonate-Uid": user.get("as-uid"),
        "Impersonate-Group": user.get("as-groups"),
        **{f"Impersonate-Extra-{quote(str(key), safe='')}": value for key, value in extras.items()},
    }
    headers = [
        (name, str(item))
        for name, value in values.items()
        if value
        for item in (value if isinstance(value, list) else [value])
    ]
    if not all(value.isprintable() for _name, value in headers):
        raise InvalidArguments("A user or group to impersonate has a line break in it.")
    return [(name, as_header(value)) for name, value in headers]
