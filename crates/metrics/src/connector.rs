//! The series of one connector.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use db2stream_model::{ConnectorState, now_ns};
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Counter, Gauge, GaugeVec, Histogram, IntCounter, IntCounterVec, Registry};
use strum::VariantArray;

use crate::series::Series;
use crate::staleness::Staleness;
use crate::tables::TableMetrics;

/// Capture commits every 30 s by default, and a backlog can take hours.
const LAG_BUCKETS: [f64; 13] = [
    0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0,
];
const NOTHING_PENDING: i64 = i64::MAX;

/// Each field's meaning is its help text in [`ConnectorMetrics::new`].
pub struct ConnectorMetrics {
    pub db2_up: Gauge,
    pub kafka_up: Gauge,
    pub retrying: Gauge,
    pub retries: IntCounter,
    pub restarts: IntCounter,
    pub staleness: Staleness,
    pub change_tables_span: Gauge,
    pub pruning_enabled: Gauge,
    pub pruning_failing: Gauge,
    pub records: IntCounter,
    pub record_bytes: IntCounter,
    pub acknowledgement_lag: Histogram,
    pub capture_lag: Gauge,
    pub last_poll: Gauge,
    pub last_event: Gauge,
    pub captured_position: Gauge,
    pub sent_position: Gauge,
    pub stored_position: Gauge,
    pub queue_records: Gauge,
    pub queue_bytes: Gauge,
    pub queue_capacity: Gauge,
    pub queue_wait: Counter,
    pub initial_snapshot: SnapshotMetrics,
    pub incremental_snapshot: SnapshotMetrics,
    pub gaps: IntCounter,
    pub dead_letters: IntCounter,
    pub unjudged_transactions: IntCounter,
    pub tables: TableMetrics,
    state: GaugeVec,
    events: IntCounterVec,
    skipped: IntCounterVec,
    lag: Gauge,
    oldest_pending_ns: AtomicI64,
    last_error: Mutex<Option<(String, Instant)>>,
    registry: Registry,
}

/// The series of one kind of snapshot.
pub struct SnapshotMetrics {
    pub running: Gauge,
    pub paused: Gauge,
    pub tables: Gauge,
    pub tables_completed: Gauge,
    pub completed: IntCounter,
    pub aborted: IntCounter,
}

impl ConnectorMetrics {
    #[rustfmt::skip]
    pub(crate) fn new(connector: &str) -> Self {
        let series = Series::of(connector);
        let position = series.gauges("position", "The COMMITSEQ that a stage has reached, rounded to a float.", &["stage"]);
        let [initial_snapshot, incremental_snapshot] = SnapshotMetrics::of_each_kind(&series);
        let metrics = Self {
            db2_up: series.gauge("db2_up", "Whether Db2 answers."),
            kafka_up: series.gauge("kafka_up", "Whether Kafka answers."),
            retrying: series.gauge("retrying", "Whether a transient error is being retried or waited out."),
            retries: series.counter("retries_total", "Tries that failed and were repeated."),
            restarts: series.counter("restarts_total", "Automatic restarts after a failure."),
            staleness: Staleness::new(series.gauge("staleness_seconds", "The time since every table's topic was last known to be current.")),
            change_tables_span: series.gauge("change_tables_span_seconds", "From the oldest commit that a CD table holds to the newest commit."),
            pruning_enabled: series.gauge("pruning_enabled", "Whether the connector is to move its row in IBMSNAP_PRUNE_SET."),
            pruning_failing: series.gauge("pruning_failing", "Whether its last try to do so has failed."),
            records: series.counter("records_total", "Records handed to Kafka's producer."),
            record_bytes: series.counter("record_bytes_total", "Their keys and values, before compression."),
            acknowledgement_lag: series.histogram("acknowledgement_lag_seconds", "From the oldest Db2 commit of a batch to Kafka's acknowledgement of the batch.", &LAG_BUCKETS),
            capture_lag: series.gauge("capture_lag_seconds", "The age of Capture's SYNCHTIME at the last poll."),
            last_poll: series.gauge("last_poll_timestamp_seconds", "When Db2 was last asked for changes."),
            last_event: series.gauge("last_event_timestamp_seconds", "The commit time of the newest change that Kafka has acknowledged."),
            captured_position: position.with_label_values(&["captured"]),
            sent_position: position.with_label_values(&["sent"]),
            stored_position: position.with_label_values(&["stored"]),
            queue_records: series.gauge("queue_records", "Records that Kafka has not yet acknowledged."),
            queue_bytes: series.gauge("queue_bytes", "An estimate of their size."),
            queue_capacity: series.gauge("queue_capacity_bytes", "The size of the producer's queue."),
            queue_wait: series.seconds("queue_wait_seconds_total", "Time spent waiting for room in the producer's queue."),
            initial_snapshot,
            incremental_snapshot,
            gaps: series.counter("gaps_total", "Gaps found in the changes of a table."),
            dead_letters: series.counter("dead_letters_total", "Records sent to the dead-letter topic."),
            unjudged_transactions: series.counter("unjudged_transactions_total", "Transactions that no filter could judge, for want of their row in IBMSNAP_UOW."),
            state: series.gauges("connector_state", "1 for the state that the connector is in.", &["state"]),
            events: series.counters("events_total", "Changes and snapshot rows that were read and encoded.", &["table", "operation"]),
            skipped: series.counters("skipped_total", "Changes, records and values that were left out.", &["reason"]),
            tables: TableMetrics::new(&series),
            lag: series.gauge("lag_seconds", "The age of the oldest change that is read and not yet acknowledged, or 0."),
            oldest_pending_ns: AtomicI64::new(NOTHING_PENDING),
            last_error: Mutex::default(),
            registry: series.into_registry(),
        };
        metrics.set_state(ConnectorState::Unassigned);
        metrics
    }

    pub(crate) fn set_state(&self, state: ConnectorState) {
        for &candidate in ConnectorState::VARIANTS {
            let label = candidate.to_string().to_lowercase();
            (self.state.with_label_values(&[label])).set((candidate == state).into());
        }
        if state != ConnectorState::Running {
            self.clear_running_gauges();
        }
    }

    pub(crate) fn is_assigned(&self) -> bool {
        self.state.with_label_values(&["unassigned"]).get() == 0.0
    }

    /// Clears what holds only while the connector runs.
    fn clear_running_gauges(&self) {
        self.set_oldest_pending(None);
        for gauge in [
            &self.db2_up,
            &self.kafka_up,
            &self.retrying,
            &self.capture_lag,
            &self.queue_records,
            &self.queue_bytes,
            &self.initial_snapshot.running,
            &self.incremental_snapshot.running,
        ] {
            gauge.set(0.0);
        }
    }

    /// The table's counters of reads, creates, updates and deletes.
    pub fn events_of(&self, table: &str) -> [IntCounter; 4] {
        ["read", "create", "update", "delete"]
            .map(|operation| self.events.with_label_values(&[table, operation]))
    }

    /// The snapshot rows of all tables.
    pub fn rows_read(&self) -> u64 {
        let families = self.events.collect();
        let series = families.iter().flat_map(MetricFamily::get_metric);
        let reads = series.filter(|it| {
            let mut labels = it.get_label().iter();
            labels.any(|label| (label.name(), label.value()) == ("operation", "read"))
        });
        reads.map(|it| it.get_counter().get_value() as u64).sum()
    }

    pub fn skipped(&self, reason: &str) -> IntCounter {
        self.skipped.with_label_values(&[reason])
    }

    /// The commit time, by this machine's clock, from which the lag is measured at each scrape.
    pub fn set_oldest_pending(&self, time_ns: Option<i64>) {
        (self.oldest_pending_ns).store(time_ns.unwrap_or(NOTHING_PENDING), Relaxed);
    }

    /// The connector has this error now. The text must be free of secrets.
    pub fn note_error(&self, text: String) {
        *self.last_error.lock() = Some((text, Instant::now()));
    }

    /// The last error, and how long ago the connector last had it. It is in no series.
    pub fn last_error(&self) -> Option<(String, Duration)> {
        let last = self.last_error.lock().clone();
        last.map(|(text, seen)| (text, seen.elapsed()))
    }

    pub(crate) fn gather(&self) -> Vec<MetricFamily> {
        let lag_ns = now_ns().saturating_sub(self.oldest_pending_ns.load(Relaxed));
        self.lag.set(lag_ns.max(0) as f64 / 1e9);
        self.staleness.measure();
        let _updates = self.tables.hold_updates();
        self.registry.gather()
    }
}

impl SnapshotMetrics {
    #[rustfmt::skip]
    fn of_each_kind(series: &Series<'_>) -> [Self; 2] {
        let gauges = |name, help| series.gauges(name, help, &["kind"]);
        let running = gauges("snapshot_running", "Whether a snapshot is under way.");
        let paused = gauges("snapshot_paused", "Whether a signal has paused it.");
        let tables = gauges("snapshot_tables", "The tables of the current or last snapshot.");
        let tables_completed = gauges("snapshot_tables_completed", "Those of them that are read to their end.");
        let ended = series.counters("snapshots_total", "Snapshots that have ended.", &["kind", "outcome"]);
        ["initial", "incremental"].map(|kind| Self {
            running: running.with_label_values(&[kind]),
            paused: paused.with_label_values(&[kind]),
            tables: tables.with_label_values(&[kind]),
            tables_completed: tables_completed.with_label_values(&[kind]),
            completed: ended.with_label_values(&[kind, "completed"]),
            aborted: ended.with_label_values(&[kind, "aborted"]),
        })
    }
}
