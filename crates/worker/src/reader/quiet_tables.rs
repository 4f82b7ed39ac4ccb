//! Among many tables, most polls leave out those that have had no changes lately.
//!
//! A quiet table's position stays behind the offset until a poll looks into its CD table: when its
//! CD_NEW_SYNCHPOINT moves, every few seconds, and before a stop. So a wrong hint makes a change late, and
//! never loses it. That holds only while pruning waits, so a table that others prune is never quiet.

use std::time::{Duration, Instant};

use db2stream_capture::{CapturedTable, ROUND_INTERVAL};
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Lsn, Position, Result};
use db2stream_state::{Event, TableRecord, TableState};

use super::Reader;

/// Fewer cost little in each poll, and then changes keep their order whatever the hints say.
const FEWEST_QUIET_TABLES: usize = 32;
/// With more, the looks are that many rounds further apart, so that their cost does not grow.
const TABLES_PER_ROUND: usize = 512;
/// Pruning and `verify` wait for a look.
const LONGEST_LOOK_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct QuietTables {
    /// Whether the open window leaves them out.
    are_left_out: bool,
    rounds_since_look: usize,
    last_look: Option<Instant>,
    /// The position of a moment ago, and that of a round before. A table without a change since is quiet.
    recent: Option<(Instant, Lsn, Lsn)>,
}

impl Reader {
    pub(super) fn has_quiet_tables(&self) -> bool {
        self.out.state.offset.quiet.is_some()
            || self.out.state.tables.values().any(|it| it.is_quiet)
    }

    /// False if some work must know that it has seen all changes up to the bound.
    pub(super) fn may_leave_out_quiet_tables(&self) -> bool {
        let (state, records) = (&self.out.state, &self.out.state.tables);
        records.values().any(|it| it.is_quiet)
            && records.values().all(|it| !it.is_quiet || may_be_quiet(it))
            && !self.idle.is_round_due()
            && !self.out.channel.is_last_look_due()
            && !self.unlogged.has_suspicion()
            && self.background.barriers.is_empty()
            && (state.offset.signals.as_ref())
                .is_none_or(|it| it.blocking.is_empty() && it.repairs.is_empty())
            && self.tables.are_hints_kept(records, false)
    }

    /// Counts a round whose control tables have just been read.
    pub(super) fn round_leaves_out_quiet_tables(&mut self) -> bool {
        let rounds = self.tables.entries().len().div_ceil(TABLES_PER_ROUND);
        self.quiet.rounds_since_look += 1;
        self.quiet.rounds_since_look < rounds
            && (self.quiet.last_look)
                .is_some_and(|at| at.elapsed() + ROUND_INTERVAL / 2 < LONGEST_LOOK_INTERVAL)
            && self.may_leave_out_quiet_tables()
    }

    /// Opens a window on the tables that are not behind.
    pub(super) fn open_window(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        leaves_out_quiet: bool,
    ) -> Result<()> {
        self.quiet.are_left_out = leaves_out_quiet;
        if !leaves_out_quiet {
            (self.quiet.rounds_since_look, self.quiet.last_look) = (0, Some(Instant::now()));
        }
        let (state, tables, position) = (&self.out.state, &self.tables, self.out.position());
        let chosen = leaves_out_quiet.then(|| {
            let mut slots = tables.watched_slots(&state.tables);
            slots.extend(tables.hinted_slots(state.offset.quiet_position()));
            slots.extend(self.signals.slot_being_read());
            slots
        });
        let position_of = |entry: &CapturedTable| {
            let is_read = chosen.as_ref().is_none_or(|it| it.contains(&entry.slot))
                && match state.tables.get(entry.id()) {
                    Some(record) => record.behind.is_none(),
                    None => !tables.locked().contains(entry.id()),
                };
            is_read.then(|| state.position_of(entry.id()))
        };
        let open = |it: &mut _| (self.changes).open(it, tables, position_of, (position, bound));
        for slot in connection.with_shared_commits(open)? {
            let id = self.tables.entries()[slot].id().clone();
            tracing::info!(
                "{id} has changes before {position} that the register did not show in time. They follow now."
            );
            self.out.state.apply(&id, Event::Held(position));
            self.restart_work_on(&id);
        }
        Ok(())
    }

    /// Takes the tables that the window pages, before its first batch moves the offset.
    pub(super) fn note_looks(&mut self, paged: &[usize]) {
        let state = &mut self.out.state;
        for &slot in paged {
            let id = self.tables.entries()[slot].id();
            if state.tables.get(id).is_some_and(|it| it.is_quiet) {
                state.update(id, |record| record.is_quiet = false);
            }
        }
        // A new table gets its record only when its DDL has ended, and its changes are due from here.
        let has_new = (self.tables.locked().iter()).any(|id| !state.tables.contains_key(id));
        if has_new && !self.quiet.are_left_out && state.tables.values().any(|it| it.is_quiet) {
            state.update_all(|_, record| record.is_quiet = false);
        }
        state.offset.quiet = (self.quiet.are_left_out || has_new)
            .then(|| state.offset.quiet_position().last_whole_commit());
    }

    /// Whether the stop that waits for a look into the quiet tables can go on. Follows a poll that
    /// has reached its bound.
    pub(super) fn has_taken_last_look(&self) -> bool {
        self.out.channel.is_last_look_due()
            && !self.quiet.are_left_out
            && self.next_replay().is_none()
    }

    /// Follows a poll that has reached its bound.
    pub(super) fn choose_quiet_tables(&mut self) {
        if self.out.state.offset.quiet.is_some() {
            return;
        }
        let now = self.out.position().commit();
        let recent = (self.quiet.recent).get_or_insert((Instant::now(), now, now));
        if recent.0.elapsed() >= ROUND_INTERVAL {
            *recent = (Instant::now(), now, recent.1);
        }
        let (since, state, tables) = (recent.2, &mut self.out.state, &self.tables);
        // A view's registration is made of several rows.
        let is_possible = tables.entries().len() >= FEWEST_QUIET_TABLES
            && self.prints_until_idle != Some(true)
            && !self.settings.tables.includes_views
            && tables.are_hints_kept(&state.tables, true);
        let stored = self.out.channel.stored_position();
        let is_quiet = |entry: &CapturedTable, record: &TableRecord| {
            is_possible
                && !entry.is_signal_table
                && !tables.is_pruned_by_others(entry.id())
                && has_no_recent_change(record, tables.hint(entry.id()), since, stored)
        };
        let records = (tables.entries().iter()).filter_map(|entry| {
            let record = state.tables.get(entry.id())?;
            Some((entry.id(), record.is_quiet, is_quiet(entry, record)))
        });
        let records = Vec::from_iter(records);
        let are_enough = records.iter().filter(|it| it.2).count() >= FEWEST_QUIET_TABLES;
        for (id, was_quiet, is_quiet) in records {
            if was_quiet != (is_quiet && are_enough) {
                state.update(id, |record| record.is_quiet = !was_quiet);
            }
        }
    }
}

fn may_be_quiet(record: &TableRecord) -> bool {
    matches!(
        record.state,
        TableState::Streaming | TableState::NotCaptured(_)
    ) && record.behind.is_none()
        && record.key_since_ns.is_none()
}

/// A record can be stored before its offset. So a table turns quiet only once the `stored` position
/// covers its changes, or a restart would send them again, perhaps after the rows of a repair.
fn has_no_recent_change(
    record: &TableRecord,
    hint: Option<Lsn>,
    since: Lsn,
    stored: Option<Position>,
) -> bool {
    let is_unstored = (stored.zip(hint)).is_some_and(|(at, hint)| at.precedes(hint));
    may_be_quiet(record) && hint <= Some(since) && (record.is_quiet || !is_unstored)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_turns_quiet_only_when_the_stored_position_covers_its_changes() {
        let is_quiet = |hint, stored| {
            let (hint, since) = (Some(Lsn::new(hint)), Lsn::new(50));
            has_no_recent_change(&TableRecord::default(), hint, since, Some(stored))
        };
        assert!(is_quiet(40, Position::AfterCommit(Lsn::new(40))));
        assert!(!is_quiet(40, Position::BeforeCommit(Lsn::new(40))));
        assert!(!is_quiet(51, Position::AfterCommit(Lsn::new(60))));
    }
}
