"""Parse k3s versions, resolve channels, and name and download a version's files."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

from ansible.module_utils.urls import open_url

from ..errors import Failure
from ..http.no_proxy import bypasses_proxy
from ..http.retry import RETRYABLE_STATUSES, Deadline, TransientError, retry
from . import system

_TAG = re.compile(r"v?(\d+)\.(\d+)\.(\d+)(-rc\.?(\d+))?[+-]k3s(\d+)")
_ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_BINARIES = {"amd64": "k3s", "arm64": "k3s-arm64", "arm": "k3s-armhf"}
BUNDLE_SUFFIXES = (".tar.zst", ".tar.gz", ".tar")
Outcome = TypeVar("Outcome")
READ_TIMEOUT = 30
ATTEMPTS = 4
DOWNLOAD_SECONDS = 1800


@dataclass(frozen=True, order=True)
class Version:
    """A k3s version such as v1.33.1+k3s1. Versions are ordered, with a release candidate before its final version."""

    numbers: tuple[float, ...]
    tag: str = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> Version:
        """Parse a tag, or raise InvalidVersion. The `v` is optional, and `-k3s1` may stand for `+k3s1`."""
        found = _TAG.fullmatch(text.strip())
        if not found:
            raise Failure("InvalidVersion", f"{text!r} is not a k3s version such as v1.33.1+k3s1.")
        major, minor, patch, suffix, candidate, build = found.groups()
        numbers = (int(major), int(minor), int(patch), int(candidate) if candidate else float("inf"), int(build))
        return cls(numbers, f"v{major}.{minor}.{patch}{suffix or ''}+k3s{build}")

    @property
    def minor(self) -> int:
        """The Kubernetes minor version, such as 33."""
        return int(self.numbers[1])

    def __str__(self) -> str:
        return self.tag


@dataclass(frozen=True)
class Assets:
    """The names of the files that k3s publishes for one CPU architecture."""

    architecture: str

    @classmethod
    def for_machine(cls, machine: str) -> Assets:
        """Return the assets for a machine type as `uname -m` prints it, or raise Unsupported."""
        architecture = _ARCHITECTURES.get(machine) or ("arm" if machine.startswith("arm") else None)
        if not architecture:
            raise Failure("Unsupported", f"k3s has no binary for {machine}, only for amd64, arm64 and armhf.")
        return cls(architecture)

    @property
    def binary(self) -> str:
        """The file name of the k3s binary."""
        return _BINARIES[self.architecture]

    @property
    def checksums(self) -> str:
        """The file name of the SHA-256 checksum list."""
        return f"sha256sum-{self.architecture}.txt"

    @property
    def bundles(self) -> list[str]:
        """The possible file names of the air-gap image bundle, the preferred one first."""
        return [f"k3s-airgap-images-{self.architecture}{ending}" for ending in BUNDLE_SUFFIXES]


def checksum_in(listing: str, name: str, origin: str) -> str:
    """Return the SHA-256 of the file `name` from a checksum list, or raise ChecksumMissing, which names `origin`."""
    for digest, listed in re.findall(r"\b([0-9a-fA-F]{64})[ \t]+\*?(\S+)", listing):
        if listed.rpartition("/")[2] == name:
            return str(digest).lower()
    raise Failure("ChecksumMissing", f"{origin} has no checksum for {name}.")


def use_proxy(proxy: str, no_proxy: list[str], url: str) -> None:
    """Set this process's proxy variables, for a request to `url`.

    A task's `environment` would put the proxy's password on a command line.
    """
    if not proxy:
        return
    address = urlsplit(url)
    # urllib does not understand CIDR ranges, and compares an IPv6 address with its brackets.
    direct = [*no_proxy, address.netloc.rpartition("@")[2]] if bypasses_proxy(address, no_proxy) else no_proxy
    os.environ.update(http_proxy=proxy, https_proxy=proxy, no_proxy=",".join(direct))


def resolve_channel(base: str, channel: str) -> str:
    """Return the tag of the k3s version that a channel redirects to, or raise UnknownChannel."""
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
        raise Failure("UnknownChannel", f"{url} names no version. Try stable, latest or one such as v1.33.") from None


def asset_url(base: str, version: str, name: str) -> str:
    """Return the download URL of one file of a k3s version."""
    return f"{base.rstrip('/')}/{quote(version, safe='')}/{name}"


def fetch_text(url: str) -> str:
    """Return up to 1 MiB of the text at a URL, with retries."""

    def read() -> str:
        with _open(url) as response:
            return str(response.read(2**20).decode(errors="replace"))

    return _retrying(url, read)


def download(url: str, path: str) -> None:
    """Download a URL to `path`, with retries. Raise Timeout after DOWNLOAD_SECONDS."""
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
        url, timeout=READ_TIMEOUT, http_agent="windlass.cluster", unredirected_headers=["Authorization"], **options
    )


def _retrying(url: str, request: Callable[[], Outcome]) -> Outcome:
    """Return the result of `request`, retrying transient errors, or raise DownloadFailed.

    The limit is on attempts and not on time, since one download may take minutes.
    """
    attempts = itertools.count(1)

    def attempt() -> Outcome:
        may_retry = next(attempts) < ATTEMPTS
        try:
            return request()
        except HTTPError as error:
            cause = f"HTTP {error.code}" + (". Is there such a version?" if error.code == 404 else "")
            may_retry = may_retry and error.code in RETRYABLE_STATUSES
        except (OSError, HTTPException, ValueError) as error:
            cause = str(getattr(error, "reason", None) or error)
        failure = Failure("DownloadFailed", f"Cannot fetch {url}: {cause}")
        raise TransientError(failure, retry_after=1) if may_retry else failure

    return retry(attempt, Deadline(math.inf))


def version_of(binary: str) -> str | None:
    """Return the version that a k3s binary reports, or None if it is missing or does not run."""
    found = re.search(r" version (v\S+)", system.try_run(binary, "--version") or "")
    return found[1] if found else None
