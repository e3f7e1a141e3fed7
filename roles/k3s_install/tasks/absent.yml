---
- name: Drain the node
  windlass.cluster._k3s_host: {step: drain, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_api }}"
  when: _k3s_install_host.drain

- name: Stop the server
  windlass.cluster._k3s_host: {step: stop, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.stop_first

- name: Take the node out of the cluster
  windlass.cluster._k3s_host: {step: take_out, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_host.departures_server.host | default(inventory_hostname) }}"
  when: _k3s_install_host.departures | length > 0

- name: Uninstall k3s
  windlass.cluster._k3s_host: {step: uninstall, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.uninstall
