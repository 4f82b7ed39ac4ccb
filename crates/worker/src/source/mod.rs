//! The reading thread: a snapshot if one is due, and then changes.

mod snapshots;
mod streaming;
mod task;

use db2stream_capture::{Capture, Hold, OnGap};
use db2stream_config::{ConnectorSettings, StartPosition};
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_model::{ChangeSink, Error, Offset, Result, Shutdown, SnapshotNotice};
use db2stream_snapshot::Start;

use self::task::Origin;
use crate::barrier::Waiting;
use crate::heartbeat::Heartbeat;
use crate::link::{Event, Upstream};
use crate::liveness::Liveness;
use crate::monitor::Monitor;
use crate::pruning::Pruner;
use crate::quarantine::ParkingReport;
use crate::retry::Retry;
use crate::signals::Signals;
use crate::start::{Locator, check_not_ahead};

pub(crate) use task::Task;

pub(crate) struct Source {
    settings: ConnectorSettings,
    shutdown: Shutdown,
    upstream: Upstream,
    control: Control,
    task: Task,
    heartbeat: Heartbeat,
    liveness: Liveness,
    pruner: Pruner,
    parking: ParkingReport,
    monitor: Monitor,
    retry: Retry,
    signals: Signals,
    /// The slots that are known to need a snapshot for a gap, and have not begun it.
    to_repair: Vec<usize>,
    held_repairs: Waiting<usize>,
    has_streamed: bool,
}

impl Source {
    pub(crate) fn new(
        settings: &ConnectorSettings,
        task: Task,
        upstream: Upstream,
        monitor: &Monitor,
        shutdown: &Shutdown,
    ) -> Self {
        let signalled = match &task.origin {
            Origin::Stored(checkpoint) => checkpoint.offset.signals.as_deref(),
            Origin::New(_) => None,
        };
        Self {
            signals: Signals::new(settings, signalled),
            control: Control::new(&settings.capture.control_schema),
            heartbeat: Heartbeat::new(&settings.heartbeat),
            liveness: Liveness::new(monitor),
            pruner: Pruner::new(&settings.capture, upstream.stored.clone()),
            parking: ParkingReport::new(monitor),
            monitor: monitor.clone(),
            retry: Retry::new(&settings.retry, monitor, shutdown),
            settings: settings.clone(),
            shutdown: shutdown.clone(),
            upstream,
            task,
            to_repair: Vec::new(),
            held_repairs: Waiting::default(),
            has_streamed: false,
        }
    }

    pub(crate) fn run(mut self) {
        let outcome = self.run_with_retries();
        // Without a receiver, the connector is ending for a reason of its own.
        drop(self.upstream.send(Event::End(outcome)));
    }

    fn run_with_retries(&mut self) -> Result<()> {
        if self.task.start == Start::NoSnapshot {
            self.upstream.notify(SnapshotNotice::skipped())?;
        }
        let mut capture = None;
        loop {
            let before = capture.as_ref().map(Capture::position);
            let attempt = Connection::open(&self.settings.database, &self.shutdown)
                .inspect(|_| self.monitor.set_db2_up(true))
                .and_then(|mut connection| self.attempt(&mut connection, &mut capture));
            self.monitor
                .count_gaps(capture.as_mut().map_or(0, Capture::take_gaps_found));
            let Err(error) = attempt else {
                return Ok(());
            };
            if error.is_transient() {
                self.monitor.set_db2_up(false);
            }
            // Faults that are scattered over one long backlog must not use up the retries.
            if before.is_some() && before != capture.as_ref().map(Capture::position) {
                self.retry.succeeded();
            }
            self.retry.wait_after(error)?;
        }
    }

    /// Works on one connection. What has been done stays done for the next attempt.
    fn attempt(
        &mut self,
        connection: &mut Connection,
        capture: &mut Option<Capture>,
    ) -> Result<()> {
        if self.task.start == Start::Snapshot && capture.is_none() {
            self.delay_snapshot()?;
        }
        let capture = match capture {
            Some(capture) => capture,
            None => capture.insert(self.open_capture(connection)?),
        };
        if self.task.start == Start::CatchUpThenSnapshot {
            capture.set_on_gap(OnGap::Snapshot);
            self.catch_up(connection, capture)?;
            self.delay_snapshot()?;
            self.task.start = Start::Snapshot;
        }
        if self.task.start != Start::NoSnapshot {
            self.snapshot(connection, capture)?;
            self.task.start = Start::NoSnapshot;
            self.retry.succeeded();
            self.heartbeat.beat_if_due(connection, &self.upstream)?;
            self.shutdown
                .sleep(self.settings.snapshot.streaming_delay)?;
        }
        capture.forget_progress(&mut self.upstream)?;
        if !self.settings.snapshot.mode.streams() {
            tracing::info!("The snapshot is complete, and this snapshot.mode streams no changes.");
            return Ok(());
        }
        capture.set_on_gap(self.on_gap());
        self.stream(connection, capture)
    }

    fn delay_snapshot(&self) -> Result<()> {
        let delay = self.settings.snapshot.delay;
        if !delay.is_zero() {
            tracing::info!("The snapshot begins in {delay:?} (snapshot.delay.ms).");
        }
        self.shutdown.sleep(delay)
    }

    fn open_capture(&mut self, connection: &mut Connection) -> Result<Capture> {
        let mut capture = match self.task.origin {
            Origin::Stored(ref stored) => {
                Capture::resume(&self.settings, self.on_gap(), stored.clone())
            }
            Origin::New(start) => self.begin_capture(connection, start)?,
        };
        let takes_snapshot = matches!(
            self.task.start,
            Start::Snapshot | Start::CatchUpThenSnapshot
        );
        for (table, cause) in &self.task.quarantine.held {
            let hold = Hold {
                cause: cause.clone(),
                misses_snapshot: takes_snapshot && self.settings.snapshot.includes(table)?,
            };
            capture.hold(table, hold);
        }
        self.parking.show(capture.checkpoint());
        Ok(capture)
    }

    fn begin_capture(&self, connection: &mut Connection, start: StartPosition) -> Result<Capture> {
        let (settings, bound) = (&self.settings, self.bound(connection)?);
        let locator = Locator {
            settings,
            connection,
            bound,
            only: None,
            accepts_loss: false,
        };
        let position = locator.locate(start)?;
        check_not_ahead(position, bound)?;
        Ok(match start {
            // All after it is owed, even if it is pruned a moment after the check.
            StartPosition::After(_) | StartPosition::Since(_) => {
                Capture::resume(settings, self.on_gap(), Offset::at(position).into())
            }
            _ => Capture::begin(settings, self.on_gap(), position),
        })
    }

    fn on_gap(&self) -> OnGap {
        if self.settings.snapshot.mode.heals_gaps() {
            OnGap::Snapshot
        } else {
            OnGap::Stop
        }
    }

    fn bound(&self, connection: &mut Connection) -> Result<Bound> {
        read_bound(&self.control, connection, &self.settings)
    }
}

pub(crate) fn read_bound(
    control: &Control,
    connection: &mut Connection,
    settings: &ConnectorSettings,
) -> Result<Bound> {
    control.bound(connection)?.ok_or_else(|| {
        Error::transient(
            format!(
                "Capture has not run yet: {}.IBMSNAP_REGISTER has no global SYNCHPOINT",
                settings.capture.control_schema
            ),
            "Start the Capture program, and check cdc.control.schema.",
        )
    })
}
