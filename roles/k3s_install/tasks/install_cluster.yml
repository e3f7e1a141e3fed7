---
- name: Prepare the hosts and stage k3s
  ansible.builtin.include_tasks: stage.yml
  when: _k3s_install_host.prepare

- name: Change the hosts
  ansible.builtin.import_tasks: batches.yml
