"""Run a command in a container, and keep its output byte for byte."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO

from ..cluster.session import Session
from ..errors import ApiError, Failure, NoSuchProgram, ReplyLost
from ..http.retry import Deadline, TransientError, retry
from ..kube.objects import POD, Object, Ref
from ..text import MAX_LINES, count_lines
from .choose import container_in, running_pod
from .scratch import remove_abandoned, scratch_folder
from .stream import ExecRequest, Stream, start_exec

MAX_CAPTURED_BYTES = 64 * 2**20
# The runtime ends a command's input as soon as its output is closed, which `cat > file` and `dd of=file` do at once.
# A shell that stays behind holds the output open. It also reads what the command has left unread, because the node may
# never report the exit code of one that ends with input pending.
_GUARD = '(exec "$@"); code=$?; cat >/dev/null 2>&1; exit $code'
_HOLDING_THE_OUTPUT = ["-c", _GUARD, "sh"]
# Before Kubernetes 1.30 nothing can tell a command that its input has ended, so `head` counts the bytes.
_COUNTING_THE_INPUT = [
    "-c",
    f'command -v head >/dev/null || exec head; n=$1; shift; head -c "$n" | {{ {_GUARD}; }}; exit $?',
    "sh",
]
SHELL = "/bin/sh"
_FIRST_WITH_V5 = (1, 30)


class NoShellForInput(NoSuchProgram):
    """The failure for a container that has no shell to make sure that all of a command's input arrives."""


class Capture(io.BytesIO):
    """An in-memory buffer for a command's output, with a limit on bytes and lines.

    `advice` ends the message of the failure at the limit. `earlier` is output that counts towards the same limit.
    """

    def __init__(self, advice: str = "", earlier: Capture | None = None) -> None:
        super().__init__()
        self._advice = advice
        self._size: int = earlier._size if earlier else 0
        self._lines: int = earlier._lines if earlier else 0

    def write(self, data: Any) -> int:
        """Append the data, or fail with TooLarge if it exceeds the limit. Only the first 64 KiB are then kept."""
        self._size, self._lines = self._size + len(data), self._lines + count_lines(data)
        if self._size > MAX_CAPTURED_BYTES or self._lines > MAX_LINES:
            limit = f"{MAX_LINES:,} lines" if self._lines > MAX_LINES else f"{MAX_CAPTURED_BYTES // 2**20} MiB"
            self.truncate(2**16)
            msg = f"The command wrote more than {limit}, and may still be running. {self._advice}"
            raise Failure("TooLarge", msg.rstrip())
        return super().write(data)


@dataclass(frozen=True)
class DebugAccess:
    """A debug container's name, the path at which it sees the target's root, and the target's working folder."""

    name: str
    root: str
    working_folder: str


@dataclass(frozen=True)
class Container:
    """A container of a pod. With `debug`, commands run in that ephemeral container instead."""

    session: Session
    pod: Ref
    name: str
    debug: DebugAccess | None = None

    @classmethod
    def chosen(
        cls, session: Session, namespace: str | None, pod: str | None, labels: str | None, name: str | None
    ) -> Container:
        """Return the container `name` of the pod that `running_pod` chooses. None means the default container."""
        return cls.of(session, running_pod(session, namespace, pod, labels), name)

    @classmethod
    def of(cls, session: Session, pod: Object, name: str | None) -> Container:
        """Return the container `name` of a pod that has already been read. None means the default container."""
        return cls(session, Ref.of(POD, pod), container_in(pod, name))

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
        unguarded_input: bool = False,
    ) -> int:
        """Run a command, write its output to `stdout` and `stderr`, and return its exit code.

        The command is sent again only while it is certain that it has not started. Input needs a shell in the
        container, unless `unguarded_input` accepts that some of it may be lost.
        """
        client, shell = self.session.client, self.shell_for(argv[0], not unguarded_input) if stdin else None
        deadline = Deadline(client.request_timeout)

        def upgraded(command: list[str], ends_input: bool) -> Any:
            # Before 1.30, a missing input counts as an ended one, which hangs up a terminal and loses its output.
            channels = {"stdin": bool(stdin) or tty, "stdout": True, "stderr": not tty, "tty": tty}
            query = {"command": command, "container": self.debug.name if self.debug else self.name, **channels}
            request = ExecRequest("GET", f"{self.pod.path}/exec", f"run a command in {self}", query)
            try:
                return start_exec(client, request, ends_input, deadline)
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
                return stream.run(timeout, client.request_timeout, str(self))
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

        return retry(attempt, deadline)

    def _lacks_v5(self) -> bool:
        version = self.session.client.server_version()["gitVersion"]
        return tuple(map(int, re.findall(r"\d+", version)[:2])) < _FIRST_WITH_V5

    def run_read_only(self, argv: list[str], stdout: BinaryIO | None = None) -> int:
        """Run a short command that changes nothing, and return its exit code."""
        try:
            return self.run(argv, None, stdout or Capture(), Capture(), self.session.client.request_timeout)
        except Failure as failure:
            failure.details.pop("changed", None)
            raise

    def shell_for(self, program: str, is_needed: bool) -> str | None:
        """Return a shell of the container that can start the program. Without one, fail if it `is_needed`."""
        if program == SHELL:
            return SHELL
        for shell in (SHELL, "sh"):
            try:
                code = self.run_read_only([shell, "-c", 'command -v "$1"', "sh", program])
            except NoSuchProgram:
                continue
            if code:
                raise NoSuchProgram("ExecFailed", f"Cannot run the command in {self}: it has no program {program}.")
            return shell
        if is_needed:
            raise NoShellForInput(
                "MissingProgram",
                f"The command was not run, because {self} has no sh. Without one, a program that closes its output "
                "early loses the rest of its input, and nothing reports that.",
            )
        return None


@contextlib.contextmanager
def opened_input(path: str) -> Iterator[BinaryIO]:
    """Open a local file as a command's input, or fail with LocalFile."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise Failure("LocalFile", f"Cannot read {path}: {error.strerror}.") from None
    with file:
        yield file


class Destination:
    """A local file that receives a command's output.

    The output goes to a scratch folder beside the destination, so that only complete output ever replaces it. A
    destination that is no regular file, such as a pipe, is written directly.
    """

    def __init__(self, path: str) -> None:
        self._final = self._path = os.path.realpath(path)
        try:
            with contextlib.ExitStack() as stack:
                if os.path.isfile(self._final) or not os.path.exists(self._final):
                    folder = os.path.dirname(self._final)
                    remove_abandoned([folder])
                    self._path = os.path.join(stack.enter_context(scratch_folder(folder)), "output")
                    Path(self._path).touch(0o600)
                self.file: BinaryIO = stack.enter_context(open(self._path, "wb"))
                self._cleanup = stack.pop_all()
        except OSError as error:
            raise Failure("LocalFile", f"Cannot write {path}: {error.strerror}.") from None

    def finish(self, succeeded: bool) -> str | None:
        """Move the output into place, and return its path.

        The output of a failed command goes to NAME.partial. If that output is empty, nothing is kept and None is
        returned.
        """
        target = self._final if succeeded else f"{self._final}.partial"
        try:
            with self._cleanup:
                self.file.close()
                if self._path == self._final:
                    return self._final
                if not (succeeded or os.path.getsize(self._path)):
                    return None
                if succeeded:
                    Path(f"{self._final}.partial").unlink(missing_ok=True)
                    with contextlib.suppress(FileNotFoundError):
                        os.chmod(self._path, os.stat(self._final).st_mode)
                os.replace(self._path, target)
        except OSError as error:
            raise Failure("LocalFile", f"Cannot write {target}: {error.strerror}.", changed=True) from None
        return target
