//! The changes between the position and one bound, cut into batches with their checkpoints.

use std::collections::BTreeMap;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_model::{ChangeBatch, ChangeSink, Lsn, Offset, Position, Result};

use crate::assembly::{Assembly, Mark};
use crate::commit_times::{CommitTimes, TimeSource};
use crate::guard::Guard;
use crate::holdback::Holdback;
use crate::merge::Merge;
use crate::pairing::Pairing;
use crate::parking::Lane;
use crate::roster::Roster;

/// For each table that was queried, the commit of its last change, if it had any.
pub(crate) type LastRows = BTreeMap<usize, Option<Lsn>>;

pub(crate) struct Window<'a> {
    pub lane: Lane,
    pub control: &'a Control,
    pub roster: &'a Roster,
    pub guard: &'a mut Guard,
    pub batch: &'a mut ChangeBatch,
    pub bound: Bound,
    pub max_batch_size: usize,
}

/// A finished batch, with the position and the last change that it reaches.
struct Cut {
    batch: ChangeBatch,
    position: Position,
    last: Option<Mark>,
}

impl Window<'_> {
    pub(crate) fn read(
        mut self,
        connection: &mut Connection,
        time_source: &mut TimeSource,
        outlet: &mut impl ChangeSink,
    ) -> Result<LastRows> {
        let (roster, bound) = (self.roster, self.bound);
        let (start, end) = (self.position(), Position::AfterCommit(bound.commit));
        let is_in_lane = |slot: usize| match &self.lane {
            Lane::Main => (self
                .guard
                .watch
                .parking(&roster.entries[slot].source.table.id))
            .is_none(),
            Lane::Replay { slots, .. } => slots.binary_search(&slot).is_ok(),
        };
        let tables: Vec<_> = (roster.entries.iter().enumerate())
            .filter(|(slot, entry)| start < end && !entry.is_quiet(start) && is_in_lane(*slot))
            .filter_map(|(slot, entry)| Some((slot, &entry.stream.as_ref()?.change_table)))
            .collect();
        let mut last_rows: LastRows = tables.iter().map(|(slot, _)| (*slot, None)).collect();
        let mut merge = Merge::open(connection, tables, start, bound, self.max_batch_size)?;
        let mut assembly = Assembly::new(
            roster,
            start,
            CommitTimes::new(self.control, time_source, bound),
        );
        let mut pairing = Pairing::default();
        let mut held = Holdback::new(self.guard.evidence.registrations.len());
        let mut position = start;
        self.batch.clear();
        loop {
            let last = pairing.next(connection, &mut merge, |connection, paired| {
                assembly.add(connection, paired, self.batch)
            })?;
            position = match (last, merge.next_commit()) {
                (Some(last), Some(next)) => match self.cut_after(position, last, next) {
                    Some(position) => position,
                    None => continue,
                },
                _ => end,
            };
            let is_urgent = position == end || self.has_first_row();
            let cut = Cut {
                batch: std::mem::take(self.batch),
                position,
                last,
            };
            held.push(cut, is_urgent);
            if held.is_check_due() {
                self.check(connection, &merge.take_queried(), outlet)?;
                held.note_check();
            }
            while let Some(cut) = held.release() {
                self.hand_on(cut, &mut last_rows, outlet)?;
            }
            if position == end {
                assembly.report();
                return Ok(last_rows);
            }
        }
    }

    fn check(
        &mut self,
        connection: &mut Connection,
        queried: &[usize],
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        if queried.is_empty() {
            return Ok(());
        }
        let (control, roster, bound) = (self.control, self.roster, self.bound);
        (self.guard).check_again(connection, control, roster, bound, queried, outlet)
    }

    /// Rows that are deleted from a CD table show only once one of its rows has been handed on, and
    /// one that may have been pruned proves nothing.
    fn has_first_row(&self) -> bool {
        (self.batch.newest_commits().into_keys()).any(|slot| {
            let id = &self.roster.entries[slot].source.table.id;
            self.guard.watch.last_row(id) <= self.guard.evidence.floor(id)
        })
    }

    /// How far the lane's tables have been handed on.
    fn position(&self) -> Position {
        match self.lane {
            Lane::Main => self.guard.checkpoint.offset.position,
            Lane::Replay { from, .. } => from,
        }
    }

    /// The position after `last`, if the batch is to end there. After a cut inside a commit the
    /// next comes at that commit's end, since a sink may be waiting to make it visible whole.
    #[inline]
    fn cut_after(&self, last_cut: Position, last: Mark, next_commit: u128) -> Option<Position> {
        let Mark { commit, intent, .. } = last;
        let is_full = self.batch.is_full(self.max_batch_size);
        if next_commit == commit.value() {
            return is_full.then_some(Position::AfterChange { commit, intent });
        }
        let was_cut_inside = matches!(last_cut, Position::AfterChange { .. });
        (is_full || was_cut_inside).then_some(Position::AfterCommit(commit))
    }

    fn hand_on(
        &mut self,
        cut: Cut,
        last_rows: &mut LastRows,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        let Cut { position, last, .. } = cut;
        // The outlet leaves a used batch in its place, which is filled next.
        *self.batch = cut.batch;
        for (slot, commit) in self.batch.newest_commits() {
            last_rows.insert(slot, Some(commit));
            self.guard
                .watch
                .note_last_row(&self.roster.entries[slot].source.table.id, commit);
        }
        let previous = &self.guard.checkpoint.offset;
        if let Lane::Replay { slots, from } = &mut self.lane {
            *from = position;
            let behind = Some(position).filter(|position| *position < previous.position);
            for &slot in slots.iter() {
                let id = &self.roster.entries[slot].source.table.id;
                self.guard.watch.advance_parked(id, behind);
            }
            return self.guard.hand_on(self.batch, previous.clone(), outlet);
        }
        let offset = match last.filter(|last| last.commit == position.commit()) {
            Some(last) => Offset {
                last_change: Some((last.intent, last.cd_rows)),
                ..Offset::at(position)
            },
            None if position == previous.position => previous.clone(),
            None => Offset::at(position),
        };
        self.guard.hand_on(self.batch, offset, outlet)
    }
}
