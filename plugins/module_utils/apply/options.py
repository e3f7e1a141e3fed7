"""The choices in which `k8s_resource`, `k8s_apply` and `workload` differ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..errors import InvalidArguments
from ..kube.objects import Object
from ..wait.goals import Goal, Ready
from ..wait.options import WaitOptions
from ..write.server_side import ServerSideApply
from ..write.strategies import ClientSideApply, Patch, Replace, Strategy


@dataclass(frozen=True)
class ApplyOptions:
    """Those without a comment are the modules' options of the same name."""

    strategy: Strategy
    wait_options: WaitOptions
    wait: bool
    goal: Goal = field(default_factory=Ready)
    # As one release: everything is dry-run first, a stage is written in parallel, and deleting spares data.
    # Otherwise one object at a time, in the order given.
    as_release: bool = True
    may_create: bool = True
    label_selector: str | None = None
    append_hash: bool = False
    continue_on_error: bool = False
    delete_all: bool = False
    delete_options: Object = field(default_factory=dict)
    # A deleted workload stays until its pods are gone.
    foreground_deletion: bool = False
    namespace: str | None = None
    set_name: str | None = None
    prune: bool = False
    prune_data: bool = False
    recreate_immutable: bool = False
    restart_on_config_change: bool = False
    restart_consumers: bool = False
    rollback_on_failure: bool = False


def strategy_from(params: dict[str, Any], warn: Callable[[str], None]) -> Strategy:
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
