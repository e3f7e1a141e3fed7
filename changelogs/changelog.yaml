---
ancestor: null
releases:
  0.1.0:
    changes:
      major_changes:
        - '``k8s_resource``, ``k8s_info`` and ``k8s_api`` manage and read objects, with the options of
          ``kubernetes.core``.'
        - '``k8s_apply`` releases a folder of manifests, with pruning and rollback.'
        - '``wait_ready``, ``rollout_status`` and every ``wait:`` option fail early, with the cause, logs
          and events.'
        - The ``health`` filter judges built-in kinds and operators' resources.
        - '``pod_exec`` runs commands in pods, with input, files and exact output. ``pod_logs`` reads
          their logs.'
        - '``rollout``, ``k8s_scale`` and ``k8s_json_patch`` restart, undo, pause, scale and patch.'
        - The lookups ``k8s``, ``secret`` and ``configmap`` read the cluster from templates.
        - The role ``k3s_install`` installs, reconfigures, upgrades and removes k3s.
        - '``netbird_route``, ``netbird_group`` and ``netbird_info`` manage NetBird by names. ``netbird_sync``
          does it from a cluster.'
        - '``container_image`` builds or mirrors an image, and ``workload`` runs it.'
        - '``auth`` connects to EKS and GKE without their command-line tools, and brings pod identity
          and a registry.'
        - '``awx/`` has an execution environment, and credential types for a kubeconfig and for NetBird.'
      release_summary: The first release.
    release_date: '2026-12-26'
  0.2.0:
    changes:
      bugfixes:
        - A task's ``kubeconfig``, ``context`` or ``auth`` wins over ``K8S_AUTH_HOST``.
        - 'A manifest means the same in every way of writing: ports that share a number, a change of strategy,
          placeholders that a controller fills in, ``replicas`` handed to an autoscaler. An unchanged
          run sends no write.'
        - A gateway's 404 is no longer taken for absence, and a write whose reply is lost is reported
          and rolled back.
        - '``prune`` spares copies of members and the owners of PVCs, lets an operator finalize its resources,
          and fails a run that another has overtaken.'
        - '``pod_exec`` delivers all its input, needs less memory, and is safe when two runs share ``stdout_dest``.'
        - Waits fail early when a pod's sandbox cannot be created, ignore replaced pods, and reset budgets
          after a recovery.
        - '``workload`` waits for a changed grant before it starts a Job, and keeps GKE pods on nodes
          with the metadata server.'
        - '``container_image`` pushes to a new Docker Hub repository, keeps docker''s context, and reads
          ``**`` as Docker does.'
        - Long secrets, proxy passwords, echoed tokens and manifests given as ``src`` stay hidden.
        - '``k3s_install`` adopts a service of any name, refuses to lose a value that it did not write,
          backs up what it replaces, and refuses changes that k3s cannot take.'
      major_changes:
        - '``helm`` manages releases with Helm 3 or 4: a true ``changed``, a diff, drift correction and
          early diagnosis. ``helm_info``, ``helm_repository``, ``helm_registry_auth``, ``helm_template``,
          ``helm_pull``, ``helm_plugin`` and ``helm_plugin_info`` come with it.'
        - 'The rest of ``kubernetes.core`` is here: ``pod_copy`` (``k8s_cp``), ``k8s_drain``, ``k8s_taint``,
          ``k8s_rollback``, ``k8s_service``, ``k8s_cluster_info``, ``kubeconfig``, the ``kustomize`` lookup,
          the ``k8s_config_resource_name`` filter and the ``kubectl`` connection. A failed task has the
          keys that ``until`` reads.'
        - '``cluster_health`` says what is wrong in a cluster. ``job_run`` runs a Job once. ``restart_consumers``
          restarts the workloads that use a changed Secret or ConfigMap.'
        - The role ``netbird_expose`` makes Services reachable for NetBird groups, and the ``site`` playbook
          uses it in place of a route, which carried no traffic to Services. ``netbird_network``, ``netbird_policy``,
          ``netbird_setup_key``, ``netbird_peer`` and ``netbird_nameserver`` manage the rest of an account.
        - The role ``k3s_install`` prepares hosts (sysctls, modules, swap, firewall, extra files), reboots
          them in turn, and keeps Nodes' labels and taints in step. It prints one line for each host.
      minor_changes:
        - Diffs show text as lines, and shorten very large objects.
        - The variables ``windlass_kubeconfig`` and ``windlass_context`` choose the cluster for modules
          and lookups.
        - SOCKS proxies, intermediate and pinned CAs, ``as-uid`` and ``as-user-extra`` work. A rotated
          OIDC refresh token is saved.
        - OpenShift Templates and Projects work.
        - A credential plugin runs once for a whole run, and Kubernetes' own kinds are discovered once.
        - The playbook ``k3s`` gathers facts, and takes other group names or a lone host.
      release_summary: To upgrade, run ``pip install -r requirements.txt`` wherever tasks run, and rebuild
        execution environments. The collection now needs ``kubernetes`` 26.1 or newer and ``requests``.
        A set's record gains an inventory by itself.
    release_date: '2026-12-29'
