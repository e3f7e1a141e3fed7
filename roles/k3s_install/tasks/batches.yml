---
- name: Change the hosts batch by batch
  ansible.builtin.include_tasks: batch.yml
  loop: "{{ _k3s_install_plan.batches }}"
  loop_control:
    loop_var: _k3s_install_batch
    label: "{{ _k3s_install_batch | join(', ') }}"
