"""Run the user's programs without a terminal and within a time limit."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from typing import Optional

# Added to the environment. None removes a variable.
Variables = Mapping[str, Optional[str]]


def run(
    command: list[str], timeout: float, variables: Variables | None = None, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Run a program as subprocess.run does. A time-out also kills its children, which would hold its pipes open."""
    with started(command, variables) as process:
        output, complaint = process.communicate(stdin, timeout)
    return subprocess.CompletedProcess(command, process.returncode, output, complaint)


@contextlib.contextmanager
def started(command: list[str], variables: Variables | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program with pipes, and yield its process. If it outlasts the block, kill it and its children."""
    with subprocess.Popen(
        command,
        env={name: value for name, value in {**os.environ, **(variables or {})}.items() if value is not None},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
