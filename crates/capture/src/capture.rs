//! One poll after another: follow the catalog, check for gaps, read up to the bound.

use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_config::{CaptureSettings, TableFilter};
use db2stream_db2::replication::{Bound, Control};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{
    ChangeBatch, Checkpoint, FaultKind, Offset, Outlet, Position, Result, SchemaChange,
    SnapshotState, TableMemories, now_ns,
};

use crate::commit_times::TimeSource;
use crate::guard::Guard;
use crate::roster::{Entry, Roster};
use crate::watch::{OnGap, Stranger};
use crate::window::Window;

/// How often the register is read while the bound stands still.
const REGISTER_INTERVAL: Duration = Duration::from_secs(5);
/// How often quiet CD tables are looked at. A clean-up that is seen while a table is quiet is
/// harmless; seen only after its next change, it could not be told from a gap.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Reads the changes of the captured tables.
pub struct Capture {
    control: Control,
    max_batch_size: usize,
    roster: Roster,
    guard: Guard,
    stranger: Stranger,
    time_source: TimeSource,
    batch: ChangeBatch,
    last_poll: Option<Instant>,
    last_sweep: Option<Instant>,
}

impl Capture {
    /// Continues from a stored checkpoint.
    pub fn resume(
        settings: &CaptureSettings,
        filter: &TableFilter,
        on_gap: OnGap,
        checkpoint: Checkpoint,
    ) -> Self {
        Self {
            control: Control::new(&settings.control_schema),
            max_batch_size: settings.max_batch_size,
            roster: Roster::new(filter.clone()),
            stranger: if checkpoint.tables.is_empty() {
                Stranger::Inherited
            } else {
                Stranger::Newcomer
            },
            guard: Guard::new(checkpoint, on_gap),
            time_source: TimeSource::default(),
            batch: ChangeBatch::default(),
            last_poll: None,
            last_sweep: None,
        }
    }

    /// Starts without a past: whatever has been pruned so far is not owed.
    pub fn begin(
        settings: &CaptureSettings,
        filter: &TableFilter,
        on_gap: OnGap,
        position: Position,
    ) -> Self {
        Self {
            stranger: Stranger::Baseline,
            ..Self::resume(settings, filter, on_gap, Offset::at(position).into())
        }
    }

    pub fn set_on_gap(&mut self, on_gap: OnGap) {
        self.guard.watch.on_gap = on_gap;
    }

    /// The position of the last checkpoint that was handed on.
    pub fn position(&self) -> Position {
        self.guard.checkpoint.offset.position
    }

    /// The captured tables by slot, as of the last poll or inspection.
    pub fn tables(&self) -> impl Iterator<Item = (usize, &SourceTable)> {
        self.roster
            .entries
            .iter()
            .map(|entry| &entry.source)
            .enumerate()
    }

    /// The slots of the tables that have a registration.
    pub fn registered(&self) -> impl Iterator<Item = usize> {
        self.slots(|entry| entry.registration.is_some())
    }

    /// The slots of the tables that have a gap and are being captured, so that a snapshot heals them.
    pub fn tables_to_repair(&self) -> Vec<usize> {
        let memories = &self.guard.watch.memories;
        let has_gap = |entry: &Entry| {
            memories
                .get(&entry.source.table.id)
                .is_some_and(|memory| memory.has_gap)
        };
        self.slots(move |entry| has_gap(entry) && entry.is_capturing())
            .collect()
    }

    fn slots(&self, is_wanted: impl Fn(&Entry) -> bool) -> impl Iterator<Item = usize> {
        (0..self.roster.entries.len()).filter(move |&slot| is_wanted(&self.roster.entries[slot]))
    }

    /// What there is to remember of the tables, if their past is of no concern.
    pub fn survey(
        mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl Outlet,
    ) -> Result<Arc<TableMemories>> {
        self.look_around(connection, outlet)?;
        let position = self.position();
        let (
            roster,
            Guard {
                watch, evidence, ..
            },
        ) = (&self.roster, &mut self.guard);
        watch.notice_changes(roster, evidence, Stranger::Baseline);
        for (id, gap) in watch.check(connection, roster, evidence, (position, bound), |_| true)? {
            watch.accept(&id, &gap);
        }
        Ok(self.guard.watch.memories)
    }

    /// Gets ready for a snapshot of all tables, and defines them to the outlet. If there is a gap
    /// past the position, that moves to the bound, and the old one is returned.
    pub fn prepare_snapshot(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl Outlet,
    ) -> Result<Option<Position>> {
        self.look_around(connection, outlet)?;
        let position = self.position();
        let (
            roster,
            Guard {
                watch,
                evidence,
                checkpoint,
                ..
            },
        ) = (&self.roster, &mut self.guard);
        let stranger = if self.stranger == Stranger::Inherited {
            Stranger::Inherited
        } else {
            Stranger::Baseline
        };
        watch.notice_changes(roster, evidence, stranger);
        let has_gap = bound.commit < position.commit()
            || !watch
                .check(connection, roster, evidence, (position, bound), |_| true)?
                .is_empty();
        if has_gap {
            checkpoint.offset = Offset::at(Position::AfterCommit(bound.commit));
        }
        roster
            .entries
            .iter()
            .for_each(|entry| watch.start_afresh(entry, evidence));
        self.stranger = Stranger::Newcomer;
        Ok(has_gap.then_some(position))
    }

    /// Hands on a checkpoint at the same position that tells how far the snapshot has come.
    pub fn mark_snapshot(&mut self, state: SnapshotState, outlet: &mut impl Outlet) -> Result<()> {
        let offset = Offset {
            snapshot: Some(state),
            ..Offset::at(self.position())
        };
        self.guard
            .hand_on(&mut ChangeBatch::default(), offset, outlet)
    }

    /// Hands on a checkpoint that declares these tables whole. Their snapshot must have begun after
    /// the last poll, and have been handed on.
    pub fn mark_repaired(&mut self, slots: &[usize], outlet: &mut impl Outlet) -> Result<()> {
        for entry in slots
            .iter()
            .filter_map(|&slot| self.roster.entries.get(slot))
        {
            self.guard.watch.start_afresh(entry, &self.guard.evidence);
        }
        let offset = self.guard.checkpoint.offset.clone();
        self.guard
            .hand_on(&mut ChangeBatch::default(), offset, outlet)
    }

    /// Hands on every change up to `bound`, which the caller has read just before.
    pub fn poll(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        if self.position() == Position::AfterCommit(bound.commit)
            && !is_over(self.last_poll, REGISTER_INTERVAL)
        {
            return Ok(());
        }
        self.last_poll = None;
        while let Err(fault) = self.poll_once(connection, bound, outlet) {
            // A table that is altered or dropped under a statement makes it fail as if for good.
            let may_be_stale = fault.kind() == FaultKind::Permanent && !self.guard.has_stopped;
            if !(may_be_stale && self.has_catalog_moved(connection)) {
                return Err(fault);
            }
        }
        self.last_poll = Some(Instant::now());
        Ok(())
    }

    fn poll_once(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        self.look_around(connection, outlet)?;
        let position = self.position();
        if bound.commit < position.commit() {
            self.guard
                .watch
                .settle_restore(&self.roster, position, bound)?;
            let offset = Offset::at(Position::AfterCommit(bound.commit));
            self.guard
                .hand_on(&mut ChangeBatch::default(), offset, outlet)?;
        }
        self.announce_changes(outlet)?;
        let is_sweep = is_over(self.last_sweep, SWEEP_INTERVAL);
        self.guard
            .check(connection, &self.roster, bound, |_| is_sweep, outlet)?;
        if is_sweep {
            self.last_sweep = Some(Instant::now());
        }
        let window = Window {
            control: &self.control,
            roster: &self.roster,
            guard: &mut self.guard,
            batch: &mut self.batch,
            bound,
            max_batch_size: self.max_batch_size,
        };
        for (slot, last_row) in window.read(connection, &mut self.time_source, outlet)? {
            self.roster.entries[slot].note_read_to_end(last_row);
        }
        Ok(())
    }

    fn look_around(&mut self, connection: &mut Connection, outlet: &mut impl Outlet) -> Result<()> {
        self.guard.gather_evidence(connection, &self.control)?;
        self.roster
            .refresh(connection, &self.guard.evidence, outlet)
    }

    fn has_catalog_moved(&mut self, connection: &mut Connection) -> bool {
        self.guard
            .gather_evidence(connection, &self.control)
            .is_ok()
            && self.roster.is_behind(&self.guard.evidence)
    }

    fn announce_changes(&mut self, outlet: &mut impl Outlet) -> Result<()> {
        let stranger = std::mem::replace(&mut self.stranger, Stranger::Newcomer);
        let changes = self
            .guard
            .watch
            .notice_changes(&self.roster, &self.guard.evidence, stranger);
        if changes.is_empty() {
            return Ok(());
        }
        let change = |kind| SchemaChange {
            kind,
            commit: self.position().commit(),
            snapshot: None,
            time_ns: now_ns(),
        };
        outlet.announce(
            changes
                .into_iter()
                .map(|(slot, kind)| (slot, change(kind)))
                .collect(),
        )
    }
}

fn is_over(since: Option<Instant>, interval: Duration) -> bool {
    since.is_none_or(|since| since.elapsed() >= interval)
}
