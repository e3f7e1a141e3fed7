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
  module_defaults:
    group/windlass.cluster.k8s:
      kubeconfig: "{{ site_kubeconfig | default('~/.kube/windlass-site') }}"
      # The file may have another cluster as its current context.
      context: "{{ hostvars[site_server].k3s_install_context | default('k3s') }}"
  tasks:
    - name: Release the app and wait for it
      windlass.cluster.k8s_apply:
        namespace: "{{ demo_namespace }}"
        template: demo-app.yml.j2
        set_name: web
        prune: true
      register: site_release

    - name: Let the groups reach its Service
      ansible.builtin.import_role:
        name: windlass.cluster.netbird_expose
      vars:
        netbird_expose_namespace: "{{ demo_namespace }}"
        netbird_expose_services: [web]
        netbird_expose_groups: "{{ site_groups | mandatory('Set site_groups to the groups that may reach the app.') }}"
      # In check mode, the first run has made no Service.
      when: not (ansible_check_mode and site_release.created | select('match', 'Service ') | list)

    - name: Keep the route that was asked for
      when: site_peer is defined or site_network_id is defined or site_service_range is defined
      block:
        - name: Route the cluster's service range through a server
          windlass.cluster.netbird_route:
            network_id: "{{ site_network_id | default('k3s-services') }}"
            network: "{{ site_service_range | default('10.43.0.0/16') }}"
            peer: "{{ site_peer | default(site_server) }}"
            groups: "{{ site_groups }}"

        - name: Warn of that route
          ansible.builtin.debug:
            msg: >-
              WARNING: A peer on a node drops the traffic that is routed to Services. The app is reached through the
              routers in the cluster. Unset site_peer, site_network_id and site_service_range, and remove the route.

    - name: Show the app's address
      ansible.builtin.debug:
        msg: "http://{{ netbird_expose_addresses[0].address }}/"
      when: netbird_expose_addresses is defined
