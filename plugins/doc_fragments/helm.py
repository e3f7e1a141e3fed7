# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - Helm 3.13 or newer, or Helm 4, on the host that runs the task
options:
  binary_path:
    description: The path of the C(helm) executable. By default it is looked up in C(PATH).
    type: path
"""

    RELEASE = r"""
options:
  release_name:
    description: The name of the Helm release.
    type: str
    required: true
    aliases: [name]
  release_namespace:
    description: The namespace of the Helm release.
    type: str
    required: true
    aliases: [namespace]
  kubeconfig:
    aliases: [kubeconfig_path]
  context:
    aliases: [kube_context]
  show_secrets:
    description: Show the release's values and the data of its Secrets. Otherwise each value is shown as C(********).
    type: bool
    default: false
"""

    CHART = r"""
options:
  chart_ref:
    description:
      - The chart to use. Give the path of a chart folder or archive, C(REPOSITORY/NAME), the name of a chart in
        O(chart_repo_url), or a URL, which may be an C(oci://) URL.
      - On a local connection, a path is also searched for in C(files/).
    type: path
  chart_repo_url:
    description:
      - The URL of the chart repository that has O(chart_ref). It may include a user name and password.
      - The repository does not have to be added to Helm first.
    type: str
  chart_version:
    description: The version or version range of a chart that is downloaded. Defaults to the newest stable version.
    type: str
  dependency_update:
    description:
      - Download the dependencies of a chart folder before using it.
      - The task does this in a copy, so the folder itself is not changed.
    type: bool
    default: false
    aliases: [dep_up]
  update_repo_cache:
    description:
      - Download the indexes of the chart repositories first, as C(helm repo update) does.
      - This happens even if the task has nothing else to do, and also in check mode.
    type: bool
    default: false
  plain_http:
    description: Connect to an OCI registry over plain HTTP, without TLS.
    type: bool
    default: false
  disable_hook:
    description: Skip the chart's hooks, as Helm's C(--no-hooks) does.
    type: bool
    default: false
  release_values:
    description: The values for the chart. They override those from O(values_files).
    type: dict
    default: {}
    aliases: [values]
  values_files:
    description:
      - The paths or URLs of values files. Later files override earlier ones.
      - A URL may use the scheme of a Helm downloader plugin, such as C(secrets://).
      - On a local connection, the files are also searched for in C(files/), and may be encrypted with Ansible Vault.
    type: list
    elements: raw
    default: []
  set_values:
    description: Values in the syntax of Helm's C(--set). They override O(release_values) and O(values_files).
    type: list
    elements: dict
    suboptions:
      value:
        description: One or more assignments, such as V(image.tag=2,hosts[0]=example.com).
        type: str
        required: true
      value_type:
        description:
          - How the assignments are parsed. V(raw) is like Helm's C(--set), V(string) like C(--set-string), V(json) like
            C(--set-json) and V(file) like C(--set-file).
        type: str
        choices: [raw, string, json, file]
        default: raw
"""

    IGNORED = r"""
notes:
  - The options marked as ignored have no effect. They are accepted so that you can set them in C(module_defaults) for
    the whole action group.
options:
  kubeconfig: {description: Ignored., type: raw, aliases: [kubeconfig_path]}
  context: {description: Ignored., type: str, aliases: [kube_context]}
  host: {description: Ignored., type: str}
  api_key: {description: Ignored., type: str}
  ca_cert: {description: Ignored., type: path, aliases: [ssl_ca_cert]}
  validate_certs: {description: Ignored., type: bool, aliases: [verify_ssl]}
  auth: {description: Ignored., type: dict}
  client_cert: {description: Ignored., type: path, aliases: [cert_file]}
  client_key: {description: Ignored., type: path, aliases: [key_file]}
  proxy: {description: Ignored., type: str}
  no_proxy: {description: Ignored., type: str}
  proxy_headers:
    description: Ignored.
    type: dict
    suboptions:
      proxy_basic_auth: {description: Ignored., type: str}
      basic_auth: {description: Ignored., type: str}
      user_agent: {description: Ignored., type: str}
  persist_config: {description: Ignored., type: bool}
  impersonate_user: {description: Ignored., type: str}
  impersonate_groups: {description: Ignored., type: list, elements: str}
  request_timeout: {description: Ignored., type: float, default: 30}
  release_namespace: {description: Ignored., type: str, aliases: [namespace]}
  show_secrets: {description: Ignored., type: bool, default: false}
"""

    IGNORED_LOGIN = r"""
options:
  username: {description: Ignored., type: str}
  password: {description: Ignored., type: str}
"""
