# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import os
from typing import Any

from ..module_utils.cluster.auth.kubeconfig import DEFAULT_PATH
from ..module_utils.task import Result
from ..modules.kubeconfig import MODULE
from ..plugin_utils import compat
from ..plugin_utils.action import TaskAction


class ActionModule(TaskAction):
    module = MODULE

    def _call(self, arguments: dict[str, Any], variables: dict[str, Any]) -> Result:
        """Through a tunnel it edits the controller's files, so it refuses a path that other tasks read on the host."""
        if self._has_tunnel:
            named = self._templar.template(variables.get("windlass_kubeconfig"))
            hosts = str(named or compat.task_environment(self).get("KUBECONFIG") or DEFAULT_PATH).split(os.pathsep)
            if both := [path for path in hosts if path in (arguments.get("path"), arguments.get("dest"))]:
                return self._failed(
                    "TunnelFailed",
                    f"With windlass_ssh_tunnel, this task would use the controller's {both[0]}, while other tasks read "
                    "the host's. Set windlass_ssh_tunnel: false in its vars, and delegate it to mean the controller's.",
                )
        return super()._call(arguments, variables)
