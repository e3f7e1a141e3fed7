"""Find the *holders* of a NetBird object: the objects that refer to it, and so block its deletion."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..errors import ApiError
from ..kube.objects import Object
from .account import (
    NAMESERVERS,
    NETWORKS,
    POLICIES,
    RESOURCES,
    ROUTERS,
    ROUTES,
    SETUP_KEYS,
    ZONES,
    Collection,
    NetBirdAccount,
)


def holders_of_group(account: NetBirdAccount, group: Object) -> Iterator[tuple[str, str]]:
    """Yield the id and a description of each object that refers to the group, as far as the token may read them."""
    for resource in group.get("resources") or []:
        yield resource["id"], f"network resource: {account.name(RESOURCES, resource['id'])}"
    for collection in (ROUTES, NAMESERVERS, POLICIES, SETUP_KEYS, ROUTERS):
        with contextlib.suppress(ApiError):
            yield from holders(account, collection, group)
    yield from unnoticed_holders_of_group(account, group)


def unnoticed_holders_of_group(account: NetBirdAccount, group: Object) -> Iterator[tuple[str, str]]:
    """Yield the id and a description of each DNS zone that refers to the group.

    The server does not check these references. It lets the group be deleted, and then refuses every change to the zone.
    """
    with contextlib.suppress(ApiError):
        yield from holders(account, ZONES, group)


def holders(account: NetBirdAccount, collection: Collection, held: Object) -> Iterator[tuple[str, str]]:
    """Yield the id and a description of each object of the collection that refers to `held`."""
    for obj in account.all(collection):
        if held["id"] in references(obj):
            if collection == ROUTERS:
                names = [found["name"] for found in account.all(NETWORKS) if obj["id"] in (found["routers"] or [])]
                yield obj["id"], f"a router of network: {', '.join(names)}"
            else:
                yield obj["id"], f"{collection.noun}: {obj.get('network_id') or obj.get('name') or obj['id']}"


def references(value: Any) -> set[str]:
    """Return every string in an object that may be the id of another object."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("name", "description", "network_id")]
    if isinstance(value, list):
        return {found for item in value for found in references(item)}
    return {value} if isinstance(value, str) else set()
