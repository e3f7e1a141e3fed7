"""The one rule of a NetBird policy: its fields, how a task changes it, and what of it NetBird would not use."""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from ..text import some
from .account import GROUPS, PEERS, RESOURCES, ROUTES, NetBirdAccount, ids_of
from .reconciler import PENDING_ID, given, refuse_empty

PROTOCOLS = ["all", "tcp", "udp", "icmp", "netbird-ssh"]
SIDES = ("source", "destination")
ALL_PORTS = "all"
MAX_PORT = 65535
EVERY_USER = "*"
SSH = "netbird-ssh"
_SSH_PORT = 22
WITH_PORTS = ("tcp", "udp")
SETTINGS = ("name", "description", "enabled", "action", "protocol", "bidirectional")


def fields_of(rule: Object) -> Object:
    ranges = {(int(port), int(port)) for port in rule.get("ports") or []}
    ranges |= {(found["start"], found["end"]) for found in rule.get("port_ranges") or []}
    return {
        **{name: rule.get(name) or "" for name in ("name", "description", "action", "protocol")},
        **{name: bool(rule.get(name)) for name in ("enabled", "bidirectional")},
        **{f"{side}s": ids_of(rule.get(f"{side}s")) for side in SIDES},
        **{f"{side}Resource": _reference(rule.get(f"{side}Resource")) for side in SIDES},
        "ports": sorted(ranges),
        "authorized_groups": {group: _users(users) for group, users in (rule.get("authorized_groups") or {}).items()},
    }


def accepting(policy: Object) -> list[Object]:
    """The rules by which the policy grants something."""
    rules = (policy.get("rules") or []) if policy.get("enabled") else []
    return [rule for rule in rules if rule.get("enabled") and rule.get("action") == "accept"]


def _users(names: list[str] | None) -> list[str]:
    """The server reads an empty list as every local user."""
    return sorted(set(names)) if names and EVERY_USER not in names else [EVERY_USER]


def _reference(target: Object | None) -> Object | None:
    return {"id": target["id"], "type": target.get("type", PENDING_ID)} if target and target.get("id") else None


def port_ranges(items: list[str]) -> list[tuple[int, int]]:
    """None at all stands for every port, as it does on the server."""
    if items == [ALL_PORTS]:
        return []
    ranges = set()
    for item in items:
        found = re.fullmatch(r" *([0-9]{1,5})(?: *- *([0-9]{1,5}))? *", item)
        start, end = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= start <= end <= MAX_PORT:
            raise InvalidArguments(f"ports must be like 443 or 8000-8100, from 1 to {MAX_PORT}, or just all: {item!r}.")
        ranges.add((start, end))
    return sorted(ranges)


def changed_by(rule: Object, options: dict[str, Any], account: NetBirdAccount) -> Object:
    refuse_empty(options, "ports", *(f"{side}{form}" for side in SIDES for form in ("s", "_resource", "_peer")))
    changed = {**rule, **given(options, SETTINGS)}
    for side in SIDES:
        groups, resource, peer = (options.get(f"{side}{form}") for form in ("s", "_resource", "_peer"))
        if groups or resource or peer:
            target = account.require(RESOURCES, resource) if resource else None
            target = {"id": account.require(PEERS, peer)["id"], "type": "peer"} if peer else target
            changed.update({f"{side}s": account.ids(GROUPS, groups or []), f"{side}Resource": _reference(target)})
    protocol = changed["protocol"]
    if options.get("ports") is not None:
        changed["ports"] = port_ranges(options["ports"])
        if changed["ports"] and protocol in ("all", "icmp"):
            raise InvalidArguments(f"protocol: {protocol} has no ports. Use tcp or udp.")
    elif protocol in WITH_PORTS and rule["protocol"] not in (*WITH_PORTS, "all"):
        raise InvalidArguments(f"Give the ports of the {protocol} rule. To open every one, give ports: all.")
    elif protocol != rule["protocol"] and protocol not in WITH_PORTS:
        changed["ports"] = []
    if protocol == SSH and changed["action"] == "drop" and (options.get("protocol") or options.get("action")):
        raise InvalidArguments(f"NetBird grants the logins of a {SSH} rule even if it drops. Drop tcp to port 22.")
    changed["authorized_groups"] = _logins(changed, rule, options.get("authorized_groups"), account)
    if protocol == SSH and not changed["ports"] and options.get("ports") is None:
        # The server opens TCP for an SSH rule, and without ports all of it.
        changed["ports"] = [(_SSH_PORT, _SSH_PORT)]
    return changed


def _logins(rule: Object, before: Object, option: Object | None, account: NetBirdAccount) -> dict[str, list[str]]:
    """The local users by group. The server reads them whatever the sources are, and takes none to mean all for all."""
    if rule["protocol"] != SSH:
        if option is not None:
            raise InvalidArguments(f"NetBird uses authorized_groups only with protocol: {SSH}. Leave it out.")
        return {}
    sources, stored = rule["sources"], before["authorized_groups"]
    if option is None and before["protocol"] == SSH and not stored:
        if sources == before["sources"]:
            return {}
        stored = _logins_of(before)
    if option is None:
        logins = {
            group: users for group, users in stored.items() if group in sources or not sources + before["sources"]
        }
    else:
        logins = _given_logins(option, account)
        if sources and (others := account.names(GROUPS, logins.keys() - sources)):
            raise InvalidArguments(f"authorized_groups has {some(others)}, but sources does not. Make them agree.")
    missing = account.names(GROUPS, set(sources) - logins.keys())
    if missing or not logins:
        raise InvalidArguments(
            f"Say as which local users {some(missing) or 'which groups'} may log in, as in authorized_groups: "
            f"{{{(missing or ['GROUP'])[0]}: [deploy]}}. ['{EVERY_USER}'] allows every one, root included."
        )
    return logins


def _given_logins(option: Object, account: NetBirdAccount) -> dict[str, list[str]]:
    return {account.require(GROUPS, str(group))["id"]: _given_users(group, users) for group, users in option.items()}


def _given_users(group: str, users: Any) -> list[str]:
    items = users if isinstance(users, list) else [users]
    names = [name.strip() for item in items for name in (item.split(",") if isinstance(item, str) else [""])]
    if not (names and all(names)):
        raise InvalidArguments(f"authorized_groups needs a list of local users for {group}, or ['{EVERY_USER}'].")
    return _users(names)


def _logins_of(rule: Object) -> dict[str, list[str]]:
    """An SSH rule without them allows every local user, also to those who are not among its sources."""
    implied = {group: [EVERY_USER] for group in rule["sources"] if rule["protocol"] == SSH}
    return dict(rule["authorized_groups"] or implied)


def narrowed(rule: Object, options: dict[str, Any], account: NetBirdAccount) -> Object | None:
    """The rule with only the groups, resource, ports and users that the options still have. None if that is nothing.

    An option that cannot be read takes nothing away.
    """
    if rule["action"] != "accept":
        return rule
    kept = dict(rule)
    for key in ("sources", "destinations"):
        with contextlib.suppress(Failure):
            if options.get(key):
                kept[key] = sorted(set(rule[key]) & set(account.ids(GROUPS, options[key])))
    with contextlib.suppress(Failure):
        if name := options.get("destination_resource"):
            is_same = account.require(RESOURCES, name)["id"] == (rule["destinationResource"] or {}).get("id")
            kept.update({} if is_same else {"destinations": [], "destinationResource": None})
    with contextlib.suppress(Failure):
        if rule["protocol"] in WITH_PORTS and (wanted := port_ranges(options.get("ports") or [])):
            pairs = itertools.product(rule["ports"] or [(1, MAX_PORT)], wanted)
            common = {(max(one[0], other[0]), min(one[1], other[1])) for one, other in pairs}
            kept["ports"] = sorted((start, end) for start, end in common if start <= end)
    logins = _logins_of(rule)
    with contextlib.suppress(Failure):
        for group, users in _given_logins(options.get("authorized_groups") or {}, account).items():
            if group in logins and users != [EVERY_USER]:
                logins[group] = [user for user in users if {user, EVERY_USER} & {*logins[group]}]
    kept["sources"] = [group for group in kept["sources"] if logins.get(group) != []]
    if kept["sources"] != rule["sources"] or (rule["sources"] and logins != _logins_of(rule)):
        kept["authorized_groups"] = {group: logins[group] for group in kept["sources"] if group in logins}
    is_emptied = any(rule[key] and not kept[key] for key in ("sources", "destinations", "destinationResource", "ports"))
    return None if is_emptied else kept


def _is_resource(reference: Object | None) -> bool:
    return reference is not None and reference["type"] != "peer"


def reaches_resources(rule: Object, account: NetBirdAccount) -> bool:
    groups = [account.get(GROUPS, group) or {} for group in rule["destinations"]]
    return _is_resource(rule["destinationResource"]) or any(group.get("resources") for group in groups)


def _are_routed(group_ids: list[str], account: NetBirdAccount) -> bool:
    """Whether the groups stand for resources or routes, and for no peer."""
    groups = [account.get(GROUPS, group) or {"id": group} for group in group_ids]
    if not groups or any(group.get("peers") for group in groups):
        return False
    gates = {gate for route in account.all(ROUTES) for gate in route.get("access_control_groups") or []}
    return all(group.get("resources") or group["id"] in gates for group in groups)


def unused(rule: Object, posture_checks: list[str], account: NetBirdAccount) -> dict[str, str]:
    """What the server would store and never use, by the option that sets it."""
    found, destinations = {}, rule["destinations"]
    to_resource = _is_resource(rule["destinationResource"])
    if _is_resource(rule["sourceResource"]):
        found["source_resource"] = "ignores a network resource as a source. Give sources or source_peer."
    if posture_checks and rule["sourceResource"] and not (to_resource or _are_routed(destinations, account)):
        found["source_posture_checks"] = "skips posture checks from source_peer to peers. Put that peer in a group."
    if to_resource and rule["protocol"] == SSH:
        found["protocol"] = f"ignores {SSH} to a network resource. Give protocol: tcp and its port."
    if to_resource and rule["bidirectional"]:
        found["bidirectional"] = "ignores it, as a network resource cannot connect back. Leave it out."
    return found
