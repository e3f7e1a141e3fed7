"""NetBird's groups: their fields, and how their members change."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from .account import GROUPS, PEERS, RESOURCES, NetBirdAccount
from .reconciler import PENDING_ID, Reconciler, ResourceSpec

ALL = "All"
MODES: dict[str, Callable[[set[Any], set[Any]], set[Any]]] = {
    "exact": lambda _stored, given: given,
    "add": set.union,
    "remove": set.difference,
}


def fields_of(group: Object) -> Object:
    """Return the group's settable fields: its name, its peers' ids, and the id and type of each resource."""
    return {
        "name": group["name"],
        "peers": sorted({peer["id"] for peer in group.get("peers") or []}),
        "resources": sorted({(resource["id"], resource["type"]) for resource in group.get("resources") or []}),
    }


def members(account: NetBirdAccount, peers: list[str] | None, resources: list[Any] | None) -> dict[str, set[Any]]:
    """Return the task's `peers` and `resources` as sets, in the form of a group's fields. None is left out."""
    given: dict[str, set[Any]] = {}
    if peers is not None:
        given["peers"] = set(account.ids(PEERS, peers))
    if resources is not None:
        given["resources"] = {_resource(account, item) for item in resources}
    return given


def put(reconciler: Reconciler, stored: Object | None, name: str, given: dict[str, set[Any]], mode: str) -> Object:
    """Create, rename or update a group, and return it. `mode`, a key of MODES, says how to apply the members."""
    before = fields_of(stored or {"name": name})
    # A group keeps the type that a resource had when it joined, so only the id says whether it is a member.
    types = dict(given.get("resources", ()))
    held = {
        **before,
        "resources": [(identifier, types.get(identifier, kind)) for identifier, kind in before["resources"]],
    }
    fields = {**before, "name": name, **{key: sorted(MODES[mode](set(held[key]), given[key])) for key in given}}
    if fields != before:
        refuse_all_group(before["name"], "changed")
    # The server checks names only when it creates a group.
    if name != before["name"] and any(group["name"] == name for group in reconciler.account.all(GROUPS)):
        raise Failure("Conflict", f"Cannot rename group {before['name']}: NetBird has a group {name} already.")
    return reconciler.put(GROUP, stored, fields)


def remove(reconciler: Reconciler, stored: Object) -> None:
    """Delete the group, unless it is NetBird's own group All."""
    refuse_all_group(stored["name"], "deleted")
    reconciler.delete(GROUP, stored)


def refuse_all_group(name: str, verb: str) -> None:
    """Raise InvalidArguments if the name is All. `verb` completes "cannot be ..."."""
    if name == ALL:
        raise InvalidArguments(f"The group {ALL} is NetBird's own and cannot be {verb}.")


def as_result(group: Object) -> Object:
    """Return the group for a task's result, with its peers sorted and no list null."""
    peers = sorted(group.get("peers") or [], key=lambda peer: (peer["name"], peer["id"]))
    return {**group, "peers": peers, "resources": group.get("resources") or []}


def _resource(account: NetBirdAccount, item: Any) -> tuple[str, str]:
    if isinstance(item, (str, int)):
        item = account.require(RESOURCES, str(item))
    elif not (isinstance(item, dict) and set(item) == {"id", "type"} and all(item.values())):
        raise InvalidArguments(f"Each of resources must be a name, an id, or an id with a type, not {item!r}.")
    return str(item["id"]), str(item.get("type", PENDING_ID))


def _body(fields: Object, _stored: Object) -> Object:
    return {**fields, "resources": [{"id": identifier, "type": kind} for identifier, kind in fields["resources"]]}


def _predicted(fields: Object, account: NetBirdAccount) -> Object:
    peers = account.summaries(PEERS, fields["peers"])
    return {**_body(fields, {}), "peers": peers, "peers_count": len(peers), "resources_count": len(fields["resources"])}


def _with_names(fields: Object, account: NetBirdAccount) -> Object:
    resources = sorted(f"{account.name(RESOURCES, identifier)} ({kind})" for identifier, kind in fields["resources"])
    return {**fields, "peers": account.names(PEERS, fields["peers"]), "resources": resources}


GROUP = ResourceSpec(GROUPS, itemgetter("name"), fields_of, _body, _predicted, _with_names)
