---
# Included, so that with a `when` on the role, the tasks that run once do so on a host that takes part.
- name: Gather facts, plan and change the cluster
  ansible.builtin.include_tasks: run.yml
  vars: {_k3s_install_operation: install}
