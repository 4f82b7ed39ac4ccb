//! Finding commits by their time, in IBMSNAP_UOW.

use db2stream_model::{Lsn, Result, TableId, Value};
use jiff::Timestamp;

use super::{Bound, CommitTime, at_width};
use crate::sql::{COMMITTED, nanoseconds, position};
use crate::{Connection, qualified};

/// The units of work up to one bound.
pub struct CommitSearch {
    table: TableId,
    bound: Bound,
}

impl CommitSearch {
    pub fn new(control_schema: &str, bound: Bound) -> Self {
        Self {
            table: TableId::new(control_schema, "IBMSNAP_UOW"),
            bound,
        }
    }

    /// The first commit, in log order, made at or after a time.
    pub fn first_since(
        &self,
        connection: &mut Connection,
        time_ns: i64,
    ) -> Result<Option<CommitTime>> {
        let local = i128::from(time_ns) + i128::from(self.bound.utc_offset_ns);
        let local = Timestamp::from_nanosecond(local).unwrap_or(Timestamp::MAX);
        let text = local.strftime("%Y-%m-%d-%H.%M.%S%.6f").to_string();
        let since = Value::Text(text.as_bytes());
        self.first(connection, ("IBMSNAP_LOGMARKER >= ?", since), "ASC")
    }

    pub fn first_after(
        &self,
        connection: &mut Connection,
        commit: Lsn,
    ) -> Result<Option<CommitTime>> {
        self.beside(connection, ">", commit, "ASC")
    }

    pub fn last_up_to(
        &self,
        connection: &mut Connection,
        commit: Lsn,
    ) -> Result<Option<CommitTime>> {
        self.beside(connection, "<=", commit, "DESC")
    }

    fn beside(
        &self,
        connection: &mut Connection,
        comparison: &str,
        commit: Lsn,
        order: &str,
    ) -> Result<Option<CommitTime>> {
        let commit = at_width(commit, self.bound.commit.as_bytes().len())?;
        let condition = format!("IBMSNAP_COMMITSEQ {comparison} ?");
        self.first(
            connection,
            (&condition, Value::Bytes(commit.as_bytes())),
            order,
        )
    }

    fn first(
        &self,
        connection: &mut Connection,
        (condition, value): (&str, Value<'_>),
        order: &str,
    ) -> Result<Option<CommitTime>> {
        let sql = format!(
            "SELECT IBMSNAP_COMMITSEQ, IBMSNAP_LOGMARKER FROM {} \
             WHERE {condition} AND IBMSNAP_COMMITSEQ <= ? ORDER BY IBMSNAP_COMMITSEQ {order} \
             FETCH FIRST 1 ROWS ONLY {COMMITTED}",
            qualified(&self.table)
        );
        let rows = connection
            .query(&sql, &[value, Value::Bytes(self.bound.commit.as_bytes())])
            .map_err(|error| error.context(format!("cannot search {}", self.table)))?;
        let Some(row) = rows.iter().next() else {
            return Ok(None);
        };
        let found = position(row, 0)?.zip(nanoseconds(row, 1));
        Ok(found.map(|(commit, local_ns)| CommitTime {
            commit,
            time_ns: local_ns.saturating_sub(self.bound.utc_offset_ns),
        }))
    }
}
