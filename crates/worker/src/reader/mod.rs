//! The loop that reads Db2. It owns the connector's state, and runs the phases of its plan in turn.

mod background;
mod catalog;
mod heartbeat;
mod hidden_keys;
mod job;
mod liveness;
mod open_ddl;
mod poll;
mod pruning;
mod quiet_tables;
mod repair;
mod snapshot;
mod stream;
mod unlogged;

use std::collections::{BTreeSet, VecDeque};

use db2stream_capture::{CapturedTables, ChangeReader, GapDetector, IdleChecks, UnknownTable};
use db2stream_config::{ConnectorSettings, StartPosition};
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_model::{Lsn, Position, Result, Shutdown, SnapshotNotice, TableId};
use db2stream_snapshot::Start;
use db2stream_state::Offset;

use self::background::Background;
use self::heartbeat::Heartbeat;
use self::hidden_keys::HiddenKeys;
use self::liveness::Liveness;
use self::pruning::Pruner;
use self::quiet_tables::QuietTables;
use self::unlogged::UnloggedChecks;
use crate::channel::{Message, Upstream};
use crate::checkpointer::Checkpointer;
use crate::monitor::Monitor;
use crate::plan::{Phase, Plan};
use crate::quarantine::Quarantine;
use crate::retry::Retry;
use crate::signals::Signals;
use crate::start_position::{Locator, capture_has_not_run, check_not_ahead};

pub use liveness::STALLED_AFTER;

pub(crate) struct Reader {
    settings: ConnectorSettings,
    shutdown: Shutdown,
    monitor: Monitor,
    retry: Retry,
    quarantine: Quarantine,
    /// The first is running. It is run again after a transient error.
    phases: VecDeque<Phase>,
    prints_until_idle: Option<bool>,
    aborted: BTreeSet<TableId>,

    out: Checkpointer,
    control: Control,
    tables: CapturedTables,
    changes: ChangeReader,
    /// How tables without a record are taken at the next look at the catalog.
    unknown: UnknownTable,
    /// Until the first check, what the CD tables lack is no gap, even if it was deleted by hand.
    begins_at_head: bool,
    has_filled_history: bool,
    has_streamed: bool,
    /// Whether the last poll went to its end, and nothing has happened since that needs a full one.
    is_settled: bool,
    idle: IdleChecks,
    quiet: QuietTables,

    background: Background,
    unlogged: UnloggedChecks,
    hidden_keys: HiddenKeys,
    signals: Signals,
    heartbeat: Heartbeat,
    liveness: Liveness,
    pruner: Pruner,
}

impl Reader {
    pub(crate) fn new(
        settings: &ConnectorSettings,
        plan: Plan,
        quarantine: &Quarantine,
        channel: Upstream,
        monitor: &Monitor,
        shutdown: &Shutdown,
    ) -> Self {
        let phases = plan.phases(settings);
        let nowhere = || Offset::at(Position::AfterCommit(Lsn::ZERO)).into();
        let state = plan.stored.unwrap_or_else(nowhere);
        monitor.show_tables(&state);
        Self {
            settings: settings.clone(),
            shutdown: shutdown.clone(),
            monitor: monitor.clone(),
            retry: Retry::new(&settings.retry, monitor, shutdown),
            quarantine: quarantine.clone(),
            phases,
            prints_until_idle: plan.prints_until_idle,
            aborted: plan.aborted,
            control: Control::new(&settings.capture.control_schema),
            tables: CapturedTables::new(settings, quarantine.errors().into_keys()),
            changes: ChangeReader::new(settings),
            unknown: match state.tables.is_empty() {
                true => UnknownTable::Inherited,
                false => UnknownTable::Added,
            },
            begins_at_head: false,
            has_filled_history: false,
            has_streamed: false,
            is_settled: false,
            idle: IdleChecks::default(),
            quiet: QuietTables::default(),
            background: Background::default(),
            unlogged: UnloggedChecks::new(settings),
            hidden_keys: HiddenKeys::default(),
            signals: Signals::new(settings, &state.offset),
            heartbeat: Heartbeat::new(&settings.heartbeat),
            liveness: Liveness::new(monitor),
            pruner: Pruner::new(&settings.capture, monitor),
            out: Checkpointer::new(state, channel),
        }
    }

    pub(crate) fn run(mut self, start: Start) {
        let outcome = match start {
            Start::NoSnapshot => self.out.notify(SnapshotNotice::skipped()),
            _ => Ok(()),
        };
        let outcome = outcome.and_then(|()| self.run_with_retries());
        // Without a receiver, the connector is ending for a reason of its own.
        drop(self.out.channel.send(Message::End(outcome)));
    }

    fn run_with_retries(&mut self) -> Result<()> {
        loop {
            let before = self.out.position();
            let attempt = Connection::open(&self.settings.database, &self.shutdown)
                .inspect(|_| self.monitor.set_db2_up(true))
                .and_then(|mut connection| self.run_phases(&mut connection));
            self.monitor.show_tables(&self.out.state);
            let Err(error) = attempt else {
                return Ok(());
            };
            self.abandon_poll();
            if error.is_transient() {
                self.monitor.set_db2_up(false);
            }
            // Errors that are scattered over one long backlog must not use up the retries.
            if before != self.out.position() {
                self.retry.succeeded();
            }
            self.retry.wait_after(error)?;
        }
    }

    /// Works on one connection. What has been done stays done for the next attempt.
    fn run_phases(&mut self, connection: &mut Connection) -> Result<()> {
        while let Some(&phase) = self.phases.front() {
            match phase {
                Phase::Locate(start) => self.locate(connection, start)?,
                Phase::CatchUp => {
                    while self.poll(connection)?.is_none() {
                        self.heartbeat.beat_if_due(connection, &self.out.channel)?;
                    }
                }
                Phase::DelaySnapshot => {
                    let delay = self.settings.snapshot.delay;
                    if !delay.is_zero() {
                        tracing::info!("The snapshot begins in {delay:?} (snapshot.delay.ms).");
                    }
                    self.shutdown.sleep(delay)?;
                }
                Phase::Snapshot { reads_rows } => self.take_snapshot(connection, reads_rows)?,
                Phase::Recover => self.recover(connection)?,
                Phase::DelayStreaming => {
                    self.retry.succeeded();
                    self.heartbeat.beat_if_due(connection, &self.out.channel)?;
                    (self.shutdown).sleep(self.settings.snapshot.streaming_delay)?;
                }
                Phase::Stream => self.stream(connection)?,
            }
            self.phases.pop_front();
        }
        Ok(())
    }

    fn locate(&mut self, connection: &mut Connection, start: StartPosition) -> Result<()> {
        let Some(bound) = self.read_bound_for_snapshot(connection)? else {
            self.unknown = UnknownTable::Baseline;
            return Ok(());
        };
        let locator = Locator {
            settings: &self.settings,
            connection,
            bound,
            only: None,
            accepts_loss: false,
        };
        let position = locator.locate(start)?;
        check_not_ahead(position, bound)?;
        self.out.begin_at(position);
        // All after an exact position is due, even if it is pruned a moment after the check.
        if !matches!(start, StartPosition::After(_) | StartPosition::Since(_)) {
            self.unknown = UnknownTable::Baseline;
        }
        self.begins_at_head = start == StartPosition::Head;
        Ok(())
    }

    fn takes_snapshot(&self) -> bool {
        (self.phases).contains(&Phase::Snapshot { reads_rows: true })
    }

    fn is_polling(&self) -> bool {
        matches!(self.phases.front(), Some(Phase::CatchUp | Phase::Stream))
    }

    fn read_bound(&self, connection: &mut Connection) -> Result<Bound> {
        let bound = self
            .control
            .bound_reaching(connection, self.out.position().commit())?;
        bound.ok_or_else(|| capture_has_not_run(&self.settings))
    }

    /// `None` if Capture has never run and a first snapshot can do without it.
    fn read_bound_for_snapshot(&mut self, connection: &mut Connection) -> Result<Option<Bound>> {
        // Below what Capture has reached, pruning may have left only some of a row's changes.
        let reached = self
            .control
            .furthest_commit(connection, Lsn::new(u128::MAX))?;
        let least = self
            .out
            .position()
            .commit()
            .max(reached.unwrap_or(Lsn::ZERO));
        let bound = self.control.bound_reaching(connection, least)?;
        if bound.is_none() && !(self.takes_snapshot() && self.out.position().commit() == Lsn::ZERO)
        {
            // All that Capture will record is new, and by the next try its position may be past some of it.
            if let Some(Phase::Locate(start @ StartPosition::Tail)) = self.phases.front_mut() {
                *start = StartPosition::Head;
            }
            return Err(capture_has_not_run(&self.settings));
        }
        bound.inspect(|bound| self.unlogged.note_bound(*bound));
        Ok(bound)
    }

    fn detector(&mut self, bound: Option<Bound>) -> GapDetector<'_> {
        GapDetector::new(&self.settings, &mut self.tables, &mut self.out.state, bound)
    }
}
