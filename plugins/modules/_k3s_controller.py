#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _k3s_controller
short_description: Run one step of the role k3s_install on the controller
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - This module is private to the role C(k3s_install), and may change without notice. The action plugin of the same name
    does the work.
  - The steps gather a host's settings and facts, plan the changes for all hosts, fetch an archive, write and merge a
    kubeconfig, and report what has changed.
"""

EXAMPLES = r"""
- name: Use the role instead of this module
  ansible.builtin.import_role:
    name: windlass.cluster.k3s_install
"""

RETURN = ""
