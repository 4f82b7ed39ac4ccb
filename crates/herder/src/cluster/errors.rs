//! What a worker does about errors of the cluster's topics, which it retries for ever.

use std::time::{Duration, Instant};

use db2stream_model::{Code, Error};

pub(super) const WAIT_AFTER_ERROR: Duration = Duration::from_secs(1);
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

/// One log line a minute for each error code.
#[derive(Default)]
pub(super) struct ErrorLog(Vec<(Code, Instant)>);

impl ErrorLog {
    pub fn add(&mut self, error: &Error) {
        self.0.retain(|(_, at)| at.elapsed() < REMINDER_INTERVAL);
        let is_known = self.0.iter().any(|(code, _)| *code == error.code());
        if !is_known && !error.is_interrupted() {
            tracing::warn!("{error} Retrying.");
            self.0.push((error.code(), Instant::now()));
        }
    }
}
