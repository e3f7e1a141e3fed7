"""Validate IP addresses, ranges and domains, and spell them as NetBird does."""

from __future__ import annotations

import contextlib
import ipaddress
import re

from ..errors import InvalidArguments

_RANGE = re.compile(r"[0-9a-fA-F:.]+/(0|[1-9][0-9]{0,2})")
_LABEL = r"(?:xn--)?[a-z0-9](?:[a-z0-9_-]{0,61}[a-z0-9])?"
_LEADING_LABEL = r"(?:xn--)?[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9])?"
_DOMAIN = re.compile(rf"(?:\*\.)?(?:{_LEADING_LABEL}\.)*{_LABEL}")


def normalized_network(text: str) -> str:
    """Return the CIDR range with its host bits cleared. Raise InvalidArguments if the text is no range."""
    if _RANGE.fullmatch(text):
        with contextlib.suppress(ValueError):
            return str(ipaddress.ip_network(text, strict=False))
    raise InvalidArguments(f"network must be a range such as 10.0.0.0/24, or 10.0.0.5/32 for one host, not {text!r}.")


def normalized_domain(name: str) -> str:
    """Return the domain as the server spells it in a route: with its punycode labels decoded."""
    labels = ascii_domain(name).split(".")
    with contextlib.suppress(UnicodeError):
        return ".".join(label[4:].encode().decode("punycode") if label[:4] == "xn--" else label for label in labels)
    raise _not_a_domain(name)


def ascii_domain(name: str) -> str:
    """Return the domain in lower-case punycode. Raise InvalidArguments if it is no valid domain.

    Python's `idna` codec is not used, because it maps some characters to others and the server does not.
    """
    labels = [label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in name.split(".")]
    if not _DOMAIN.fullmatch(encoded := ".".join(labels).lower()):
        raise _not_a_domain(name)
    return encoded


def _not_a_domain(name: str) -> InvalidArguments:
    return InvalidArguments(f"{name!r} is not a domain such as db.example.com or *.example.com, with no final dot.")


def normalized_ip(text: str) -> str:
    """Return the IP address in its canonical form. Raise InvalidArguments if it is invalid or has an IPv6 zone."""
    if "%" not in text:
        with contextlib.suppress(ValueError):
            return str(ipaddress.ip_address(text))
    raise InvalidArguments(f"{text!r} is not an IP address.")


def resource_address(text: str) -> tuple[str, str]:
    """Return a network resource's normalised address and its type: host, subnet or domain.

    A range keeps its host bits, as it does on the server.
    """
    with contextlib.suppress(ValueError, InvalidArguments):
        if _RANGE.fullmatch(text) or re.fullmatch(r"[0-9.]+|[0-9a-fA-F.]*:[0-9a-fA-F:.]*", text):
            address = ipaddress.ip_interface(text)
            return str(address), "host" if address.network.prefixlen in (32, 128) else "subnet"
        return normalized_domain(text), "domain"
    raise InvalidArguments(f"address must be like 10.0.0.5, 10.0.0.0/24 or *.example.com, not {text!r}.")
