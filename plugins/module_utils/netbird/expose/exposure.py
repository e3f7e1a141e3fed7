"""The steps of the role netbird_expose, in an order that lets the next run finish an interrupted one.

The role first *closes*, which takes access away, in steps that do not depend on each other or on the cluster. It
*opens*, which grants access, only if all of those steps worked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ...cluster.session import Session
from ...errors import Failure, InvalidArguments, Unavailable
from ...kube.objects import Object
from ...parallel import in_parallel
from ...steps import Step, independent_steps
from ...task import Task
from ...write.plan_entries import report_to_plan
from ...write.report import Report
from ..account import GROUPS
from ..check_mode import CheckMode
from ..reconciler import PENDING_ID, Reconciler
from .grants import Grants
from .identity import Identity
from .mirrors import Mirrors, is_mirror
from .reservations import REQUIREMENTS, Reservations
from .routers import RouterUpkeep
from .routing_peers import RoutingPeers
from .services import ExposedService, ListedService


@dataclass(frozen=True)
class ClusterSide:
    """The role's objects in the cluster: the routers' pods, the mirror Services and the address reservations."""

    session: Session
    peers: RoutingPeers
    mirrors: Mirrors
    reservations: Reservations

    @classmethod
    def for_task(cls, task: Task, session: Session, identity: Identity, params: dict[str, Any]) -> ClusterSide:
        """Return the cluster's side for a task, whose result gets the changes however the task ends."""
        report = Report({}, task.diff_mode)

        def add_to_result() -> None:
            outcome = report.by_outcome()
            if outcome["changed"]:
                task.note_change()
            task.partial_result.update({"diff": outcome["diff"]} if "diff" in outcome else {})

        report_to_plan(task, session, report)
        task.cleanup.callback(add_to_result)
        peers = RoutingPeers(session, {**params, "namespace": identity.namespace}, report)
        name = identity.name
        return cls(session, peers, Mirrors(session, name, report), Reservations(session, name, task.note_change))

    def read(self, listed: ListedService) -> ExposedService | Failure:
        """Return the Service with its mirror, or the failure to read them. Raise only if the cluster is unavailable."""
        try:
            return ExposedService(listed, self.session.client.get(listed.ref), self.mirrors.get(listed))
        except Unavailable:
            raise
        except Failure as failure:
            return failure

    def remove_unused(
        self, mirrored: list[ListedService], in_use: Collection[str | None], namespaces: Collection[str]
    ) -> None:
        """Remove the mirrors and reservations whose address is not `in_use`, but keep the mirrors of `mirrored`."""
        reserved, addresses = self.reservations.all(), set(filter(None, in_use))
        self.mirrors.remove_all_but(mirrored, addresses, {*namespaces, *reserved.values()})
        self.reservations.release(reserved.keys() - addresses)


class Exposure:
    """One run of the role. A method gets None for `cluster` if the cluster is known not to answer."""

    def __init__(
        self, reconciler: Reconciler, identity: Identity, params: dict[str, Any], warn: Callable[[str], None]
    ) -> None:
        self._account = reconciler.account
        self._identity = identity
        self._warn = warn
        zone = (params["zone"] or "").strip()
        self._grants = Grants(reconciler, identity.name, zone, warn)
        self._routers = RouterUpkeep(reconciler, identity.name, params, warn)
        self._services: list[ExposedService] = []
        # The namespaces that may have a mirror.
        self._namespaces = {identity.namespace}

    def close(self, listed: list[ListedService], cluster: ClusterSide | None, step: Step) -> None:
        """Close the access that netbird_expose_services does not list, and then access to what the cluster lacks."""
        self._close_unlisted(listed, step)
        found = None
        with step():
            found = in_parallel(cluster.read, listed) if cluster else None
        with step():
            for item, outcome in zip_longest(listed, found or []):
                if isinstance(outcome, ExposedService):
                    # A list that was built from the Services in the cluster has our mirrors too. Skip them.
                    self._services += [] if is_mirror(outcome) else [outcome]
                    self._grants.close_changed(outcome, step)
                    continue
                if outcome and outcome.reason == "Forbidden":
                    # An account with permissions only in some namespaces gets Forbidden once one is deleted.
                    outcome.msg += " Until then, it is closed."
                    self._grants.close_changed(ExposedService(item, None, None), step)
                else:
                    self._grants.close_by_list(item, step)
                if outcome:
                    with step():
                        raise outcome
        cluster = None if found is None else cluster
        self._routers.close(cluster.peers if cluster else None, step)
        with step():
            self._grants.distribute_names(is_final=not any(service.cluster_ip for service in self._services))
        with step():
            if cluster:
                live = [address for item in self._services for address in (item.cluster_ip, item.mirror_address)]
                cluster.remove_unused(listed, [*self._grants.addresses, *live], self._namespaces)

    def open(self, cluster: ClusterSide, check_mode: CheckMode) -> Object:
        """Check the Services, deploy the routers and grant the access. Return the role's result. Call `close` first."""
        mirrored = self._check(cluster, check_mode)
        group = self._routers.group.ensure()
        key = self._routers.run(cluster.peers, group)
        addresses = self._secure_addresses(cluster, mirrored)
        self._grants.open(addresses, group, self._identity.description(self._grants.network.stored))
        self._grants.distribute_names(is_final=True)
        cluster.remove_unused([service.listed for service in mirrored], self._grants.addresses, self._namespaces)
        return {
            "network": self._identity.name,
            "routers": self._routers.repair_and_wait(cluster.peers),
            "setup_key": {name: key.get(name) for name in ("expires", "usage_limit", "used_times")},
            "services": [self._shown(service, address) for service, address in addresses],
        }

    def remove(self, cluster: ClusterSide | None) -> None:
        """Remove all that the role has in NetBird, and the mirrors and reservations of what is then closed."""
        with independent_steps() as step:
            self._close_unlisted([], step)
            with step():
                self._routers.remove_keys(step)
            with step():
                self._grants.distribute_names(is_final=True)
            with step():
                if cluster:
                    cluster.remove_unused([], self._grants.addresses, self._namespaces)
            with step():
                if not self._grants.namespaces:
                    self._grants.remove_network(self._routers.group.stored)

    def _close_unlisted(self, listed: list[ListedService], step: Step) -> None:
        self._namespaces.update(str(item.ref.namespace) for item in listed)
        with step():
            self._namespaces.update(self._grants.namespaces)
        self._grants.close_unlisted(listed, step)

    def _check(self, cluster: ClusterSide, check_mode: CheckMode) -> list[ExposedService]:
        """Fail before anything is opened if something cannot be opened. Return the Services that get a mirror."""
        for service in self._services:
            if not service.listed.groups:
                ref = service.listed.ref
                raise InvalidArguments(f"No group may reach {ref}. Set netbird_expose_groups, or take it off the list.")
            service.check()
            check_mode.assume(GROUPS, service.listed.groups)
            self._account.ids(GROUPS, service.listed.groups)
        self._routers.check(cluster.peers)
        mirrored = []
        for service in self._services:
            if needs_mirror := self._needs_mirror(service, cluster.reservations):
                mirrored.append(service)
            self._grants.check_name(service.listed, service.mirror_address if needs_mirror else service.cluster_ip)
        return mirrored

    def _needs_mirror(self, service: ExposedService, reservations: Reservations) -> bool:
        """Return whether the Service is to be reached through a mirror, and not at its own address.

        Unless the list decides, a Service keeps its own address if that can be reserved, and either it is already
        granted or the Service has no selector.
        """
        listed, has_selector = service.listed, bool(service.spec.get("selector"))
        if listed.mirror is not None:
            return listed.mirror
        if has_selector and self._grants.address(listed) != service.cluster_ip:
            return True
        can_reserve = reservations.is_possible(listed.ref, str(service.cluster_ip))
        if not (can_reserve or has_selector):
            raise Failure(
                "NotRoutable",
                f"{listed.ref} has no selector for a mirror, and its address cannot be reserved. {REQUIREMENTS} "
                "To grant the address although another Service may get it one day, list it with mirror: false.",
            )
        return not can_reserve

    def _secure_addresses(
        self, cluster: ClusterSide, mirrored: list[ExposedService]
    ) -> list[tuple[ExposedService, str]]:
        """Return each Service with the address to grant, which no other network has and no other Service can get."""
        others, addresses = self._grants.other_offers() if self._services else [], []
        mirrors = cluster.mirrors.apply(mirrored, taken={other.address.partition("/")[0] for other in others})
        all_mirrors = cluster.mirrors.all_addresses(self._services if others else [])
        for service in self._services:
            listed = service.listed
            address = mirrors.get(listed.name, service.cluster_ip)
            aliases = [service.cluster_ip, *all_mirrors.get(listed.ref, [])]
            self._grants.check_routing(listed, address, aliases, others)
            # In check mode a new mirror has no address, and the Service's own stands in for it.
            holder = cluster.mirrors.ref(listed) if mirrors.get(listed.name) else listed.ref
            is_reserved = cluster.reservations.reserve(
                holder, str(address or service.cluster_ip), listed.ref, is_stand_in=not address
            )
            # A mirror in the routers' namespace does not outlive them.
            if not is_reserved and (listed.name not in mirrors or listed.ref.namespace != self._identity.namespace):
                loss = f"the namespace {listed.ref.namespace}" if listed.name in mirrors else "it"
                msg = f"Take {listed.ref} off the list before you delete {loss}, as its address cannot be reserved."
                self._warn(f"{msg} {REQUIREMENTS}")
            addresses.append((service, address or PENDING_ID))
        return addresses

    def _shown(self, service: ExposedService, address: str) -> Object:
        ref, dns_name = service.listed.ref, self._grants.names.dns_name(service.listed)
        shown = {"name": ref.name, "namespace": ref.namespace, "address": address, "ports": service.ports}
        return {**shown, "dns_name": dns_name} if dns_name else shown
