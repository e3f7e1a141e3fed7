"""The stages in which a release is written, and the kinds that it must not delete lightly."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from ..kube.objects import APIResource, Object, dig, group_and_kind, is_built_in
from .plan import FOUNDATIONS

Item = TypeVar("Item")

_NEEDED_BY_WORKLOADS, _WORKLOADS = 1, 3
_STAGES = {
    **dict.fromkeys(FOUNDATIONS, 0),
    # Someone who is not an administrator may bind only a role that exists.
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding"), 2),
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"), _WORKLOADS),
    **dict.fromkeys(("Job", "CronJob", "Pod", "HorizontalPodAutoscaler"), _WORKLOADS),
    # These put a workload of the release in the way of later requests.
    **dict.fromkeys(("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"), 4),
    **dict.fromkeys(("ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding"), 4),
}
_DATA_KINDS = (*FOUNDATIONS, "PersistentVolumeClaim", "PersistentVolume")


def in_stages(items: Iterable[Item], kind_of: Callable[[Item], APIResource]) -> list[list[Item]]:
    stages: dict[int, list[Item]] = {}
    for item in items:
        kind = kind_of(item)
        stages.setdefault(
            _STAGES.get(kind.kind, _NEEDED_BY_WORKLOADS) if is_built_in(kind.group) else _WORKLOADS, []
        ).append(item)
    return [stages[number] for number in sorted(stages)]


def holds_data(obj: Object) -> bool:
    group, kind = group_and_kind(obj)
    takes_its_claims = dig(obj, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    return is_built_in(group) and (kind in _DATA_KINDS or takes_its_claims)


def may_hold_data(obj: Object) -> bool:
    """Stricter, for replacing: nobody can tell what an operator does when its resource is deleted."""
    return holds_data(obj) or not is_built_in(group_and_kind(obj)[0]) or bool(dig(obj, "spec", "volumeClaimTemplates"))
