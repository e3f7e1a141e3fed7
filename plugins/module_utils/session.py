"""A task's connection to its cluster, with the few things that the code below the modules needs from the task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .clouds.platform import ClusterGone, Platform
from .cluster.client import Client
from .cluster.connect import connect, platform_of
from .cluster.discovery import Discovery
from .errors import ApiError

if TYPE_CHECKING:
    from .task import Task


@dataclass(frozen=True)
class Session:
    client: Client
    discovery: Discovery
    check_mode: bool
    warn: Callable[[str], None]
    progress: Callable[[str], None]
    secrets: set[str]


def open_session(task: Task, platform: Platform | None = None) -> Session:
    client = connect(platform or platform_of(task.params))
    task.cleanup.callback(client.close)
    client.warn = task.warn
    return Session(client, Discovery(client), task.check_mode, task.warn, task.progress, task.secrets)


def open_unless_gone(task: Task, platform: Platform | None = None) -> Session | None:
    """For a task with a `state`. None if that is absent, and the whole cluster is."""
    platform = platform or platform_of(task.params)
    if task.params["state"] == "absent":
        try:
            platform.check_existence()
        except ClusterGone as gone:
            task.warn(f"Counted as absent. {gone.msg}")
            return None
        except ApiError as error:
            if not (error.reason == "Forbidden" and platform.settings.locates_the_server):
                raise
    return open_session(task, platform)
