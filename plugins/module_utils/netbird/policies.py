"""NetBird's access policies. Whatever is unclear or goes wrong, none is left allowing more than was asked."""

from __future__ import annotations

import re
from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from ..text import some
from . import clashes
from .account import GROUPS, PEERS, POLICIES, POSTURE_CHECKS, RESOURCES, NetBirdAccount, ids_of
from .reconciler import PENDING_ID, NotStored, Reconciler, ResourceSpec, given, refuse_empty

PROTOCOLS = ["all", "tcp", "udp", "icmp", "netbird-ssh"]
SIDES = ("source", "destination")
ALL_PORTS = "all"
MAX_PORT = 65535
EVERY_USER = "*"
_SSH = "netbird-ssh"
_SSH_PORT = 22
_WITH_PORTS = ("tcp", "udp")
_CHECKS = "source_posture_checks"
_SETTINGS = ("name", "description", "enabled", "action", "protocol", "bidirectional")
_NEW_RULE: Object = {"enabled": True, "action": "accept"}


def fields_of(policy: Object) -> Object:
    return {
        "name": policy["name"],
        "description": policy.get("description") or "",
        "enabled": bool(policy.get("enabled")),
        _CHECKS: ids_of(policy.get(_CHECKS)),
        "rules": [_rule_fields(rule) for rule in policy.get("rules") or []],
    }


def _rule_fields(rule: Object) -> Object:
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


def ensure(reconciler: Reconciler, options: dict[str, Any]) -> Object:
    account = reconciler.account
    stored = account.find(POLICIES, options["name"])
    before = fields_of(stored or {"name": options["name"], "enabled": True})
    fields = {**before, **given(options, ("description", "enabled"))}
    if options.get(_CHECKS) is not None:
        fields[_CHECKS] = account.ids(POSTURE_CHECKS, options[_CHECKS])
    if options.get("rules") is not None:
        rule = before["rules"][0] if before["rules"] else _rule_fields({**_NEW_RULE, "name": before["name"]})
        fields["rules"] = [_changed_rule(rule, options["rules"][0], account), *before["rules"][1:]]
    if not stored or fields != before:
        _check_writable(fields)
    if not stored or _is_on(fields):
        _refuse_unused(fields, before, options)
    if fields != before and _is_on(fields) and _has_resources(fields["rules"][0], account):
        clashes.refuse_new(account, policies=[{**fields, "id": stored["id"] if stored else PENDING_ID}])
    return put(reconciler, stored, fields)


def put(reconciler: Reconciler, stored: Object | None, fields: Object) -> Object:
    try:
        return reconciler.put(POLICY, stored, fields)
    except NotStored as failure:
        if _allows_more(fields_of(failure.written), fields):
            failure.msg += _close(reconciler, stored, failure.written)
        raise


def _changed_rule(rule: Object, options: dict[str, Any], account: NetBirdAccount) -> Object:
    refuse_empty(options, "ports", *(f"{side}{form}" for side in SIDES for form in ("s", "_resource", "_peer")))
    changed = {**rule, **given(options, _SETTINGS)}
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
    elif protocol in _WITH_PORTS and rule["protocol"] not in (*_WITH_PORTS, "all"):
        raise InvalidArguments(f"Give the ports of the {protocol} rule. To open every one, give ports: all.")
    elif protocol != rule["protocol"] and protocol not in _WITH_PORTS:
        # The server opens TCP for an SSH rule, and without ports all of it.
        changed["ports"] = [(_SSH_PORT, _SSH_PORT)] if protocol == _SSH else []
    return {**changed, "authorized_groups": _logins(changed, rule, options.get("authorized_groups"), account)}


def _logins(rule: Object, before: Object, option: Object | None, account: NetBirdAccount) -> dict[str, list[str]]:
    """The local users by group. The server reads them whatever the sources are, and takes none to mean all for all."""
    if rule["protocol"] != _SSH:
        if option is not None:
            raise InvalidArguments(f"NetBird uses authorized_groups only with protocol: {_SSH}. Leave it out.")
        return {}
    sources, stored = rule["sources"], before["authorized_groups"]
    if option is None and before["protocol"] == _SSH and not stored:
        return {}
    if option is None:
        logins = {
            group: users for group, users in stored.items() if group in sources or not sources + before["sources"]
        }
    else:
        logins = {
            account.require(GROUPS, str(group))["id"]: _given_users(group, users) for group, users in option.items()
        }
        if sources and (others := account.names(GROUPS, logins.keys() - sources)):
            raise InvalidArguments(f"authorized_groups has {some(others)}, but sources does not. Make them agree.")
    missing = account.names(GROUPS, set(sources) - logins.keys())
    if missing or not logins:
        raise InvalidArguments(
            f"Say as which local users {some(missing) or 'which groups'} may log in, as in authorized_groups: "
            f"{{{(missing or ['GROUP'])[0]}: [deploy]}}. ['{EVERY_USER}'] allows every one, root included."
        )
    return logins


def _given_users(group: str, users: Any) -> list[str]:
    names = [name.strip() for name in users.split(",")] if isinstance(users, str) else users
    if not (names and isinstance(names, list) and all(isinstance(name, str) and name.strip() for name in names)):
        raise InvalidArguments(f"authorized_groups needs a list of local users for {group}, or ['{EVERY_USER}'].")
    return _users(names)


def _is_on(fields: Object) -> bool:
    return bool(fields["enabled"]) and any(rule["enabled"] for rule in fields["rules"])


def _is_resource(reference: Object | None) -> bool:
    return reference is not None and reference["type"] != "peer"


def _has_resources(rule: Object, account: NetBirdAccount) -> bool:
    groups = [account.get(GROUPS, group) or {} for group in rule["destinations"]]
    return _is_resource(rule["destinationResource"]) or any(group.get("resources") for group in groups)


def _unused(fields: Object) -> dict[str, str]:
    """What the server would store and never use, by the option that sets it."""
    found = {}
    for rule in fields["rules"][:1]:
        reaches_resource = _is_resource(rule["destinationResource"])
        if _is_resource(rule["sourceResource"]):
            found["source_resource"] = "a network resource as a source. Give sources or source_peer."
        if fields[_CHECKS] and rule["sourceResource"] and not reaches_resource:
            found[_CHECKS] = "posture checks from one peer to other peers. Put the peer in a group, and give sources."
        if reaches_resource and rule["protocol"] == _SSH:
            found["protocol"] = f"{_SSH} to a network resource. Give protocol: tcp and its port."
        if reaches_resource and rule["bidirectional"]:
            found["bidirectional"] = (
                "bidirectional with a network resource, which cannot connect back. Set it to false."
            )
    return found


def _refuse_unused(fields: Object, before: Object, options: dict[str, Any]) -> None:
    """What was in force before stands in the way only of a task that asks for it again."""
    stated = {**options, **(options.get("rules") or [{}])[0]}
    earlier = _unused(before) if _is_on(before) else {}
    for option, problem in _unused(fields).items():
        # The dashboard makes every rule bidirectional, and that alone misleads nobody.
        if stated.get(option) or not (option in earlier or option == "bidirectional"):
            raise InvalidArguments(
                f"Policy {fields['name']} cannot have this {option}: NetBird stores and ignores {problem}"
            )


def allows_every_login(policy: Object) -> bool:
    fields = fields_of(policy)
    return _is_on(fields) and any(
        rule["protocol"] == _SSH and not rule["authorized_groups"] for rule in fields["rules"]
    )


def _check_writable(fields: Object) -> None:
    if len(fields["rules"]) > 1:
        msg = f"Policy {fields['name']} has {len(fields['rules'])} rules, and a write would keep only the first."
        raise Failure("Conflict", f"{msg} Split it into policies of one rule each.")
    rule = fields["rules"][0] if fields["rules"] else _rule_fields({})
    parts = {f"{side}s": rule[f"{side}s"] or rule[f"{side}Resource"] for side in SIDES} | {"protocol": rule["protocol"]}
    if missing := [name for name, value in parts.items() if not value]:
        raise InvalidArguments(f"Policy {fields['name']} needs a rule with {' and '.join(missing)}.")


def _allows_more(kept: Object, asked: Object) -> bool:
    def access(rule: Object) -> Object:
        return {
            key: value for key, value in rule.items() if key not in ("name", "description", "sources", "destinations")
        }

    wanted = asked["rules"][0]
    is_policy_wider = not asked["enabled"] or not set(kept[_CHECKS]) >= set(asked[_CHECKS])
    return kept["enabled"] and any(
        is_policy_wider
        or access(rule) != access(wanted)
        or any(not set(rule[f"{side}s"]) <= set(wanted[f"{side}s"]) for side in SIDES)
        for rule in kept["rules"]
        if rule["enabled"] and rule["action"] == "accept"
    )


def _close(reconciler: Reconciler, before: Object | None, written: Object) -> str:
    """Take away the access that the server granted unasked, and say how."""
    try:
        if not before:
            reconciler.delete(POLICY, written)
            return " It would have allowed more than was asked, so it was deleted again."
        reconciler.put(POLICY, written, {**fields_of(before), "enabled": False})
    except Failure as failure:
        return f" It now allows more than was asked: disable it. {failure.msg}"
    return " It would have allowed more than was asked, so it has its earlier rule and is disabled."


def _body(fields: Object, stored: Object) -> Object:
    earlier: list[Object] = [*(stored.get("rules") or []), {}]
    return {**stored, **fields, "rules": [_rule_body(rule, old) for rule, old in zip(fields["rules"], earlier)]}


def _rule_body(rule: Object, stored: Object) -> Object:
    """The server refuses both forms of a side, even if one is empty, and ports beside ranges."""
    ports: Object = {"ports": [str(start) for start, _end in rule["ports"]], "port_ranges": []}
    if any(start != end for start, end in rule["ports"]):
        ports = {"ports": [], "port_ranges": [{"start": start, "end": end} for start, end in rule["ports"]]}
    logins: Object = {
        group: [] if users == [EVERY_USER] else users for group, users in rule["authorized_groups"].items()
    }
    body = {**stored, **rule, **ports, "authorized_groups": logins}
    return {key: value for key, value in body.items() if key not in (*rule, *ports) or key in _SETTINGS or value}


def _predicted(fields: Object, account: NetBirdAccount) -> Object:
    rules = [
        {**_rule_body(rule, {}), **{f"{side}s": account.summaries(GROUPS, rule[f"{side}s"]) for side in SIDES}}
        for rule in fields["rules"]
    ]
    return {**fields, "rules": rules}


def _with_names(fields: Object, account: NetBirdAccount) -> Object:
    """Flat, so that a diff has only the rule's fields that differ."""
    shown = {name: value for name, value in fields.items() if name != "rules"}
    shown[_CHECKS] = account.names(POSTURE_CHECKS, fields[_CHECKS])
    for rule in fields["rules"][:1]:
        ports = [str(start) if start == end else f"{start}-{end}" for start, end in rule["ports"]]
        shown.update({f"rule {name}": rule[name] for name in _SETTINGS})
        logins = rule["authorized_groups"].items()
        shown["rule authorized_groups"] = {account.name(GROUPS, group): users for group, users in logins}
        shown["rule ports"] = ports or (ALL_PORTS if rule["protocol"] in _WITH_PORTS else "")
        for side in SIDES:
            shown[f"rule {side}s"] = account.names(GROUPS, rule[f"{side}s"])
            if target := rule[f"{side}Resource"]:
                name = account.name(PEERS if target["type"] == "peer" else RESOURCES, target["id"])
                shown[f"rule {side}s"] = f"{name.removesuffix(f' {PENDING_ID}')} ({target['type']})"
    return shown


def shown(policy: Object) -> Object:
    """The policy for a result: no list is null or missing."""
    lists = ("sources", "destinations", "ports", "port_ranges")
    rules = [{**rule, **{name: rule.get(name) or [] for name in lists}} for rule in policy.get("rules") or []]
    return {**policy, _CHECKS: ids_of(policy.get(_CHECKS)), "rules": rules}


POLICY = ResourceSpec(POLICIES, itemgetter("name"), fields_of, _body, _predicted, _with_names, identity=("name",))
