# For `promtool test rules`: a healthy pair fires nothing, and each fault fires its alert.
rule_files: [../../manifests/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{service="sandbox-controller-metrics", instance="a"}', values: 1x60}
      - {series: 'up{service="sandbox-controller-metrics", instance="b"}', values: 1x10 0x2 1x48}
      - {series: 'leader_election_master_status{service="sandbox-controller-metrics", instance="a"}', values: 1x60}
      - {series: 'leader_election_master_status{service="sandbox-controller-metrics", instance="b"}', values: 0x60}
      - {series: 'process_start_time_seconds{service="sandbox-controller-metrics", instance="b"}', values: 5x10 7x50}
      - {series: 'controller_kit_informer_last_contact_age_seconds{service="sandbox-controller-metrics"}', values: 75x60}
      - {series: 'workqueue_longest_running_processor_seconds{service="sandbox-controller-metrics"}', values: 30x60}
      - {series: 'workqueue_depth{service="sandbox-controller-metrics", priority="-100"}', values: 5000x60}
      - {series: 'controller_runtime_reconcile_total{service="sandbox-controller-metrics"}', values: 0+100x60}
      - {series: 'controller_runtime_reconcile_errors_total{service="sandbox-controller-metrics"}', values: 0+5x60}
      - {series: 'rest_client_requests_total{service="sandbox-controller-metrics", code="409"}', values: 0+50x60}
      - {series: 'up{service="another"}', values: 0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}
  - interval: 1m
    input_series:
      - {series: 'up{service="sandbox-controller-metrics"}', values: 0x60}
      - {series: 'leader_election_master_status{service="sandbox-controller-metrics"}', values: 0x60}
      - {series: 'process_start_time_seconds{service="sandbox-controller-metrics"}', values: 0+60x60}
      - {series: 'controller_kit_informer_last_contact_age_seconds{service="sandbox-controller-metrics"}', values: 0+60x60}
      - {series: 'workqueue_longest_running_processor_seconds{service="sandbox-controller-metrics"}', values: 0+60x60}
      - {series: 'workqueue_depth{service="sandbox-controller-metrics", priority="0"}', values: 500x60}
      - {series: 'controller_runtime_reconcile_total{service="sandbox-controller-metrics"}', values: 0+10x60}
      - {series: 'controller_runtime_reconcile_errors_total{service="sandbox-controller-metrics"}', values: 0+9x60}
      - {series: 'rest_client_requests_total{service="sandbox-controller-metrics", code="<error>"}', values: 0+50x60}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 60m
        exp_samples: [{labels: "{}", value: 9}]
  - promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="SandboxControllerDown"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'up{service="sandbox-controller-metrics", namespace="stays"}', values: 1x60}
      - {series: 'up{service="sandbox-controller-metrics", namespace="vanishes"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SandboxControllerDown", namespace="vanishes"}', value: 1}]
