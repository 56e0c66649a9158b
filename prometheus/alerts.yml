# Alerts for Onceflow. Each has a section of its name in docs/runbook.md.
# OnceflowDown expects the scrape job to be called onceflow.
groups:
  - name: onceflow
    rules:
      - alert: OnceflowDown
        expr: up{job="onceflow"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#onceflowdown

      - alert: OnceflowRetentionAtRisk
        expr: |
          onceflow_retention_left_seconds < 6 * 3600
          and ignoring (source) onceflow_stalled_seconds > 300
          and ignoring (source) onceflow_shard_held == 1
          or
          onceflow_retention_left_seconds < 6 * 3600
          and predict_linear(onceflow_retention_left_seconds[30m], 6 * 3600) < 0
          and ignoring (source) onceflow_shard_held == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} may lose records of {{ $labels.source }} in {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#onceflowretentionatrisk

      - alert: OnceflowStalled
        expr: onceflow_stalled_seconds > 600 and onceflow_shard_held == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} has committed nothing for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#onceflowstalled

      - alert: OnceflowFailing
        expr: onceflow_error == 1 and ignoring (code) onceflow_shard_held == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} keeps failing with {{ $labels.code }}."
          runbook: docs/runbook.md#onceflowfailing

      - alert: OnceflowBlocked
        expr: onceflow_blocking_backend_pid > 0 and onceflow_shard_held == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.pipeline }} waits for a lock of database process {{ printf "%.0f" $value }}.'
          runbook: docs/runbook.md#onceflowblocked

      - alert: OnceflowFallingBehind
        expr: |
          onceflow_lag_records > 10000 and deriv(onceflow_lag_records[10m]) > 0
          or
          onceflow_lag_bytes > 1e7 and deriv(onceflow_lag_bytes[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} is falling behind {{ $labels.source }}."
          runbook: docs/runbook.md#onceflowfallingbehind

      - alert: OnceflowDeadLetters
        expr: |
          sum by (pipeline) (rate(onceflow_dead_letters_total[15m]))
          > 0.01 * sum by (pipeline) (rate(onceflow_committed_records_total[15m]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} refuses more than 1% of its records."
          runbook: docs/runbook.md#onceflowdeadletters

      - alert: OnceflowFlapping
        expr: increase(onceflow_recovery_seconds_count[30m]) > 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} has recovered more than 10 times in 30 minutes."
          runbook: docs/runbook.md#onceflowflapping

      - alert: OnceflowPaused
        expr: onceflow_paused == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The debugger holds {{ $labels.pipeline }}."
          runbook: docs/runbook.md#onceflowpaused
