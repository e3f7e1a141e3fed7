---
- name: Fetch an archive from before
  windlass.cluster._k3s_controller: {step: archive, archive: "{{ _k3s_install_plan.archive_before }}"}
  when: inventory_hostname == _k3s_install_plan.archive_before.snapshot.host | default(none)
  no_log: true

- name: Store the new token on every server
  windlass.cluster._k3s_host: {step: record_rotation, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.rotation | length > 0

- name: Rotate the token
  windlass.cluster._k3s_host: {step: rotate_token, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.new_token is string

- name: Write the token on every host
  windlass.cluster._k3s_host: {step: write_ahead, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.write_ahead

- name: Restart the hosts
  ansible.builtin.import_tasks: batches.yml

- name: Fetch an archive from after
  windlass.cluster._k3s_controller: {step: archive, archive: "{{ _k3s_install_plan.archive_after }}"}
  when: inventory_hostname == _k3s_install_plan.archive_after.snapshot.host | default(none)
  no_log: true
