# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  debug_image:
    description:
      - Do the work in an ephemeral container with this image, such as V(docker.io/library/busybox:stable). Use it when
        the target container lacks the tools that the task needs.
      - The ephemeral container sees the target container's processes and files, and runs as the same user.
      - Adding the ephemeral container counts as a change. Kubernetes cannot remove it, so it stays in the pod, and
        later tasks reuse it.
    type: str
    version_added: 0.3.0
"""
