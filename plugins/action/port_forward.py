# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import contextlib
import multiprocessing
import os
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

from ..module_utils.daemon import start_daemon
from ..module_utils.task import Result
from ..modules.port_forward import MODULE
from ..plugin_utils import compat
from ..plugin_utils.action import TaskAction, run_id
from ..plugin_utils.controller_files import ControllerFiles

# Keeps the forwarder's pipe open. It ends when the forwarder stops reading the pipe, or the controller stops reading
# the script's output.
_HOLD = "exec 3>{}; while echo >&3 && echo; do sleep 1; done"


class ActionModule(TaskAction):
    module = MODULE
    _supports_async = False

    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> Result:
        result = super().run(tmp, task_vars)
        if pipe := result.pop("lease", None):
            controller = (multiprocessing.parent_process() or multiprocessing.current_process()).pid
            start_daemon(lambda: self._hold_pipe_open(pipe, controller or 0))
        return result

    def _adjust_arguments(self, arguments: dict[str, Any], files: ControllerFiles) -> dict[str, Any]:
        return {**arguments, "_run_id": run_id()}

    def _hold_pipe_open(self, pipe: str, controller: int) -> None:
        """Hold the forwarder's pipe open, on the machine where it runs, for as long as Ansible's main process runs."""

        def watch() -> None:
            while _is_running(controller):
                time.sleep(0.1)
            os.killpg(0, signal.SIGKILL)

        compat.stop_logging()
        threading.Thread(target=watch, daemon=True).start()
        script = _HOLD.format(shlex.quote(pipe))
        if self._has_tunnel:
            subprocess.run(["sh", "-c", script], check=False)
        else:
            compat.run_on_host(self, script)


def _is_running(process: int) -> bool:
    """Return whether a process is running. A zombie, which has ended but was not waited for, does not count."""
    try:
        os.kill(process, 0)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    return True
