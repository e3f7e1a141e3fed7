"""Let a checked NetBird task count on what the tasks checked before it would have done."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from ansible import constants

from ..module_utils.netbird.check_mode import KEY
from ..module_utils.task import Result
from .action import TaskAction


class ForeseeingAction(TaskAction):
    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> Result:
        result = super().run(tmp, task_vars)
        foresight = result.pop(KEY, {})
        for need, reason, msg in foresight.get("needs", []):
            if not _marker(need).exists():
                return {"failed": True, "changed": False, "reason": reason, "msg": msg}
        for achievement in foresight.get("achieves", []):
            _marker(achievement).touch()
        return result


def _marker(fact: str) -> Path:
    """In the folder that Ansible makes for one run, which all its workers share."""
    return Path(constants.DEFAULT_LOCAL_TMP, f"windlass-{hashlib.sha256(fact.encode()).hexdigest()}")
