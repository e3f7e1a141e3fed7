# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..modules.container_image import MODULE
from ..plugin_utils.action import TaskAction
from ..plugin_utils.controller_files import ControllerFiles


class ActionModule(TaskAction):
    module = MODULE

    def _adjust_arguments(self, arguments: dict[str, Any], files: ControllerFiles) -> dict[str, Any]:
        # In the action group's other modules, `context` is a kubeconfig context. A default meant for them is dropped
        # when the image has another source.
        groups = [each.get("group/windlass.cluster.k8s") or {} for each in self._task.module_defaults or []]
        if any("context" in defaults for defaults in groups) and (arguments.get("image") or arguments.get("main")):
            arguments.pop("context", None)
        for name in ("context", "main", "requirements"):
            path = arguments.get(name)
            # A search for "." would find files/ itself, and put any keys that it holds into the image.
            if files.are_local and isinstance(path, str) and path.partition("/")[0] not in (".", ".."):
                arguments[name] = files.find_path("files", path)
        return arguments
