rule_files:
  - ../../prometheus/alerts.yml
tests:
  - name: an idle pipeline on a topic that keeps an hour
    interval: 1m
    input_series:
      - { series: 'up{job="onceflow"}', values: 1x60 }
      - { series: 'onceflow_shard_held{pipeline="p"}', values: 1x60 }
      - { series: 'onceflow_checkpoint_age_seconds{pipeline="p"}', values: 0+60x60 }
      - { series: 'onceflow_stalled_seconds{pipeline="p"}', values: 0x60 }
      - { series: 'onceflow_error{pipeline="p",code="POSTGRES_CLOSED"}', values: 1 0x59 }
      - { series: 'onceflow_lag_records{pipeline="p",source="s"}', values: 0x60 }
      - { series: 'onceflow_retention_left_seconds{pipeline="p",source="s"}', values: 3600x60 }
      - { series: 'onceflow_dead_letters_total{pipeline="p"}', values: 5x60 }
      - { series: 'onceflow_committed_records_total{pipeline="p"}', values: 9x60 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 50m, exp_samples: [] }

  - name: everything at once
    interval: 1m
    input_series:
      - { series: 'up{job="onceflow"}', values: 0x60 }
      - { series: 'onceflow_shard_held{pipeline="p"}', values: 1x60 }
      - { series: 'onceflow_stalled_seconds{pipeline="p"}', values: 0+60x60 }
      - { series: 'onceflow_error{pipeline="p",code="POSTGRES_CLOSED"}', values: 1x60 }
      - { series: 'onceflow_blocking_backend_pid{pipeline="p"}', values: 4711x60 }
      - { series: 'onceflow_lag_records{pipeline="p",source="s"}', values: 0+10000x60 }
      - { series: 'onceflow_retention_left_seconds{pipeline="p",source="s"}', values: 7200-60x60 }
      - { series: 'onceflow_dead_letters_total{pipeline="p"}', values: 0+2x60 }
      - { series: 'onceflow_committed_records_total{pipeline="p"}', values: 0+100x60 }
      - { series: 'onceflow_recovery_seconds_count{pipeline="p"}', values: 0+1x60 }
      - { series: 'onceflow_paused{pipeline="p"}', values: 1x60 }
    promql_expr_test:
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 50m, exp_samples: [{ value: 9 }] }
