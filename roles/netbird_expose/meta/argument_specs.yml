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
      - What a run takes away is closed first, also if the rest of the run fails or the cluster does not answer.
      - It sets C(netbird_expose_addresses) to a list with each Service's C(name), C(namespace), C(address) and C(ports),
        and with a zone its C(dns_name). C(netbird_expose_result) is the whole result.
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
          - The granted address is that of a mirror, a Service that the role makes with the same selector. With
            C(mirror) set to V(false) in the dict it is the Service's own, as for one that has no selector.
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
          - Whoever may read its Secrets can enrol a peer, so give the routers a namespace of their own.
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
      netbird_expose_zone:
        description:
          - The domain of a NetBird DNS zone, in which each Service gets the name C(SERVICE.NAMESPACE.ZONE).
          - A missing zone is made, for the groups that may reach its Services.
        type: str
        default: ""
        version_added: 0.3.0
      netbird_expose_key_enrolments:
        description:
          - How many peers the setup key enrols for each replica. Every new pod takes one. With V(0) there is no limit.
          - A run renews the key once half of them, or half of O(netbird_expose_key_days), are used up.
        type: int
        default: 25
        version_added: 0.3.0
      netbird_expose_key_days:
        description: The days for which the setup key is valid. With V(0) it never expires.
        type: int
        default: 365
        version_added: 0.3.0
      netbird_expose_timeout:
        description: The seconds to wait for all routers to enrol.
        type: int
        default: 300
