---
# Ansible gives `hosts` the inventory's variables only after a first play.
- name: Read the inventory
  hosts: all,localhost
  gather_facts: false

- name: Install k3s
  hosts: "{{ groups | windlass.cluster._k3s_hosts(hostvars | default(none), ansible_limit | default('')) }}"
  become: true
  roles:
    - windlass.cluster.k3s_install
