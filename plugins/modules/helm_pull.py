#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_pull
short_description: Download a Helm chart
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Downloads a chart into a folder, as an archive or unpacked.
  - If the folder already has the same version, it is replaced only with O(force), or if it is a damaged archive.
extends_documentation_fragment:
  - windlass.cluster.helm
attributes:
  check_mode: {description: Downloads to a temporary folder only., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  chart_ref:
    description:
      - The chart to download. Give C(REPOSITORY/NAME), the name of a chart in O(repo_url), or an C(https://) or
        C(oci://) URL.
    type: str
    required: true
  destination:
    description: The folder to download the chart into.
    type: path
    required: true
  chart_version:
    description: The version or version range of the chart. Defaults to the newest stable version.
    type: str
  chart_devel:
    description: Also consider pre-release versions of the chart.
    type: bool
  repo_url:
    description: The URL of the chart repository that has O(chart_ref). It does not have to be added to Helm first.
    type: str
    aliases: [url, chart_repo_url]
  repo_username:
    description: The user name for the chart repository.
    type: str
    aliases: [username, chart_repo_username]
  repo_password:
    description: The password of O(repo_username).
    type: str
    aliases: [password, chart_repo_password]
  pass_credentials:
    description: Send the user name and password to every host that the repository's index refers to.
    type: bool
    default: false
  untar_chart:
    description: Unpack the chart into a folder of O(destination) that is named after the chart.
    type: bool
    default: false
  force:
    description:
      - Overwrite an existing copy of the chart so that it matches the download, even if the copy was edited or is an
        unpacked folder of another version.
    type: bool
    default: false
  provenance:
    description: Also download the chart's provenance file.
    type: bool
    default: false
  verify_chart:
    description: Verify the chart's signature.
    type: bool
    default: false
  verify_chart_keyring:
    description: The keyring with the public keys that O(verify_chart) uses.
    type: path
  chart_ca_cert:
    description: The path of the CA certificates that verify the chart's server.
    type: path
  chart_ssl_cert_file:
    description: The path of a client certificate to present to the chart's server.
    type: path
  chart_ssl_key_file:
    description: The path of the private key for O(chart_ssl_cert_file).
    type: path
  skip_tls_certs_check:
    description: Do not verify the TLS certificate of the chart's server.
    type: bool
    default: false
    aliases: [insecure_skip_tls_verify]
  plain_http:
    description: Connect to an OCI registry over plain HTTP, without TLS.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Download a chart and unpack it
  windlass.cluster.helm_pull:
    chart_ref: store
    chart_version: 1.0.0
    repo_url: https://charts.example.com
    destination: "{{ playbook_dir }}/vendor"
    untar_chart: true
"""

RETURN = r"""
command: {description: The Helm command line., returned: unless the task fails before it has a command, type: str}
rc: {description: Helm's exit code., returned: with RV(command), type: int}
stdout: {description: Helm's standard output., returned: with RV(command), type: str}
stdout_lines: {description: The lines of RV(stdout)., returned: with RV(command), type: list, elements: str}
stderr: {description: Helm's standard error., returned: with RV(command), type: str}
stderr_lines: {description: The lines of RV(stderr)., returned: with RV(command), type: list, elements: str}
"""

import gzip
import zlib
from pathlib import Path
from typing import Any

from ..module_utils import options
from ..module_utils.errors import Failure
from ..module_utils.helm.charts import RemoteChart
from ..module_utils.helm.files import copy_changed, field_in, files_in
from ..module_utils.helm.runner import Helm
from ..module_utils.task import NO_OUTPUT, Module, Result, Task

OFF = {"type": "bool", "default": False}
OPTIONS: dict[str, Any] = {
    **options.HELM,
    **dict.fromkeys(("untar_chart", "force", "provenance", "verify_chart", "plain_http"), OFF),
    "chart_ref": {"type": "str", "required": True},
    "destination": {"type": "path", "required": True},
    "chart_version": {"type": "str"},
    "chart_devel": {"type": "bool"},
    "repo_url": {"type": "str", "aliases": ["url", "chart_repo_url"]},
    "repo_username": {"type": "str", "aliases": ["username", "chart_repo_username"]},
    "repo_password": {"type": "str", "no_log": True, "aliases": ["password", "chart_repo_password"]},
    "pass_credentials": {**OFF, "no_log": False},
    "verify_chart_keyring": {"type": "path"},
    "chart_ca_cert": {"type": "path"},
    "chart_ssl_cert_file": {"type": "path"},
    "chart_ssl_key_file": {"type": "path"},
    "skip_tls_certs_check": {**OFF, "aliases": ["insecure_skip_tls_verify"]},
}
RULES: dict[str, Any] = {
    "mutually_exclusive": [("chart_version", "chart_devel")],
    "required_together": [("repo_username", "repo_password")],
}
FLAGS = {
    "devel": "chart_devel",
    "pass-credentials": "pass_credentials",
    "untar": "untar_chart",
    "prov": "provenance",
    "verify": "verify_chart",
    "keyring": "verify_chart_keyring",
    "ca-file": "chart_ca_cert",
    "cert-file": "chart_ssl_cert_file",
    "key-file": "chart_ssl_key_file",
    "insecure-skip-tls-verify": "skip_tls_certs_check",
    "plain-http": "plain_http",
}


def run(task: Task) -> Result:
    """Download the chart to a temporary folder, and copy it to the destination if it is missing or `force` is set."""
    params, helm = task.params, Helm(task)
    login = (params["repo_username"], params["repo_password"]) if params["repo_username"] else None
    given = {flag: params[option] for flag, option in FLAGS.items()}
    pulled, destination = helm.folder / "pulled", Path(params["destination"])
    chart = RemoteChart(params["chart_ref"], params["chart_version"] or None, params["repo_url"] or None, given, login)
    result = helm.result(chart.pull(helm, pulled))
    stale: list[Path] = []
    if params["untar_chart"]:
        new = next(pulled.glob("*/Chart.yaml")).parent
        old, version = destination / new.name, field_in(new / "Chart.yaml", "version")
        present = field_in(old / "Chart.yaml", "version")
        if files_in(old) and not (present == version or (present and params["force"])):
            advice = f"version {present}. Set force to replace it" if present else "files, but no chart"
            raise Failure("AlreadyExists", f"{old} has {advice}.")
        is_there, stale = present == version, [old / name for name in files_in(old) - files_in(new)]
    else:
        is_there = all(_is_whole(destination / name) for name in files_in(pulled))
    names = ", ".join(sorted(path.name for path in pulled.iterdir()))
    title = f"{names} in {destination}"
    if is_there and not params["force"]:
        task.plan.host.add_unchanged(title)
        return {**result, "msg": f"That version is in {destination} already."}
    exists = any((destination / path.name).exists() for path in pulled.iterdir())
    changed = copy_changed(pulled, destination, task.check_mode, stale)
    task.plan.host.add_outcome(changed, "update" if exists else "create", title)
    return {**result, "changed": changed}


def _is_whole(path: Path) -> bool:
    """Return whether a downloaded file exists and, if it is an archive, is neither cut off nor damaged."""
    try:
        return path.is_file() and (path.suffix != ".tgz" or bool(gzip.decompress(path.read_bytes())))
    except (OSError, EOFError, zlib.error):
        return False


MODULE = Module(run, OPTIONS, RULES, libraries=("yaml",), on_failure=NO_OUTPUT)


if __name__ == "__main__":
    MODULE.main()
