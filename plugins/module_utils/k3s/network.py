"""Read a host's addresses and default routes, and remove leftover virtual IPs."""

from __future__ import annotations

import contextlib
import ipaddress
import re
import socket
import struct
from collections.abc import Iterator

from . import system

_CONTAINER_INTERFACES = re.compile(r"lo$|cni|flannel|docker|podman|virbr|br-|veth|kube-|cilium|cali|tunl")
_IPV6_ADDRESSES = "/proc/net/if_inet6"
# From rtnetlink(7). Only netlink lists all of an interface's addresses, and a host may lack `ip`.
_NEW_ADDRESS, _GET_ADDRESS, _DUMP_REQUEST = 20, 22, 0x301
_PEER, _LOCAL, _TEMPORARY, _DEPRECATED, _GLOBAL_SCOPE = 1, 2, 0x01, 0x20, 0
_MESSAGE, _ADDRESS, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=BBBBI"), struct.Struct("=HH")


def interfaces() -> dict[str, list[str]]:
    """Return each interface's global addresses, such as 10.0.0.5/24, without temporary IPv6 ones.

    IPv4 addresses come first, starting with the primary one.
    """
    names = dict(socket.if_nameindex())
    found: dict[str, list[str]] = {name: [] for name in names.values()}
    for body in _address_messages():
        family, length, flags, scope, index = _ADDRESS.unpack_from(body)
        attributes = dict(_netlink_records(body[_ADDRESS.size :], _ATTRIBUTE))
        if scope == _GLOBAL_SCOPE and index in names and not (family == socket.AF_INET6 and flags & _TEMPORARY):
            found[names[index]].append(f"{ipaddress.ip_address(attributes.get(_LOCAL) or attributes[_PEER])}/{length}")
    return found


def _address_messages() -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        size = _MESSAGE.size + _ADDRESS.size
        kernel.send(_MESSAGE.pack(size, _GET_ADDRESS, _DUMP_REQUEST, 1, 0).ljust(size, b"\0"))
        while True:
            for kind, body in _netlink_records(kernel.recv(2**16), _MESSAGE):
                if kind != _NEW_ADDRESS:
                    return
                yield body


def _netlink_records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    while data:
        size, kind = header.unpack_from(data)[:2]
        yield kind, data[header.size : size]
        data = data[(size + 3) & ~3 :]


def default_interfaces() -> list[str]:
    """Return the interfaces of the default routes, IPv4 before IPv6 and the preferred one first."""
    four = [line.split() for line in system.read_text("/proc/net/route").splitlines()[1:]]
    six = [line.split() for line in system.read_text("/proc/net/ipv6_route").splitlines()]
    routes = [(4, int(route[6]), route[0]) for route in four if route[1] == route[7] == "00000000"]
    # The kernel lists an unreachable default route on loopback.
    routes += [(6, int(route[5], 16), route[9]) for route in six if route[1] == "00" and route[9] != "lo"]
    return [name for _version, _metric, name in sorted(routes)]


def default_addresses(found: dict[str, list[str]]) -> list[str]:
    """Return one address per IP version: that of the default route's interface, or else of the first that has one.

    `found` is the result of `interfaces`.
    """
    links = [*default_interfaces(), *(name for name in found if not _CONTAINER_INTERFACES.match(name))]
    four = [item.partition("/")[0] for link in links for item in found.get(link, []) if ":" not in item]
    six = [
        str(ipaddress.IPv6Address(int(digits, 16)))
        for digits, _index, _length, scope, flags, link in map(
            str.split, system.read_text(_IPV6_ADDRESSES).splitlines()
        )
        # kube-vip marks its address as deprecated, so that the host does not send from it.
        if scope == "00" and link in links and not int(flags, 16) & (_TEMPORARY | _DEPRECATED)
    ]
    return [*four[:1], *six[:1]]


def drop_virtual_ips(names: list[str], announced: list[str], path: str) -> None:
    """Remove the virtual IPs that kube-vip leaves behind when it is killed.

    `announced` are the addresses that kube-vip was seen to announce. The other `names` may be the host's own, so they
    are removed only if they are a /32 or /128. `path` is the PATH in which to find `ip`.
    """
    likely, certain = _resolved(names), _resolved(announced)
    for link, items in interfaces().items():
        addresses = list(map(ipaddress.ip_interface, items))
        for position, address in enumerate(addresses):
            # The kernel lists a link's oldest IPv4 address first, but its newest IPv6 address.
            older = addresses[:position] if address.version == 4 else addresses[position + 1 :]
            is_extra = link == "lo" or any(other.version == address.version for other in older)
            is_virtual = str(address.ip) in (likely | certain if address.network.num_addresses == 1 else certain)
            if is_extra and is_virtual:
                system.run("ip", "address", "delete", str(address), "dev", link, path=path)


def _resolved(names: list[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        with contextlib.suppress(OSError, UnicodeError):
            found.update(str(entry[4][0]) for entry in socket.getaddrinfo(name, None))
    return found
