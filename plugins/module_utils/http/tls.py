"""The TLS context of every connection."""

from __future__ import annotations

import contextlib
import os
import ssl
import warnings
from collections.abc import Iterator
from pathlib import Path

from ..errors import Failure
from ..libraries import urllib3
from ..parallel import in_background
from ..text import is_path

# The ssl module of Python 3.9 has no constant for this flag.
_X509_V_FLAG_PARTIAL_CHAIN = 0x80000


def tls_context(ca: bytes | None, verify: bool = True) -> ssl.SSLContext:
    """Return a TLS context that trusts `ca`, or else the system's CAs. Without `verify`, it checks nothing."""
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


def load_client_certificate(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Give the context a client certificate and its key, both in PEM format, without writing them to a disk."""
    try:
        with _path_to(certificate) as certificate_path, _path_to(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, password="")
    except FileNotFoundError:
        raise Failure("InvalidCredentials", "A client certificate needs /dev/fd, which this host lacks.") from None
    except OSError:
        msg = "The client certificate and key are not a matching, unencrypted PEM pair."
        raise Failure("InvalidCredentials", msg) from None


@contextlib.contextmanager
def _path_to(content: bytes) -> Iterator[str]:
    """Yield the path of a pipe that has the content, because the ssl module reads keys only from paths."""
    reading, writing = os.pipe()

    def write() -> None:
        with open(writing, "wb") as pipe:
            pipe.write(content)

    with open(reading, "rb"):
        # A long chain of certificates would fill the pipe.
        in_background(write)
        yield f"/dev/fd/{reading}"


def check_is_path(path: str | Path, role: str) -> None:
    """Raise InvalidCredentials if `path` is a certificate, key or token itself, which later messages would show."""
    if "-----BEGIN" in str(path) or not is_path(str(path)):
        raise Failure("InvalidCredentials", f"The {role} must be the path of a file, not the PEM text itself.")


def read_credentials(path: str | Path, role: str) -> bytes:
    """Return the content of a certificate, key or token file. `role` names the file in messages."""
    check_is_path(path, role)
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise Failure("InvalidCredentials", f"Cannot read the {role} {path}: {error.strerror}.") from None
