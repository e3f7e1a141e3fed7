"""A command's input that is made as it is read, and the parts of a tar archive to make it from."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Callable, Iterator
from typing import Any

END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)


class GeneratedInput(io.BytesIO):
    """A file-like input whose content is generated as it is read.

    It can only be measured, and read again from its start. Without `measure`, measuring generates it once more.
    """

    def __init__(self, generate: Callable[[], Iterator[bytes]], measure: Callable[[], int] | None = None) -> None:
        self._source = generate
        self._measure = measure or (lambda: sum(map(len, generate())))
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Go back to the start, whatever the offset. Return the total size for SEEK_END, and otherwise 0."""
        self._chunks, self._pending = self._source(), b""
        return self._measure() if whence == os.SEEK_END else 0

    def read(self, size: Any = -1) -> bytes:
        """Return the next `size` bytes, or fewer at the end. `size` must be given, and be positive."""
        data = self._pending
        while len(data) < size and (chunk := next(self._chunks, None)) is not None:
            data += chunk
        self._pending = data[size:]
        return data[:size]


def header_of(member: tarfile.TarInfo) -> bytes:
    """Return a tar header in GNU format, in which busybox reads long names, large numbers and files over 8 GB."""
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def padding(size: int) -> bytes:
    """Return the zero bytes that fill the last tar block of a member of this size."""
    return bytes(-size % tarfile.BLOCKSIZE)
