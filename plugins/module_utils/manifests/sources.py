"""Read a manifest's text from a file or a URL."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from http.client import HTTPException
from typing import BinaryIO

from ..errors import Failure, InvalidManifest
from ..http.retry import Deadline
from ..http.transport import describe_error, requests_session
from ..libraries import urllib3

MAX_BYTES = 32 * 2**20
VAULT_HEADER = b"$ANSIBLE_VAULT;"


def is_url(source: str) -> bool:
    """Return whether the source is an HTTP, HTTPS or FTP URL."""
    return bool(re.match(r"(https?|ftp)://", source))


def read(source: str, timeout: float) -> str:
    """Return the text of a file or URL. Fail with UnreadableSource if it cannot be read in `timeout` seconds."""
    deadline, content = Deadline(timeout), bytearray()
    try:
        for chunk in _chunks(source, timeout):
            content += chunk
            check_size(len(content), source)
            if not deadline.remaining:
                raise TimeoutError("timed out")
    except (OSError, HTTPException, ValueError, urllib3.exceptions.HTTPError) as error:
        raise Failure("UnreadableSource", f"Cannot read {source}: {describe_error(error)}.") from None
    return decoded(bytes(content), source)


def decoded(content: bytes, origin: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Raise InvalidManifest if the content is too large, vaulted or not valid text."""
    check_size(len(content), origin)
    if content.startswith(VAULT_HEADER):
        raise InvalidManifest(origin, "it is vaulted. Use template, or run the task on a local connection.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidManifest(f"{origin}, line {line}", "this is not UTF-8. Save the file as UTF-8.") from None


def check_size(size: int, origin: str) -> None:
    """Raise InvalidManifest if `size` is more than MAX_BYTES."""
    if size > MAX_BYTES:
        raise InvalidManifest(origin, f"it is larger than {MAX_BYTES // 2**20} MiB. Split it.")


def _chunks(source: str, timeout: float) -> Iterator[bytes]:
    if source.startswith(("http://", "https://")):
        with requests_session() as session:
            session.auth = None  # A login may come from the URL or from ~/.netrc.
            response = session.get(source, timeout=timeout, stream=True)
            if not response.ok:
                raise OSError(f"HTTP {response.status_code} {response.reason}")
            response.raw.enforce_content_length = True
            yield from response.iter_content(2**14)
        return
    with _open_ftp(source, timeout) if is_url(source) else open(source, "rb") as stream:
        yield from iter(lambda: stream.read(2**20), b"")


def _open_ftp(url: str, timeout: float) -> BinaryIO:
    """Open an FTP URL with Ansible's `open_url`, because `requests` has no FTP."""
    # Imported late, because it is slow to import and seldom needed.
    from ansible.module_utils.urls import open_url

    reply: BinaryIO = open_url(url, timeout=timeout)
    return reply
