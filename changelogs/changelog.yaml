---
ancestor: null
releases:
  0.1.0:
    changes:
      major_changes:
        - The ``health`` filter judges built-in kinds and operators' resources.
        - The lookups ``k8s``, ``secret`` and ``configmap`` read the cluster from
          templates.
        - The role ``k3s_install`` installs, reconfigures, upgrades and removes k3s.
        - '``auth`` connects to EKS and GKE without their command-line tools, and
          brings pod identity and a registry.'
        - '``awx/`` has an execution environment, and credential types for a kubeconfig
          and for NetBird.'
        - '``container_image`` builds or mirrors an image, and ``workload`` runs it.'
        - '``k8s_apply`` releases a folder of manifests, with pruning and rollback.'
        - '``k8s_resource``, ``k8s_info`` and ``k8s_api`` manage and read objects,
          with the options of ``kubernetes.core``.'
        - '``netbird_route``, ``netbird_group`` and ``netbird_info`` manage NetBird
          by names. ``netbird_sync`` does it from a cluster.'
        - '``pod_exec`` runs commands in pods, with input, files and exact output.
          ``pod_logs`` reads their logs.'
        - '``rollout``, ``k8s_scale`` and ``k8s_json_patch`` restart, undo, pause,
          scale and patch.'
        - '``wait_ready``, ``rollout_status`` and every ``wait:`` option fail early,
          with the cause, logs and events.'
      release_summary: The first release.
    release_date: '2026-12-26'
  0.2.0:
    changes:
      bugfixes:
        - A gateway's 404 is no longer taken for absence, and a write whose reply
          is lost is reported and rolled back.
        - 'A manifest means the same in every way of writing: ports that share a number,
          a change of strategy, placeholders that a controller fills in, ``replicas``
          handed to an autoscaler. An unchanged run sends no write.'
        - A task's ``kubeconfig``, ``context`` or ``auth`` wins over ``K8S_AUTH_HOST``.
        - Long secrets, proxy passwords, echoed tokens and manifests given as ``src``
          stay hidden.
        - Waits fail early when a pod's sandbox cannot be created, ignore replaced
          pods, and reset budgets after a recovery.
        - '``container_image`` pushes to a new Docker Hub repository, keeps docker''s
          context, and reads ``**`` as Docker does.'
        - '``k3s_install`` adopts a service of any name, refuses to lose a value that
          it did not write, backs up what it replaces, and refuses changes that k3s
          cannot take.'
        - '``pod_exec`` delivers all its input, needs less memory, and is safe when
          two runs share ``stdout_dest``.'
        - '``prune`` spares copies of members and the owners of PVCs, lets an operator
          finalize its resources, and fails a run that another has overtaken.'
        - '``workload`` waits for a changed grant before it starts a Job, and keeps
          GKE pods on nodes with the metadata server.'
      major_changes:
        - 'The rest of ``kubernetes.core`` is here: ``pod_copy`` (``k8s_cp``), ``k8s_drain``,
          ``k8s_taint``, ``k8s_rollback``, ``k8s_service``, ``k8s_cluster_info``,
          ``kubeconfig``, the ``kustomize`` lookup, the ``k8s_config_resource_name``
          filter and the ``kubectl`` connection. A failed task has the keys that ``until``
          reads.'
        - The role ``k3s_install`` prepares hosts (sysctls, modules, swap, firewall,
          extra files), reboots them in turn, and keeps Nodes' labels and taints in
          step. It prints one line for each host.
        - The role ``netbird_expose`` makes Services reachable for NetBird groups,
          and the ``site`` playbook uses it in place of a route, which carried no
          traffic to Services. ``netbird_network``, ``netbird_policy``, ``netbird_setup_key``,
          ``netbird_peer`` and ``netbird_nameserver`` manage the rest of an account.
        - '``cluster_health`` says what is wrong in a cluster. ``job_run`` runs a
          Job once. ``restart_consumers`` restarts the workloads that use a changed
          Secret or ConfigMap.'
        - '``helm`` manages releases with Helm 3 or 4: a true ``changed``, a diff,
          drift correction and early diagnosis. ``helm_info``, ``helm_repository``,
          ``helm_registry_auth``, ``helm_template``, ``helm_pull``, ``helm_plugin``
          and ``helm_plugin_info`` come with it.'
      minor_changes:
        - A credential plugin runs once for a whole run, and Kubernetes' own kinds
          are discovered once.
        - Diffs show text as lines, and shorten very large objects.
        - OpenShift Templates and Projects work.
        - SOCKS proxies, intermediate and pinned CAs, ``as-uid`` and ``as-user-extra``
          work. A rotated OIDC refresh token is saved.
        - The playbook ``k3s`` gathers facts, and takes other group names or a lone
          host.
        - The variables ``windlass_kubeconfig`` and ``windlass_context`` choose the
          cluster for modules and lookups.
      release_summary: To upgrade, run ``pip install -r requirements.txt`` wherever
        tasks run, and rebuild execution environments. The collection now needs ``kubernetes``
        26.1 or newer and ``requests``. A set's record gains an inventory by itself.
    release_date: '2026-12-29'
  0.3.0:
    changes:
      breaking_changes:
        - All modules - a hidden value in a result is now ``******** (hidden)``, which
          fails in ``b64decode`` and is refused in a manifest. Set ``show_secrets``
          where a later task needs the value.
        - All modules - an empty client certificate file fails the task, instead of
          connecting anonymously. Pass ``omit`` if you have no certificate.
        - All modules - the diff of a deleted object has only its kind and name. To
          keep a copy, read the object with ``k8s_info`` first, or use the ``result``
          of ``k8s_resource``.
        - All waits - a custom resource is judged by more of its status, so some that
          passed while they were still changing now wait. A Gateway API route waits
          for every parent that it names. If a wait no longer ends, give it a ``condition``
          or a ``field``.
        - 'All waits - a new container without a probe must run for 5 s before a wait
          passes. Give it a readiness probe, or set ``stable_for: 0``.'
        - All waits and deletions - a kind that looks misspelt fails with ``UnknownKind``,
          instead of counting as absent. Correct ``kind`` or ``api_version``.
        - NetBird modules, netbird_expose - fail if they would send an address to
          peers that already get it from another network or route. Remove it there
          first.
        - cluster_health - ``wait`` also waits for a load balancer's address, a certificate,
          an autoscaler's metrics and a custom resource that is not ready. A lasting
          condition such as ``Available=False`` is a problem. To accept one object,
          label it and leave it out with ``label_selectors``, such as ``gate!=skip``.
        - cluster_health - for one ``namespace``, it passes even if it may not list
          Secrets or custom kinds, so the roles ``view`` and ``edit`` are enough.
          To go on requiring those checks, assert that no entry of ``notes`` has the
          reason ``NotChecked``.
        - 'cluster_health - no longer reads built-in kinds that have no health, such
          as Roles and NetworkPolicies, so ``label_selectors`` must match an object
          of another kind. A stuck deletion of one shows only if it holds up a Namespace.
          To wait for such a deletion, use ``k8s_resource`` with ``state: absent``
          and ``wait``.'
        - 'cluster_health - these are now problems: a Service port without endpoints;
          an Ingress without its Service, port or TLS Secret; an autoscaler that cannot
          scale; a webhook without endpoints; and a Job that a sidecar keeps from
          ending. Run the module once without ``wait`` and ``fail_on_problems``, and
          repair what it reports or add the kind to ``exclude_kinds``.'
        - container_image - a mirrored image is not converted. For a registry that
          refuses OCI images, convert the source first.
        - container_image - reads ignore patterns as the builder does. Except with
          buildx, write an exception with its folder's name, as in ``!src/*.py``,
          and put a backslash before a character such as ``+``. An image that this
          may affect is built again.
        - container_image - uses the ignore file that the builder would use. A ``.containerignore``
          no longer counts for docker, or beside a ``Dockerfile.containerignore``,
          and the task fails if it would have left out more. Copy its patterns into
          the file that does count.
        - 'helm - ``reuse_values`` and ``reset_then_reuse_values`` take effect without
          ``reset_values: false``, and fail beside ``reset_values: true``. To go on
          dropping the previous values, remove these two options.'
        - helm - ``status`` is empty instead of null if there is no release. Replace
          ``status is none`` with ``not status``.
        - helm - also upgrades a release whose chart renders something else than before,
          as after the cluster got a new API or a ``post_renderer`` was taken away.
          Run check mode once to see which releases this concerns.
        - helm - an install with Helm 4 no longer overwrites a CRD that exists. Set
          ``upgrade_crds`` to apply the chart's CRDs.
        - helm - no longer sets back a Secret's data, or a field that a controller,
          a hook or an Ansible task has changed. It reports those in ``uncorrected_drift``.
          The next upgrade sets them back; with Helm 4, that needs ``force_conflicts``.
        - 'job_run - does not run a Job again that has succeeded and was removed by
          ``ttlSecondsAfterFinished``. Set ``rerun: always`` to repeat it. For such
          a Job, grant ``get``, ``create``, ``patch`` and ``delete`` on ``configmaps``.
          Without ``get`` the task fails, and without the others the Job is not removed.'
        - 'job_run - with ``from_cronjob``, runs the Job every time. Set ``rerun:
          if_needed`` to run it once.'
        - k3s_install - keeps only the last five ``windlass-*`` snapshots of a server,
          and the last one from before an upgrade. Raise ``k3s_install_snapshot_keep``,
          or rename the snapshots that are to stay.
        - k3s_install - refuses a host whose hostname has changed since its node registered,
          and a new host without a default route. Set ``node-name`` to the old name,
          or add a default route.
        - k3s_install - refuses a server whose ``state.db`` k3s failed to move to
          etcd. Move ``state.db*`` into a new folder. If objects are missing, restore
          that folder with ``k3s_restore``.
        - k3s_install - refuses an unknown variable that starts with ``k3s_install_``,
          even a registered one or another role's. Correct or rename it.
        - k3s_install - refuses to remove the last server while other Nodes remain.
          Remove them in the same run, or delete them first.
        - k3s_install - refuses to start a new cluster in a run that has agents of
          a lost one. To start anew, run it on the servers alone first.
        - k3s_install - restarts a host whose certificates expire within 30 days.
          Run it with ``--check`` to see which hosts, and choose the time for that
          run.
        - k3s_install - with ``flannel-iface`` and a virtual IP, writes ``node-ip``
          into ``config.yaml``, without a restart. To choose the address, set ``node-ip``
          yourself.
        - k8s_api - returns an app's error at once when the request goes through the
          API server's proxy. Use ``until`` to retry it.
        - k8s_apply - ``prune`` fails if a file of the source is empty, or if a file
          that looks like a manifest is not read. Remove the file, or name it in ``src``
          or ``template``.
        - k8s_apply - does not delete VolumeSnapshots without ``prune_data``, nor
          a ConfigMap or Secret that pods or the previous revision still use, which
          a later run prunes. To delete one at once, use ``k8s_resource``.
        - k8s_apply - does not delete an object if it may not check that this is safe.
          The built-in role ``edit`` is enough. For a narrower role, grant ``list``
          on ``persistentvolumeclaims`` and ``configmaps``, and to prune ConfigMaps
          and Secrets also on ``pods``, ``replicasets`` and ``controllerrevisions``.
          To prune custom resources in a cluster that has VolumeSnapshots, also grant
          ``list`` on ``volumesnapshots``.
        - 'k8s_apply - does not delete an object that another ApplySet lists. To delete
          it, take it out of that set, or use ``state: absent`` with that set''s name
          in ``set_name``.'
        - k8s_apply - the first run on an existing object keeps the labels, annotations
          and data keys that no apply declared. To remove such a key, set it to null
          with ``k8s_resource``.
        - k8s_apply, k8s_resource - a Helm hook for deleting, rolling back or testing
          is not applied. Remove its annotation ``helm.sh/hook`` to apply it.
        - 'k8s_apply, k8s_resource - a manifest without ``replicas`` keeps the live
          count. To scale to 1, write ``replicas: 1``.'
        - k8s_apply, k8s_resource - do not delete an object with the annotation ``windlass.cluster/keep``,
          or with the one that Helm, Flux or Argo CD has for this. Remove the annotation
          to have the object deleted.
        - 'k8s_info - succeeds with ``api_found: false`` for a kind that is not installed.
          Where you rescued ``UnknownKind``, test ``api_found`` instead.'
        - 'k8s_resource - ``state: present`` fails on an object that is being deleted,
          unless the task removes a finalizer. Delete with ``wait: true`` first.'
        - k8s_rollback - fails if the named workload does not exist. Correct the name,
          or rescue the reason ``NotFound``.
        - k8s_taint, k3s_install - refuse two values for one taint. Keep one.
        - kubeconfig - fails if ``path`` is missing or empty, instead of emptying
          ``dest``. Correct ``path``.
        - kubectl connection - ``--insecure-skip-tls-verify`` with ``False`` or ``0``
          now verifies the server, and a value that is not a boolean is an error.
          If the connection then fails, set ``ansible_kubectl_ca_cert``.
        - netbird_expose - ``ports:`` or ``groups:`` with nothing after it means none.
          It meant all ports or the default groups, so check what you have exposed.
          To keep that, leave the key out.
        - 'netbird_expose - a newly exposed Service is reached at the address of a
          second Service that the role creates, so take the address from ``netbird_expose_addresses``.
          An address that is already granted stays if the role can reserve it, which
          needs Kubernetes 1.33. If it cannot, set ``mirror: false`` for each Service
          that has no selector. Give a limited account the permissions in docs/rbac.md.'
        - netbird_expose - refuses ``hostname`` and ``hostNetwork`` in ``netbird_expose_pod_template``,
          because a router is known by its pod's name. Remove them.
        - netbird_expose - the routers' setup key is replaced by one that lasts 365
          days and 25 enrolments for each replica, and each run renews it when it
          is due. Run the role on a schedule, or set ``netbird_expose_key_days`` and
          ``netbird_expose_key_enrolments`` to 0.
        - 'netbird_policy - a new ``netbird-ssh`` rule needs ``authorized_groups``,
          and opens only port 22. For every local user, give ``{GROUP: [''*'']}``.
          An earlier rule without ports opened all of TCP, and gets port 22 from the
          next task that has ``rules``. So first open any other port that you need
          with a ``tcp`` policy.'
        - netbird_policy - refuses settings that NetBird would store and ignore. Replace
          ``source_resource`` with ``sources``. For posture checks, put the source
          peer into a group. In a rule to a resource, use ``tcp`` for SSH, and leave
          out ``bidirectional``. To deny SSH, use a ``drop`` rule for ``tcp``.
        - pod_copy - fails if a file grows while it is read. Copy a snapshot of the
          file, or for a log set ``allow_growing``.
        - pod_copy - no longer looks at a destination's content to choose where a
          folder goes. A destination that ends in ``/`` gets the folder inside it.
          Without the slash, a destination that is empty or has the folder's name
          is the copy itself, and one with another name fails the task if a file would
          be overwritten. End the destination with ``/`` to copy into it, or end the
          source with ``/`` to update it.
        - pod_copy - refuses a source that is a file and ends in ``/``. Remove the
          slash.
        - pod_exec - refuses input for a container without ``sh``, where it could
          be cut off unnoticed. Set ``debug_image`` or ``unguarded_stdin``.
        - pod_exec, pod_logs - fail beyond a million lines of output. Use ``stdout_dest``
          or ``tail_lines``.
        - site playbook - no longer makes a route from ``site_peer``, ``site_network_id``
          or ``site_service_range``, because that route dropped the traffic to Services.
          If you set one of them, unset it, and delete the route with ``ansible localhost
          -m windlass.cluster.netbird_route -a "network_id=k3s-services peer=FIRST_SERVER
          state=absent"``. If you set ``site_network_id`` or ``site_peer``, use those
          values in the command.
        - workload - fails if it cannot revoke a cloud identity, instead of forgetting
          it. Give the cloud in ``auth``.
        - workload - on EKS, checks that the pods got their credentials, and replaces
          a Deployment's pods that did not. Give a limited account the permissions
          on pods in docs/rbac.md.
        - workload - on GKE, grants no longer have an IAM condition, so other scripts'
          ``gcloud ... add-iam-policy-binding`` works again once every workload has
          run. After that run, do not go back to an earlier version, which would not
          revoke them. If another tool grants the same role afterwards, it is revoked
          with the workload; docs/clouds.md says how to hand it over.
      bugfixes:
        - A URL in ``src`` may be longer than 1024 characters, as presigned ones are.
        - A wait no longer passes a crash loop when it begins just after a crash or
          the pods are slow to be listed. A wait for a pod's phase no longer fails
          because one container has completed. A claim that waits for its pod is recognised
          without reading its StorageClass.
        - Errors name only options that the module has. A diff no longer shows the
          count of unchanged items as a changed line. An interpreter path with ``..``
          no longer makes tasks slow.
        - On ansible-core 2.16 to 2.18, a ``template`` can print a registered or looked-up
          value, and the lookups and the ``health`` filter take vaulted text.
        - cluster_health - takes linear time in the number of apps. A Service adds
          no problem of its own if it selects one pod of a broken workload, or if
          a finished Job shares the labels of its scaled-down app.
        - container_image - pushes a tag again that Quay reports as deleted or expired.
        - helm - Ctrl-C and SIGTERM stop Helm and leave the release failed. A pending
          release is recovered even if its chart needs the cluster, and an interrupted
          install runs its install hooks.
        - helm - ``atomic`` keeps what existed before the task, and an uninstall keeps
          an object that has a keep annotation only in the cluster. An API that is
          no longer served does not block an uninstall, and under Helm 4 an edit by
          hand does not fail an upgrade.
        - 'helm - check mode passes when an earlier task would add a CRD. ``wait``
          judges an unchanged release like a new one, and skips a StatefulSet that
          updates ``OnDelete``. ``update_repo_cache`` works with ``state: absent``,
          and ``server_side: auto`` after ``purge: false``. Errors show the names
          of objects and ordinary values.'
        - helm, helm_template - no longer lose all values under Helm 4 when their
          JSON is a multiple of 4096 bytes long. A release that fell back to its chart's
          defaults gets its values again in the next run.
        - helm_pull - replaces an archive that is damaged or cut off.
        - job_run - compares specs as the server stores them, never deletes a Job
          between two of its pods, and finds the Job again after a timeout.
        - 'k3s_install - ``firewall: open`` covers IPv6, and firewalld zones that
          match by source. The memory cgroup is enabled on Ubuntu 25.10 for the Raspberry
          Pi. A wildcard in ``k3s_install_no_proxy`` also holds for the role''s downloads.'
        - 'k3s_install - ``state: absent`` deletes only the host''s own Node, releases
          a virtual IP, and reports no change the second time. Adoption no longer
          turns on ``selinux``, adds to ``tls-san`` or takes every ``K3S_`` variable
          for an option, and it reads ``/etc/default/k3s``.'
        - k3s_install - verifies its snapshot before a restart, goes back to SQLite
          if the move to etcd fails, and creates ``etcd-snapshot-dir``. It counts
          etcd's own members for the quorum, and Nodes outside the run for version
          skew. It notices a changed address, and a token that was rotated on any
          server.
        - k8s_apply, k8s_resource - ``restart_consumers`` neither loses nor repeats
          a restart after an interrupted run, a rollback, an undo or ``force``.
        - k8s_apply, k8s_resource - labels, annotations and data keys that others
          have set stay when you take out your last key, or your map is empty or null.
          Nulls and emptied lists in custom resources, duplicate variables or ports,
          and a volume that had no source are written as check mode predicts, and
          only once.
        - k8s_drain - retries a blocked eviction for at least a minute, and names
          the disruption budget. Check mode warns of it.
        - k8s_rollback - reports a change when it only deletes a StatefulSet's stuck
          pods.
        - kubectl connection - ``ansible_user`` no longer makes a pod unreachable.
        - netbird_expose - routers enrol again after an outage, and a run waits for
          all of them. Existing routers get the liveness probe for this when they
          next restart. To have it at once, delete their Secret and run the role.
        - netbird_nameserver - a different order of ``nameservers`` is a change.
        - netbird_route - warns of ``keep_route`` and ``skip_auto_apply`` where NetBird
          does not use them.
        - pod_copy - no longer cuts off a file that is replaced during the copy. It
          follows a destination that is a link, leaves out an unreadable ``lost+found``,
          keeps the mode of an existing folder, and removes what an interrupted copy
          has left.
        - workload - swaps policies at IAM's limit, waits until the cloud knows a
          new role or service account, and waits for ``propagation_delay`` after an
          interrupted run.
      major_changes:
        - The callback and the filter ``plan`` summarise what a run would change,
          or has changed, as text or Markdown. For them, modules return ``plan``,
          and the roles register ``k3s_install_result`` and ``netbird_expose_result``.
        - The manual is rewritten around tasks and examples, and has a page of recipes.
        - The playbooks ``k3s_backup``, ``k3s_restore`` and ``k3s_rotate`` back up
          a cluster, restore it from a backup or a surviving server, undo an upgrade,
          and renew the certificates or the token.
        - With the variable ``windlass_ssh_tunnel``, the tasks for an SSH host run
          on the controller, with that host's kubeconfig and through its connection.
          The host needs neither Python nor Helm.
      minor_changes:
        - All waits - take ``stable_for``, know the kinds of OLM, and pass at once
          for more kinds that are only configuration. A timeout on a Job names the
          container that keeps its pod running.
        - Modules on remote hosts, unchanged Helm releases and large copies are faster.
          With ``eks`` or ``gke``, a run logs in once.
        - The example execution environment has Helm.
        - cluster_health - returns ``notes``, such as disruption budgets that will
          block a drain. They never affect ``healthy``.
        - helm - ``values_files`` takes a downloader plugin's URL, such as ``secrets://``,
          and ``set_values`` a whole JSON object. Every module of the action group
          ``helm`` takes the connection options and ``namespace``.
        - helm - takes ``ignore_drift`` and ``upgrade_crds``, and returns ``uncorrected_drift``,
          ``differing_crds`` and ``hooks``. Hooks show in the diff, and ``created``
          lists the CRDs from ``crds/``.
        - job_run - says in ``stdout_incomplete`` why its output is not whole.
        - k3s_install - replaces a dead server in one run, takes a snapshot of SQLite
          too, keeps the previous binary, and sets ``node-role.kubernetes.io`` labels
          on the Node.
        - k8s_api - takes ``headers`` and a path that ends in ``/``, and returns the
          body of an error reply.
        - k8s_resource - ``create_only`` creates what is missing and leaves what exists.
          The annotation ``windlass.cluster/create-only`` does the same for one manifest,
          also in ``k8s_apply``.
        - netbird_expose - with ``netbird_expose_zone``, each Service gets the DNS
          name ``SERVICE.NAMESPACE.ZONE``. A new ``site`` prints it, and runs its
          routers in a namespace of their own.
        - netbird_info - reads ``dns_zones``.
        - netbird_policy - ``authorized_groups`` says as which local users each group
          may log in.
        - pod_exec - ``all_pods`` runs the command in every pod.
        - pod_exec, pod_copy - ``debug_image`` reaches containers without tools.
        - workload - on GKE, ``identity.roles`` takes ``roles/viewer`` and ``roles/editor``.
      release_summary: This version adds plans, generated Secrets, port forwarding,
        volume and k3s backups, and an SSH tunnel. It also makes many defaults safer.
        Before you upgrade, read the breaking changes for the plugins that you use;
        each says what to do. Then run your playbooks once with ``--check --diff``.
        Apart from the steps listed there, nothing that earlier versions stored needs
        migrating.
      security_fixes:
        - A client key from a kubeconfig or a credential plugin is no longer written
          to the temporary folder, where it stayed after Ctrl-C. Nor does an interrupted
          ``helm`` or ``container_image`` task leave a login there.
        - A task's Secret values and passwords in URLs are masked in all objects of
          results and diffs. Helm's notes also mask values in base64 and in URLs.
          Quoted log lines are masked with the pod's Secrets. Messages, quoted log
          lines and Helm's ``command`` show neither the user nor the query of a URL.
        - container_image - a failed build's message hides the values of ``build_args``.
          A mirror whose tag was overwritten is copied again, instead of returning
          the other image.
        - container_image - files that ``Containerfile.containerignore``, or with
          docker ``.dockerignore``, left out could be pushed. Look for private files
          in the images that you built from such folders.
        - kubectl connection - ``--insecure-skip-tls-verify=False`` no longer turns
          verification off. Each loop item uses its own ``ansible_kubectl_local_env_vars``,
          and a task's ``environment`` is no longer in the request's URL.
        - netbird_expose - revokes access before anything else, even if the run then
          fails or the cluster is gone. A granted address no longer passes to another
          Service, and a peer that is not one of its pods no longer routes.
        - netbird_policy, netbird_network, netbird_setup_key - revoke before they
          grant, so that a failed task leaves less open. A group that leaves an SSH
          rule's sources loses its logins.
        - workload - revokes what an interrupted run granted, and policies beyond
          IAM's first page. It restores an association to which someone added ``targetRoleArn``
          or ``disableSessionTags``.
    fragments:
      - release.yml
    modules:
      - description: Manage a Secret whose passwords are generated only once
        name: k8s_secret
        namespace: ''
      - description: Migrate playbooks and roles from kubernetes.core to this collection
        name: migrate_playbooks
        namespace: ''
      - description: Manage a NetBird DNS zone and its records
        name: netbird_dns_zone
        namespace: ''
      - description: Forward a local port to a pod or Service for later tasks
        name: port_forward
        namespace: ''
      - description: Write a kubeconfig with a service account's token, and renew
          the token before it expires
        name: service_account_token
        namespace: ''
      - description: Save the files of a PersistentVolumeClaim to a tar archive, or
          restore them
        name: volume_backup
        namespace: ''
    plugins:
      callback:
        - description: Print a summary of a run's changes, for a person to approve
          name: plan
          namespace: null
      filter:
        - description: Summarize the changes in registered results, for a person to
            approve
          name: plan
          namespace: null
    release_date: '2027-01-02'
