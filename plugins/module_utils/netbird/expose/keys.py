"""The routers' setup key, which is limited in uses and in time, and is renewed once half of either is used up."""

from __future__ import annotations

import contextlib
from datetime import datetime, timedelta, timezone
from typing import Any

from ...errors import Failure
from ...kube.objects import Object
from ...steps import Step
from .. import setup_keys
from ..account import SETUP_KEYS
from ..reconciler import Reconciler

# NetBird's clock sets the expiry, and ours may be behind it.
_CLOCK_SKEW = timedelta(hours=12)


class RouterKeys:
    """The setup keys with which the router pods enrol. They all have the name of the role's network."""

    def __init__(self, reconciler: Reconciler, name: str, params: dict[str, Any]) -> None:
        self._reconciler = reconciler
        self._name = name
        self._usage_limit = params["key_enrolments"] * params["replicas"]
        self._lifetime = timedelta(days=params["key_days"])

    def find_valid(self, value: str) -> Object | None:
        """Return the routers' key with this value, or None if there is none that can enrol a peer."""
        keys = setup_keys.named(self._reconciler.account, self._name)
        return next((key for key in keys if setup_keys.is_valid(key) and key["key"] == setup_keys.masked(value)), None)

    def other_owner(self, value: str) -> str | None:
        """Return the network's name if the role made the key with this value for another network, or else None."""
        for key in self._reconciler.account.all(SETUP_KEYS):
            is_namesake = key["name"] != self._name and key["name"].rpartition("-")[0] == self._name.rpartition("-")[0]
            if value and is_namesake and key["key"] == setup_keys.masked(value):
                return str(key["name"])
        return None

    def needs_renewal(self, key: Object) -> bool:
        """Return whether half of the key's uses or lifetime is gone, or its limits do not fit the role's variables."""
        limit, expiry = key.get("usage_limit") or 0, setup_keys.expiry(key)
        if limit != self._usage_limit or 0 < limit < 2 * key.get("used_times", 0):
            return True
        if not (expiry and self._lifetime):
            return bool(expiry or self._lifetime)
        return not self._lifetime / 2 < expiry - datetime.now(timezone.utc) <= self._lifetime + _CLOCK_SKEW

    def create(self, group: Object) -> Object:
        """Create a reusable key whose peers are ephemeral and join `group`, and return it with its value."""
        wanted = {"name": self._name, "type": "reusable", "ephemeral": True, "auto_groups": [group["id"]]}
        fields = setup_keys.fields_of({**wanted, "usage_limit": self._usage_limit})
        return setup_keys.create(self._reconciler, fields, int(self._lifetime.total_seconds()))

    def set_groups(self, key: Object, groups: list[str]) -> Object:
        """Set the ids of the groups that the key's new peers join, and return the key."""
        return self._reconciler.put(setup_keys.SETUP_KEY, key, setup_keys.fields_of({**key, "auto_groups": groups}))

    def remove(self, key: Object) -> None:
        """Delete the key. If that fails, try to revoke it before raising the failure."""
        try:
            self._reconciler.delete(setup_keys.SETUP_KEY, key)
        except Failure:
            # The next run may not know that this key has to be deleted.
            with contextlib.suppress(Failure):
                self._reconciler.put(setup_keys.SETUP_KEY, key, setup_keys.fields_of({**key, "revoked": True}))
            raise

    def remove_all_but(self, kept: Object | None, step: Step) -> None:
        """Delete each of the routers' keys except `kept`, in a step of its own."""
        for key in setup_keys.named(self._reconciler.account, self._name):
            if not kept or key["id"] != kept["id"]:
                with step():
                    self.remove(key)
