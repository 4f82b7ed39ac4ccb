//! The reading thread: a snapshot if one is due, and then changes.

use std::time::Instant;

use db2stream_capture::{Capture, OnGap};
use db2stream_config::{ConnectorSettings, SnapshotMode};
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_model::{
    Checkpoint, Fault, Lsn, Outlet, Position, Result, SchemaChange, SchemaChangeKind, Shutdown,
    SnapshotState, now_ns,
};
use db2stream_snapshot::{Snapshot, Start};

use crate::heartbeat::Heartbeat;
use crate::link::{Event, Upstream};
use crate::liveness::Liveness;
use crate::pruning::Pruner;
use crate::retry::Retry;

/// What the reading thread is to do.
pub(crate) struct Task {
    pub start: Start,
    pub origin: Origin,
    /// End once a poll finds nothing new.
    pub until_idle: bool,
}

/// Where the changes begin.
pub(crate) enum Origin {
    Stored(Checkpoint),
    /// At the oldest that the CD tables hold.
    Oldest,
    Now,
}

pub(crate) struct Source {
    settings: ConnectorSettings,
    shutdown: Shutdown,
    upstream: Upstream,
    control: Control,
    task: Task,
    heartbeat: Heartbeat,
    liveness: Liveness,
    pruner: Pruner,
    retry: Retry,
    has_streamed: bool,
}

impl Source {
    pub(crate) fn new(
        settings: &ConnectorSettings,
        task: Task,
        upstream: Upstream,
        shutdown: &Shutdown,
    ) -> Self {
        Self {
            control: Control::new(&settings.capture.control_schema),
            heartbeat: Heartbeat::new(&settings.heartbeat),
            liveness: Liveness::default(),
            pruner: Pruner::new(&settings.capture, upstream.stored.clone()),
            retry: Retry::new(&settings.retry, shutdown),
            settings: settings.clone(),
            shutdown: shutdown.clone(),
            upstream,
            task,
            has_streamed: false,
        }
    }

    pub(crate) fn run(mut self) {
        let outcome = self.run_with_retries();
        // Without a receiver, the connector is ending for a reason of its own.
        drop(self.upstream.send(Event::End(outcome)));
    }

    fn run_with_retries(&mut self) -> Result<()> {
        let mut capture = None;
        loop {
            let attempt = Connection::open(&self.settings.database, &self.shutdown)
                .and_then(|mut connection| self.attempt(&mut connection, &mut capture));
            match attempt {
                Ok(()) => return Ok(()),
                Err(fault) => self.retry.wait_after(fault)?,
            }
        }
    }

    /// Works on one connection. What has been done stays done for the next attempt.
    fn attempt(
        &mut self,
        connection: &mut Connection,
        capture: &mut Option<Capture>,
    ) -> Result<()> {
        if self.task.start == Start::Snapshot && capture.is_none() {
            self.shutdown.sleep(self.settings.snapshot.delay)?;
        }
        let capture = match capture {
            Some(capture) => capture,
            None => capture.insert(self.open_capture(connection)?),
        };
        if self.task.start == Start::CatchUpThenSnapshot {
            capture.set_on_gap(OnGap::Snapshot);
            self.poll(connection, capture)?;
            self.shutdown.sleep(self.settings.snapshot.delay)?;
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
        if self.settings.snapshot.mode == SnapshotMode::InitialOnly {
            tracing::info!(
                "The snapshot is complete, and snapshot.mode=initial_only streams no changes."
            );
            return Ok(());
        }
        capture.set_on_gap(self.on_gap());
        self.stream(connection, capture)
    }

    fn open_capture(&mut self, connection: &mut Connection) -> Result<Capture> {
        let ConnectorSettings {
            capture, tables, ..
        } = &self.settings;
        let position = match &self.task.origin {
            Origin::Stored(checkpoint) => {
                return Ok(Capture::resume(
                    capture,
                    tables,
                    self.on_gap(),
                    checkpoint.clone(),
                ));
            }
            Origin::Oldest => Position::AfterCommit(Lsn::ZERO),
            Origin::Now => Position::AfterCommit(self.bound(connection)?.commit),
        };
        Ok(Capture::begin(capture, tables, self.on_gap(), position))
    }

    fn on_gap(&self) -> OnGap {
        if self.settings.snapshot.mode == SnapshotMode::WhenNeeded {
            OnGap::Snapshot
        } else {
            OnGap::Stop
        }
    }

    fn bound(&self, connection: &mut Connection) -> Result<Bound> {
        read_bound(&self.control, connection, &self.settings)
    }

    /// The snapshot that a connector starts with.
    fn snapshot(&mut self, connection: &mut Connection, capture: &mut Capture) -> Result<()> {
        let bound = self.bound(connection)?;
        if let Some(lost) = capture.prepare_snapshot(connection, bound, &mut self.upstream)? {
            tracing::warn!(
                "There is a gap after {lost}, where the unfinished snapshot began, so it starts over at commit {}. \
                 Rows that it had sent and that were deleted in the gap stay in Kafka.",
                bound.commit
            );
        }
        let commit = capture.position().commit();
        let with_rows = self.task.start == Start::Snapshot;
        if with_rows {
            capture.mark_snapshot(SnapshotState::Running, &mut self.upstream)?;
            tracing::info!("Taking a snapshot at commit {commit}.");
        }
        let snapshot = Snapshot::of(&self.settings, capture.tables(), commit)?;
        snapshot.announce(with_rows, &mut self.upstream)?;
        if with_rows {
            snapshot.read(connection, &mut self.upstream)?;
        }
        // Debezium announces the tables that a snapshot leaves out when streaming begins.
        let others = creations(
            capture
                .registered()
                .filter(|slot| !snapshot.contains(*slot)),
            commit,
        );
        if self.settings.snapshot.mode != SnapshotMode::InitialOnly {
            self.upstream.announce(others)?;
        }
        capture.mark_snapshot(SnapshotState::Completed, &mut self.upstream)
    }

    fn stream(&mut self, connection: &mut Connection, capture: &mut Capture) -> Result<()> {
        if !self.has_streamed {
            tracing::info!("Now streaming from {}.", capture.position());
        }
        loop {
            let (started, before) = (Instant::now(), capture.position());
            self.poll(connection, capture)?;
            let position = capture.position();
            if !std::mem::replace(&mut self.has_streamed, true) {
                self.upstream.send(Event::Recall(creations(
                    capture.tables().map(|(slot, _)| slot),
                    before.commit(),
                )))?;
            }
            self.repair(connection, capture)?;
            self.retry.succeeded();
            self.heartbeat.beat_if_due(connection, &self.upstream)?;
            if self.task.until_idle && position == before {
                return Ok(());
            }
            let next_poll = self
                .settings
                .capture
                .poll_interval
                .saturating_sub(started.elapsed());
            self.shutdown
                .sleep(next_poll.min(self.heartbeat.remaining()))?;
        }
    }

    fn poll(&mut self, connection: &mut Connection, capture: &mut Capture) -> Result<()> {
        let bound = self.bound(connection)?;
        self.liveness.observe(bound);
        capture.poll(connection, bound, &mut self.upstream)?;
        self.pruner.advance_if_due(connection, bound)
    }

    /// Snapshots the tables that have a gap. All that their CD tables still held has gone before.
    fn repair(&mut self, connection: &mut Connection, capture: &mut Capture) -> Result<()> {
        let slots = capture.tables_to_repair();
        if slots.is_empty() {
            return Ok(());
        }
        let affected = || capture.tables().filter(|(slot, _)| slots.contains(slot));
        let snapshot = Snapshot::of(&self.settings, affected(), capture.position().commit())?;
        for (_, source) in affected().filter(|(slot, _)| !snapshot.contains(*slot)) {
            tracing::warn!(
                "{} gets no snapshot, because snapshot.include.collection.list leaves it out.",
                source.table.id
            );
        }
        snapshot.read(connection, &mut self.upstream)?;
        capture.mark_repaired(&slots, &mut self.upstream)
    }
}

pub(crate) fn read_bound(
    control: &Control,
    connection: &mut Connection,
    settings: &ConnectorSettings,
) -> Result<Bound> {
    control.bound(connection)?.ok_or_else(|| {
        Fault::environment(
            format!(
                "Capture has not run yet: {}.IBMSNAP_REGISTER has no global SYNCHPOINT",
                settings.capture.control_schema
            ),
            "Start the Capture program, and check cdc.control.schema.",
        )
    })
}

fn creations(slots: impl Iterator<Item = usize>, commit: Lsn) -> Vec<(usize, SchemaChange)> {
    slots
        .map(|slot| {
            (
                slot,
                SchemaChange {
                    kind: SchemaChangeKind::Create,
                    commit,
                    snapshot: None,
                    time_ns: now_ns(),
                },
            )
        })
        .collect()
}
