---
- name: Gather facts, plan and restore the cluster
  ansible.builtin.include_tasks: run.yml
  vars: {_k3s_install_operation: restore}
