"""Turn the options of `wait_ready`, in all their forms, into the targets of a wait."""

from __future__ import annotations

from typing import Any

from .. import options
from ..errors import InvalidArguments
from ..kube import selectors
from ..kube.objects import dig
from .goals import goal_from
from .targets import Target

TARGET_OPTIONS: options.Options = {
    **options.OBJECT,
    **options.LABEL_SELECTORS,
    "min_count": {"type": "int", "default": 1},
    "state": {"type": "str", "choices": ["ready", "present", "absent"], "default": "ready"},
    "condition": {"type": "raw", "aliases": ["wait_condition"], **options.SHOWN},
    "field": {"type": "str"},
    "value": {"type": "raw", **options.PAYLOAD},
}
_GOAL_OPTIONS = ("state", "condition", "wait_condition", "field", "value")


def targets_from(params: dict[str, Any]) -> list[Target]:
    """Return the task's one target, or a target for each item of `objects`.

    An item inherits the task's options, except that a goal of its own replaces the task's whole goal.
    """
    shared = {name: params[name] for name in TARGET_OPTIONS if params[name] is not None}
    if params["objects"] is None:
        return [_target(params)]
    targets = []
    for number, item in enumerate(params["objects"], 1):
        own = _as_options(item, f"objects, item {number}")
        overridden = _GOAL_OPTIONS if set(own) & {"state", "condition", "wait_condition", "field"} else ()
        inherited = {name: value for name, value in shared.items() if name not in overridden}
        targets.append(_target(_validated(TARGET_OPTIONS, {**inherited, **own}, f"objects, item {number}")))
    return targets


def _as_options(item: Any, place: str) -> dict[str, Any]:
    if isinstance(item, str) and "/" in item:
        kind, _slash, name = item.partition("/")
        return {"kind": kind, "name": name}
    if not isinstance(item, dict):
        raise InvalidArguments(f"{place} must be a dict, or text such as deploy/web.")
    if "name" in item and item["name"] is None:
        raise InvalidArguments(f"{place} has a name that is null, which would mean every object of its kind.")
    if "metadata" in item:
        # The empty name is refused later. None would mean every object of the kind.
        name, namespace = dig(item, "metadata", "name") or "", dig(item, "metadata", "namespace")
        item = {"kind": item.get("kind"), "api_version": item.get("apiVersion"), "name": name, "namespace": namespace}
    return {("api_version" if key == "apiVersion" else key): value for key, value in item.items() if value is not None}


def _target(params: dict[str, Any]) -> Target:
    if not params["kind"]:
        raise InvalidArguments("Each of objects needs a kind.")
    if params["name"] is not None and params["label_selectors"]:
        raise InvalidArguments("Give name or label_selectors, not both.")
    if params["min_count"] < 0:
        raise InvalidArguments("min_count cannot be negative.")
    condition = params["condition"]
    if isinstance(condition, str):
        name, _equals, status = condition.partition("=")
        condition = {"type": name, "status": status.capitalize() or "True"}
    if condition is not None:
        condition = _validated(options.CONDITION, condition, "condition")
        if not condition["type"]:
            raise InvalidArguments("condition needs a type.")
    return Target(
        params["kind"],
        params["namespace"],
        params["name"],
        selectors.for_labels(params["label_selectors"]),
        api_version=params["api_version"],
        min_count=params["min_count"],
        goal=goal_from(params["state"], condition, params["field"], params["value"]),
    )


def _validated(spec: options.Options, given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InvalidArguments(f"{place} must be text or a dict.")
    return options.validated(place, spec, given)
