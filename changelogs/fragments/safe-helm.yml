---
minor_changes:
  - >-
    ``helm`` takes ``ignore_drift`` and ``upgrade_crds``, and returns ``uncorrected_drift``, ``differing_crds`` and
    ``hooks``. Hooks show in the diff, and ``created`` lists the CRDs that an install takes from ``crds/``.
  - >-
    ``values_files`` takes the URL of a downloader plugin, such as ``secrets://``, and ``set_values`` a whole JSON object.
  - Every module of the action group ``helm`` takes all connection options and ``namespace`` from its defaults.
  - The example execution environment has Helm.
bugfixes:
  - >-
    ``helm`` no longer sets back a Secret's data, or what a controller, a hook or a ``lookup`` has put in place. Under
    Helm 4, an edit by hand no longer fails an upgrade.
  - >-
    ``atomic`` spares what existed before the task, and an uninstall spares an object that is marked to be kept only in
    the cluster. A stored manifest no longer blocks an uninstall.
  - >-
    Ctrl-C and SIGTERM stop Helm and leave the release failed. A pending release is recovered also if its chart needs
    the cluster, and an interrupted install runs its install hooks.
  - >-
    Check mode passes when an earlier task would add a CRD, and ``wait`` judges an unchanged release as it does a new one.
  - >-
    ``update_repo_cache`` works with ``state: absent``, and ``server_side: auto`` after ``purge: false``.
  - >-
    ``wait`` no longer waits for a StatefulSet that updates ``OnDelete``, and an install with Helm 4 no longer overwrites
    a CRD that exists.
  - Helm's errors show the names of objects and ordinary values.
security_fixes:
  - >-
    Values are also masked in base64 and in URLs in Helm's notes. An interrupted ``helm`` or ``container_image`` task no
    longer leaves a folder with a login in it.
breaking_changes:
  - >-
    ``helm`` also upgrades a release whose chart renders something else than it did, as after an API has arrived or a
    ``post_renderer`` was taken away. Run check mode once to see which releases that concerns.
  - >-
    ``helm`` only reports a field that a program other than kubectl or a console has changed, Ansible's modules included.
    The next upgrade sets such fields back, under Helm 4 with ``force_conflicts``.
  - >-
    The ``status`` of ``helm`` is empty instead of null if there is no release. Replace ``status is none`` with
    ``not status``.
