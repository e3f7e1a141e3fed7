"""Find what is wrong with a workload's pods, and assign each problem to a budget of `fail_after`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from ..kube.messages import MISSING_VOLUME_SOURCE, RUNTIME_PREAMBLE, UNBOUND_PVC
from ..kube.objects import Object, dig
from .check import health_of
from .containers import FATAL_REASONS, ContainerStatus, LeftRunning, containers_of, left_running, will_restart
from .revisions import Pods
from .rollouts import counts
from .status import condition, count, epoch_seconds

FATAL = "fatal"
SANDBOX_FAILED = "FailedCreatePodSandBox"
_PULL_REASONS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)
_CONFIG_REASONS = ("CreateContainerConfigError", "CreateContainerError", "PreCreateHookError", "PreStartHookError")
_NODE_COMING, _NO_NODE_COMING = ("TriggeredScaleUp", "Nominated"), ("NotTriggerScaleUp", "FailedScaleUp")
# The kubelet forgets a container's crashes after it has run this long.
_BACKOFF_RESET_SECONDS = 600


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with a pod, or with the object that should create pods.

    `budget` is a key of `fail_after`, or FATAL, or None for a problem that fails a wait only at its time-out.
    """

    subject: Object
    budget: str | None
    reason: str
    message: str
    container: ContainerStatus | None = None


class Related(Protocol):
    """A source of facts about the objects that are related to a pod or workload."""

    def events(self, obj: Object) -> list[Object]:
        """Return the object's events, oldest first."""

    def exists(self, singular: str, namespace: str, name: str) -> bool:
        """Return whether a ConfigMap or Secret is known to exist. `singular` is its kind in lower case."""


def problems_of(workload: Object, pods: Pods, related: Related) -> list[Problem]:
    """Return the problems of a workload's current pods, of creating its pods, and of a StatefulSet's outdated pods."""
    found = [problem for pod in pods.current for problem in _pod_problems(pod, workload, pods, related)]
    return [*found, *_creation_problems(workload, pods, related), *_outdated_pod_problems(workload, pods)]


def is_crash_looping(container: ContainerStatus) -> bool:
    """Return whether the container keeps crashing, as opposed to having restarted at some time in its past."""
    since_previous = epoch_seconds(container.exit.get("finishedAt")) - epoch_seconds(
        container.previous_exit.get("finishedAt")
    )
    return container.reason == "CrashLoopBackOff" or (bool(container.exit) and since_previous < _BACKOFF_RESET_SECONDS)


def held_open_problem(pod: Object, left: LeftRunning) -> Problem:
    """Return the problem of a Job's pod that other containers keep running after its main container has ended."""
    names = ", ".join(container.name for container in left.others)
    holders = f"container {names} keeps" if len(left.others) == 1 else f"containers {names} keep"
    advice = "A sidecar ends with its Job if it is an init container with restartPolicy: Always"
    message = f"{left.main.title} {left.main.last_exit}, but {holders} the pod running. {advice}"
    return Problem(pod, None, "SidecarRunning" if left.is_certain else "ContainerRunning", message, left.main)


def _pod_problems(pod: Object, workload: Object, pods: Pods, related: Related) -> Iterator[Problem]:
    health = health_of(pod)
    if health.state == "ready":
        return
    events = related.events(pod)
    unready = [container for container in containers_of(pod) if not container.ready]
    if dig(pod, "status", "phase") == "Failed":
        culprit = next((container for container in unready if container.exit.get("exitCode")), None)
        yield Problem(pod, None, health.reason, health.message, culprit)
    elif health.reason == "Unschedulable":
        yield _unschedulable(pod, health.message, events, pods)
    elif sandbox := _setup_failures(pod, events, SANDBOX_FAILED):
        cause = RUNTIME_PREAMBLE.sub("", sandbox[-1])
        yield Problem(pod, "create", SANDBOX_FAILED, f"its sandbox cannot be created: {cause}")
    elif mounts := _setup_failures(pod, events, "FailedMount"):
        mount = next((words for words in reversed(mounts) if MISSING_VOLUME_SOURCE.search(words)), mounts[-1])
        source = MISSING_VOLUME_SOURCE.search(mount)
        # The kubelet may take two minutes to try again, and until then its last event stands.
        if source and source[1] and related.exists(source[1], pod["metadata"]["namespace"], source[2]):
            yield Problem(pod, None, "FailedMount", f"{source[1]} {source[2]} exists now, and is yet to be mounted")
        else:
            yield Problem(pod, "config" if source else None, "FailedMount", mount)
    elif unready:
        started = [container for container in unready if container.reason != "PodInitializing"]
        is_job = workload["kind"] == "Job"
        left = left_running(pod, workload) if is_job else None
        for container in started or unready[:1]:
            if left and container == left.main:
                yield held_open_problem(pod, left)
            else:
                yield _container_problem(pod, container, events, retried_by_job=is_job)
    else:
        yield Problem(pod, None, health.reason, health.message)


def _container_problem(pod: Object, container: ContainerStatus, events: list[Object], retried_by_job: bool) -> Problem:
    reason, words = container.reason, container.waiting.get("message", "")
    field_path = f"spec.{'initContainers' if container.init else 'containers'}{{{container.name}}}"
    own = [event for event in events if dig(event, "involvedObject", "fieldPath") in (None, field_path)]
    if reason in FATAL_REASONS:
        return Problem(pod, FATAL, reason, f"{container.title}: {words}", container)
    if reason in _PULL_REASONS:
        errors = [event["message"] for event in own if event.get("message", "").startswith("Failed to pull")]
        cause = RUNTIME_PREAMBLE.sub("", (errors or [words])[-1])
        message = f"{container.title} cannot pull {container.status.get('image')}: {cause}"
        return Problem(pod, "image_pull", "ImagePullBackOff", message, container)
    if reason in _CONFIG_REASONS:
        return Problem(pod, "config", reason, f"{container.title}: {words}", container)
    probe = [event["message"].strip() for event in own if event.get("reason") == "Unhealthy"][-1:]
    if container.exit or container.previous_exit:
        killers = [failure for failure in probe if not failure.startswith("Readiness")]
        message = "; ".join([f"{container.title} {container.last_exit} (restarts: {container.restarts})", *killers])
        is_left_to_job = retried_by_job and dig(pod, "spec", "restartPolicy") == "OnFailure"
        budget = "restarts" if will_restart(pod, container) and not is_left_to_job else None
        return Problem(pod, budget, "CrashLoopBackOff", message, container)
    latest = probe or [event.get("message", "") for event in own[-1:] if container.waiting]
    return Problem(pod, None, reason, "; ".join([container.activity, *latest]), container)


def _unschedulable(pod: Object, message: str, events: list[Object], pods: Pods) -> Problem:
    scaling = [event for event in events if event.get("reason") in (*_NODE_COMING, *_NO_NODE_COMING)]
    if scaling and scaling[-1]["reason"] in _NODE_COMING:
        return Problem(pod, None, "Unschedulable", f"{message} A node is coming: {scaling[-1].get('message')}")
    # Pods that are still shutting down may hold the resources that this pod needs.
    budget = None if pods.terminating else "unbound_claim" if UNBOUND_PVC.search(message) else "unschedulable"
    return Problem(pod, budget, "Unschedulable", message)


def _setup_failures(pod: Object, events: list[Object], reason: str) -> list[str]:
    """Return the messages of the events with this reason, unless the pod has since got its volumes and sandbox."""
    has_container_events = any(dig(event, "involvedObject", "fieldPath") for event in events)
    if has_container_events or condition(pod, "PodReadyToStartContainers") or dig(pod, "status", "podIP"):
        return []
    return [event.get("message", "") for event in events if event.get("reason") == reason]


def _creation_problems(workload: Object, pods: Pods, related: Related) -> Iterator[Problem]:
    creator = pods.creator
    if workload["kind"] == "Pod":
        return
    if workload["kind"] in ("Deployment", "ReplicaSet", "ReplicationController"):
        failure = condition(creator or workload, "ReplicaFailure")
    else:
        lacking = (
            not count(workload, "status", "active")
            if workload["kind"] == "Job"
            else counts(workload).total < counts(workload).desired
        )
        attempts = [
            event for event in related.events(workload) if event.get("reason") in ("FailedCreate", "SuccessfulCreate")
        ]
        failure = attempts[-1] if lacking and attempts else None
    if failure and failure.get("reason") == "FailedCreate":
        # Without the ReplicaSets, the Deployment's condition may be an old revision's.
        budget = "create" if creator and not pods.terminating else None
        yield Problem(creator or workload, budget, "FailedCreate", f"pods cannot be created: {failure.get('message')}")


def _outdated_pod_problems(workload: Object, pods: Pods) -> Iterator[Problem]:
    for pod in pods.outdated if workload["kind"] == "StatefulSet" else ():
        if (health := health_of(pod)).state != "ready":
            advice = "It is of an older revision, and a StatefulSet waits for it: delete it to let the rollout go on."
            yield Problem(pod, None, health.reason, f"{health.message}. {advice}")
