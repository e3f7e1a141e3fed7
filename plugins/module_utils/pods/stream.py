"""Carry one command's input, output and exit status over an open WebSocket.

One thread does both directions without blocking: a TLS connection cannot be shared between two, and a command
that writes before it has read everything would deadlock a blocking writer.
"""

from __future__ import annotations

import json
import selectors
import socket
import ssl
from typing import Any, BinaryIO

from ..errors import Failure
from ..http.retry import Deadline
from ..libraries import websocket
from ..text import clip

STDIN, STDOUT, STDERR, STATUS, CLOSE = 0, 1, 2, 3, 255
CHUNK = 32 * 1024
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Stream:
    def __init__(self, upgraded: socket.socket, stdin: BinaryIO | None, stdout: BinaryIO, stderr: BinaryIO) -> None:
        self._socket = upgraded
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
        self._socket.setblocking(False)
        with self._socket, selectors.DefaultSelector() as selector:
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
                if not self._closed and not (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()):
                    selector.select(0.2)
        return self._exit_code(subject)

    def _receive(self, size: int) -> bytes:
        data = self._socket.recv(size)
        if not data:
            raise ConnectionResetError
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
        except (ConnectionError, TimeoutError, ssl.SSLError, websocket.WebSocketException):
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
        self._outgoing += websocket.ABNF.create_frame(data, opcode).format()

    def _write(self) -> None:
        if not self._outgoing and self._stdin:
            chunk = self._stdin.read(CHUNK)
            self._input_sent += len(chunk)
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
        never_started = "unable to start container process" in words or "unable to upgrade connection" in words
        cause = words.rpartition("unable to start container process: ")[2].removesuffix(": unknown")
        raise Failure("ExecFailed", f"Cannot run the command in {subject}: {clip(cause)}.", changed=not never_started)
