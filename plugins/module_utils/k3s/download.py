"""Ask the channel server, and fetch a release's files."""

from __future__ import annotations

import contextlib
import ipaddress
import itertools
import math
import os
from collections.abc import Callable
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

from ansible.module_utils.urls import open_url

from ..errors import Failure
from ..http.retry import RETRYABLE_STATUSES, Deadline, TransientError, retry
from . import system
from .releases import Version

Outcome = TypeVar("Outcome")
SILENCE_SECONDS = 30
ATTEMPTS = 4
DOWNLOAD_SECONDS = 1800


def use_proxy(proxy: str, no_proxy: list[str], url: str) -> None:
    """Set here, because a task's `environment` would put the proxy's password on a command line."""
    if not proxy:
        return
    host, direct = urlsplit(url).hostname or "", list(no_proxy)
    for entry in no_proxy:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                direct.append(host)
    os.environ.update(http_proxy=proxy, https_proxy=proxy, no_proxy=",".join(direct))


def resolve_channel(base: str, channel: str) -> str:
    url = f"{base.rstrip('/')}/{quote(channel, safe='')}"

    def location() -> str:
        try:
            _open(url, follow_redirects="none").close()
        except HTTPError as error:
            if error.code in RETRYABLE_STATUSES or error.code in (401, 403, 407):
                raise
            return str(error.headers.get("Location", ""))
        return ""

    tag = unquote(_retrying(url, location).rpartition("/")[2])
    try:
        return Version.parse(tag).tag
    except Failure:
        raise Failure("UnknownChannel", f"{url} names no release. Try stable, latest or one such as v1.33.") from None


def asset_url(base: str, version: str, name: str) -> str:
    return f"{base.rstrip('/')}/{quote(version, safe='')}/{name}"


def text_at(url: str) -> str:
    def read() -> str:
        with _open(url) as response:
            return str(response.read(2**20).decode(errors="replace"))

    return _retrying(url, read)


def save(url: str, path: str) -> None:
    deadline = Deadline(DOWNLOAD_SECONDS)

    def fetch() -> None:
        system.remove(path)
        with _open(url) as response, open(path, "wb") as file:
            while chunk := response.read1(2**20):
                file.write(chunk)
                if not deadline.remaining:
                    raise Failure("Timeout", f"Downloading {url} took more than {DOWNLOAD_SECONDS} s.")
            if response.length:
                raise OSError("the download was cut short")

    _retrying(url, fetch)


def _open(url: str, **options: Any) -> Any:
    return open_url(
        url, timeout=SILENCE_SECONDS, http_agent="windlass.cluster", unredirected_headers=["Authorization"], **options
    )


def _retrying(url: str, request: Callable[[], Outcome]) -> Outcome:
    """The result of `request`. The limit is on attempts and not on time, since one download may take minutes."""
    attempts = itertools.count(1)

    def attempt() -> Outcome:
        may_retry = next(attempts) < ATTEMPTS
        try:
            return request()
        except HTTPError as error:
            cause = f"HTTP {error.code}" + (". Is there such a release?" if error.code == 404 else "")
            may_retry = may_retry and error.code in RETRYABLE_STATUSES
        except (OSError, HTTPException, ValueError) as error:
            cause = str(getattr(error, "reason", None) or error)
        failure = Failure("DownloadFailed", f"Cannot fetch {url}: {cause}")
        raise TransientError(failure, retry_after=1) if may_retry else failure

    return retry(attempt, Deadline(math.inf))
