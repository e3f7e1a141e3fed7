# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - requests, on the host that runs the task
notes:
  - NetBird is reached through C(HTTPS_PROXY) or C(HTTP_PROXY), unless C(NO_PROXY) has it. No redirect is followed.
options:
  api_url:
    description:
      - The management server, with or without C(/api). NetBird Cloud is C(https://api.netbird.io).
      - Defaults to the variable C(NETBIRD_API_URL), or else C(NETBIRD_URL).
    type: str
    required: true
  api_token:
    description: A personal access token. Defaults to the variable C(NETBIRD_API_TOKEN), or else C(NETBIRD_API_KEY).
    type: str
    required: true
  validate_certs:
    description: Whether to verify NetBird's certificate.
    type: bool
    default: true
  ca_cert:
    description: The path of the CA certificates to verify NetBird with.
    type: path
  request_timeout:
    description: The seconds that one API call may take, retries included.
    type: float
    default: 30
"""

    CHANGES = r"""
attributes:
  check_mode: {description: "Predicts the change, and counts on what earlier tasks would have done.", support: full}
  diff_mode: {description: "Shows the fields that differ, with names for ids.", support: full}
options:
  state:
    description: Whether it exists.
    type: str
    default: present
    choices: [present, absent]
notes:
  - An option that is left out keeps its stored value.
  - Other objects are given by exact name or by id. An unknown or ambiguous one fails the task before it opens or
    adds anything.
"""

    DESCRIBED = r"""
options:
  description:
    description: Free text.
    type: str
"""

    WITH_CLUSTER = r"""
notes:
  - Here O(validate_certs) and O(ca_cert) are NetBird's, also when they come from C(module_defaults).
    The cluster's are O(verify_ssl) and O(ssl_ca_cert).
options:
  verify_ssl:
    description: Whether to verify the cluster's API server.
    type: bool
  ssl_ca_cert:
    description: The path of the CA certificates to verify the cluster's API server with.
    type: path
"""

    NAMED = r"""
options:
  name:
    description: Its exact name, or the id of one that exists.
    type: str
    required: true
"""
