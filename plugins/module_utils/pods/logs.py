"""Read containers' logs, up to a limit for all of them together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..cluster.client import Client
from ..errors import Failure
from ..health.containers import containers_of
from ..http.client import Request
from ..kube.messages import LOG_IS_GONE
from ..kube.objects import POD, Object, Ref

MAX_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Log:
    pod: str
    container: str
    content: bytes


def containers_with_logs(pod: Object, previous: bool) -> list[str]:
    """The server refuses to give the log of a container that has not had the run asked for."""
    return [
        container.name
        for container in containers_of(pod)
        if container.previous_exit or (not previous and (container.running or container.exit))
    ]


def read_logs(client: Client, sources: list[tuple[Object, str]], query: dict[str, Any]) -> Iterator[Log]:
    room = MAX_BYTES
    for pod, container in sources:
        ref = Ref.of(POD, pod)
        limited = {**query, "container": container, "limitBytes": room + 1}
        request = Request("GET", f"{ref.path}/log", f"read the log of {container} in {ref}", limited, accept="*/*")
        content = client.send(request).content
        room -= len(content)
        if room < 0:
            raise Failure("TooLarge", f"The log is over {MAX_BYTES // 2**20} MiB. Set tail_lines or since_seconds.")
        if content.startswith(LOG_IS_GONE):
            raise Failure("NotFound", f"Cannot {request.action}: the node no longer has it.")
        yield Log(ref.name, container, content)
