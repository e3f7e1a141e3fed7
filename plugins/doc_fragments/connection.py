# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - kubernetes >= 26.1, requests and PyYAML, on the host that runs the task
  - PySocks, for a SOCKS proxy
notes:
  - Each connection option but O(auth) and O(request_timeout) can also be set in a variable C(K8S_AUTH_<NAME>),
    with the option's name or alias in upper case. The option wins.
  - The Ansible variables C(windlass_kubeconfig) and C(windlass_context) come between the option and the environment,
    for modules and lookups alike.
  - With the variable C(windlass_ssh_tunnel), a task for an SSH host runs on the controller and reaches the API server
    through that host, which then needs nothing installed. The kubeconfig is the host's, and every other path is the
    controller's.
  - C(K8S_AUTH_HOST) and its credentials and TLS settings are ignored if the task names another cluster.
  - With no connection option, the files in C(KUBECONFIG) are used, or else the pod's service account, or else
    C(~/.kube/config).
options:
  kubeconfig:
    description:
      - A kubeconfig's path, several paths joined by C(:), or its content as a dict or text.
      - On a local connection a path is also searched for in C(files/), and may be vaulted.
    type: raw
  context:
    description: The kubeconfig's context to use, instead of its current one.
    type: str
  host:
    description: The API server's URL. Given together with credentials, no kubeconfig is read.
    type: str
  api_key:
    description: A bearer token.
    type: str
  username:
    description: The user for HTTP basic authentication.
    type: str
  password:
    description: The password for HTTP basic authentication.
    type: str
  client_cert:
    description: The path of a client certificate.
    type: path
    aliases: [cert_file]
  client_key:
    description: The path of that certificate's key.
    type: path
    aliases: [key_file]
  proxy:
    description: The URL of an HTTP or SOCKS proxy. C(HTTPS_PROXY) and its like are not read.
    type: str
  no_proxy:
    description: Comma-separated hosts, domains and address ranges to reach without the proxy.
    type: str
  proxy_headers:
    description: Headers for the proxy.
    type: dict
    suboptions:
      proxy_basic_auth: {description: "C(user:password) for C(Proxy-Authorization).", type: str}
      basic_auth: {description: "C(user:password) for C(Authorization).", type: str}
      user_agent: {description: The C(User-Agent)., type: str}
  persist_config:
    description:
      - Whether to write a renewed OIDC token back to the kubeconfig.
      - By default that is done only if the issuer has replaced the refresh token.
    type: bool
  impersonate_user:
    description: Act as this user.
    type: str
  impersonate_groups:
    description: Act as a member of these groups.
    type: list
    elements: str
  auth:
    description:
      - Credentials from an adapter, instead of a kubeconfig or the options above.
      - "V(type: eks) takes C(cluster), and optionally C(region) and C(profile). It needs botocore."
      - "V(type: gke) takes C(project), C(location) and C(cluster). It needs google-auth."
      - "V(type: exec) runs a credential plugin for O(host), given as C(command), C(args), C(env) and C(api_version)."
      - "V(type: in_cluster) uses the pod's service account even where there is a kubeconfig."
    type: dict
  request_timeout:
    description: The seconds that one API call or credential plugin may take, retries included.
    type: float
    default: 30
"""

    TLS = r"""
options:
  ca_cert:
    description: The path of the CA certificates to verify the server with.
    type: path
    aliases: [ssl_ca_cert]
  validate_certs:
    description: Whether to verify the server. On unless this or the kubeconfig turns it off.
    type: bool
    aliases: [verify_ssl]
"""

    IGNORED_NAMESPACE = r"""
options:
  namespace:
    description: Has no effect. It is accepted so that it can be among the action group's C(module_defaults).
    type: str
"""
