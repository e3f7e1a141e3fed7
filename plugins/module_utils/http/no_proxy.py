"""Decide which addresses are reached without the proxy."""

from __future__ import annotations

import contextlib
import ipaddress
from collections.abc import Iterable
from urllib.parse import SplitResult
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]


def bypasses_proxy(url: SplitResult, no_proxy: Iterable[str]) -> bool:
    """Return whether a name, domain or IP range in `no_proxy` covers the URL.

    urllib knows no ranges. Before version 37, `kubernetes` knows no IPv6 ranges, and matches part of a name.
    """
    entries = [entry.strip().removeprefix("*.") for entry in no_proxy]
    for entry in entries:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(str(url.hostname)) in ipaddress.ip_network(entry, strict=False):
                return True
    return bool(proxy_bypass_environment(url.netloc, {"no": ",".join(entries)}))
