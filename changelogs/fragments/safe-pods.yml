---
minor_changes:
  - >-
    ``pod_exec`` and ``pod_copy`` take ``debug_image`` for containers without tools, and ``pod_exec`` takes
    ``all_pods``.
  - >-
    ``job_run`` says in ``stdout_incomplete``, and in a warning, why its output is not whole.
bugfixes:
  - >-
    ``pod_copy`` no longer cuts a file that is replaced while it is copied. It writes through a destination that is a
    link, leaves out an unreadable ``lost+found``, keeps the mode of an existing destination folder, and removes
    what an interrupted copy has left.
  - >-
    ``job_run`` compares specs as the server stores them, never deletes a Job between two of its pods, and finds the Job
    again after a time-out.
  - In the ``kubectl`` connection, ``ansible_user`` no longer makes a pod unreachable.
  - A drain tries a blocked eviction for at least a minute, and shows the budget. Check mode warns of it.
security_fixes:
  - >-
    In the ``kubectl`` connection, each loop item uses its own ``ansible_kubectl_local_env_vars``, and a task's
    ``environment`` is no longer in the request's URL.
breaking_changes:
  - >-
    ``pod_copy`` no longer chooses a destination by its content. A destination that ends in ``/`` takes a folder inside
    it. Without the slash, a destination that is empty or has the folder's name is the copy itself, and one of another
    name fails rather than have a file overwritten. End the destination with ``/`` to copy into it, or the source to
    update it.
  - A copy fails if a file grows while it is read. Copy a snapshot of it or, to fetch a log, set ``allow_growing``.
  - >-
    ``job_run`` with ``from_cronjob`` runs the Job each time. Set ``rerun: if_needed`` to run it once.
  - >-
    ``job_run`` does not run a Job again that succeeded and has expired. Set ``rerun: always`` for that. Grant ``get``,
    ``create``, ``patch`` and ``delete`` on ``configmaps``. Without ``get``, a Job with a time to live is refused,
    and without the others it gets none.
  - >-
    ``pod_exec`` refuses input for a container without ``sh``, where it could be cut unnoticed. Set ``debug_image``, or
    ``unguarded_stdin``.
  - >-
    ``pod_exec`` and ``pod_logs`` fail past a million lines. Use ``stdout_dest`` or ``tail_lines``.
  - Two values for one taint are refused by ``k8s_taint`` and the k3s role. Keep one.
