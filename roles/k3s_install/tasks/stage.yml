---
- name: Create the state file and the staging directory
  windlass.cluster._k3s_host: {step: prepare, plan: "{{ _k3s_install_host }}"}

- name: Upload the files from the controller
  ansible.builtin.copy:
    src: "{{ _k3s_install_upload.src }}"
    dest: "{{ _k3s_install_host.layout.data_dir }}/windlass-staging/{{ _k3s_install_upload.name }}"
    mode: "0600"
  loop: "{{ _k3s_install_host.uploads }}"
  loop_control:
    loop_var: _k3s_install_upload
    label: "{{ _k3s_install_upload.name }}"
  diff: false

- name: Fetch and verify k3s
  windlass.cluster._k3s_host: {step: stage, plan: "{{ _k3s_install_host }}"}

- name: Set the kernel, swap and firewall
  windlass.cluster._k3s_host: {step: prepare_host, plan: "{{ _k3s_install_host }}"}
  when: _k3s_install_host.preparation_steps | length > 0
