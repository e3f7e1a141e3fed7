"""The forms of a k3s token."""

from __future__ import annotations

import hashlib
import re

_SECURE_TOKEN = re.compile(r"K10([0-9a-f]{64})::(?:[^:]*:)?(.*)", re.DOTALL)


def password_of(token: str) -> str:
    found = _SECURE_TOKEN.fullmatch(token)
    return found[2] if found else token


def ca_hash(token: str) -> str | None:
    """The hash of the cluster's CA, which tells one cluster from another."""
    found = _SECURE_TOKEN.fullmatch(token)
    return found[1] if found else None


def hash_of(token: str) -> str:
    """The name under which a datastore keeps what this token encrypts."""
    return hashlib.sha256(password_of(token).encode()).hexdigest()[:12]


def is_bootstrap_token(token: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", password_of(token)))


def is_plain_password(token: str) -> bool:
    return not (token.startswith("K10") or is_bootstrap_token(token))


def same_ca(first: str, second: str) -> bool:
    """A plain password names no CA, and so fits any."""
    return len({ca_hash(first), ca_hash(second)} - {None}) < 2


def tokens_match(first: str, second: str) -> bool:
    return password_of(first) == password_of(second) and same_ca(first, second)
