"""NetBird's nameserver groups."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from ..errors import InvalidArguments
from ..kube.objects import Object
from .account import GROUPS, NAMESERVERS, NetBirdAccount, ids_of
from .addresses import normalized_domain, normalized_ip
from .policy_rules import MAX_PORT
from .reconciler import Reconciler, ResourceSpec, given_options, refuse_empty

FLAGS = ("enabled", "primary", "search_domains_enabled")
MAX_NAME_LENGTH = 40
MAX_NAMESERVERS = 3


def fields_of(group: Object) -> Object:
    """Return the nameserver group's settable fields, normalised for comparing."""
    return {
        "name": group["name"],
        "description": group.get("description") or "",
        **{name: bool(group.get(name)) for name in FLAGS},
        "nameservers": _server_addresses(group.get("nameservers") or []),
        "groups": ids_of(group.get("groups")),
        "domains": sorted({_stored_domain(name) for name in group.get("domains") or []}),
    }


def _server_addresses(servers: Iterable[Object]) -> list[str]:
    """Return each distinct server as "address:port". The order is kept, because peers try the servers in order."""
    return list(dict.fromkeys(map(_with_port, servers)))


def _with_port(server: Object) -> str:
    address = normalized_ip(server["ip"])
    return f"{f'[{address}]' if ':' in address else address}:{server.get('port') or 0}"


def _stored_domain(name: str) -> str:
    with contextlib.suppress(InvalidArguments):
        return normalized_domain(name.removesuffix("."))
    return name


def _server(text: str) -> Object:
    found = re.fullmatch(r"\[(.*)\](?::([0-9]{1,5}))?|([^:]*):([0-9]{1,5})", text)
    address, port = (found[1] or found[3] or "", int(found[2] or found[4] or 53)) if found else (text, 53)
    if not 1 <= port <= MAX_PORT:
        raise InvalidArguments(f"The port of the nameserver {text} must be from 1 to {MAX_PORT}.")
    return {"ip": normalized_ip(address), "ns_type": "udp", "port": port}


def _servers(fields: Object) -> list[Object]:
    servers = [address.rpartition(":") for address in fields["nameservers"]]
    return [{**_server(address), "port": int(port)} for address, _colon, port in servers]


def _predicted(fields: Object, _account: NetBirdAccount) -> Object:
    return _body(fields, {})


def _with_names(fields: Object, account: NetBirdAccount) -> Object:
    return {**fields, "groups": account.names(GROUPS, fields["groups"])}


def _body(fields: Object, stored: Object) -> Object:
    return {**stored, **fields, "nameservers": _servers(fields)}


NAMESERVER = ResourceSpec(NAMESERVERS, itemgetter("name"), fields_of, _body, _predicted, _with_names)


def as_result(group: Object) -> Object:
    """Return the nameserver group for a task's result, with no list null."""
    return {**group, **{key: group.get(key) or [] for key in ("nameservers", "groups", "domains")}}


def ensure(reconciler: Reconciler, options: dict[str, Any]) -> Object:
    """Create or update a nameserver group to match the task's options, and return it."""
    refuse_empty(options, "nameservers", "groups")
    stored = reconciler.account.find(NAMESERVERS, options["name"])
    before = fields_of(stored or {"name": options["name"], "enabled": True})
    # Being primary and having domains exclude each other, so each replaces the other.
    replaced: Object = {"primary": False} if options["domains"] else {}
    replaced |= {"domains": [], "search_domains_enabled": False} if options["primary"] else {}
    fields = {**before, **replaced, **given_options(options, ("description", *FLAGS))}
    if options["groups"]:
        fields["groups"] = reconciler.account.ids(GROUPS, options["groups"])
    if options["domains"] is not None:
        fields["domains"] = sorted({normalized_domain(name.removesuffix(".")) for name in options["domains"]})
    if options["nameservers"]:
        fields["nameservers"] = _server_addresses(map(_server, options["nameservers"]))
    if not stored or fields != before:
        _check(fields)
    return reconciler.put(NAMESERVER, stored, fields)


def _check(fields: Object) -> None:
    needs = {
        f"a name of at most {MAX_NAME_LENGTH} characters": len(fields["name"]) <= MAX_NAME_LENGTH,
        f"1 to {MAX_NAMESERVERS} nameservers": 1 <= len(fields["nameservers"]) <= MAX_NAMESERVERS,
        "groups": fields["groups"],
        "either primary: true or domains": fields["primary"] != bool(fields["domains"]),
        "domains for search_domains_enabled": fields["domains"] or not fields["search_domains_enabled"],
        "domains without *, since each covers its subdomains": "*" not in "".join(fields["domains"]),
    }
    if missing := [need for need, is_met in needs.items() if not is_met]:
        raise InvalidArguments(f"The nameserver group {fields['name']} needs {', and '.join(missing)}.")
