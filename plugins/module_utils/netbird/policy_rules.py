"""The single rule of a NetBird policy: its fields, how a task changes it, and which settings NetBird would ignore."""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from ..text import join_some
from .account import GROUPS, PEERS, RESOURCES, ROUTES, NetBirdAccount, ids_of
from .reconciler import PENDING_ID, given_options, refuse_empty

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
    """Return the rule's settable fields, normalised for comparing. `ports` holds every port and range as a pair."""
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


def accepting_rules(policy: Object) -> list[Object]:
    """Return the policy's enabled rules whose action is accept, or [] if the policy is disabled."""
    rules = (policy.get("rules") or []) if policy.get("enabled") else []
    return [rule for rule in rules if rule.get("enabled") and rule.get("action") == "accept"]


def _users(names: list[str] | None) -> list[str]:
    """Return the sorted local users, or ["*"] for all of them, which is also how the server reads an empty list."""
    return sorted(set(names)) if names and EVERY_USER not in names else [EVERY_USER]


def _reference(target: Object | None) -> Object | None:
    return {"id": target["id"], "type": target.get("type", PENDING_ID)} if target and target.get("id") else None


def port_ranges(items: list[str]) -> list[tuple[int, int]]:
    """Return the option `ports` as sorted (start, end) pairs. An empty list means every port, as on the server."""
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


def with_options(rule: Object, options: dict[str, Any], account: NetBirdAccount) -> Object:
    """Return the rule's fields with the task's options applied. Raise InvalidArguments if they do not fit together."""
    refuse_empty(options, "ports", *(f"{side}{form}" for side in SIDES for form in ("s", "_resource", "_peer")))
    changed = {**rule, **given_options(options, SETTINGS)}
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
    changed["authorized_groups"] = _authorized_groups(changed, rule, options.get("authorized_groups"), account)
    if protocol == SSH and not changed["ports"] and options.get("ports") is None:
        # An SSH rule also opens TCP, and without ports the server would open every port.
        changed["ports"] = [(_SSH_PORT, _SSH_PORT)]
    return changed


def _authorized_groups(
    rule: Object, before: Object, option: Object | None, account: NetBirdAccount
) -> dict[str, list[str]]:
    """Return the rule's `authorized_groups`: for each group's id, the local users that it may log in as.

    The server applies them whatever the rule's sources are. Without any, it lets everyone log in as any local user.
    """
    if rule["protocol"] != SSH:
        if option is not None:
            raise InvalidArguments(f"NetBird uses authorized_groups only with protocol: {SSH}. Leave it out.")
        return {}
    sources, stored = rule["sources"], before["authorized_groups"]
    if option is None and before["protocol"] == SSH and not stored:
        if sources == before["sources"]:
            return {}
        stored = _effective_logins(before)
    if option is None:
        logins = {
            group: users for group, users in stored.items() if group in sources or not sources + before["sources"]
        }
    else:
        logins = _given_logins(option, account)
        if sources and (others := account.names(GROUPS, logins.keys() - sources)):
            raise InvalidArguments(f"authorized_groups has {join_some(others)}, but sources does not. Make them agree.")
    missing = account.names(GROUPS, set(sources) - logins.keys())
    if missing or not logins:
        raise InvalidArguments(
            f"Say as which local users {join_some(missing) or 'which groups'} may log in, as in authorized_groups: "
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


def _effective_logins(rule: Object) -> dict[str, list[str]]:
    """Return a stored rule's local users by group, with "*" for each source of an SSH rule that names none.

    Such a rule allows every local user, even to NetBird users who are not among its sources.
    """
    implied = {group: [EVERY_USER] for group in rule["sources"] if rule["protocol"] == SSH}
    return dict(rule["authorized_groups"] or implied)


def narrowed_rule(rule: Object, options: dict[str, Any], account: NetBirdAccount) -> Object | None:
    """Return the rule with only the groups, resource, ports and users that the options also have.

    Return None if the rule would then allow nothing. An option that is invalid or cannot be resolved takes nothing
    away.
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
    logins = _effective_logins(rule)
    with contextlib.suppress(Failure):
        for group, users in _given_logins(options.get("authorized_groups") or {}, account).items():
            if group in logins and users != [EVERY_USER]:
                logins[group] = [user for user in users if {user, EVERY_USER} & {*logins[group]}]
    kept["sources"] = [group for group in kept["sources"] if logins.get(group) != []]
    if kept["sources"] != rule["sources"] or (rule["sources"] and logins != _effective_logins(rule)):
        kept["authorized_groups"] = {group: logins[group] for group in kept["sources"] if group in logins}
    is_emptied = any(rule[key] and not kept[key] for key in ("sources", "destinations", "destinationResource", "ports"))
    return None if is_emptied else kept


def _is_resource(reference: Object | None) -> bool:
    return reference is not None and reference["type"] != "peer"


def reaches_resources(rule: Object, account: NetBirdAccount) -> bool:
    """Return whether the rule's destination is a network resource, or a group that contains one."""
    groups = [account.get(GROUPS, group) or {} for group in rule["destinations"]]
    return _is_resource(rule["destinationResource"]) or any(group.get("resources") for group in groups)


def _are_routed(group_ids: list[str], account: NetBirdAccount) -> bool:
    """Return whether each of the groups has network resources or controls access to a route, and none has a peer."""
    groups = [account.get(GROUPS, group) or {"id": group} for group in group_ids]
    if not groups or any(group.get("peers") for group in groups):
        return False
    gates = {gate for route in account.all(ROUTES) for gate in route.get("access_control_groups") or []}
    return all(group.get("resources") or group["id"] in gates for group in groups)


def ignored_settings(rule: Object, posture_checks: list[str], account: NetBirdAccount) -> dict[str, str]:
    """Return the settings that the server would store but ignore, as an explanation for each option's name."""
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
