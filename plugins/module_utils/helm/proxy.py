"""A loopback proxy through which Helm reaches the cluster, like `kubectl proxy`.

So Helm needs no credentials, every way of authenticating works, a token is renewed during a long upgrade, and we
see what Helm writes.
"""

from __future__ import annotations

import contextlib
import functools
import json
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, unquote

from ..cluster.client import Client
from ..errors import Failure
from ..http.client import JSON, READ_METHODS, Request
from ..kube.objects import Object, dig
from ..text import hide, mask

_REQUEST_HEADERS = ("Accept", "Content-Type", "User-Agent")
_REPLY_HEADERS = ("Content-Type", "Retry-After", "Warning")
_WATCH_SECONDS = 3600


class ProxiedRequest(NamedTuple):
    """One request of Helm's. Its `path` is escaped as a `Ref`'s is."""

    method: str
    path: str
    query: Mapping[str, list[str]] = {}
    body: bytes = b""
    headers: Mapping[str, str] = {}

    @property
    def writes(self) -> bool:
        """Whether the request can change the cluster: it is neither a read nor a dry run."""
        return self.method not in READ_METHODS and "dryRun" not in self.query

    @property
    def is_watch(self) -> bool:
        """Whether the request is a watch, whose reply is a stream."""
        return self.query.get("watch") in (["true"], ["1"])


class ProxiedReply(NamedTuple):
    """The reply to a request of Helm's. For a watch it has a `stream` instead of `content`."""

    status: int
    content: bytes = b""
    headers: Mapping[str, str] = {"Content-Type": JSON}
    stream: Iterator[bytes] | None = None

    @classmethod
    def of_status(cls, status: HTTPStatus, message: str = "") -> ProxiedReply:
        """Build a reply whose body is a Kubernetes Status object with this code."""
        outcome = "Success" if status is HTTPStatus.OK else "Failure"
        answer = {"apiVersion": "v1", "kind": "Status", "status": outcome, "code": status, "message": message}
        return cls(status, json.dumps({**answer, "reason": status.phrase.replace(" ", "")}).encode())

    @property
    def is_success(self) -> bool:
        """Whether the HTTP status is below 300."""
        return self.status < HTTPStatus.MULTIPLE_CHOICES

    def as_object(self) -> Object:
        """Return the parsed content if it is a JSON object, and otherwise an empty dict."""
        with contextlib.suppress(ValueError):
            return found if isinstance(found := json.loads(self.content), dict) else {}
        return {}


Send = Callable[[ProxiedRequest], ProxiedReply]
# A middleware runs between Helm and the cluster, in the request's own thread. It may hold, change, repeat or answer the
# request.
Middleware = Callable[[Send, ProxiedRequest], ProxiedReply]


def object_path(request: ProxiedRequest, written: Object) -> str:
    """Return the path of the object that a request was about. For a POST, the name comes from the `written` object."""
    name = quote(str(dig(written, "metadata", "name")), safe="")
    return f"{request.path}/{name}" if request.method == "POST" else request.path


@contextlib.contextmanager
def proxy_to(client: Client, *middlewares: Middleware) -> Iterator[dict[str, str]]:
    """Run the proxy, and yield the environment variables that send Helm through it.

    The first middleware sees each request first. A random path prefix keeps the host's other users out.
    """
    token = secrets.token_hex(16)
    hide([token])
    send: Send = functools.partial(_forward, client)
    for middleware in reversed(middlewares):
        send = functools.partial(middleware, send)
    with _ProxyServer(send, f"/{token}") as server:
        threading.Thread(target=server.serve_until_stopped, daemon=True).start()
        try:
            yield {"HELM_KUBEAPISERVER": f"http://127.0.0.1:{server.server_address[1]}/{token}"}
        finally:
            server.stop()


def _forward(client: Client, request: ProxiedRequest) -> ProxiedReply:
    """Send Helm's request to the cluster, with the task's credentials."""
    relayed = Request(
        request.method,
        request.path,
        f"{request.method} {request.path}",
        request.query,
        body=request.body or None,
        content_type=request.headers.get("Content-Type", JSON),
        only_reads=not request.writes,
        relay_timeout=_WATCH_SECONDS if request.is_watch else client.request_timeout,
        headers={**request.headers, "Accept-Encoding": "identity" if request.is_watch else "gzip"},
    )

    def handle(reply: Any, _deadline: object) -> ProxiedReply:
        chunks = client.transport.chunks(reply)
        if request.is_watch and reply.status == HTTPStatus.OK:
            return ProxiedReply(reply.status, b"", reply.headers, chunks)
        return ProxiedReply(reply.status, b"".join(chunks), reply.headers)

    try:
        return client.exchange(relayed, handle)
    except Failure as failure:
        return ProxiedReply.of_status(HTTPStatus.BAD_GATEWAY, mask(failure.msg))


class _ProxyServer(ThreadingHTTPServer):
    """The proxy's HTTP server, on a free loopback port. It passes each request under `prefix` to `send`."""

    request_queue_size = 128
    _is_stopped = False

    def __init__(self, send: Send, prefix: str) -> None:
        self.send, self.prefix = send, prefix
        super().__init__(("127.0.0.1", 0), _ProxyHandler)

    def serve_until_stopped(self) -> None:
        """Accept connections until `stop` is called or the socket is closed."""
        with contextlib.suppress(OSError, ValueError):
            while not self._is_stopped:
                self.handle_request()

    def stop(self) -> None:
        """Stop serving, and wake the server's thread with a connection. `shutdown` would wait for its next poll."""
        self._is_stopped = True
        with contextlib.suppress(OSError):
            socket.create_connection(self.socket.getsockname()).close()

    def server_bind(self) -> None:
        """Bind the socket without the base class's look-up of the host name, which can take seconds."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_arguments: Any) -> None:
        """Ignore the error. Helm hangs up on its watches, and itself reports any request that fails."""


class _ProxyHandler(BaseHTTPRequestHandler):
    """The handler that reads one connection's requests from Helm, and writes the replies."""

    server: _ProxyServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self) -> None:
        prefix = self.server.prefix
        if not secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode()):
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        path, _mark, query = self.path[len(prefix) :].partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: self.headers[name] for name in _REQUEST_HEADERS if name in self.headers}
        self._reply(
            self.server.send(ProxiedRequest(self.command, quote(unquote(path)), parse_qs(query), body, headers))
        )

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _reply(self, reply: ProxiedReply) -> None:
        self.send_response(reply.status)
        for name in filter(reply.headers.get, _REPLY_HEADERS):
            self.send_header(name, reply.headers[name])
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, reply.stream or [reply.content]):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_arguments: Any) -> None:
        """Log nothing, because nothing may reach a module's stderr."""
