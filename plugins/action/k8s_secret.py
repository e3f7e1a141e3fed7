# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..modules.k8s_secret import MODULE
from ..plugin_utils.action import TaskAction, run_id
from ..plugin_utils.controller_files import ControllerFiles


class ActionModule(TaskAction):
    module = MODULE

    def _adjust_arguments(self, arguments: dict[str, Any], files: ControllerFiles) -> dict[str, Any]:
        """Let all hosts and retries of this task share one rotation, however often its file is included."""
        if arguments.get("rotate") and arguments.get("rotation_id") is None:
            return {**arguments, "rotation_id": f"{run_id()} {self._task.get_path()}"}
        return arguments
