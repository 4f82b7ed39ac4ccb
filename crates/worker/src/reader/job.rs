//! Work on a thread of its own, which reports to the loop and changes no state.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use db2stream_model::{Error, Result, Shutdown, ShutdownHook};

/// Dropping it stops the thread, and discards what that has not reported.
pub(super) struct Job<M> {
    /// Fields are dropped in order, and the thread may be waiting to report.
    reports: Receiver<M>,
    _thread: StopOnDrop,
    _stop_on_shutdown: ShutdownHook,
}

struct StopOnDrop(Shutdown, Option<JoinHandle<()>>);

/// The job's side.
pub(super) struct Reporter<M> {
    reports: SyncSender<M>,
    pub stop: Shutdown,
}

impl<M: Send + 'static> Job<M> {
    /// What `work` returns is its last report.
    pub(super) fn spawn(
        name: &str,
        shutdown: &Shutdown,
        work: impl FnOnce(&Reporter<M>) -> M + Send + 'static,
    ) -> Result<Self> {
        let ((sender, reports), stop) = (sync_channel(0), Shutdown::default());
        let reporter = Reporter {
            reports: sender,
            stop: stop.clone(),
        };
        let (span, with_connector) = (tracing::Span::current(), stop.clone());
        let run = move || drop(reporter.send(span.in_scope(|| work(&reporter))));
        Ok(Self {
            reports,
            _thread: StopOnDrop(stop, Some(crate::spawn(name, run)?)),
            _stop_on_shutdown: shutdown.on_request(move || with_connector.request()),
        })
    }

    pub(super) fn receive(&self, timeout: Duration) -> Result<Option<M>> {
        match self.reports.recv_timeout(timeout) {
            Ok(report) => Ok(Some(report)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::permanent(
                "the thread of a snapshot or a repair panicked",
                "Report this with the log above it.",
            )),
        }
    }
}

impl<M> Reporter<M> {
    /// Waits until the loop takes it.
    pub(super) fn send(&self, report: M) -> Result<()> {
        self.reports.send(report).map_err(|_| Error::interrupted())
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.request();
        // The driver must have cleaned up after the thread before the process ends.
        drop(self.1.take().map(JoinHandle::join));
    }
}
