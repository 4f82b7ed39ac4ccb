//! A subscriber's row in IBMSNAP_PRUNE_SET, which tells Capture how far it may prune.

use db2stream_config::PruneSettings;
use db2stream_model::{Lsn, Result, TableId, Value};

use super::{Bound, at_width};
use crate::{Connection, qualified};

/// Allows pruning up to and including `commit`. Returns whether the set has a row.
pub fn allow_pruning(
    connection: &mut Connection,
    control_schema: &str,
    set: &PruneSettings,
    commit: Lsn,
    bound: Bound,
) -> Result<bool> {
    let commit = at_width(commit, bound.commit.as_bytes().len())?;
    let parameters = [
        Value::Bytes(commit.as_bytes()),
        Value::Text(set.apply_qual.as_bytes()),
        Value::Text(set.set_name.as_bytes()),
        Value::Text(set.target_server.as_bytes()),
    ];
    let table = TableId::new(control_schema, "IBMSNAP_PRUNE_SET");
    let updated = match &set.procedure {
        Some(procedure) => connection.call_for_count(
            &format!(
                "CALL {}(?, CURRENT TIMESTAMP, ?, ?, ?, ?)",
                qualified(procedure)
            ),
            &parameters,
        ),
        None => connection.execute(
            &format!(
                "UPDATE {} SET SYNCHPOINT = ?, SYNCHTIME = CURRENT TIMESTAMP \
                 WHERE APPLY_QUAL = ? AND SET_NAME = ? AND TARGET_SERVER = ?",
                qualified(&table)
            ),
            &parameters,
        ),
    };
    updated
        .map(|rows| rows > 0)
        .map_err(|error| error.context(format!("cannot update {table}")))
}
