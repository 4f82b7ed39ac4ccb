use std::time::{Duration, Instant};

use db2stream_config::OffsetSettings;
use db2stream_model::{Error, Position, Shutdown};
use db2stream_state::Checkpoint;

use crate::offsets::Baseline;

/// What is stored and when the next store is due, under either guarantee.
pub(super) struct Progress {
    pub baseline: Baseline,
    /// With its oldest position, which takes a look at every table.
    stored: Option<(Checkpoint, Position)>,
    pub last_store: Instant,
    interval: Duration,
}

impl Progress {
    pub fn new(baseline: Baseline, settings: &OffsetSettings) -> Self {
        Self {
            baseline,
            stored: None,
            last_store: Instant::now(),
            interval: settings.flush_interval,
        }
    }

    pub fn set_stored(&mut self, stored: Option<Checkpoint>) {
        let oldest = stored.as_ref().map(Checkpoint::oldest_position);
        self.stored = stored.zip(oldest);
    }

    pub fn stored(&self) -> Option<&Checkpoint> {
        self.stored.as_ref().map(|(checkpoint, _)| checkpoint)
    }

    pub fn oldest_stored(&self) -> Option<Position> {
        self.stored.as_ref().map(|(_, oldest)| *oldest)
    }

    pub fn is_due(&self) -> bool {
        self.last_store.elapsed() >= self.interval
    }
}

/// Limits a wait to `offset.flush.timeout.ms`, counted from a shutdown request or an error.
pub(super) struct FlushDeadline {
    since: Option<Instant>,
    timeout: Duration,
    shutdown: Shutdown,
}

impl FlushDeadline {
    pub fn new(timeout: Duration, shutdown: &Shutdown) -> Self {
        Self {
            since: None,
            timeout,
            shutdown: shutdown.clone(),
        }
    }

    pub fn start(&mut self) -> Instant {
        *self.since.get_or_insert_with(Instant::now)
    }

    pub fn end(&mut self) -> Instant {
        self.start() + self.timeout
    }

    /// Whether this share of the time is used up.
    pub fn has_used(&mut self, share: f32) -> bool {
        (self.since.is_some() || self.shutdown.is_requested())
            && self.start().elapsed() >= self.timeout.mul_f32(share)
    }

    /// The error for giving up on `missing`, which Kafka has not acknowledged for `reason`.
    pub fn timeout_error(&self, missing: &str, reason: &Error, remedy: String) -> Error {
        let timeout = self.timeout.as_millis();
        let cause = format!(
            "stopped with {missing} unacknowledged after offset.flush.timeout.ms ({timeout} ms): {}",
            reason.cause()
        );
        Error::transient(cause, remedy)
    }
}
