"""The TLS context that requests and exec streams share."""

from __future__ import annotations

import ssl
import tempfile

from ..errors import Failure
from ..libraries import urllib3


def context_for(
    authority: bytes | None, verify: bool = True, certificate: bytes | None = None, key: bytes | None = None
) -> ssl.SSLContext:
    # Not create_default_context(): from Python 3.13 its strict mode rejects the CAs of many long-lived clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # urllib3 1 does not tell the context an IP address, but checks every name itself if the context does not.
    context.check_hostname = verify and not urllib3.__version__.startswith("1.")  # type: ignore[attr-defined]
    if not verify:
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise Failure("InvalidCredentials", "The CA certificate is not a certificate in PEM format.") from None
    else:
        context.load_default_certs()

    if certificate:
        # The ssl module reads keys only from files. This one is gone before any request is made.
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(certificate + b"\n" + (key or b""))
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise Failure(
                    "InvalidCredentials", "The client certificate and key are not a matching, unencrypted PEM pair."
                ) from None
    return context
