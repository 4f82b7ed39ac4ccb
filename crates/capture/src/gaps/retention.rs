//! Whether Db2 still holds every change after a position that somebody asks for.

use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Lsn, Position, Result, TableId};
use db2stream_state::{Checkpoint, Offset, Response};

use super::definitions::UnknownTable;
use super::detector::GapDetector;
use super::newest_commits::NewestCommits;
use crate::catalog::CapturedTables;

/// Changes after the position are gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// The table that has lost the most, and the sign of it.
    pub table: TableId,
    pub sign: String,
    /// Every captured table is whole after this commit.
    pub whole_after: Lsn,
}

/// Makes the checks of a connector that resumes at `position`, for all tables or for one.
pub fn loss_after(
    settings: &ConnectorSettings,
    connection: &mut Connection,
    (position, bound): (Position, Bound),
    only: Option<&TableId>,
) -> Result<Option<Loss>> {
    let mut checkpoint = Checkpoint::from(Offset::at(position));
    let mut tables = CapturedTables::new(settings, []);
    for error in tables.refresh_past_errors(connection, &checkpoint.tables, true)? {
        tracing::warn!("A table is checked for gaps only when it is next read: {error}");
    }
    let mut detector = GapDetector::new(settings, &mut tables, &mut checkpoint, Some(bound));
    detector.follow_catalog(connection, UnknownTable::Inherited, |_| false)?;
    let mut findings = detector.find_gaps(connection, |_| true, NewestCommits::default())?;
    findings.retain(|finding| only.is_none_or(|only| *only == finding.table));
    if findings.is_empty() {
        warn_of_unproven(&tables, &checkpoint, only);
    }
    let losses = findings.into_iter().filter_map(|finding| {
        finding.apply(Response::Warn, bound.commit, &tables, &mut checkpoint);
        Some(Loss {
            whole_after: (checkpoint.tables.get(&finding.table)?.floor).unwrap_or(bound.commit),
            sign: finding.cause.to_string(),
            table: finding.table,
        })
    });
    Ok(losses.max_by_key(|loss| loss.whole_after))
}

/// Without a CD_OLD_SYNCHPOINT, only a row from before the position shows that a CD table reaches back to it.
fn warn_of_unproven(tables: &CapturedTables, checkpoint: &Checkpoint, only: Option<&TableId>) {
    const NAMED: usize = 10;
    let mut names = Vec::new();
    for entry in tables.iter().filter(|entry| !entry.is_signal_table) {
        let id = entry.id();
        let is_proven = (entry.registration.as_ref()).is_none_or(|it| it.oldest.is_some())
            || (checkpoint.tables.get(id)).is_some_and(|record| record.last_row.is_some());
        if !is_proven && only.is_none_or(|only| only == id) {
            names.push(id.to_string());
        }
    }
    if let more @ 1.. = names.len().saturating_sub(NAMED) {
        names.truncate(NAMED);
        names.push(format!("and {more} more tables"));
    }
    if !names.is_empty() {
        tracing::warn!(
            "Db2 does not show that the changes of {} reach back to {}: there is no CD_OLD_SYNCHPOINT and no \
             earlier change. If a table was registered later, or rows were deleted from its CD table by hand, changes \
             are missing. `db2stream verify` finds the rows that differ.",
            names.join(", "),
            checkpoint.offset.position
        );
    }
}
