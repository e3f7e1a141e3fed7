---
- name: Read the server's kubeconfig
  ansible.builtin.slurp:
    src: /etc/rancher/k3s/k3s.yaml
  register: _k3s_install_kubeconfig
  failed_when: false
  no_log: true

- name: Write a copy for remote use
  windlass.cluster._k3s_controller:
    step: kubeconfig
    original: "{{ _k3s_install_kubeconfig.content | default('') }}"
    settings: "{{ _k3s_install_host.kubeconfig }}"

- name: Merge it into the controller's kubeconfig
  windlass.cluster._k3s_controller:
    step: kubeconfig
    original: "{{ _k3s_install_kubeconfig.content | default('') }}"
    settings: "{{ _k3s_install_host.kubeconfig }}"
    merge_into: "{{ k3s_install_kubeconfig }}"
  when: k3s_install_kubeconfig is truthy and inventory_hostname == _k3s_install_plan.kubeconfig_from
