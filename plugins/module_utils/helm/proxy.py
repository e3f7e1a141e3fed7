"""A loopback proxy through which Helm reaches the cluster, like `kubectl proxy`.

So Helm needs no credentials, every way of authenticating works, a token is renewed during a long upgrade, and we
see what Helm writes.
"""

from __future__ import annotations

import contextlib
import json
import secrets
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from ..cluster.client import Client
from ..errors import Failure
from ..http.client import JSON, READ_METHODS, Request
from ..text import hide, mask

_REQUEST_HEADERS = ("Accept", "Content-Type", "User-Agent")
_REPLY_HEADERS = ("Content-Type", "Retry-After", "Warning")
_WATCH_SECONDS = 3600


class ProxiedRequest(NamedTuple):
    method: str
    path: str
    query: dict[str, list[str]]
    body: bytes

    @property
    def writes(self) -> bool:
        return self.method not in READ_METHODS and "dryRun" not in self.query


class Observer:
    """Hooks around each proxied request except watches. They run in the request's thread and may block it."""

    def before(self, request: ProxiedRequest) -> bool:
        """Whether to send it."""
        return True

    def after(self, request: ProxiedRequest, status: int, content: bytes) -> None:
        """Called before Helm has the reply."""


@contextlib.contextmanager
def proxy_to(client: Client, observer: Observer | None = None) -> Iterator[dict[str, str]]:
    """The variables that send Helm through it. Its random path keeps the host's other users out."""
    token = secrets.token_hex(16)
    hide([token])
    with _ProxyServer(client, observer or Observer(), f"/{token}") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield {"HELM_KUBEAPISERVER": f"http://127.0.0.1:{server.server_address[1]}/{token}"}
        finally:
            server.shutdown()


class _ProxyServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, client: Client, observer: Observer, prefix: str) -> None:
        self.client, self.observer, self.prefix = client, observer, prefix
        super().__init__(("127.0.0.1", 0), _ProxyHandler)

    def server_bind(self) -> None:
        """Without the look-up of its own name, which can take seconds."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_arguments: Any) -> None:
        """Helm hangs up on its watches, and reports any request that fails."""


class _ProxyHandler(BaseHTTPRequestHandler):
    """Forwards one connection's requests from Helm to the API server, with the task's credentials."""

    server: _ProxyServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self) -> None:
        prefix, observer = self.server.prefix, self.server.observer
        if not secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode()):
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        target = self.path[len(prefix) :]
        path, _mark, query = target.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = ProxiedRequest(self.command, path, parse_qs(query), body)
        is_watch = request.query.get("watch") in (["true"], ["1"])
        if not (is_watch or observer.before(request)):
            self.close_connection = True
            return
        try:
            status, headers, chunks = self._forward(request, target, is_watch)
        except Failure as failure:
            status, headers = HTTPStatus.BAD_GATEWAY, {"Content-Type": "application/json"}
            answer = {
                "apiVersion": "v1",
                "kind": "Status",
                "status": "Failure",
                "code": status,
                "message": mask(failure.msg),
            }
            chunks = iter([json.dumps(answer).encode()])
        if not is_watch:
            observer.after(request, status, content := b"".join(chunks))
            chunks = iter([content])
        self._reply(status, headers, chunks)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _forward(self, request: ProxiedRequest, target: str, is_watch: bool) -> tuple[int, Any, Iterator[bytes]]:
        """Send Helm's request to the cluster. Return the status, headers and body, which only a watch streams."""
        client = self.server.client
        headers = {name: self.headers[name] for name in _REQUEST_HEADERS if name in self.headers}
        headers["Accept-Encoding"] = "identity" if is_watch else "gzip"
        relayed = Request(
            request.method,
            target,
            f"{request.method} {request.path}",
            body=request.body or None,
            content_type=headers.get("Content-Type", JSON),
            only_reads=not request.writes,
            relay_timeout=_WATCH_SECONDS if is_watch else client.request_timeout,
        )

        def handle(reply: Any, _deadline: object) -> tuple[int, Any, Iterator[bytes]]:
            chunks, streams = client.transport.chunks(reply), is_watch and reply.status == HTTPStatus.OK
            return reply.status, reply.headers, chunks if streams else iter(list(chunks))

        return client.exchange(relayed, handle, headers=headers)

    def _reply(self, status: int, headers: Any, chunks: Iterator[bytes]) -> None:
        self.send_response(status)
        for name in filter(headers.get, _REPLY_HEADERS):
            self.send_header(name, headers[name])
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_arguments: Any) -> None:
        """Nothing may reach a module's stderr."""
