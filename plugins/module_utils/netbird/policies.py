"""NetBird's access policies. Whatever is unclear or goes wrong, no policy is left allowing more than was asked."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from ..errors import Failure, InvalidArguments
from ..kube.objects import Object
from . import clashes, policy_rules
from .account import GROUPS, PEERS, POLICIES, POSTURE_CHECKS, RESOURCES, NetBirdAccount, ids_of
from .policy_rules import ALL_PORTS, EVERY_USER, SETTINGS, SIDES, SSH, WITH_PORTS
from .reconciler import PENDING_ID, NotStored, Reconciler, ResourceSpec, given_options

_CHECKS = "source_posture_checks"
_NEW_RULE: Object = {"enabled": True, "action": "accept"}


def fields_of(policy: Object) -> Object:
    """Return the policy's settable fields, normalised for comparing."""
    return {
        "name": policy["name"],
        "description": policy.get("description") or "",
        "enabled": bool(policy.get("enabled")),
        _CHECKS: ids_of(policy.get(_CHECKS)),
        "rules": [policy_rules.fields_of(rule) for rule in policy.get("rules") or []],
    }


def ensure(reconciler: Reconciler, options: dict[str, Any]) -> Object:
    """Create or update a policy to match the task's options, and return it.

    If the options are refused, the access that they take away is still closed before the task fails.
    """
    stored = reconciler.account.find(POLICIES, options["name"])
    try:
        fields = _desired(reconciler, stored, options)
    except Failure as failure:
        if stored:
            failure.msg += _close_despite_refusal(
                reconciler, stored, options, failure.reason in ("InvalidArguments", "Conflict")
            )
        raise
    return put(reconciler, stored, fields)


def _desired(reconciler: Reconciler, stored: Object | None, options: dict[str, Any]) -> Object:
    account = reconciler.account
    before = fields_of(stored or {"name": options["name"], "enabled": True})
    fields = {**before, **given_options(options, ("description", "enabled"))}
    if options.get(_CHECKS) is not None:
        fields[_CHECKS] = account.ids(POSTURE_CHECKS, options[_CHECKS])
    if options.get("rules") is not None:
        rule = before["rules"][0] if before["rules"] else policy_rules.fields_of({**_NEW_RULE, "name": before["name"]})
        fields["rules"] = [policy_rules.with_options(rule, options["rules"][0], account), *before["rules"][1:]]
    if not stored or fields != before:
        _check_writable(fields)
    if not stored or _is_on(fields):
        _refuse_ignored_settings(fields, before, options, account)
    if fields != before and _is_on(fields) and policy_rules.reaches_resources(fields["rules"][0], account):
        clashes.refuse_new_clashes(reconciler, {POLICIES: [{**fields, "id": stored["id"] if stored else PENDING_ID}]})
    return fields


def put(reconciler: Reconciler, stored: Object | None, fields: Object) -> Object:
    """Write the policy and return it. If the server stores one that allows more, delete or disable it and fail."""
    try:
        return reconciler.put(POLICY, stored, fields)
    except NotStored as failure:
        if _allows_more(fields_of(failure.written), fields):
            failure.msg += _close(reconciler, stored, failure.written)
        raise


def _is_on(fields: Object) -> bool:
    return bool(fields["enabled"]) and any(rule["enabled"] for rule in fields["rules"])


def _refuse_ignored_settings(fields: Object, before: Object, options: dict[str, Any], account: NetBirdAccount) -> None:
    """Raise InvalidArguments if the policy has a setting that NetBird would ignore.

    A setting that was already in force is refused only if the task gives it again.
    """
    stated = {**options, **(options.get("rules") or [{}])[0]}
    earlier = policy_rules.ignored_settings(before["rules"][0], before[_CHECKS], account) if _is_on(before) else {}
    for option, problem in policy_rules.ignored_settings(fields["rules"][0], fields[_CHECKS], account).items():
        # The dashboard makes every rule bidirectional, and that alone misleads nobody.
        if stated.get(option) or not (option in earlier or option == "bidirectional"):
            raise InvalidArguments(f"Policy {fields['name']} is refused for its {option}: NetBird {problem}")


def _close_despite_refusal(
    reconciler: Reconciler, stored: Object, options: dict[str, Any], names_are_known: bool
) -> str:
    """Close the access that a refused task would have taken away, and return a sentence for its message.

    The rule is narrowed only if `names_are_known`, because an unknown name may be just a typo.
    """
    before, wanted = fields_of(stored), (options.get("rules") or [{}])[0]
    if len(before["rules"]) != 1 or not _is_on(before):
        return ""
    rule = before["rules"][0]
    narrowed = policy_rules.narrowed_rule(rule, wanted, reconciler.account) if names_are_known else rule
    if (
        options.get("enabled") is False
        or (wanted.get("enabled") is False and rule["action"] == "accept")
        or not narrowed
    ):
        put(reconciler, stored, {**before, "enabled": False})
        return " The policy is disabled, as the task takes all of it away. To have it back, give enabled: true."
    if narrowed != rule:
        put(reconciler, stored, {**before, "rules": [narrowed]})
        return " What the task takes away is closed."
    return ""


def warnings(policy: Object, options: dict[str, Any]) -> Iterator[str]:
    """Yield warnings about a policy that is disabled without the task saying so, or whose SSH rule is too wide."""
    fields = fields_of(policy)
    if options["rules"] and options["enabled"] is None and not fields["enabled"]:
        yield f"Policy {fields['name']} is disabled, so its rule has no effect. Give enabled to say whether it should."
    for rule in fields["rules"] if _is_on(fields) else []:
        if rule["protocol"] == SSH and not rule["authorized_groups"]:
            yield f"Policy {fields['name']} lets every NetBird user log in as any local user. Give authorized_groups."
        if rule["protocol"] == SSH and not rule["ports"] and not options["rules"]:
            yield f"Policy {fields['name']} opens every TCP port beside SSH. Give ports: [22]."


def _check_writable(fields: Object) -> None:
    if len(fields["rules"]) > 1:
        msg = f"Policy {fields['name']} has {len(fields['rules'])} rules, and a write would keep only the first."
        raise Failure("Conflict", f"{msg} Split it into policies of one rule each.")
    rule = fields["rules"][0] if fields["rules"] else policy_rules.fields_of({})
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
    """Take away the access that the server granted unasked, and return a sentence that says how."""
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
    """Return the rule as a request has it, without the empty fields that the server would refuse.

    The server refuses a side that has both groups and a resource, even if one is empty, and ports beside port ranges.
    """
    ports: Object = {"ports": [str(start) for start, _end in rule["ports"]], "port_ranges": []}
    if any(start != end for start, end in rule["ports"]):
        ports = {"ports": [], "port_ranges": [{"start": start, "end": end} for start, end in rule["ports"]]}
    logins: Object = {
        group: [] if users == [EVERY_USER] else users for group, users in rule["authorized_groups"].items()
    }
    body = {**stored, **rule, **ports, "authorized_groups": logins}
    return {key: value for key, value in body.items() if key not in (*rule, *ports) or key in SETTINGS or value}


def _predicted(fields: Object, account: NetBirdAccount) -> Object:
    rules = [
        {**_rule_body(rule, {}), **{f"{side}s": account.summaries(GROUPS, rule[f"{side}s"]) for side in SIDES}}
        for rule in fields["rules"]
    ]
    return {**fields, "rules": rules}


def _with_names(fields: Object, account: NetBirdAccount) -> Object:
    """Return the fields with names in place of ids, and flattened so that a diff has only the rule's changed fields."""
    shown = {name: value for name, value in fields.items() if name != "rules"}
    shown[_CHECKS] = account.names(POSTURE_CHECKS, fields[_CHECKS])
    for rule in fields["rules"][:1]:
        ports = [str(start) if start == end else f"{start}-{end}" for start, end in rule["ports"]]
        shown.update({f"rule {name}": rule[name] for name in SETTINGS})
        logins = rule["authorized_groups"].items()
        shown["rule authorized_groups"] = {account.name(GROUPS, group): users for group, users in logins}
        shown["rule ports"] = ports or (ALL_PORTS if rule["protocol"] in WITH_PORTS else "")
        for side in SIDES:
            shown[f"rule {side}s"] = account.names(GROUPS, rule[f"{side}s"])
            if target := rule[f"{side}Resource"]:
                name = account.name(PEERS if target["type"] == "peer" else RESOURCES, target["id"])
                shown[f"rule {side}s"] = f"{name.removesuffix(f' {PENDING_ID}')} ({target['type']})"
    return shown


def as_result(policy: Object) -> Object:
    """Return the policy for a task's result, with no list null or missing."""
    lists = ("sources", "destinations", "ports", "port_ranges")
    rules = [{**rule, **{name: rule.get(name) or [] for name in lists}} for rule in policy.get("rules") or []]
    return {**policy, _CHECKS: ids_of(policy.get(_CHECKS)), "rules": rules}


POLICY = ResourceSpec(POLICIES, itemgetter("name"), fields_of, _body, _predicted, _with_names, identity=("name",))
