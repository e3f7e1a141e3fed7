---
# From bare hosts to an app that NetBird's peers can reach.
- name: Install k3s
  ansible.builtin.import_playbook: k3s.yml
  vars:
    k3s_install_kubeconfig: "{{ site_kubeconfig | default('~/.kube/windlass-site') }}"

- name: Deploy an app and make it reachable
  hosts: localhost
  gather_facts: false
  vars:
    demo_namespace: "{{ site_namespace | default('windlass-site') }}"
    site_server: "{{ groups | windlass.cluster._k3s_hosts(hostvars) | first }}"
    demo_image: docker.io/library/busybox:stable
    windlass_ssh_tunnel: false
  module_defaults:
    group/windlass.cluster.k8s:
      kubeconfig: "{{ site_kubeconfig | default('~/.kube/windlass-site') }}"
      # The file may have another cluster as its current context.
      context: "{{ hostvars[site_server].k3s_install_context | default('k3s') }}"
  tasks:
    - name: Deploy the app, and close what was taken away even if that fails
      vars:
        site_cluster_id: "{{ netbird_expose_cluster_id | default('') or site_cluster.resources[0].metadata.uid | default('') }}"
        site_network: "{{ netbird_expose_name | default('netbird-router') }}-{{ ((site_cluster_id ~ '/' ~ demo_namespace) | hash('sha256'))[:8] }}"
        site_networks: "{{ site_netbird.networks | default([]) }}"
        # Whoever may read Secrets in the routers' namespace can enrol a peer, so they get one of their own. But if NetBird
        # has a network for routers beside the app, they stay there. Without the cluster, its description says so.
        site_router_namespace: >-
          {{ demo_namespace ~ ('' if (site_networks | selectattr('name', '==', site_network) if site_cluster_id
             else site_networks | selectattr('description', 'contains', ', namespace ' ~ demo_namespace ~ '. ')) | list
             else '-netbird') }}
      block:
        - name: Read NetBird's networks
          windlass.cluster.netbird_info:
            gather: networks
          register: site_netbird

        - name: Read the cluster's ID
          windlass.cluster.k8s_info:
            kind: Namespace
            name: kube-system
          register: site_cluster

        - name: Make the routers' own namespace
          windlass.cluster.k8s_resource:
            definition:
              apiVersion: v1
              kind: Namespace
              metadata:
                name: "{{ site_router_namespace }}"
                labels: {pod-security.kubernetes.io/enforce: privileged}
          when: site_router_namespace != demo_namespace

        - name: Deploy the app and wait for it
          windlass.cluster.k8s_apply:
            namespace: "{{ demo_namespace }}"
            template: demo-app.yml.j2
            set_name: web
            prune: true
          register: site_applied
      always:
        - name: Let the groups reach its Service
          ansible.builtin.import_role:
            name: windlass.cluster.netbird_expose
          vars:
            netbird_expose_namespace: "{{ site_router_namespace }}"
            netbird_expose_services: ["{{ demo_namespace }}/web"]
            netbird_expose_groups: "{{ site_groups | mandatory('Set site_groups to the groups that may reach the app.') }}"
          # In check mode, the first run has made no Service.
          when: not (ansible_check_mode and site_applied.created | default([]) | select('match', 'Service ') | list)

    - name: Show the app's address
      ansible.builtin.debug:
        msg: "http://{{ netbird_expose_addresses[0].dns_name | default(netbird_expose_addresses[0].address) }}/"
      when: netbird_expose_addresses | default([]) | length > 0
