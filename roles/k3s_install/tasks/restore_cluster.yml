---
- name: Prepare the hosts, and stage k3s and the backup
  ansible.builtin.include_tasks: stage.yml
  when: _k3s_install_host.prepare

- name: Stop k3s
  windlass.cluster._k3s_host: {step: stop_for_restore, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.restore.stops | default(false)

- name: Start the hosts
  ansible.builtin.import_tasks: batches.yml

- name: Record that the restore is done
  windlass.cluster._k3s_host: {step: finish_restore, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.restore is mapping and _k3s_install_host.layout.role == 'server'
