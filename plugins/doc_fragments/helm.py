# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - Helm 3.13 or newer, or Helm 4, on the host that runs the task
options:
  binary_path:
    description: The C(helm) program, if it is not the one in C(PATH).
    type: path
"""

    RELEASE = r"""
options:
  release_name:
    description: The release's name.
    type: str
    required: true
    aliases: [name]
  release_namespace:
    description: Its namespace.
    type: str
    required: true
    aliases: [namespace]
  kubeconfig:
    aliases: [kubeconfig_path]
  context:
    aliases: [kube_context]
  show_secrets:
    description: Show the release's values, and those of its Secrets. Otherwise each is C(********).
    type: bool
    default: false
"""

    CHART = r"""
options:
  chart_ref:
    description:
      - A chart's folder or archive, C(REPOSITORY/NAME), a name in O(chart_repo_url), or a URL, C(oci://) included.
      - On a local connection a path is also searched for in C(files/).
    type: path
  chart_repo_url:
    description: The repository that has O(chart_ref), which need not be added first. It may include a login.
    type: str
  chart_version:
    description: A version or a range, for a chart that is fetched. By default the newest stable one.
    type: str
  dependency_update:
    description: Fetch the dependencies of a chart's folder first. That is done in a copy, so the folder stays as it is.
    type: bool
    default: false
    aliases: [dep_up]
  update_repo_cache:
    description: Fetch the repositories' indexes first, whatever else there is to do, and in check mode too.
    type: bool
    default: false
  plain_http:
    description: Reach an OCI registry without TLS.
    type: bool
    default: false
  disable_hook:
    description: Leave the chart's hooks out.
    type: bool
    default: false
  release_values:
    description: Values, which override O(values_files).
    type: dict
    default: {}
    aliases: [values]
  values_files:
    description:
      - Paths or URLs of values, each overriding the one before.
      - A URL may have the scheme of a downloader plugin, such as C(secrets://).
      - On a local connection they are also searched for in C(files/), and may be vaulted.
    type: list
    elements: raw
    default: []
  set_values:
    description: Values in the syntax of Helm's C(--set), which override all others.
    type: list
    elements: dict
    suboptions:
      value: {description: "Such as V(image.tag=2,hosts[0]=example.com).", type: str, required: true}
      value_type:
        description: As C(--set), C(--set-string), C(--set-json) or C(--set-file).
        type: str
        choices: [raw, string, json, file]
        default: raw
"""

    IGNORED = r"""
notes:
  - The options marked as ignored are there so that the action group's defaults can have them.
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
