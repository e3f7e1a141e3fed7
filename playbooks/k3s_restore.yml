---
# Ansible gives `hosts` the inventory's variables only after a first play.
- name: Read the inventory
  hosts: all,localhost
  gather_facts: false

- name: Restore k3s
  hosts: "{{ groups | windlass.cluster._k3s_hosts(hostvars | default(none), ansible_limit | default(''), 'restore') }}"
  become: true
  tasks:
    - name: Run the role's entry point restore
      ansible.builtin.import_role:
        name: windlass.cluster.k3s_install
        tasks_from: restore
