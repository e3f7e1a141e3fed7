"""Check mode for NetBird, which has no dry run.

A prediction can rest on an earlier task that was only checked too: a route may name the group which that task would
create. So a result says what it would provide and what it requires, and the action plugin compares the two.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..errors import Failure
from ..kube.objects import Object
from .account import GROUPS, ZONES, Collection, ids_of
from .links import references
from .reconciler import PENDING_ID, Reconciler, in_use

KEY = "_check_mode"
_SOMETHING_CHANGED = "an object changed or gone"


class CheckMode:
    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._required: dict[str, Failure] = {}

    def assume(self, collection: Collection, names: Iterable[str], failure: Failure | None = None) -> None:
        """That objects of these names exist. `failure` is that of the real run if they do not."""
        missing = [name for name in names if self._reconciler.check_mode and not self._account.find(collection, name)]
        self._required.update(
            {f"{collection.noun} {name}": failure or self._account.unknown(collection, name) for name in missing}
        )
        for name in missing:
            self._account.remember(collection, {"id": f"{name} {PENDING_ID}", "name": name})

    def require_unlinked(self, described: str, obj: Object, holders: Iterable[tuple[str, str]]) -> None:
        """Fail if something holds the object. In check mode, an earlier task may have let go of it."""
        for identifier, holder in holders:
            if not self._reconciler.check_mode:
                raise in_use(described, holder)
            self._required[f"{identifier} without {obj['id']}"] = in_use(described, holder)

    def result(self) -> Object:
        if not self._reconciler.check_mode:
            return {}
        if self._reconciler.obstacles:
            self._required[_SOMETHING_CHANGED] = self._reconciler.obstacles[0]
        server = self._account.client.transport.server
        required = [
            [f"{server} {requirement}", failure.reason, failure.msg] for requirement, failure in self._required.items()
        ]
        return {KEY: {"provides": [f"{server} {fact}" for fact in self._provided()], "requires": required}}

    def _provided(self) -> Iterator[str]:
        for change in self._reconciler.changes:
            before, after = change.before or {}, change.after or {}
            if before:
                yield _SOMETHING_CHANGED
            if after:
                yield change.spec.describe(after)
            if after and change.spec.collection == ZONES:
                yield f"{ZONES.noun} {after['domain']}"
            if change.spec.collection == GROUPS:
                freed = set(ids_of(before.get("resources"))) - set(ids_of(after.get("resources")))
                yield from (f"{resource} without {before['id']}" for resource in freed)
            else:
                yield from (f"{before['id']} without {held}" for held in references(before) - references(after))
