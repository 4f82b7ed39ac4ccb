//! What a running connector shows of itself.

mod counters;
mod delivery;
mod tables;

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use db2stream_db2::replication::Bound;
use db2stream_format::Counters;
use db2stream_metrics::ConnectorMetrics;
use db2stream_model::{Error, Lsn, now_ns};
use db2stream_state::{Checkpoint, Request, TableRecords};

pub(crate) use counters::EventCounters;
use delivery::Delivery;
pub use tables::table_json;

/// Shared by a connector's threads and whoever supervises it. It outlives restarts.
#[derive(Clone)]
pub struct Monitor {
    observed: Arc<Mutex<Observed>>,
    metrics: Arc<ConnectorMetrics>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vitals {
    /// The topics that were written to.
    pub topics: BTreeSet<String>,
    /// The transient error that is being retried.
    pub trouble: Option<Error>,
    pub tables: Arc<TableRecords>,
}

#[derive(Default)]
struct Observed {
    vitals: Vitals,
    topics_forgotten: bool,
    /// Why Kafka does not answer a producer that waits for it, which is no retry.
    silence: Option<Error>,
    /// How far Db2's clock is ahead of this machine's.
    clock_skew_ns: i64,
    delivery: Delivery,
    /// Those that no stored checkpoint holds yet, oldest first.
    requests: VecDeque<Request>,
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

    pub fn vitals(&self) -> Vitals {
        let observed = self.lock();
        let mut vitals = observed.vitals.clone();
        vitals.trouble = vitals.trouble.or_else(|| observed.silence.clone());
        vitals
    }

    pub fn forget_topics(&self) {
        let mut observed = self.lock();
        observed.vitals.topics.clear();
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
        let before = std::mem::replace(&mut self.lock().vitals.tables, Arc::clone(&state.tables));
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

    pub fn set_db2_up(&self, is_up: bool) {
        self.metrics.db2_up.set(is_up.into());
    }

    pub(crate) fn note_poll(&self, bound: Bound) {
        let (metrics, now_ns) = (&self.metrics, now_ns());
        self.set_db2_up(true);
        metrics.last_poll.set(seconds(now_ns));
        metrics.captured_position.set(as_float(bound.commit));
        (metrics.capture_lag).set(bound.capture_lag().unwrap_or_default().as_secs_f64());
        self.lock().clock_skew_ns = bound.read_at_ns.saturating_sub(now_ns);
    }

    pub(crate) fn note_retry(&self, error: &Error) {
        self.metrics.retries.inc();
        let mut observed = self.lock();
        observed.vitals.trouble = Some(error.clone());
        self.show_trouble(&observed);
    }

    /// The error is retried no longer. Another thread's may have taken its place meanwhile.
    pub(crate) fn end_retry(&self, error: &Error) {
        let mut observed = self.lock();
        observed.vitals.trouble.take_if(|trouble| trouble == error);
        self.show_trouble(&observed);
    }

    /// Returns whether the list was cleared since the last call, so that topics are news again.
    pub(crate) fn add_topics(&self, topics: impl Iterator<Item = String>) -> bool {
        let mut observed = self.lock();
        observed.vitals.topics.extend(topics);
        std::mem::take(&mut observed.topics_forgotten)
    }

    fn show_trouble(&self, observed: &Observed) {
        let has_trouble = observed.vitals.trouble.is_some() || observed.silence.is_some();
        self.metrics.retrying.set(has_trouble.into());
    }

    fn lock(&self) -> MutexGuard<'_, Observed> {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// Keeps the order of positions, though not their last digits.
fn as_float(commit: Lsn) -> f64 {
    commit.value() as f64
}
