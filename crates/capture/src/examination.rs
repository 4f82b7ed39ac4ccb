//! The roster and the gap checks of a starting connector, for those who only want to know.

use std::sync::Arc;

use db2stream_db2::replication::{Bound, ChangeTable, Registration};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Error, NullSink, Result, TableId};

use crate::watch::Stranger;
use crate::{Capture, OnGap};

/// A captured table as the connector has it.
pub struct Examined<'a> {
    pub source: &'a SourceTable,
    pub registration: Option<&'a Registration>,
    /// `None` without a registration or a CD table.
    pub change_table: Option<&'a ChangeTable>,
}

/// Gaps, each lot as the error that would stop a connector which does not heal them.
#[derive(Default)]
pub struct Gaps {
    /// Those that the snapshot at the start makes up for.
    pub healed: Vec<Error>,
    pub others: Vec<Error>,
}

impl Capture {
    /// Loads every table that can be loaded, and returns the errors of the others. If the register
    /// may not be read, no table has a registration.
    pub fn load_past_errors(&mut self, connection: &mut Connection) -> Result<Vec<Error>> {
        match self.guard.gather_evidence(connection, &self.control) {
            Err(error) if !error.is_off_limits() => return Err(error),
            _ => {}
        }
        let mut errors = Vec::new();
        while let Err(error) =
            (self.roster).refresh(connection, &self.guard.evidence, &mut NullSink)
        {
            match error.table() {
                Some(id) if self.roster.held.insert(id.clone()) => errors.push(error),
                _ => return Err(error),
            }
        }
        Ok(errors)
    }

    pub fn examined(&self) -> impl Iterator<Item = Examined<'_>> {
        self.roster.entries.iter().map(|entry| Examined {
            source: &entry.source,
            registration: entry.registration.as_ref(),
            change_table: entry.stream.as_ref().map(|stream| &stream.change_table),
        })
    }

    /// Every registration, also of tables that are not included or could not be loaded.
    pub fn registrations(&self) -> impl Iterator<Item = &Registration> {
        self.guard.evidence.registrations.values()
    }

    /// Judges the position against the loaded tables. `is_snapshot` names those that the connector
    /// would start by reading, and `is_readable` those whose CD table may be queried.
    pub fn examine_gaps(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        is_snapshot: impl Fn(&TableId) -> bool,
        is_readable: impl Fn(&TableId) -> bool,
    ) -> Result<Gaps> {
        self.set_on_gap(OnGap::Stop);
        let (position, mut gaps) = (self.position(), Gaps::default());
        let stranger = if self.guard.checkpoint.tables.is_empty() {
            Stranger::Inherited
        } else {
            Stranger::Newcomer
        };
        // Read after the bound, as in a poll.
        self.guard.gather_evidence(connection, &self.control)?;
        let (roster, evidence) = (&self.roster, Arc::clone(&self.guard.evidence));
        let (watch, reader) = (&mut self.guard.watch, &mut self.guard.reader);
        let id_of = |slot: usize| &roster.entries[slot].source.table.id;
        if bound.commit < position.commit() {
            let is_healed = (0..roster.entries.len()).all(|slot| is_snapshot(id_of(slot)));
            let lot = if is_healed && !watch.has_parked_tables() {
                &mut gaps.healed
            } else {
                &mut gaps.others
            };
            lot.extend(watch.settle_restore(roster, position, bound).err());
            return Ok(gaps);
        }
        gaps.others
            .extend(watch.let_go(roster, &evidence, (position, bound)).err());
        watch.notice_changes(roster, &evidence, stranger, position);
        let found = watch.find_gaps(
            connection,
            (roster, &evidence),
            (position, bound),
            |slot| is_readable(id_of(slot)),
            |connection| reader.read(connection, &self.control),
        )?;
        let (healed, others): (Vec<_>, Vec<_>) = (found.into_iter())
            .partition(|(id, gap)| is_snapshot(id) && gap.leaves_the_rest_whole());
        gaps.healed
            .extend(watch.settle(&healed, position, bound).err());
        gaps.others
            .extend(watch.settle(&others, position, bound).err());
        Ok(gaps)
    }
}
