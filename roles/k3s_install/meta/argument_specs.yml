---
argument_specs:
  main:
    short_description: Install, reconfigure, upgrade or remove k3s
    description:
      - Takes one host or an HA cluster to the wanted release and configuration, restarting only what changed.
      - The hosts need Python 3.9 and systemd, and the play needs C(become).
    author: Windlass contributors (@windlass)
    options:
      k3s_install_state:
        description: V(absent) removes k3s and its data.
        type: str
        choices: [present, absent]
        default: present
      k3s_install_server_group:
        description: The inventory's group of servers. Without such a group, a lone host becomes a single server.
        type: str
        default: server
      k3s_install_agent_group:
        description: The inventory's group of agents.
        type: str
        default: agent
      k3s_install_adopt:
        description: Take over, or remove, a k3s or a file that is not this role's. Replaced files are backed up.
        type: bool
        default: false
      k3s_install_version:
        description: A release such as V(v1.33.1+k3s1). Changing it upgrades the cluster.
        type: str
        default: ""
      k3s_install_channel:
        description: Where a new cluster's release comes from when no version is given.
        type: str
        default: stable
      k3s_install_upgrade:
        description: Let the channel upgrade an existing cluster.
        type: bool
        default: false
      k3s_install_release_url:
        description: Where the hosts fetch C(TAG/FILE).
        type: str
        default: https://github.com/k3s-io/k3s/releases/download
      k3s_install_channel_url:
        description: The channel server.
        type: str
        default: https://update.k3s.io/v1-release/channels
      k3s_install_airgap_dir:
        description: A folder on the controller with the release's files, to upload instead of downloading.
        type: str
        default: ""
      k3s_install_bin_dir:
        description: Where the binary goes.
        type: str
        default: /usr/local/bin
      k3s_install_selinux:
        description: Where SELinux is on, install the policy, label the files and have containerd enforce it.
        type: bool
        default: true
      k3s_install_token:
        description: The join token. By default the cluster's own, or a random one for a new cluster.
        type: str
        default: ""
      k3s_install_config:
        description: Options for every host's config.yaml. Those for servers are kept from agents.
        type: dict
        default: {}
      k3s_install_server_config:
        description: Options for servers, over the common ones. A key that ends in C(+) appends.
        type: dict
        default: {}
      k3s_install_agent_config:
        description: Options for agents, likewise.
        type: dict
        default: {}
      k3s_install_host_config:
        description: Options for one host, over all others.
        type: dict
        default: {}
      k3s_install_registries:
        description: The content of registries.yaml, with C(mirrors) and C(configs).
        type: dict
        default: {}
      k3s_install_docker_mirror:
        description: A mirror of docker.io, such as V(harbor.example.com/dockerhub).
        type: str
        default: ""
      k3s_install_proxy:
        description: The URL of a proxy for the role's downloads and for k3s.
        type: str
        default: ""
      k3s_install_no_proxy:
        description: Names and ranges to reach without the proxy. It must cover the nodes.
        type: list
        elements: str
        default: [localhost, 127.0.0.0/8, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]
      k3s_install_environment:
        description: More variables for the service.
        type: dict
        default: {}
      k3s_install_audit:
        description: Keep the API server's audit log.
        type: bool
        default: false
      k3s_install_audit_policy:
        description: The audit policy. By default all requests but probes and leases, without bodies.
        type: dict
        default: {}
      k3s_install_containerd_template:
        description: A file on the controller with containerd's Go template. Jinja does not touch it.
        type: str
        default: ""
      k3s_install_manifests:
        description: Files on the controller for k3s to deploy. Those that end in C(.j2) are rendered.
        type: list
        elements: str
        default: []
      k3s_install_files:
        description: More text files for the host, such as a kubelet configuration. k3s restarts when one changes.
        type: list
        elements: dict
        default: []
        options:
          dest: {description: Its full path on the host., type: str, required: true}
          src: {description: A file on the controller. One that ends in C(.j2) is rendered., type: str}
          content: {description: "Instead, its text, or data to write as YAML.", type: raw}
          mode: {description: Its mode., type: raw, default: "0600"}
      k3s_install_sync_labels_and_taints:
        description: Keep the options C(node-label) and C(node-taint) in step on the live Node, without a restart.
        type: bool
        default: false
      k3s_install_sysctls:
        description: Kernel parameters to set now and at each boot.
        type: dict
        default: {}
      k3s_install_kernel_modules:
        description: Kernel modules to load now and at each boot.
        type: list
        elements: str
        default: []
      k3s_install_enable_memory_cgroup:
        description: On a Raspberry Pi without a memory cgroup, add it to cmdline.txt and reboot.
        type: bool
        default: false
      k3s_install_disable_swap:
        description: Turn swap off now, and whenever k3s starts.
        type: bool
        default: false
      k3s_install_firewall:
        description: What to do about an active firewalld or ufw.
        type: str
        choices: [warn, open, ignore]
        default: warn
      k3s_install_firewall_sources:
        description: The nodes' addresses or ranges. By default the host's own network, if that is a private one.
        type: list
        elements: str
        default: []
      k3s_install_reboot:
        description: Reboot the hosts in turn, as in an upgrade. V(if_needed) takes those that ask for it after updates.
        type: str
        choices: [never, if_needed, always]
        default: never
      k3s_install_agent_batch_size:
        description: How many agents restart or reboot together.
        type: int
        default: 1
      k3s_install_timeout:
        description: The seconds that a host gets to become Ready, and also a drain and a snapshot.
        type: int
        default: 300
      k3s_install_snapshot:
        description: Take a snapshot of etcd or SQLite before the first server restarts.
        type: bool
        default: true
      k3s_install_snapshot_keep:
        description: How many of those a server keeps, besides the last one from before an upgrade.
        type: int
        default: 5
      k3s_install_drain:
        description: Drain a node before it restarts or is removed.
        type: bool
        default: false
      k3s_install_address:
        description: The name or IP address at which users reach the API. By default the server's own.
        type: str
        default: ""
      k3s_install_context:
        description: The name of the kubeconfig's context, cluster and user.
        type: str
        default: k3s
      k3s_install_namespace:
        description: That context's namespace.
        type: str
        default: default
      k3s_install_kubeconfig:
        description: The full path of a file on the controller to merge the context into. It is created if need be.
        type: str
        default: ""
  backup:
    short_description: Fetch a verified archive of the cluster to the controller
    description:
      - The playbook C(k3s_backup) runs this. It reads the variables of C(main) too, and stops nothing.
      - The archive has the datastore, the token, the servers' configuration and the version, but no volumes.
    author: Windlass contributors (@windlass)
    options:
      k3s_backup_dir: &folder
        description: The full path of the archives' folder on the controller. It is created if need be.
        type: str
        default: ~/k3s-backups
      k3s_backup_keep:
        description: How many of this cluster's archives stay in that folder.
        type: int
        default: 7
  restore:
    short_description: Bring the cluster back from a backup, or from a surviving server
    description:
      - The playbook C(k3s_restore) runs this. It reads the variables of C(main) too.
      - Without a backup or a survivor, it lists the backups that it finds.
    author: Windlass contributors (@windlass)
    options:
      k3s_restore_from:
        description: The full path of an archive or a snapshot on the controller, or C(SERVER:/PATH) for one on a server.
        type: str
        default: ""
      k3s_restore_survivor:
        description: Instead, the server whose own data is kept after etcd has lost its quorum.
        type: str
        default: ""
      k3s_restore_gone:
        description: The inventory's servers that will never start again with their data.
        type: list
        elements: str
        default: []
      k3s_restore_again:
        description: Allow the backup that was restored last time, which a repeated command would otherwise go back to.
        type: bool
        default: false
      k3s_restore_confirm:
        description: Go ahead. Without it, the run says what it would do and fails.
        type: bool
        default: false
      k3s_backup_dir: *folder
  rotate:
    short_description: Renew the cluster's certificates or its token
    description:
      - The playbook C(k3s_rotate) runs this. It reads the variables of C(main) too, and restarts the hosts in turn.
    author: Windlass contributors (@windlass)
    options:
      k3s_rotate_what:
        description: The new token is C(k3s_install_token) or, if that is not set, a random one.
        type: str
        choices: [certificates, token]
        default: certificates
      k3s_rotate_backup:
        description: Fetch an archive before and after.
        type: bool
        default: true
      k3s_backup_dir: *folder
