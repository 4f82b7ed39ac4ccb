//! The snapshot that a connector starts with, those that heal gaps, and those that signals ask for.

use db2stream_capture::Capture;
use db2stream_config::SnapshotMode;
use db2stream_db2::Connection;
use db2stream_model::{
    ChangeBatch, ChangeSink, Error, Lsn, Result, SchemaChange, SchemaChangeKind, SnapshotCause,
    SnapshotNotice, SnapshotState, TableProgress, now_ns,
};
use db2stream_snapshot::{Host, Snapshot, Start};

use super::Source;
use super::task::Origin;
use crate::link::{Event, Upstream};
use crate::retry::Retry;

impl Source {
    /// The snapshot that a connector starts with.
    pub(super) fn snapshot(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
    ) -> Result<()> {
        if self.task.start == Start::Recover {
            return self.recover(connection, capture);
        }
        let with_rows = self.task.start == Start::Snapshot;
        if with_rows && Snapshot::wants_locks(&self.settings.snapshot) {
            capture.look_around(connection, &mut self.upstream)?;
            let draft = Snapshot::of(&self.settings, capture.tables(), Lsn::ZERO)?;
            draft.lock_definitions(connection, |connection| {
                self.take_position(connection, capture)
            })?;
        } else {
            self.take_position(connection, capture)?;
        }
        let commit = capture.position().commit();
        let mut snapshot = Snapshot::of(&self.settings, capture.tables(), commit)?;
        if with_rows {
            capture.mark_snapshot(SnapshotState::Running, &mut self.upstream)?;
            self.parking.show(capture.checkpoint());
            tracing::info!("Taking a snapshot at commit {commit}.");
            let captured: Vec<_> = capture
                .tables()
                .map(|(_, source)| &source.table.id)
                .collect();
            for (key, entry) in self.settings.snapshot.unmatched(&captured)? {
                tracing::warn!(
                    "{entry:?} in {key} matches no captured table. It must match the whole of SCHEMA.TABLE."
                );
            }
            snapshot.resume(|slot| capture.progress(slot, SnapshotCause::Start(commit)));
        }
        self.upstream.notify(SnapshotNotice::started())?;
        if self.settings.snapshot.mode.announces_tables() {
            snapshot.announce(with_rows, &mut self.upstream)?;
        }
        // Debezium announces the tables that a snapshot leaves out when streaming begins.
        let others = capture
            .registered()
            .filter(|slot| !snapshot.contains(*slot));
        let others = creations(others, commit);
        if with_rows {
            self.read(
                snapshot,
                connection,
                Some((capture, SnapshotCause::Start(commit))),
            )?;
        }
        if self.settings.snapshot.mode.streams() {
            self.upstream.announce(others)?;
        }
        capture.mark_snapshot(SnapshotState::Completed, &mut self.upstream)?;
        self.upstream.notify(SnapshotNotice::completed())
    }

    /// Reads the tables' definitions, and settles the position from which changes will be replayed.
    fn take_position(&mut self, connection: &mut Connection, capture: &mut Capture) -> Result<()> {
        let (bound, with_rows) = (self.bound(connection)?, self.task.start == Start::Snapshot);
        let is_read = |id: &_| Ok(with_rows && self.settings.snapshot.includes(id)?);
        if let Some(lost) =
            capture.prepare_snapshot(connection, bound, is_read, &mut self.upstream)?
        {
            tracing::warn!(
                "There is a gap after {lost}, where the unfinished snapshot began, so it starts over with the tables that have it. \
                 Rows that it had sent and that were deleted in the gap stay in Kafka."
            );
        }
        Ok(())
    }

    /// Announces the tables again. It reads no row, so it must not pass for a snapshot: the offset
    /// and any gap stay as they are.
    fn recover(&mut self, connection: &mut Connection, capture: &mut Capture) -> Result<()> {
        if self.settings.snapshot.mode == SnapshotMode::Recovery
            && !matches!(self.task.origin, Origin::Stored(_))
        {
            return Err(Error::permanent(
                "snapshot.mode=recovery continues from a stored offset, and there is none",
                "Check name, topic.prefix and offset.storage.topic, or start afresh with another mode.",
            ));
        }
        capture.look_around(connection, &mut self.upstream)?;
        let tables = capture.tables().map(|(slot, source)| (slot, source, None));
        let snapshot = Snapshot::requested(&self.settings, tables, capture.position().commit())?;
        self.upstream.notify(SnapshotNotice::started())?;
        snapshot.announce(false, &mut self.upstream)?;
        self.upstream.notify(SnapshotNotice::completed())
    }

    /// Sends what must go before a snapshot of all tables.
    pub(super) fn catch_up(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
    ) -> Result<()> {
        loop {
            self.poll(connection, capture)?;
            let due = self.take_due_repairs(capture);
            if self.to_repair.is_empty() {
                return Ok(());
            }
            self.to_repair.extend(due);
            let poll_interval = self.settings.capture.poll_interval;
            (self.shutdown).sleep(poll_interval.min(self.held_repairs.patience()))?;
        }
    }

    /// The slots with a gap for which Capture has caught up. The others stay in `to_repair`.
    fn take_due_repairs(&mut self, capture: &Capture) -> Vec<usize> {
        let slots = capture.tables_to_repair();
        let is_new = |slot: &usize| slots.contains(slot) && !self.to_repair.contains(slot);
        for (slot, source) in capture.tables().filter(|(slot, _)| is_new(slot)) {
            tracing::info!(
                "The new snapshot of {} waits for Capture to reach the present.",
                source.table.id
            );
            self.held_repairs.add(slot);
        }
        let due;
        (self.to_repair, due) = (slots.into_iter()).partition(|slot| self.held_repairs.holds(slot));
        due
    }

    /// Snapshots the tables that have a gap. All that their CD tables still held has gone before.
    pub(super) fn repair(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
    ) -> Result<()> {
        let slots = self.take_due_repairs(capture);
        if slots.is_empty() {
            return Ok(());
        }
        tracing::info!(
            "Taking a snapshot of the tables that have a gap or are new ({}). All changes wait meanwhile.",
            slots.len()
        );
        capture.begin_repair(&slots, &mut self.upstream)?;
        self.upstream.send(Event::Store)?;
        let affected = || capture.tables().filter(|(slot, _)| slots.contains(slot));
        let mut snapshot = Snapshot::of(&self.settings, affected(), capture.position().commit())?;
        for (_, source) in affected().filter(|(slot, _)| !snapshot.contains(*slot)) {
            tracing::warn!(
                "{} gets no snapshot, because snapshot.include.collection.list leaves it out.",
                source.table.id
            );
        }
        snapshot.resume(|slot| capture.progress(slot, SnapshotCause::Gap));
        self.upstream.notify(SnapshotNotice::started())?;
        self.read(snapshot, connection, Some((capture, SnapshotCause::Gap)))?;
        capture.mark_repaired(&slots, &mut self.upstream)?;
        self.upstream.notify(SnapshotNotice::completed())?;
        self.upstream.send(Event::Store)
    }

    /// Reads these slots while streaming waits, each with a SELECT of its own if it has one. No
    /// progress is stored.
    pub(super) fn blocking_snapshot(
        &mut self,
        connection: &mut Connection,
        capture: &Capture,
        requests: &[(usize, Option<String>)],
    ) -> Result<()> {
        let tables = capture.tables().filter_map(|(slot, source)| {
            let (_, statement) = requests.iter().find(|(requested, _)| *requested == slot)?;
            Some((slot, source, statement.as_deref()))
        });
        let mut snapshot =
            Snapshot::requested(&self.settings, tables, capture.position().commit())?;
        snapshot.intent = self.signals.last_intent;
        self.upstream.notify(SnapshotNotice::started())?;
        snapshot.announce(true, &mut self.upstream)?;
        self.read(snapshot, connection, None)?;
        self.upstream.notify(SnapshotNotice::completed())
    }

    fn read(
        &mut self,
        snapshot: Snapshot,
        connection: &mut Connection,
        keeper: Option<(&mut Capture, SnapshotCause)>,
    ) -> Result<()> {
        let mut host = Connector {
            upstream: &mut self.upstream,
            retry: &mut self.retry,
            keeper,
        };
        let outcome = snapshot.read(connection, &self.shutdown, &mut host);
        if let Err(error) = &outcome
            && error.is_permanent()
        {
            // A column that is dropped under a snapshot makes it fail as if for good.
            if let Some((capture, _)) = host.keeper
                && capture.finds_a_table_altered(connection, host.upstream)?
            {
                return Err(Error::transient(
                    format!("a table was altered during the snapshot: {}", error.cause()),
                    "Nothing needs doing: the snapshot goes on with the new definition.",
                ));
            }
            self.upstream.notify(SnapshotNotice::aborted())?;
        }
        outcome
    }
}

/// The reading thread, as a snapshot sees it.
struct Connector<'a> {
    upstream: &'a mut Upstream,
    retry: &'a mut Retry,
    /// Where progress is kept, and under what cause.
    keeper: Option<(&'a mut Capture, SnapshotCause)>,
}

impl Host for Connector<'_> {
    fn deliver(
        &mut self,
        slot: usize,
        rows: &mut ChangeBatch,
        progress: TableProgress,
    ) -> Result<()> {
        match &mut self.keeper {
            Some((capture, cause)) => {
                capture.advance_snapshot(slot, rows, (*cause, progress), self.upstream)
            }
            None => self.upstream.deliver(rows, None),
        }
    }

    fn store(&mut self) -> Result<()> {
        match self.keeper {
            Some(_) => self.upstream.send(Event::Store),
            None => Ok(()),
        }
    }

    fn notify(&mut self, notice: SnapshotNotice) -> Result<()> {
        self.upstream.notify(notice)
    }

    fn wait_after(&mut self, error: Error) -> Result<()> {
        self.retry.wait_after(error)
    }

    fn recovered(&mut self) {
        self.retry.succeeded();
    }
}

pub(super) fn creations(
    slots: impl Iterator<Item = usize>,
    commit: Lsn,
) -> Vec<(usize, SchemaChange)> {
    let change = SchemaChange {
        kind: SchemaChangeKind::Create,
        commit,
        snapshot: None,
        time_ns: now_ns(),
    };
    slots.map(|slot| (slot, change)).collect()
}
