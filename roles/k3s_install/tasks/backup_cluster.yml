---
- name: Fetch the archive
  windlass.cluster._k3s_controller: {step: archive, archive: "{{ _k3s_install_plan.archive_before }}"}
  when: inventory_hostname == _k3s_install_plan.archive_before.snapshot.host | default(none)
  no_log: true
