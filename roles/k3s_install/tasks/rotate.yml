---
- name: Gather facts, plan and renew the certificates or the token
  ansible.builtin.include_tasks: run.yml
  vars: {_k3s_install_operation: rotate}
