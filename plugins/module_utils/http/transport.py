"""Single attempts at HTTP over kept connections, and what a network error means."""

from __future__ import annotations

import base64
import contextlib
import re
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from http.client import HTTPException
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from ..errors import Failure, InvalidArguments
from ..libraries import requests, urllib3
from ..text import hide, mask_address
from .tls import tls_context

# Called for every request. Its argument is true when the server has just rejected the headers that it last returned.
AuthHeaders = Callable[[bool], dict[str, str]]

USER_AGENT = "windlass"
PROXY_SCHEMES = ("http", "https", "socks5", "socks5h", "socks4", "socks4a")


class NetworkError(Exception):
    """A transient error below HTTP. `sent` is false if the server cannot have seen the request."""

    def __init__(self, description: str, sent: bool, timed_out: bool = False) -> None:
        super().__init__(description)
        self.sent = sent
        self.timed_out = timed_out


class Transport(ABC):
    """The base for sending single requests to one server, with credentials and without retries.

    A response is urllib3's, whichever library sent the request.
    """

    ca_option = "ca_cert"

    def __init__(self, server: str, auth_headers: AuthHeaders, proxy: SplitResult | None = None) -> None:
        self.url = parse_address(server, "https", "The API server's address")
        self.server = self.url.geturl().rstrip("/")
        self.proxy = proxy
        self._auth_headers = auth_headers

    def open(
        self,
        method: str,
        target: str,
        headers: dict[str, str],
        body: bytes | None,
        timeout: float,
        rejected: bool = False,
    ) -> Any:
        """Send a request and return the response, whose body `chunks` then reads.

        `timeout` bounds each wait for the server. `rejected` says that the server refused the last credentials.
        """
        headers = {"User-Agent": USER_AGENT, **self._auth_headers(rejected), **headers}
        with self._translating_errors():
            return self._open(method, self.server + target, headers, body, timeout)

    def chunks(self, response: Any) -> Iterator[bytes]:
        """Yield a response's decoded body, then return its connection to the pool. A cut body raises NetworkError."""
        try:
            with self._translating_errors():
                response.enforce_content_length = True
                yield from response.stream(65536, decode_content=True)
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()

    @abstractmethod
    def close(self) -> None:
        """Drop the kept connections. A later request opens a new one."""

    @abstractmethod
    def _open(self, method: str, url: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Any: ...

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, HTTPException, OSError) as error:
            raise self._translated(list(_causes(error))) from None

    def _translated(self, causes: list[BaseException]) -> Exception:
        errors, cause = urllib3.exceptions, causes[-1]
        words = describe_error(causes[0])
        if isinstance(cause, ssl.SSLCertVerificationError) or type(cause).__name__ == "CertificateError":
            advice = f"Set {self.ca_option} to the server's CA, and use an address that its certificate names."
            return Failure("TLSError", f"The certificate of {self.server} is not trusted: {words}. {advice}")
        if isinstance(cause, ssl.SSLError) and any(
            sign in words for sign in ("WRONG_VERSION", "CERTIFICATE", "UNKNOWN_CA")
        ):
            return Failure(
                "TLSError", f"TLS with {self.server} failed: {words}. Check the address and client certificate."
            )
        if isinstance(cause, socket.gaierror) and cause.errno != socket.EAI_AGAIN:
            return Failure(
                "Unreachable", f"Cannot resolve {(self.proxy or self.url).hostname}: {words}. Check the address."
            )
        if re.search("^Tunnel connection failed: 4|SOCKS5 authentication", words):
            return Failure("ProxyRefused", f"The proxy refused to reach {self.server}: {words}. Check its login.")
        unconnected = any(isinstance(error, errors.ConnectTimeoutError) for error in causes)
        at_proxy = unconnected or any(isinstance(error, errors.ProxyError) for error in causes)
        if isinstance(cause, socket.timeout):
            return NetworkError("no reply", sent=not unconnected, timed_out=True)
        place = f", at the proxy {self.proxy.hostname}" if self.proxy and at_proxy else ""
        return NetworkError(words + place, sent=not unconnected)


class RequestsTransport(Transport):
    """A transport over `requests`, for APIs other than a cluster's. It obeys HTTPS_PROXY and the like."""

    def __init__(self, server: str, auth_headers: AuthHeaders, session: requests.Session) -> None:
        super().__init__(server, auth_headers)
        if proxy := requests.utils.select_proxy(self.server, requests.utils.get_environ_proxies(self.server)):
            self.proxy = parse_proxy(proxy)
        self._session = session

    def close(self) -> None:
        self._session.close()

    def _open(self, method: str, url: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Any:
        return self._session.request(
            method,
            url,
            headers=headers,
            data=body,
            timeout=timeout,
            stream=True,
            allow_redirects=False,
            verify=self._session.verify,
        ).raw


def requests_session(ca: bytes | None = None, verify: bool = True) -> requests.Session:
    """Return a session that trusts `ca` or else the system's CAs, and that takes no login from ~/.netrc."""
    context = tls_context(ca, verify)

    class Adapter(requests.adapters.HTTPAdapter):
        def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
            """Use the TLS context for direct connections."""
            super().init_poolmanager(*arguments, **options, ssl_context=context)

        def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
            """Use the TLS context for connections through a proxy."""
            return super().proxy_manager_for(proxy, **options, ssl_context=context)

        def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
            """Leave certifi's CAs out of the context."""
            conn.cert_reqs, conn.ca_certs = context.verify_mode, None

    session = requests.Session()
    session.mount("https://", Adapter())
    session.verify, session.auth = verify, lambda request: request
    return session


def basic_auth(username: str, password: str) -> str:
    """Return the value of a Basic Authorization header, and mask the password in later messages."""
    encoded = base64.b64encode(f"{username}:{password}".encode()).decode()
    hide([password, encoded])
    return f"Basic {encoded}"


def as_header(text: str) -> str:
    """Return text that reaches a server as UTF-8, although Python sends headers as Latin-1."""
    return text.encode().decode("latin-1")


def parse_address(
    text: str, default_scheme: str, role: str, schemes: tuple[str, ...] = ("http", "https")
) -> SplitResult:
    """Parse a URL whose scheme may be left out, or raise InvalidArguments. `role` names the URL in the message."""
    text = text.strip()
    with contextlib.suppress(ValueError):
        url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        if url.scheme in schemes and url.hostname and url.port != 0 and " " not in text:
            return url
    known = " or ".join(f"{scheme}://" for scheme in schemes[:3])
    raise InvalidArguments(f"{role} must be an {known} URL, and {mask_address(text)} is not.")


def parse_proxy(text: str) -> SplitResult:
    """Parse a proxy's URL, and mask its password in later messages.

    A proxy's URL has no path, so everything before the last @ is its login, whether that is escaped or not.
    """
    scheme, _slashes, rest = (
        text.strip().partition("://") if re.match(r"\s*\w+://", text) else ("http", "", text.strip())
    )
    login, at, host = rest.rpartition("@")
    password = login.partition(":")[2]
    hide([password, unquote(password), quote(unquote(password), safe=":")])
    return parse_address(f"{scheme}://{quote(unquote(login), safe=':')}{at}{host}", "http", "The proxy", PROXY_SCHEMES)


def describe_error(error: BaseException) -> str:
    """Return the message of an error's root cause."""
    *_wrappers, cause = _causes(error)
    return str(getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or cause)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and then the errors that the libraries have wrapped in it."""
    while error:
        yield error
        wrapped = next((part for part in error.args if isinstance(part, BaseException)), None)
        context = error.__context__ if isinstance(error, urllib3.exceptions.HTTPError) else None
        error = error.__cause__ or wrapped or context
