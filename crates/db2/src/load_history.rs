//! Runs of the LOAD utility, which Capture never sees, from the history file of Db2 LUW.

use std::collections::HashMap;

use db2stream_config::Platform;
use db2stream_model::{Result, Row, TableId, Value};
use jiff::civil::DateTime;
use jiff::{SignedDuration, civil};

use crate::Connection;
use crate::replication::Bound;
use crate::sql::{Isolation, name, table_at};

/// The history file has the server's local time, in whole seconds.
const TIME_FORMAT: &str = "%Y%m%d%H%M%S";
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// A LOAD that has ended. One that failed counts too, since it may have changed the table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Load {
    /// Never an alias.
    pub table: TableId,
    /// LOAD REPLACE, as opposed to LOAD INSERT.
    pub replaces: bool,
    /// The start of the second in which it ended, in nanoseconds since 1970 UTC.
    pub ended_ns: i64,
}

/// The loads that ended in the second of `since_ns` or later, oldest first. None on z/OS.
pub fn loads_since(connection: &mut Connection, since_ns: i64, bound: Bound) -> Result<Vec<Load>> {
    if connection.platform() != Platform::Luw {
        return Ok(Vec::new());
    }
    let local = SignedDuration::from_nanos(since_ns.saturating_add(bound.utc_offset_ns));
    let since = EPOCH
        .saturating_add(local)
        .strftime(TIME_FORMAT)
        .to_string();
    // Each database partition has an entry of its own. An entry may name an alias, so those are
    // listed too, without waiting for DDL.
    let sql = format!(
        "SELECT DISTINCT TABSCHEMA, TABNAME, OPERATIONTYPE, END_TIME, 'L' FROM SYSIBMADM.DB_HISTORY \
         WHERE OPERATION = 'L' AND END_TIME >= ? \
         UNION ALL SELECT TABSCHEMA, TABNAME, BASE_TABSCHEMA, BASE_TABNAME, 'A' FROM SYSCAT.TABLES \
         WHERE TYPE = 'A' {}",
        Isolation::UncommittedRead
    );
    let rows = connection.query(&sql, &[Value::Text(since.as_bytes())])?;
    let (aliases, entries): (Vec<_>, Vec<_>) = rows.iter().partition(|row| name(*row, 4) == "A");
    let bases = aliases
        .into_iter()
        .map(|row| (table_at(row, 0), table_at(row, 2)));
    let bases: HashMap<_, _> = bases.collect();
    // An uncommitted read could show a cycle.
    let resolve = |id: TableId| {
        let chain = std::iter::successors(bases.get(&id), |alias| bases.get(*alias));
        chain.take(bases.len()).last().cloned().unwrap_or(id)
    };
    let load = |row: Row<'_>| {
        let ended = DateTime::strptime(TIME_FORMAT, name(row, 3)).ok()?;
        let local_ns = i64::try_from(ended.duration_since(EPOCH).as_nanos()).ok()?;
        Some(Load {
            table: resolve(table_at(row, 0)),
            replaces: name(row, 2) == "R",
            ended_ns: local_ns.saturating_sub(bound.utc_offset_ns),
        })
    };
    let mut loads = Vec::from_iter(entries.into_iter().filter_map(load));
    loads.sort_by_key(|load| load.ended_ns);
    Ok(loads)
}
