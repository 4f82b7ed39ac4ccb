//! The status and the pending requests, which a connector's threads and its supervisor share.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use db2stream_db2::replication::Bound;
use db2stream_format::Counters;
use db2stream_metrics::ConnectorMetrics;
use db2stream_model::{Error, Lsn, Position, now_ns};
use db2stream_state::{Checkpoint, Request, TableRecords};
use parking_lot::{Mutex, MutexGuard};

use super::{CaughtUp, tables};

/// Shared by a connector's threads and whoever supervises it. It outlives restarts.
#[derive(Clone)]
pub struct Monitor {
    observed: Arc<Mutex<Observed>>,
    pub(super) metrics: Arc<ConnectorMetrics>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunStatus {
    /// The topics that were written to.
    pub topics: Arc<BTreeSet<String>>,
    /// The transient error that is being retried.
    pub retried_error: Option<Error>,
    pub tables: Arc<TableRecords>,
}

#[derive(Default)]
pub(super) struct Observed {
    pub(super) status: RunStatus,
    topics_forgotten: bool,
    /// Why Kafka does not answer a producer that waits for it, which is no retry.
    pub(super) silence: Option<Error>,
    /// How far Db2's clock is ahead of this machine's.
    pub(super) clock_skew_ns: i64,
    pub(super) delivery: Delivery,
    /// Those that no stored checkpoint holds yet, oldest first.
    requests: VecDeque<Request>,
}

/// What one producer has been given, and has not had acknowledged.
#[derive(Default)]
pub(super) struct Delivery {
    pub pending: VecDeque<Batch>,
    pub records: u64,
    pub bytes: u64,
    pub waited: Duration,
    pub acknowledged: u64,
    /// How many of the oldest records consumers are known to see.
    pub visible: u64,
    pub stored: Option<Position>,
    /// Each with the producer's count of records at that time.
    pub caught_up: VecDeque<(CaughtUp, u64)>,
}

pub(super) struct Batch {
    /// Commit times, by this machine's clock.
    pub oldest_ns: i64,
    pub newest_ns: i64,
    /// The producer's count of records at its end. `None` while it is being sent.
    pub end: Option<u64>,
}

impl Monitor {
    pub fn new(connector: &str) -> Self {
        let metrics = db2stream_metrics::of_connector(connector);
        for (reason, _) in Counters::default().by_reason() {
            metrics.skipped(reason);
        }
        tables::publish(&metrics.tables, &TableRecords::new());
        Self {
            observed: Arc::default(),
            metrics,
        }
    }

    pub fn status(&self) -> RunStatus {
        let observed = self.lock();
        let mut status = observed.status.clone();
        status.retried_error = status.retried_error.or_else(|| observed.silence.clone());
        status
    }

    pub fn forget_topics(&self) {
        let mut observed = self.lock();
        observed.status.topics = Arc::default();
        observed.topics_forgotten = true;
    }

    /// Has the connector apply the request once it streams.
    pub fn submit(&self, request: Request) {
        self.lock().requests.push_back(request);
    }

    pub(crate) fn next_request(&self) -> Option<Request> {
        self.lock().requests.front().cloned()
    }

    pub fn is_pending(&self, id: &str) -> bool {
        self.lock().requests.iter().any(|request| request.id == id)
    }

    /// A stored checkpoint holds the request, or it is withdrawn.
    pub fn finish_request(&self, id: &str) {
        self.lock().requests.retain(|request| request.id != id);
    }

    /// Returns whether any table shows differently than before.
    pub(crate) fn show_tables(&self, state: &Checkpoint) -> bool {
        let before = std::mem::replace(&mut self.lock().status.tables, Arc::clone(&state.tables));
        let has_changed = !tables::show_alike(&before, &state.tables);
        if has_changed {
            tables::publish(&self.metrics.tables, &state.tables);
        }
        has_changed
    }

    /// Changes of this many tables were found to be missing.
    pub fn count_gaps(&self, tables: usize) {
        self.metrics.gaps.inc_by(tables as u64);
    }

    /// Keeps the error for `db2stream status`. The text must be free of secrets.
    pub fn note_error(&self, text: String) {
        self.metrics.note_error(text);
    }

    pub fn count_restart(&self) {
        self.metrics.restarts.inc();
    }

    pub(crate) fn show_pruning(&self, is_enabled: bool, is_failing: bool) {
        self.metrics.pruning_enabled.set(is_enabled.into());
        self.metrics.pruning_failing.set(is_failing.into());
    }

    pub(crate) fn show_change_tables(&self, span_ns: i64) {
        self.metrics.change_tables_span.set(seconds(span_ns));
    }

    pub fn set_db2_up(&self, is_up: bool) {
        self.metrics.db2_up.set(is_up.into());
    }

    pub(crate) fn note_poll(&self, bound: Bound) {
        let (metrics, now_ns) = (&self.metrics, now_ns());
        self.set_db2_up(true);
        metrics.last_poll.set(seconds(now_ns));
        metrics.captured_position.set(as_float(bound.commit));
        (metrics.capture_lag).set(bound.capture_lag().unwrap_or_default().as_secs_f64());
        let skew_ns = bound.read_at_ns.saturating_sub(now_ns);
        self.lock().clock_skew_ns = skew_ns;
        if let Some(captured_to_ns) = bound.captured_to_ns {
            self.note_unsent(captured_to_ns.saturating_sub(skew_ns));
        }
    }

    pub(crate) fn note_retry(&self, error: &Error) {
        self.metrics.retries.inc();
        let mut observed = self.lock();
        observed.status.retried_error = Some(error.clone());
        self.show_retrying(&observed);
    }

    /// The error is retried no longer. Another thread's may have taken its place meanwhile.
    pub(crate) fn end_retry(&self, error: &Error) {
        let mut observed = self.lock();
        observed
            .status
            .retried_error
            .take_if(|retried_error| retried_error == error);
        self.show_retrying(&observed);
    }

    /// Returns whether the list was cleared since the last call, so that known topics must be added again.
    pub(crate) fn add_topics(&self, topics: impl Iterator<Item = String>) -> bool {
        let mut observed = self.lock();
        for topic in topics {
            Arc::make_mut(&mut observed.status.topics).insert(topic);
        }
        std::mem::take(&mut observed.topics_forgotten)
    }

    pub(super) fn show_retrying(&self, observed: &Observed) {
        let is_retrying = observed.status.retried_error.is_some() || observed.silence.is_some();
        self.metrics.retrying.set(is_retrying.into());
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Observed> {
        self.observed.lock()
    }
}

pub(super) fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// Keeps the order of positions, though not their last digits.
pub(super) fn as_float(commit: Lsn) -> f64 {
    commit.value() as f64
}
