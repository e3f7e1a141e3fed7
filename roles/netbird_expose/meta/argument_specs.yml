---
argument_specs:
  main:
    short_description: Make Kubernetes Services reachable for NetBird groups
    version_added: 0.2.0
    author: Windlass contributors (@windlass)
    description:
      - Runs NetBird routing peers (the routers) in the cluster, and lets only the given groups reach only the given
        ports of the given Services.
      - The role connects to the cluster and to NetBird as the modules do. Use their environment variables, or set
        C(module_defaults) for the action groups C(windlass.cluster.k8s) and C(windlass.cluster.netbird).
      - Access that a run takes away is closed first, even if the rest of the run fails or the cluster does not answer.
      - The role sets C(netbird_expose_addresses) to a list with the C(name), C(namespace), C(address) and C(ports) of
        each Service. With O(netbird_expose_zone), each item also has a C(dns_name). The whole result is in
        C(netbird_expose_result).
    options:
      netbird_expose_state:
        description:
          - Whether the Services are exposed. V(absent) removes everything that the role made for this
            O(netbird_expose_name) and O(netbird_expose_namespace).
        type: str
        default: present
        choices: [present, absent]
      netbird_expose_services:
        description:
          - The complete list of Services to expose. If you remove a Service from the list, the next run closes the
            access to it.
          - Each item is a name, C(namespace/name), or a dict with C(name) and optionally C(namespace), C(groups),
            C(ports) and C(mirror). Give C(ports) by number or by name. By default, all of the Service's ports are
            opened.
          - Clients reach a Service at the address of its mirror, which is a second Service that the role creates with
            the same selector. To use the Service's own address instead, set C(mirror) to V(false). A Service without a
            selector always uses its own address.
        type: list
        elements: raw
      netbird_expose_groups:
        description: The NetBird groups, by name or id, that may reach each Service that has no C(groups) of its own.
        type: list
        elements: str
        default: []
      netbird_expose_name:
        description:
          - The name of the routers' Deployment and Secret.
          - To keep several independent lists of Services, run the role with a different name for each list.
        type: str
        default: netbird-router
      netbird_expose_namespace:
        description:
          - The namespace in which the routers run, and the default namespace of the Services. It must exist and allow
            privileged pods.
          - Anyone who may read the Secrets in this namespace can enrol a peer, so give the routers a namespace of their
            own.
          - The default is the namespace in C(module_defaults), or else that of the kubeconfig's context.
        type: str
        default: ""
      netbird_expose_cluster_id:
        description:
          - An ID that tells this cluster apart from others in the NetBird account. The default is the UID of the
            namespace C(kube-system).
          - If a rebuilt cluster is to take over the NetBird objects of the old one, set this from the first run on.
        type: str
        default: ""
      netbird_expose_image:
        description: The container image of the NetBird client, version 0.67 or newer.
        type: str
        default: ghcr.io/netbirdio/netbird:0.74.7
      netbird_expose_replicas:
        description: The number of router pods.
        type: int
        default: 2
      netbird_expose_pod_template:
        description: Fields to merge over the routers' pod template, as in M(windlass.cluster.workload).
        type: dict
        default: {}
      netbird_expose_management_url:
        description:
          - The URL at which the router pods reach NetBird's management server. The default is the address that the role
            uses for NetBird's API.
        type: str
        default: ""
      netbird_expose_zone:
        description:
          - The domain of a NetBird DNS zone, in which each Service gets the name C(SERVICE.NAMESPACE.ZONE).
          - If the zone does not exist, the role creates it and distributes it to the groups that may reach its
            Services.
        type: str
        default: ""
        version_added: 0.3.0
      netbird_expose_key_enrolments:
        description:
          - How many enrolments the routers' setup key allows for each replica. Every new pod uses one. V(0) means no
            limit.
          - A run renews the key once half of its enrolments are used, or half of O(netbird_expose_key_days) has passed.
        type: int
        default: 25
        version_added: 0.3.0
      netbird_expose_key_days:
        description: How many days the routers' setup key is valid. With V(0), it never expires.
        type: int
        default: 365
        version_added: 0.3.0
      netbird_expose_timeout:
        description: How many seconds to wait for all routers to enrol.
        type: int
        default: 300
