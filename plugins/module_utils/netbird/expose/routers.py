"""Keep the routers' key, the members of their group and their pods in agreement."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from typing import Any

from ...errors import Failure
from ...http.retry import Deadline
from ...kube.objects import Object
from ...steps import Step
from ...text import join_some
from ..account import ids_of
from ..reconciler import PENDING_ID, Reconciler
from .keys import RouterKeys
from .members import RouterGroup
from .routing_peers import RoutingPeers, has_started


class RouterUpkeep:
    """The steps that keep the routers' setup key, their group and their pods in agreement.

    The methods' `peers` is the routers' side in the cluster, and None if the cluster does not answer.
    """

    def __init__(self, reconciler: Reconciler, name: str, params: dict[str, Any], warn: Callable[[str], None]) -> None:
        self._reconciler = reconciler
        self._name = name
        self._params = params
        self._warn = warn
        self._keys = RouterKeys(reconciler, name, params)
        self.group = RouterGroup(reconciler, name, params["name"])
        # The pods and the key as `close` found them at the start of the run.
        self._earlier_pods: Collection[str] = ()
        self._stored_key = ""
        self._had_valid_key = False

    def close(self, peers: RoutingPeers | None, step: Step) -> None:
        """Take the peers that are not router pods out of the group, and delete the keys that the pods do not have.

        If the pods' key may have leaked, delete it too.
        """
        strangers: list[Object] = []
        with step():
            members, pods = self.group.members(), None
            with step():
                # Read the pods after the members, so that every member that is a new pod is among the pods.
                pods = peers.pods() if peers else None
            strangers, self._earlier_pods = self.group.strangers(members, pods), pods or ()
        foreign = [peer for peer in strangers if self.group.is_foreign(peer, self._earlier_pods)]
        # Only a setup key enrols an ephemeral peer, so a foreign one means that the routers' key may have leaked.
        has_leaked, key = any(peer.get("ephemeral") for peer in foreign), None
        with step():
            if peers:
                self._stored_key = peers.stored_key()
                key = self._keys.find_valid(self._stored_key)
                self._had_valid_key = key is not None
                self._keys.remove_all_but(key, step)
        with step():
            if has_leaked:
                self._keys.remove_all_but(None, step)
                self._warn("The routers' key may have leaked, so it is removed. A run that succeeds makes a new one.")
            elif key:
                own = (self.group.stored or {}).get("id")
                self._keys.set_groups(key, [group for group in ids_of(key.get("auto_groups")) if group == own])
        with step():
            self.group.expel(strangers)
            if foreign:
                self._warn(
                    f"Taken out of the group {self._name}, whose members route, as not known to be its pods: "
                    f"{join_some([peer['name'] for peer in foreign])}. "
                    "Remove a peer that you do not know with netbird_peer."
                )

    def check(self, peers: RoutingPeers) -> None:
        """Fail if the routers cannot be deployed, or already route a network that has another cluster ID."""
        peers.check()
        if other := self._keys.other_owner(self._stored_key):
            raise Failure(
                "NotOwned",
                f"{peers.deployment} routes the network {other}, which has another cluster ID and would stay open. Set "
                "netbird_expose_cluster_id as it was then, or run state: absent with that one first.",
            )

    def run(self, peers: RoutingPeers, group: Object) -> Object:
        """Apply the routers' Secret and Deployment with a valid setup key, and return that key.

        When the key is renewed, the old one is deleted only after the Secret has the new one.
        """
        value = self._stored_key
        old = self._keys.find_valid(value)
        if old and not self._keys.needs_renewal(old):
            key = self._keys.set_groups(old, [group["id"]])
        else:
            key = self._keys.create(group)
            value = key.get("key", PENDING_ID)
        try:
            url = self._params["management_url"] or self._reconciler.account.client.transport.server
            peers.deploy(value, url, restart_for=None if self._had_valid_key else key["id"])
        except Failure:
            with contextlib.suppress(Failure):
                if not self._reconciler.check_mode and peers.stored_key() != value:
                    self._keys.remove(key)
            raise
        if old and old["id"] != key["id"]:
            self._keys.remove(old)
        return key

    def repair_and_wait(self, peers: RoutingPeers) -> list[str]:
        """Replace the pods that have lost their peer, and wait until every pod is a connected peer.

        Return the pods' names. Check mode does not wait, and returns [].
        """
        started = [pod for name, pod in peers.pods().items() if name in self._earlier_pods and has_started(pod)]
        enrolled = {peer["hostname"] for peer in self.group.members()}
        for pod in started:
            if pod["metadata"]["name"] not in enrolled:
                peers.restart(pod)
        if self._reconciler.check_mode:
            return []
        self._reconciler.unlock()
        deadline = Deadline(self._params["wait_timeout"])
        peers.wait_until_ready()
        while True:
            members, pods = self.group.members(), peers.pods()
            missing = sorted(pods.keys() - {peer["hostname"] for peer in members if peer["connected"]})
            if len(pods) >= self._params["replicas"] and not missing:
                break
            if not deadline.pause():
                raise Failure(
                    "Timeout",
                    f"Not every pod of {peers.deployment} is a connected peer of the group {self._name} after "
                    f"{deadline.seconds:g} s. Read the logs of {join_some(missing) or 'its pods'}.",
                )
        # The pods that this run replaced have left their peers behind.
        self._reconciler.lock()
        self.group.expel([peer for peer in members if peer["hostname"] not in pods])
        return sorted(pods)

    def remove_keys(self, step: Step) -> None:
        """Delete all of the routers' setup keys."""
        self._keys.remove_all_but(None, step)
