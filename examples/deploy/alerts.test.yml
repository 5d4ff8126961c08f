# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'notification_dropped_total{target="billing"}', values: "_ _ _ 4x20" }
      - { series: 'notification_dead_total{target="billing"}', values: "0 0 0 1x20" }
      - { series: 'notification_dead_total{target="slack"}', values: "0x23" }
      - { series: 'notification_queue_depth{target="billing"}', values: "3x23" }
      - { series: 'notification_sent_total{target="billing"}', values: "9x23" }
      - { series: 'notification_queue_depth{target="slack"}', values: "3x23" }
      - { series: 'notification_sent_total{target="slack"}', values: "0+1x23" }
      - { series: "notification_last_signal_timestamp_seconds", values: "0 60 120x21" }
    alert_rule_test:
      - { eval_time: 15m, alertname: TollbellGatewaySilent, exp_alerts: [] }
      - eval_time: 20m
        alertname: TollbellGatewaySilent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "No signal has come from any gateway for 15 minutes."
              action: "Check that the gateway runs, and that it can reach Tollbell with its token."
      - eval_time: 5m
        alertname: TollbellEventsDropped
        exp_alerts:
          - exp_labels: { severity: warning, target: billing }
            exp_annotations:
              summary: "The queue of billing was full, and events were dropped."
              action: "Raise max_queue or concurrency, then: tollbell replay --target billing --state dropped"
      - eval_time: 5m
        alertname: TollbellEventsDead
        exp_alerts:
          - exp_labels: { severity: critical, target: billing }
            exp_annotations:
              summary: "Events for billing ran out of attempts."
              action: "Mend the receiver, then: tollbell replay --target billing --state dead"
      - { eval_time: 20m, alertname: TollbellEventsDead, exp_alerts: [] }
      - eval_time: 20m
        alertname: TollbellTargetStuck
        exp_alerts:
          - exp_labels: { severity: warning, target: billing }
            exp_annotations:
              summary: "billing has events pending and accepts none."
              action: "See why: tollbell deliveries --target billing --state pending"
