//! Keeps the last reading of the control tables current, by reading only what a poll rests on.

use std::collections::BTreeSet;
use std::sync::Arc;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Recent};
use db2stream_model::{Lsn, Position, Result, TableId};
use db2stream_state::{Checkpoint, TableRecords};

use super::{CapturedTables, ControlTables};

/// The tables whose registrations matter: all but the quiet ones, and these slots.
type Part<'a> = (&'a Checkpoint, &'a BTreeSet<usize>, Bound);

impl CapturedTables {
    /// The table's CD_NEW_SYNCHPOINT.
    pub fn hint(&self, id: &TableId) -> Option<Lsn> {
        self.control.registrations.get(id)?.newest
    }

    pub fn is_pruned_by_others(&self, id: &TableId) -> bool {
        self.control.prune_points.is_pruned_by_others(id)
    }

    /// Capture is taken to keep CD_NEW_SYNCHPOINT if some table has one and none trails its rows.
    /// Between two whole readings, those of quiet tables are judged only `with_quiet`.
    pub fn are_hints_kept(&self, records: &TableRecords, with_quiet: bool) -> bool {
        let registrations = &self.control.registrations;
        let skips_quiet = self.control.is_partial && !with_quiet;
        registrations.values().any(|it| it.newest.is_some())
            && records.iter().all(|(id, record)| {
                skips_quiet && record.is_quiet
                    || record.last_row.is_none()
                    || (registrations.get(id)).is_none_or(|it| it.newest >= record.last_row)
            })
    }

    /// The slots of the tables that have a record and are not quiet.
    pub fn watched_slots(&self, records: &TableRecords) -> BTreeSet<usize> {
        let watched = records.iter().filter(|(_, record)| !record.is_quiet);
        (watched.filter_map(|(id, _)| self.slots.get(id).copied())).collect()
    }

    /// The slots whose CD_NEW_SYNCHPOINT is past the position.
    pub fn hinted_slots(&self, position: Position) -> impl Iterator<Item = usize> {
        let is_past = move |hint| position.precedes(hint);
        let hinted = (self.control.registrations.iter())
            .filter(move |(_, registration)| registration.newest.is_some_and(is_past));
        hinted.filter_map(|(id, _)| self.slots.get(id).copied())
    }

    /// Reads the registrations of the tables that are not quiet, or whose hint has moved. Returns
    /// whether a [refresh](Self::refresh) can be spared.
    pub fn refresh_hints(
        &mut self,
        connection: &mut Connection,
        checkpoint: &Checkpoint,
        bound: Bound,
    ) -> Result<bool> {
        Ok(Arc::ptr_eq(&self.control, &self.loaded_by)
            && self.read_hints(connection, Some((checkpoint, &BTreeSet::new(), bound)))?)
    }

    /// Reads what a gap check of these slots needs. Returns whether that has also shown the server
    /// to have captured all up to the bound.
    pub fn read_for_check(
        &mut self,
        connection: &mut Connection,
        (checkpoint, slots, bound): Part<'_>,
    ) -> Result<bool> {
        let summary = match self.read_hints(connection, Some((checkpoint, slots, bound)))? {
            true => self.reader.summary(connection)?,
            false => None,
        };
        let Some(summary) = summary.filter(|it| it.first_captured == self.control.first_captured)
        else {
            return self.read_control_tables(connection).map(|()| false);
        };
        let position = |slot: &usize| checkpoint.position_of(self.entries[*slot].id());
        let oldest = slots.iter().map(position).min();
        if (oldest.zip(summary.furthest_prune_point)).is_some_and(|(at, to)| at.precedes(to)) {
            let points = self.reader.prune_points(connection)?;
            self.update_control(|control| control.prune_points = points);
        }
        Ok(summary.last_captured >= Some(bound.commit))
    }

    /// Returns whether the register, or that part of it, has changed in the hints alone.
    pub(super) fn read_hints(
        &mut self,
        connection: &mut Connection,
        part: Option<Part<'_>>,
    ) -> Result<bool> {
        let known = &self.control.registrations;
        let part = part.filter(|(it, ..)| it.tables.values().any(|record| record.is_quiet));
        let part = part.and_then(|(checkpoint, slots, bound)| {
            let watched = checkpoint.tables.iter().filter(|(_, it)| !it.is_quiet);
            let named = slots.iter().map(|&slot| self.entries[slot].id());
            let hints = (watched.map(|it| it.0).chain(named))
                .filter_map(|id| Some((known.get(id)?.newest, id)))
                .collect();
            let recent = covering(&hints, checkpoint.offset.quiet_position().commit())?;
            Some((recent, hints.into_iter().map(|it| it.1).collect(), bound))
        });
        let reader = &mut self.reader;
        let Some(seen) = (reader.register).hints(connection, &reader.control, known, part)? else {
            return Ok(false);
        };
        self.update_control(|control| control.registrations.extend(seen));
        Ok(true)
    }

    /// In place, since a copy would cost as much as all registrations.
    fn update_control(&mut self, change: impl FnOnce(&mut ControlTables)) {
        let is_loaded_by = Arc::ptr_eq(&self.control, &self.loaded_by);
        if is_loaded_by {
            self.loaded_by = Arc::default();
        }
        let control = Arc::make_mut(&mut self.control);
        change(control);
        control.is_partial = true;
        if is_loaded_by {
            self.loaded_by = Arc::clone(&self.control);
        }
    }
}

/// Selects these tables, and any with a hint from `quiet` on. `None` if too many have no hint.
fn covering<'t>(hints: &BTreeSet<(Option<Lsn>, &'t TableId)>, quiet: Lsn) -> Option<Recent<'t>> {
    let mut oldest_first = hints.iter();
    let named = oldest_first.by_ref().take(Recent::MOST_NAMED);
    Some(Recent {
        named: named.map(|it| it.1).collect(),
        from: oldest_first
            .next()
            .map_or(Some(quiet), |it| it.0)?
            .min(quiet),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_with_the_oldest_hints_are_named_and_the_commit_covers_the_rest() {
        let ids = Vec::from_iter((0..20).map(|n| TableId::new("S", format!("T{n}"))));
        let selected = |count: usize, without_hint: u128, quiet| {
            let hint = |n: u128| (n >= without_hint).then(|| Lsn::new(n));
            let hints = (0..).map(hint).zip(&ids[..count]).collect();
            covering(&hints, Lsn::new(quiet)).map(|it| (it.named.len(), it.from.value()))
        };
        assert_eq!(selected(3, 3, 50), Some((3, 50)));
        assert_eq!(selected(20, 16, 50), Some((16, 16)));
        assert_eq!(selected(20, 0, 7), Some((16, 7)));
        assert_eq!(selected(20, 17, 50), None);
    }
}
