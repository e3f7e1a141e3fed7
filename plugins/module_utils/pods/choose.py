"""Choose pods by a name, a workload such as `deploy/web` or a selector, and choose a container of a pod."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..cluster.session import Session
from ..errors import Failure, InvalidArguments
from ..health.check import health_of
from ..health.status import condition
from ..kube import selectors
from ..kube.objects import POD, REPLICA_SET, Object, Ref, controller_of, dig, has_ended, is_terminating
from ..text import join_some

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class NoPod(Failure):
    """The failure for a pod that is missing or not usable.

    It has its own type because, in check mode, an earlier task may only have dry-run the pod's creation.
    """


@contextlib.contextmanager
def not_found_as_no_pod() -> Iterator[None]:
    """Raise a NotFound failure of the block as NoPod, with the same reason and message."""
    try:
        yield
    except Failure as failure:
        raise NoPod(failure.reason, failure.msg) if failure.reason == "NotFound" else failure from None


def pods_of(
    session: Session,
    namespace: str | None,
    kind: str,
    name: str | None,
    labels: str | None,
    api_version: str | None = None,
) -> list[Object]:
    """Return the pods that a name or a label selector stands for, or fail with NotFound if there are none.

    The best pod to use comes first: terminating pods go last, then ready goes before unready, then new before old.
    """
    if name is not None:
        ref = ref_of(session, namespace, name, kind, api_version)
        return pods_for(session, ref, session.client.get_existing(ref))
    if not labels:
        raise InvalidArguments("Name a pod or a workload, or give label_selectors.")
    namespace = session.client.scope(POD, namespace)
    return _best_first(session.client.list(POD, namespace, labels).objects, f"matches {labels} in {namespace}")


def ref_of(
    session: Session, namespace: str | None, name: str, kind: str = "Pod", api_version: str | None = None
) -> Ref:
    """Return the Ref for a name. A kind in the name, as in deploy/web, overrides `kind`."""
    if "/" in name:
        kind, _slash, name = name.partition("/")
    return session.client.ref(POD if kind == "Pod" else session.discovery.resolve(kind, api_version), namespace, name)


def pods_for(session: Session, ref: Ref, found: Object) -> list[Object]:
    """Return the pods of a pod, workload or Service that has already been read, in the order of `pods_of`."""
    return _best_first(
        [found] if ref.resource.plural == "pods" else _pods_selected_by(session, ref, found), f"belongs to {ref}"
    )


def running_pod(session: Session, namespace: str | None, name: str | None, labels: str | None) -> Object:
    """Return the pod of that name, or else a ready pod of the workload or selector. Raise NoPod if there is none.

    A pod that is named need not be ready, but must not have ended.
    """
    pods = _candidates(session, namespace, name, labels)
    pod, phase = pods[0], dig(pods[0], "status", "phase")
    is_named = name is not None and name.rpartition("/")[2] == pod["metadata"]["name"]
    if not (is_named or is_serving(pod)):
        raise no_ready_pod_error(pods)
    if has_ended(pod):
        raise NoPod("NoReadyPod", f"{Ref.of(POD, pod)} has ended ({phase}), so nothing can run in it.")
    return pod


def is_serving(pod: Object) -> bool:
    """Return whether the pod is ready and not terminating."""
    return bool(condition(pod, "Ready")) and not is_terminating(pod)


def no_ready_pod_error(pods: list[Object]) -> NoPod:
    """Build the failure that says that none of these pods is ready, with the state of the first few."""
    states = join_some([f"{pod['metadata']['name']}: {health_of(pod).message}" for pod in pods], 3, "; ")
    return NoPod("NoReadyPod", f"No pod is ready ({states}). Wait for one first, or name a pod.")


def current_pods(session: Session, namespace: str | None, name: str | None, labels: str | None) -> list[Object]:
    """Return all pods that the name or the labels stand for, ready or not, sorted by name.

    Pods that have ended or are terminating are left out. Raise NoPod if none remains.
    """
    found = _candidates(session, namespace, name, labels)
    pods = [pod for pod in found if not is_terminating(pod) and not has_ended(pod)]
    if not pods:
        names = join_some([pod["metadata"]["name"] for pod in found])
        raise NoPod("NoReadyPod", f"Every pod has ended or is being deleted ({names}), so nothing can run in one.")
    return sorted(pods, key=lambda pod: pod["metadata"]["name"])


def container_names(pod: Object) -> list[str]:
    """Return the names of the pod's init, regular and ephemeral containers."""
    keys = ("initContainers", "containers", "ephemeralContainers")
    return [container["name"] for key in keys for container in pod["spec"].get(key) or []]


def container_in(pod: Object, wanted: str | None) -> str:
    """Return the name of the `wanted` container, or fail with NotFound if the pod lacks it.

    None stands for the default container: the one in kubectl's annotation, or else the first.
    """
    names = container_names(pod)
    if wanted is None:
        default = dig(pod, "metadata", "annotations", DEFAULT_CONTAINER)
        return str(default if default in names else pod["spec"]["containers"][0]["name"])
    if wanted not in names:
        raise Failure("NotFound", f"{Ref.of(POD, pod)} has no container {wanted}. It has {', '.join(names)}.")
    return wanted


def _candidates(session: Session, namespace: str | None, name: str | None, labels: str | None) -> list[Object]:
    with not_found_as_no_pod():
        return pods_of(session, namespace, "Pod", name, labels)


def _best_first(pods: list[Object], wanted: str) -> list[Object]:
    if not pods:
        raise Failure("NotFound", f"No pod {wanted}.")
    pods.sort(key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
    return sorted(pods, key=lambda pod: (is_terminating(pod), not condition(pod, "Ready")))


def _pods_selected_by(session: Session, ref: Ref, workload: Object) -> list[Object]:
    labels = selectors.of_workload(workload)
    if not labels:
        raise InvalidArguments(f"{ref} selects no pods. Name a pod, a workload or a Service with a selector.")
    pods = session.client.list(POD, ref.namespace, labels).objects
    if ref.group not in ("apps", "batch"):
        return pods
    # Another workload's pods may carry the same labels.
    owners = {workload["metadata"]["uid"]}
    if ref.kind == "Deployment":
        replica_sets = session.client.list(REPLICA_SET, ref.namespace, labels, metadata_only=True).objects
        owners = {found["metadata"]["uid"] for found in replica_sets if controller_of(found).get("uid") in owners}
    return [pod for pod in pods if controller_of(pod).get("uid") in owners]
