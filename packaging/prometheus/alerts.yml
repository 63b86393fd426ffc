# Add this file to `rule_files`. Only LoopmonDown depends on the scrape job being called `loopmon`.
groups:
  - name: loopmon-services
    rules:
      - alert: LoopmonLoopPersists
        expr: loopmon_open_incidents > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A process of {{ $labels.watch }} on {{ $labels.instance }} is stuck in a loop.
          description: "`loopmon incidents` shows the evidence, and `loopmon act ID` ends the process."

      - alert: LoopmonLoopsRecur
        expr: sum without (outcome) (increase(loopmon_outcomes_total{outcome=~"ended|ended_by_other"}[15m])) >= 5
        labels:
          severity: warning
        annotations:
          summary: Processes of {{ $labels.watch }} on {{ $labels.instance }} keep looping and being ended.
          description: A client may be retrying the same input. `loopmon incidents --summary` names the loop.

      - alert: LoopmonStallPersists
        expr: loopmon_open_stalls > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A process of {{ $labels.watch }} on {{ $labels.instance }} is getting nowhere.
          description: It may be slow and healthy. `loopmon incidents` shows where it is, and `loopmon act ID` ends it.

      - alert: LoopmonDeadlockOpen
        expr: loopmon_open_deadlocks > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A process of {{ $labels.watch }} on {{ $labels.instance }} is deadlocked.
          description: "`loopmon incidents` shows who waits for whom, and `loopmon act ID` ends the process."

      - alert: LoopmonActionWithheld
        expr: increase(loopmon_withheld_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A loop of {{ $labels.watch }} on {{ $labels.instance }} was not acted on.
          description: A guard or the rate limit stood in the way. `loopmon incidents` says which.

  - name: loopmon-agent
    rules:
      - alert: LoopmonDown
        expr: up{job="loopmon"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} does not answer.
          description: See `journalctl -u loopmon` and `loopmon doctor`.

      - alert: LoopmonConfigRefused
        expr: loopmon_config_accepted == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} refused its new configuration.
          description: The old one is in force, but a restart would fail. `loopmon status` gives the line.

      - alert: LoopmonStoreUnwritable
        expr: loopmon_store_writable == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} cannot save its records.
          description: They wait in memory. See whether the disk of /var/lib/loopmon is full.

      - alert: LoopmonHookFails
        expr: increase(loopmon_hook_failures_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: A hook for {{ $labels.watch }} on {{ $labels.instance }} failed.
          description: "`journalctl LOOPMON_EVENT=warning` says why."

      - alert: LoopmonCallsDropped
        expr: rate(loopmon_dropped_calls_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The probes on {{ $labels.instance }} keep running out of room.
          description: Some calls go untimed. Time fewer functions, or lower the watch's `overhead`.
