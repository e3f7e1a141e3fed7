"""NetBird's setup keys. The server reveals a key's value only in the reply to its creation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from ..text import hide, join_some, parse_timestamp
from .account import GROUPS, SETUP_KEYS, NetBirdAccount, ids_of
from .groups import ALL
from .reconciler import NotStored, Reconciler, ResourceSpec, given_options, merged_over_stored

_LIFETIME = 86400
_NEVER = "0001-"
_ATTEMPTS = 3
_IMMUTABLE_DEFAULTS: Object = {"type": "one-off", "usage_limit": 0, "ephemeral": False, "allow_extra_dns_labels": False}


def fields_of(key: Object) -> Object:
    """Return the key's fields, normalised for comparing. Only `auto_groups` and `revoked` can change after creation."""
    fixed = {name: key.get(name) or default for name, default in _IMMUTABLE_DEFAULTS.items()}
    return {
        "name": key["name"],
        **fixed,
        "auto_groups": ids_of(key.get("auto_groups")),
        "revoked": bool(key.get("revoked")),
    }


def _predicted(fields: Object, _account: NetBirdAccount) -> Object:
    return {**fields, "valid": not fields["revoked"], "state": "revoked" if fields["revoked"] else "valid"}


def _with_names(fields: Object, account: NetBirdAccount) -> Object:
    return {**fields, "auto_groups": account.names(GROUPS, fields["auto_groups"])}


SETUP_KEY = ResourceSpec(SETUP_KEYS, itemgetter("name"), fields_of, merged_over_stored, _predicted, _with_names)


def masked(value: str) -> str:
    """Return a key's value as the server shows it after the creation: five characters, and then asterisks."""
    return f"{value[:5]}****"


def as_result(key: Object) -> Object:
    """Return the key for a task's result, with its value masked."""
    return {**key, "auto_groups": ids_of(key.get("auto_groups")), "key": masked(key.get("key", ""))}


def is_valid(key: Object) -> bool:
    """Return whether the key can enrol a peer, which an expired, revoked or used-up key cannot."""
    return key.get("state") == "valid"


def expiry(key: Object) -> datetime | None:
    """Return when the key expires, or None if it never does."""
    return None if key["expires"].startswith(_NEVER) else parse_timestamp(key["expires"])


def named(account: NetBirdAccount, name_or_id: str) -> list[Object]:
    """Return all setup keys with this name or id."""
    return [key for key in account.all(SETUP_KEYS) if name_or_id in (key["name"], key["id"])]


def create(reconciler: Reconciler, fields: Object, expires_in: int) -> Object:
    """Create a key that expires in `expires_in` seconds, or never with 0, and return it with its value.

    If the reply is lost, nobody can learn the value. That key is then deleted, and another is created.
    """
    spec = replace(SETUP_KEY, body=lambda fields, _stored: {**fields, "expires_in": expires_in})
    for _attempt in range(_ATTEMPTS):
        try:
            key = reconciler.put(spec, None, fields)
        except NotStored as failure:
            reconciler.delete(spec, failure.written)
            raise
        if reconciler.check_mode or "*" not in key["key"]:
            hide([key.get("key", "")])
            return key
        reconciler.delete(spec, key)
    raise Failure("Unreachable", f"Cannot create {spec.describe(fields)}: the reply was lost {_ATTEMPTS} times.")


def ensure(reconciler: Reconciler, options: dict[str, Any], result: Object, warn: Callable[[str], None]) -> None:
    """Create, update, revoke or replace a setup key to match the task's options.

    `result` is filled in along the way, so that a later failure does not lose a new key's value.
    """
    keys = named(reconciler.account, options["name"])
    stored = _pick_key(keys)
    if stored and options["revoked"]:
        # Revoke first, so that a failure over another option does not leave the key valid.
        stored = reconciler.put(SETUP_KEY, stored, {**fields_of(stored), "revoked": True})
    before = fields_of(stored or {"name": options["name"]})
    fields = {**before, **_desired(options, reconciler.account)}
    is_dead = stored is not None and not is_valid(stored)
    replacing = options["replace_dead"] and not options["revoked"]
    if not stored and fields["revoked"]:
        return
    if not stored or (is_dead and replacing):
        if fields["type"] != before["type"] and options["usage_limit"] is None:
            fields["usage_limit"] = 0
        lifetime = 0 if stored and not expiry(stored) else _LIFETIME
        lifetime = lifetime if options["expires_in"] is None else options["expires_in"]
        key = create(reconciler, _checked_limit({**fields, "revoked": False}), lifetime)
        result.update({} if reconciler.check_mode else {"key": key["key"]})
    else:
        _refuse_fixed_changes(before, _checked_limit(fields))
        key = reconciler.put(SETUP_KEY, stored, fields)
        if is_dead and not options["revoked"]:
            warn(f"The setup key {key['name']} is {stored['state']}. To get a new one, give replace_dead: true.")
    result["setup_key"] = as_result(key)
    for old in keys if replacing else []:
        if not is_valid(old):
            reconciler.delete(SETUP_KEY, old)


def remove(reconciler: Reconciler, name_or_id: str) -> None:
    """Delete all setup keys with this name or id. Fail with Ambiguous if more than one of them is valid."""
    keys = named(reconciler.account, name_or_id)
    _pick_key(keys)
    for key in keys:
        reconciler.delete(SETUP_KEY, key)


def _pick_key(keys: list[Object]) -> Object | None:
    """Return the key that a task means among keys of one name, or None if there are none.

    A valid key is preferred to invalid ones, such as the key that it replaced. Several valid keys are Ambiguous.
    """
    candidates = list(filter(is_valid, keys)) or keys[-1:]
    if len(candidates) > 1:
        listed = join_some([f"{key['id']} ({key['key']})" for key in candidates], 10)
        raise Failure(
            "Ambiguous", f"NetBird has {len(candidates)} valid setup keys of that name. Give one's id: {listed}."
        )
    return candidates[0] if candidates else None


def _desired(options: dict[str, Any], account: NetBirdAccount) -> Object:
    desired = given_options(options, [*_IMMUTABLE_DEFAULTS, "revoked"])
    if min(options["expires_in"] or 0, options["usage_limit"] or 0) < 0:
        raise InvalidArguments("expires_in and usage_limit cannot be negative. For no limit, give 0.")
    if options["auto_groups"] is not None:
        desired["auto_groups"] = account.ids(GROUPS, options["auto_groups"])
        if ALL in account.names(GROUPS, desired["auto_groups"]):
            raise InvalidArguments(f"auto_groups cannot have {ALL}, which every peer joins anyway.")
    return desired


def _checked_limit(fields: Object) -> Object:
    if fields["type"] == "reusable":
        return fields
    if fields["usage_limit"] > 1:
        raise InvalidArguments("A one-off key is used once. For a usage_limit, give type: reusable.")
    return {**fields, "usage_limit": 1}


def _refuse_fixed_changes(before: Object, fields: Object) -> None:
    fixed = [name for name in _IMMUTABLE_DEFAULTS if fields[name] != before[name]]
    if fixed or (before["revoked"] and not fields["revoked"]):
        what = f"change the {', '.join(fixed)} of" if fixed else "undo the revocation of"
        advice = "Remove it first." if fixed else "To get a new one, give replace_dead: true."
        raise Failure("Conflict", f"NetBird cannot {what} setup key {before['name']}. {advice}")
