---
minor_changes:
  - The module ``migrate_playbooks`` finds and changes every use of kubernetes.core, short names included.
  - >-
    Pruning and ``state: absent`` of ``k8s_apply`` keep VolumeSnapshots, an object that another set lists, and a
    ConfigMap or Secret that pods or the previous revision use.
  - Every module that waits for pods to be ready takes ``stable_for``.
bugfixes:
  - Others' labels, annotations and keys of a Secret or ConfigMap stay when your last key leaves or the map is empty or null.
  - >-
    Nulls and emptied lists in custom resources, variables or ports with one name or number, and a volume that had no
    source are written as check mode predicts, and are unchanged in a second run.
  - >-
    ``restart_consumers`` neither loses nor repeats a restart after an interrupted run, a rollback, an undo or
    ``force``.
  - The module ``kubeconfig`` fails instead of emptying ``dest`` when ``path`` is missing or empty.
  - Deleting a misspelt kind, or waiting for its absence, fails.
  - A wait no longer passes a crash loop if it begins just after a crash, or if the pods are slow to be listed.
  - A wait for a pod's phase no longer fails because one of its containers has completed.
  - Errors name only options that the module has. An interpreter path with ``..`` runs in the worker.
security_fixes:
  - >-
    The task's Secret values and passwords in URLs are masked in all objects of results and diffs. Quoted log lines are
    masked with the Secrets that the pod uses.
breaking_changes:
  - A manifest without ``replicas`` keeps the live count. To scale to 1, say so.
  - >-
    The first run of ``k8s_apply`` on an existing object keeps the labels, annotations and data keys that no apply
    declared. Remove such a key with ``k8s_resource``, by setting it to null.
  - >-
    ``k8s_apply`` keeps an object if it may not check that deleting it is safe. Grant ``list`` on
    ``persistentvolumeclaims`` and ``configmaps`` and, to prune ConfigMaps and Secrets, on ``pods``, ``replicasets``
    and ``controllerrevisions``. The built-in role ``edit`` has these. To prune custom resources in a cluster that has
    VolumeSnapshots, also grant ``list`` on ``volumesnapshots``.
  - >-
    Pruning and ``state: absent`` keep an object with the annotation ``windlass.cluster/keep``, or with Helm's, Flux's
    or Argo CD's. Remove the annotation to have it deleted.
  - >-
    ``k8s_apply`` with ``state: absent`` keeps an object that a set lists, unless ``set_name`` names that set.
  - >-
    ``prune`` fails if a file of the source is empty, or if a file that looks like a manifest is left out. Take the file
    out of the source, or name it in ``src`` or ``template``.
  - A Helm hook for deleting, rolling back or testing is not applied. Remove its annotation ``helm.sh/hook`` to apply it.
  - >-
    A wait passes only after a new container without a probe has run for 5 s. Give it a readiness probe, or set
    ``stable_for: 0``.
  - >-
    ``k8s_resource`` with ``state: present`` fails on an object that is being deleted, unless it takes out a finalizer.
    Delete with ``wait: true`` first.
  - >-
    ``k8s_info`` succeeds with ``api_found: false`` for a kind that is not installed. Test ``api_found`` where you
    rescued ``UnknownKind``.
  - >-
    A hidden value in a result is ``******** (hidden)``, which fails in ``b64decode`` and is refused in a manifest. Set
    ``show_secrets`` where a later task needs the value.
