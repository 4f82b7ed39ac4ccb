# For `promtool test rules`. Each case lists every alert that fires, so a healthy connector beside the sick one must raise none.
rule_files: [../files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one worker goes, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '0x40'}
      - {series: 'up{job="db2stream",instance="b"}', values: '1x19 0x20'}
    promql_expr_test:
      - eval_time: 19m
        expr: &firing count by (alertname, connector) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 23m
        expr: *firing
        exp_samples: []
      - eval_time: 26m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamDown"}', value: 1}

  - name: there is no target
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1 stale'}
    promql_expr_test:
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamDown"}', value: 1}

  - name: a worker loses its group, and with it the series of its connectors
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x20'}
      - {series: 'db2stream_worker_ready{job="db2stream",instance="a"}', values: '1x4 0x15'}
      - {series: 'db2stream_worker_ready{job="db2stream",instance="b"}', values: '0 1x19'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '1x4 stale'}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples: []
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamWorkerNotReady"}', value: 1}

  - name: a connector fails, and is not also called idle
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '0x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="failed"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="failed"}', values: '0x130'}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamConnectorFailed",connector="sick"}', value: 1}
      - eval_time: 70m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamConnectorFailed",connector="sick"}', value: 1}

  - name: a paused connector is idle and nothing else, and one that has moved is well
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '0x130'}
      - {series: 'db2stream_db2_up{job="db2stream",instance="a",connector="sick"}', values: '0x130'}
      - {series: 'db2stream_kafka_up{job="db2stream",instance="a",connector="sick"}', values: '0x130'}
      - {series: 'db2stream_retrying{job="db2stream",instance="a",connector="sick"}', values: '1x130'}
      - {series: 'db2stream_capture_lag_seconds{job="db2stream",instance="a",connector="sick"}', values: '999x130'}
      - {series: 'db2stream_last_poll_timestamp_seconds{job="db2stream",instance="a",connector="sick"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '0x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="b",connector="well",state="running"}', values: '1x130'}
    promql_expr_test:
      - eval_time: 50m
        expr: *firing
        exp_samples: []
      - eval_time: 61m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamConnectorIdle",connector="sick"}', value: 1}

  - name: Db2 is away briefly, then for good
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '1x130'}
      - {series: 'db2stream_db2_up{job="db2stream",instance="a",connector="sick"}', values: '0x3 1x5 0x30'}
      - {series: 'db2stream_retrying{job="db2stream",instance="a",connector="sick"}', values: '1x3 0x5 1x30'}
      - {series: 'db2stream_last_poll_timestamp_seconds{job="db2stream",instance="a",connector="sick"}', values: '1x40'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '1x130'}
      - {series: 'db2stream_db2_up{job="db2stream",instance="a",connector="well"}', values: '1x40'}
      - {series: 'db2stream_retrying{job="db2stream",instance="a",connector="well"}', values: '0x40'}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples: []
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamDb2Unreachable",connector="sick"}', value: 1}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamDb2Unreachable",connector="sick"}', value: 1}
          - {labels: '{alertname="Db2streamRetrying",connector="sick"}', value: 1}

  - name: Kafka is away
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '1x130'}
      - {series: 'db2stream_kafka_up{job="db2stream",instance="a",connector="sick"}', values: '0x40'}
      - {series: 'db2stream_last_poll_timestamp_seconds{job="db2stream",instance="a",connector="sick"}', values: '1x40'}
      - {series: 'db2stream_lag_seconds{job="db2stream",instance="a",connector="sick"}', values: '0+60x40'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '1x130'}
      - {series: 'db2stream_kafka_up{job="db2stream",instance="a",connector="well"}', values: '1x40'}
      - {series: 'db2stream_lag_seconds{job="db2stream",instance="a",connector="well"}', values: '2x40'}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamKafkaUnreachable",connector="sick"}', value: 1}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamKafkaUnreachable",connector="sick"}', value: 1}
          - {labels: '{alertname="Db2streamLagging",connector="sick"}', value: 1}

  - name: polling stops, which is no error during a snapshot or a long backlog
    interval: 1m
    input_series:
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="busy",state="running"}', values: '1x40'}
      - {series: 'db2stream_last_poll_timestamp_seconds{job="db2stream",instance="a",connector="busy"}', values: '1x40'}
      - {series: 'db2stream_records_total{job="db2stream",instance="a",connector="busy"}', values: '0+1000x40'}
      - {series: 'db2stream_records_total{job="db2stream",instance="a",connector="sick"}', values: '7x40'}
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '1x130'}
      - {series: 'db2stream_last_poll_timestamp_seconds{job="db2stream",instance="a",connector="sick"}', values: '1x40'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '1x130'}
      - {series: 'db2stream_last_poll_timestamp_seconds{job="db2stream",instance="a",connector="well"}', values: '1+60x40'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="snapshotting",state="running"}', values: '1x130'}
      - {series: 'db2stream_last_poll_timestamp_seconds{job="db2stream",instance="a",connector="snapshotting"}', values: '1x40'}
      - {series: 'db2stream_snapshot_running{job="db2stream",instance="a",connector="snapshotting",kind="initial"}', values: '1x40'}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: []
      - eval_time: 17m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamStalled",connector="sick"}', value: 1}

  - name: Capture stops
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '1x130'}
      - {series: 'db2stream_capture_lag_seconds{job="db2stream",instance="a",connector="sick"}', values: '0+60x40'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '1x130'}
      - {series: 'db2stream_capture_lag_seconds{job="db2stream",instance="a",connector="well"}', values: '30x40'}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamCaptureBehind",connector="sick"}', value: 1}

  - name: a gap is counted, also before the first scrape, and the alert ends
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_gaps_total{job="db2stream",instance="a",connector="sick"}', values: '0x9 1x120'}
      - {series: 'db2stream_gaps_total{job="db2stream",instance="a",connector="early"}', values: '1x130'}
      - {series: 'db2stream_gaps_total{job="db2stream",instance="a",connector="well"}', values: '0x130'}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamGap",connector="early"}', value: 1}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamGap",connector="sick"}', value: 1}
          - {labels: '{alertname="Db2streamGap",connector="early"}', value: 1}
      - eval_time: 80m
        expr: *firing
        exp_samples: []

  - name: data is left out, but not on request
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_skipped_total{job="db2stream",instance="a",connector="sick",reason="oversized_record"}', values: '0x69 2x60'}
      - {series: 'db2stream_dead_letters_total{job="db2stream",instance="a",connector="sick"}', values: '0x69 2x60'}
      - {series: 'db2stream_skipped_total{job="db2stream",instance="a",connector="well",reason="skipped_operation"}', values: '0+5x130'}
      - {series: 'db2stream_dead_letters_total{job="db2stream",instance="a",connector="well"}', values: '0x130'}
    promql_expr_test:
      - eval_time: 65m
        expr: *firing
        exp_samples: []
      - eval_time: 71m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamDataSkipped",connector="sick"}', value: 1}
          - {labels: '{alertname="Db2streamDeadLetters",connector="sick"}', value: 1}

  - name: a table is quarantined, then fixed
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x130'}
      - {series: 'db2stream_table_parked{job="db2stream",instance="a",connector="sick",table="SHOP.ORDERS"}', values: '1x9 0x9'}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamTableParked",connector="sick"}', value: 1}
      - eval_time: 12m
        expr: *firing
        exp_samples: []

  - name: tables differ until their gaps are confirmed or accepted
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x20'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '1x20'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '1x20'}
      - {series: 'db2stream_differing_tables{job="db2stream",instance="a",connector="sick"}', values: '2x9 0x9'}
      - {series: 'db2stream_differing_tables{job="db2stream",instance="a",connector="well"}', values: '0x20'}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamTablesDiffer",connector="sick"}', value: 1}
      - eval_time: 12m
        expr: *firing
        exp_samples: []

  - name: a registration stays inactive for longer than a schema update
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x30'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="sick",state="running"}', values: '1x30'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="well",state="running"}', values: '1x30'}
      - {series: 'db2stream_tables{job="db2stream",instance="a",connector="sick",state="not_captured"}', values: '1x19 0x10'}
      - {series: 'db2stream_tables{job="db2stream",instance="a",connector="well",state="not_captured"}', values: '1x9 0x20'}
      - {series: 'db2stream_tables{job="db2stream",instance="a",connector="well",state="streaming"}', values: '3x30'}
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamTablesNotCaptured",connector="sick"}', value: 1}
      - eval_time: 22m
        expr: *firing
        exp_samples: []

  - name: topics grow stale, unless the connector is paused or its first snapshot sends rows
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x30'}
      - {series: 'db2stream_staleness_seconds{job="db2stream",instance="a",connector="sick"}', values: '0+60x20 5x9'}
      - {series: 'db2stream_staleness_seconds{job="db2stream",instance="a",connector="well"}', values: '35x30'}
      - {series: 'db2stream_staleness_seconds{job="db2stream",instance="a",connector="paused"}', values: '0+60x30'}
      - {series: 'db2stream_connector_state{job="db2stream",instance="a",connector="paused",state="paused"}', values: '1x30'}
      - {series: 'db2stream_staleness_seconds{job="db2stream",instance="a",connector="first"}', values: '0+60x30'}
      - {series: 'db2stream_snapshot_running{job="db2stream",instance="a",connector="first",kind="initial"}', values: '1x30'}
      - {series: 'db2stream_snapshots_total{job="db2stream",instance="a",connector="first",kind="initial",outcome="completed"}', values: '0x30'}
      - {series: 'db2stream_records_total{job="db2stream",instance="a",connector="first"}', values: '0+100x30'}
      - {series: 'db2stream_staleness_seconds{job="db2stream",instance="a",connector="blocking"}', values: '0+60x30'}
      - {series: 'db2stream_snapshot_running{job="db2stream",instance="a",connector="blocking",kind="initial"}', values: '1x30'}
      - {series: 'db2stream_snapshots_total{job="db2stream",instance="a",connector="blocking",kind="initial",outcome="completed"}', values: '1x30'}
      - {series: 'db2stream_records_total{job="db2stream",instance="a",connector="blocking"}', values: '0+100x30'}
      - {series: 'db2stream_staleness_seconds{job="db2stream",instance="a",connector="hung"}', values: '0+60x30'}
      - {series: 'db2stream_snapshot_running{job="db2stream",instance="a",connector="hung",kind="initial"}', values: '1x30'}
      - {series: 'db2stream_snapshots_total{job="db2stream",instance="a",connector="hung",kind="initial",outcome="completed"}', values: '0x30'}
      - {series: 'db2stream_records_total{job="db2stream",instance="a",connector="hung"}', values: '7x30'}
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
        exp_samples: []
      - eval_time: 17m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamTopicsStale",connector="blocking"}', value: 1}
          - {labels: '{alertname="Db2streamTopicsStale",connector="hung"}', value: 1}
          - {labels: '{alertname="Db2streamTopicsStale",connector="sick"}', value: 1}
      - eval_time: 23m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamTopicsStale",connector="blocking"}', value: 1}
          - {labels: '{alertname="Db2streamTopicsStale",connector="hung"}', value: 1}

  - name: a connector is restarted again and again
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x90'}
      - {series: 'db2stream_restarts_total{job="db2stream",instance="a",connector="sick"}', values: '0x9 1x4 2x4 3x70'}
      - {series: 'db2stream_restarts_total{job="db2stream",instance="a",connector="well"}', values: '0x9 1x80'}
    promql_expr_test:
      - eval_time: 17m
        expr: *firing
        exp_samples: []
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamRestarting",connector="sick"}', value: 1}
      - eval_time: 85m
        expr: *firing
        exp_samples: []

  - name: the prune point cannot be moved
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x30'}
      - {series: 'db2stream_pruning_failing{job="db2stream",instance="a",connector="sick"}', values: '1x19 0x10'}
      - {series: 'db2stream_pruning_failing{job="db2stream",instance="a",connector="well"}', values: '1x9 0x20'}
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamPruningFails",connector="sick"}', value: 1}
      - eval_time: 22m
        expr: *firing
        exp_samples: []

  - name: CD tables hold more than their pruning should leave
    interval: 1m
    input_series:
      - {series: 'up{job="db2stream",instance="a"}', values: '1x70'}
      - {series: 'db2stream_change_tables_span_seconds{job="db2stream",instance="a",connector="pruned"}', values: '30000x70'}
      - {series: 'db2stream_pruning_enabled{job="db2stream",instance="a",connector="pruned"}', values: '1x70'}
      - {series: 'db2stream_change_tables_span_seconds{job="db2stream",instance="a",connector="well"}', values: '600x70'}
      - {series: 'db2stream_pruning_enabled{job="db2stream",instance="a",connector="well"}', values: '1x70'}
      - {series: 'db2stream_change_tables_span_seconds{job="db2stream",instance="a",connector="retained"}', values: '604800x70'}
      - {series: 'db2stream_pruning_enabled{job="db2stream",instance="a",connector="retained"}', values: '0x70'}
      - {series: 'db2stream_change_tables_span_seconds{job="db2stream",instance="a",connector="never"}', values: '800000x70'}
      - {series: 'db2stream_pruning_enabled{job="db2stream",instance="a",connector="never"}', values: '0x70'}
    promql_expr_test:
      - eval_time: 50m
        expr: *firing
        exp_samples: []
      - eval_time: 62m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="Db2streamChangeTablesGrowing",connector="never"}', value: 1}
          - {labels: '{alertname="Db2streamChangeTablesGrowing",connector="pruned"}', value: 1}
