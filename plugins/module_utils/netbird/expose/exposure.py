"""What the role netbird_expose does, in the order that lets the next run finish an interrupted one.

It closes first, in steps that do not depend on each other or on the cluster. It opens only if all of them worked.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

from ...cluster.session import Session
from ...errors import Failure, InvalidArguments, Unavailable
from ...http.retry import Deadline
from ...kube.objects import Object
from ...parallel import in_parallel
from ...task import Task
from ...text import some
from ...write.plan_entries import report_to_plan
from ...write.report import Report
from .. import groups
from ..account import GROUPS, ids_of
from ..check_mode import CheckMode
from ..reconciler import PENDING_ID, Reconciler
from ..steps import Step, independent_steps
from .addresses import Addresses
from .grants import Grants
from .identity import Identity
from .keys import RouterKeys
from .members import RouterGroup
from .routing_peers import RoutingPeers, has_started
from .services import ExposedService, ListedService


@dataclass(frozen=True)
class ClusterSide:
    session: Session
    peers: RoutingPeers
    addresses: Addresses

    @classmethod
    def for_task(cls, task: Task, session: Session, identity: Identity, params: dict[str, Any]) -> ClusterSide:
        """The role's objects in the cluster. Their changes are in the task's result, however the task ends."""
        report = Report({}, task.diff_mode)

        def add_to_result() -> None:
            outcome = report.by_outcome()
            if outcome["changed"]:
                task.note_change()
            task.partial_result.update({"diff": outcome["diff"]} if "diff" in outcome else {})

        report_to_plan(task, session, report)
        task.cleanup.callback(add_to_result)
        peers = RoutingPeers(session, {**params, "namespace": identity.namespace}, report)
        return cls(session, peers, Addresses(session, identity, task.note_change))

    def read(self, listed: ListedService) -> tuple[ExposedService, str | None] | Failure:
        """The Service and its mirror's address, or why they cannot be read. It raises only if the cluster is away."""
        try:
            return ExposedService(listed, self.session.client.get(listed.ref)), self.addresses.of_mirror(listed)
        except Unavailable:
            raise
        except Failure as failure:
            return failure


class Exposure:
    """One run of the role. Where `cluster` is None, it is known not to answer."""

    def __init__(
        self, reconciler: Reconciler, identity: Identity, params: dict[str, Any], warn: Callable[[str], None]
    ) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._identity = identity
        self._params = params
        self._warn = warn
        self._grants = Grants(reconciler, identity.name, params["zone"].strip(), warn)
        self._group = RouterGroup(reconciler, identity.name, params["name"])
        self._keys = RouterKeys(reconciler, identity.name, params)
        # What closing finds out.
        self._services: list[ExposedService] = []
        self._mirror_addresses: dict[str, str | None] = {}
        self._earlier_pods: Collection[str] = ()
        self._had_valid_key = False

    def close(self, listed: list[ListedService], cluster: ClusterSide | None, step: Step) -> None:
        """Take away what the list no longer has, and then what the cluster no longer has."""
        self._grants.close_unlisted(listed, step)
        found = None
        with step():
            found = in_parallel(cluster.read, listed) if cluster else None
        for item, outcome in zip_longest(listed, found or []):
            if isinstance(outcome, tuple):
                service, self._mirror_addresses[item.name] = outcome
                self._services.append(service)
                self._grants.close_changed(service, (service.cluster_ip, outcome[1]), step)
                continue
            self._grants.close_by_list(item, step)
            if outcome:
                with step():
                    raise outcome
        self._close_routers(None if found is None else cluster, step)
        with step():
            self._grants.distribute_names()

    def open(self, cluster: ClusterSide, check_mode: CheckMode) -> Object:
        mirrored = self._check(cluster, check_mode)
        group = self._group.ensure()
        key = self._run_routers(cluster, group, [cluster.addresses.mirror(service) for service in mirrored.values()])
        addresses = self._secure_addresses(cluster, mirrored)
        self._grants.open(addresses, group, self._identity.description(self._grants.network.stored))
        self._grants.distribute_names()
        cluster.addresses.release_all_but(self._grants.addresses)
        return {
            "network": self._identity.name,
            "routers": self._mend_and_wait(cluster.peers),
            "setup_key": {name: key.get(name) for name in ("expires", "usage_limit", "used_times")},
            "services": [self._shown(service, address) for service, address in addresses],
        }

    def remove(self) -> None:
        """Remove all that the role has in NetBird."""
        with independent_steps() as step:
            self._grants.close_unlisted([], step)
            with step():
                self._keys.remove_all_but(None, step)
            with step():
                self._grants.distribute_names()
        self._grants.remove_network(self._group.stored, partial(groups.remove, self._reconciler))

    def _close_routers(self, cluster: ClusterSide | None, step: Step) -> None:
        """Expel the peers that are none of the pods, and remove the keys that the pods do not have."""
        strangers: list[Object] = []
        with step():
            members, pods = self._group.members(), None
            with step():
                # After the members, so that a pod which has just enrolled is among them.
                pods = cluster.peers.pods() if cluster else None
            strangers, self._earlier_pods = self._group.strangers(members, pods), pods or ()
        foreign = [peer for peer in strangers if self._group.is_foreign(peer, self._earlier_pods)]
        # Only a key makes an ephemeral peer, so the routers' key may have leaked.
        has_leaked, key = any(peer.get("ephemeral") for peer in foreign), None
        with step():
            if cluster:
                key = self._keys.valid(cluster.peers.stored_key())
                self._had_valid_key = key is not None
                self._keys.remove_all_but(key, step)
        with step():
            if has_leaked:
                self._keys.remove_all_but(None, step)
            elif key:
                own = (self._group.stored or {}).get("id")
                self._keys.set_groups(key, [group for group in ids_of(key.get("auto_groups")) if group == own])
        with step():
            self._group.expel(strangers)
            if foreign:
                self._warn(
                    f"Taken out of the group {self._identity.name}, whose members route, as not known to be its pods: "
                    f"{some([peer['name'] for peer in foreign])}. Remove a peer that you do not know with netbird_peer."
                )

    def _check(self, cluster: ClusterSide, check_mode: CheckMode) -> dict[str, ExposedService]:
        """Refuse what cannot be opened, before anything is. Return the Services that get a mirror."""
        for service in self._services:
            if not service.listed.groups:
                ref = service.listed.ref
                raise InvalidArguments(f"No group may reach {ref}. Set netbird_expose_groups, or take it off the list.")
            service.check()
            check_mode.assume(GROUPS, service.listed.groups)
            self._account.ids(GROUPS, service.listed.groups)
            self._grants.check_name(service.listed, (service.cluster_ip, self._mirror_addresses[service.listed.name]))
        cluster.peers.check_ownership()
        return {
            service.listed.name: service
            for service in self._services
            if cluster.addresses.needs_mirror(service, self._grants.address(service.listed))
        }

    def _run_routers(self, cluster: ClusterSide, group: Object, mirrors: list[Object]) -> Object:
        """Apply the cluster's objects, and return the key. One that is renewed goes when the Secret has the new one."""
        peers, value = cluster.peers, cluster.peers.stored_key()
        old = self._keys.valid(value)
        if old and not self._keys.is_due(old):
            key = self._keys.set_groups(old, [group["id"]])
        else:
            key = self._keys.create(group)
            value = key.get("key", PENDING_ID)
        try:
            url = self._params["management_url"] or self._account.client.transport.server
            peers.deploy(value, url, mirrors, restart_for=None if self._had_valid_key else key["id"])
        except Failure:
            with contextlib.suppress(Failure):
                if not self._reconciler.check_mode and peers.stored_key() != value:
                    self._keys.remove(key)
            raise
        if old and old["id"] != key["id"]:
            self._keys.remove(old)
        return key

    def _secure_addresses(self, cluster: ClusterSide, mirrored: Collection[str]) -> list[tuple[ExposedService, str]]:
        """Return each Service with the address to grant, which no other network has and no other Service can get."""
        others, addresses = self._grants.other_offers() if self._services else [], []
        for service in self._services:
            listed = service.listed
            is_mirrored = listed.name in mirrored
            mirror = self._mirror_addresses[listed.name] if is_mirrored else None
            if is_mirrored and not (mirror or self._reconciler.check_mode):
                mirror = cluster.session.client.get_existing(cluster.addresses.mirror_ref(listed))["spec"]["clusterIP"]
            address = mirror if is_mirrored else service.cluster_ip
            aliases = [service.cluster_ip, *cluster.addresses.of_all_mirrors(listed)] if others else []
            self._grants.check_routing(listed, address, aliases, others)
            cluster.addresses.reserve(service, mirror, is_mirrored)
            addresses.append((service, address or PENDING_ID))
        return addresses

    def _mend_and_wait(self, peers: RoutingPeers) -> list[str]:
        """Replace the pods that have lost their peer, and return all of them once each is a connected one."""
        started = [pod for name, pod in peers.pods().items() if name in self._earlier_pods and has_started(pod)]
        enrolled = {peer["hostname"] for peer in self._group.members()}
        for pod in started:
            if pod["metadata"]["name"] not in enrolled:
                peers.restart(pod)
        if self._reconciler.check_mode:
            return []
        self._reconciler.unlock()
        deadline = Deadline(self._params["wait_timeout"])
        peers.wait_until_ready()
        while True:
            members, pods = self._group.members(), peers.pods()
            missing = sorted(pods.keys() - {peer["hostname"] for peer in members if peer["connected"]})
            if len(pods) >= self._params["replicas"] and not missing:
                break
            if not deadline.pause():
                raise Failure(
                    "Timeout",
                    f"Not every pod of {peers.deployment} is a connected peer of the group {self._identity.name} after "
                    f"{deadline.seconds:g} s. Read the logs of {some(missing) or 'its pods'}.",
                )
        # The pods that this run replaced have left their peers behind.
        self._reconciler.lock()
        self._group.expel([peer for peer in members if peer["hostname"] not in pods])
        return sorted(pods)

    def _shown(self, service: ExposedService, address: str) -> Object:
        ref, dns_name = service.listed.ref, self._grants.names.of(service.listed)
        shown = {"name": ref.name, "namespace": ref.namespace, "address": address, "ports": service.ports}
        return {**shown, "dns_name": dns_name} if dns_name else shown
