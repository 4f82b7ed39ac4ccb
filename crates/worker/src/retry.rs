//! Back-off after transient errors, with one log line a minute for each error code.

use std::time::{Duration, Instant};

use db2stream_config::RetrySettings;
use db2stream_model::{Backoff, Code, Error, Result, Shutdown};

use crate::monitor::Monitor;

const FIRST_WAIT: Duration = Duration::from_millis(250);
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Retry {
    backoff: Backoff,
    shutdown: Shutdown,
    /// The codes that were logged within the last minute.
    reported: Vec<(Code, Instant)>,
    monitor: Monitor,
    /// The error that the monitor was last told of.
    shown: Option<Error>,
}

impl Retry {
    pub(crate) fn new(settings: &RetrySettings, monitor: &Monitor, shutdown: &Shutdown) -> Self {
        // With a limit on tries, each takes the full wait, so that they span as long as in Debezium.
        let first = settings.max_retries.map_or(FIRST_WAIT, |_| settings.wait);
        Self {
            backoff: Backoff::new(first, settings.wait).with_limit(settings.max_retries),
            shutdown: shutdown.clone(),
            reported: Vec::new(),
            monitor: monitor.clone(),
            shown: None,
        }
    }

    /// Calls `attempt` until it succeeds, or fails in a way that is not worth another try.
    pub(crate) fn run<T>(&mut self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Ok(value) => {
                    self.succeeded();
                    return Ok(value);
                }
                Err(error) => self.wait_after(error)?,
            }
        }
    }

    /// Waits before the next try, or gives the error back if there is to be none.
    pub(crate) fn wait_after(&mut self, error: Error) -> Result<()> {
        if !error.is_transient() {
            return Err(error);
        }
        let retries = self.backoff.failures();
        let Some(wait) = self.backoff.next_wait() else {
            let error = error.with_code(Code::RetriesExhausted);
            return Err(match retries {
                0 => error,
                _ => error.context(format!(
                    "gave up after {retries} retries (errors.max.retries)"
                )),
            });
        };
        (self.reported).retain(|(_, at)| at.elapsed() < REMINDER_INTERVAL);
        if self.reported.iter().all(|(code, _)| *code != error.code()) {
            tracing::warn!("{error} Retrying; nothing is lost meanwhile.");
            self.reported.push((error.code(), Instant::now()));
        }
        self.monitor.note_retry(&error);
        self.shown = Some(error);

        self.shutdown.sleep(wait)
    }

    pub(crate) fn succeeded(&mut self) {
        if !std::mem::take(&mut self.reported).is_empty() {
            tracing::info!(
                "Working again after {} failed tries.",
                self.backoff.failures()
            );
        }
        self.backoff.reset();
        self.withdraw();
    }

    fn withdraw(&mut self) {
        if let Some(error) = self.shown.take() {
            self.monitor.end_retry(&error);
        }
    }
}

impl Drop for Retry {
    fn drop(&mut self) {
        self.withdraw();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tries(max_retries: Option<u32>, error: &Error, failing: u32) -> (u32, Result<()>) {
        let mut count = 0;
        let outcome = Retry::new(
            &RetrySettings {
                max_retries,
                wait: Duration::ZERO,
            },
            &Monitor::new("retry"),
            &Shutdown::default(),
        )
        .run(|| {
            count += 1;
            if count <= failing {
                Err(error.clone())
            } else {
                Ok(())
            }
        });
        (count, outcome)
    }

    #[test]
    fn only_a_transient_error_is_retried_and_only_as_often_as_allowed() {
        let (outage, mistake) = (
            Error::transient("down", "Wait."),
            Error::permanent("wrong", "Fix it."),
        );
        assert_eq!(tries(None, &outage, 40), (41, Ok(())));
        assert_eq!(tries(None, &mistake, 40), (1, Err(mistake)));
        assert_eq!(tries(Some(2), &outage, 2), (3, Ok(())));
        let gave_up = Error::new(
            Code::RetriesExhausted,
            "gave up after 2 retries (errors.max.retries): down",
            "Wait.",
        );
        assert_eq!(tries(Some(2), &outage, 3), (3, Err(gave_up)));
    }
}
