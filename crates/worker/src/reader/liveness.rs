//! Tells a stalled Capture from an idle database: in both the bound stands still, but only a
//! running Capture keeps the register's SYNCHTIME moving. That also says up to when the topics are current.

use std::time::{Duration, Instant};

use db2stream_db2::replication::Bound;
use db2stream_model::{Lsn, Result, TableId};
use db2stream_state::{Reason, TableRecord, TableState};

use super::Reader;
use crate::channel::Message;
use crate::monitor::{CaughtUp, Monitor};

/// Four of Capture's commit intervals, at IBM's default.
pub const STALLED_AFTER: Duration = Duration::from_secs(120);
const REMINDER_INTERVAL: Duration = Duration::from_secs(300);
/// How long the metrics keep one bound while a backlog is read.
const OBSERVE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Liveness {
    observed: Instant,
    warned: Option<Instant>,
    monitor: Monitor,
    /// The last poll's SYNCHPOINT and SYNCHTIME, the latter in Db2's local time.
    progress: Option<(Lsn, i64)>,
    /// That SYNCHTIME on this machine's clock, until the sender has been told.
    moment: Option<Instant>,
}

impl Liveness {
    pub(crate) fn new(monitor: &Monitor) -> Self {
        Self {
            observed: Instant::now(),
            warned: None,
            monitor: monitor.clone(),
            progress: None,
            moment: None,
        }
    }

    /// Takes the bound of a new poll. Only Db2's times are compared with each other, and a Capture
    /// that stands still gets no further when Db2's clock is set back.
    pub(crate) fn begin_poll(&mut self, bound: Bound) {
        self.observe(bound);
        let local = |time_ns: i64| (bound.commit, time_ns.saturating_add(bound.utc_offset_ns));
        let progress = bound.captured_to_ns.map(local);
        if progress.is_none() || progress != self.progress {
            self.moment = Instant::now().checked_sub(bound.capture_lag().unwrap_or_default());
        }
        self.progress = progress;
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.observed.elapsed() >= OBSERVE_INTERVAL
    }

    pub(crate) fn observe(&mut self, bound: Bound) {
        self.observed = Instant::now();
        self.monitor.note_poll(bound);
        match bound.capture_lag().filter(|lag| *lag > STALLED_AFTER) {
            Some(lag)
                if self
                    .warned
                    .is_none_or(|at| at.elapsed() > REMINDER_INTERVAL) =>
            {
                tracing::warn!(
                    "Capture is stalled or far behind: its SYNCHTIME is {} s old, at commit {}. The database is not merely idle. \
                     Check that the Capture program runs, and read IBMSNAP_CAPTRACE for its last message.",
                    lag.as_secs(),
                    bound.commit
                );
                self.warned = Some(Instant::now());
            }
            None if self.warned.take().is_some() => tracing::info!("Capture has caught up."),
            _ => {}
        }
    }
}

impl Reader {
    /// Follows a poll that has reached its bound.
    pub(super) fn report_caught_up(&mut self) -> Result<()> {
        // Only a look shows that a quiet table has had no change.
        let is_due = self.liveness.moment.is_some()
            && self.out.state.offset.quiet.is_none()
            && (self.out.state.tables.iter()).all(|(id, record)| self.is_current(id, record));
        let Some(moment) = self.liveness.moment.take_if(|_| is_due) else {
            return Ok(());
        };
        let has_transactions = self.settings.kafka.exactly_once.is_some();
        self.out.channel.send(Message::CaughtUp(CaughtUp {
            moment,
            visible_at: has_transactions.then(|| self.out.position()),
        }))
    }

    fn is_current(&self, id: &TableId, record: &TableRecord) -> bool {
        let has_all_changes = match &record.state {
            TableState::Streaming => true,
            // Nothing is known to be missing, and a comparison can take hours.
            TableState::Repairing(repair) => {
                matches!(repair.cause.reason, Reason::Requested | Reason::Altered)
            }
            TableState::NotCaptured(_)
            | TableState::Snapshotting { .. }
            | TableState::Quarantined { .. } => false,
        };
        // The record of a table that is dropped, or included no more, stays.
        let exists = || {
            self.tables.get(id).is_some_and(|entry| !entry.is_dropped)
                || self.tables.unloaded().contains(id)
        };
        has_all_changes && record.behind.is_none() || !exists()
    }
}
