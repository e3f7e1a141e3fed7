---
galaxy_info:
  author: Windlass contributors
  description: Make Kubernetes Services reachable for NetBird groups.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
