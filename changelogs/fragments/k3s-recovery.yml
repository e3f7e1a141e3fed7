---
minor_changes:
  - >-
    The playbooks ``k3s_backup``, ``k3s_restore`` and ``k3s_rotate`` fetch a verified archive, bring a cluster back from
    a backup or a survivor, also to an older version, and renew its certificates or its token.
  - >-
    ``k3s_install`` replaces a dead server in one run, and restarts hosts whose certificates expire within 30 days.
  - >-
    ``k3s_install`` takes a snapshot of SQLite too, keeps the previous binary, and sets ``node-role.kubernetes.io``
    labels on the Node.
bugfixes:
  - >-
    ``k3s_install`` verifies its snapshot before a restart, goes back to SQLite if the move to etcd fails, and creates
    ``etcd-snapshot-dir``.
  - >-
    ``k3s_install`` takes the quorum from etcd's members, counts Nodes outside the run for version skew, and notices a
    changed hostname or address, and a token that was rotated on any server.
  - >-
    ``state: absent`` deletes only a Node that is the host's own, and gives up a virtual IP. A second removal is no change.
  - >-
    Adoption no longer turns on ``selinux``, adds to ``tls-san`` or takes any ``K3S_`` variable for an option, and it
    reads ``/etc/default/k3s``.
  - >-
    ``firewall: open`` covers firewalld's zones by source, and IPv6. The memory cgroup is enabled on Ubuntu 25.10 for the
    Raspberry Pi.
breaking_changes:
  - >-
    ``k3s_install`` keeps only the last five ``windlass-*`` snapshots of a server, and the last from before an upgrade.
    Raise ``k3s_install_snapshot_keep``, or rename those that are to stay.
  - >-
    ``k3s_install`` refuses to remove the last server while other Nodes stay. Remove them in the same run, or delete them.
    It starts no new cluster in a run with agents of a lost one. To start anew, first run it on the servers alone.
  - >-
    ``k3s_install`` refuses a host whose hostname has changed since its node registered. Set ``node-name`` to the old
    name. It also refuses to start a new host that has no default route.
  - >-
    ``k3s_install`` refuses an unknown variable that begins with ``k3s_install_``, also a registered one or another
    role's. Correct or rename it. It also refuses a server whose ``state.db`` k3s failed to move to etcd. Move
    ``state.db*`` into a new folder and, if objects are missing, restore that folder with ``k3s_restore``.
  - >-
    With ``flannel-iface`` and a virtual IP, ``k3s_install`` writes ``node-ip``, without a restart.
