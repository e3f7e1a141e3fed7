"""The forms of a token, and the key in the datastore that it leads to."""

import hashlib
import re

from .world import Fatal

WRONG = "bootstrap data already found and encrypted with different token"


def split(token):
    """The hash of the CA, if the token pins one, and the password."""
    if not token.startswith("K10"):
        return None, token
    found = re.fullmatch(r"K10([0-9a-f]{64})::(?:server|node):(.+)", token)
    if not found:
        raise Fatal("invalid token format")
    return found[1], found[2]


def storage_key(password):
    return f"/bootstrap/{hashlib.sha256(password.encode()).hexdigest()[:12]}"


def server_password(options, folder):
    """The options outrank the file that an earlier start wrote."""
    stored = folder / "token"
    return split(options.one("token") or (stored.read_text().strip() if stored.exists() else ""))[1]
