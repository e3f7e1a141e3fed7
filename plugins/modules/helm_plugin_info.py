#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_plugin_info
short_description: List Helm's plugins
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Returns the Helm plugins that are installed on the host that runs the task.
extends_documentation_fragment:
  - windlass.cluster.helm
  - windlass.cluster.helm.ignored
  - windlass.cluster.helm.ignored_login
attributes:
  check_mode: {description: Only reads., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  plugin_name:
    description: Return only the plugin with this name.
    type: str
"""

EXAMPLES = r"""
- name: List the installed Helm plugins
  windlass.cluster.helm_plugin_info:
  register: helm_plugins
"""

RETURN = r"""
plugin_list:
  description: The installed plugins, each with its C(name), C(version) and C(description).
  returned: success
  type: list
  elements: dict
command: {description: The Helm command line., returned: unless the task fails before it has a command, type: str}
rc: {description: Helm's exit code., returned: with RV(command), type: int}
stdout: {description: Helm's standard output., returned: with RV(command), type: str}
stdout_lines: {description: The lines of RV(stdout)., returned: with RV(command), type: list, elements: str}
stderr: {description: Helm's standard error., returned: with RV(command), type: str}
stderr_lines: {description: The lines of RV(stderr)., returned: with RV(command), type: list, elements: str}
"""

from typing import Any

from ..module_utils import options
from ..module_utils.helm import plugins
from ..module_utils.helm.runner import Helm
from ..module_utils.task import NO_OUTPUT, Module, Result, Task

OPTIONS: dict[str, Any] = {**options.HELM_GROUP, "plugin_name": {"type": "str"}}


def run(task: Task) -> Result:
    """Return the installed Helm plugins, or only the one that `plugin_name` names."""
    helm = Helm(task)
    found = [
        plugins.describe(name, folder)
        for name, folder in plugins.installed(helm).items()
        if task.params["plugin_name"] in (None, name)
    ]
    return {**helm.result(helm.run("list the plugins", ["plugin", "list"])), "plugin_list": found}


MODULE = Module(run, OPTIONS, libraries=("yaml",), on_failure={**NO_OUTPUT, "plugin_list": []}, read_only=True)


if __name__ == "__main__":
    MODULE.main()
