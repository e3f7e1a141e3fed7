"""Single attempts at HTTP, over kept connections, with the connection's TLS, proxy and credentials."""

from __future__ import annotations

import contextlib
import ipaddress
import socket
import ssl
import warnings
from collections.abc import Iterator
from dataclasses import replace
from http.client import HTTPException
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from ..errors import Failure, InvalidArguments
from ..http.tls import context_for
from ..libraries import urllib3
from .connection import Connection, basic

USER_AGENT = "windlass"
KEPT_CONNECTIONS = 32


class NetworkError(Exception):
    """A fault that may pass. `sent` is false if the server cannot have seen the request."""

    def __init__(self, description: str, sent: bool) -> None:
        super().__init__(description)
        self.sent = sent


class Transport:
    def __init__(self, connection: Connection, no_proxy: str | None, proxy_headers: dict[str, str]) -> None:
        self.connection = connection
        self._url = _address(connection.server, "https", "The API server's address")
        self.server = self._url.geturl().rstrip("/")
        self._proxy = None
        if connection.proxy and not _bypasses(self._url, no_proxy or ""):
            self._proxy = _address(connection.proxy, "http", "The proxy")
        self._proxy_headers = _proxy_headers(self._proxy, proxy_headers)

        self._tls: dict[str, Any] = {}
        if self._url.scheme == "https":
            identity = connection.identity
            context = context_for(connection.ca, connection.verify, identity.certificate, identity.key)
            self._tls = {"ssl_context": context, "server_hostname": connection.server_name}
        if not connection.verify:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
        self._verify_mode = ssl.CERT_REQUIRED if connection.verify else ssl.CERT_NONE
        pool = {"maxsize": KEPT_CONNECTIONS, **self._tls, **({"cert_reqs": self._verify_mode} if self._tls else {})}
        self._pool: Any = (
            urllib3.ProxyManager(self._proxy.geturl(), proxy_headers=self._proxy_headers, **pool)
            if self._proxy
            else urllib3.PoolManager(**pool)
        )

    @classmethod
    def to_service(cls, connection: Connection) -> Transport:
        """For an API that is not a cluster's. It goes through the proxy in the usual variables."""
        proxies = getproxies_environment()
        proxy = proxies.get("http" if connection.server.startswith("http://") else "https")
        return cls(replace(connection, proxy=proxy), proxies.get("no"), {})

    def headers(self, rejected: bool = False) -> list[tuple[str, str]]:
        connection = self.connection
        headers = [("User-Agent", USER_AGENT), *connection.identity.headers(rejected).items()]
        if connection.impersonate_user:
            headers.append(("Impersonate-User", connection.impersonate_user))
            headers += [("Impersonate-Group", group) for group in connection.impersonate_groups]
        return headers

    def send(self, method: str, target: str, headers: list[tuple[str, str]], body: bytes | None, silence: float) -> Any:
        """The response, with its body still to be read by `chunks`. `silence` bounds each wait for the server."""
        fields = urllib3.response.HTTPHeaderDict()  # type: ignore[attr-defined]  # urllib3 1 has it only there
        for name, value in headers:
            fields.add(name, value)
        with self._translated():
            return self._pool.request_encode_url(
                method,
                self.server + target,
                body=body,
                headers=fields,
                timeout=silence,
                retries=False,
                redirect=False,
                preload_content=False,
            )

    def chunks(self, response: Any) -> Iterator[bytes]:
        try:
            with self._translated():
                response.enforce_content_length = True
                yield from response.stream(65536, decode_content=True)
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()

    def open_socket(self, timeout: float) -> socket.socket:
        """A connection of its own to the server, for a protocol upgrade."""
        secure = self._url.scheme == "https"
        host, port = str(self._url.hostname), self._url.port or (443 if secure else 80)
        dial: Any = urllib3.connection.HTTPSConnection if secure else urllib3.connection.HTTPConnection
        with self._translated(sent=False):
            if self._proxy:
                if self._proxy.scheme != "http":
                    raise InvalidArguments(
                        "A command in a pod cannot go through an https:// proxy, only an http:// one."
                    )
                link = dial(self._proxy.hostname, self._proxy.port or 80, timeout=timeout, **self._tls)
                link.set_tunnel(host, port, self._proxy_headers)
            else:
                link = dial(host, port, timeout=timeout, **self._tls)
            link.cert_reqs, link.assert_hostname = self._verify_mode, None  # urllib3 1 has no such arguments.
            link.connect()
        opened: socket.socket = link.sock
        return opened

    def close(self) -> None:
        self._pool.clear()

    @contextlib.contextmanager
    def _translated(self, sent: bool = True) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, HTTPException, OSError) as error:
            raise self._translate(error, sent) from None

    def _translate(self, error: Exception, sent: bool) -> Exception:
        errors = urllib3.exceptions
        cause = _root_cause(error)
        words = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or str(cause)
        if isinstance(cause, ssl.SSLCertVerificationError) or type(cause).__name__ == "CertificateError":
            advice = "Set ca_cert to the server's CA, and use an address that its certificate names."
            return Failure("TLSError", f"The certificate of {self.server} is not trusted: {words}. {advice}")
        if isinstance(cause, ssl.SSLError) and any(
            sign in words for sign in ("WRONG_VERSION", "CERTIFICATE", "UNKNOWN_CA")
        ):
            return Failure(
                "TLSError", f"TLS with {self.server} failed: {words}. Check the address and client certificate."
            )
        if isinstance(cause, socket.gaierror) and cause.errno != socket.EAI_AGAIN:
            return Failure(
                "Unreachable", f"Cannot resolve {(self._proxy or self._url).hostname}: {words}. Check the address."
            )
        if words.startswith("Tunnel connection failed: 4"):
            return Failure("ProxyRefused", f"The proxy refused to reach {self.server}: {words}. Check proxy_headers.")
        if self._proxy and isinstance(error, errors.ProxyError):
            words = f"{words}, at the proxy {self._proxy.hostname}"
        if isinstance(cause, socket.timeout):
            words = "no reply"
        return NetworkError(words, sent and not isinstance(error, errors.ConnectTimeoutError))


def _root_cause(error: BaseException) -> BaseException:
    while inner := error.__cause__ or next((part for part in error.args if isinstance(part, BaseException)), None):
        error = inner
    if isinstance(error, urllib3.exceptions.HTTPError) and error.__context__:
        return _root_cause(error.__context__)
    return error


def _address(text: str, default_scheme: str, role: str) -> SplitResult:
    text = text.strip()
    with contextlib.suppress(ValueError):
        url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in text:
            return url
    raise InvalidArguments(f"{role} must be an http:// or https:// URL, and {text} is not.")


def _bypasses(url: SplitResult, no_proxy: str) -> bool:
    entries = [entry.strip().removeprefix("*.") for entry in no_proxy.split(",")]
    for entry in entries:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(str(url.hostname)) in ipaddress.ip_network(entry, strict=False):
                return True
    return bool(proxy_bypass_environment(url.netloc, {"no": ",".join(entries)}))


def _proxy_headers(proxy: SplitResult | None, given: dict[str, str]) -> dict[str, str]:
    headers = {}
    if proxy and proxy.username:
        headers["Proxy-Authorization"] = basic(unquote(f"{proxy.username}:{proxy.password or ''}"))
    if "proxy_basic_auth" in given:
        headers["Proxy-Authorization"] = basic(given["proxy_basic_auth"])
    if "basic_auth" in given:
        headers["Authorization"] = basic(given["basic_auth"])
    if "user_agent" in given:
        headers["User-Agent"] = given["user_agent"]
    return headers
