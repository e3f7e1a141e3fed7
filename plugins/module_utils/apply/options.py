"""The choices in which `k8s_resource`, `k8s_apply` and `workload` differ."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..kube.objects import Object
from ..wait.goals import Goal, Ready
from ..wait.options import WaitOptions
from .strategies import Strategy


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
    rollback_on_failure: bool = False
