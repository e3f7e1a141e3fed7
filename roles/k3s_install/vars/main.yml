---
_k3s_install_servers: "{{ groups[k3s_install_server_group] | default([]) }}"
# Without those that skip the role, which may still hold facts from an earlier use of it.
_k3s_install_hosts: >-
  {{ ansible_play_batch | map('extract', hostvars) | selectattr('_k3s_install_facts.run', 'defined')
     | selectattr('_k3s_install_facts.run', 'eq', _k3s_install_facts.run)
     | map(attribute='inventory_hostname') | list }}
_k3s_install_host: "{{ _k3s_install_plan.hosts[inventory_hostname] }}"
_k3s_install_api: "{{ _k3s_install_host.api_server.host | default(inventory_hostname) }}"
