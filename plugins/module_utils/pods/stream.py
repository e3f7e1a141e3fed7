"""Start an exec, and carry the command's input, output and exit status over its WebSocket."""

from __future__ import annotations

import contextlib
import json
from http import HTTPStatus
from typing import Any, BinaryIO

from ..cluster.client import Client
from ..errors import ApiError, Failure, NoSuchProgram
from ..http.client import Request
from ..http.retry import Deadline, TransientError
from ..kube.messages import DIAL_ERROR, EXEC_NO_PROGRAM, EXEC_NOT_STARTED, EXEC_PREAMBLE
from ..text import clip
from .web_socket import CHUNK, V4, V5, WebSocket, upgrade

STDIN, STDOUT, STDERR, STATUS, CLOSE = 0, 1, 2, 3, 255
_CHUNKS_PER_ROUND = 16


class ExecRequest(Request):
    """A GET that starts a command."""

    @property
    def writes(self) -> bool:
        """True, because a command may change anything although the method is GET."""
        return True

    def had_no_effect(self, error: ApiError) -> bool:
        """Return whether the error proves that the command did not start. A gateway's error does not prove that."""
        is_refusal = error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
        return is_refusal or (error.status == HTTPStatus.INTERNAL_SERVER_ERROR and bool(error.body))


def start_exec(client: Client, request: ExecRequest, ends_input: bool, deadline: Deadline) -> Any:
    """Send the exec request, and return the upgraded reply for a Stream. `ends_input` requires protocol v5."""
    # Use a new connection. On a reused one, a reset would not show whether the command has started.
    client.close()
    # Only v5 can signal the end of the input. Offered nothing else, an older server refuses before the command starts.
    return upgrade(client, request, V5 if ends_input else f"{V5}, {V4}", deadline)


class Stream:
    """One exec request: it sends stdin, and receives stdout, stderr and the exit code."""

    def __init__(
        self, reply: Any, stdin: BinaryIO | None, stdout: BinaryIO, stderr: BinaryIO, ends_input: bool = True
    ) -> None:
        self._ends_input = ends_input
        self._reply = reply
        self._stdin = stdin
        self._sinks = {STDOUT: stdout, STDERR: stderr}
        self._status = bytearray()

    def run(self, timeout: float, silence: float, subject: str) -> int:
        """Carry the streams until the command ends, and return its exit code.

        A stream that ends without an exit code is a failure, however cleanly it ends. `timeout` limits the whole
        command, and `silence` the time without an answer, both in seconds. `subject` names the container in messages.
        """
        deadline = Deadline(timeout)
        with contextlib.closing(WebSocket(self._reply, self._deliver, silence)) as connection:
            while not connection.has_ended:
                if not deadline.remaining:
                    raise Failure(
                        "Timeout", f"The command in {subject} did not end in {timeout:g} s. It may still be running."
                    )
                connection.read()
                if connection.has_stalled:
                    break
                for _chunk in range(_CHUNKS_PER_ROUND):
                    connection.flush()
                    if not (self._stdin and connection.takes_data):
                        break
                    self._send_input(connection, self._stdin.read(CHUNK))
                connection.wait(0.2)
        return self._exit_code(subject, "was cut" if connection.has_ended else "stalled")

    def _deliver(self, channel: int, data: bytes) -> None:
        if channel == STATUS:
            self._status += data
        elif channel in self._sinks:
            self._sinks[channel].write(data)

    def _send_input(self, connection: WebSocket, chunk: bytes) -> None:
        if chunk:
            connection.send(STDIN, chunk)
            return
        self._stdin = None
        if self._ends_input:
            connection.send(CLOSE, bytes([STDIN]))

    def _exit_code(self, subject: str, how: str) -> int:
        """Return the exit code from the Status that ends the stream, or raise why there is none."""
        try:
            status = json.loads(self._status)
        except ValueError:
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
