"""NetBird's access policies. Whatever is unclear or goes wrong, none is left allowing more than was asked."""

from __future__ import annotations

import re
from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from .account import GROUPS, PEERS, POLICIES, POSTURE_CHECKS, RESOURCES, NetBirdAccount, ids_of
from .reconciler import PENDING_ID, NotStored, Reconciler, ResourceSpec, given, refuse_empty

PROTOCOLS = ["all", "tcp", "udp", "icmp", "netbird-ssh"]
SIDES = ("source", "destination")
ALL_PORTS = "all"
MAX_PORT = 65535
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
        "authorized_groups": {
            group: sorted(users or []) for group, users in (rule.get("authorized_groups") or {}).items()
        },
    }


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
            # A dict is a resource that the caller has at hand.
            target = account.require(RESOURCES, resource) if isinstance(resource, str) else resource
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
        changed["ports"] = []
    if protocol != "netbird-ssh":
        changed["authorized_groups"] = {}
    return changed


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
    body = {**stored, **rule, **ports}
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
        shown.update({f"rule {name}": rule[name] for name in (*_SETTINGS, "authorized_groups")})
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
