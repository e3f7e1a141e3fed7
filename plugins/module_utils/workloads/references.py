"""The names of images. They reach programs and Dockerfiles, so only what the OCI grammar allows is let through."""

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
    _parsed(text, option)
    return text


def split(text: str) -> tuple[str, str]:
    """The repository, and the reference without a tag beside its digest, which skopeo refuses."""
    found = _parsed(text, "image")
    return found["repository"], found["repository"] + found["digest"] if found["digest"] else text


def name(text: str) -> str:
    if not re.fullmatch(_PATH, text):
        raise InvalidArguments(f"name must be lower-case words joined by - . _ or /, with no tag, and {text!r} is not.")
    return text


def registry(text: str) -> str:
    """The registry's host and optional path, without the scheme that it may have been written with."""
    bare = re.sub("^https?://", "", text.strip()).rstrip("/")
    if not re.fullmatch(rf"{_HOST}(?:/{_PATH})?", bare):
        raise InvalidArguments(f"registry must be a host with an optional port and path, and {text!r} is not.")
    if not re.search(r"[.:]|^localhost$", host(bare)):
        # Every tool would take it for a user on Docker Hub, and publish the image there.
        raise InvalidArguments(
            f"registry {text} needs a dot or a port in its host. For Docker Hub, use docker.io/USER."
        )
    return bare


def host(reference: str) -> str:
    return reference.partition("/")[0]


def mentioned(on_host: str, text: str) -> list[str]:
    words = re.split(r"[\s=,\"']+", text)
    return sorted({word for word in words if word.startswith(f"{on_host}/") and _REFERENCE.fullmatch(word)})


def _parsed(text: str, option: str) -> re.Match[str]:
    found = _REFERENCE.fullmatch(text)
    if not found:
        raise InvalidArguments(f"{option} must be a reference such as docker.io/library/redis:8, and {text!r} is not.")
    return found
