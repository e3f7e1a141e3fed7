---
- name: Deploy a small web app and talk to it
  hosts: localhost
  gather_facts: false
  vars:
    demo_namespace: windlass-demo
    demo_image: docker.io/library/busybox:stable
    demo_upgrade: false
  tasks:
    - name: Deploy the app and wait for it
      windlass.cluster.k8s_apply:
        namespace: "{{ demo_namespace }}"
        template: [demo-app.yml.j2, demo-extras.yml.j2]
        set_name: web
        prune: true

    - name: Fetch its page from inside a pod
      windlass.cluster.pod_exec:
        namespace: "{{ demo_namespace }}"
        pod: deploy/web
        command: wget -q -O - http://127.0.0.1:8080/
      register: demo_page
      changed_when: false

    - name: Show the page
      ansible.builtin.debug:
        var: demo_page.stdout

    - name: See what a broken rollout looks like
      block:
        - name: Deploy an app that keeps crashing
          windlass.cluster.k8s_resource:
            namespace: "{{ demo_namespace }}"
            template: demo-broken.yml.j2

        - name: Follow its rollout, which is meant to fail
          windlass.cluster.rollout_status:
            namespace: "{{ demo_namespace }}"
            name: broken
      rescue:
        - name: Check that it failed for the expected reason
          ansible.builtin.assert:
            that: ansible_failed_result.reason == "CrashLoopBackOff"
            quiet: true

    - name: Ask what is wrong in the namespace
      windlass.cluster.cluster_health:
        namespace: "{{ demo_namespace }}"
      register: demo_health

    - name: Show the answer
      ansible.builtin.debug:
        msg: "{{ demo_health.report.splitlines() }}"
