# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  debug_image:
    description:
      - An image with the tools that the container lacks, such as V(docker.io/library/busybox:stable). The work is then
        done by an ephemeral container that sees the container's processes and files, and runs as its user.
      - Kubernetes cannot remove such a container, so it stays in the pod, and later tasks use it again. Adding it
        counts as a change.
    type: str
    version_added: 0.3.0
"""
