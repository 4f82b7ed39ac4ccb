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

    /// Watches on a thread that ends with the connection.
    pub(crate) fn warn_after(&self, timeout: Duration) {
        let (since, span) = (Arc::downgrade(&self.0), tracing::Span::current());
        let spawned = std::thread::Builder::new()
            .name("db2-watchdog".into())
            .spawn(move || span.in_scope(|| watch(&since, timeout.saturating_add(MARGIN))));
        if let Err(error) = spawned {
            tracing::warn!("a Db2 server that stops answering will go unreported: {error}");
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

fn watch(since: &Weak<Since>, patience: Duration) {
    while let Some(started) = since.upgrade().map(|since| *since.lock()) {
        let waited = started
            .map(|started| started.elapsed())
            .filter(|waited| *waited > patience);
        if let Some(waited) = waited {
            tracing::warn!(
                "Db2 has not answered for {} s, not even the cancel after database.query.timeout.ms. \
                 Check the server. Nothing is lost while waiting.",
                waited.as_secs()
            );
        }
        std::thread::sleep(waited.map_or(CHECK_INTERVAL, |_| REMINDER_INTERVAL));
    }
}
