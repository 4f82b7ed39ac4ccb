//! Reads one window of the log after another, a batch at a time.

use std::collections::{BTreeSet, HashSet};

use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, ChangeTable};
use db2stream_model::{ChangeBatch, Lsn, Position, Result};
use db2stream_state::Checkpoint;

use super::assembly::{Assembly, LastChange};
use super::holdback::Holdback;
use super::merge::Merge;
use super::pairing::Pairing;
use super::unions::Unions;
use crate::catalog::{CapturedTable, CapturedTables};
use crate::gaps::NewestCommits;

/// Changes, and the position that the window's tables have after them.
pub struct Batch {
    pub changes: ChangeBatch,
    /// The slots in which a row has left its key without a delete, since another row holds that.
    pub kept_keys: BTreeSet<usize>,
    /// The deletes that those rows would have had.
    pub omitted_deletes: ChangeBatch,
    /// The slots with an update whose CD row does not tell the old key.
    pub hidden_keys: BTreeSet<usize>,
    /// In a window's first batch, the slots whose CD tables are paged.
    pub paged: Option<Vec<usize>>,
    pub position: Position,
    /// The INTENTSEQ of the last change of the position's commit, and how many CD rows made it up.
    pub last_change: Option<(Lsn, u8)>,
}

pub enum Step {
    /// The caller must check these slots for gaps, with control tables that it reads now, and close
    /// the window if that fails. Some CD tables have given their answer already.
    CheckGaps(BTreeSet<usize>, NewestCommits),
    Send(Box<Batch>),
    Done,
}

pub struct ChangeReader {
    max_batch_size: usize,
    assembly: Assembly,
    pairing: Pairing,
    unions: Unions,
    /// Is filled next.
    batch: ChangeBatch,
    window: Option<Window>,
}

struct Window {
    bound: Bound,
    merge: Merge,
    held: Holdback<Batch>,
    /// Where the last batch was cut. `None` after the last.
    position: Option<Position>,
    /// The tables in which a look has found nothing, until their check.
    quiet: (BTreeSet<usize>, NewestCommits),
    paged: Option<Vec<usize>>,
    /// The slots that have been paged since the last check.
    queried: Vec<usize>,
    /// The slots that have had a change in a batch.
    batched: HashSet<usize>,
    /// A batch that waits until all before it are sent, and the slots that were paged for it.
    deferred: Option<(Batch, Vec<usize>)>,
}

impl Window {
    fn hold(&mut self, batch: Batch, queried: Vec<usize>) {
        self.batched
            .extend(batch.changes.newest_commits().into_keys());
        self.queried.extend(queried);
        let is_last = batch.position == Position::AfterCommit(self.bound.commit);
        self.held.push(batch, is_last);
    }

    fn due_check(&mut self) -> Option<Step> {
        if !self.held.is_check_due() {
            return None;
        }
        self.held.note_check();
        let next = (BTreeSet::new(), self.quiet.1.without_answers());
        let (mut slots, newest) = std::mem::replace(&mut self.quiet, next);
        let mut queried = std::mem::take(&mut self.queried);
        queried.sort_unstable();
        queried.dedup();
        let newest = newest.without(&queried);
        slots.extend(queried);
        (!slots.is_empty()).then_some(Step::CheckGaps(slots, newest))
    }
}

impl ChangeReader {
    pub fn new(settings: &ConnectorSettings) -> Self {
        Self {
            max_batch_size: settings.capture.max_batch_size,
            assembly: Assembly::new(settings),
            pairing: Pairing::default(),
            unions: Unions::default(),
            batch: ChangeBatch::default(),
            window: None,
        }
    }

    /// The bound of the window that is open.
    pub fn bound(&self) -> Option<Bound> {
        self.window.as_ref().map(|window| window.bound)
    }

    /// Takes the bound of every poll, which shows when Db2's offset from UTC changes.
    pub fn note_bound(&mut self, bound: Bound) {
        self.assembly.times.note_bound(bound);
    }

    /// Whether every change so far has had the time of its commit, and not a later one.
    pub fn knows_commit_times(&self) -> bool {
        self.assembly.times.are_complete()
    }

    /// Forgets all that has been read and not returned. That is due after any error.
    pub fn close(&mut self) {
        self.window = None;
    }

    /// Gives a batch's memory back.
    pub fn recycle(&mut self, batch: ChangeBatch) {
        self.batch = batch;
    }

    /// Opens a window on the tables for which `position_of` gives their own position, which may be before
    /// `start`. Returns the slots that have changes between the two, and are left out for that.
    /// `tables` must not be refreshed while it is open.
    pub fn open(
        &mut self,
        connection: &mut Connection,
        tables: &CapturedTables,
        position_of: impl Fn(&CapturedTable) -> Option<Position>,
        (start, bound): (Position, Bound),
    ) -> Result<Vec<usize>> {
        let end = Position::AfterCommit(bound.commit);
        let readable = tables.entries().iter().filter(|entry| entry.is_readable);
        let wanted = readable.filter_map(|it| Some((it, position_of(it).filter(|at| *at < end)?)));
        let wanted = Vec::from_iter(wanted);
        let mut newest = look(connection, tables, &wanted, (start, bound))?;
        let has_none_after = |newest: &NewestCommits, slot, own: Position, up_to| {
            (newest.get(slot, up_to)).map(|newest| newest.is_none_or(|it| !own.precedes(it)))
        };
        let (mut quiet, others): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|(entry, own)| {
            has_none_after(&newest, entry.slot, *own, bound.commit) == Some(true)
        });
        let (mut busy, mut late) = (Vec::new(), Vec::new());
        let trailing = others.iter().filter(|(_, own)| *own < start);
        let asked = trailing.filter_map(|(it, _)| Some((it.slot, plain(it)?, start.commit())));
        newest.fetch(connection, asked, bound)?;
        for (entry, own) in others {
            if own < start && !entry.parts.is_empty() {
                if let Some(table) = plain(entry) {
                    newest.fetch_one(connection, (entry.slot, table, start.commit()), bound)?;
                }
                if has_none_after(&newest, entry.slot, own, start.commit()) != Some(true) {
                    late.push(entry.slot);
                    continue;
                }
                quiet.push((entry, own));
            }
            busy.extend((start < end && !entry.parts.is_empty()).then_some(entry));
        }
        let parts = busy
            .iter()
            .flat_map(|it| it.parts.iter().map(|part| (it.slot, part.clone())));
        self.assembly.begin(start, bound);
        self.window = Some(Window {
            bound,
            merge: Merge::open(
                connection,
                parts.collect(),
                start,
                bound,
                self.max_batch_size,
                (&mut self.unions, tables),
            )?,
            held: Holdback::new(tables.control.registrations.len()),
            position: Some(start),
            quiet: (quiet.iter().map(|(entry, _)| entry.slot).collect(), newest),
            paged: Some(busy.iter().map(|entry| entry.slot).collect()),
            queried: Vec::new(),
            batched: HashSet::new(),
            deferred: None,
        });
        Ok(late)
    }

    pub fn next_step(
        &mut self,
        connection: &mut Connection,
        tables: &CapturedTables,
        checkpoint: &Checkpoint,
    ) -> Result<Step> {
        while let Some(window) = &mut self.window {
            if let Some(check) = window.due_check() {
                return Ok(check);
            }
            if let Some(batch) = window.held.release() {
                window.merge.unsent.start += 1;
                return Ok(Step::Send(Box::new(batch)));
            }
            if let Some((batch, queried)) = window.deferred.take() {
                window.hold(batch, queried);
                continue;
            }
            let Some(last_cut) = window.position else {
                self.assembly.report(tables);
                self.close();
                break;
            };
            self.batch.clear();
            let end = Position::AfterCommit(window.bound.commit);
            let (position, last) = loop {
                let last =
                    (self.pairing).next(connection, &mut window.merge, |connection, paired| {
                        (self.assembly).add(connection, tables, paired, &mut self.batch)
                    })?;
                let Some((change, next)) = last.zip(window.merge.next_commit()) else {
                    break (end, last);
                };
                let is_full = self.batch.is_full(self.max_batch_size);
                if let Some(position) = cut_after(last_cut, change, next, is_full) {
                    break (position, last);
                }
            };
            window.position = Some(position).filter(|_| position != end);
            let last = last.filter(|last| last.commit == position.commit());
            let batch = Batch {
                changes: std::mem::take(&mut self.batch),
                kept_keys: std::mem::take(&mut self.assembly.kept_keys),
                omitted_deletes: std::mem::take(&mut self.assembly.omitted_deletes),
                hidden_keys: std::mem::take(&mut self.assembly.hidden_keys),
                paged: window.paged.take(),
                position,
                last_change: last.map(|last| (last.intent, last.cd_rows)),
            };
            window.merge.unsent.end += 1;
            let queried = window.merge.take_queried();
            let awaits_first_row = |slot: &usize| {
                window.batched.contains(slot) && !has_sent_row(*slot, tables, checkpoint)
            };
            if queried.iter().any(awaits_first_row) {
                window.held.hurry();
                window.deferred = Some((batch, queried));
            } else {
                window.hold(batch, queried);
            }
        }
        Ok(Step::Done)
    }
}

/// Asks the CD tables for their newest commit in the window. One that CD_NEW_SYNCHPOINT has read anyway
/// is asked about the time before, if at all: it stays in its statement, so that Db2 compiles that once.
fn look(
    connection: &mut Connection,
    tables: &CapturedTables,
    wanted: &[(&CapturedTable, Position)],
    (start, bound): (Position, Bound),
) -> Result<NewestCommits> {
    let questions = Vec::from_iter(wanted.iter().filter_map(|&(entry, own)| {
        let has_changes = (tables.hint(entry.id())).is_some_and(|it| start.precedes(it));
        let up_to = if has_changes {
            start.commit()
        } else {
            bound.commit
        };
        Some((
            (entry.slot, plain(entry)?, up_to),
            !has_changes || own < start,
        ))
    }));
    let plain_ones = wanted.iter().filter(|it| plain(it.0).is_some());
    let with_table = plain_ones.filter_map(|(it, _)| Some((it.slot, it.parts.first()?.clone())));
    let mut newest = NewestCommits::among(with_table.collect());
    for lot in questions.chunks(ChangeTable::MOST_AT_ONCE) {
        if lot.iter().any(|(_, is_needed)| *is_needed) {
            newest.fetch(connection, lot.iter().map(|it| it.0), bound)?;
        }
    }
    Ok(newest)
}

/// The CD table, unless it is a view's.
fn plain(entry: &CapturedTable) -> Option<&ChangeTable> {
    (entry.registration.as_ref().filter(|it| !it.is_view())).and(entry.change_table())
}

/// The position after `last`, if the batch is to end there. After a cut inside a commit the next
/// comes at that commit's end, since a sink may be waiting to make it visible whole.
#[inline]
fn cut_after(last_cut: Position, last: LastChange, next: u128, is_full: bool) -> Option<Position> {
    let LastChange { commit, intent, .. } = last;
    if next == commit.value() {
        return is_full.then_some(Position::AfterChange { commit, intent });
    }
    let was_cut_inside = matches!(last_cut, Position::AfterChange { .. });
    (is_full || was_cut_inside).then_some(Position::AfterCommit(commit))
}

/// Rows that are deleted from a CD table show only once one of its rows has been sent, and one that
/// may have been pruned proves nothing. So a table's first rows are sent before a later page is checked.
fn has_sent_row(slot: usize, tables: &CapturedTables, checkpoint: &Checkpoint) -> bool {
    let id = tables.entries()[slot].id();
    (checkpoint.tables.get(id)).and_then(|record| record.last_row) > tables.control.floor(id)
}
