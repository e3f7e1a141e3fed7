"""HTTP to an API server, over the `kubernetes` package's configuration and connection pool."""

from __future__ import annotations

import base64
import contextlib
import ipaddress
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, unquote
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from ..errors import Failure, InvalidArguments, InvalidKubeconfig
from ..http.tls import read_credentials, tls_context
from ..http.transport import AuthHeaders, Transport, basic_auth, parse_address, parse_proxy
from ..libraries import kubernetes, require, urllib3
from ..text import hide
from .connection import Connection, bearer

KEPT_CONNECTIONS = 32
_FILES = {
    "certificate-authority": "CA certificate",
    "client-certificate": "client certificate",
    "client-key": "client key",
}


class ClusterTransport(Transport):
    def __init__(self, connection: Connection, no_proxy: str | None, proxy_headers: dict[str, str]) -> None:
        url = parse_address(str(connection.cluster.get("server")), "https", "The API server's address")
        proxy_url = connection.cluster.get("proxy-url")
        proxy = parse_proxy(str(proxy_url)) if proxy_url and not _bypasses(url, no_proxy or "") else None
        # The library and the ssl module read keys only from files. These are gone before any request is made.
        with _key_folder() as folder:
            configuration = _load(connection, url.geturl(), folder)
            context = _tls_context(configuration) if url.scheme == "https" else None
        super().__init__(configuration.host, connection.auth_headers or _static_headers(configuration), proxy)
        self.connection = connection
        self._impersonation = _impersonation_headers(connection.user)
        self._pool = _pool_manager(configuration, proxy, proxy_headers)
        self._pool.connection_pool_kw.update(ca_certs=None, cert_file=None, key_file=None)
        if context:
            server_name = connection.cluster.get("tls-server-name")
            self._pool.connection_pool_kw.update(ssl_context=context, server_hostname=server_name)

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


@contextlib.contextmanager
def _key_folder() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield folder
        finally:
            # The library remembers its files by content, and version 26 would use them again after they are gone.
            remembered = kubernetes.config.kube_config._temp_files
            for content in [content for content, path in remembered.items() if path.startswith(folder)]:
                del remembered[content]


def _load(connection: Connection, server: str, folder: str) -> Any:
    """The library's Configuration. It gets no `exec` and no `auth-provider`, which it would run without a deadline."""
    given = {**connection.cluster, **connection.user}
    entry: dict[str, Any] = {
        "server": server,
        "insecure-skip-tls-verify": given.get("insecure-skip-tls-verify") is True,
    }
    for key, role in _FILES.items():
        if given.get(f"{key}-data"):
            entry[f"{key}-data"] = given[f"{key}-data"]
        elif given.get(key):
            entry[f"{key}-data"] = base64.b64encode(read_credentials(given[key], role))
    if given.get("token"):
        entry["token"] = bearer(str(given["token"]))["Authorization"].removeprefix("Bearer ")
    elif given.get("username"):
        entry.update({key: _as_header(str(given.get(key) or "")) for key in ("username", "password")})
        hide([entry["password"]])
    config = {
        "contexts": [{"name": "task", "context": {"cluster": "task", "user": "task"}}],
        **{f"{noun}s": [{"name": "task", noun: entry}] for noun in ("cluster", "user")},
    }
    configuration = kubernetes.client.Configuration()
    try:
        kubernetes.config.kube_config.KubeConfigLoader(config, "task", temp_file_path=folder).load_and_set(
            configuration
        )
    except (ValueError, TypeError):
        raise InvalidKubeconfig("A certificate or key that the kubeconfig embeds is not valid base64.") from None
    return configuration


def _tls_context(configuration: Any) -> ssl.SSLContext:
    ca = Path(configuration.ssl_ca_cert).read_bytes() if configuration.ssl_ca_cert else None
    context = tls_context(ca, configuration.verify_ssl)
    try:
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    except ssl.SSLError:
        msg = "The client certificate and key are not a matching, unencrypted PEM pair."
        raise Failure("InvalidCredentials", msg) from None
    return context


def _static_headers(configuration: Any) -> AuthHeaders:
    # The library's key for the one value differs between its versions.
    value = next(iter(configuration.api_key.values()), "")
    hide([value.partition(" ")[2]])
    return lambda _rejected: {"Authorization": value} if value else {}


def _pool_manager(configuration: Any, proxy: SplitResult | None, proxy_headers: dict[str, str]) -> Any:
    if proxy and proxy.scheme.startswith("socks"):
        # The library makes this one itself only from version 37. As for kubectl, a SOCKS5 proxy resolves the name.
        require(["socks"])
        from urllib3.contrib.socks import SOCKSProxyManager

        return SOCKSProxyManager(
            proxy._replace(scheme="socks5h" if proxy.scheme == "socks5" else proxy.scheme).geturl(),
            username=proxy.username and unquote(proxy.username),
            password=proxy.password and unquote(proxy.password),
            maxsize=KEPT_CONNECTIONS,
            cert_reqs=ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE,
        )
    # Set even when there is none, because newer versions would take one from the environment.
    configuration.proxy, configuration.no_proxy = proxy and proxy.geturl(), ""
    configuration.proxy_headers = _proxy_headers(proxy, proxy_headers)
    configuration.connection_pool_maxsize = KEPT_CONNECTIONS
    return kubernetes.client.rest.RESTClientObject(configuration).pool_manager


def _bypasses(url: SplitResult, no_proxy: str) -> bool:
    """Not the library's test, which before version 37 has no IPv6 ranges and matches part of a name."""
    entries = [entry.strip().removeprefix("*.") for entry in no_proxy.split(",")]
    for entry in entries:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(str(url.hostname)) in ipaddress.ip_network(entry, strict=False):
                return True
    return bool(proxy_bypass_environment(url.netloc, {"no": ",".join(entries)}))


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
    return [(name, _as_header(value)) for name, value in headers]


def _as_header(text: str) -> str:
    """Python sends headers as Latin-1, and the server reads them as UTF-8."""
    return text.encode().decode("latin-1")
