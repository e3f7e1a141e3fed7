major_changes:
  - >-
    With the variable ``windlass_ssh_tunnel``, tasks for an SSH host run on the controller, with that host's kubeconfig
    and through its connection. The host needs no Python package and no Helm.
minor_changes:
  - >-
    With ``auth`` of type ``eks`` or ``gke``, a run logs in once, instead of in each task.
  - Shipped tasks, unchanged Helm releases and large copies are faster.
