"""Open the WebSocket of an exec, and carry the command's input, output and exit status over it.

One thread does both directions without blocking: a TLS connection cannot be shared between two, and a command
that writes before it has read everything would deadlock a blocking writer.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import selectors
import socket
import ssl
import struct
from http import HTTPStatus
from typing import Any, BinaryIO

from ..cluster.client import Client
from ..errors import ApiError, Failure, InvalidArguments, NoSuchProgram
from ..http.client import Request
from ..http.retry import Deadline, TransientError
from ..kube.messages import DIAL_ERROR, EXEC_NO_PROGRAM, EXEC_NOT_STARTED, EXEC_PREAMBLE
from ..libraries import websocket
from ..text import clip

V5, V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
STDIN, STDOUT, STDERR, STATUS, CLOSE = 0, 1, 2, 3, 255
CHUNK = 32 * 1024
_FINAL, _MASKED, _LENGTH_IN_TWO_BYTES = 0x80, 0x80, 126
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class ExecRequest(Request):
    """A GET that starts a command."""

    @property
    def writes(self) -> bool:
        return True

    def had_no_effect(self, error: ApiError) -> bool:
        """Only a gateway's error leaves it open."""
        is_refusal = error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
        return is_refusal or (error.status == HTTPStatus.INTERNAL_SERVER_ERROR and bool(error.body))


def upgrade(client: Client, request: ExecRequest, ends_input: bool, deadline: Deadline) -> Any:
    """The reply that switches protocols. websocket-client's own handshake would bypass our TLS, proxy and retries."""
    if client.transport.proxy and client.transport.proxy.scheme == "https":
        raise InvalidArguments("A command in a pod cannot go through an https:// proxy, only an http:// or SOCKS one.")
    headers = {
        # An older kubelet answers 406 to anything narrower.
        "Accept": "*/*",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        # Only v5 can say that the input has ended. Offering nothing else makes an older server refuse in time.
        "Sec-WebSocket-Protocol": V5 if ends_input else f"{V5}, {V4}",
    }

    def switched(reply: Any, _deadline: Deadline) -> Any:
        if reply.status != HTTPStatus.SWITCHING_PROTOCOLS:
            reply.close()
            raise client.unexpected_reply(request)
        return reply

    # On a kept connection, a reset could not be told from a command that has started.
    client.close()
    return client.exchange(request, switched, deadline, headers)


class Stream:
    """The WebSocket of one exec request: it sends stdin, and receives stdout, stderr and the exit code."""

    def __init__(
        self, reply: Any, stdin: BinaryIO | None, stdout: BinaryIO, stderr: BinaryIO, ends_input: bool = True
    ) -> None:
        self._ends_input = ends_input
        self._reply = reply
        self._socket: socket.socket = reply.connection.sock
        self._socket.setblocking(False)
        self._early = b""
        # The HTTP parser may have read the first frames along with the headers.
        with contextlib.suppress(OSError):
            self._early = reply._original_response.fp.read1() or b""
        self._stdin = stdin
        self._sinks = {STDOUT: stdout, STDERR: stderr}
        self._frames = websocket.frame_buffer(self._receive, skip_utf8_validation=True)
        self._outgoing = b""
        self._status = bytearray()
        self._channel = -1
        self._closed = False
        self._input_sent = self._input_acknowledged = 0

    def run(self, timeout: float, silence: float, subject: str) -> int:
        """The exit code. A stream that gives none is a failure, however cleanly it ends."""
        deadline, heard, next_ping = Deadline(timeout), Deadline(silence), Deadline(silence / 4)
        with contextlib.closing(self._reply), selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            while not self._closed:
                if not deadline.remaining:
                    raise Failure(
                        "Timeout", f"The command in {subject} did not end in {timeout:g} s. It may still be running."
                    )
                # Pings queue behind input that the command has not read yet, and that silence is no stall.
                if self._read() or self._input_sent - self._input_acknowledged > CHUNK:
                    heard = Deadline(silence)
                elif not heard.remaining:
                    break
                if not self._outgoing and not next_ping.remaining:
                    self._queue(websocket.ABNF.OPCODE_PING, str(self._input_sent).encode())
                    next_ping = Deadline(silence / 4)
                self._write()
                selector.modify(
                    self._socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if self._outgoing or self._stdin else 0)
                )
                if not (
                    self._closed or self._early or (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending())
                ):
                    selector.select(0.2)
        return self._exit_code(subject)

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

    def _read(self) -> bool:
        """Handle some of what has arrived, but not so much that an endless output hides the deadline."""
        arrived = False
        try:
            for _frame in range(64):
                self._handle(self._frames.recv_frame())
                arrived = True
                if self._closed:
                    break
        except _WOULD_BLOCK:
            pass
        except websocket.WebSocketException:
            self._closed = True
        return arrived

    def _handle(self, frame: Any) -> None:
        opcodes, data = websocket.ABNF, bytes(frame.data)
        if frame.opcode == opcodes.OPCODE_CLOSE:
            self._closed = True
        elif frame.opcode == opcodes.OPCODE_PING:
            self._queue(opcodes.OPCODE_PONG, data)
        elif frame.opcode == opcodes.OPCODE_PONG:
            self._input_acknowledged = int(data) if data.isdigit() else self._input_acknowledged
        elif data:
            if frame.opcode != opcodes.OPCODE_CONT:
                self._channel, data = data[0], data[1:]
            if self._channel == STATUS:
                self._status += data
            elif self._channel in self._sinks:
                self._sinks[self._channel].write(data)

    def _queue(self, opcode: int, data: bytes) -> None:
        # A mask only protects proxies that can read the frames. Under TLS a key of zeros saves applying it.
        if len(data) > CHUNK and isinstance(self._socket, ssl.SSLSocket):
            self._outgoing += struct.pack("!BBHI", _FINAL | opcode, _MASKED | _LENGTH_IN_TWO_BYTES, len(data), 0) + data
        else:
            self._outgoing += websocket.ABNF.create_frame(data, opcode).format()

    def _write(self) -> None:
        if not self._outgoing and self._stdin:
            chunk = self._stdin.read(CHUNK)
            self._input_sent += len(chunk)
            if chunk or self._ends_input:
                self._queue(websocket.ABNF.OPCODE_BINARY, bytes([STDIN]) + chunk if chunk else bytes([CLOSE, STDIN]))
            self._stdin = self._stdin if chunk else None
        try:
            if self._outgoing:
                self._outgoing = self._outgoing[self._socket.send(self._outgoing) :]
        except _WOULD_BLOCK:
            pass
        except OSError:
            # A command may end without reading all its input. Its status is still there to be read.
            self._outgoing, self._stdin = b"", None

    def _exit_code(self, subject: str) -> int:
        """Return the exit code from the Status that ends the stream, or raise why there is none."""
        try:
            status = json.loads(self._status)
        except ValueError:
            how = "was cut" if self._closed else "stalled"
            msg = f"The stream from {subject} {how} before an exit code came. The command may still be running."
            raise Failure("StreamLost", msg) from None
        if status.get("status") == "Success":
            return 0
        for cause in (status.get("details") or {}).get("causes") or []:
            if cause.get("reason") == "ExitCode":
                return int(cause["message"])
        words = str(status.get("message"))
        msg = f"Cannot run the command in {subject}: {clip(EXEC_PREAMBLE.sub('', words), keep_end=True)}."
        kind = NoSuchProgram if EXEC_NO_PROGRAM.search(words) else Failure
        failure = kind("ExecFailed", msg, changed=not EXEC_NOT_STARTED.search(words))
        raise TransientError(failure) if DIAL_ERROR.search(words) else failure
