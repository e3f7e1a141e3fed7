---
# Every host includes every batch, which is what keeps the batches in order.
- name: "Run the batch {{ _k3s_install_batch | join(', ') }}"
  ansible.builtin.include_tasks: "{{ _k3s_install_host.state }}.yml"
  when: inventory_hostname in _k3s_install_batch
