"""The choices in which the modules that write manifests differ."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import InvalidArguments
from ..kube.messages import ANNOTATIONS_TOO_LONG, APPLY_CONFLICT, DUPLICATE_ENTRIES, IMMUTABLE, UNKNOWN_FIELD
from ..kube.objects import APIResource, Object
from ..wait.goals import Goal, Ready
from ..wait.options import WaitOptions
from ..write.server_side import ServerSideApply
from ..write.strategies import ClientSideApply, Patch, Replace, Strategy


@dataclass(frozen=True)
class ApplyOptions:
    """How a list of manifests is applied or deleted. A field without a comment is the module option of that name.

    The fields that every module has to decide have no default. The others are features that a module may offer.
    """

    strategy: Strategy
    wait_options: WaitOptions
    wait: bool
    # Dry-run every object before the first write, so that one rejected manifest changes nothing.
    dry_run_first: bool
    # Go through the objects in stages by kind, each stage in parallel, and not one by one in the order given.
    staged: bool
    # Do not delete an object that may hold data, unless `prune_data` is set.
    protect_data: bool
    # Keep the objects in their ApplySet, and warn of taking one over from another ApplySet, Helm or a scaler.
    owns_objects: bool
    # Take a manifest's resourceVersion as a precondition, instead of ignoring it.
    check_resource_version: bool

    # What `wait` waits for.
    goal: Goal = field(default_factory=Ready)
    # False for `state: patched`.
    may_create: bool = True
    # Advice that names the module's own options: for each error of the server that a pattern finds, for a field that
    # is invalid beside a live one, and for an object that is kept because of its data.
    advice: Mapping[re.Pattern[str], str] = field(default_factory=dict)
    clash_advice: str = ""
    data_advice: str = ""
    # Keep an object if one of the guard's checks is forbidden. Not for a module that makes the objects itself.
    keep_unchecked: bool = False
    # A namespace that the module creates in a real run, so that check mode does not warn that it is missing.
    new_namespace: str | None = None
    # The kinds whose CRDs the module creates or changes in a real run, and which the server may not know yet.
    new_resources: frozenset[APIResource] = frozenset()
    # The manifests are those that another program will send, so none of our checks and conversions applies.
    verbatim: bool = False
    # A deleted workload stays until its pods are gone.
    foreground_deletion: bool = False
    label_selector: str | None = None
    append_hash: bool = False
    create_only: bool = False
    continue_on_error: bool = False
    delete_all: bool = False
    delete_options: Object = field(default_factory=dict)
    namespace: str | None = None
    set_name: str | None = None
    prune: bool = False
    prune_data: bool = False
    recreate_immutable: bool = False
    restart_on_config_change: bool = False
    restart_consumers: bool = False
    rollback_on_failure: bool = False


def declarative_options(wait_options: WaitOptions, wait: bool, force_conflicts: bool = True) -> ApplyOptions:
    """Return the options that `k8s_apply`, `workload` and `netbird_expose` share.

    These modules own their objects, and use server-side apply.
    """
    return ApplyOptions(
        ServerSideApply(force_conflicts=force_conflicts, take_over=True),
        wait_options,
        wait,
        dry_run_first=True,
        staged=True,
        protect_data=True,
        owns_objects=True,
        check_resource_version=False,
    )


def imperative_options(params: dict[str, Any], warn: Callable[[str], None]) -> ApplyOptions:
    """Return the options that `k8s_resource` and `k8s_service` share.

    These modules write or delete just what the task says, in the order given.
    """
    strategy = _strategy(params, warn)
    clash_advice = (
        "The manifest is valid, but not together with what the object already has. Set the old field to null, or use "
        "k8s_apply or force: true, which remove it."
    )
    return ApplyOptions(
        strategy,
        WaitOptions(0, None),
        wait=False,
        dry_run_first=False,
        staged=False,
        protect_data=False,
        owns_objects=False,
        check_resource_version=True,
        advice=_imperative_advice(params, strategy),
        clash_advice="" if isinstance(strategy, Replace) else clash_advice,
    )


def _imperative_advice(params: dict[str, Any], strategy: Strategy) -> dict[re.Pattern[str], str]:
    """Return the advice that holds for this write strategy and for the options that the module has."""
    advice = {IMMUTABLE: "The module k8s_apply can do that, with recreate_immutable."}
    if isinstance(strategy, ServerSideApply):
        advice[APPLY_CONFLICT] = "Set server_side_apply.force_conflicts to take those fields over."
        advice[DUPLICATE_ENTRIES] = "Without server_side_apply, both are kept."
        advice[UNKNOWN_FIELD] = "validate can let it pass only without server_side_apply."
    elif "validate" in params:
        advice[UNKNOWN_FIELD] = "To have it dropped with a warning, set validate: {fail_on_error: false}."
    if isinstance(strategy, ClientSideApply):
        advice[ANNOTATIONS_TOO_LONG] = "apply: true keeps a copy there, and the module k8s_apply does not."
    return advice


def _strategy(params: dict[str, Any], warn: Callable[[str], None]) -> Strategy:
    """Choose the write strategy from the options `apply`, `server_side_apply`, `force`, `merge_type` and `validate`."""
    validate = params.get("validate") or {}
    if validate.get("version"):
        raise InvalidArguments(
            "validate.version cannot be honoured: the cluster validates, as its own version. Remove it."
        )
    strictness = "Warn" if validate.get("fail_on_error") is False else "Strict"
    validation = strictness if validate.get("strict", True) else "Ignore"
    if params["apply"] and params.get("server_side_apply"):
        return ServerSideApply(validation=validation, **params["server_side_apply"])
    if params.get("server_side_apply"):
        warn("server_side_apply has no effect without apply: true.")
    if params["apply"]:
        return ClientSideApply(validation=validation)
    if params["force"]:
        return Replace(validation=validation)
    return Patch(validation=validation, merge_types=tuple(params["merge_type"] or Patch.merge_types))
