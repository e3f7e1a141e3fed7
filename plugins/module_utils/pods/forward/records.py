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
    """`port` has each spelling of it. `login` is a hash of the options with which the task connects."""

    server: str
    kind: str
    namespace: str | None
    name: str
    port: list[str]
    login: str
    local_port: int


@dataclass(frozen=True)
class Forward:
    folder: Path
    record: Record

    @property
    def pipe(self) -> Path:
        return self.folder / "pipe"

    def last_error(self) -> str | None:
        """Return it once."""
        with contextlib.suppress(FileNotFoundError):
            error = (self.folder / "error").read_text()
            (self.folder / "error").unlink()
            return error
        return None

    def note_error(self, msg: str) -> None:
        with contextlib.suppress(OSError):
            write_atomically(self.folder / "error", msg.encode(errors="replace"), 0o600)

    def is_alive(self) -> bool:
        with contextlib.suppress(OSError), self._writer():
            return True
        return False

    def stop(self) -> None:
        """Return when the forwarder has ended, and with it its port and its connections."""
        with contextlib.suppress(OSError), self._writer() as descriptor:
            os.write(descriptor, _STOP)
            reader_gone = select.poll()
            reader_gone.register(descriptor, 0)
            if not reader_gone.poll(_SECONDS_TO_STOP * 1000):
                raise Failure("Timeout", f"The forward on port {self.record.local_port} did not stop.")

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextlib.contextmanager
    def _writer(self) -> Iterator[int]:
        """Opening fails if the pipe has no reader."""
        descriptor = os.open(self.pipe, os.O_WRONLY | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


class Lease:
    """The forwarder's end of the pipe. It has a writer of its own until the action's has come."""

    def __init__(self, run_id: str, record: Record) -> None:
        self.forward = Forward(Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{run_id}-")), record)
        os.mkfifo(self.forward.pipe, 0o600)
        self.descriptors = [os.open(self.forward.pipe, mode | os.O_NONBLOCK) for mode in (os.O_RDONLY, os.O_WRONLY)]
        write_atomically(self.forward.folder / "record", json.dumps(asdict(record)).encode(), 0o600)

    def wait_for_end(self) -> None:
        reader, own_writer = self.descriptors
        first_word = select.poll()
        first_word.register(reader, select.POLLIN)
        first_word.poll(_SECONDS_TO_BE_HELD * 1000)
        os.close(own_writer)
        os.set_blocking(reader, True)
        while (data := os.read(reader, 4096)) and _STOP not in data:
            pass

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


@contextlib.contextmanager
def forwards_of(run_id: str, seconds: float) -> Iterator[list[Forward]]:
    """Yield the run's forwards, while its other tasks on this host wait. What killed ones have left is removed."""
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
