---
- name: Upgrade the demo's app
  hosts: localhost
  gather_facts: false
  vars:
    demo_namespace: windlass-demo
    demo_image: docker.io/library/busybox:stable
    demo_upgrade: true
  tasks:
    - name: Deploy the next version
      windlass.cluster.k8s_apply:
        namespace: "{{ demo_namespace }}"
        template: [demo-app.yml.j2, demo-extras.yml.j2]
        set_name: web
        prune: true
