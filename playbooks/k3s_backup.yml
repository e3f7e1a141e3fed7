---
# Ansible gives `hosts` the inventory's variables only after a first play.
- name: Read the inventory
  hosts: all,localhost
  gather_facts: false
  tasks:
    # Ansible would skip the next play, and a scheduled backup would look as if it had worked.
    - name: Refuse a limit that leaves no server
      ansible.builtin.fail:
        msg: The limit leaves no server to back up.
      when: >-
        groups | windlass.cluster._k3s_hosts(hostvars, ansible_limit | default(''), 'backup')
        | intersect(ansible_play_hosts_all) == []
      run_once: true # noqa: run-once[task]

- name: Back up k3s
  hosts: "{{ groups | windlass.cluster._k3s_hosts(hostvars | default(none), ansible_limit | default(''), 'backup') }}"
  become: true
  tasks:
    - name: Run the role's entry point backup
      ansible.builtin.import_role:
        name: windlass.cluster.k3s_install
        tasks_from: backup
