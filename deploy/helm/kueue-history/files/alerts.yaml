# Prometheus alerting rules. Several processes export the same figures, hence each `max`.
groups:
  - name: kueue-history
    rules:
      - alert: KueueHistoryWatcherBehind
        expr: max by (cluster) (kueue_history_lag_seconds) > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The record of cluster {{ $labels.cluster }} is {{ $value | humanizeDuration }} behind.
          description: Changes are lost once the API server forgets them. `kueue-history status` shows the kind and the cause.
      - alert: KueueHistoryProjectionsBehind
        expr: max by (cluster) (kueue_history_unprojected_entries) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Answers about cluster {{ $labels.cluster }} lack {{ $value }} recorded entries.
          description: Nothing is lost, and nothing is pruned. The watcher's log has the cause, and `kueue-history rebuild` mends it.
      - alert: KueueHistoryDatabaseDown
        expr: max(kueue_history_database_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: kueue-history cannot reach Postgres.
          description: Nothing is being recorded, and the API answers 503. The watcher resumes by itself.
      - alert: KueueHistoryForwarderBehind
        expr: max by (forwarder) (kueue_history_forwarder_lag_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Forwarder {{ $labels.forwarder }} is {{ $value | humanizeDuration }} behind.
          description: Its log has the cause, and it goes on where it stopped. If it is gone for good, run `kueue-history forward --forget --name NAME`.
      - alert: KueueHistoryGapRecorded
        expr: time() - max by (cluster) (kueue_history_last_gap_end_timestamp_seconds) < 3600
        labels:
          severity: warning
        annotations:
          summary: Changes in cluster {{ $labels.cluster }} were missed within the last hour.
          description: "`kueue-history status` shows the gap. Importing Kueue's log for that time recovers its preemptions."
      - alert: KueueHistoryPodUnschedulable
        expr: max by (cluster, pod_namespace) (kueue_history_oldest_unschedulable_pod_age_seconds) > 900
        labels:
          severity: warning
        annotations:
          summary: A Pod in {{ $labels.pod_namespace }} has been unschedulable for {{ $value | humanizeDuration }}.
          description: "`kueue-history why POD` names the cause."
      - alert: KueueHistoryQueueStarved
        expr: max by (cluster, cluster_queue) (kueue_history_queue_starved) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} waits for its own quota while others borrow it.
          description: "`kueue-history report fairness --since 1h` names the borrowers and the policy."
      - alert: KueueHistoryPreemptionLoop
        expr: max by (cluster, victim_queue) (kueue_history_most_preemptions_of_one_workload_last_hour) >= 5
        labels:
          severity: warning
        annotations:
          summary: A Workload in {{ $labels.victim_queue }} was preempted {{ $value }} times within an hour.
          description: "`kueue-history report preemptions --since 1h` lists repeat victims and loops."
