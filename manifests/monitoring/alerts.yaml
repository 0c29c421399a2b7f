# A Prometheus rule file. It expects a scrape job with sandbox-controller in its name.
# docs/operations.md says what to do about each alert.
groups:
  - name: sandbox-controller
    rules:
      - alert: SandboxControllerDown
        expr: |
          max by (job, namespace) (up{job=~".*sandbox-controller.*"}) == 0
          or absent(up{job=~".*sandbox-controller.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of sandbox-controller can be scraped.
      - alert: SandboxControllerNoLeader
        expr: max by (job, namespace, name) (leader_election_master_status{job=~".*sandbox-controller.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}, so no env is synced.
      - alert: SandboxControllerNoStandby
        expr: count by (job, namespace, name) (leader_election_master_status{job=~".*sandbox-controller.*"}) < 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Only one replica stands for the Lease {{ $labels.name }}.
      - alert: SandboxControllerRestarting
        expr: changes(process_start_time_seconds{job=~".*sandbox-controller.*"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in an hour."
      - alert: SandboxControllerCacheStale
        expr: controller_kit_informer_last_contact_age_seconds{job=~".*sandbox-controller.*"} > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has heard nothing of {{ $labels.kind }} for over 5 minutes."
      - alert: SandboxControllerSyncHung
        expr: workqueue_longest_running_processor_seconds{job=~".*sandbox-controller.*"} > 300
        labels: {severity: warning}
        annotations:
          summary: A sync on {{ $labels.instance }} has run for over 5 minutes.
      - alert: SandboxControllerSyncsFailing
        expr: |
          sum by (job, namespace) (rate(controller_runtime_reconcile_errors_total{job=~".*sandbox-controller.*"}[30m]))
          / sum by (job, namespace) (rate(controller_runtime_reconcile_total{job=~".*sandbox-controller.*"}[30m])) > 0.5
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: Most syncs have been failing for over half an hour.
      - alert: SandboxControllerBacklog
        expr: min_over_time(workqueue_depth{job=~".*sandbox-controller.*", priority="0"}[15m]) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 100 changed envs have been waiting on {{ $labels.instance }} for 15 minutes.
      - alert: SandboxControllerRequestsFailing
        expr: |
          sum by (job, namespace, instance) (
            rate(rest_client_requests_total{job=~".*sandbox-controller.*", code=~"401|403|429|5..|<error>"}[5m])
          )
          / sum by (job, namespace, instance) (rate(rest_client_requests_total{job=~".*sandbox-controller.*"}[5m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the requests of {{ $labels.instance }} to the API server fail.
