//! Warns when a call into the driver does not return. A frozen server answers neither a query nor
//! the cancel that its time-out sends, and the driver then waits silently.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The driver needs a moment beyond the time-out to cancel a query.
const MARGIN: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

type Since = Mutex<Option<Instant>>;

/// One thread checks all connections. It runs while this list is not empty.
static WATCHES: Mutex<Vec<Watch>> = Mutex::new(Vec::new());

struct Watch {
    since: Weak<Since>,
    patience: Duration,
    /// Names the connector in the warning.
    span: tracing::Span,
    warned: Option<Instant>,
}

/// Knows since when the current call of one connection has been waiting.
#[derive(Default)]
pub(crate) struct Watchdog(Arc<Since>);

/// Lasts for one call.
pub(crate) struct Waiting(Arc<Since>);

impl Watchdog {
    pub(crate) fn waiting(&self) -> Waiting {
        *self.0.lock() = Some(Instant::now());
        Waiting(Arc::clone(&self.0))
    }

    /// Watches until the connection ends.
    pub(crate) fn warn_after(&self, timeout: Duration) {
        let mut watches = WATCHES.lock();
        if watches.is_empty() {
            let builder = std::thread::Builder::new().name("db2-watchdog".into());
            if let Err(error) = builder.spawn(run) {
                return tracing::warn!(
                    "a Db2 server that stops answering will go unreported: {error}"
                );
            }
        }
        watches.push(Watch {
            since: Arc::downgrade(&self.0),
            patience: timeout.saturating_add(MARGIN),
            span: tracing::Span::current(),
            warned: None,
        });
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

fn run() {
    loop {
        std::thread::sleep(CHECK_INTERVAL);
        let mut watches = WATCHES.lock();
        watches.retain_mut(Watch::check);
        if watches.is_empty() {
            return;
        }
    }
}

impl Watch {
    /// Returns whether the connection is still open.
    fn check(&mut self) -> bool {
        let Some(started) = self.since.upgrade().map(|since| *since.lock()) else {
            return false;
        };
        let waited = started.map(|started| started.elapsed());
        if let Some(waited) = waited.filter(|waited| *waited > self.patience)
            && (self.warned).is_none_or(|last| last.elapsed() >= REMINDER_INTERVAL)
        {
            self.warned = Some(Instant::now());
            let _entered = self.span.enter();
            tracing::warn!(
                "Db2 has not answered for {} s, not even the cancel after database.query.timeout.ms. \
                 Check the server. Nothing is lost while waiting.",
                waited.as_secs()
            );
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overdue_call_is_reported_once_and_a_closed_connection_is_forgotten() {
        let watchdog = Watchdog::default();
        let mut watch = Watch {
            since: Arc::downgrade(&watchdog.0),
            patience: MARGIN,
            span: tracing::Span::none(),
            warned: None,
        };
        let call = watchdog.waiting();
        assert!(watch.check() && watch.warned.is_none());
        *call.0.lock() = Instant::now().checked_sub(2 * MARGIN);
        assert!(watch.check() && watch.warned.is_some());
        let first = watch.warned;
        assert!(watch.check() && watch.warned == first);
        drop((call, watchdog));
        assert!(!watch.check());
    }
}
