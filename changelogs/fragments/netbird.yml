minor_changes:
  - >-
    netbird_expose - with ``netbird_expose_zone``, each Service has the name ``SERVICE.NAMESPACE.ZONE``, which ``site``
    prints. A new ``site`` runs its routers in a namespace of their own.
  - >-
    netbird_policy - ``authorized_groups`` says as which local users each group may log in.
  - >-
    netbird_info - gathers ``dns_zones``.
breaking_changes:
  - >-
    netbird_expose - a newly opened Service is reached at the address of a Service that the role makes, so take it from
    ``netbird_expose_addresses``. An address that is granted already stays if the role can reserve it, which takes
    Kubernetes 1.33. Otherwise, list a Service that has no selector with ``mirror: false``. Give a limited account the
    rights in docs/rbac.md.
  - >-
    netbird_expose - the setup key is replaced by one that lasts 365 days and 25 enrolments for each replica, and each run
    renews it when due. Run the role on a schedule, or set ``netbird_expose_key_days`` and
    ``netbird_expose_key_enrolments`` to 0.
  - >-
    netbird_policy - a new ``netbird-ssh`` rule needs ``authorized_groups``, and opens only port 22. For every local user,
    give ``{GROUP: ['*']}``. An earlier rule without ports opened all of TCP, and now gets port 22 from
    a task that gives ``rules``. Open any other port that you need with a ``tcp`` policy first.
  - >-
    netbird_policy - refuses what NetBird stores and ignores. Replace ``source_resource`` by ``sources``, put a peer in a
    group to have posture checks, and to a resource use ``tcp`` for SSH and leave out ``bidirectional``. To deny SSH, drop
    ``tcp``.
  - >-
    The NetBird modules and netbird_expose fail rather than send an address to peers that get it from another
    network or route. Close it there first.
security_fixes:
  - >-
    netbird_expose - closes what was taken away before anything else, also if the run fails or the cluster is gone. A
    granted address no longer goes to another Service, and a peer that is none of its pods no longer routes.
  - >-
    netbird_policy - a group that leaves an SSH rule's sources loses its logins.
  - >-
    netbird_policy, netbird_network and netbird_setup_key - a task closes before it opens, so that a clash or a failed
    write leaves less open.
  - >-
    netbird_expose - ``ports:`` or ``groups:`` with nothing after it means none, and no longer all ports or the default
    groups.
bugfixes:
  - >-
    netbird_expose - routers enrol again after an outage, and a run waits for all of them. Existing routers get their
    liveness probe when they next restart. To have it at once, delete their Secret and run the role.
  - >-
    netbird_nameserver - another order of ``nameservers`` is a change.
  - >-
    netbird_route - warns of ``keep_route`` and ``skip_auto_apply`` where NetBird does not use them.
