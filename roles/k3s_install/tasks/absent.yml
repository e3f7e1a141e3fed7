---
- name: Drain the node
  windlass.cluster._k3s_host: {step: drain, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_api }}"
  when: _k3s_install_host.drain

- name: Stop the server
  windlass.cluster._k3s_host: {step: stop, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.stop_first

- name: Delete the Node from the remaining cluster
  windlass.cluster._k3s_host: {step: delete_node, plan: "{{ _k3s_install_host }}"}
  delegate_to: "{{ _k3s_install_api }}"
  when: _k3s_install_host.api_server is mapping

- name: Uninstall k3s
  windlass.cluster._k3s_host: {step: uninstall, plan: "{{ _k3s_install_host }}"}
