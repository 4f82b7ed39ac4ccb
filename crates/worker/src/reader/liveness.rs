//! Tells a stalled Capture from an idle database: in both the bound stands still, but only a
//! running Capture keeps the register's SYNCHTIME moving.

use std::time::{Duration, Instant};

use db2stream_db2::replication::Bound;

use crate::monitor::Monitor;

/// Four of Capture's commit intervals, at IBM's default.
pub const STALLED_AFTER: Duration = Duration::from_secs(120);
const REMINDER_INTERVAL: Duration = Duration::from_secs(300);

pub(crate) struct Liveness {
    warned: Option<Instant>,
    monitor: Monitor,
}

impl Liveness {
    pub(crate) fn new(monitor: &Monitor) -> Self {
        Self {
            warned: None,
            monitor: monitor.clone(),
        }
    }

    pub(crate) fn observe(&mut self, bound: Bound) {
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
