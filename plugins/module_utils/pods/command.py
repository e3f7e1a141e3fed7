"""Run a command in a container, and keep its output byte for byte."""

from __future__ import annotations

import contextlib
import io
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO

from ..cluster.session import Session
from ..errors import ApiError, Failure, ReplyLost
from ..http.retry import Deadline, TransientError, retry
from ..kube.objects import POD, Ref
from .choose import container_in, running_pod
from .stream import ExecRequest, Stream, upgrade

MAX_CAPTURED_BYTES = 64 * 2**20
# The runtime ends a command's input as soon as its output is closed, which `cat > file` and `dd of=file` do at once.
# A shell that stays behind holds the output open.
_HOLDING_THE_OUTPUT = ["-c", '(exec "$@"); exit $?', "sh"]
# Before Kubernetes 1.30 nothing can tell a command that its input has ended, so `head` counts the bytes.
_COUNTING_THE_INPUT = [
    "-c",
    'command -v head >/dev/null || exec head; n=$1; shift; head -c "$n" | (exec "$@"); exit $?',
    "sh",
]
SHELL = "/bin/sh"
_FIRST_WITH_V5 = (1, 30)


class Capture(io.BytesIO):
    """Holds a command's output up to a limit. `advice` is for the error beyond it."""

    def __init__(self, advice: str = "") -> None:
        super().__init__()
        self._advice = advice

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MAX_CAPTURED_BYTES:
            msg = f"The command wrote more than {MAX_CAPTURED_BYTES // 2**20} MiB. {self._advice}".rstrip()
            self.truncate(2**16)
            raise Failure("TooLarge", msg)
        return super().write(data)


@dataclass(frozen=True)
class Container:
    session: Session
    pod: Ref
    name: str

    @classmethod
    def chosen(
        cls, session: Session, namespace: str | None, pod: str | None, labels: str | None, name: str | None
    ) -> Container:
        found = running_pod(session, namespace, pod, labels)
        return cls(session, Ref.of(POD, found), container_in(found, name))

    def __str__(self) -> str:
        return f"container {self.name} of {self.pod}"

    def run(
        self,
        argv: list[str],
        stdin: BinaryIO | None,
        stdout: BinaryIO,
        stderr: BinaryIO,
        timeout: float,
        tty: bool = False,
    ) -> int:
        """The exit code. The command is sent again only while it is certain that it has not started."""
        client, shell = self.session.client, self._shell_for(argv[0]) if stdin else None
        deadline = Deadline(client.request_timeout)

        def upgraded(command: list[str], ends_input: bool) -> Any:
            # Before 1.30, a missing input counts as an ended one, which hangs up a terminal and loses its output.
            channels = {"stdin": bool(stdin) or tty, "stdout": True, "stderr": not tty, "tty": tty}
            query = {"command": command, "container": self.name, **channels}
            request = ExecRequest("GET", f"{self.pod.path}/exec", f"run a command in {self}", query)
            try:
                return upgrade(client, request, ends_input, deadline)
            except ReplyLost as lost:
                msg = f"{lost.msg} The command may have started, so it is not run again."
                raise Failure("StreamLost", msg, changed=True) from None

        def opened() -> Stream:
            try:
                command = [shell, *_HOLDING_THE_OUTPUT, *argv] if shell else argv
                return Stream(upgraded(command, bool(stdin)), stdin, stdout, stderr)
            except ApiError as error:
                if not (stdin and error.status == HTTPStatus.FORBIDDEN and not error.body and self._lacks_v5()):
                    raise
            if not (shell and stdin.seekable()):
                needs = f"sh and {argv[0]} in the container, and input from text or a regular file"
                raise Failure("ExecFailed", f"Before Kubernetes 1.30, input to a command in {self} needs {needs}.")
            size, _start = stdin.seek(0, os.SEEK_END), stdin.seek(0)
            reply = upgraded([shell, *_COUNTING_THE_INPUT, str(size), *argv], False)
            return Stream(reply, stdin, stdout, stderr, ends_input=False)

        def attempt() -> int:
            stream = opened()
            try:
                code = stream.run(timeout, client.request_timeout, str(self))
            except TransientError as error:
                if stdin and not stdin.seekable():
                    raise error.failure from None
                if stdin:
                    stdin.seek(0)
                raise
            except Failure as failure:
                failure.details.setdefault("changed", True)
                raise
            except OSError as error:
                msg = f"Cannot go on with {error.filename or 'the local file'}: {error.strerror}."
                raise Failure("LocalFile", msg, changed=True) from None
            if stdin and not shell and not code:
                self._check_input_without_shell(stream.sent_all_input)
            return code

        return retry(attempt, deadline)

    def _lacks_v5(self) -> bool:
        version = self.session.client.server_version()["gitVersion"]
        return tuple(map(int, re.findall(r"\d+", version)[:2])) < _FIRST_WITH_V5

    def _shell_for(self, program: str) -> str | None:
        """A shell in the container that can start the program. Without the program, the runtime says what is wrong."""
        if program == SHELL:
            return SHELL
        probe = ["sh", "-c", 'command -v "$1"', "sh", program]
        try:
            return None if self.run(probe, None, Capture(), Capture(), self.session.client.request_timeout) else "sh"
        except Failure as failure:
            if failure.reason == "ExecFailed":
                return None
            raise Failure(failure.reason, failure.msg) from None

    def _check_input_without_shell(self, sent_all: bool) -> None:
        why = f"{self} has no sh, and without one a program that closes its output early loses the rest of its input"
        if not sent_all:
            raise Failure("StreamLost", f"The command ended before all its input was sent: {why}.", changed=True)
        self.session.warn(f"Check that all the input arrived: {why}.")

    def has(self, path: str) -> bool:
        try:
            code = self.run(["test", "-e", path], None, Capture(), Capture(), self.session.client.request_timeout)
        except Failure as failure:
            raise Failure(failure.reason, f"Cannot test for {path}. {failure.msg}") from None
        if code not in (0, 1):
            raise Failure("ExecFailed", f"Cannot test for {path} in {self}: `test` exited with {code}.")
        return code == 0


@contextlib.contextmanager
def opened_input(path: str) -> Iterator[BinaryIO]:
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise Failure("LocalFile", f"Cannot read {path}: {error.strerror}.") from None
    with file:
        yield file


class Destination:
    """Output goes to a file of this run's own beside the destination, so that only a whole dump ever replaces it."""

    def __init__(self, path: str) -> None:
        self._final = self._path = os.path.realpath(path)
        try:
            if os.path.exists(self._final) and not os.path.isfile(self._final):
                self.file: BinaryIO = open(self._final, "wb")  # noqa: SIM115
            else:
                folder, name = os.path.split(self._final)
                descriptor, self._path = tempfile.mkstemp(".partial", f"{name[:50]}.", folder)
                self.file = open(descriptor, "wb")  # noqa: SIM115
        except OSError as error:
            raise Failure("LocalFile", f"Cannot write {path}: {error.strerror}.") from None

    def finish(self, succeeded: bool) -> str | None:
        """Where the output is now, if there is any. That of a failed command is in NAME.partial."""
        target = self._final if succeeded else f"{self._final}.partial"
        try:
            self.file.close()
            if self._path == self._final:
                return self._final
            if not (succeeded or os.path.getsize(self._path)):
                os.remove(self._path)
                return None
            if succeeded:
                Path(f"{self._final}.partial").unlink(missing_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    os.chmod(self._path, os.stat(self._final).st_mode)
            os.replace(self._path, target)
        except OSError as error:
            raise Failure("LocalFile", f"Cannot write {target}: {error.strerror}.", changed=True) from None
        return target
