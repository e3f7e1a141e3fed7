"""What the role netbird_expose does, in the order that lets the next run finish an interrupted one.

Groups and setup keys have no field for a mark, so every object's name has a hash of where the routers run.
"""

from __future__ import annotations

import hashlib
import re
from typing import Any

from ..cluster.session import Session
from ..errors import ApiError, Failure
from ..kube.objects import NAMESPACE, Object, Ref
from ..text import some
from ..write.report import Report
from . import groups, policies, setup_keys
from .account import GROUPS, POLICIES, ids_of
from .check_mode import CheckMode
from .links import holders
from .networks import Network
from .reconciler import PENDING_ID, Reconciler
from .routing_peers import RoutingPeers
from .services import ExposedService, read_services

_DESCRIPTION = "Managed by the Ansible role windlass.cluster.netbird_expose."


class Exposure:
    def __init__(self, session: Session, reconciler: Reconciler, params: dict[str, Any], report: Report) -> None:
        self._session = session
        self._reconciler = reconciler
        self._account = reconciler.account
        self._params = params
        self._peers = RoutingPeers(session, params, report)
        place = f"{params['cluster_id'] or self._cluster_id()}/{self._peers.deployment.namespace}"
        self._name = f"{params['name']}-{hashlib.sha256(place.encode()).hexdigest()[:8]}"
        self._network = Network(reconciler, self._name, session.warn)

    def ensure(self, check_mode: CheckMode) -> Object:
        params = self._params
        services = read_services(self._session.client, params["services"], params["namespace"], params["groups"])
        for service in services:
            check_mode.assume(GROUPS, service.groups)
            self._account.ids(GROUPS, service.groups)
        self._peers.check_ownership()
        self._withdraw_all_but(services)
        group = self._account.find(GROUPS, self._name) or groups.put(self._reconciler, None, self._name, {}, "exact")
        self._run_routers(group)
        self._grant(services, group)
        self._reconciler.lock.close()
        routers = [] if self._session.check_mode else self._peers.wait(self._account, group)
        return {"network": self._name, "routers": routers, "services": [service.shown() for service in services]}

    def remove(self) -> None:
        self._withdraw_all_but([])
        group = self._account.find(GROUPS, self._name)
        for router in self._network.routers:
            if group and ids_of(router.get("peer_groups")) == [group["id"]]:
                self._network.remove_router(router)
        if self._network.resources or self._network.routers:
            self._session.warn(f"The network {self._name} stays, as someone has added resources or routers to it.")
        else:
            self._network.remove()
        self._peers.remove()
        for key in setup_keys.named(self._account, self._name):
            self._reconciler.delete(setup_keys.SETUP_KEY, key)
        if group:
            groups.remove(self._reconciler, group)

    def _cluster_id(self) -> str:
        try:
            return str(self._session.client.get_existing(Ref(NAMESPACE, None, "kube-system"))["metadata"]["uid"])
        except ApiError as error:
            error.msg += " Its UID tells this cluster from others. Or set netbird_expose_cluster_id."
            raise

    def _resource_name(self, service: ExposedService) -> str:
        return f"{service.name} ({self._name})"

    def _policy_name(self, service: ExposedService, protocol: str) -> str:
        return f"{service.name} {protocol} ({self._name})"

    def _is_ours(self, obj: Object) -> bool:
        return bool(re.fullmatch(rf"[-a-z0-9]+\.[-a-z0-9]+( tcp| udp)? \({re.escape(self._name)}\)", obj["name"]))

    def _withdraw_all_but(self, services: list[ExposedService]) -> None:
        """First, so that no later failure leaves open what was taken off the list."""
        wanted = {self._policy_name(service, protocol) for service in services for protocol in service.ports}
        wanted |= {self._resource_name(service) for service in services}
        for policy in self._account.all(POLICIES):
            if self._is_ours(policy) and policy["name"] not in wanted:
                self._reconciler.delete(policies.POLICY, policy)
        for resource in self._network.resources:
            if self._is_ours(resource) and resource["name"] not in wanted:
                self._network.remove_resource(resource)

    def _run_routers(self, group: Object) -> None:
        """An old key goes only when the Secret has the new one."""
        earlier, value = setup_keys.named(self._account, self._name), self._peers.stored_key()
        key = next(
            (key for key in earlier if setup_keys.is_valid(key) and key["key"] == setup_keys.masked(value)), None
        )
        wanted = {"name": self._name, "type": "reusable", "ephemeral": True, "auto_groups": [group["id"]]}
        if key:
            self._reconciler.put(setup_keys.SETUP_KEY, key, setup_keys.fields_of({**key, "auto_groups": [group["id"]]}))
        else:
            key = setup_keys.create(self._reconciler, setup_keys.fields_of(wanted), expires_in=0)
            value = key.get("key", PENDING_ID)
        try:
            self._peers.deploy(value, self._params["management_url"] or self._account.client.transport.server)
        except Failure:
            if self._peers.stored_key() != value and not self._session.check_mode:
                self._reconciler.delete(setup_keys.SETUP_KEY, key)
            raise
        for old in earlier:
            if old["id"] != key["id"]:
                self._reconciler.delete(setup_keys.SETUP_KEY, old)

    def _grant(self, services: list[ExposedService], group: Object) -> None:
        common = {"description": _DESCRIPTION, "enabled": True}
        resources = [
            # In no group, since a policy to that group would reach it too.
            {**common, "name": self._resource_name(service), "address": service.address, "groups": []}
            for service in services
        ]
        router = {"peer_groups": [group["id"]], "masquerade": True, "enabled": True}
        network = self._network.ensure({"description": _DESCRIPTION, "resources": resources, "routers": [router]})
        by_name = {resource["name"]: resource for resource in network["resources"]}
        for service in services:
            resource = by_name[self._resource_name(service)]
            for protocol, ports in service.ports.items():
                rule = {
                    "enabled": True,
                    "action": "accept",
                    "bidirectional": False,
                    "sources": service.groups,
                    "destination_resource": resource,
                    "protocol": protocol,
                    "ports": list(map(str, ports)),
                }
                policies.ensure(
                    self._reconciler, {**common, "name": self._policy_name(service, protocol), "rules": [rule]}
                )
            others = [
                holder
                for identifier, holder in holders(self._account, POLICIES, resource)
                if not self._is_ours(self._account.require(POLICIES, identifier))
            ]
            if others:
                self._session.warn(f"{service.ref} is also named by {some(others)}, which this role did not make.")
