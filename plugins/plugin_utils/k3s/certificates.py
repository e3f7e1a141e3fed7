"""Read from a host's certificates when they expire, and the name under which its node registered."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime, timezone

from cryptography import x509

from ...module_utils.k3s.schema import HostFacts

DAY = 86400
RESTART_DAYS = 30
# At its start, k3s renews a certificate that expires within this many days. Newer k3s versions use 120 days.
RENEWED_DAYS = 90


@dataclass(frozen=True)
class Expiry:
    """When a certificate expires, in seconds since 1970, and whether a restart renews it."""

    path: str
    end: float
    # False for a CA, and for a certificate that the last start did not renew, such as that of a disabled component.
    is_renewable: bool
    is_authority: bool

    @property
    def date(self) -> str:
        """The day of expiry in UTC, as YYYY-MM-DD."""
        return f"{datetime.fromtimestamp(self.end, timezone.utc):%Y-%m-%d}"


def expiring(facts: HostFacts) -> list[Expiry]:
    """Return the certificates that have expired or soon will, by the host's own clock, earliest first."""
    found = []
    for path, file in facts["certificates"].items():
        if certificate := _parsed(file["pem"]):
            end, is_authority = _end_of(certificate), "-ca." in os.path.basename(path)
            is_passed_over = facts["running"] and max(file["written"], end - RENEWED_DAYS * DAY) < facts["started"]
            found.append(Expiry(path, end, not (is_authority or is_passed_over), is_authority))
    return sorted((item for item in found if item.end < facts["now"] + RESTART_DAYS * DAY), key=lambda item: item.end)


def node_name(facts: HostFacts) -> str | None:
    """Return the Node name in the kubelet's client certificate, or None if there is no such certificate."""
    files = [file for path, file in facts["certificates"].items() if path.endswith("/agent/client-kubelet.crt")]
    certificate = _parsed(files[0]["pem"]) if files else None
    names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME) if certificate else []
    return next((str(name.value).removeprefix("system:node:") for name in names), None)


def _parsed(pem: str) -> x509.Certificate | None:
    try:
        return x509.load_pem_x509_certificate(pem.encode())
    except ValueError:
        return None


def _end_of(certificate: x509.Certificate) -> float:
    # From version 42 on, cryptography has not_valid_after_utc, and warns about not_valid_after.
    end = getattr(certificate, "not_valid_after_utc", None) or certificate.not_valid_after
    return end.replace(tzinfo=timezone.utc).timestamp()
