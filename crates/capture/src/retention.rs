//! Whether Db2 still holds every change after a position that somebody asks for.

use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Lsn, NullSink, Offset, Position, Result, TableId};

use crate::Capture;
use crate::roster::Roster;
use crate::watch::{OnGap, Stranger, Watch};

/// Changes after the position are gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// The table that has lost the most, and the sign of it.
    pub table: TableId,
    pub sign: String,
    /// Every captured table is whole after this commit.
    pub whole_after: Lsn,
}

impl Capture {
    /// Makes the checks of a connector that resumes at `position`, for all tables or for one.
    pub fn loss_after(
        settings: &ConnectorSettings,
        connection: &mut Connection,
        (position, bound): (Position, Bound),
        only: Option<&TableId>,
    ) -> Result<Option<Loss>> {
        let mut capture = Self::resume(settings, OnGap::Stop, Offset::at(position).into());
        capture.look_past_faulty_tables(connection, &mut NullSink)?;
        let (roster, watch, evidence) = (
            &capture.roster,
            &mut capture.guard.watch,
            &capture.guard.evidence,
        );
        watch.notice_changes(roster, evidence, Stranger::Inherited, position);
        let mut gaps = watch.check(connection, roster, evidence, (position, bound), |_| true)?;
        gaps.retain(|(id, _)| only.is_none_or(|only| only == id));
        if gaps.is_empty() {
            warn_of_unproven(roster, watch, position, only);
        }
        let losses = gaps.into_iter().filter_map(|(table, gap)| {
            watch.accept(roster.entry(&table)?, evidence, &gap);
            Some(Loss {
                whole_after: watch.memories.get(&table)?.floor.unwrap_or(bound.commit),
                sign: gap.to_string(),
                table,
            })
        });
        Ok(losses.max_by_key(|loss| loss.whole_after))
    }
}

/// Without a CD_OLD_SYNCHPOINT, only a row from before the position shows that a CD table reaches back to it.
fn warn_of_unproven(roster: &Roster, watch: &Watch, position: Position, only: Option<&TableId>) {
    const NAMED: usize = 10;
    let mut names = Vec::new();
    for entry in roster.entries.iter().filter(|entry| !entry.is_signal_table) {
        let id = &entry.source.table.id;
        let is_vouched_for = (entry.registration.as_ref()).is_none_or(|it| it.oldest.is_some())
            || (watch.memories.get(id)).is_some_and(|memory| memory.last_row.is_some());
        if !is_vouched_for && only.is_none_or(|only| only == id) {
            names.push(id.to_string());
        }
    }
    if let more @ 1.. = names.len().saturating_sub(NAMED) {
        names.truncate(NAMED);
        names.push(format!("and {more} more tables"));
    }
    if !names.is_empty() {
        tracing::warn!(
            "Db2 does not show that the changes of {} reach back to {position}: there is no CD_OLD_SYNCHPOINT and no \
             earlier change. If a table was registered later, or rows were deleted from its CD table by hand, changes \
             are missing. `db2stream verify` finds the rows that differ.",
            names.join(", ")
        );
    }
}
