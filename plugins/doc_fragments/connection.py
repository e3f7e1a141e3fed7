# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - kubernetes >= 26.1, requests and PyYAML, on the host that runs the task
  - PySocks, for a SOCKS proxy
notes:
  - Every connection option except O(auth) and O(request_timeout) can also be set with the environment variable
    C(K8S_AUTH_<NAME>), where C(<NAME>) is the option's name or alias in upper case. The option takes precedence.
  - The Ansible variables C(windlass_kubeconfig) and C(windlass_context) select the cluster for both modules and
    lookups. They take precedence over the environment, and the options take precedence over them.
  - If the Ansible variable C(windlass_ssh_tunnel) is true, a task for an SSH host runs on the controller and reaches
    the API server through that host, which then needs nothing installed. The kubeconfig is read on the host, and every
    other path on the controller.
  - If a task selects another cluster, C(K8S_AUTH_HOST) is ignored, and so are the credentials and TLS settings in the
    environment.
  - If no connection option is set, the task uses the kubeconfig files in C(KUBECONFIG), or else the service account of
    the pod that it runs in, or else C(~/.kube/config).
options:
  kubeconfig:
    description:
      - The kubeconfig to use. Give a path, several paths joined by C(:), or the content itself as a dict or text.
      - On a local connection, a path is also searched for in C(files/), and the file may be encrypted with Ansible
        Vault.
    type: raw
  context:
    description: The kubeconfig context to use. Defaults to the kubeconfig's current context.
    type: str
  host:
    description: The URL of the API server. If credentials are given too, no kubeconfig is read.
    type: str
  api_key:
    description: The bearer token to authenticate to the API server with.
    type: str
  username:
    description: The user name for HTTP basic authentication to the API server.
    type: str
  password:
    description: The password for HTTP basic authentication to the API server.
    type: str
  client_cert:
    description: The path of the client certificate to authenticate to the API server with.
    type: path
    aliases: [cert_file]
  client_key:
    description: The path of the private key for O(client_cert).
    type: path
    aliases: [key_file]
  proxy:
    description:
      - The URL of an HTTP or SOCKS proxy through which to reach the API server. Environment variables such as
        C(HTTPS_PROXY) are not read.
    type: str
  no_proxy:
    description: The hosts, domains and address ranges to reach without the proxy, separated by commas.
    type: str
  proxy_headers:
    description: The HTTP headers to send to the proxy.
    type: dict
    suboptions:
      proxy_basic_auth:
        description: The credentials for the C(Proxy-Authorization) header, as C(user:password).
        type: str
      basic_auth:
        description: The credentials for the C(Authorization) header, as C(user:password).
        type: str
      user_agent: {description: The value of the C(User-Agent) header., type: str}
  persist_config:
    description:
      - Whether to write a renewed OIDC token back to the kubeconfig.
      - By default, the kubeconfig is written only if the issuer has replaced the refresh token.
    type: bool
  impersonate_user:
    description: The user to impersonate, as with C(kubectl --as).
    type: str
  impersonate_groups:
    description: The groups to impersonate, as with C(kubectl --as-group).
    type: list
    elements: str
  auth:
    description:
      - Get credentials from a cloud, a credential plugin or the pod, instead of from a kubeconfig or options such as
        O(api_key). The key C(type) selects the source.
      - >-
        V(type: eks) connects to Amazon EKS. It takes the key C(cluster), and optionally C(region) and C(profile). It
        needs botocore.
      - >-
        V(type: gke) connects to Google GKE. It takes the keys C(project), C(location) and C(cluster). It needs
        google-auth.
      - >-
        V(type: exec) runs a credential plugin to authenticate to O(host). The keys C(command), C(args), C(env) and
        C(api_version) describe the plugin.
      - >-
        V(type: in_cluster) uses the pod's service account, even if there is a kubeconfig.
    type: dict
  request_timeout:
    description:
      - The time limit in seconds for one API call, including its retries, or for one run of a credential plugin.
    type: float
    default: 30
"""

    TLS = r"""
options:
  ca_cert:
    description: The path of the CA certificates with which to verify the API server's certificate.
    type: path
    aliases: [ssl_ca_cert]
  validate_certs:
    description:
      - Whether to verify the API server's certificate. It is verified unless this option or the kubeconfig turns
        verification off.
    type: bool
    aliases: [verify_ssl]
"""

    IGNORED_NAMESPACE = r"""
options:
  namespace:
    description:
      - Has no effect. The module accepts this option so that you can set it in C(module_defaults) for the whole action
        group.
    type: str
"""
