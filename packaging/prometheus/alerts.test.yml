# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a loop that was ended at once, or recovered, wakes nobody
    interval: 1m
    input_series:
      - { series: 'up{job="loopmon"}', values: 1 0 1x20 }
      - { series: 'loopmon_open_incidents{watch="api"}', values: 0 1 0x20 }
      - { series: 'loopmon_outcomes_total{watch="api", outcome="ended"}', values: 0 0 1x20 }
      - { series: 'loopmon_outcomes_total{watch="api", outcome="recovered"}', values: 0+1x22 }
      - { series: 'loopmon_withheld_total{watch="api"}', values: 3x22 }
      - { series: loopmon_dropped_calls_total, values: 0 0 900x20 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: a loop that lasts names its watch and host
    interval: 1m
    input_series:
      - { series: 'loopmon_open_incidents{watch="api", instance="web1"}', values: 0 1x5 }
    alert_rule_test:
      - alertname: LoopmonLoopPersists
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, watch: api, instance: web1 }
            exp_annotations:
              summary: A process of api on web1 is stuck in a loop.
              description: "`loopmon incidents` shows the evidence, and `loopmon act ID` ends the process."

  - name: a stall that lasts has its own alert, and a short one has none
    interval: 1m
    input_series:
      - { series: 'loopmon_open_stalls{watch="api", instance="web1"}', values: 0 1x7 }
      - { series: 'loopmon_open_stalls{watch="batch", instance="web1"}', values: 0 0 0 1 1 1 1 0 0 }
    alert_rule_test:
      - alertname: LoopmonStallPersists
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, watch: api, instance: web1 }
            exp_annotations:
              summary: A process of api on web1 is getting nowhere.
              description: It may be slow and healthy. `loopmon incidents` shows where it is, and `loopmon act ID` ends it.

  - name: a deadlock that lasts
    interval: 1m
    input_series:
      - { series: 'loopmon_open_deadlocks{watch="api", instance="web1"}', values: 1x10 }
    alert_rule_test:
      - alertname: LoopmonDeadlockOpen
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, watch: api, instance: web1 }
            exp_annotations:
              summary: A process of api on web1 is deadlocked.
              description: "`loopmon incidents` shows who waits for whom, and `loopmon act ID` ends the process."

  - name: each of the other faults raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="loopmon"}', values: 0x20 }
      - { series: loopmon_config_accepted, values: 0x20 }
      - { series: loopmon_store_writable, values: 0x20 }
      - { series: loopmon_dropped_calls_total, values: 0+50x20 }
      - { series: 'loopmon_outcomes_total{watch="api", outcome="ended"}', values: 0+1x20 }
      - { series: 'loopmon_withheld_total{watch="api"}', values: 0x15 1x5 }
      - { series: 'loopmon_hook_failures_total{watch="api"}', values: 0x15 1x5 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LoopmonLoopsRecur"}', value: 1 }
          - { labels: '{alertname="LoopmonActionWithheld"}', value: 1 }
          - { labels: '{alertname="LoopmonDown"}', value: 1 }
          - { labels: '{alertname="LoopmonConfigRefused"}', value: 1 }
          - { labels: '{alertname="LoopmonStoreUnwritable"}', value: 1 }
          - { labels: '{alertname="LoopmonHookFails"}', value: 1 }
          - { labels: '{alertname="LoopmonCallsDropped"}', value: 1 }
