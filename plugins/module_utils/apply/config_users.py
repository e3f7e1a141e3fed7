"""Find the pods and revisions that still need a ConfigMap or Secret."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..health.revisions import pod_template_of
from ..kube.objects import (
    CONTROLLER_REVISION,
    POD,
    REPLICA_SET,
    APIResource,
    Object,
    controller_of,
    describe_object,
    dig,
    has_ended,
    is_terminating,
    uid_of,
)
from ..manifests.config_hash import all_references
from ..wait.rollouts import revision_number


class User(NamedTuple):
    """A pod, a revision or a workload that uses a ConfigMap or Secret, and its title in a message."""

    obj: Object
    title: str


def users_by_config(
    listed: Callable[[APIResource], list[Object]], workloads: list[Object]
) -> dict[tuple[str, str], list[User]]:
    """Return the users of each ConfigMap and Secret in one namespace, by kind and name.

    `listed` lists a resource in that namespace. `workloads` are the task's own, as they are after the task.
    """
    users = defaultdict(list)
    for user, spec in _pod_specs(listed, workloads):
        for key in all_references(spec):
            users[key].append(user)
    return users


def _pod_specs(listed: Callable[[APIResource], list[Object]], workloads: list[Object]) -> Iterator[tuple[User, Object]]:
    """Yield the spec of each workload, of its current and its previous revision, and of each pod that has not ended."""
    for workload in workloads:
        yield User(workload, describe_object(workload)), workload["spec"]
    by_owner = defaultdict(list)
    for revision in (*listed(REPLICA_SET), *listed(CONTROLLER_REVISION)):
        if controller_of(revision) and dig(revision.get("data") or revision, "spec", "template", "spec"):
            by_owner[controller_of(revision)["uid"]].append(revision)
    by_uid = {uid_of(workload): workload for workload in workloads}
    for uid, revisions in by_owner.items():
        revisions.sort(key=revision_number, reverse=True)
        # By template where that is known, because the controller may not have made the newest revision yet.
        current = pod_template_of(by_uid.get(uid) or revisions[0])
        previous = [revision for revision in revisions if pod_template_of(revision) != current][:1]
        for revision in (*previous, *([] if uid in by_uid else revisions[:1])):
            owner = controller_of(revision)
            title = f"revision {revision_number(revision)} of {owner['kind']} {owner['name']}"
            yield User(revision, title), pod_template_of(revision)["spec"]
    for pod in listed(POD):
        if not is_terminating(pod) and not has_ended(pod):
            yield User(pod, describe_object(pod)), pod["spec"]
