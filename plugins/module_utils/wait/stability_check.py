"""Hold back a pod that counts as ready only because nobody has yet seen its container exit."""

from __future__ import annotations

import time

from ..cluster.client import Client
from ..health.containers import ContainerStatus, containers_of
from ..health.status import seconds
from ..kube.objects import Object, dig
from .budgets import Budgets
from .log_probe import LogProbe

# The kubelet takes up to this long to report that a container has exited.
REPORTING_LAG = 5
LONGEST_CHECK = 15
# Each pulse takes a connection. Past this many, new containers serve the reporting lag instead.
MAX_PROBES = 4


class StabilityCheck:
    def __init__(self, client: Client, budgets: Budgets) -> None:
        self._client = client
        self._budgets = budgets
        self._probes: dict[tuple[str, str], LogProbe] = {}
        self._doubted: set[tuple[str, str]] = set()

    def doubt(self, pods: list[Object]) -> str | None:
        """Why the pods of one workload do not count as ready yet."""
        for position, pod in enumerate(sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])):
            for container in containers_of(pod) if dig(pod, "status", "phase") == "Running" else ():
                key = pod["metadata"]["uid"], container.name
                title = f"{container.title} of pod {pod['metadata']['name']}"
                # A pod's status shows the exit a moment before its workload's does.
                if key in self._doubted and not container.running:
                    return f"{title} has exited"
                # Replicas run the same program, so the oldest speaks for all that have not restarted.
                if container.running and (container.restarts or not position) and self._is_doubtful(pod, container):
                    self._doubted.add(key)
                    return f"{title} has only just {'restarted' if container.restarts else 'started'}"
        return None

    def _is_doubtful(self, pod: Object, container: ContainerStatus) -> bool:
        key = pod["metadata"]["uid"], container.name
        # Our own clock bounds the delay, should the node's be ahead.
        age = max(
            self._budgets.age(*key, container.restarts), time.time() - seconds(container.running.get("startedAt"))
        )
        if previous := container.previous_exit:
            last_run = seconds(previous.get("finishedAt")) - seconds(previous.get("startedAt"))
            return age < min(last_run + REPORTING_LAG, LONGEST_CHECK)
        if container.restarts:
            # The kubelet does not always say how the previous run ended.
            return age < LONGEST_CHECK
        spec = next((found for found in pod["spec"]["containers"] if found["name"] == container.name), None)
        if age >= REPORTING_LAG or spec is None or "readinessProbe" in spec or "startupProbe" in spec:
            return False
        if key not in self._probes and len(self._probes) < MAX_PROBES:
            self._probes[key] = LogProbe(self._client, pod, container.name)
        return not (key in self._probes and self._probes[key].alive)
