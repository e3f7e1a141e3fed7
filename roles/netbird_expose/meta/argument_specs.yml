---
argument_specs:
  main:
    short_description: Make Kubernetes Services reachable for NetBird groups
    version_added: 0.2.0
    author: Windlass contributors (@windlass)
    description:
      - Runs routing peers in the cluster, and lets just the given groups reach just the given Services' ports.
      - It connects as the modules do, by their environment variables or by C(module_defaults) for the action groups
        C(windlass.cluster.k8s) and C(windlass.cluster.netbird).
      - It sets C(netbird_expose_addresses) to a list with each Service's C(name), C(namespace), C(address) and C(ports).
    options:
      netbird_expose_state:
        description: With V(absent), remove all that the role made under this name and namespace.
        type: str
        default: present
        choices: [present, absent]
      netbird_expose_services:
        description:
          - All the Services that are to be reachable. One that leaves the list is closed again.
          - Each is a name, C(namespace/name), or a dict with C(name) and any of C(namespace), C(groups), and C(ports) by
            number or name. By default all its ports are opened.
        type: list
        elements: raw
      netbird_expose_groups:
        description: The NetBird groups that may reach a Service which names none, by name or id.
        type: list
        elements: str
        default: []
      netbird_expose_name:
        description: The name of the routers' Deployment and Secret. Each name has its own list of Services.
        type: str
        default: netbird-router
      netbird_expose_namespace:
        description:
          - Where the routers run, and the Services' default. It must exist, and allow privileged pods.
          - By default, the one of C(module_defaults) or of the kubeconfig's context.
        type: str
        default: ""
      netbird_expose_cluster_id:
        description:
          - What tells this cluster from others in the NetBird account. By default, the UID of C(kube-system).
          - Set it from the first run on, if a rebuilt cluster is to take over its predecessor's objects.
        type: str
        default: ""
      netbird_expose_image:
        description: NetBird's client, of version 0.67 or newer.
        type: str
        default: ghcr.io/netbirdio/netbird:0.74.7
      netbird_expose_replicas:
        description: How many routers run.
        type: int
        default: 2
      netbird_expose_pod_template:
        description: Merged over the routers' pod template, as in M(windlass.cluster.workload).
        type: dict
        default: {}
      netbird_expose_management_url:
        description: The management server as the pods reach it. By default, the address of NetBird's API.
        type: str
        default: ""
      netbird_expose_timeout:
        description: The seconds to wait for a router to enrol.
        type: int
        default: 300
