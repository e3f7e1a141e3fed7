---
requires_ansible: ">=2.16.0"

action_groups:
  k8s:
    - _netbird_expose
    - cluster_health
    - container_image
    - job_run
    - k8s
    - k8s_api
    - k8s_apply
    - k8s_cluster_info
    - k8s_cp
    - k8s_drain
    - k8s_exec
    - k8s_info
    - k8s_json_patch
    - k8s_log
    - k8s_resource
    - k8s_rollback
    - k8s_scale
    - k8s_secret
    - k8s_service
    - k8s_taint
    - netbird_sync
    - pod_copy
    - pod_exec
    - pod_logs
    - port_forward
    - rollout
    - rollout_status
    - service_account_token
    - volume_backup
    - wait_ready
    - workload
  helm:
    - helm
    - helm_info
    - helm_plugin
    - helm_plugin_info
    - helm_repository
  netbird:
    - _netbird_expose
    - netbird_dns_zone
    - netbird_group
    - netbird_info
    - netbird_nameserver
    - netbird_network
    - netbird_peer
    - netbird_policy
    - netbird_route
    - netbird_setup_key
    - netbird_sync

plugin_routing:
  modules:
    k8s:
      redirect: windlass.cluster.k8s_resource
    k8s_cp:
      redirect: windlass.cluster.pod_copy
    k8s_exec:
      redirect: windlass.cluster.pod_exec
    k8s_log:
      redirect: windlass.cluster.pod_logs
  action:
    k8s:
      redirect: windlass.cluster.k8s_resource
    k8s_cp:
      redirect: windlass.cluster.pod_copy
    k8s_exec:
      redirect: windlass.cluster.pod_exec
    k8s_log:
      redirect: windlass.cluster.pod_logs
