"""The WebSocket behind an exec or a port-forward: its handshake, its numbered channels and its pings.

One thread does both directions without blocking: a TLS connection cannot be shared between two, and a peer that writes
before it has read everything would deadlock a blocking writer.
"""

from __future__ import annotations

import base64
import contextlib
import os
import select
import socket
import ssl
import struct
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from ..cluster.client import Client
from ..errors import InvalidArguments
from ..http.client import Request
from ..http.retry import Deadline
from ..libraries import websocket

V5, V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
CHUNK = 32 * 1024
_FINAL, _MASKED, _LENGTH_IN_TWO_BYTES = 0x80, 0x80, 126
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# This limit keeps endless output from hiding a deadline or filling the memory.
_FRAMES_PER_READ = 16


def upgrade(client: Client, request: Request, protocols: str, deadline: Deadline) -> Any:
    """Make the WebSocket handshake, and return the reply that switches protocols.

    websocket-client's own handshake would bypass our TLS, proxy and retries.
    """
    if client.transport.proxy and client.transport.proxy.scheme == "https":
        raise InvalidArguments(f"Cannot {request.action} through an https:// proxy, only an http:// or SOCKS one.")
    headers = {
        # An older kubelet answers 406 to anything narrower.
        "Accept": "*/*",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        "Sec-WebSocket-Protocol": protocols,
    }

    def switched(reply: Any, _deadline: Deadline) -> Any:
        if reply.status != HTTPStatus.SWITCHING_PROTOCOLS:
            reply.close()
            raise client.unexpected_reply(request)
        return reply

    return client.exchange(replace(request, headers=headers), switched, deadline)


class WebSocket:
    """An upgraded, non-blocking connection with Kubernetes' numbered channels.

    `deliver` is called with a channel's number and its data. After `silence` seconds without a frame, the connection
    counts as stalled.
    """

    def __init__(self, reply: Any, deliver: Callable[[int, bytes], object], silence: float) -> None:
        self._reply, self._deliver, self._silence = reply, deliver, silence
        self._socket: socket.socket = reply.connection.sock
        self._socket.setblocking(False)
        self._early = b""
        # The HTTP parser may have read the first frames along with the headers.
        with contextlib.suppress(OSError):
            self._early = reply._original_response.fp.read1() or b""
        self._frames = websocket.frame_buffer(self._receive, skip_utf8_validation=True)
        self._outgoing = b""
        self._channel = -1
        self._sent = self._acknowledged = 0
        self._is_writable = True
        self.has_ended = self.was_cut = False
        self.restart_timers()

    @property
    def takes_data(self) -> bool:
        """Whether more data should be sent: the connection is writable, and nothing is queued."""
        return self._is_writable and not self._outgoing

    @property
    def is_acknowledged(self) -> bool:
        """Whether the other end has taken all the data that was sent, as the answer to a later ping shows."""
        return self._acknowledged == self._sent

    @property
    def has_stalled(self) -> bool:
        """Whether the other end has been silent for too long.

        Pings queue behind unread data, so silence is no stall while more than one chunk is unacknowledged.
        """
        return not self._heard.remaining and self._sent - self._acknowledged <= CHUNK

    def restart_timers(self) -> None:
        """Restart the time until a stall and the time until the next ping."""
        self._heard, self._next_ping = Deadline(self._silence), Deadline(self._silence / 4)

    def read(self) -> bool:
        """Handle a limited number of the frames that have arrived, and return whether there were any."""
        count = 0
        try:
            while count < _FRAMES_PER_READ and not self.has_ended:
                self._handle(self._frames.recv_frame())
                count += 1
        except _WOULD_BLOCK:
            pass
        except websocket.WebSocketException:
            self.has_ended = self.was_cut = True
        if count:
            self._heard = Deadline(self._silence)
        # Postpone the ping. A server that has written its last byte answers it with a reset, which drops unread data.
        if count and self.is_acknowledged:
            self.restart_timers()
        return bool(count)

    def send(self, channel: int, data: bytes) -> None:
        """Queue data for a channel. `flush` writes it."""
        self._sent += len(data)
        self._queue(websocket.ABNF.OPCODE_BINARY, bytes([channel]) + data)

    def ping(self) -> None:
        """Queue a ping that carries the count of bytes sent, so that its pong acknowledges them."""
        self._queue(websocket.ABNF.OPCODE_PING, str(self._sent).encode())
        self._next_ping = Deadline(self._silence / 4)

    def send_close(self) -> None:
        """Queue a frame that closes the WebSocket normally."""
        self._queue(websocket.ABNF.OPCODE_CLOSE, struct.pack("!H", websocket.STATUS_NORMAL))

    def flush(self) -> None:
        """Write as much of the queue as the socket takes without blocking. If idle, send a ping when one is due."""
        if self.takes_data and not self._next_ping.remaining:
            self.ping()
        try:
            if self._outgoing:
                self._outgoing = self._outgoing[self._socket.send(self._outgoing) :]
        except _WOULD_BLOCK:
            pass
        except OSError:
            # The other end may finish without reading everything. What it has sent can still be read.
            self._outgoing, self._is_writable = b"", False

    def wait(self, seconds: float, reads: bool = True, other: tuple[socket.socket, int] | None = None) -> None:
        """Sleep until the connection can go on, or the `other` socket has one of the poll events given with it."""
        is_buffered = self._early or (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending())
        if reads and (is_buffered or self.has_ended):
            return
        own = (select.POLLIN if reads else 0) | (select.POLLOUT if self._outgoing else 0)
        poll = select.poll()
        for connection, events in filter(None, ((self._socket, own), other)):
            if events:
                poll.register(connection, events)
        poll.poll(seconds * 1000)

    def close(self) -> None:
        """Close the connection, without a close frame."""
        self._reply.close()

    def _receive(self, size: int) -> bytes:
        data, self._early = self._early[:size], self._early[size:]
        try:
            data = data or self._socket.recv(size)
        except _WOULD_BLOCK:
            raise
        except OSError:
            data = b""
        if not data:
            raise websocket.WebSocketConnectionClosedException
        return data

    def _handle(self, frame: Any) -> None:
        opcodes, data = websocket.ABNF, bytes(frame.data)
        if frame.opcode == opcodes.OPCODE_CLOSE:
            self.has_ended = True
        elif frame.opcode == opcodes.OPCODE_PING:
            self._queue(opcodes.OPCODE_PONG, data)
        elif frame.opcode == opcodes.OPCODE_PONG:
            self._acknowledged = int(data) if data.isdigit() else self._acknowledged
        elif data:
            if frame.opcode != opcodes.OPCODE_CONT:
                self._channel, data = data[0], data[1:]
            self._deliver(self._channel, data)

    def _queue(self, opcode: int, data: bytes) -> None:
        # A mask only protects proxies that can read the frames. Under TLS a key of zeros saves applying it.
        if len(data) >= _LENGTH_IN_TWO_BYTES and isinstance(self._socket, ssl.SSLSocket):
            self._outgoing += struct.pack("!BBHI", _FINAL | opcode, _MASKED | _LENGTH_IN_TWO_BYTES, len(data), 0) + data
        else:
            self._outgoing += websocket.ABNF.create_frame(data, opcode).format()
