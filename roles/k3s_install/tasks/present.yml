---
- name: Take a snapshot of the datastore
  windlass.cluster._k3s_host: {step: snapshot, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_host.snapshot.host | default(inventory_hostname) }}"
  when: _k3s_install_host.snapshot is mapping

- name: Take dead servers out of the cluster
  windlass.cluster._k3s_host: {step: take_out, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_host.departures_server.host | default(inventory_hostname) }}"
  when: _k3s_install_host.departures | length > 0

- name: Check that etcd can spare this server
  windlass.cluster._k3s_host: {step: check_quorum, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.checks_quorum

- name: Drain the node
  windlass.cluster._k3s_host: {step: drain, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_api }}"
  when: _k3s_install_host.drain

- name: Update the Node's labels and taints
  windlass.cluster._k3s_host: {step: update_node, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_api }}"
  when: _k3s_install_host.update_node

- name: Reboot
  ansible.builtin.reboot:
    # Unlike shutdown, it needs no logind.
    reboot_command: systemctl reboot
    reboot_timeout: "{{ [_k3s_install_host.timeout, 600] | max }}"
  when: _k3s_install_host.reboot

- name: Write the files and start k3s
  windlass.cluster._k3s_host: {step: install, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.install

- name: Wait for the service
  windlass.cluster._k3s_host: {step: wait_for_service, plan: "{{ _k3s_install_host }}"}
  register: _k3s_install_service
  when: not ansible_check_mode

- name: Update the backup's Nodes
  windlass.cluster._k3s_host: {step: update_restored_nodes, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.restore.nodes | default([]) | length > 0

- name: Wait for the node to be Ready
  windlass.cluster._k3s_host:
    step: wait_for_node
    plan: "{{ _k3s_install_host }}"
    previous: "{{ _k3s_install_service }}"
  delegate_to: "{{ _k3s_install_api }}"
  register: _k3s_install_node
  when: _k3s_install_service.remaining is defined and _k3s_install_host.api_server is mapping

- name: Fail with the service's log
  windlass.cluster._k3s_host:
    step: fail_with_log
    plan: "{{ _k3s_install_host }}"
    previous: "{{ _k3s_install_node }}"
  when: _k3s_install_node.problem is defined
