"""A `host`, and credentials given as flat options."""

from __future__ import annotations

from dataclasses import replace

from ..connection import Connection, Identity, read_file, with_password, with_token
from ..settings import Settings


def connect(settings: Settings) -> Connection:
    return Connection(str(settings.host), identity(settings))


def identity(settings: Settings) -> Identity:
    found = Identity()
    if settings.api_key:
        found = with_token(settings.api_key)
    elif settings.username and settings.password:
        found = with_password(settings.username, settings.password)
    if settings.client_cert and settings.client_key:
        certificate = read_file(settings.client_cert, "client certificate")
        return replace(found, certificate=certificate, key=read_file(settings.client_key, "client key"))
    return found
