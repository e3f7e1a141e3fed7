"""Read a manifest's text from a file or a URL."""

from __future__ import annotations

import json
import re
from http.client import HTTPException
from typing import BinaryIO

from ..errors import Failure, InvalidManifest
from ..http.retry import Deadline

MAX_BYTES = 32 * 2**20


def is_url(source: str) -> bool:
    return bool(re.match(r"(https?|ftp)://", source))


def read(source: str, timeout: float) -> str:
    try:
        with _download(source, timeout) if is_url(source) else open(source, "rb") as stream:
            content = _limited(stream, Deadline(timeout))
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Failure("UnreadableSource", f"Cannot read {source}: {cause}.") from None
    return decoded(content, source)


def decoded(content: bytes, origin: str) -> str:
    check_size(len(content), origin)
    if content.startswith(b"$ANSIBLE_VAULT;"):
        raise InvalidManifest(origin, "it is vaulted. Use template, or run the task on a local connection.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidManifest(f"{origin}, line {line}", "this is not UTF-8. Save the file as UTF-8.") from None


def check_size(size: int, origin: str) -> None:
    if size > MAX_BYTES:
        raise InvalidManifest(origin, f"it is larger than {MAX_BYTES // 2**20} MiB. Split it.")


def _download(url: str, timeout: float) -> BinaryIO:
    # Slow to import, and seldom needed.
    from ansible.module_utils.urls import open_url

    reply: BinaryIO = open_url(
        url, timeout=timeout, decompress=False, force_basic_auth=True, unredirected_headers=["Authorization"]
    )
    return reply


def _limited(stream: BinaryIO, deadline: Deadline) -> bytes:
    content = bytearray()
    while len(content) <= MAX_BYTES and (chunk := stream.read1(2**20)):  # type: ignore[attr-defined]
        content += chunk
        if not deadline.remaining:
            raise TimeoutError("timed out")
    if len(content) <= MAX_BYTES and getattr(stream, "length", None):
        raise OSError("the download was cut short")
    return bytes(content)
