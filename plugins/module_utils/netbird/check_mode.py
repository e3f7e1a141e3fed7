"""Check mode for NetBird, which has no dry run.

A prediction can depend on an earlier task that also ran in check mode: a route may name a group which that task would
create. So each result lists what the task would provide and what it requires, and the action plugin compares the two.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..errors import Failure
from ..kube.objects import Object
from .account import GROUPS, ZONES, Collection, ids_of
from .links import references
from .reconciler import PENDING_ID, Reconciler, in_use_error

KEY = "_check_mode"
_SOMETHING_CHANGED = "an object changed or gone"


class CheckMode:
    """The record of what a task in check mode requires of earlier tasks, and provides for later ones."""

    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler
        self._account = reconciler.account
        self._required: dict[str, Failure] = {}

    def assume(self, collection: Collection, names: Iterable[str], failure: Failure | None = None) -> None:
        """Pretend, in check mode only, that the named objects exist, and require the missing ones of earlier tasks.

        `failure` is how the real run would fail without them. By default it is NotFound.
        """
        missing = [name for name in names if self._reconciler.check_mode and not self._account.find(collection, name)]
        self._required.update(
            {
                f"{collection.noun} {name}": failure or self._account.not_found_error(collection, name)
                for name in missing
            }
        )
        for name in missing:
            self._account.remember(collection, {"id": f"{name} {PENDING_ID}", "name": name})

    def require_unlinked(self, described: str, obj: Object, holders: Iterable[tuple[str, str]]) -> None:
        """Fail with InUse if `holders`, the ids and descriptions of what refers to the object, is not empty.

        In check mode, require instead that an earlier task would have removed each reference.
        """
        for identifier, holder in holders:
            if not self._reconciler.check_mode:
                raise in_use_error(described, holder)
            self._required[f"{identifier} without {obj['id']}"] = in_use_error(described, holder)

    def result(self) -> Object:
        """Return the part of the task's result that the action plugin compares. It is empty in a real run."""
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
