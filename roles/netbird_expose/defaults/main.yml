---
# meta/argument_specs.yml describes each.
netbird_expose_state: present
netbird_expose_groups: []
netbird_expose_name: netbird-router
netbird_expose_namespace: ""
netbird_expose_cluster_id: ""
netbird_expose_image: ghcr.io/netbirdio/netbird:0.74.7
netbird_expose_replicas: 2
netbird_expose_pod_template: {}
netbird_expose_management_url: ""
netbird_expose_zone: ""
netbird_expose_key_enrolments: 25
netbird_expose_key_days: 365
netbird_expose_timeout: 300
