# Rules for a Prometheus whose scrape job is named db2stream. The chart puts its own job and namespace in.
# docs/operations/runbook.md has a section for each alert.
groups:
  - name: db2stream
    rules:
      - alert: Db2streamDown
        expr: |
          max by (namespace, job) (up{job="db2stream"}) == 0
          or absent(up{job="db2stream"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No db2stream worker answers.

      # A worker that has lost its group drops its connectors' series, so no alert below would fire.
      - alert: Db2streamWorkerNotReady
        expr: |
          max by (namespace, job, instance) (db2stream_worker_ready{job="db2stream"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} is cut off from its cluster, and starts no connector.

      - alert: Db2streamConnectorFailed
        expr: |
          max by (namespace, job, connector) (db2stream_connector_state{job="db2stream",state="failed"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} has stopped on an error.

      # A connector that fails soon after each restart may never be failed for a whole minute.
      - alert: Db2streamRestarting
        expr: |
          max by (namespace, job, connector) (increase(db2stream_restarts_total{job="db2stream"}[1h])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} keeps failing and starting again.

      # Whatever the cause. A pause is meant, and the first snapshot is left alone while it sends rows.
      - alert: Db2streamTopicsStale
        expr: |
          max by (namespace, job, connector) (
            db2stream_staleness_seconds{job="db2stream"}
            unless ignoring (state) db2stream_connector_state{job="db2stream",state=~"paused|stopped"} == 1
            unless ignoring (kind) (
              db2stream_snapshot_running{job="db2stream",kind="initial"} == 1
              and ignoring (kind, outcome) db2stream_snapshots_total{job="db2stream",kind="initial",outcome="completed"} == 0
              and ignoring (kind) increase(db2stream_records_total{job="db2stream"}[10m]) > 0
            )
          ) > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The topics of connector {{ $labels.connector }} may be {{ $value | humanizeDuration }} old.

      - alert: Db2streamConnectorIdle
        expr: |
          max by (namespace, job, connector) (db2stream_connector_state{job="db2stream",state=~"running|failed"}) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} has not run for an hour.

      - alert: Db2streamDb2Unreachable
        expr: |
          max by (namespace, job, connector) (
            db2stream_db2_up{job="db2stream"}
            and ignoring (state) db2stream_connector_state{job="db2stream",state="running"} == 1
          ) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} cannot reach Db2.

      - alert: Db2streamKafkaUnreachable
        expr: |
          max by (namespace, job, connector) (
            db2stream_kafka_up{job="db2stream"}
            and ignoring (state) db2stream_connector_state{job="db2stream",state="running"} == 1
          ) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} gets no answer from Kafka.

      - alert: Db2streamRetrying
        expr: |
          max by (namespace, job, connector) (
            db2stream_retrying{job="db2stream"}
            and ignoring (state) db2stream_connector_state{job="db2stream",state="running"} == 1
          ) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} has been retrying for 15 minutes.

      - alert: Db2streamStalled
        expr: |
          max by (namespace, job, connector) (
            time() - (db2stream_last_poll_timestamp_seconds{job="db2stream"} > 0)
            and ignoring (state) db2stream_connector_state{job="db2stream",state="running"} == 1
            unless increase(db2stream_records_total{job="db2stream"}[10m]) > 0
            unless db2stream_retrying{job="db2stream"} == 1
            unless db2stream_kafka_up{job="db2stream"} == 0
            unless ignoring (kind) db2stream_snapshot_running{job="db2stream",kind="initial"} == 1
          ) > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} reports no error, but has stopped asking Db2 for changes.

      - alert: Db2streamLagging
        expr: |
          max by (namespace, job, connector) (db2stream_lag_seconds{job="db2stream"}) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} is {{ $value | humanizeDuration }} behind Db2.

      - alert: Db2streamCaptureBehind
        expr: |
          max by (namespace, job, connector) (
            db2stream_capture_lag_seconds{job="db2stream"}
            and ignoring (state) db2stream_connector_state{job="db2stream",state="running"} == 1
          ) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The Capture program behind connector {{ $labels.connector }} is stopped or {{ $value | humanizeDuration }} behind.

      # In the next three, `unless` catches a counter that had risen before it was first scraped.
      - alert: Db2streamGap
        expr: |
          max by (namespace, job, connector) (
            increase(db2stream_gaps_total{job="db2stream"}[1h]) > 0
            or (db2stream_gaps_total{job="db2stream"} > 0 unless db2stream_gaps_total{job="db2stream"} offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} found that Db2 no longer has changes that it had yet to send.

      # Every reason but those that a setting asks for, so that a new one is not missed.
      - alert: Db2streamDataSkipped
        expr: |
          max by (namespace, job, connector, reason) (
            increase(db2stream_skipped_total{job="db2stream",reason!~"skipped_operation|unchanged_update|dropped_record|row_filter|transaction|rejected"}[1h]) > 0
            or (
              db2stream_skipped_total{job="db2stream",reason!~"skipped_operation|unchanged_update|dropped_record|row_filter|transaction|rejected"} > 0
              unless db2stream_skipped_total{job="db2stream"} offset 1h
            )
          )
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} left out data ({{ $labels.reason }}).

      - alert: Db2streamDeadLetters
        expr: |
          max by (namespace, job, connector) (
            increase(db2stream_dead_letters_total{job="db2stream"}[1h]) > 0
            or (db2stream_dead_letters_total{job="db2stream"} > 0 unless db2stream_dead_letters_total{job="db2stream"} offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} sent changes to its dead-letter topic.

      - alert: Db2streamTableParked
        expr: |
          max by (namespace, job, connector, table) (db2stream_table_parked{job="db2stream"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} has put table {{ $labels.table }} in quarantine.

      # One alert for a connector, since a gap can be in thousands of tables.
      - alert: Db2streamTablesDiffer
        expr: |
          max by (namespace, job, connector) (
            db2stream_differing_tables{job="db2stream"}
            and ignoring (state) db2stream_connector_state{job="db2stream",state="running"} == 1
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} has {{ $value }} tables that differ from their topics, or may.

      # The connector keeps running, so nothing else tells of it. A schema update takes some minutes.
      - alert: Db2streamTablesNotCaptured
        expr: |
          max by (namespace, job, connector) (
            db2stream_tables{job="db2stream",state="not_captured"}
            and ignoring (state) db2stream_connector_state{job="db2stream",state="running"} == 1
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Capture does not record {{ $value }} tables of connector {{ $labels.connector }}.

      - alert: Db2streamPruningFails
        expr: |
          max by (namespace, job, connector) (db2stream_pruning_failing{job="db2stream"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} cannot tell Capture how far to prune.

      # Six hours where the connector drives the pruning. Otherwise a day beyond Capture's default retention limit.
      - alert: Db2streamChangeTablesGrowing
        expr: |
          max by (namespace, job, connector) (
            (db2stream_change_tables_span_seconds{job="db2stream"} > 6 * 3600 and db2stream_pruning_enabled{job="db2stream"} == 1)
            or db2stream_change_tables_span_seconds{job="db2stream"} > 8 * 86400
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The CD tables of connector {{ $labels.connector }} hold {{ $value | humanizeDuration }} of changes.
