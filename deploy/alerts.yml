# Example Prometheus alerts for armwise. Fit the thresholds to your traffic.
#
# Every consumer and server reports the counts of its whole namespace, so those are combined with max, never sum.
# To watch several namespaces, give each its own job.
groups:
  - name: armwise
    rules:
      # No other rule can fire when there is no process left to report.
      - alert: ArmwiseDown
        expr: |
          max by (job) (present_over_time(armwise_redis_up[7d])) unless max by (job) (armwise_redis_up)
          or absent(armwise_redis_up)
        for: 2m
        annotations:
          summary: No armwise consumer or server answers its scrape.

      - alert: ArmwiseLagging
        expr: sum by (job) (max by (job, partition) (armwise_lag_records)) > 10000
        for: 5m
        annotations:
          summary: "{{ $value }} records wait to be counted. Add workers to `armwise consume`."

      - alert: ArmwiseNotCounting
        expr: max by (job) (armwise_problem{kind="consumer"}) == 1
        for: 2m
        annotations:
          summary: Some partitions have no consumer at work. Read the consumers' logs.

      - alert: ArmwiseGap
        expr: max by (job) (armwise_problem{kind="gap"}) == 1
        annotations:
          summary: Kafka has dropped events that were never counted. `armwise accept-loss` carries on past them.

      # The range must be longer than the gap between deliveries, where clicks come in batches.
      - alert: ArmwiseClickFeedSilent
        expr: |
          max by (job) (increase(armwise_events_total{outcome="impressions"}[2h])) > 10000
          and max by (job) (increase(armwise_events_total{outcome="clicks"}[2h])) == 0
        for: 10m
        annotations:
          summary: Impressions are arriving, but no click has been counted for two hours.

      - alert: ArmwiseRejectingEvents
        expr: |
          max by (job, reason) (rate(armwise_rejected_total[10m]))
          / on (job) group_left max by (job) (rate(armwise_received_total[10m])) > 0.01
        for: 10m
        annotations:
          summary: "Over 1% of events are rejected: {{ $labels.reason }}. `armwise rejected list` shows them."

      - alert: ArmwiseManyEventsWaiting
        expr: max by (job) (armwise_problem{kind="waiting"}) == 1
        for: 5m
        annotations:
          summary: The events that wait for their impressions are half way to the limit. Check the ids that they carry.

      - alert: ArmwiseBridgeRejecting
        expr: |
          max by (job) (rate(armwise_bridged_total{outcome="rejected"}[10m]))
          / sum by (job) (max by (job, outcome) (rate(armwise_bridged_total[10m]))) > 0.01
        for: 10m
        annotations:
          summary: The bridge rejects over 1% of its records. `armwise rejected list` shows why.

      - alert: ArmwiseServerUnreachable
        expr: armwise_problem{kind="redis"} == 1 or armwise_problem{kind="kafka"} == 1
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.kind }}. `armwise status` gives the cause."

      - alert: ArmwiseDroppingImpressions
        expr: increase(armwise_dropped_events_total[10m]) > 0
        annotations:
          summary: "{{ $labels.instance }} filled its buffer while Kafka was away, and is dropping impressions."
