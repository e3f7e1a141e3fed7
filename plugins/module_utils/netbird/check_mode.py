"""Check mode for NetBird, which has no dry run.

A prediction can rest on an earlier task that was only checked too: a route may name the group which that task would
create. So a result says what it would provide and what it requires, and the action plugin compares the two.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from ..errors import ApiError, Failure
from ..kube.objects import Object
from . import groups
from .account import GROUPS, RESOURCES, ROUTES, Collection, NetBirdAccount
from .reconciler import PENDING_ID, Reconciler
from .routes import GROUP_LISTS, ROUTE

KEY = "_check_mode"
_OTHER_LINKS = {
    Collection("policies", "policy"): ("sources", "destinations"),
    Collection("setup-keys", "setup key"): ("auto_groups",),
    Collection("networks/routers", "network router"): ("peer_groups",),
}


class CheckMode:
    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._required: dict[str, Failure] = {}

    def assume_groups(self, names: Iterable[str]) -> None:
        missing = [name for name in names if self._reconciler.check_mode and not self._account.find(GROUPS, name)]
        self._required.update({f"group {name}": self._account.unknown(GROUPS, name) for name in missing})
        for name in missing:
            self._account.remember(GROUPS, {"id": f"{name} {PENDING_ID}", "name": name})

    def assume_unlinked(self, group: Object) -> None:
        if self._reconciler.check_mode:
            for identifier, link in links_to(self._account, group):
                self._required[f"{identifier} without {group['id']}"] = groups.in_use(group, link)

    def result(self) -> Object:
        if not self._reconciler.check_mode:
            return {}
        server = self._account.client.transport.server
        required = [
            [f"{server} {requirement}", failure.reason, failure.msg] for requirement, failure in self._required.items()
        ]
        return {KEY: {"provides": [f"{server} {fact}" for fact in self._provided()], "requires": required}}

    def _provided(self) -> Iterator[str]:
        for change in self._reconciler.changes:
            before, after = change.before or {}, change.after or {}
            if change.spec is ROUTE:
                freed = _ids_in(before, GROUP_LISTS) - _ids_in(after, GROUP_LISTS)
                yield from (f"{before['id']} without {group}" for group in freed)
            elif after:
                yield f"group {after['name']}"
                freed = _ids_in(before, ["resources"]) - _ids_in(after, ["resources"])
                yield from (f"{resource} without {before['id']}" for resource in freed)


def links_to(account: NetBirdAccount, group: Object) -> Iterator[tuple[str, str]]:
    """The id and a description of each known object that is linked to the group, and so blocks its deletion."""
    for resource in group.get("resources") or []:
        yield resource["id"], f"network resource: {account.name(RESOURCES, resource['id'])}"
    for collection, keys in {ROUTES: GROUP_LISTS, **_OTHER_LINKS}.items():
        with contextlib.suppress(ApiError):
            for obj in account.all(collection):
                if any(group["id"] in _ids_in(part, keys) for part in obj.get("rules") or [obj]):
                    yield obj["id"], f"{collection.noun}: {obj.get('network_id') or obj.get('name') or obj['id']}"


def _ids_in(obj: Object, keys: Iterable[str]) -> set[str]:
    return {item["id"] if isinstance(item, dict) else item for key in keys for item in obj.get(key) or []}
