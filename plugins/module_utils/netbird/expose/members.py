"""The members of the routers' group, each of which routes the network. A peer has the hostname of its pod."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection

from ...kube.objects import Object
from .. import account, groups
from ..account import GROUPS, PEERS, ids_of
from ..reconciler import Reconciler

# The characters from which Kubernetes makes up the ends of a name.
_SUFFIX = "[bcdfghjklmnpqrstvwxz24-9]"


class RouterGroup:
    """The NetBird group of the routers' peers. Every member routes the role's network."""

    def __init__(self, reconciler: Reconciler, name: str, deployment: str) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._name = name
        self._pod_name = re.compile(rf"{re.escape(deployment)}-{_SUFFIX}{{1,10}}-{_SUFFIX}{{5}}")

    @property
    def stored(self) -> Object | None:
        """The group, or None if it does not exist."""
        return self._account.find(GROUPS, self._name)

    def ensure(self) -> Object:
        """Return the group, after creating it if it is missing."""
        return self.stored or groups.put(self._reconciler, None, self._name, {}, "exact")

    def members(self) -> list[Object]:
        """Return the peers in the group. Except in check mode, they are read anew from NetBird."""
        self._forget(GROUPS, PEERS)
        identifiers = ids_of((self.stored or {}).get("peers"))
        return list(filter(None, (self._account.get(PEERS, identifier) for identifier in identifiers)))

    def strangers(self, members: list[Object], pods: Collection[str] | None) -> list[Object]:
        """Return the members that are not known to be one of the `pods`, which are given by name.

        If `pods` is None, return only the members whose hostname no router pod could have. Anyone with the key can
        enrol under a pod's name, so if two members have the same hostname, neither is trusted.
        """
        counts = Counter(peer["hostname"] for peer in members)
        if pods is None:
            return [peer for peer in members if self.is_foreign(peer, ())]
        return [peer for peer in members if peer["hostname"] not in pods or counts[peer["hostname"]] > 1]

    def is_foreign(self, stranger: Object, pods: Collection[str]) -> bool:
        """Return whether a peer from `strangers` is something other than the leftover of a replaced pod."""
        return stranger["hostname"] in pods or not self._pod_name.fullmatch(stranger["hostname"])

    def expel(self, peers: list[Object]) -> None:
        """Take the peers out of the group. They stay in the account, since they may be someone's machines."""
        if not peers:
            return
        # The write replaces all members, and a pod may have enrolled meanwhile.
        self._forget(GROUPS)
        groups.put(self._reconciler, self.stored, self._name, {"peers": {peer["id"] for peer in peers}}, "remove")

    def _forget(self, *collections: account.Collection) -> None:
        """Discard the cached collections, except in check mode, where the cache holds the predicted changes."""
        if not self._reconciler.check_mode:
            for collection in collections:
                self._account.forget(collection)
