"""NetBird's peers. They can be changed and deleted, but only enrolment creates one."""

from __future__ import annotations

from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from .account import GROUPS, PEERS, NetBirdAccount
from .addresses import normalized_ip
from .reconciler import Reconciler, ResourceSpec, as_given, given_options

EXPIRATIONS = ("login_expiration_enabled", "inactivity_expiration_enabled")
FLAGS = ("ssh_enabled", "approval_required", *EXPIRATIONS)
ADDRESSES = ("ip", "ipv6")


def fields_of(peer: Object) -> Object:
    """Return the peer's settable fields, normalised for comparing."""
    addresses = {name: normalized_ip(peer[name]) if peer.get(name) else "" for name in ADDRESSES}
    return {"name": peer["name"], **{name: bool(peer.get(name)) for name in FLAGS}, **addresses}


def _body(fields: Object, stored: Object) -> Object:
    """Return the request body, without `ip`, `ipv6` and `approval_required` where they do not change.

    The server keeps these three if they are left out, and may refuse them even if they are unchanged.
    """
    same = [name for name in (*ADDRESSES, "approval_required") if fields[name] == fields_of(stored)[name]]
    return {name: value for name, value in {**stored, **fields}.items() if name not in same}


PEER = ResourceSpec(PEERS, itemgetter("name"), fields_of, _body, as_given, as_given)


def as_result(peer: Object) -> Object:
    """Return the peer for a task's result, with no list null."""
    return {**peer, **{key: peer.get(key) or [] for key in ("groups", "extra_dns_labels")}}


def find(account: NetBirdAccount, name_or_id: str) -> Object | None:
    """Return the peer with this name or id, or None. Fail with Forbidden if it exists but the token may not read it.

    A token without permission to read peers gets a shortened list and no error. The groups still list every peer.
    """
    peer = account.find(PEERS, name_or_id)
    members = [] if peer else [member for group in account.all(GROUPS) for member in group.get("peers") or []]
    if any(name_or_id in (member["id"], member["name"]) for member in members):
        raise Failure(
            "Forbidden", f"This token may not read the peer {name_or_id}. Use one of a user whose role allows it."
        )
    return peer


def ensure(reconciler: Reconciler, options: dict[str, Any]) -> Object:
    """Update an existing peer to match the task's options, and return it.

    If no peer has `name`, a peer that has `new_name` is taken to be the same one, already renamed.
    """
    account, new_name = reconciler.account, options["new_name"]
    addresses = {name: normalized_ip(value) for name, value in given_options(options, ADDRESSES).items()}
    renamed = find(account, new_name) if new_name else None
    peer = find(account, options["name"]) or renamed or account.require(PEERS, options["name"])
    if renamed and renamed is not peer:
        raise Failure("Conflict", f"Cannot rename peer {peer['name']}: NetBird has a peer {new_name} already.")
    fields = {**fields_of(peer), **given_options(options, FLAGS), "name": new_name or peer["name"]}
    if not peer.get("user_id") and any(fields[name] != fields_of(peer)[name] for name in EXPIRATIONS):
        raise InvalidArguments(f"Peer {peer['name']} enrolled with a setup key, so it has no login that could expire.")
    for name, address in addresses.items():
        if (":" in address) != (name == "ipv6"):
            raise InvalidArguments(f"ip takes an IPv4 address and ipv6 an IPv6 one, and {name} is {address}.")
        for other in account.all(PEERS):
            if other is not peer and fields_of(other)[name] == address:
                raise Failure("Conflict", f"The peer {other['name']} has the address {address} already.")
    peer = reconciler.put(PEER, peer, fields)
    # Each address gets its own request, because the server keeps a new address even when it refuses the rest.
    for name, address in addresses.items():
        peer = reconciler.put(PEER, peer, {**fields_of(peer), name: address})
    return peer
