# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: kustomize
short_description: Build a kustomization
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Returns the output of C(kustomize build), or of C(kubectl kustomize) if kustomize is not installed.
  - The lookup fails if the build takes more than two minutes.
  - M(windlass.cluster.k8s_apply) also takes a kustomization's folder as its C(src).
options:
  dir:
    description:
      - The kustomization's folder, or a git URL. A relative folder is also searched for in C(files/).
      - You can give it as the lookup's positional argument instead.
    type: str
    default: .
  binary_path:
    description: The path of the kustomize or kubectl program to run.
    type: path
  opt_dirs:
    description: More folders in which to search for kustomize or kubectl, after those in E(PATH).
    type: list
    elements: path
    default: []
  enable_helm:
    description: Whether to pass C(--enable-helm), which lets the kustomization render Helm charts.
    type: bool
    default: false
  environment:
    description: Environment variables for kustomize or kubectl, as a dict or as text such as V(A=1 B=2).
    type: raw
    default: {}
"""

EXAMPLES = r"""
- name: Apply the manifests that a kustomize overlay builds
  windlass.cluster.k8s_resource:
    namespace: shop
    definition: "{{ lookup('windlass.cluster.kustomize', dir='overlay') }}"
"""

RETURN = r"""
_raw:
  description: The built manifests, as one YAML text for each kustomization.
  type: list
  elements: str
"""

import os
import shlex
import shutil
from typing import Any

from ..module_utils import options
from ..module_utils.errors import InvalidArguments
from ..module_utils.manifests.trees import kustomized
from ..plugin_utils.lookups import ControllerLookup, options_in

OPTIONS: dict[str, Any] = {
    "dir": {"type": "str", "default": "."},
    "binary_path": {"type": "path"},
    "opt_dirs": {"type": "list", "elements": "path", "default": []},
    "enable_helm": {"type": "bool", "default": False},
    "environment": {"type": "raw", "default": {}},
}


class LookupModule(ControllerLookup):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **given: Any) -> list[Any]:
        """Return the built manifests of each term, or else of `dir`, as one YAML text per folder."""
        with self._files(variables) as files:
            params = options.validated("Bad options for the lookup", OPTIONS, options_in(given, variables))
            path = os.pathsep.join([*os.get_exec_path(), *params["opt_dirs"]])
            program = (
                params["binary_path"] or shutil.which("kustomize", path=path) or shutil.which("kubectl", path=path)
            )
            flags, environment = ["--enable-helm"] * params["enable_helm"], _variables(params["environment"])
            names = list(map(str, terms or [params["dir"]]))
            if not all(names):
                raise InvalidArguments("dir is empty.")
            folders = [self._loader.get_basedir() if name == "." else files.find_path("files", name) for name in names]
            return [kustomized(folder, program, flags, environment) for folder in folders]


def _variables(given: Any) -> dict[str, str]:
    try:
        pairs = given if isinstance(given, dict) else dict(word.split("=", 1) for word in shlex.split(str(given)))
    except ValueError:
        raise InvalidArguments("environment must be a dict, or text such as A=1 B=2.") from None
    return options.string_values(pairs, "environment")
