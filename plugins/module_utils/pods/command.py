"""Run a command in a container, and keep its output byte for byte."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from ..cluster.client import Client
from ..errors import Failure
from ..http.client import Request
from ..kube.objects import Ref
from .stream import Stream
from .upgrade import V4, V5, upgrade

MAX_CAPTURED_BYTES = 64 * 2**20


class Capture(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MAX_CAPTURED_BYTES:
            msg = f"The command wrote more than {MAX_CAPTURED_BYTES // 2**20} MiB. Use stdout_dest for large output."
            self.truncate(2**16)
            raise Failure("TooLarge", msg)
        return super().write(data)


@dataclass(frozen=True)
class Container:
    client: Client
    pod: Ref
    name: str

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
        query = {
            "command": argv,
            "container": self.name,
            "stdin": bool(stdin),
            "stdout": True,
            "stderr": not tty,
            "tty": tty,
        }
        request = Request("GET", f"{self.pod.path}/exec", f"run a command in {self}", query)
        # Only v5 can say that the input has ended. Offering nothing else makes an older server refuse in time.
        upgraded = upgrade(self.client, request, (V5,) if stdin else (V5, V4))
        try:
            return Stream(upgraded, stdin, stdout, stderr).run(timeout, self.client.request_timeout, str(self))
        except Failure as failure:
            failure.details.setdefault("changed", True)
            raise
        except OSError as error:
            raise Failure(
                "LocalFile", f"Cannot go on with stdin_src or stdout_dest: {error.strerror}.", changed=True
            ) from None

    def has(self, path: str) -> bool:
        complaint = Capture()
        try:
            code = self.run(["test", "-e", path], None, Capture(), complaint, self.client.request_timeout)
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
        raise Failure("LocalFile", f"Cannot read stdin_src {path}: {error.strerror}.") from None
    with file:
        yield file


class Destination:
    """Output goes to a file beside the destination, so that a failed dump never replaces a good one."""

    def __init__(self, path: str) -> None:
        self._final = os.path.realpath(path)
        is_special = os.path.exists(self._final) and not os.path.isfile(self._final)
        self.path = self._final if is_special else f"{self._final}.partial"
        try:
            if not is_special and os.path.lexists(self.path):
                os.remove(self.path)  # An earlier one may be a link, or readable by others.
            mode = "wb" if is_special else "xb"
            self.file: BinaryIO = open(self.path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))  # type: ignore[assignment] # noqa: SIM115
        except OSError as error:
            raise Failure("LocalFile", f"Cannot write stdout_dest {path}: {error.strerror}.") from None

    def finish(self, succeeded: bool) -> str | None:
        """Where the output is now, if there is any."""
        is_partial = self.path != self._final
        is_empty = is_partial and not self.file.tell()
        try:
            self.file.close()
            if succeeded:
                self.path = self._replace() if is_partial else self.path
            elif is_empty:
                os.remove(self.path)
                return None
        except OSError as error:
            raise Failure("LocalFile", f"Cannot write {self.path}: {error.strerror}.", changed=True) from None
        return self.path

    def _replace(self) -> str:
        with contextlib.suppress(FileNotFoundError):
            os.chmod(self.path, os.stat(self._final).st_mode)
        os.replace(self.path, self._final)
        return self._final
