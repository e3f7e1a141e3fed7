"""What check mode has to work out by itself, because NetBird has no dry run.

A prediction can rest on an earlier task that was only checked too: a route may name the group which that task would
create. So a result says what it would achieve and what it needs, and the action holds one against the other.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from ..errors import ApiError, Failure
from ..kube.objects import Object
from . import groups
from .account import GROUPS, RESOURCES, ROUTES, Account, Collection
from .reconciler import UNBORN, Reconciler
from .routes import GROUP_LISTS, ROUTE

KEY = "_foresight"
_OTHER_HOLDERS = {
    Collection("policies", "policy"): ("sources", "destinations"),
    Collection("setup-keys", "setup key"): ("auto_groups",),
    Collection("networks/routers", "network router"): ("peer_groups",),
}


class Foresight:
    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._needs: dict[str, Failure] = {}

    def assume_groups(self, names: Iterable[str]) -> None:
        missing = [name for name in names if self._reconciler.check_mode and not self._account.find(GROUPS, name)]
        self._needs.update({f"group {name}": self._account.unknown(GROUPS, name) for name in missing})
        for name in missing:
            self._account.remember(GROUPS, {"id": f"{name} {UNBORN}", "name": name})

    def assume_free(self, group: Object) -> None:
        if self._reconciler.check_mode:
            for identifier, holder in holders(self._account, group):
                self._needs[f"{identifier} without {group['id']}"] = groups.in_use(group, holder)

    def outcome(self) -> Object:
        if not self._reconciler.check_mode:
            return {}
        server = self._account.api.transport.server
        needs = [[f"{server} {need}", failure.reason, failure.msg] for need, failure in self._needs.items()]
        return {KEY: {"achieves": [f"{server} {fact}" for fact in self._achievements()], "needs": needs}}

    def _achievements(self) -> Iterator[str]:
        for change in self._reconciler.changes:
            before, after = change.before or {}, change.after or {}
            if change.form is ROUTE:
                freed = _ids_in(before, GROUP_LISTS) - _ids_in(after, GROUP_LISTS)
                yield from (f"{before['id']} without {group}" for group in freed)
            elif after:
                yield f"group {after['name']}"
                freed = _ids_in(before, ["resources"]) - _ids_in(after, ["resources"])
                yield from (f"{resource} without {before['id']}" for resource in freed)


def holders(account: Account, group: Object) -> Iterator[tuple[str, str]]:
    """The id and a description of what is known to keep a group from being deleted."""
    for resource in group.get("resources") or []:
        yield resource["id"], f"network resource: {account.name(RESOURCES, resource['id'])}"
    for collection, keys in {ROUTES: GROUP_LISTS, **_OTHER_HOLDERS}.items():
        with contextlib.suppress(ApiError):
            for obj in account.all(collection):
                if any(group["id"] in _ids_in(part, keys) for part in obj.get("rules") or [obj]):
                    yield obj["id"], f"{collection.noun}: {obj.get('network_id') or obj.get('name') or obj['id']}"


def _ids_in(obj: Object, keys: Iterable[str]) -> set[str]:
    return {item["id"] if isinstance(item, dict) else item for key in keys for item in obj.get(key) or []}
