# A Prometheus rule file. It expects the target labels service and namespace.
# docs/operations.md says what to do about each alert.
groups:
  - name: sandbox-controller
    rules:
      - alert: SandboxControllerDown
        expr: |
          max by (namespace) (up{service="sandbox-controller-metrics"}) == 0
          or (
            max by (namespace) (max_over_time(up{service="sandbox-controller-metrics"}[6h]))
            unless max by (namespace) (up{service="sandbox-controller-metrics"})
          )
          or absent(max_over_time(up{service="sandbox-controller-metrics"}[6h]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of sandbox-controller can be scraped.
      - alert: SandboxControllerNoLeader
        expr: max by (namespace, name) (leader_election_master_status{service="sandbox-controller-metrics"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}, so its envs are not synced.
      - alert: SandboxControllerNoStandby
        expr: count by (namespace, name) (leader_election_master_status{service="sandbox-controller-metrics"}) < 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Only one replica stands for the Lease {{ $labels.name }}.
      - alert: SandboxControllerRestarting
        expr: changes(process_start_time_seconds{service="sandbox-controller-metrics"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in an hour."
      - alert: SandboxControllerCacheStale
        expr: controller_kit_informer_last_contact_age_seconds{service="sandbox-controller-metrics"} > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has heard nothing of {{ $labels.kind }} for over 5 minutes."
      - alert: SandboxControllerSyncHung
        expr: workqueue_longest_running_processor_seconds{service="sandbox-controller-metrics"} > 300
        labels: {severity: warning}
        annotations:
          summary: A sync on {{ $labels.instance }} has run for over 5 minutes.
      - alert: SandboxControllerSyncsFailing
        expr: |
          sum by (namespace) (rate(controller_runtime_reconcile_errors_total{service="sandbox-controller-metrics"}[30m]))
          / sum by (namespace) (rate(controller_runtime_reconcile_total{service="sandbox-controller-metrics"}[30m])) > 0.5
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: Most syncs have been failing for over half an hour.
      - alert: SandboxControllerBacklog
        expr: min_over_time(workqueue_depth{service="sandbox-controller-metrics", priority="0"}[15m]) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 100 changed envs have been waiting on {{ $labels.instance }} for 15 minutes.
      - alert: SandboxControllerRequestsFailing
        expr: |
          sum by (namespace, instance) (
            rate(rest_client_requests_total{service="sandbox-controller-metrics", code=~"401|403|429|5..|<error>"}[5m])
          )
          / sum by (namespace, instance) (rate(rest_client_requests_total{service="sandbox-controller-metrics"}[5m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the requests of {{ $labels.instance }} to the API server fail.
