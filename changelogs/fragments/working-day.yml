minor_changes:
  - >-
    k8s_resource - ``create_only`` creates what is missing and leaves what exists. The annotation
    ``windlass.cluster/create-only`` does that for one manifest, also in ``k8s_apply``.
  - >-
    k8s_api - takes ``headers`` and an app's path that ends in ``/``, and returns the body of an error reply. An
    error that an app gives through the API server's proxy is returned at once; use ``until`` to retry it.
