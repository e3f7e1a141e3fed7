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
from ..text import MAX_LINES

MAX_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Log:
    """The log of one container, as raw bytes."""

    pod: str
    container: str
    content: bytes


def containers_with_logs(pod: Object, previous: bool) -> list[str]:
    """Return the names of the containers that have a log, or with `previous` a log of their previous run.

    The server refuses a request for the log of a run that has not happened.
    """
    return [
        container.name
        for container in containers_of(pod)
        if container.previous_exit or (not previous and (container.running or container.exit))
    ]


def read_logs(client: Client, sources: list[tuple[Object, str]], query: dict[str, Any]) -> Iterator[Log]:
    """Yield the log of each (pod, container name). Fail with TooLarge once they exceed the limit together."""
    room, lines = MAX_BYTES, 0
    for pod, container in sources:
        ref = Ref.of(POD, pod)
        limited = {**query, "container": container, "limitBytes": room + 1}
        request = Request("GET", f"{ref.path}/log", f"read the log of {container} in {ref}", limited, accept="*/*")
        content = client.send(request).content
        room, lines = room - len(content), lines + content.count(b"\n")
        if room < 0 or lines > MAX_LINES:
            size = f"{MAX_BYTES // 2**20} MiB" if room < 0 else f"{MAX_LINES:,} lines"
            raise Failure("TooLarge", f"The log is over {size}. Set tail_lines or since_seconds.")
        if content.startswith(LOG_IS_GONE):
            raise Failure("NotFound", f"Cannot {request.action}: the node no longer has it.")
        yield Log(ref.name, container, content)
