"""Hold back a pod that counts as ready only because nobody has yet seen its container exit."""

from __future__ import annotations

import time

from ..health.containers import ContainerStatus, containers_of, will_restart
from ..health.revisions import Pods
from ..health.rollouts import counts
from ..health.status import condition, epoch_seconds
from ..kube.objects import Object, dig, mappings
from .budgets import Budgets
from .options import SHORTEST_RUN

LONGEST_CHECK = 15
# A container's start is recorded in whole seconds.
_ROUNDING = 1


class StabilityCheck:
    """Decides whether a workload's containers have run for long enough to count as ready.

    A container that has never restarted is checked only with `checks_new`.
    """

    def __init__(self, budgets: Budgets, checks_new: bool) -> None:
        self._budgets = budgets
        self._checks_new = checks_new
        self._seen_unready: set[str] = set()
        self._seen_starting: set[tuple[str, str]] = set()
        self._held_back: set[tuple[str, str]] = set()

    def observe(self, workload: Object, pods: list[Object]) -> None:
        """Note which containers of a workload that is not ready have yet to start, and since when the others run."""
        self._seen_unready.add(workload["metadata"]["uid"])
        for pod in pods:
            running = {container.name: container for container in containers_of(pod) if container.running}
            for spec in _container_specs(pod["spec"]):
                if spec["name"] in running:
                    self._seconds_seen(pod, running[spec["name"]])
                else:
                    self._seen_starting.add((pod["metadata"]["uid"], spec["name"]))

    def reason_to_wait(self, workload: Object, pods: list[Object]) -> str | None:
        """Return why the pods of a workload that the cluster calls ready do not count as ready yet, or None."""
        running, reasons = [pod for pod in pods if dig(pod, "status", "phase") == "Running"], []
        for pod in running:
            for container in containers_of(pod):
                key = pod["metadata"]["uid"], container.name
                title = f"{container.title} of pod {pod['metadata']['name']}"
                # A goal such as a pod's phase is still met after the exit that we were waiting to rule out.
                if key in self._held_back and not (container.running or _has_completed(pod, container)):
                    reasons.append(f"{title} has exited")
                elif container.running and self._is_too_young(pod, container):
                    self._held_back.add(key)
                    reasons.append(f"{title} has only just {'restarted' if container.restarts else 'started'}")
        if not running and self._may_be_too_young(workload):
            return "its pods have only just started"
        return next(iter(reasons), None)

    def disagreement(self, workload: Object, pods: Pods) -> str | None:
        """Return a reason to wait if a workload's status counts more ready pods than it has, and otherwise None.

        The status does so for a moment after a pod has crashed.
        """
        live, counted = pods.current + pods.outdated, counts(workload).ready
        ready = sum(bool(condition(pod, "Ready")) for pod in live)
        if ready >= counted:
            return None
        # A control plane for several clusters reports on pods that it does not hold.
        if not live and self._budgets.age(workload["metadata"]["uid"], "without pods") >= SHORTEST_RUN:
            return None
        return f"{ready} of its pods are ready, though its status says {counted}"

    def _is_too_young(self, pod: Object, container: ContainerStatus) -> bool:
        """Return whether a running container has yet to outlast its previous run or, if it is new, SHORTEST_RUN."""
        # Our own clock bounds the delay, should the node's be ahead.
        seen = self._seconds_seen(pod, container)
        age = max(seen, time.time() - epoch_seconds(container.running.get("startedAt")))
        if previous := container.previous_exit:
            last_run = epoch_seconds(previous.get("finishedAt")) - epoch_seconds(previous.get("startedAt"))
            return age < min(last_run + SHORTEST_RUN, LONGEST_CHECK)
        if container.restarts:
            # The kubelet does not always say how the previous run ended.
            return age < LONGEST_CHECK
        if not self._checks_new or container.name not in _without_probe(pod["spec"]):
            return False
        # The kubelet reports an exit as late as it reports a start, and the node's clock may be behind.
        is_new_to_us = (pod["metadata"]["uid"], container.name) in self._seen_starting and seen < SHORTEST_RUN
        return is_new_to_us or age < SHORTEST_RUN + _ROUNDING

    def _may_be_too_young(self, workload: Object) -> bool:
        """Return whether a workload whose pods cannot be seen became ready too recently to trust.

        The time counts from when the workload became ready, since its containers' start times are unknown.
        """
        metadata, spec = workload["metadata"], dig(workload, "spec", "template", "spec")
        if not (self._checks_new and spec and metadata["uid"] in self._seen_unready and _without_probe(spec)):
            return False
        return counts(workload).desired > 0 and self._budgets.age(metadata["uid"], "ready") < SHORTEST_RUN

    def _seconds_seen(self, pod: Object, container: ContainerStatus) -> float:
        return self._budgets.age(pod["metadata"]["uid"], container.name, container.restarts)


def _has_completed(pod: Object, container: ContainerStatus) -> bool:
    return container.exit.get("exitCode") == 0 and not will_restart(pod, container)


def _container_specs(pod_spec: Object) -> list[Object]:
    """Return the specs of the containers that keep running, including the init containers that are sidecars."""
    sidecars = [spec for spec in mappings(pod_spec.get("initContainers")) if spec.get("restartPolicy") == "Always"]
    return [*pod_spec["containers"], *sidecars]


def _without_probe(pod_spec: Object) -> set[str]:
    return {spec["name"] for spec in _container_specs(pod_spec) if not {"readinessProbe", "startupProbe"} & spec.keys()}
