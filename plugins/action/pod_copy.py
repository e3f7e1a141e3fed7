# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..module_utils.pods.copy.plan import names_a_folder
from ..modules.pod_copy import MODULE
from ..plugin_utils.action import TaskAction
from ..plugin_utils.controller_files import ControllerFiles


class ActionModule(TaskAction):
    module = MODULE

    def _adjust_arguments(self, arguments: dict[str, Any], files: ControllerFiles) -> dict[str, Any]:
        path = arguments.get("local_path")
        if not (files.are_local and path and isinstance(path, str)) or arguments.get("state") == "from_pod":
            return arguments
        # The search drops the path's ending that means "the folder's content", so it is added back.
        ending = "/" if names_a_folder(path) else ""
        return {**arguments, "local_path": files.find_path("files", path) + ending}
