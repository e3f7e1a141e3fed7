---
bugfixes:
  - >-
    ``helm`` and ``helm_template`` no longer lose all values under Helm 4 when their JSON is a multiple of 4096 bytes
    long. A release that fell back to its chart's defaults gets its values again in the next run.
  - >-
    On ansible-core 2.16 to 2.18, a ``template`` can print a registered or looked-up value, and the ``secret`` and
    ``configmap`` lookups and the ``health`` filter take vaulted text.
  - An entry of ``k3s_install_no_proxy`` such as ``*.example.com`` also holds for the role's downloads.
security_fixes:
  - >-
    A client key from a kubeconfig or a credential plugin is no longer written to the temporary folder, where it
    stayed after Ctrl-C.
breaking_changes:
  - >-
    The ``site`` playbook no longer makes a route for ``site_peer``, ``site_network_id`` or ``site_service_range``,
    because that route dropped the traffic to Services. If you set one of them, unset it, and delete the route with
    ``ansible localhost -m windlass.cluster.netbird_route -a "network_id=k3s-services peer=FIRST_SERVER state=absent"``.
    If you set ``site_network_id`` or ``site_peer``, give those values instead.
