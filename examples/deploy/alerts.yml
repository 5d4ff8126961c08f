groups:
  - name: tollbell
    rules:
      # increase() misses what a new process or target has counted by its first scrape.
      - alert: TollbellEventsDropped
        expr: |
          sum by (target) (increase(notification_dropped_total[10m])) > 0
          or sum by (target) (notification_dropped_total unless notification_dropped_total offset 10m) > 0
        labels:
          severity: warning
        annotations:
          summary: "The queue of {{ $labels.target }} was full, and events were dropped."
          action: "Raise max_queue or concurrency, then: tollbell replay --target {{ $labels.target }} --state dropped"

      - alert: TollbellEventsDead
        expr: |
          sum by (target) (increase(notification_dead_total[10m])) > 0
          or sum by (target) (notification_dead_total unless notification_dead_total offset 10m) > 0
        labels:
          severity: critical
        annotations:
          summary: "Events for {{ $labels.target }} ran out of attempts."
          action: "Mend the receiver, then: tollbell replay --target {{ $labels.target }} --state dead"

      # With a store an event is tried for days before it is dead, so a receiver that is down shows here first.
      - alert: TollbellTargetStuck
        expr: |
          max by (target) (notification_queue_depth) > 0
          unless sum by (target) (increase(notification_sent_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} has events pending and accepts none."
          action: "See why: tollbell deliveries --target {{ $labels.target }} --state pending"

      - alert: TollbellGatewaySilent
        expr: time() - max(notification_last_signal_timestamp_seconds) > 900
        labels:
          severity: critical
        annotations:
          summary: "No signal has come from any gateway for 15 minutes."
          action: "Check that the gateway runs, and that it can reach Tollbell with its token."
