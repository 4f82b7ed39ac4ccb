//! One poll: the bound, the check before, the merge, and the check before each checkpoint.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use db2stream_config::{CaptureSettings, TableFilter};
use db2stream_db2::replication::{Bound, Control};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{
    ChangeBatch, Checkpoint, Lsn, Offset, Outlet, Position, Result, SchemaChange, SnapshotState,
    now_ns,
};

use crate::assembly::Assembly;
use crate::commit_times::{CommitTimes, TimeSource};
use crate::evidence::{Evidence, EvidenceReader};
use crate::merge::Merge;
use crate::pairing::Pairing;
use crate::roster::Roster;
use crate::watch::{OnGap, Stranger, Watch};

/// How often the register is read while the bound stands still.
const REGISTER_INTERVAL: Duration = Duration::from_secs(5);
/// How often quiet CD tables are looked at. A clean-up that is seen while a table is quiet is
/// harmless; seen only after its next change, it could not be told from a gap.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Reads the changes of the captured tables, poll by poll.
pub struct Capture {
    control: Control,
    max_batch_size: usize,
    roster: Roster,
    guard: Guard,
    time_source: TimeSource,
    batch: ChangeBatch,
    last_poll: Option<Instant>,
    last_sweep: Option<Instant>,
}

/// What stands between changes that were read and the checkpoint that covers them.
struct Guard {
    /// The last checkpoint that was handed on.
    checkpoint: Checkpoint,
    watch: Watch,
    stranger: Stranger,
    reader: EvidenceReader,
    evidence: Evidence,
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
            guard: Guard {
                watch: Watch {
                    memories: checkpoint.tables.clone(),
                    on_gap,
                },
                stranger: if checkpoint.tables.is_empty() {
                    Stranger::Inherited
                } else {
                    Stranger::Newcomer
                },
                checkpoint,
                reader: EvidenceReader::default(),
                evidence: Evidence::default(),
            },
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
        let mut capture = Self::resume(settings, filter, on_gap, Offset::at(position).into());
        capture.guard.stranger = Stranger::Baseline;
        capture
    }

    /// Where capture would continue after a restart.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.guard.checkpoint
    }

    /// The captured tables by slot, as of the last poll or inspection.
    pub fn tables(&self) -> impl Iterator<Item = (usize, &SourceTable)> {
        self.roster
            .entries
            .iter()
            .map(|entry| &entry.source)
            .enumerate()
    }

    /// The slots of tables that have a gap and are being captured again, so a snapshot can heal them.
    pub fn tables_to_repair(&self) -> Vec<usize> {
        let entries = self.roster.entries.iter().enumerate();
        let needs_repair = |id| {
            self.guard
                .watch
                .memories
                .get(id)
                .is_some_and(|memory| memory.has_gap)
        };
        entries
            .filter(|(_, entry)| {
                entry.registration.as_ref().is_some_and(|registration| {
                    registration.is_capturing() && needs_repair(&registration.source)
                })
            })
            .map(|(slot, _)| slot)
            .collect()
    }

    /// Reads the tables' definitions and defines them to the outlet, ahead of a snapshot of all of
    /// them. It returns whether there is a gap, which that snapshot will make up for.
    pub fn inspect(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl Outlet,
    ) -> Result<bool> {
        let guard = &mut self.guard;
        guard.evidence = guard.reader.read(connection, &self.control)?;
        self.roster.refresh(connection, &guard.evidence, outlet)?;
        let stranger = if guard.stranger == Stranger::Inherited {
            Stranger::Inherited
        } else {
            Stranger::Baseline
        };
        guard
            .watch
            .notice_changes(&self.roster, &guard.evidence, stranger);
        let position = guard.checkpoint.offset.position;
        Ok(bound.commit < position.commit()
            || !guard
                .watch
                .check(
                    connection,
                    &self.roster,
                    &guard.evidence,
                    (position, bound),
                    |_| true,
                )?
                .is_empty())
    }

    /// Hands on a checkpoint at the same position that tells how far the snapshot has come.
    pub fn mark_snapshot(&mut self, state: SnapshotState, outlet: &mut impl Outlet) -> Result<()> {
        let offset = Offset {
            snapshot: Some(state),
            ..Offset::at(self.guard.checkpoint.offset.position)
        };
        self.guard.stranger = Stranger::Newcomer;
        self.guard
            .hand_on(&mut ChangeBatch::default(), offset, outlet)
    }

    /// Declares these tables whole as of the last poll or inspection, once a snapshot begun after
    /// that has been handed on. The next checkpoint carries this.
    pub fn mark_repaired(&mut self, slots: impl IntoIterator<Item = usize>) {
        for entry in slots
            .into_iter()
            .filter_map(|slot| self.roster.entries.get(slot))
        {
            self.guard.watch.start_afresh(entry, &self.guard.evidence);
        }
    }

    /// Hands on every change up to `bound`, which the caller has read just before.
    pub fn poll(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let is_older = |instant: Option<Instant>, interval| {
            instant.is_none_or(|instant| instant.elapsed() >= interval)
        };
        let is_caught_up =
            self.guard.checkpoint.offset.position == Position::AfterCommit(bound.commit);
        if is_caught_up && self.guard.is_handed_on() && !is_older(self.last_poll, REGISTER_INTERVAL)
        {
            return Ok(());
        }
        self.batch.clear();
        self.last_poll = None;
        let is_sweep = is_older(self.last_sweep, SWEEP_INTERVAL);
        self.prepare(connection, bound, is_sweep, outlet)?;
        if is_sweep {
            self.last_sweep = Some(Instant::now());
        }
        self.read(connection, bound, outlet)?;
        self.last_poll = Some(Instant::now());
        Ok(())
    }

    /// Follows schema changes and checks for gaps, before anything is read.
    fn prepare(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        is_sweep: bool,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let guard = &mut self.guard;
        guard.evidence = guard.reader.read(connection, &self.control)?;
        self.roster.refresh(connection, &guard.evidence, outlet)?;
        let position = guard.checkpoint.offset.position;
        let is_restored = bound.commit < position.commit();
        if is_restored && guard.watch.on_gap == OnGap::Stop {
            return guard.watch.settle_restore(position, bound);
        }
        let changes = guard
            .watch
            .notice_changes(&self.roster, &guard.evidence, guard.stranger);
        guard.stranger = Stranger::Newcomer;
        if !changes.is_empty() {
            let change = |kind| SchemaChange {
                kind,
                commit: position.commit(),
                snapshot: None,
                time_ns: now_ns(),
            };
            outlet.announce(
                changes
                    .into_iter()
                    .map(|(slot, kind)| (slot, change(kind)))
                    .collect(),
            )?;
        }
        if is_restored {
            guard.watch.settle_restore(position, bound)?;
            return guard.hand_on(
                &mut self.batch,
                Offset::at(Position::AfterCommit(bound.commit)),
                outlet,
            );
        }
        guard.check(connection, &self.roster, bound, |_| is_sweep, outlet)
    }

    fn read(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let Self {
            control,
            roster,
            guard,
            batch,
            ..
        } = self;
        let start = guard.checkpoint.offset.position;
        let end = Position::AfterCommit(bound.commit);
        let streams = roster
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| start != end && !entry.is_quiet(start));
        let tables: Vec<_> = streams
            .filter_map(|(slot, entry)| Some((slot, &entry.stream.as_ref()?.change_table)))
            .collect();
        let mut last_rows: BTreeMap<usize, Option<Lsn>> =
            tables.iter().map(|(slot, _)| (*slot, None)).collect();
        let mut merge = Merge::open(connection, tables, start, bound, self.max_batch_size)?;
        let mut assembly = Assembly::new(
            roster,
            start,
            CommitTimes::new(control, &mut self.time_source, bound),
        );
        let mut pairing = Pairing::default();
        // After a cut inside a commit, the next comes at its end: a sink may wait for whole commits.
        let mut is_inside_commit = matches!(start, Position::AfterChange { .. });
        loop {
            let last = pairing.next(connection, &mut merge, |connection, paired| {
                assembly.add(connection, paired, batch)
            })?;
            let ends_commit =
                last.is_none_or(|last| merge.next_commit() != Some(last.commit.value()));
            let position = match last {
                Some(last) if merge.next_commit().is_some() => {
                    if !(batch.is_full(self.max_batch_size) || ends_commit && is_inside_commit) {
                        continue;
                    }
                    if ends_commit {
                        Position::AfterCommit(last.commit)
                    } else {
                        Position::AfterChange {
                            commit: last.commit,
                            intent: last.intent,
                        }
                    }
                }
                _ => end,
            };
            is_inside_commit = !ends_commit;

            let queried = merge.take_queried();
            if !queried.is_empty() {
                guard.check_again(connection, control, roster, bound, &queried, outlet)?;
            }
            for change in batch.iter() {
                last_rows.insert(change.table, Some(change.commit));
            }
            for (&slot, commit) in &last_rows {
                commit.iter().for_each(|&commit| {
                    guard
                        .watch
                        .note_last_row(&roster.entries[slot].source.table.id, commit)
                });
            }
            let offset = match last.filter(|last| last.commit == position.commit()) {
                Some(last) => Offset {
                    last_change: Some((last.intent, last.cd_rows)),
                    ..Offset::at(position)
                },
                None if position == start => guard.checkpoint.offset.clone(),
                None => Offset::at(position),
            };
            guard.hand_on(batch, offset, outlet)?;
            if position == end {
                break;
            }
        }
        assembly.report();
        for (slot, last_row) in last_rows {
            roster.entries[slot].note_read_to_end(last_row);
        }
        Ok(())
    }
}

impl Guard {
    /// Checks the evidence at hand against the last checkpoint.
    fn check(
        &mut self,
        connection: &mut Connection,
        roster: &Roster,
        bound: Bound,
        is_due: impl Fn(usize) -> bool,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let offset = self.checkpoint.offset.clone();
        let gaps = self.watch.check(
            connection,
            roster,
            &self.evidence,
            (offset.position, bound),
            is_due,
        )?;
        let settled = self.watch.settle(&gaps, offset.position, bound);
        if settled.is_err() {
            self.hand_on(&mut ChangeBatch::default(), offset, outlet)?;
        }
        settled
    }

    /// Pruning can run while pages are read, and the driver can reconnect to another server.
    fn check_again(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        roster: &Roster,
        bound: Bound,
        queried: &[usize],
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        self.evidence = self.reader.read(connection, control)?;
        if control
            .bound(connection)?
            .is_none_or(|now| now.commit < bound.commit)
        {
            return Err(db2stream_model::Fault::environment(
                format!(
                    "Capture's position fell back from {} while changes were read",
                    bound.commit
                ),
                "The rows are read again from the server that answers now.",
            ));
        }
        self.check(
            connection,
            roster,
            bound,
            |slot| queried.binary_search(&slot).is_ok(),
            outlet,
        )
    }

    fn is_handed_on(&self) -> bool {
        std::sync::Arc::ptr_eq(&self.checkpoint.tables, &self.watch.memories)
    }

    fn hand_on(
        &mut self,
        batch: &mut ChangeBatch,
        offset: Offset,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let checkpoint = Checkpoint {
            offset,
            tables: self.watch.memories.clone(),
        };
        if !batch.is_empty() || checkpoint.offset != self.checkpoint.offset || !self.is_handed_on()
        {
            outlet.deliver(batch, Some(checkpoint.clone()))?;
            self.checkpoint = checkpoint;
        }
        Ok(())
    }
}
