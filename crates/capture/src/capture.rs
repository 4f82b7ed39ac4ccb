//! One poll after another: follow the catalog, check for gaps, read up to the bound.

use std::collections::BTreeMap;
use std::sync::Arc;

use db2stream_config::ConnectorSettings;
use db2stream_db2::replication::{Bound, Control};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{
    ChangeBatch, ChangeSink, Checkpoint, Lsn, Offset, Position, Result, SchemaChange,
    SnapshotCause, SnapshotState, TableId, TableMemories, now_ns,
};

use crate::commit_times::TimeSource;
use crate::gap::Gap;
use crate::guard::Guard;
use crate::idle::Chores;
use crate::parking::Lane;
use crate::roster::{Entry, Roster};
use crate::watch::{OnGap, Stranger};
use crate::window::Window;

/// Reads the changes of the captured tables.
pub struct Capture {
    pub(crate) control: Control,
    max_batch_size: usize,
    pub(crate) roster: Roster,
    pub(crate) guard: Guard,
    stranger: Stranger,
    time_source: TimeSource,
    batch: ChangeBatch,
    /// Whether the last poll went to its end, and no snapshot has been prepared since.
    has_polled: bool,
    pub(crate) chores: Chores,
}

impl Capture {
    /// Continues from a stored checkpoint.
    pub fn resume(settings: &ConnectorSettings, on_gap: OnGap, checkpoint: Checkpoint) -> Self {
        Self {
            control: Control::new(&settings.capture.control_schema)
                .with_views(settings.tables.includes_views),
            max_batch_size: settings.capture.max_batch_size,
            roster: Roster::new(settings),
            stranger: if checkpoint.tables.is_empty() {
                Stranger::Inherited
            } else {
                Stranger::Newcomer
            },
            guard: Guard::new(checkpoint, on_gap),
            time_source: TimeSource::default(),
            batch: ChangeBatch::default(),
            has_polled: false,
            chores: Chores::default(),
        }
    }

    /// Starts without a past: whatever has been pruned so far is not owed.
    pub fn begin(settings: &ConnectorSettings, on_gap: OnGap, position: Position) -> Self {
        let mut capture = Self::resume(settings, on_gap, Offset::at(position).into());
        capture.stranger = Stranger::Baseline;
        capture.guard.watch.begins_at_head = position.commit() == Lsn::ZERO;
        capture
    }

    pub fn set_on_gap(&mut self, on_gap: OnGap) {
        self.guard.watch.on_gap = on_gap;
    }

    /// The position of the last checkpoint that was handed on.
    pub fn position(&self) -> Position {
        self.guard.checkpoint.offset.position
    }

    /// How many tables have been found to have a gap since the last call.
    pub fn take_gaps_found(&mut self) -> usize {
        std::mem::take(&mut self.guard.watch.gaps_found)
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

    /// Whether Capture is recording the table's changes in a CD table.
    pub fn is_capturing(&self, slot: usize) -> bool {
        let entry = self.roster.entries.get(slot);
        entry.is_some_and(|entry| entry.is_capturing() && entry.stream.is_some())
    }

    /// The slots of the tables that have a gap and are being captured, so that a snapshot heals them.
    pub fn tables_to_repair(&self) -> Vec<usize> {
        let memories = &self.guard.watch.memories;
        let is_due = |entry: &Entry| {
            memories.get(&entry.source.table.id).is_some_and(|memory| {
                let is_owed = matches!(memory.snapshot, Some((SnapshotCause::Gap, _)));
                // Quarantine can have kept a table out of a snapshot that has no registration at all.
                let has_no_changes = memory.change_table_created.is_none();
                (memory.has_gap || is_owed) && entry.is_capturing() || is_owed && has_no_changes
            })
        };
        self.slots(is_due).collect()
    }

    fn slots(&self, is_wanted: impl Fn(&Entry) -> bool) -> impl Iterator<Item = usize> {
        (0..self.roster.entries.len()).filter(move |&slot| is_wanted(&self.roster.entries[slot]))
    }

    /// What there is to remember of the tables once all that has been lost by now is taken as known.
    /// A snapshot that was owed stays so.
    pub fn accept_gaps(
        mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl ChangeSink,
    ) -> Result<Arc<TableMemories>> {
        self.look_past_faulty_tables(connection, outlet)?;
        let position = self.position();
        let (roster, watch, evidence) = (&self.roster, &mut self.guard.watch, &self.guard.evidence);
        if self.stranger != Stranger::Newcomer {
            watch.notice_changes(roster, evidence, Stranger::Baseline, position);
        }
        // One loss can hide another behind it.
        for _ in 0..2 {
            for (id, gap) in
                watch.check(connection, roster, evidence, (position, bound), |_| true)?
            {
                let is_owed = watch
                    .memories
                    .get(&id)
                    .is_some_and(|memory| matches!(memory.snapshot, Some((SnapshotCause::Gap, _))));
                roster
                    .entry(&id)
                    .inspect(|entry| watch.accept(entry, evidence, &gap));
                watch.update(&id, |memory| {
                    memory.snapshot = is_owed.then(|| (SnapshotCause::Gap, Arc::default()))
                });
            }
        }
        let mut memories = self.guard.watch.memories;
        Arc::make_mut(&mut memories)
            .retain(|id, _| self.roster.entry(id).is_some() || self.roster.held.contains(id));
        Ok(memories)
    }

    /// Defines the tables to the outlet, and gets ready for a snapshot of those that `is_read`
    /// names. If one of them has a gap, rows sent so far may be out of date, and the position is
    /// returned. The snapshot does nothing for the gaps of the others.
    pub fn prepare_snapshot(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        is_read: impl Fn(&TableId) -> Result<bool>,
        outlet: &mut impl ChangeSink,
    ) -> Result<Option<Position>> {
        self.look_around(connection, outlet)?;
        let position = self.position();
        let (
            roster,
            Guard {
                watch,
                evidence,
                checkpoint,
                reader,
                ..
            },
        ) = (&self.roster, &mut self.guard);
        let stranger = if self.stranger == Stranger::Inherited {
            Stranger::Inherited
        } else {
            Stranger::Baseline
        };
        watch.notice_changes(roster, evidence, stranger, position);
        self.stranger = Stranger::Newcomer;
        let mut read = BTreeMap::new();
        for entry in &roster.entries {
            if is_read(&entry.source.table.id)? {
                read.insert(&entry.source.table.id, entry);
            }
        }
        if bound.commit < position.commit() {
            if read.len() < roster.entries.len() || watch.has_parked_tables() {
                watch.settle_restore(roster, position, bound)?;
            }
            checkpoint.offset.position = Position::AfterCommit(bound.commit);
            read.values()
                .for_each(|entry| watch.accept(entry, evidence, &Gap::Unrepaired));
            return Ok(Some(position));
        }
        // After a poll, no change from before a gap is left to be replayed over the snapshot.
        if std::mem::take(&mut self.has_polled) {
            read.values()
                .for_each(|entry| watch.start_afresh(entry, evidence));
        }
        let read_again = |connection: &mut Connection| reader.read(connection, &self.control);
        let gaps = watch.find_gaps(
            connection,
            (roster, evidence),
            (position, bound),
            |_| true,
            read_again,
        )?;
        let (healed, others): (Vec<_>, Vec<_>) = gaps
            .into_iter()
            .partition(|(id, gap)| read.contains_key(id) && gap.leaves_the_rest_whole());
        watch.settle(&others, position, bound)?;
        for (id, gap) in &healed {
            tracing::info!("Gap in {id} after {position}: {gap}.");
            roster
                .entry(id)
                .inspect(|entry| watch.accept(entry, evidence, gap));
        }
        Ok((!healed.is_empty()).then_some(position))
    }

    /// Hands on a checkpoint at the same position that tells how far the snapshot has come.
    pub fn mark_snapshot(
        &mut self,
        state: SnapshotState,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        if self.guard.checkpoint.offset.snapshot != Some(SnapshotState::Running) {
            self.guard.watch.forget_progress();
        }
        let offset = Offset {
            snapshot: Some(state),
            ..Offset::at(self.position())
        };
        self.guard
            .hand_on(&mut ChangeBatch::default(), offset, outlet)
    }

    /// Hands on every change up to `bound`, which the caller has read just before.
    pub fn poll(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        if std::mem::take(&mut self.has_polled)
            && self.position() == Position::AfterCommit(bound.commit)
            && self.stays_idle(connection, bound, outlet)?
        {
            self.has_polled = true;
            return Ok(());
        }
        loop {
            self.guard.gather_evidence(connection, &self.control)?;
            let known = Arc::clone(&self.guard.evidence);
            let Err(error) = self.poll_once(connection, bound, outlet) else {
                self.chores.note_full_poll(known);
                break;
            };
            // A table that is altered or dropped under a statement makes it fail as if for good.
            if !error.is_permanent() || self.guard.has_stopped {
                return Err(error);
            }
            match self.guard.gather_evidence(connection, &self.control) {
                Ok(()) if !self.guard.evidence.has_shape_of(&known) => {}
                // An error that does last comes again in the retry.
                Err(passing) if !passing.is_permanent() => return Err(passing),
                _ => return Err(error),
            }
        }
        self.has_polled = true;
        Ok(())
    }

    fn poll_once(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        self.roster
            .refresh(connection, &self.guard.evidence, outlet)?;
        let position = self.position();
        if bound.commit < position.commit() {
            (self.guard).judge(|watch, _| watch.settle_restore(&self.roster, position, bound))?;
            let offset = Offset::at(Position::AfterCommit(bound.commit));
            self.guard
                .hand_on(&mut ChangeBatch::default(), offset, outlet)?;
        }
        let position = self.position();
        (self.guard)
            .judge(|watch, evidence| watch.let_go(&self.roster, evidence, (position, bound)))?;
        self.announce_changes(outlet)?;
        let is_sweep = self.chores.is_sweep_due();
        self.guard.check(
            connection,
            &self.control,
            &self.roster,
            bound,
            |_| is_sweep,
            outlet,
        )?;
        if is_sweep {
            self.chores.note_sweep();
        }
        self.read_window(connection, Lane::Main, bound, outlet)?;
        // The others are at the bound now, so a parked table that gets there has caught up.
        while let Some(lane) = self.next_replay() {
            self.read_window(connection, lane, bound, outlet)?;
        }
        Ok(())
    }

    fn read_window(
        &mut self,
        connection: &mut Connection,
        lane: Lane,
        bound: Bound,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        let window = Window {
            lane,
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

    /// Looks around, and says whether the definition of a table that was known has changed.
    pub fn finds_a_table_altered(
        &mut self,
        connection: &mut Connection,
        outlet: &mut impl ChangeSink,
    ) -> Result<bool> {
        let entries = self.roster.entries.iter();
        let known: Vec<u64> = entries.map(|entry| entry.definition).collect();
        self.look_around(connection, outlet)?;
        let mut pairs = self.roster.entries.iter().zip(known);
        Ok(pairs.any(|(entry, known)| entry.definition != known))
    }

    /// Brings [`Self::tables`] up to date with the catalog, and defines them to the outlet.
    pub fn look_around(
        &mut self,
        connection: &mut Connection,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        self.guard.gather_evidence(connection, &self.control)?;
        self.roster
            .refresh(connection, &self.guard.evidence, outlet)
    }

    fn announce_changes(&mut self, outlet: &mut impl ChangeSink) -> Result<()> {
        let stranger = std::mem::replace(&mut self.stranger, Stranger::Newcomer);
        if stranger == Stranger::Inherited {
            tracing::info!(
                "Nothing is remembered of the tables, so their existing rows are taken as sent."
            );
        }
        let (
            position,
            Guard {
                watch, evidence, ..
            },
        ) = (self.position(), &mut self.guard);
        let changes = watch.notice_changes(&self.roster, evidence, stranger, position);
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
