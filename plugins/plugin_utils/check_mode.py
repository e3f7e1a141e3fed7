"""The action that lets a NetBird task in check mode rely on what earlier tasks would have done."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from ansible import constants

from ..module_utils.netbird.check_mode import KEY
from ..module_utils.task import Result
from .action import TaskAction


class CheckModeAction(TaskAction):
    """The action of the NetBird modules, which carries check mode's predictions from task to task.

    A result lists the facts that it provides and requires, such as that a group exists. The task fails if no earlier
    task has provided a fact that it requires.
    """

    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> Result:
        result = super().run(tmp, task_vars)
        check_mode = result.pop(KEY, {})
        for requirement, reason, msg in check_mode.get("requires", []):
            if not _marker(requirement).exists():
                return self._failed(reason, msg)
        for fact in check_mode.get("provides", []):
            _marker(fact).touch()
        return result


def _marker(fact: str) -> Path:
    """Return the path of the file that records a fact, in the folder that all workers of one run share."""
    return Path(constants.DEFAULT_LOCAL_TMP, f"windlass-{hashlib.sha256(fact.encode()).hexdigest()}")
