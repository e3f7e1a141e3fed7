# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Write a server's kubeconfig for remote use on that server, or merge it into a file on the controller."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.cluster.auth import kubeconfig_files
from ..module_utils.errors import Failure
from ..module_utils.k3s import system
from ..module_utils.k3s.layout import KUBECONFIG
from ..plugin_utils.arguments import as_plain_data
from ..plugin_utils.k3s import kubeconfig
from ..plugin_utils.k3s.files import to_yaml


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = as_plain_data(self._task.args)
        if not arguments["original"]:
            msg = f"k3s has not written {KUBECONFIG}."
            return {"changed": self._task.check_mode, "failed": not self._task.check_mode, "msg": msg}
        try:
            original = kubeconfig_files.parse(base64.b64decode(arguments["original"]), None)
            remote = kubeconfig.for_remote_use(original, **arguments["settings"])
            if arguments.get("merge_into"):
                return self._merge(remote, Path(arguments["merge_into"]).expanduser().resolve())
        except Failure as failure:
            return {"failed": True, "reason": failure.reason, "msg": failure.msg}
        plan = {"content": base64.b64encode(to_yaml(remote).encode()).decode()}
        try:
            return dict(
                self._execute_module(
                    "windlass.cluster._k3s_host", {"step": "kubeconfig", "plan": plan}, task_vars=task_vars
                )
            )
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _merge(self, remote: kubeconfig.Kubeconfig, path: Path) -> dict[str, Any]:
        try:
            existing = kubeconfig_files.parse(path.read_bytes(), path, anchored=False) if path.exists() else {}
            merged = kubeconfig.merged(existing, remote, str(path))
            changed = merged != existing or path.stat().st_mode & 0o777 != 0o600
            if changed and not self._task.check_mode:
                system.write(str(path), to_yaml(merged).encode(), 0o600)
        except OSError as error:
            raise Failure("LocalFile", f"Cannot update {path}: {error.strerror}.") from None
        return {"changed": changed, "path": str(path), "context": remote["current-context"]}
