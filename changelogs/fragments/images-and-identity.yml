breaking_changes:
  - >-
    container_image - uses the ignore file that the builder would. A ``.containerignore`` no longer counts for docker,
    or beside a ``Dockerfile.containerignore``, and the task fails rather than ship what it leaves out. Copy its
    patterns to the file that does count.
  - >-
    container_image - reads patterns as the builder does. Except with buildx, an exception must name its excluded
    folder, as in ``!src/*.py``, and a sign such as ``+`` needs a backslash. A folder that this may affect is built
    again.
  - >-
    container_image - a mirror is not converted. For a registry that refuses OCI images, convert the source first.
  - >-
    workload - fails rather than drop the record of an identity that it cannot revoke. Give the cloud's adapter in
    ``auth``.
  - >-
    workload - on EKS, checks that pods got their credentials, and replaces a Deployment's that did not. Give a limited
    account the rights on pods in docs/rbac.md.
  - >-
    workload - on GKE, grants have no condition, so other scripts' ``gcloud ... add-iam-policy-binding`` works again
    once every workload has run. After that, an earlier release would not revoke them. A grant that another tool
    repeats after ours now goes with the workload; to hand it over, see docs/clouds.md.
minor_changes:
  - workload - on GKE, ``identity.roles`` takes ``roles/viewer`` and ``roles/editor``.
security_fixes:
  - >-
    container_image - what ``Containerfile.containerignore``, or with docker ``.dockerignore``, left out could be
    pushed. Look for private files in the images that you built from such folders.
  - container_image - a failed build's message hides the values of ``build_args``.
  - container_image - a mirror whose tag was overwritten is copied again, instead of returning the other image.
  - >-
    workload - revokes what an interrupted run granted, and policies beyond IAM's first page. An association that was
    given ``targetRoleArn`` or ``disableSessionTags`` is restored.
bugfixes:
  - container_image - a tag that Quay calls deleted or expired is pushed again.
  - >-
    workload - swaps policies at IAM's limit, waits for a new role or service account to be known, and waits out
    ``propagation_delay`` after an interrupted run.
