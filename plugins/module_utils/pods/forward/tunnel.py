"""Carry one local connection to a port of a pod, over a WebSocket of its own."""

from __future__ import annotations

import contextlib
import select
import socket
from http import HTTPStatus
from typing import Any

from ...cluster.client import Client
from ...errors import ApiError, Failure
from ...http.client import Request
from ...http.retry import Deadline
from ...text import clip
from ..web_socket import CHUNK, V4, WebSocket, upgrade
from .target import Endpoint

_DATA, _ERROR = 0, 1
# Each channel begins with the port's number.
_PREAMBLE_BYTES = 2
# The protocol cannot signal that a client has finished sending. So the app has this long to continue its answer.
_SECONDS_AFTER_CLIENT = 2


def open_tunnel(client: Client, endpoint: Endpoint, deadline: Deadline) -> Any:
    """Send the port-forward request, and return the upgraded reply for a Tunnel."""
    return upgrade(client, _request(endpoint, endpoint.port), V4, deadline)


def check_access(client: Client, endpoint: Endpoint) -> None:
    """Fail unless port-forwarding is allowed and the node answers.

    The request names no port, which the node refuses, so no connection to the app is made.
    """
    try:
        upgrade(client, _request(endpoint, None), V4, Deadline(client.request_timeout)).close()
    except ApiError as error:
        if error.status != HTTPStatus.BAD_REQUEST or "upgrade request required" in error.explanation.lower():
            raise


def _request(endpoint: Endpoint, port: int | None) -> Request:
    return Request("GET", f"{endpoint.pod.path}/portforward", f"forward to {endpoint}", {"ports": port})


class Tunnel:
    """A relay between one local connection and one port-forward WebSocket.

    Neither side is read until the other has taken what was read before, which bounds the memory.
    """

    def __init__(self, local: socket.socket, reply: Any, endpoint: Endpoint, silence: float) -> None:
        self._local, self._endpoint = local, endpoint
        self._remote = WebSocket(reply, self._deliver, silence)
        self._received = {_DATA: bytearray(), _ERROR: bytearray()}
        self._preamble = dict.fromkeys(self._received, _PREAMBLE_BYTES)
        self._client_sends = self._client_reads = True
        self._grace: Deadline | None = None
        self._is_closing = False

    def run(self) -> None:
        """Relay until the app has closed the connection and the client has all its data. Fail on any other end.

        It also returns once the client has finished sending and the app has gone quiet.
        """
        remote, for_client = self._remote, self._received[_DATA]
        self._local.setblocking(False)
        with contextlib.closing(remote):
            while for_client or not remote.has_ended:
                if for_client:
                    remote.restart_timers()
                elif not remote.read() and remote.has_stalled:
                    raise Failure("StreamLost", f"The stream to {self._endpoint} stalled.")
                self._write_to_client()
                self._read_from_client()
                remote.flush()
                if not self._client_sends and self._close_when_quiet():
                    return
                wants_input = self._client_sends and remote.takes_data
                events = (select.POLLIN if wants_input else 0) | (select.POLLOUT if for_client else 0)
                remote.wait(0.5, reads=not for_client, other=(self._local, events))
        if error := self._received[_ERROR].decode(errors="replace"):
            raise Failure("StreamLost", f"The connection to {self._endpoint} failed: {clip(error, keep_end=True)}.")
        if remote.was_cut and not self._is_closing:
            raise Failure("StreamLost", f"The stream to {self._endpoint} was cut.")

    def _deliver(self, channel: int, data: bytes) -> None:
        skipped = min(self._preamble[channel], len(data))
        self._preamble[channel] -= skipped
        self._received[channel] += data[skipped:]

    def _write_to_client(self) -> None:
        pending = self._received[_DATA]
        try:
            if pending and self._client_reads:
                self._grace = None
                del pending[: self._local.send(pending)]
        except BlockingIOError:
            pass
        except OSError:
            self._client_reads = False
        if not self._client_reads:
            pending.clear()

    def _read_from_client(self) -> None:
        if not (self._client_sends and self._remote.takes_data):
            return
        try:
            chunk = self._local.recv(CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if chunk:
            self._remote.send(_DATA, chunk)
        else:
            self._client_sends = False
            self._remote.ping()

    def _close_when_quiet(self) -> bool:
        """Close the stream once the app has all the client's data and is quiet. Return whether closing is done."""
        if not self._remote.is_acknowledged:
            return False
        self._grace = self._grace or Deadline(_SECONDS_AFTER_CLIENT)
        if self._grace.remaining:
            return False
        if self._is_closing:
            return True
        self._is_closing, self._grace = True, None
        self._remote.send_close()
        return False
