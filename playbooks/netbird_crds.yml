---
- name: Let the cluster hold NetBird routes and groups
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Install their CRDs
      windlass.cluster.k8s_apply:
        src: netbird-crds.yml
