"""Ansible's private API, as far as the k3s role uses it."""

from __future__ import annotations

from typing import Any


def task_id(task: Any) -> str:
    """An ID that is the same for all hosts of a task, and differs each time that its file is included."""
    return str(task._uuid)
