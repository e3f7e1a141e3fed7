"""Parse and compare k3s tokens: plain passwords, secure tokens (`K10...`) and bootstrap tokens."""

from __future__ import annotations

import hashlib
import re

_SECURE_TOKEN = re.compile(r"K10([0-9a-f]{64})::(?:[^:]*:)?(.*)", re.DOTALL)


def password_of(token: str) -> str:
    """Return the password in a secure token, or any other token as it is."""
    found = _SECURE_TOKEN.fullmatch(token)
    return found[2] if found else token


def ca_hash(token: str) -> str | None:
    """Return a secure token's hash of the cluster's CA, which identifies the cluster, or None for other tokens."""
    found = _SECURE_TOKEN.fullmatch(token)
    return found[1] if found else None


def hash_of(token: str) -> str:
    """Return the short hash under which a datastore keeps the bootstrap data that this token encrypts."""
    return hashlib.sha256(password_of(token).encode()).hexdigest()[:12]


def is_bootstrap_token(token: str) -> bool:
    """Return whether the token, or the password in it, is a kubeadm-style bootstrap token."""
    return bool(re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", password_of(token)))


def is_plain_password(token: str) -> bool:
    """Return whether the token is neither a secure (`K10...`) token nor a bootstrap token."""
    return not (token.startswith("K10") or is_bootstrap_token(token))


def same_ca(first: str, second: str) -> bool:
    """Return whether two tokens may belong to the same CA. A plain password names no CA, and so fits any."""
    return len({ca_hash(first), ca_hash(second)} - {None}) < 2


def tokens_match(first: str, second: str) -> bool:
    """Return whether two tokens have the same password and do not name different CAs."""
    return password_of(first) == password_of(second) and same_ca(first, second)
