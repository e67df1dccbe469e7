rule_files: [../../deploy/helm/kueue-history/files/alerts.yaml]
tests:
  - name: a watcher that is behind for five minutes, and one that catches up
    interval: 1m
    input_series:
      - {series: 'kueue_history_lag_seconds{cluster="slow", kind="Pod"}', values: 1 1 200x10}
      - {series: 'kueue_history_lag_seconds{cluster="brief", kind="Pod"}', values: 1 1 200 200 1x8}
    promql_expr_test:
      - {eval_time: 6m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 8m
        expr: &firing count by (alertname, cluster) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="KueueHistoryWatcherBehind", cluster="slow"}', value: 1}]
  - name: projections that stay behind, and some that catch up
    interval: 1m
    input_series:
      - {series: 'kueue_history_unprojected_entries{cluster="stuck"}', values: 3x20}
      - {series: 'kueue_history_unprojected_entries{cluster="brief"}', values: 900x5 0x14}
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples: [{labels: '{alertname="KueueHistoryProjectionsBehind", cluster="stuck"}', value: 1}]
  - name: Postgres is down only if no process reaches it
    interval: 1m
    input_series:
      - {series: 'kueue_history_database_up{pod="a"}', values: 0x10}
      - {series: 'kueue_history_database_up{pod="b"}', values: 1x4 0x5}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="KueueHistoryDatabaseDown"}', value: 1}]}
  - name: a gap alerts for an hour
    interval: 1m
    input_series:
      - {series: 'kueue_history_last_gap_end_timestamp_seconds{cluster="c", kind="Event"}', values: 60x70}
    promql_expr_test:
      - eval_time: 59m
        expr: *firing
        exp_samples: [{labels: '{alertname="KueueHistoryGapRecorded", cluster="c"}', value: 1}]
      - {eval_time: 62m, expr: *firing, exp_samples: []}
  - name: a Pod that stays unschedulable
    interval: 1m
    input_series:
      - series: 'kueue_history_oldest_unschedulable_pod_age_seconds{cluster="c", pod_namespace="serving"}'
        values: 0+60x20
    alert_rule_test:
      - {eval_time: 14m, alertname: KueueHistoryPodUnschedulable, exp_alerts: []}
      - eval_time: 16m
        alertname: KueueHistoryPodUnschedulable
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, pod_namespace: serving}
            exp_annotations:
              summary: A Pod in serving has been unschedulable for 16m 0s.
              description: "`kueue-history why POD` names the cause."
  - name: a queue that stays starved, and one that does not
    interval: 1m
    input_series:
      - {series: 'kueue_history_queue_starved{cluster="long", cluster_queue="q"}', values: 1x20}
      - {series: 'kueue_history_queue_starved{cluster="brief", cluster_queue="q"}', values: 1x9 0 1x9}
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples: [{labels: '{alertname="KueueHistoryQueueStarved", cluster="long"}', value: 1}]
  - name: the fifth preemption of one Workload
    interval: 1m
    input_series:
      - series: 'kueue_history_most_preemptions_of_one_workload_last_hour{cluster="c", victim_queue="q"}'
        values: 0+1x6
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="KueueHistoryPreemptionLoop", cluster="c"}', value: 1}]
  - name: a forwarder that stops, and one that keeps up
    interval: 1m
    input_series:
      - {series: 'kueue_history_forwarder_lag_seconds{forwarder="stuck"}', values: 0+60x12}
      - {series: 'kueue_history_forwarder_lag_seconds{forwarder="well"}', values: 1x12}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="KueueHistoryForwarderBehind"}', value: 1}]
