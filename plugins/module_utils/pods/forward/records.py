"""How the tasks of a run find, keep alive and stop the forwarders on this host.

Each forwarder has a private folder with its record, its last error and a named pipe. It lives for as long as someone
holds that pipe open for writing, which the task's action does until the run ends.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from ...errors import Failure
from ...files import write_atomically
from ...locks import locked

_PREFIX = "windlass-forward-"
_STOP = b"x"
_SECONDS_TO_BE_HELD = 60
_SECONDS_TO_STOP = 10


@dataclass(frozen=True)
class Record:
    """The description of a forward, by which later tasks find it.

    `port` has the remote port's number and name. `login` is a hash of the options with which the task connects.
    """

    server: str
    kind: str
    namespace: str | None
    name: str
    port: list[str]
    login: str
    local_port: int


@dataclass(frozen=True)
class Forward:
    """A handle on one forwarder on this host: its private folder and its record."""

    folder: Path
    record: Record

    @property
    def pipe(self) -> Path:
        """The named pipe that keeps the forwarder alive while it has a writer."""
        return self.folder / "pipe"

    def last_error(self) -> str | None:
        """Return the forwarder's last error and clear it, or return None if there is none."""
        with contextlib.suppress(FileNotFoundError):
            error = (self.folder / "error").read_text()
            (self.folder / "error").unlink()
            return error
        return None

    def note_error(self, msg: str) -> None:
        """Store the message as the forwarder's last error, for a later task to report."""
        with contextlib.suppress(OSError):
            write_atomically(self.folder / "error", msg.encode(errors="replace"), 0o600)

    def is_alive(self) -> bool:
        """Return whether the forwarder is running, that is, whether its pipe has a reader."""
        with contextlib.suppress(OSError), self._writer():
            return True
        return False

    def stop(self) -> None:
        """Stop the forwarder, and wait until its port and its connections are closed. Fail if that takes too long."""
        with contextlib.suppress(OSError), self._writer() as descriptor:
            os.write(descriptor, _STOP)
            reader_gone = select.poll()
            reader_gone.register(descriptor, 0)
            if not reader_gone.poll(_SECONDS_TO_STOP * 1000):
                raise Failure("Timeout", f"The forward on port {self.record.local_port} did not stop.")

    def remove(self) -> None:
        """Delete the forwarder's folder."""
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextlib.contextmanager
    def _writer(self) -> Iterator[int]:
        """Yield a descriptor for writing to the pipe. Raise OSError if the pipe has no reader."""
        descriptor = os.open(self.pipe, os.O_WRONLY | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


class Lease:
    """The forwarder's end of the pipe. Creating a Lease creates the forwarder's folder, pipe and record.

    It holds a writer of its own until the action has opened the pipe.
    """

    def __init__(self, run_id: str, record: Record) -> None:
        self.forward = Forward(Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{run_id}-")), record)
        os.mkfifo(self.forward.pipe, 0o600)
        self.descriptors = [os.open(self.forward.pipe, mode | os.O_NONBLOCK) for mode in (os.O_RDONLY, os.O_WRONLY)]
        write_atomically(self.forward.folder / "record", json.dumps(asdict(record)).encode(), 0o600)

    def wait_for_end(self) -> None:
        """Block until the pipe has no writer left, or a task asks the forwarder to stop.

        The action has `_SECONDS_TO_BE_HELD` to open the pipe.
        """
        reader, own_writer = self.descriptors
        first_word = select.poll()
        first_word.register(reader, select.POLLIN)
        first_word.poll(_SECONDS_TO_BE_HELD * 1000)
        os.close(own_writer)
        os.set_blocking(reader, True)
        while (data := os.read(reader, 4096)) and _STOP not in data:
            pass

    def close(self) -> None:
        """Close this process's descriptors of the pipe."""
        for descriptor in self.descriptors:
            os.close(descriptor)


@contextlib.contextmanager
def forwards_of(run_id: str, seconds: float) -> Iterator[list[Forward]]:
    """Yield the run's live forwards, under a lock that makes its other tasks on this host wait.

    The folders that this user's killed forwarders have left are removed. `seconds` limits the wait for the lock.
    """
    parent, found = Path(tempfile.gettempdir()), []
    with locked(parent / f"{_PREFIX}{run_id}.{os.geteuid()}.lock", seconds, temporary=True):
        for folder in parent.glob(f"{_PREFIX}*-*"):
            with contextlib.suppress(OSError):
                if folder.lstat().st_uid == os.geteuid():
                    forward = Forward(folder, Record(**json.loads((folder / "record").read_bytes())))
                    if not forward.is_alive():
                        forward.remove()
                    elif folder.name.startswith(f"{_PREFIX}{run_id}-"):
                        found.append(forward)
        yield found
