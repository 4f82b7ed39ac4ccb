//! How much time the CD tables hold, from one index probe of each. No row is counted.

use db2stream_model::{Result, TableId};

use crate::replication::{Bound, ChangeTable, CommitSearch};
use crate::sql::position;
use crate::{Connection, Isolation, qualified};

/// From the oldest commit in any of the tables to the newest up to the bound. Where IBMSNAP_UOW has
/// lost that commit, its oldest stands in.
pub fn change_tables_span_ns(
    connection: &mut Connection,
    control_schema: &str,
    tables: &[&TableId],
    bound: Bound,
) -> Result<i64> {
    let mut commits = Vec::new();
    for lot in tables.chunks(ChangeTable::MOST_AT_ONCE) {
        let column =
            |id: &&TableId| format!("(SELECT MIN(IBMSNAP_COMMITSEQ) FROM {})", qualified(id));
        // Capture's pruning holds locks on just these rows.
        let sql = format!(
            "SELECT {} FROM SYSIBM.SYSDUMMY1 {}",
            Vec::from_iter(lot.iter().map(column)).join(", "),
            Isolation::UncommittedRead
        );
        for row in connection.query(&sql, &[])?.iter() {
            for column in 0..lot.len() {
                commits.extend(position(row, column)?);
            }
        }
    }
    let Some(oldest) = commits.into_iter().min() else {
        return Ok(0);
    };
    let search = CommitSearch::new(control_schema, bound);
    let first = match search.last_up_to(connection, oldest)? {
        None => search.first_after(connection, oldest)?,
        found => found,
    };
    let both = first.zip(search.last_up_to(connection, bound.commit)?);
    Ok(both.map_or(0, |(first, last)| {
        last.time_ns.saturating_sub(first.time_ns).max(0)
    }))
}
