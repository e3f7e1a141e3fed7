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

    NAMED = r"""
options:
  state:
    description: Whether it exists.
    type: str
    default: present
    choices: [present, absent]
  name:
    description: Its exact name, or the id of one that exists.
    type: str
    required: true
"""
