"""Hold back a pod that counts as ready only because nobody has yet seen its container exit."""

from __future__ import annotations

import contextlib
import threading
import time
from http import HTTPStatus

from ..cluster.client import Client
from ..errors import Failure
from ..health.containers import ContainerStatus, containers_of
from ..health.status import seconds
from ..http.client import Request
from ..http.retry import Deadline
from ..http.transport import NetworkError
from ..kube.objects import POD, Object, Ref, dig
from .budgets import Budgets

# The kubelet takes up to this long to report that a container has exited.
REPORTING_LAG = 5
LONGEST_CHECK = 15
# Each probe takes a connection. Past this many, new containers serve the reporting lag instead.
MAX_PROBES = 4
LISTEN_SECONDS = 0.25
_SILENCE_SECONDS = 3


class StabilityCheck:
    def __init__(self, client: Client, budgets: Budgets) -> None:
        self._client = client
        self._budgets = budgets
        self._probes: dict[tuple[str, str], LogProbe] = {}
        self._held_back: set[tuple[str, str]] = set()

    def reason_to_wait(self, pods: list[Object]) -> str | None:
        """Why the pods of one workload do not count as ready yet."""
        for position, pod in enumerate(sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])):
            for container in containers_of(pod) if dig(pod, "status", "phase") == "Running" else ():
                key = pod["metadata"]["uid"], container.name
                title = f"{container.title} of pod {pod['metadata']['name']}"
                # A pod's status shows the exit a moment before its workload's does.
                if key in self._held_back and not container.running:
                    return f"{title} has exited"
                # Replicas run the same program, so the oldest speaks for all that have not restarted.
                if container.running and (container.restarts or not position) and self._is_too_young(pod, container):
                    self._held_back.add(key)
                    return f"{title} has only just {'restarted' if container.restarts else 'started'}"
        return None

    def _is_too_young(self, pod: Object, container: ContainerStatus) -> bool:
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


class LogProbe:
    """Whether a container that the kubelet has just called running still is.

    Its status lags by up to seconds, and without a readiness probe "running" means ready, so a program that exits at
    once can complete a rollout. A followed log does not lag: it ends as soon as the container has.
    """

    def __init__(self, client: Client, pod: Object, container: str) -> None:
        self._listening: Deadline | None = None
        self._ended = False
        query = {"container": container, "follow": True, "tailLines": 0}
        request = Request("GET", f"{Ref.of(POD, pod).path}/log", "follow a log", query)
        threading.Thread(target=self._listen, args=(client, request), daemon=True).start()

    @property
    def alive(self) -> bool:
        """False until it is known, and for good if the log may not be read."""
        return self._listening is not None and not self._listening.remaining and not self._ended

    def _listen(self, client: Client, request: Request) -> None:
        transport = client.transport
        with contextlib.suppress(NetworkError, Failure):
            reply = transport.open("GET", request.target, {}, None, _SILENCE_SECONDS)
            if reply.status == HTTPStatus.OK:
                self._listening = Deadline(LISTEN_SECONDS)
            for _chunk in transport.chunks(reply):
                if self.alive:
                    return
            self._ended = True
