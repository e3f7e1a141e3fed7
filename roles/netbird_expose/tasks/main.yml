---
- name: Close and open access, and return the result even after a failure
  block:
    - name: Set the routers and the access rules
      windlass.cluster._netbird_expose:
        settings:
          state: "{{ netbird_expose_state }}"
          services: "{{ netbird_expose_services | default(omit) }}"
          groups: "{{ netbird_expose_groups }}"
          name: "{{ netbird_expose_name }}"
          namespace: "{{ netbird_expose_namespace }}"
          cluster_id: "{{ netbird_expose_cluster_id }}"
          image: "{{ netbird_expose_image }}"
          replicas: "{{ netbird_expose_replicas }}"
          pod_template: "{{ netbird_expose_pod_template }}"
          management_url: "{{ netbird_expose_management_url }}"
          zone: "{{ netbird_expose_zone }}"
          key_enrolments: "{{ netbird_expose_key_enrolments }}"
          key_days: "{{ netbird_expose_key_days }}"
          wait_timeout: "{{ netbird_expose_timeout }}"
      register: _netbird_expose_result
  always:
    - name: Return the addresses
      ansible.builtin.set_fact:
        netbird_expose_result: "{{ _netbird_expose_result }}"
        netbird_expose_addresses: "{{ _netbird_expose_result.services | default([]) }}"
