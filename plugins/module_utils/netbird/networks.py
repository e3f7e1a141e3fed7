"""NetBird's networks, with their resources and routers."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from ..errors import ApiError, Failure, InvalidArguments
from ..kube.objects import Object
from ..steps import independent_steps
from ..text import join_some
from . import clashes
from .account import GROUPS, NETWORKS, PEERS, POLICIES, RESOURCES, ROUTERS, NetBirdAccount, ids_of
from .addresses import resource_address
from .links import holders
from .reconciler import (
    PENDING_ID,
    PartStep,
    Reconciler,
    ResourceSpec,
    as_given,
    given_options,
    merged_over_stored,
    refuse_empty,
)
from .routes import MAX_METRIC, check_metric

_NEW_RESOURCE: Object = {"name": "", "description": "", "address": "", "enabled": True, "groups": []}
_NEW_ROUTER: Object = {"peer": "", "peer_groups": [], "metric": MAX_METRIC, "masquerade": True, "enabled": True}


def _network_fields(network: Object) -> Object:
    return {"name": network["name"], "description": network.get("description") or ""}


def _resource_fields(resource: Object) -> Object:
    address = resource["address"]
    with contextlib.suppress(InvalidArguments):
        address = resource_address(address)[0]
    own = {"address": address, "enabled": bool(resource.get("enabled")), "groups": ids_of(resource.get("groups"))}
    return {**_network_fields(resource), **own}


def _router_fields(router: Object) -> Object:
    return {
        "peer": router.get("peer") or "",
        "peer_groups": ids_of(router.get("peer_groups")),
        "metric": router.get("metric") or 0,
        **{name: bool(router.get(name)) for name in ("masquerade", "enabled")},
    }


def _predicted_resource(fields: Object, account: NetBirdAccount) -> Object:
    kind = {}
    with contextlib.suppress(InvalidArguments):
        kind["type"] = resource_address(fields["address"])[1]
    return {**fields, **kind, "groups": account.summaries(GROUPS, fields["groups"])}


def _resource_with_names(fields: Object, account: NetBirdAccount) -> Object:
    return {**fields, "groups": account.names(GROUPS, fields["groups"])}


def _router_with_names(fields: Object, account: NetBirdAccount) -> Object:
    peer = fields["peer"] and account.name(PEERS, fields["peer"])
    return {**fields, "peer": peer, "peer_groups": account.names(GROUPS, fields["peer_groups"])}


def _routed_by(router: Object) -> list[str]:
    return [router["peer"]] if router.get("peer") else ids_of(router.get("peer_groups"))


NETWORK = ResourceSpec(NETWORKS, itemgetter("name"), _network_fields, merged_over_stored, as_given, as_given)


def as_result(network: Object, account: NetBirdAccount) -> Object:
    """Return the network for a task's result, with its resources and routers in place of their ids and no list null."""
    resources = sorted(account.all(RESOURCES.within(network)), key=itemgetter("name"))
    return {
        **network,
        "resources": [{**resource, "groups": resource.get("groups") or []} for resource in resources],
        "routers": [{**router, **_router_fields(router)} for router in account.all(ROUTERS.within(network))],
        "policies": ids_of(network.get("policies")),
    }


class Network:
    """A NetBird network with its resources and routers. `stored` is None until the network exists."""

    def __init__(self, reconciler: Reconciler, name_or_id: str, warn: Callable[[str], None]) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._warn = warn
        self.stored = self._account.find(NETWORKS, name_or_id)
        self._name = self.stored["name"] if self.stored else name_or_id

    @property
    def resources(self) -> list[Object]:
        """The network's resources, or [] if it does not exist."""
        return self._account.all(RESOURCES.within(self.stored)) if self.stored else []

    @property
    def routers(self) -> list[Object]:
        """The network's routers, or [] if it does not exist."""
        return self._account.all(ROUTERS.within(self.stored)) if self.stored else []

    def ensure(self, options: dict[str, Any]) -> Object:
        """Create or update the network, its resources and its routers, and return it for a task's result.

        The options are checked before any write, and the access that they take away is closed first.
        """
        resources = [self._plan_resource(item) for item in options.get("resources") or []]
        routers = [self._plan_router(item) for item in options.get("routers") or []]
        _refuse_repeats("resources", [fields["name"] for _stored, fields in resources if fields], resources)
        _refuse_repeats("routers", [self._router_label(fields) for _stored, fields in routers if fields], routers)
        for key, plan, existing in (("resources", resources, self.resources), ("routers", routers, self.routers)):
            if options.get("exclusive") and options.get(key) is not None:
                listed = {stored["id"] for stored, _fields in plan if stored}
                plan += [(obj, None) for obj in existing if obj["id"] not in listed]
        # If the task starts a router, it may be a replacement, so the others stop only after it has started.
        stopping = [] if _starts_a_router(routers) else [step for step in routers if _stops_router(*step)]
        routers = [step for step in routers if step not in stopping]
        self._close(resources, stopping)
        self._refuse_clashes(resources, routers)
        desired = {**_network_fields(self.stored or {"name": self._name}), **given_options(options, ["description"])}
        self.stored = self._reconciler.put(NETWORK, self.stored, desired)
        if self.stored["id"].endswith(PENDING_ID):
            for collection in (RESOURCES, ROUTERS):
                self._account.assume_empty(collection.within(self.stored))
        with independent_steps() as step:
            with step():
                self._set_routers(routers)
            # A resource that gets a new address loses its old one, even if writing the routers has failed.
            for stored, fields in resources:
                if stored and fields:
                    self.put_resource(self.find_resource(stored["id"]), fields)
        for stored, fields in resources:
            if fields and not stored:
                self.put_resource(None, fields)
        return as_result(self.stored, self._account)

    def remove(self) -> None:
        """Delete the network's resources, then its routers, and then the network.

        Deleting only the network would also delete a resource that is still in use.
        """
        self._close([(resource, None) for resource in self.resources], [])
        for router in self.routers:
            self.remove_router(router)
        if self.stored:
            self._reconciler.delete(NETWORK, self.stored)

    def find_resource(self, name_or_id: str) -> Object | None:
        """Return the network's resource with this name or id, or None."""
        return self._account.find(RESOURCES.within(self.stored), name_or_id) if self.stored else None

    def put_resource(self, stored: Object | None, changes: Object) -> Object:
        """Create a resource, or update `stored`, with the fields in `changes`, and return it."""
        fields = {**(_resource_fields(stored) if stored else _NEW_RESOURCE), **changes}
        return self._reconciler.put(self._resource_spec, stored, fields)

    def remove_resource(self, resource: Object) -> None:
        """Delete a resource, and warn of each policy that still names it."""
        self._reconciler.delete(self._resource_spec, resource)
        with contextlib.suppress(ApiError):
            for _identifier, holder in holders(self._account, POLICIES, resource):
                self._warn(f"The deleted network resource {resource['name']} is still named by {holder}.")

    def remove_router(self, router: Object) -> None:
        """Delete one of the network's routers."""
        self._reconciler.delete(self._router_spec, router)

    @property
    def _resource_spec(self) -> ResourceSpec:
        collection = RESOURCES.within(self.stored or {})
        return ResourceSpec(
            collection,
            itemgetter("name"),
            _resource_fields,
            merged_over_stored,
            _predicted_resource,
            _resource_with_names,
        )

    @property
    def _router_spec(self) -> ResourceSpec:
        collection = ROUTERS.within(self.stored or {})
        return ResourceSpec(
            collection, self._router_label, _router_fields, merged_over_stored, as_given, _router_with_names
        )

    def _router_label(self, router: Object) -> str:
        return f"{' and '.join(_routed_by(_router_with_names(_router_fields(router), self._account)))} in {self._name}"

    def _plan_resource(self, item: dict[str, Any]) -> PartStep:
        refuse_empty(item, "name")
        name = item["name"]
        stored = self.find_resource(name)
        if item.get("state") == "absent":
            return stored, None
        fields = {**_NEW_RESOURCE, **given_options(item, _NEW_RESOURCE)}
        if stored:
            fields = {**_resource_fields(stored), **given_options(item, _NEW_RESOURCE), "name": stored["name"]}
        elif other := self._account.find(RESOURCES, name):
            home = [found["name"] for found in self._account.all(NETWORKS) if other["id"] in ids_of(found["resources"])]
            msg = f"The network {join_some(home)} has a resource {name} already, and names are unique in an account."
            raise Failure("Conflict", f"{msg} Remove it there, or choose another name.")
        elif item.get("address") is None:
            raise InvalidArguments(f"The resource {name} cannot be made without an address.")
        if item.get("address") is not None:
            fields["address"] = resource_address(item["address"])[0]
        if item.get("groups") is not None:
            fields["groups"] = self._account.ids(GROUPS, item["groups"])
        return stored, fields

    def _plan_router(self, item: dict[str, Any]) -> PartStep:
        refuse_empty(item, "peer", "peer_groups")
        desired = given_options(item, _NEW_ROUTER)
        check_metric(desired)
        if not _routed_by(desired):
            raise InvalidArguments("Each of routers needs a peer or peer_groups.")
        if "peer" in desired:
            # A router outlives an ephemeral peer, which can then be named only by its id.
            is_id = any(router.get("peer") == desired["peer"] for router in self.routers)
            peer = {"id": desired["peer"]} if is_id else self._account.find(PEERS, desired["peer"])
            if not peer and item.get("state") == "absent":
                return None, None
            desired["peer"] = (peer or self._account.require(PEERS, desired["peer"]))["id"]
        elif item.get("state") == "absent" and not all(
            self._account.find(GROUPS, name) for name in item["peer_groups"]
        ):
            return None, None
        else:
            desired["peer_groups"] = self._account.ids(GROUPS, desired["peer_groups"])
        matching = [router for router in self.routers if _routed_by(router) == _routed_by(desired)]
        if len(matching) > 1:
            msg = f"NetBird has the router {self._router_label(desired)} {len(matching)} times."
            raise Failure("Ambiguous", f"{msg} Remove the others, or all of them with routers: [] and exclusive: true.")
        stored = matching[0] if matching else None
        fields = {**(_router_fields(stored) if stored else _NEW_ROUTER), **desired}
        return stored, None if item.get("state") == "absent" else fields

    def _refuse_clashes(self, resources: list[PartStep], routers: list[PartStep]) -> None:
        network = self.stored or {"id": PENDING_ID, "name": self._name}
        enables_router = _starts_a_router(routers)
        # A network counts as routing unless all the routers that it lists are disabled.
        network = {**network, "routers": []} if enables_router else network
        changed = [
            {**(fields or {}), "id": (stored or {}).get("id") or (fields or {})["name"], "network": network}
            for stored, fields in resources
            if (stored or fields) and fields != (stored and _resource_fields(stored))
        ]
        if (enables_router and self.resources) or any(resource.get("enabled") for resource in changed):
            clashes.refuse_new_clashes(self._reconciler, {RESOURCES: changed, NETWORKS: [network]})

    def _close(self, plan: list[PartStep], routers: list[PartStep]) -> None:
        """Make only the planned changes that take access away.

        Stop these routers. Remove or disable resources, and take them out of the groups that they leave.
        """
        with independent_steps() as step, step():
            for router in routers:
                with step():
                    self._set_routers([router])
            for stored, fields in plan:
                with step():
                    if stored and not fields:
                        self.remove_resource(stored)
                    elif stored and fields:
                        before = _resource_fields(stored)
                        groups = [group for group in before["groups"] if group in fields["groups"]]
                        self.put_resource(
                            stored, {"enabled": before["enabled"] and fields["enabled"], "groups": groups}
                        )

    def _set_routers(self, plan: list[PartStep]) -> None:
        """Write the planned routers. Deletions come last, so that a replacement exists before the old router goes."""
        for stored, fields in sorted(plan, key=lambda step: step[1] is None):
            if fields:
                self._put_router(stored, fields)
            elif stored:
                self.remove_router(stored)

    def _put_router(self, stored: Object | None, fields: Object) -> None:
        # The server makes every new router enabled.
        stored = stored or self._reconciler.put(self._router_spec, None, {**fields, "enabled": True})
        self._reconciler.put(self._router_spec, stored, fields)


def _starts_a_router(plan: list[PartStep]) -> bool:
    return any(fields and fields["enabled"] and not (stored and stored["enabled"]) for stored, fields in plan)


def _stops_router(stored: Object | None, fields: Object | None) -> bool:
    return bool(stored) and not (fields and fields["enabled"])


def _refuse_repeats(option: str, labels: list[str], plan: list[PartStep]) -> None:
    identifiers = [stored["id"] for stored, _fields in plan if stored]
    for label, count in Counter([*labels, *identifiers]).items():
        if count > 1:
            raise InvalidArguments(f"{option} has {label} {count} times. Keep one of them.")
