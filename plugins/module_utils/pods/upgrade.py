"""Open the WebSocket of an exec, through the same TLS, proxy and credentials as any other request."""

from __future__ import annotations

import base64
import io
import os
import socket
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import urlsplit

from ..cluster.client import Client
from ..cluster.transport import NetworkError
from ..errors import ApiError, Failure, InvalidArguments
from ..http.client import Request
from ..http.retry import Deadline, retry_after
from ..kube.messages import refusal

V5, V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
_NOT_STARTED = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


def upgrade(client: Client, request: Request, protocols: tuple[str, ...]) -> socket.socket:
    """Tries again only while it is certain that the command has not started."""
    deadline, rejected, renewed = Deadline(client.request_timeout), False, False
    while True:
        pause = 0.0
        try:
            return _attempt(client, request, protocols, rejected, deadline)
        except NetworkError as fault:
            msg = f"Cannot {request.action}: {fault} from {client.transport.server}."
            if fault.sent:
                raise Failure(
                    "StreamLost", f"{msg} The command may have started, so it is not run again.", changed=True
                ) from None
            failure = Failure("Unreachable", f"{msg} Check that the cluster is up and reachable.")
            rejected = False
        except ApiError as error:
            failure, pause = error, error.details.pop("retry_after")
            rejected = error.status == HTTPStatus.UNAUTHORIZED and not renewed
            renewed = renewed or rejected
            if not (rejected or error.status in _NOT_STARTED or "error dialing backend" in error.explanation):
                raise
        if not deadline.pause(min(pause, deadline.remaining / 2)):
            raise failure


def _attempt(
    client: Client, request: Request, protocols: tuple[str, ...], rejected: bool, deadline: Deadline
) -> socket.socket:
    server = urlsplit(client.transport.server)
    headers = [
        ("Host", server.netloc.rpartition("@")[2]),
        ("Connection", "Upgrade"),
        ("Upgrade", "websocket"),
        ("Sec-WebSocket-Version", "13"),
        ("Sec-WebSocket-Key", base64.b64encode(os.urandom(16)).decode()),
        ("Sec-WebSocket-Protocol", ", ".join(protocols)),
        *client.transport.headers(rejected),
    ]
    # Not websocket-client's handshake, which cannot repeat a header and quotes the reply's body in its error.
    lines = [f"GET {server.path}{request.target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers)]
    if not all(line.isprintable() for line in lines):
        raise InvalidArguments("A user or group to impersonate has a line break in it.")
    link = client.transport.open_socket(max(deadline.remaining, 0.1))
    try:
        link.sendall("\r\n".join([*lines, "", ""]).encode())
        reply = HTTPResponse(_Unbuffered(link))  # type: ignore[arg-type]
        reply.begin()
        if reply.status == HTTPStatus.SWITCHING_PROTOCOLS:
            reply.close()
            return link
        refused = refusal(reply.status, reply.read(65536), request.action)
    except (OSError, HTTPException) as error:
        link.close()
        raise NetworkError("no reply" if isinstance(error, socket.timeout) else "a broken reply", sent=True) from None
    link.close()
    refused.details["retry_after"] = retry_after(reply.headers.get("Retry-After"))
    raise refused


@dataclass(frozen=True)
class _Unbuffered:
    """Keeps the HTTP parser from reading past the headers, into the first frames."""

    link: socket.socket

    def makefile(self, mode: Any) -> Any:
        return io.BufferedReader(self.link.makefile(mode, buffering=0), buffer_size=1)
