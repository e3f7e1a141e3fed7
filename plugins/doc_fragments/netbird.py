# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - requests, on the host that runs the task
notes:
  - Requests to NetBird use the proxy in C(HTTPS_PROXY) or C(HTTP_PROXY), unless C(NO_PROXY) lists NetBird's host.
    Redirects are not followed.
options:
  api_url:
    description:
      - The URL of the NetBird management server, with or without C(/api). For NetBird Cloud, it is
        C(https://api.netbird.io).
      - Defaults to the environment variable C(NETBIRD_API_URL), or else C(NETBIRD_URL).
    type: str
    required: true
  api_token:
    description:
      - A personal access token for the NetBird API.
      - Defaults to the environment variable C(NETBIRD_API_TOKEN), or else C(NETBIRD_API_KEY).
    type: str
    required: true
  validate_certs:
    description: Whether to verify the TLS certificate of the NetBird server.
    type: bool
    default: true
  ca_cert:
    description: The path of the CA certificates that verify the NetBird server.
    type: path
  request_timeout:
    description: How many seconds one API call may take, including retries.
    type: float
    default: 30
"""

    CHANGES = r"""
attributes:
  check_mode:
    description: Predicts the change, and assumes that earlier tasks of the run have made their changes.
    support: full
  diff_mode:
    description: Shows the fields that differ, with names in place of ids.
    support: full
options:
  state:
    description: V(present) makes the NetBird object match the task, and V(absent) deletes it.
    type: str
    default: present
    choices: [present, absent]
notes:
  - If you omit an option, an existing object keeps its current value.
  - Refer to other NetBird objects by exact name or by id. If a name is unknown or ambiguous, the task fails before it
    grants any access or adds anything.
"""

    DESCRIBED = r"""
options:
  description:
    description: A free-text description to store with the NetBird object.
    type: str
"""

    WITH_CLUSTER = r"""
notes:
  - In this module, O(validate_certs) and O(ca_cert) apply to NetBird, even when they come from C(module_defaults). For
    the cluster, use O(verify_ssl) and O(ssl_ca_cert).
options:
  verify_ssl:
    description: Whether to verify the TLS certificate of the cluster's API server.
    type: bool
  ssl_ca_cert:
    description: The path of the CA certificates that verify the cluster's API server.
    type: path
"""

    NAMED = r"""
options:
  name:
    description: The exact name of the NetBird object to manage, or the id of an existing one.
    type: str
    required: true
"""
