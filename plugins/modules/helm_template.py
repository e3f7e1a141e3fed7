#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_template
short_description: Render a Helm chart without a cluster
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Renders a chart and returns the manifests in RV(stdout), or writes them to files in O(output_dir).
  - The manifests are returned verbatim, so the data of Secrets is not masked.
extends_documentation_fragment:
  - windlass.cluster.helm
  - windlass.cluster.helm.chart
attributes:
  check_mode: {description: Renders the chart but writes no file., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  chart_ref:
    required: true
  release_name:
    description: The release name to render the templates with.
    type: str
    aliases: [name]
  release_namespace:
    description: The release namespace to render the templates with.
    type: str
  output_dir:
    description:
      - The folder to write the rendered manifests to. Only files that differ are written, and other files in the folder
        are kept.
    type: path
  show_only:
    description: Return only the manifests of these templates, as Helm's C(--show-only) does.
    type: list
    elements: str
    default: []
  include_crds:
    description: Include the chart's CRDs in the output.
    type: bool
    default: false
  insecure_registry:
    description: Do not verify the TLS certificate of the server that the chart is downloaded from.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Render a chart
  windlass.cluster.helm_template:
    name: store
    chart_ref: charts/store
    release_namespace: shop
    disable_hook: true
  register: rendered

- name: Apply the rendered manifests without creating a Helm release
  windlass.cluster.k8s_apply:
    namespace: shop
    definition: "{{ rendered.stdout }}"
"""

RETURN = r"""
command: {description: The Helm command line., returned: unless the task fails before it has a command, type: str}
rc: {description: Helm's exit code., returned: with RV(command), type: int}
stdout:
  description: Helm's standard output. Without O(output_dir), it holds the rendered manifests.
  returned: with RV(command)
  type: str
stdout_lines: {description: The lines of RV(stdout)., returned: with RV(command), type: list, elements: str}
stderr: {description: Helm's standard error., returned: with RV(command), type: str}
stderr_lines: {description: The lines of RV(stderr)., returned: with RV(command), type: list, elements: str}
"""

from pathlib import Path
from typing import Any

from ..module_utils import options
from ..module_utils.helm import repositories
from ..module_utils.helm.chart_files import Chart
from ..module_utils.helm.charts import local_chart
from ..module_utils.helm.files import copy_changed
from ..module_utils.helm.runner import Helm, flags
from ..module_utils.helm.values import values_of
from ..module_utils.task import NO_OUTPUT, Module, Result, Task

OPTIONS: dict[str, Any] = {
    **options.HELM,
    **options.HELM_CHART,
    "chart_ref": {"type": "path", "required": True},
    "release_name": {"type": "str", "aliases": ["name"]},
    "release_namespace": {"type": "str"},
    "output_dir": {"type": "path"},
    "show_only": {"type": "list", "elements": "str", "default": []},
    "include_crds": {"type": "bool", "default": False},
    "insecure_registry": {"type": "bool", "default": False},
}


def run(task: Task) -> Result:
    """Render the chart with `helm template`, and return the manifests or write them to `output_dir`."""
    params, helm = task.params, Helm(task)
    values = values_of(params, helm, options.CONNECTION["request_timeout"]["default"])
    if params["update_repo_cache"]:
        repositories.update_all(helm)
    chart, folder = local_chart(helm, params, params["insecure_registry"]), helm.folder / "output"
    helm.mask.add_public(Chart.read(chart).public_text)
    given = {
        "namespace": params["release_namespace"],
        "output-dir": folder if params["output_dir"] else None,
        "include-crds": params["include_crds"],
        "no-hooks": params["disable_hook"],
    }
    arguments = [*flags(given), *(f"--show-only={name}" for name in params["show_only"]), *values.flags]
    names = [params["release_name"] or "release-name", str(chart)]
    output = helm.run(f"render {chart.name}", ["template", *arguments, "--", *names], values.stdin)
    stdout = output.stdout.replace(str(folder), params["output_dir"] or "")
    changed = bool(params["output_dir"]) and copy_changed(folder, Path(params["output_dir"]), task.check_mode)
    if params["output_dir"]:
        task.plan.host.add_outcome(changed, "update", f"the rendered chart in {params['output_dir']}")
    return {**helm.result(output), "changed": changed, "stdout": stdout, "stdout_lines": stdout.splitlines()}


MODULE = Module(run, OPTIONS, libraries=("yaml",), on_failure=NO_OUTPUT)


if __name__ == "__main__":
    MODULE.main()
