"""The action of the modules that take a chart and values."""

from __future__ import annotations

import os
from typing import Any

from ..module_utils.errors import InvalidArguments
from ..module_utils.manifests import sources
from ..module_utils.text import is_path
from .action import TaskAction
from .controller_files import ControllerFiles


class ChartAction(TaskAction):
    """An action that finds a local chart and values files on the controller, and decrypts vaulted values files."""

    def _adjust_arguments(self, arguments: dict[str, Any], files: ControllerFiles) -> dict[str, Any]:
        chart, given = arguments.get("chart_ref"), arguments.get("values_files") or []
        paths = given.split(",") if isinstance(given, str) and is_path(given) else given
        if not (isinstance(paths, list) and all(map(is_path, paths))):
            raise InvalidArguments("values_files takes the paths of files, not their content. Use values for that.")
        if not files.are_local:
            return {**arguments, "values_files": paths}
        if isinstance(chart, str) and not arguments.get("chart_repo_url") and "://" not in chart:
            found = files.find_path("files", chart)
            if os.path.isfile(found) or os.path.isfile(os.path.join(found, "Chart.yaml")):
                arguments["chart_ref"] = found
        opened = [path if sources.is_url(path) else files.path_or_text(path) for path in paths]
        return {**arguments, "values_files": opened}
