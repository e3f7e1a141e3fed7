"""Whether a container that the kubelet has just called running still is.

Its status lags by up to seconds, and without a readiness probe "running" means ready, so a program that exits at
once can complete a rollout. A followed log does not lag: it ends as soon as the container has.
"""

from __future__ import annotations

import contextlib
import threading
from http import HTTPStatus

from ..cluster.client import Client
from ..cluster.transport import NetworkError
from ..errors import Failure
from ..http.client import Request
from ..http.retry import Deadline
from ..kube.objects import POD, Object, Ref

LISTEN_SECONDS = 0.25
_SILENCE_SECONDS = 3


class LogProbe:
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
            reply = transport.send("GET", request.target, transport.headers(), None, _SILENCE_SECONDS)
            if reply.status == HTTPStatus.OK:
                self._listening = Deadline(LISTEN_SECONDS)
            for _chunk in transport.chunks(reply):
                if self.alive:
                    return
            self._ended = True
