"""Validate and split image references. They reach programs and Dockerfiles, so only the OCI grammar is accepted."""

from __future__ import annotations

import re

from ..errors import InvalidArguments

_WORD = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_PATH = rf"{_WORD}(?:/{_WORD})*"
_HOST = r"(?:[a-zA-Z0-9][-a-zA-Z0-9.]*|\[[0-9a-fA-F:]+\])(?::\d+)?"
_REFERENCE = re.compile(
    rf"(?P<repository>(?:{_HOST}/)?{_PATH})(?::\w[-\w.]*)?(?P<digest>@sha256:[0-9a-f]{{64}})?", re.A
)


def checked(text: str, option: str) -> str:
    """Return `text` unchanged. Raise InvalidArguments, which names `option`, unless it is an image reference."""
    _parsed(text, option)
    return text


def split(text: str) -> tuple[str, str]:
    """Return the repository and the reference. A tag beside a digest is dropped, because skopeo refuses both."""
    found = _parsed(text, "image")
    return found["repository"], found["repository"] + found["digest"] if found["digest"] else text


def name(text: str) -> str:
    """Return `text` unchanged. Raise InvalidArguments unless it is a repository's path without a tag."""
    if not re.fullmatch(_PATH, text):
        raise InvalidArguments(f"name must be lower-case words joined by - . _ or /, with no tag, and {text!r} is not.")
    return text


def registry(text: str) -> str:
    """Validate a registry's host and optional path, and return them without any http:// or https://."""
    bare = re.sub("^https?://", "", text.strip()).rstrip("/")
    if not re.fullmatch(rf"{_HOST}(?:/{_PATH})?", bare):
        raise InvalidArguments(f"registry must be a host with an optional port and path, and {text!r} is not.")
    if not re.search(r"[.:]|^localhost$", host(bare)):
        # Every tool would take such a host for a Docker Hub user, and publish the image there.
        raise InvalidArguments(
            f"registry {text} needs a dot or a port in its host. For Docker Hub, use docker.io/USER."
        )
    return bare


def host(reference: str) -> str:
    """Return the part of a reference before its first slash, which is the registry's host if it names one."""
    return reference.partition("/")[0]


def mentioned(on_host: str, text: str) -> list[str]:
    """Return the references in `text`, such as a Dockerfile, to images on the registry host `on_host`."""
    words = re.split(r"[\s=,\"']+", text)
    return sorted({word for word in words if word.startswith(f"{on_host}/") and _REFERENCE.fullmatch(word)})


def _parsed(text: str, option: str) -> re.Match[str]:
    found = _REFERENCE.fullmatch(text)
    if not found:
        raise InvalidArguments(f"{option} must be a reference such as docker.io/library/redis:8, and {text!r} is not.")
    return found
