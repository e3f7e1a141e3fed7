---
argument_specs:
  main:
    short_description: Install, reconfigure, upgrade or remove k3s
    description:
      - Brings one host or an HA cluster to the wanted k3s version and configuration, restarting only what changed.
      - The hosts need Python 3.9 and systemd, and the play needs C(become).
    author: Windlass contributors (@windlass)
    options:
      k3s_install_state:
        description:
          Whether k3s is installed. V(absent) removes k3s and its data, including local volumes and snapshots.
        type: str
        choices: [present, absent]
        default: present
      k3s_install_server_group:
        description:
          The inventory group that holds the servers. Without such a group, the only host of a play becomes a single
          server.
        type: str
        default: server
      k3s_install_agent_group:
        description: The inventory group that holds the agents.
        type: str
        default: agent
      k3s_install_adopt:
        description:
          Allow the role to take over or remove a k3s that it did not install, and to replace files that it did not
          write. Replaced files are backed up.
        type: bool
        default: false
      k3s_install_version:
        description: The k3s version, such as V(v1.33.1+k3s1). Changing it upgrades the cluster.
        type: str
        default: ""
      k3s_install_channel:
        description: The channel that gives a new cluster its k3s version when O(k3s_install_version) is not set.
        type: str
        default: stable
      k3s_install_upgrade:
        description: Upgrade an existing cluster to the channel's k3s version when O(k3s_install_version) is not set.
        type: bool
        default: false
      k3s_install_release_url:
        description: The base URL from which the hosts download k3s. The role appends C(/VERSION/FILE).
        type: str
        default: https://github.com/k3s-io/k3s/releases/download
      k3s_install_channel_url:
        description: The URL of the server that resolves a channel to a k3s version.
        type: str
        default: https://update.k3s.io/v1-release/channels
      k3s_install_airgap_dir:
        description:
          A folder on the controller with the files of the k3s version in O(k3s_install_version). The role uploads them,
          and the hosts do not download them.
        type: str
        default: ""
      k3s_install_bin_dir:
        description: The folder on the host for the k3s binary.
        type: str
        default: /usr/local/bin
      k3s_install_selinux:
        description:
          On hosts with SELinux enabled, install k3s's policy, label its files and have containerd enforce the policy.
        type: bool
        default: true
      k3s_install_token:
        description:
          The token with which nodes join. By default, an existing cluster keeps its token and a new one gets a random
          token.
        type: str
        default: ""
      k3s_install_config:
        description:
          The k3s options for every host's config.yaml. Options that only servers take are left out on agents.
        type: dict
        default: {}
      k3s_install_server_config:
        description:
          The k3s options for servers, which override O(k3s_install_config). A key that ends in C(+) appends to a list.
        type: dict
        default: {}
      k3s_install_agent_config:
        description:
          The k3s options for agents, which override O(k3s_install_config). A key that ends in C(+) appends to a list.
        type: dict
        default: {}
      k3s_install_host_config:
        description: The k3s options for one host, which override the common, server and agent options.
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
        description: The URL of an HTTP proxy for the role's downloads and for k3s.
        type: str
        default: ""
      k3s_install_no_proxy:
        description: The names and address ranges to reach without the proxy. The list must cover all nodes.
        type: list
        elements: str
        default: [localhost, 127.0.0.0/8, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]
      k3s_install_environment:
        description: Additional environment variables for the k3s service.
        type: dict
        default: {}
      k3s_install_audit:
        description: Turn on the API server's audit log.
        type: bool
        default: false
      k3s_install_audit_policy:
        description:
          The audit policy. The default logs all requests except health probes and leases, without their bodies.
        type: dict
        default: {}
      k3s_install_containerd_template:
        description:
          A file on the controller with the Go template for containerd's configuration. It is not rendered with Jinja.
        type: str
        default: ""
      k3s_install_manifests:
        description:
          Manifest files on the controller for k3s to deploy. Files that end in C(.j2) are rendered with Jinja.
        type: list
        elements: str
        default: []
      k3s_install_files:
        description:
          Additional text files to write on the host, such as a kubelet configuration. k3s restarts when one of them
          changes.
        type: list
        elements: dict
        default: []
        options:
          dest: {description: The file's full path on the host., type: str, required: true}
          src: {description: A file on the controller to copy. It is rendered if its name ends in C(.j2)., type: str}
          content: {description: "The file's text, or data to write as YAML. Use it instead of C(src).", type: raw}
          mode: {description: The file's mode in octal., type: raw, default: "0600"}
      k3s_install_sync_labels_and_taints:
        description:
          Apply changes of the k3s options C(node-label) and C(node-taint) to the existing Node, without a restart.
        type: bool
        default: false
      k3s_install_sysctls:
        description: Kernel parameters to set immediately and at each boot.
        type: dict
        default: {}
      k3s_install_kernel_modules:
        description: Kernel modules to load immediately and at each boot.
        type: list
        elements: str
        default: []
      k3s_install_enable_memory_cgroup:
        description: On a Raspberry Pi without the memory cgroup, enable it in cmdline.txt and reboot the host.
        type: bool
        default: false
      k3s_install_disable_swap:
        description: Turn swap off immediately, and again whenever k3s starts.
        type: bool
        default: false
      k3s_install_firewall:
        description:
          What to do if firewalld or ufw is active. V(warn) prints a warning, V(open) adds the rules that k3s needs, and
          V(ignore) does neither.
        type: str
        choices: [warn, open, ignore]
        default: warn
      k3s_install_firewall_sources:
        description:
          The nodes' addresses or ranges, for which the role opens the ports between nodes. The default is the host's
          own network, if that is private.
        type: list
        elements: str
        default: []
      k3s_install_reboot:
        description:
          When to reboot the hosts, which happens in turn, as in an upgrade. V(if_needed) reboots only the hosts that
          need it after OS updates.
        type: str
        choices: [never, if_needed, always]
        default: never
      k3s_install_agent_batch_size:
        description: How many agents restart or reboot together.
        type: int
        default: 1
      k3s_install_timeout:
        description:
          How many seconds a host may take to become Ready. The same limit applies to a drain and to a snapshot.
        type: int
        default: 300
      k3s_install_snapshot:
        description: Take a snapshot of etcd or SQLite before the first server restarts.
        type: bool
        default: true
      k3s_install_snapshot_keep:
        description: How many of the role's snapshots a server keeps, besides the last one from before an upgrade.
        type: int
        default: 5
      k3s_install_drain:
        description: Drain a node before it restarts or is removed.
        type: bool
        default: false
      k3s_install_address:
        description: The name or IP address at which users reach the API. The default is the server's own address.
        type: str
        default: ""
      k3s_install_context:
        description: The name of the kubeconfig's context, cluster and user.
        type: str
        default: k3s
      k3s_install_namespace:
        description: The namespace of the kubeconfig's context.
        type: str
        default: default
      k3s_install_kubeconfig:
        description:
          The full path of a kubeconfig on the controller to merge the context into. It is created if it is missing.
        type: str
        default: ""
  backup:
    short_description: Fetch a verified archive of the cluster to the controller
    description:
      - The playbook C(k3s_backup) runs this entry point. It also reads the variables of C(main), and stops nothing.
      - The archive holds the datastore, the token, the servers' configuration and the k3s version, but no volumes.
    author: Windlass contributors (@windlass)
    options:
      k3s_backup_dir: &folder
        description:
          The full path of the folder on the controller that holds the archives. It is created if it is missing.
        type: str
        default: ~/k3s-backups
      k3s_backup_keep:
        description: How many of this cluster's archives to keep in O(k3s_backup_dir). Older ones are deleted.
        type: int
        default: 7
  restore:
    short_description: Bring the cluster back from a backup, or from a surviving server
    description:
      - The playbook C(k3s_restore) runs this entry point. It also reads the variables of C(main).
      - If neither a backup nor a surviving server is named, it lists the backups that it finds, and fails.
    author: Windlass contributors (@windlass)
    options:
      k3s_restore_from:
        description:
          The backup to restore. Give the full path of an archive or a snapshot on the controller, or C(SERVER:/PATH)
          for one on a server.
        type: str
        default: ""
      k3s_restore_survivor:
        description:
          The server whose own data is kept after etcd has lost its quorum. Use it instead of O(k3s_restore_from).
        type: str
        default: ""
      k3s_restore_gone:
        description:
          The servers in the inventory that will never start again with their old data. The restore goes ahead without
          them.
        type: list
        elements: str
        default: []
      k3s_restore_again:
        description:
          Allow restoring the same backup as last time. Without this, that is refused, so that a repeated command does
          not lose what was written since.
        type: bool
        default: false
      k3s_restore_confirm:
        description: Carry out the restore. Without this, the run only says what it would do, and then fails.
        type: bool
        default: false
      k3s_backup_dir: *folder
  rotate:
    short_description: Renew the cluster's certificates or its token
    description:
      - The playbook C(k3s_rotate) runs this entry point, which restarts the hosts in turn.
      - It also reads the variables of C(main).
    author: Windlass contributors (@windlass)
    options:
      k3s_rotate_what:
        description:
          What to rotate. For V(token), the new token is C(k3s_install_token) or, if that is not set, a random one.
        type: str
        choices: [certificates, token]
        default: certificates
      k3s_rotate_backup:
        description: Fetch an archive of the cluster to the controller before and after the rotation.
        type: bool
        default: true
      k3s_backup_dir: *folder
