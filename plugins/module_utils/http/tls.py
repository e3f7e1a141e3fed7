"""The TLS context of every connection."""

from __future__ import annotations

import ssl
import warnings
from pathlib import Path

from ..errors import Failure
from ..libraries import urllib3
from ..text import is_path

# Python 3.9 has no name for it.
_X509_V_FLAG_PARTIAL_CHAIN = 0x80000


def tls_context(ca: bytes | None, verify: bool = True) -> ssl.SSLContext:
    """A context that trusts `ca`, or else the system's CAs."""
    # Not the libraries' default: from Python 3.13 its strict mode rejects the CAs of many long-lived clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # urllib3 1 does not tell the context an IP address, but checks every name itself if the context does not.
    context.check_hostname = verify and not urllib3.__version__.startswith("1.")  # type: ignore[attr-defined]
    # As for kubectl, what is trusted may be an intermediate CA or the server's own certificate.
    context.verify_flags |= _X509_V_FLAG_PARTIAL_CHAIN
    if not verify:
        context.verify_mode = ssl.CERT_NONE
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
    elif ca:
        try:
            context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise Failure("InvalidCredentials", "The CA certificate is not a certificate in PEM format.") from None
    else:
        context.load_default_certs()
    return context


def read_credentials(path: str | Path, role: str) -> bytes:
    """The content of a certificate, key or token file."""
    if "-----BEGIN" in str(path) or not is_path(str(path)):
        raise Failure("InvalidCredentials", f"The {role} must be the path of a file, not the PEM text itself.")
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise Failure("InvalidCredentials", f"Cannot read the {role} {path}: {error.strerror}.") from None
